// SPDX-License-Identifier: MIT
/* Entry points: plans from planners, and from other plans. */
#include "api/plan/plan.h"
#include "coll/schedule.h"

/* Gives @plan to the caller, or on error frees it. */
static int deliver(struct zcoll_plan *plan, int err, struct zcoll_plan **result)
{
	if (err)
		zcoll_plan_put(plan);
	else
		*result = plan;
	return err;
}

static int run_planner(const char *op, struct zcoll_plan *plan, int algorithm)
{
	const char *why = zcoll_algorithm_refusal(algorithm, &plan->problem);
	char name[ZCOLL_ALGORITHM_NAME_SIZE];

	if (why)
		return zcoll_error(-EOPNOTSUPP, "%s: cannot use %s: %s", op,
				   zcoll_algorithm_name(algorithm, name), why);
	plan->algorithm = algorithm;
	return zcoll_steps_make(&plan->steps, algorithm, &plan->problem) ?:
		       zcoll_plan_seal(op, plan);
}

static int pose(const char *op, struct zcoll_problem *problem,
		const char *operation, size_t count, int root)
{
	int size = problem->topology->size, opcode = 0;
	unsigned int shape;

	while (opcode < ZCOLL_NR_OPCODES &&
	       strcmp(operation, zcoll_operations[opcode].name) != 0)
		opcode++;
	if (opcode == ZCOLL_NR_OPCODES || zcoll_pattern_of(opcode) < 0 ||
	    (zcoll_operations[opcode].shape & (ZCOLL_UNEVEN | ZCOLL_COALESCED)))
		return zcoll_error(-EINVAL,
				   "%s: %s is not a collective with one count",
				   op, operation);
	shape = zcoll_operations[opcode].shape;
	if (root < 0 || root >= size)
		return zcoll_error(-EINVAL,
				   "%s: root %d is not a rank from 0 to %d", op,
				   root, size - 1);
	if (count > ZCOLL_MAX_ELEMENTS / size)
		return zcoll_count_too_large(op, count);
	problem->pattern = zcoll_pattern_of(opcode);
	problem->count = opcode == ZCOLL_OP_BARRIER ? 0 : count;
	problem->root = shape & (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES) ? root :
									0;
	return 0;
}

int zcoll_plan_builtin(const struct zcoll_plan_spec *spec,
		       const char *operation, const char *algorithm,
		       size_t count, int root, struct zcoll_plan **plan)
{
	const char *op = "plan_builtin";
	struct zcoll_plan *made;
	int err = zcoll_check_result(op, plan);

	if (!err)
		err = zcoll_check_pointer(op, "the operation", operation);
	if (!err && algorithm)
		err = zcoll_schedule_check_algorithm(op, algorithm);
	if (!err)
		err = zcoll_plan_open(op, spec, &made);
	if (err)
		return err;
	err = pose(op, &made->problem, operation, count, root);
	if (!err)
		err = run_planner(
			op, made,
			algorithm ? zcoll_algorithm_parse(algorithm) :
				    zcoll_algorithm_choose(&made->problem));
	return deliver(made, err, plan);
}

/* An empty plan for the same ranks, arithmetic and problem as @plan. */
static int open_like(const char *op, const struct zcoll_plan *plan,
		     struct zcoll_plan **result)
{
	const struct zcoll_plan_spec spec = {
		.size = sizeof(spec),
		.rank = plan->problem.rank,
		.nr_ranks = plan->topology.size,
		.nodes = plan->topology.node,
		.nr_rails = plan->topology.nr_rails,
		.type = plan->type,
		.reduction = plan->reduction,
		.divisor = plan->steps.divisor,
		.meta = plan->annotation.meta,
		.nr_meta = plan->annotation.nr_meta,
	};
	int err = zcoll_plan_open(op, &spec, result);

	if (err)
		return err;
	(*result)->topology.costs = plan->topology.costs;
	(*result)->problem = plan->problem;
	(*result)->problem.topology = &(*result)->topology;
	return 0;
}

static int stripe(const char *op, const struct zcoll_plan *plan,
		  struct zcoll_plan *made)
{
	uint32_t index;
	int err = 0;

	for (size_t i = 0; !err && i < plan->nr_annotations; i++)
		err = zcoll_plan_add_annotation(made, plan->annotations[i].meta,
						plan->annotations[i].nr_meta,
						&index);
	for (size_t i = 0; !err && i < plan->steps.nr; i++)
		err = zcoll_steps_add(&made->steps, &plan->steps.step[i]);
	if (!err)
		err = zcoll_steps_stripe(&made->steps, &made->problem);
	if (plan->algorithm && !(plan->algorithm & ZCOLL_STRIPED))
		made->algorithm = plan->algorithm | ZCOLL_STRIPED;
	return err ?: zcoll_plan_seal(op, made);
}

int zcoll_plan_transform(const struct zcoll_plan *plan, const char *name,
			 struct zcoll_plan **result)
{
	const char *op = "plan_transform";
	struct zcoll_plan *made;
	int err = zcoll_check_result(op, result);
	int transform;

	if (!err)
		err = zcoll_check_committed(op, plan);
	if (!err)
		err = zcoll_check_pointer(op, "the name", name);
	if (err)
		return err;
	if (!strcmp(name, "stripe"))
		transform = ZCOLL_STRIPED;
	else if (!strcmp(name, "pipeline"))
		transform = ZCOLL_PIPELINED;
	else if (!strcmp(name, "nodes"))
		transform = ZCOLL_BY_NODES;
	else
		return zcoll_error(-EINVAL,
				   "%s: %s is not nodes, pipeline or stripe",
				   op, name);
	if (transform != ZCOLL_STRIPED && !plan->algorithm)
		return zcoll_error(-EOPNOTSUPP,
				   "%s: %s needs a plan that a planner made",
				   op, name);
	err = open_like(op, plan, &made);
	if (err)
		return err;
	if (transform == ZCOLL_STRIPED)
		err = stripe(op, plan, made);
	else
		err = run_planner(op, made, plan->algorithm | transform);
	return deliver(made, err, result);
}

int zcoll_plan_rewrite(const struct zcoll_plan *plan, zcoll_rewrite_fn fn,
		       void *arg, struct zcoll_plan **result)
{
	const char *op = "plan_rewrite";
	struct zcoll_plan *made;
	int err = zcoll_check_result(op, result);

	if (!err)
		err = zcoll_check_committed(op, plan);
	if (!err)
		err = zcoll_check_pointer(op, "the function", fn);
	if (!err)
		err = open_like(op, plan, &made);
	if (err)
		return err;
	for (size_t i = 0; !err && i < plan->steps.nr; i++) {
		struct zcoll_plan_step step = { .size = sizeof(step) };

		err = zcoll_plan_get_step(plan, i, &step) ?:
			      fn(made, &step, i, arg);
		if (err && !made->builder.err)
			err = zcoll_error(
				err < 0 ? err : -EINVAL,
				"%s: the function returned %d for step %zu", op,
				err, i);
	}
	/* A step that was refused has the better message. */
	if (!err || made->builder.err)
		err = zcoll_plan_commit(made);
	return deliver(made, err, result);
}
