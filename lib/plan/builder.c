// SPDX-License-Identifier: MIT
/* The plan builder: emitting steps, and allocating and copying blocks. */
#include <stdlib.h>

#include "base/error.h"
#include "plan/builder.h"

struct allocation {
	struct allocation *next;
	max_align_t data[];
};

void *zcoll_builder_alloc(struct builder *builder, size_t nr, size_t size)
{
	struct allocation *allocation =
		calloc(1, sizeof(*allocation) + nr * size);

	if (!allocation) {
		builder->plan->err = zcoll_no_memory();
		return NULL;
	}
	allocation->next = builder->allocations;
	builder->allocations = allocation;
	return allocation->data;
}

void zcoll_builder_release(struct builder *builder)
{
	while (builder->allocations) {
		struct allocation *allocation = builder->allocations;

		builder->allocations = allocation->next;
		free(allocation);
	}
}

static void emit(struct builder *builder, struct zcoll_step *step)
{
	step->lane = builder->lane;
	step->fence = builder->fence;
	builder->fence = false;
	zcoll_steps_add(builder->plan, step);
}

static int rank_of(const struct builder *builder, const struct group *group,
		   int member)
{
	if (group->gap && member >= group->gap - 1)
		member++;
	if (group->ranks)
		return group->ranks[member];
	if (!group->owners)
		return member;
	return share_owner(builder->topology, member, group->share);
}

static void emit_transfer(struct builder *builder, const struct group *group,
			  int member, struct zcoll_step step)
{
	if (!step.count) {
		if (!builder->keep_empty)
			return;
		/* A signal: no buffer of the caller's, and no arithmetic. */
		if (step.kind == ZCOLL_STEP_SEND)
			step.left = (struct zcoll_place){ ZCOLL_TMP, 0 };
		else
			step = (struct zcoll_step){ .kind = ZCOLL_STEP_RECV,
						    .to.buffer = ZCOLL_TMP };
	}
	step.peer = rank_of(builder, group, member);
	step.rail = rail_between(builder->topology, builder->problem->rank,
				 step.peer);
	step.tag = builder->lane;
	emit(builder, &step);
}

void zcoll_builder_send(struct builder *builder, const struct group *group,
			int peer, struct part from)
{
	struct zcoll_step step = { .kind = ZCOLL_STEP_SEND,
				   .count = from.count,
				   .left = from.at };

	emit_transfer(builder, group, peer, step);
}

void zcoll_builder_recv(struct builder *builder, const struct group *group,
			int peer, struct part to)
{
	struct zcoll_step step = { .kind = ZCOLL_STEP_RECV,
				   .count = to.count,
				   .to = to.at };

	emit_transfer(builder, group, peer, step);
}

void zcoll_builder_recv_reduce(struct builder *builder,
			       const struct group *group, int peer,
			       bool partial, struct part to, struct part own)
{
	struct zcoll_step step = { .kind = ZCOLL_STEP_RECV_REDUCE,
				   .partial = partial,
				   .count = own.count,
				   .to = to.at };

	if (peer < group->me)
		step.right = own.at;
	else
		step.left = own.at;
	emit_transfer(builder, group, peer, step);
}

void zcoll_builder_copy(struct builder *builder, struct part to,
			struct part from)
{
	/* Private counts may disagree even here; that is for the caller. */
	struct zcoll_step step = { .kind = ZCOLL_STEP_COPY,
				   .count = min_size(to.count, from.count),
				   .to = to.at,
				   .left = from.at };

	if (step.count &&
	    (to.at.buffer != from.at.buffer || to.at.offset != from.at.offset))
		emit(builder, &step);
}

void zcoll_builder_reduce(struct builder *builder, struct part to,
			  struct part left, struct part right)
{
	struct zcoll_step step = { .kind = ZCOLL_STEP_REDUCE,
				   .count = left.count,
				   .to = to.at,
				   .left = left.at,
				   .right = right.at };

	if (step.count)
		emit(builder, &step);
}

void zcoll_builder_reduce_one(struct builder *builder, struct part to,
			      struct part from)
{
	if (is_partial(builder, to) && is_partial(builder, from))
		zcoll_builder_copy(builder, to, from);
	else
		zcoll_builder_reduce(builder, to, from, (struct part){});
}

struct part zcoll_builder_sendable(struct builder *builder, struct part operand)
{
	struct part scaled;

