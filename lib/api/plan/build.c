// SPDX-License-Identifier: MIT
/* Entry points: writing a plan. */
#include <stdlib.h>

#include "api/plan/plan.h"
#include "coll/exec/planning.h"
#include "coll/schedule.h"

#define MAX_LANES 65536
#define SAME(public, own) \
	_Static_assert((int)(public) == (int)(own), #public " is " #own)

SAME(ZCOLL_PLAN_NONE, ZCOLL_NOWHERE);
SAME(ZCOLL_PLAN_IN, ZCOLL_IN);
SAME(ZCOLL_PLAN_OUT, ZCOLL_OUT);
SAME(ZCOLL_PLAN_TMP, ZCOLL_TMP);
SAME(ZCOLL_PLAN_ACC, ZCOLL_ACC);
SAME(ZCOLL_PLAN_SEND, ZCOLL_STEP_SEND);
SAME(ZCOLL_PLAN_RECV, ZCOLL_STEP_RECV);
SAME(ZCOLL_PLAN_RECV_REDUCE, ZCOLL_STEP_RECV_REDUCE);
SAME(ZCOLL_PLAN_COPY, ZCOLL_STEP_COPY);
SAME(ZCOLL_PLAN_REDUCE, ZCOLL_STEP_REDUCE);

void *zcoll_array_grow(void *array, size_t nr, size_t size)
{
	return nr & (nr - 1) ? array : reallocarray(array, 2 * nr + !nr, size);
}

static int check_arithmetic(const char *op, const struct zcoll_plan_spec *spec)
{
	if (zcoll_check_type(op, spec->type))
		return -EINVAL;
	if ((unsigned int)spec->reduction > ZCOLL_USER)
		return zcoll_error(-EINVAL, "%s: %d is not a reduction", op,
				   spec->reduction);
	if (spec->reduction != ZCOLL_USER &&
	    !zcoll_kernels_find(NULL)->reduce[spec->type][spec->reduction])
		return zcoll_error(-EINVAL,
				   "%s: reduction %s is for integers, not %s",
				   op, zcoll_reduction_name(spec->reduction),
				   zcoll_type_name(spec->type));
	return 0;
}

static int take_ranks(const char *op, const struct zcoll_plan_spec *spec,
		      struct zcoll_plan *plan)
{
	plan->problem.topology = &plan->topology;
	if (spec->comm) {
		if (spec->rank || spec->nr_ranks || spec->nodes ||
		    spec->nr_rails)
			return zcoll_error(
				-EINVAL,
				"%s: the spec has both a communicator and ranks of its own",
				op);
		plan->problem.rank = spec->comm->rank;
		return zcoll_check_comm(op, spec->comm) ?:
			       zcoll_comm_topology(spec->comm, &plan->topology);
	}
	if (spec->rank < 0 || spec->rank >= spec->nr_ranks)
		return zcoll_error(-EINVAL, "%s: %d is not one of %d ranks", op,
				   spec->rank, spec->nr_ranks);
	if (spec->nr_rails < 0 || spec->nr_rails > ZCOLL_MAX_PLAN_RAILS)
		return zcoll_error(-EINVAL, "%s: %d is not from 1 to %d rails",
				   op, spec->nr_rails, ZCOLL_MAX_PLAN_RAILS);
	for (int rank = 0; spec->nodes && rank < spec->nr_ranks; rank++)
		if (spec->nodes[rank] < 0 ||
		    spec->nodes[rank] >= spec->nr_ranks)
			return zcoll_error(
				-EINVAL,
				"%s: node %d of rank %d is not from 0 to %d",
				op, spec->nodes[rank], rank,
				spec->nr_ranks - 1);
	plan->problem.rank = spec->rank;
	return zcoll_topology_init(&plan->topology, spec->nr_ranks, spec->nodes,
				   spec->nr_rails ?: 1);
}

int zcoll_plan_open(const char *op, const struct zcoll_plan_spec *user,
		    struct zcoll_plan **result)
{
	struct zcoll_plan_spec spec;
	struct zcoll_plan *plan;
	int err = zcoll_check_result(op, result);

	if (!err)
		err = zcoll_check_pointer(op, "the spec", user);
	if (!err)
		err = zcoll_copy_in(op, &spec, sizeof(spec), user);
	if (!err)
		err = check_arithmetic(op, &spec);
	if (!err)
		err = zcoll_check_meta(op, spec.meta, spec.nr_meta);
	if (err)
		return err;
	plan = calloc(1, sizeof(*plan));
	if (!plan)
		return zcoll_no_memory();
	plan->refs = 1;
	plan->type = spec.type;
	plan->reduction = spec.reduction;
	plan->divisor = spec.divisor;
	plan->problem.slice = min_size(spec.slice, ZCOLL_MAX_ELEMENTS);
	zcoll_problem_set_arithmetic(&plan->problem, spec.type, spec.reduction);
	err = take_ranks(op, &spec, plan) ?:
		      zcoll_annotation_init(&plan->annotation, spec.meta,
					    spec.nr_meta);
	if (err)
		zcoll_plan_put(plan);
	else
		*result = plan;
	return err;
}

int zcoll_plan_create(const struct zcoll_plan_spec *spec,
		      struct zcoll_plan **plan)
{
	return zcoll_plan_open("plan_create", spec, plan);
}

int zcoll_plan_destroy(struct zcoll_plan *plan)
{
	zcoll_plan_put(plan);
	return 0;
}

int zcoll_plan_add_annotation(struct zcoll_plan *plan,
			      const struct zcoll_meta *meta, size_t nr,
			      uint32_t *index)
{
	struct zcoll_annotation *annotations;
	int err;

	*index = 0;
	if (!nr)
		return 0;
	annotations = zcoll_array_grow(plan->annotations, plan->nr_annotations,
				       sizeof(*annotations));
	if (!annotations)
		return zcoll_no_memory();
	plan->annotations = annotations;
	err = zcoll_annotation_init(&annotations[plan->nr_annotations], meta,
				    nr);
	if (!err)
		*index = ++plan->nr_annotations;
	return err;
}

/*
 * Checks only that the step fits our structure. The commit checks its meaning.
 */
static int check_step(const char *op, const struct zcoll_plan *plan,
		      const struct zcoll_plan_step *step)
{
	const struct zcoll_plan_place *places[] = { &step->to, &step->left,
						    &step->right };

	if ((unsigned int)step->action > ZCOLL_PLAN_REDUCE)
		return zcoll_error(-EINVAL, "%s: %d is not an action", op,
				   step->action);
	if (step->flags & ~(ZCOLL_PLAN_FENCE | ZCOLL_PLAN_PARTIAL))
		return zcoll_error(-EINVAL, "%s: unknown flags in %#x", op,
				   step->flags);
	if (step->lane >= MAX_LANES)
		return zcoll_error(-EINVAL, "%s: lane %u is not below %d", op,
				   step->lane, MAX_LANES);
	if (step->rail >= (uint32_t)plan->topology.nr_rails)
		return zcoll_error(-EINVAL, "%s: rail %u is not below %d", op,
				   step->rail, plan->topology.nr_rails);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if ((unsigned int)places[i]->buffer > ZCOLL_PLAN_ACC)
			return zcoll_error(-EINVAL, "%s: %d is not a buffer",
					   op, places[i]->buffer);
		if (step->count > ZCOLL_MAX_ELEMENTS ||
		    places[i]->offset > ZCOLL_MAX_ELEMENTS)
			return zcoll_error(
				-EINVAL,
				"%s: %zu elements at %zu are beyond any buffer",
				op, step->count, places[i]->offset);
	}
	return zcoll_check_meta(op, step->meta, step->nr_meta);
}

