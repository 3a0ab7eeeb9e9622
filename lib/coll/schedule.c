// SPDX-License-Identifier: MIT
/* Chooses the algorithm of a collective, and binds its plan to the call. */
#include <stdlib.h>

#include "coll/exec/plan_handle.h"
#include "coll/checksum.h"
#include "coll/schedule.h"
#include "coll/multinode/agreement.h"
#include "coll/node/round.h"

/* From this size on a call is pipelined, which bounds its scratch memory. */
#define PIPELINE_BYTES (512 * KIB)

/**
 * struct zcoll_schedule
 * @plan: the user's plan, with a reference; or NULL
 * @steps: a planner's steps, if there is no @plan
 * @checksum: empty if equal signatures mean that the steps pair up
 * @executor: runs the steps; NULL if the agreement completes the call
 * @name: a buffer for the name of the algorithm
 */
struct zcoll_schedule {
	const struct zcoll_call *call;
	struct zcoll_plan *plan;
	struct zcoll_steps steps;
	struct zcoll_checksum checksum;
	struct zcoll_executor *executor;
	char name[ZCOLL_ALGORITHM_NAME_SIZE];
};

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

void zcoll_problem_set_arithmetic(struct zcoll_problem *problem,
				  enum zcoll_type type,
				  enum zcoll_reduction reduction)
{
	problem->size = zcoll_type_size(type);
	problem->acc_size = zcoll_type_size(zcoll_acc_type(type, reduction));
	problem->scaled = reduction == ZCOLL_PREMUL_SUM;
	problem->ordered = reduction == ZCOLL_USER;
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

/* Sets @refusal, and leaves @steps empty, if @algorithm cannot do the call. */
static int plan_call(const struct zcoll_comm *comm,
		     const struct zcoll_call *call, int algorithm,
		     struct zcoll_steps *steps, const char **refusal)
{
	struct zcoll_topology topology;
	struct zcoll_problem problem;
	int err;

	*refusal = "it has no plans";
	if (zcoll_pattern_of(call->signature.opcode) < 0)
		return 0;
	err = zcoll_comm_topology(comm, &topology);
	if (err)
		return err;
	problem = problem_of(call, comm->rank, &topology);
	if (is_large(call, comm->size) &&
	    !zcoll_algorithm_refusal(algorithm | ZCOLL_PIPELINED, &problem))
		algorithm |= ZCOLL_PIPELINED;
	/*
	 * Keep the order of the reduction tree, unless the planner never can.
	 */
	if (!zcoll_algorithm_follows_tree(algorithm, &problem) &&
	    !zcoll_algorithm_refusal(algorithm | ZCOLL_BY_NODES, &problem))
		algorithm |= comm->multinode ? ZCOLL_BY_NODES : 0;
	*refusal = zcoll_algorithm_refusal(algorithm, &problem);
	if (!*refusal)
		err = zcoll_steps_make(steps, algorithm, &problem);
	zcoll_topology_free(&topology);
	return err;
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

/* Takes over @steps, which are empty for a user's plan. */
static int assemble(const struct zcoll_comm *comm,
		    const struct zcoll_call *call, struct zcoll_steps *steps,
		    struct zcoll_schedule **result)
{
	struct zcoll_schedule *schedule = calloc(1, sizeof(*schedule));
	struct zcoll_executor_args args = { .call = call,
					    .aside = reads_aside(call) };
	int err = 0;

	if (!schedule) {
		zcoll_steps_free(steps);
		return zcoll_no_memory();
	}
	schedule->call = call;
	schedule->steps = *steps;
	args.steps = &schedule->steps;
	if (call->plan) {
		schedule->plan = zcoll_plan_get(call->plan);
		args.steps = &call->plan->steps;
		args.annotations = call->plan->annotations;
	}
	if (call->plan || (call->shape & ZCOLL_UNEVEN))
		err = zcoll_checksum_init(&schedule->checksum, comm, call,
					  args.steps);
	if (!err)
		err = zcoll_executor_create(&args, &schedule->executor);
	if (err)
		zcoll_schedule_destroy(schedule);
	else
		*result = schedule;
	return err;
}

/* Used when the caller has named no algorithm that can do the call. */
static int choose(const struct zcoll_comm *comm, const struct zcoll_call *call,
		  struct zcoll_schedule **schedule)
{
	struct zcoll_steps steps = { 0 };
	struct zcoll_problem problem;

