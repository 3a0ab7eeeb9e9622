// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/error.h"
#include "plan/builder.h"

struct note {
	struct note *next;
	max_align_t data[];
};

void *zcoll_draft_note(struct draft *draft, size_t nr, size_t size)
{
	struct note *note = calloc(1, sizeof(*note) + nr * size);

	if (!note) {
		draft->plan->err = zcoll_no_memory();
		return NULL;
	}
	note->next = draft->notes;
	draft->notes = note;
	return note->data;
}

void zcoll_draft_forget(struct draft *draft)
{
	while (draft->notes) {
		struct note *note = draft->notes;

		draft->notes = note->next;
		free(note);
	}
}

static void emit(struct draft *draft, struct zcoll_step *step)
{
	step->lane = draft->lane;
	step->fence = draft->fence;
	draft->fence = false;
	zcoll_steps_add(draft->plan, step);
}

static int rank_of(const struct draft *draft, const struct group *group,
		   int member)
{
	const struct zcoll_topology *topology = draft->topology;

	if (group->gap && member >= group->gap - 1)
		member++;
	if (group->ranks)
		return group->ranks[member];
	if (!group->carriers)
		return member;
	return topology->order[topology->first[member] +
			       group->share % node_size(topology, member)];
}

static void emit_transfer(struct draft *draft, const struct group *group,
			  int member, struct zcoll_step step)
{
	if (!step.count) {
		if (!draft->keep_empty)
			return;
		/* A signal: no buffer of the caller's, and no arithmetic. */
		if (step.kind == ZCOLL_STEP_SEND)
			step.left = (struct zcoll_place){ ZCOLL_TMP, 0 };
		else
			step = (struct zcoll_step){ .kind = ZCOLL_STEP_RECV,
						    .to.buffer = ZCOLL_TMP };
	}
	step.peer = rank_of(draft, group, member);
	step.rail =
		rail_between(draft->topology, draft->problem->rank, step.peer);
	step.tag = draft->lane;
	emit(draft, &step);
}

void zcoll_draft_send(struct draft *draft, const struct group *group, int peer,
		      struct part from)
{
	struct zcoll_step step = { .kind = ZCOLL_STEP_SEND,
				   .count = from.count,
				   .left = from.at };

	emit_transfer(draft, group, peer, step);
}

void zcoll_draft_recv(struct draft *draft, const struct group *group, int peer,
		      struct part to)
{
	struct zcoll_step step = { .kind = ZCOLL_STEP_RECV,
				   .count = to.count,
				   .to = to.at };

	emit_transfer(draft, group, peer, step);
}

void zcoll_draft_recv_reduce(struct draft *draft, const struct group *group,
			     int peer, bool partial, struct part to,
			     struct part own)
{
	struct zcoll_step step = { .kind = ZCOLL_STEP_RECV_REDUCE,
				   .partial = partial,
				   .count = own.count,
				   .to = to.at };

	if (peer < group->me)
		step.right = own.at;
	else
		step.left = own.at;
	emit_transfer(draft, group, peer, step);
}

void zcoll_draft_copy(struct draft *draft, struct part to, struct part from)
{
	/* Private counts may disagree even here; that is for the caller. */
	struct zcoll_step step = { .kind = ZCOLL_STEP_COPY,
				   .count = min_size(to.count, from.count),
				   .to = to.at,
				   .left = from.at };

	if (step.count &&
	    (to.at.buffer != from.at.buffer || to.at.offset != from.at.offset))
		emit(draft, &step);
}

void zcoll_draft_reduce(struct draft *draft, struct part to, struct part left,
			struct part right)
{
	struct zcoll_step step = { .kind = ZCOLL_STEP_REDUCE,
				   .count = left.count,
				   .to = to.at,
				   .left = left.at,
				   .right = right.at };

	if (step.count)
		emit(draft, &step);
}

void zcoll_draft_settle(struct draft *draft, struct part to, struct part from)
{
	if (is_partial(to) && is_partial(from))
		zcoll_draft_copy(draft, to, from);
	else
		zcoll_draft_reduce(draft, to, from, (struct part){});
}