static struct zcoll_place place_in(const struct zcoll_plan_place *place,
				   size_t offset, size_t packed)
{
	if (!place->buffer)
		return (struct zcoll_place){ 0 };
	return (struct zcoll_place){
		(enum zcoll_buffer)place->buffer,
		place->offset + (place->packed ? packed : offset),
	};
}

/* Adds @step once for each of @intervals. */
static int add_steps(struct zcoll_plan *plan,
		     const struct zcoll_plan_step *step,
		     const struct zcoll_interval *intervals, size_t nr)
{
	struct zcoll_plan_builder *builder = &plan->builder;
	size_t packed = 0;
	uint32_t meta;
	int err = zcoll_plan_add_annotation(plan, step->meta, step->nr_meta,
					    &meta);

	for (size_t i = 0; !err && i < nr; packed += intervals[i++].count) {
		struct zcoll_step *steps = zcoll_array_grow(
			builder->step, builder->nr, sizeof(*steps));

		if (!steps)
			return zcoll_no_memory();
		builder->step = steps;
		steps[builder->nr++] = (struct zcoll_step){
			.kind = step->action,
			.fence = !i && (step->flags & ZCOLL_PLAN_FENCE),
			.partial = step->flags & ZCOLL_PLAN_PARTIAL,
			.rail = step->rail,
			.lane = step->lane,
			.peer = step->peer,
			.tag = step->tag,
			.meta = meta,
			.count = intervals[i].count,
			.to = place_in(&step->to, intervals[i].offset, packed),
			.left = place_in(&step->left, intervals[i].offset,
					 packed),
			.right = place_in(&step->right, intervals[i].offset,
					  packed),
		};
	}
	return err;
}

