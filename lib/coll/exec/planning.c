// SPDX-License-Identifier: MIT
/*
 * A request is planned on the thread that submits it, while earlier calls run.
 * So the cache is under the communicator's lock; a planner runs without it.
 */
#include <stdlib.h>

#include "base/lock.h"
#include "coll/exec/executor.h"
#include "coll/exec/planning.h"

void zcoll_problem_set_arithmetic(struct zcoll_problem *problem,
				  enum zcoll_type type,
				  enum zcoll_reduction reduction)
{
	problem->size = zcoll_type_size(type);
	problem->acc_size = zcoll_type_size(zcoll_acc_type(type, reduction));
	problem->scaled = reduction == ZCOLL_PREMUL_SUM;
	problem->ordered = reduction == ZCOLL_USER;
}

static int make_node_topology(struct zcoll_topology *nodes,
			      const struct zcoll_topology *ranks)
{
	int *labels = calloc(ranks->nr_nodes, sizeof(*labels));
	int err;

	if (!labels)
		return zcoll_no_memory();
	for (int node = 0; node < ranks->nr_nodes; node++)
		labels[node] = node;
	err = zcoll_topology_init(nodes, ranks->nr_nodes, labels,
				  ranks->nr_rails);
	nodes->most_shares = ranks->most_shares;
	nodes->costs = ranks->costs;
	free(labels);
	return err;
}

static int lazy_topology(struct zcoll_comm *comm,
			 const struct zcoll_topology **topology)
{
	struct zcoll_topology *lazy = &comm->lazy_topology;
	int err = 0;

	zcoll_lock(&comm->lock);
	if (!lazy->size && comm->multinode)
		err = make_node_topology(lazy, &comm->multinode->topology);
	else if (!lazy->size)
		err = zcoll_topology_init(lazy, comm->size, NULL, 1);
	zcoll_unlock(&comm->lock);
	*topology = lazy;
	return err;
}

int zcoll_rank_topology(struct zcoll_comm *comm,
			const struct zcoll_topology **topology)
{
	if (!comm->multinode)
		return lazy_topology(comm, topology);
	*topology = &comm->multinode->topology;
	return 0;
}

int zcoll_node_topology(struct zcoll_comm *comm,
			const struct zcoll_topology **topology)
{
	return lazy_topology(comm, topology);
}

int zcoll_plan_for(struct zcoll_comm *comm, int algorithm,
		   const struct zcoll_problem *problem,
		   struct zcoll_cached_plan **plan)
{
	int err;

	zcoll_lock(&comm->lock);
	*plan = zcoll_plan_cache_find(&comm->plans, algorithm, problem);
	zcoll_unlock(&comm->lock);
	if (*plan)
		return 0;
	err = zcoll_cached_plan_make(algorithm, problem, plan);
	if (err)
		return err;
	zcoll_lock(&comm->lock);
	zcoll_plan_cache_add(&comm->plans, *plan);
	zcoll_unlock(&comm->lock);
	return 0;
}

void zcoll_planning_free(struct zcoll_comm *comm)
{
	zcoll_plan_cache_empty(&comm->plans);
	zcoll_topology_free(&comm->lazy_topology);
	zcoll_tables_free(&comm->tables);
	zcoll_scratch_free(&comm->scratch);
}
