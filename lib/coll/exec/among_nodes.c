// SPDX-License-Identifier: MIT
/*
 * The plan is made for a topology with one rank on each node, so that all
 * shares use the same one. The executor turns its nodes into ranks.
 */
#include "coll/exec/among_nodes.h"
#include "coll/exec/executor.h"
#include "coll/exec/planning.h"

int zcoll_run_among_nodes(struct zcoll_comm *comm,
			  const struct zcoll_call *call,
			  const struct zcoll_phase *phase)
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
	struct zcoll_executor_args args = {
		.call = call,
		.in = phase->in,
		.out = phase->out,
		.among_nodes = true,
		.share = phase->share,
	};
	struct zcoll_cached_plan *plan;
	int err;

	zcoll_problem_set_arithmetic(&problem, call->signature.type,
				     call->signature.reduction);
	err = zcoll_node_topology(comm, &problem.topology) ?:
		      zcoll_plan_for(comm, 0, &problem, &plan);
	if (err)
		return zcoll_fail_for_memory(comm, call, err);
	args.steps = &plan->steps;
	err = zcoll_executor_run(comm, &args);
	zcoll_cached_plan_put(plan);
	return err;
}