static int check_open(const char *op, const struct zcoll_plan *plan)
{
	if (!plan || plan->committed)
		return zcoll_error(-EINVAL, "%s: the plan is %s", op,
				   plan ? "committed already" : "NULL");
	if (plan->builder.err)
		return zcoll_error(plan->builder.err, "%s",
				   plan->builder.message ?: "out of memory");
	return 0;
}

/* Keeps the first error, which all later calls on the builder return. */
static int spoil(struct zcoll_plan *plan, int err)
{
	if (err) {
		plan->builder.err = err;
		plan->builder.message = strdup(zcoll_last_error());
	}
	return err;
}

static int take_step(const char *op, const struct zcoll_plan *plan,
		     const struct zcoll_plan_step *user,
		     struct zcoll_plan_step *step)
{
	int err = zcoll_copy_in(op, step, sizeof(*step), user);

	if (!err)
		err = zcoll_check_pointer(op, "the step", user);
	return err ?: check_step(op, plan, step);
}

int zcoll_plan_add(struct zcoll_plan *plan, const struct zcoll_plan_step *step)
{
	struct zcoll_plan_step copy;
	int err = check_open("plan_add", plan);

	if (err)
		return err;
	err = take_step("plan_add", plan, step, &copy);
	if (!err)
		err = add_steps(plan, &copy,
				&(struct zcoll_interval){ 0, copy.count }, 1);
	return spoil(plan, err);
}

int zcoll_plan_add_part(struct zcoll_plan *plan,
			const struct zcoll_plan_step *step,
			const struct zcoll_partition *partition, int part)
{
	static const struct zcoll_interval nothing;
	const char *op = "plan_add_part";
	struct zcoll_plan_step copy;
	size_t first, nr;
	int err = check_open(op, plan);

	if (err)
		return err;
	err = take_step(op, plan, step, &copy) ?:
		      zcoll_check_part(op, partition, part);
	if (err)
		return spoil(plan, err);
	first = partition->first[part];
	nr = partition->first[part + 1] - first;
	/* An empty part still needs its fence, and its peer's matching step. */
	if (!nr)
		return spoil(plan, add_steps(plan, &copy, &nothing, 1));
	return spoil(plan,
		     add_steps(plan, &copy, partition->intervals + first, nr));
}