	if (!comm->multinode)
		return 0;
	if (zcoll_agreement_suffices(comm, call)) {
		*schedule = calloc(1, sizeof(**schedule));
		if (!*schedule)
			return zcoll_no_memory();
		(*schedule)->call = call;
		return 0;
	}
	problem = problem_of(call, comm->rank, &comm->multinode->topology);
	if (call->signature.opcode == ZCOLL_OP_SPLIT)
		problem.pattern = ZCOLL_PATTERN_ALLGATHER;
	return zcoll_steps_make(&steps, zcoll_algorithm_choose(&problem), &problem) ?:
		       assemble(comm, call, &steps, schedule);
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

int zcoll_schedule_create(struct zcoll_comm *comm, struct zcoll_call *call,
			  const char *algorithm,
			  struct zcoll_schedule **schedule)
{
	const char *op = zcoll_operations[call->signature.opcode].name;
	const char *name = algorithm ?: comm->node->settings.algorithm;
	struct zcoll_steps steps = { 0 };
	const char *refusal;
	int number, err;

	*schedule = NULL;
	if (call->plan)
		return assemble(comm, call, &steps, schedule);
	if (!algorithm && !*name)
		return choose(comm, call, schedule);
	number = parse(op, name);
	if (number < 0)
		return number;
	err = plan_call(comm, call, number, &steps, &refusal);
	if (!err && refusal && algorithm)
		return zcoll_error(-EINVAL, "%s: cannot use %s: %s", op, name,
				   refusal);
	if (err || refusal)
		return err ?: choose(comm, call, schedule);
	call->signature.algorithm = number;
	return assemble(comm, call, &steps, schedule);
}

/* The call's first round compares the signatures and sums the checksums. */
static int agree_on_node(struct zcoll_node *node, const struct zcoll_call *call,
			 uint64_t *total)
{
	int err;

	memcpy(zcoll_next_slot(node)->tiny, total, sizeof(*total));
	err = zcoll_round_agree(node, call);
	if (err)
		return err;
	for_each_peer(rank, node) {
		uint64_t value;

		memcpy(&value, zcoll_slot_of(node, rank)->tiny, sizeof(value));
		*total += value;
	}
	zcoll_round_wake(node);
	return 0;
}

int zcoll_schedule_run(struct zcoll_schedule *schedule, struct zcoll_comm *comm)
{
	const struct zcoll_call *call = schedule->call;
	uint64_t total = schedule->checksum.value;
	int err = zcoll_node_error(comm->node);

	if (err)
		return err;
	zcoll_counter_add(&comm->node->calls, 1);
	err = comm->multinode ? zcoll_agreement_run(comm, call, &total) :
				agree_on_node(comm->node, call, &total);
	if (!err && total)
		return zcoll_checksum_diagnose(&schedule->checksum, comm, call);
	if (err || !schedule->executor)
		return err;
	return zcoll_executor_run(schedule->executor, comm);
}

void zcoll_schedule_destroy(struct zcoll_schedule *schedule)
{
	if (schedule->executor)
		zcoll_executor_destroy(schedule->executor);
	zcoll_checksum_free(&schedule->checksum);
	zcoll_steps_free(&schedule->steps);
	zcoll_plan_put(schedule->plan);
	free(schedule);
}

const char *zcoll_schedule_name(struct zcoll_schedule *schedule)
{
	if (!schedule->executor)
		return "roll_call";
	if (schedule->plan)
		return "user";
	return zcoll_algorithm_name(schedule->steps.algorithm, schedule->name);
}
