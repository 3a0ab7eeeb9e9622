// SPDX-License-Identifier: MIT
/* Chooses the method of a collective, and its plan if it needs one. */
#include "coll/checksum.h"
#include "coll/exec/plan_handle.h"
#include "coll/exec/planning.h"
#include "coll/multinode/agreement.h"
#include "coll/multinode/chunked.h"
#include "coll/multinode/relay.h"
#include "coll/node/levels/levels.h"
#include "coll/node/small.h"
#include "coll/schedule.h"
#include "plan/problem.h"

/* From this size on a call is pipelined, which bounds its scratch memory. */
#define PIPELINE_BYTES (512 * KIB)

int zcoll_pattern_of(enum zcoll_opcode opcode)
{
	switch (opcode) {
	case ZCOLL_OP_BARRIER:
		return ZCOLL_PATTERN_BARRIER;
	case ZCOLL_OP_ALLREDUCE:
	case ZCOLL_OP_ALLREDUCE_COALESCED:
		return ZCOLL_PATTERN_ALLREDUCE;
	case ZCOLL_OP_REDUCE:
		return ZCOLL_PATTERN_REDUCE;
	case ZCOLL_OP_REDUCE_SCATTER:
	case ZCOLL_OP_REDUCE_SCATTERV:
	case ZCOLL_OP_REDUCE_SCATTER_COALESCED:
		return ZCOLL_PATTERN_REDUCE_SCATTER;
	case ZCOLL_OP_BROADCAST:
		return ZCOLL_PATTERN_BROADCAST;
	case ZCOLL_OP_ALLGATHER:
	case ZCOLL_OP_ALLGATHERV:
	case ZCOLL_OP_ALLGATHER_COALESCED:
		return ZCOLL_PATTERN_ALLGATHER;
	case ZCOLL_OP_GATHER:
	case ZCOLL_OP_GATHERV:
		return ZCOLL_PATTERN_GATHER;
	case ZCOLL_OP_SCATTER:
	case ZCOLL_OP_SCATTERV:
		return ZCOLL_PATTERN_SCATTER;
	case ZCOLL_OP_ALLTOALL:
	case ZCOLL_OP_ALLTOALLV:
		return ZCOLL_PATTERN_ALLTOALL;
	case ZCOLL_OP_SCAN:
		return ZCOLL_PATTERN_SCAN;
	case ZCOLL_OP_EXSCAN:
		return ZCOLL_PATTERN_EXSCAN;
	default:
		return -1;
	}
}

int zcoll_comm_topology(const struct zcoll_comm *comm,
			struct zcoll_topology *topology)
{
	return zcoll_topology_init(
		topology, comm->size,
		comm->multinode ? comm->multinode->topology.node : NULL,
		zcoll_nr_rails(comm));
}

static struct zcoll_problem problem_of(const struct zcoll_call *call, int rank,
				       const struct zcoll_topology *topology)
{
	const struct zcoll_signature *signature = &call->signature;
	struct zcoll_problem problem = {
		.topology = topology,
		.pattern = zcoll_pattern_of(signature->opcode),
		.rank = rank,
		.root = call->shape & ZCOLL_COALESCED ? 0 : signature->root,
		.uneven = call->shape & ZCOLL_UNEVEN,
		.in_bounds = call->in_bounds,
		.out_bounds = call->out_bounds,
	};
	size_t bytes = call->block;

	if (problem.uneven)
		bytes = call->shape & ZCOLL_IN_BLOCKS ? call->out.len :
							call->in.len;
	problem.count = bytes >> zcoll_type_shift(signature->type);
	zcoll_problem_set_arithmetic(&problem, signature->type,
				     signature->reduction);
	return problem;
}

/*
 * The answer must be the same on all ranks that agree on the call, and most
 * uneven calls have no size that all ranks know.
 */
