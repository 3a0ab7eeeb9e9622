// SPDX-License-Identifier: MIT
/*
 * The plan is made for a topology with one rank on each node, so that all
 * shares use the same one. The executor turns its nodes into ranks.
 */
#include "coll/exec/among_nodes.h"
#include "coll/exec/planning.h"

/* More than a planner's tags. */
#define TAGS_PER_PHASE 0x10000

/* The caller drops @plan, unless this fails. */
static int prepare(struct zcoll_comm *comm, const struct zcoll_call *call,
		   const struct zcoll_phase *phase,
		   struct zcoll_executor_args *args,
		   struct zcoll_cached_plan **plan)
{
	struct zcoll_problem problem = {
		.pattern = phase->pattern,
		.rank = comm->multinode->topology.node[comm->rank],
		.root = phase->root,
		.count = phase->count,
		.uneven = phase->uneven,
		.in_bounds = phase->in_bounds,
		.out_bounds = phase->out_bounds,
		.partial_in = phase->partial,
		.sharers = phase->sharers,
	};
	int err;

	zcoll_problem_set_arithmetic(&problem, call->signature.type,
				     call->signature.reduction);
	err = zcoll_node_topology(comm, &problem.topology) ?:
		      zcoll_plan_for(comm, 0, &problem, plan);
	if (err)
		return zcoll_fail_for_memory(comm, call, err);
	*args = (struct zcoll_executor_args){
		.steps = &(*plan)->steps,
		.call = call,
		.in = phase->in,
		.out = phase->out,
		.among_nodes = true,
		.share = phase->share,
	};
	return 0;
}

int zcoll_phase_announce(struct zcoll_comm *comm, const struct zcoll_call *call,
			 const struct zcoll_phase *phase)
{
	struct zcoll_executor_args args;
	struct zcoll_cached_plan *plan = NULL;
	int err = prepare(comm, call, phase, &args, &plan);

	if (err)
		return err;
	err = zcoll_executor_announce(comm, &args);
	zcoll_cached_plan_put(plan);
	return err;
}

int zcoll_phase_start(struct zcoll_phase_run *run, struct zcoll_comm *comm,
		      const struct zcoll_call *call,
		      const struct zcoll_phase *phase, unsigned int number)
{
	struct zcoll_executor_args args;
	int err = prepare(comm, call, phase, &args, &run->plan);

	if (err)
		return err;
	args.first_tag = number * TAGS_PER_PHASE;
	args.scratch = &run->scratch;
	args.tables = &run->tables;
	err = zcoll_executor_start(&run->executor, comm, &args);
	if (err)
		zcoll_phase_end(run);
	return err;
}

void zcoll_phase_end(struct zcoll_phase_run *run)
{
	zcoll_scratch_release(&run->scratch);
	zcoll_cached_plan_put(run->plan);
}

void zcoll_phase_run_free(struct zcoll_phase_run *run)
{
	zcoll_scratch_free(&run->scratch);
	zcoll_tables_free(&run->tables);
}