struct part zcoll_draft_sendable(struct draft *draft, struct part operand)
{
	struct part scaled;

	if (is_partial(operand) || !draft->problem->scaled)
		return operand;
	scaled = scratch(draft, true, operand.count);
	zcoll_draft_settle(draft, scaled, operand);
	return scaled;
}

/* Gives where the result is. @spare starts a stack of room for subtrees. */
static struct part fold(struct draft *draft, struct part to,
			const struct part *operands, int nr, struct part spare)
{
	struct part deeper = subpart(spare, spare.count, spare.count);
	struct part left, right;
	int half;

	if (nr == 1)
		return operands[0];
	half = left_leaves(nr);
	left = fold(draft, spare, operands, half, spare);
	right = fold(draft, deeper, operands + half, nr - half, deeper);
	zcoll_draft_reduce(draft, to, left, right);
	return to;
}

void zcoll_draft_fold(struct draft *draft, struct part to,
		      const struct part *operands, int nr)
{
	size_t count = operands[0].count;
	struct part stack;

	if (nr == 1) {
		zcoll_draft_settle(draft, to, operands[0]);
		return;
	}
	stack = scratch(draft, true, nr > 2 ? floor_log2(nr) * count : 0);
	fold(draft, to, operands, nr, subpart(stack, 0, count));
}

struct part *zcoll_draft_collect(struct draft *draft, const struct group *group,
				 struct part own)
{
	bool partial = travels_partial(draft, own);
	struct part *operands;

	operands = zcoll_draft_note(draft, group->size, sizeof(*operands));
	if (!operands)
		return NULL;
	operands[group->me] = own;
	for (int i = 1; i < group->size; i++) {
		int peer = neighbour(group, -i);

		operands[peer] = scratch(draft, partial, own.count);
		zcoll_draft_recv(draft, group, peer, operands[peer]);
	}
	return operands;
}

struct blocks zcoll_blocks_shape(struct draft *draft,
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
	list = zcoll_draft_note(draft, blocks->nr, sizeof(*list));
	for (int i = 0; list && i < blocks->nr; i++) {
		list[i].at.offset = offset;
		list[i].count = blocks->list[i].count;
		offset += list[i].count;
	}
	shape.list = list;
	return shape;
}

struct blocks zcoll_blocks_mirror(struct draft *draft,
				  const struct blocks *blocks,
				  enum zcoll_buffer buffer)
{
	struct blocks mirror = zcoll_blocks_shape(draft, blocks);

	mirror.base =
		scratch(draft, buffer == ZCOLL_ACC, whole(&mirror).count).at;
	return mirror;
}

void zcoll_blocks_copy(struct draft *draft, const struct blocks *to, int start,
		       const struct blocks *from, int first, int nr)
{
	if (nr && to->dense && from->dense) {
		zcoll_draft_copy(draft, span(to, start, start + nr),
				 span(from, first, first + nr));
		return;
	}
	for (int i = 0; i < nr; i++)
		zcoll_draft_copy(draft, block(to, start + i),
				 block(from, first + i));
}

struct blocks zcoll_blocks_pack(struct draft *draft,
				const struct blocks *blocks)
{
	struct blocks packed;

	if (blocks->dense)
		return *blocks;
	packed = zcoll_blocks_mirror(draft, blocks, blocks->base.buffer);
	zcoll_blocks_copy(draft, &packed, 0, blocks, 0, blocks->nr);
	return packed;
}

static void solve_alone(struct draft *draft, const struct task *task)
{
	const struct zcoll_traits *traits = traits_of(draft->problem);
	struct part in = traits->in_blocks ? block(&task->ins, 0) : task->in;
	struct part out = traits->out_blocks ? block(&task->outs, 0) :
					       task->out;

	if (!traits->reduces)
		zcoll_draft_copy(draft, out, in);
	else if (draft->problem->pattern != ZCOLL_PATTERN_EXSCAN)
		zcoll_draft_settle(draft, out, in);
}

void zcoll_draft_solve(struct draft *draft, planner_fn *planner,
		       const struct task *task)
{
	fence(draft);
	if (task->group.size == 1)
		solve_alone(draft, task);
	else
		planner(draft, task);
	fence(draft);
}