/* Only the rank that owns raw data knows its scale. */
static int check_scaling(const struct zcoll_plan *plan)
{
	for (size_t i = 0; i < plan->steps.nr; i++)
		if (plan->reduction == ZCOLL_PREMUL_SUM &&
		    plan->steps.step[i].kind == ZCOLL_STEP_RECV_REDUCE &&
		    !plan->steps.step[i].partial)
			return zcoll_error(
				-EINVAL,
				"step %zu reduces a message that is not partial, and so lacks its sender's scale",
				i);
	return 0;
}

/*
 * Compares transfers. They are equal if their messages are matched in one
 * order.
 */
static int by_channel(const void *a, const void *b)
{
	const struct zcoll_step *x = *(const struct zcoll_step *const *)a;
	const struct zcoll_step *y = *(const struct zcoll_step *const *)b;

	if (x->peer != y->peer)
		return x->peer < y->peer ? -1 : 1;
	if (x->tag != y->tag)
		return x->tag < y->tag ? -1 : 1;
	return (x->kind == ZCOLL_STEP_SEND) - (y->kind == ZCOLL_STEP_SEND);
}

/*
 * Lanes run concurrently, so two of them must not match in the same order:
 * which message met which receive would be left to chance.
 */
static int check_channels(const struct zcoll_steps *steps)
{
	const void **order = calloc(steps->nr + 1, sizeof(*order));
	size_t nr = 0;
	int err = 0;

	if (!order)
		return zcoll_no_memory();
	for (size_t i = 0; i < steps->nr; i++)
		if (zcoll_step_is_transfer(&steps->step[i]))
			order[nr++] = &steps->step[i];
	qsort(order, nr, sizeof(*order), by_channel);
	for (size_t i = 1; !err && i < nr; i++) {
		const struct zcoll_step *a = order[i - 1], *b = order[i];

		if (a->lane != b->lane && !by_channel(&a, &b))
			err = zcoll_error(
				-EINVAL,
				"steps %td and %td have one peer, direction and tag, but two lanes",
				a - steps->step, b - steps->step);
	}
	free(order);
	return err;
}

int zcoll_plan_seal(const char *op, struct zcoll_plan *plan)
{
	struct zcoll_steps *steps = &plan->steps;
	int err;

	if (plan->divisor || !steps->divisor)
		steps->divisor = plan->divisor ?:
					 (unsigned int)plan->topology.size;
	err = zcoll_steps_validate(steps, plan->topology.size,
				   steps->extent[ZCOLL_IN],
				   steps->extent[ZCOLL_OUT]);
	if (!err)
		err = check_scaling(plan) ?: check_channels(steps);
	if (err)
		return zcoll_error(err, "%s: %s", op, zcoll_last_error());
	plan->committed = true;
	return 0;
}

/* Compares pointers into one array, so that the sort is stable. */
static int by_lane(const void *a, const void *b)
{
	const struct zcoll_step *x = *(const struct zcoll_step *const *)a;
	const struct zcoll_step *y = *(const struct zcoll_step *const *)b;

	if (x->lane != y->lane)
		return x->lane < y->lane ? -1 : 1;
	return (x > y) - (x < y);
}

static int sort_added_steps(struct zcoll_plan *plan)
{
	struct zcoll_plan_builder *builder = &plan->builder;
	const void **order = calloc(builder->nr + 1, sizeof(*order));

	if (!order)
		return zcoll_no_memory();
	for (size_t i = 0; i < builder->nr; i++)
		order[i] = &builder->step[i];
	qsort(order, builder->nr, sizeof(*order), by_lane);
	for (size_t i = 0; i < builder->nr; i++)
		zcoll_steps_add(&plan->steps, order[i]);
	free(order);
	free(builder->step);
	builder->step = NULL;
	return plan->steps.err;
}

int zcoll_plan_commit(struct zcoll_plan *plan)
{
	int err = check_open("plan_commit", plan);

	if (err)
		return err;
	err = sort_added_steps(plan) ?: zcoll_plan_seal("plan_commit", plan);
	return spoil(plan, err);
}