	if (is_partial(builder, operand) || !builder->problem->scaled)
		return operand;
	scaled = scratch(builder, true, operand.count);
	zcoll_builder_reduce_one(builder, scaled, operand);
	return scaled;
}

/*
 * Returns where the result is. @spare starts a stack of scratch for subtrees.
 */
static struct part fold(struct builder *builder, struct part to,
			const struct part *operands, int nr, struct part spare)
{
	struct part deeper = subpart(spare, spare.count, spare.count);
	struct part left, right;
	int half;

	if (nr == 1)
		return operands[0];
	half = left_leaves(nr);
	left = fold(builder, spare, operands, half, spare);
	right = fold(builder, deeper, operands + half, nr - half, deeper);
	zcoll_builder_reduce(builder, to, left, right);
	return to;
}

void zcoll_builder_fold(struct builder *builder, struct part to,
			const struct part *operands, int nr)
{
	size_t count = operands[0].count;
	struct part stack;

	if (nr == 1) {
		zcoll_builder_reduce_one(builder, to, operands[0]);
		return;
	}
	stack = scratch(builder, true, nr > 2 ? floor_log2(nr) * count : 0);
	fold(builder, to, operands, nr, subpart(stack, 0, count));
}

struct part *zcoll_builder_collect(struct builder *builder,
				   const struct group *group, struct part own)
{
	bool partial = travels_partial(builder, own);
	struct part *operands;

	operands = zcoll_builder_alloc(builder, group->size, sizeof(*operands));
	if (!operands)
		return NULL;
	operands[group->me] = own;
	for (int i = 1; i < group->size; i++) {
		int peer = neighbour(group, -i);

		operands[peer] = scratch(builder, partial, own.count);
		zcoll_builder_recv(builder, group, peer, operands[peer]);
	}
	return operands;
}

struct blocks zcoll_blocks_shape(struct builder *builder,
				 const struct blocks *blocks)
{
	struct blocks shape = *blocks;
	struct part *list;
	size_t offset = 0;

	shape.dense = true;
	shape.base = (struct zcoll_place){};
	shape.stride = shape.count;
	if (!blocks->list)
		return shape;
	list = zcoll_builder_alloc(builder, blocks->nr, sizeof(*list));
	for (int i = 0; list && i < blocks->nr; i++) {
		list[i].at.offset = offset;
		list[i].count = blocks->list[i].count;
		offset += list[i].count;
	}
	shape.list = list;
	return shape;
}

struct blocks zcoll_blocks_mirror(struct builder *builder,
				  const struct blocks *blocks,
				  enum zcoll_buffer buffer)
{
	struct blocks mirror = zcoll_blocks_shape(builder, blocks);

	mirror.base = scratch(builder,
			      zcoll_holds_partials(builder->plan, buffer),
			      whole(&mirror).count)
			      .at;
	return mirror;
}

void zcoll_blocks_copy(struct builder *builder, const struct blocks *to,
		       int start, const struct blocks *from, int first, int nr)
{
	if (nr && to->dense && from->dense) {
		zcoll_builder_copy(builder, span(to, start, start + nr),
				   span(from, first, first + nr));
		return;
	}
	for (int i = 0; i < nr; i++)
		zcoll_builder_copy(builder, block(to, start + i),
				   block(from, first + i));
}

struct blocks zcoll_blocks_pack(struct builder *builder,
				const struct blocks *blocks)
{
	struct blocks packed;

	if (blocks->dense)
		return *blocks;
	packed = zcoll_blocks_mirror(builder, blocks, blocks->base.buffer);
	zcoll_blocks_copy(builder, &packed, 0, blocks, 0, blocks->nr);
	return packed;
}

static void solve_alone(struct builder *builder, const struct task *task)
{
	const struct zcoll_traits *traits = traits_of(builder->problem);
	struct part in = traits->in_blocks ? block(&task->ins, 0) : task->in;
	struct part out = traits->out_blocks ? block(&task->outs, 0) :
					       task->out;

	if (!traits->reduces)
		zcoll_builder_copy(builder, out, in);
	else if (builder->problem->pattern != ZCOLL_PATTERN_EXSCAN)
		zcoll_builder_reduce_one(builder, out, in);
}

void zcoll_builder_solve(struct builder *builder, planner_fn *planner,
			 const struct task *task)
{
	fence(builder);
	if (task->group.size == 1)
		solve_alone(builder, task);
	else
		planner(builder, task);
	fence(builder);
}