static bool is_large(const struct zcoll_call *call, int ranks)
{
	if (call->signature.opcode == ZCOLL_OP_ALLGATHERV)
		return call->out.len >= PIPELINE_BYTES;
	if (call->signature.opcode == ZCOLL_OP_REDUCE_SCATTERV)
		return call->in.len >= PIPELINE_BYTES;
	if (call->shape & (ZCOLL_IN_BLOCKS | ZCOLL_OUT_BLOCKS))
		return call->block * ranks >= PIPELINE_BYTES;
	return call->block >= PIPELINE_BYTES;
}

/* Adds the transforms that a call needs to the @algorithm that was named. */
static int complete(int algorithm, const struct zcoll_call *call,
		    const struct zcoll_problem *problem)
{
	if (is_large(call, problem->topology->size) &&
	    !zcoll_algorithm_refusal(algorithm | ZCOLL_PIPELINED, problem))
		algorithm |= ZCOLL_PIPELINED;
	/* Keep the order of the reduction tree, unless the planner never can. */
	if (problem->topology->nr_nodes > 1 &&
	    !zcoll_algorithm_follows_tree(algorithm, problem) &&
	    !zcoll_algorithm_refusal(algorithm | ZCOLL_BY_NODES, problem))
		algorithm |= ZCOLL_BY_NODES;
	return algorithm;
}

static int use_plan(struct zcoll_schedule *schedule, struct zcoll_comm *comm,
		    int algorithm, const struct zcoll_problem *problem)
{
	int err = zcoll_plan_for(comm, algorithm, problem, &schedule->plan);

	if (!err)
		schedule->method = ZCOLL_BY_PLAN;
	return err;
}

/* Sets @refusal, and leaves @schedule empty, if @algorithm cannot do the call. */
static int use_named(struct zcoll_schedule *schedule, struct zcoll_comm *comm,
		     const struct zcoll_call *call, int algorithm,
		     const char **refusal)
{
	const struct zcoll_topology *topology;
	struct zcoll_problem problem;
	int err;

	*refusal = "it has no plans";
	if (zcoll_pattern_of(call->signature.opcode) < 0)
		return 0;
	err = zcoll_rank_topology(comm, &topology);
	if (err)
		return err;
	problem = problem_of(call, comm->rank, topology);
	algorithm = complete(algorithm, call, &problem);
	*refusal = zcoll_algorithm_refusal(algorithm, &problem);
	return *refusal ? 0 : use_plan(schedule, comm, algorithm, &problem);
}

/* Used when the caller has named no algorithm that can do the call. */
static int choose(struct zcoll_schedule *schedule, struct zcoll_comm *comm,
		  const struct zcoll_call *call)
{
	struct zcoll_problem problem;

	if (!comm->multinode)
		return 0;
	if (zcoll_agreement_suffices(comm, call)) {
		schedule->method = ZCOLL_IN_AGREEMENT;
		return 0;
	}
	if (zcoll_relay_suits(comm, call)) {
		schedule->method = ZCOLL_BY_RELAY;
		return 0;
	}
	problem = problem_of(call, comm->rank, &comm->multinode->topology);
	if (call->signature.opcode == ZCOLL_OP_SPLIT)
		problem.pattern = ZCOLL_PATTERN_ALLGATHER;
	if (goes_by_shares(&problem)) {
		schedule->method = ZCOLL_IN_CHUNKS;
		return 0;
	}
	return use_plan(schedule, comm, 0, &problem);
}

static int parse(const char *what, const char *name)
{
	int algorithm = zcoll_algorithm_parse(name);

	if (algorithm < 0)
		return zcoll_error(-EINVAL, "%s: %s", what, zcoll_last_error());
	return algorithm;
}

int zcoll_schedule_check_algorithm(const char *what, const char *name)
{
	return parse(what, name) < 0 ? -EINVAL : 0;
}

/*
 * The members of a group may differ in their rails and costs. A request does not
 * know yet which of them will run it, so every call is planned for the first.
 */
int zcoll_schedule_init(struct zcoll_schedule *schedule,
			struct zcoll_comm *comm, struct zcoll_call *call,
			const char *algorithm)
{
	const char *op = zcoll_operations[call->signature.opcode].name;
	const char *name = algorithm ?: comm->node->settings.algorithm;
	struct zcoll_comm *first = comm->members[0];
	const char *refusal;
	int number, err;

	*schedule = (struct zcoll_schedule){ 0 };
	if (call->plan) {
		schedule->method = ZCOLL_BY_USER_PLAN;
		schedule->user_plan = zcoll_plan_get(call->plan);
		return 0;
	}
	if (!algorithm && !*name)
		return choose(schedule, first, call);
	number = parse(op, name);
	if (number < 0)
		return number;
	err = use_named(schedule, first, call, number, &refusal);
	if (!err && refusal && algorithm)
		return zcoll_error(-EINVAL, "%s: cannot use %s: %s", op, name,
				   refusal);
	if (err || refusal)
		return err ?: choose(schedule, first, call);
	call->signature.algorithm = number;
	return 0;
}

/*
 * Whether the steps must read a copy of the input. For other calls, planners
 * allow for the in-place form themselves.
 */
static bool reads_aside(const struct zcoll_call *call)
{
	return call->overwrites &&
	       (call->plan || (call->shape & (ZCOLL_UNEVEN | ZCOLL_IN_BLOCKS)));
}

static int run_steps(struct zcoll_comm *comm, const struct zcoll_call *call,
		     const struct zcoll_steps *steps)
{
	const struct zcoll_executor_args args = {
		.steps = steps,
		.annotations = call->plan ? call->plan->annotations : NULL,
		.call = call,
		.in = call->in,
		.out = call->out,
		.aside = reads_aside(call),
	};

	return zcoll_executor_run(comm, &args);
}

int zcoll_schedule_run(const struct zcoll_schedule *schedule,
		       struct zcoll_comm *comm, const struct zcoll_call *call)
{
	int err;

	if (schedule->method == ZCOLL_ON_NODE)
		return zcoll_node_run(comm->node, call);
	err = zcoll_node_error(comm->node);
	if (err)
		return err;
	zcoll_counter_add(&comm->node->calls, 1);
	err = zcoll_checksum_agree(comm, call);
	if (err)
		return err;
	switch (schedule->method) {
	case ZCOLL_IN_CHUNKS:
		return zcoll_chunked_run(comm, call);
	case ZCOLL_BY_RELAY:
		return zcoll_relay_run(comm, call);
	case ZCOLL_BY_PLAN:
		return run_steps(comm, call, &schedule->plan->steps);
	case ZCOLL_BY_USER_PLAN:
		return run_steps(comm, call, &schedule->user_plan->steps);
	default:
		return 0;
	}
}

const char *zcoll_schedule_name(const struct zcoll_schedule *schedule,
				const struct zcoll_comm *comm,
				const struct zcoll_call *call)
{
	switch (schedule->method) {
	case ZCOLL_IN_AGREEMENT:
		return "roll_call";
	case ZCOLL_IN_CHUNKS:
		return "shares";
	case ZCOLL_BY_RELAY:
		return "relay";
	case ZCOLL_BY_PLAN:
		return schedule->plan->name;
	case ZCOLL_BY_USER_PLAN:
		return "user";
	default:
		if (zcoll_levels_apply(comm->node, call))
			return "levels";
		if (!(call->shape & ZCOLL_UNEVEN) &&
		    zcoll_input_bytes(comm->node, call) <= ZCOLL_SMALL_BYTES)
			return "inline";
		return "pull";
	}
}

void zcoll_schedule_free(struct zcoll_schedule *schedule)
{
	zcoll_cached_plan_put(schedule->plan);
	zcoll_plan_put(schedule->user_plan);
}
