// SPDX-License-Identifier: MIT
/* Rings and chains: one neighbour at a time. Reductions do not follow the tree. */
#include "plan/builder.h"

static void allgather(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;

	zcoll_draft_copy(draft, block(&task->outs, group->me), task->in);
	for (int i = 0; i < group->size - 1; i++) {
		zcoll_draft_send(draft, group, neighbour(group, 1),
				 block(&task->outs, neighbour(group, -i)));
		zcoll_draft_recv(draft, group, neighbour(group, -1),
				 block(&task->outs, neighbour(group, -i - 1)));
		fence(draft);
	}
}

static void reduce_scatter(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct part sum = block(&task->ins, neighbour(group, -1));
	bool partial = travels_partial(draft, sum);
	size_t longest = 0;
	struct part room;

	for (int i = 0; i < group->size; i++)
		longest = max_size(longest, block(&task->ins, i).count);
	room = scratch(draft, true, 2 * longest);
	sum = zcoll_draft_sendable(draft, sum);
	for (int i = 2; i <= group->size; i++) {
		struct part own = block(&task->ins, neighbour(group, -i));

		zcoll_draft_send(draft, group, neighbour(group, 1), sum);
		sum = i < group->size ?
			      subpart(room, i % 2 * longest, own.count) :
			      task->out;
		zcoll_draft_recv_reduce(draft, group, neighbour(group, -1),
					partial || i > 2, sum, own);
		fence(draft);
	}
}

static void allreduce(struct draft *draft, const struct task *task)
{
	struct task phase = *task;

	phase.ins = cut(task->in, task->group.size);
	phase.outs = cut(task->out, task->group.size);
	phase.out = block(&phase.outs, task->group.me);
	phase.in = phase.out;
	reduce_scatter(draft, &phase);
	allgather(draft, &phase);
}

/* A chain that starts after the root. */
static void reduce(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	bool last = group->me == task->root;
	struct part sum = task->in;

	if (neighbour(group, -1) != task->root) {
		sum = last ? task->out : scratch(draft, true, sum.count);
		zcoll_draft_recv_reduce(draft, group, neighbour(group, -1),
					neighbour(group, -2) != task->root ||
						travels_partial(draft,
								task->in),
					sum, task->in);
		fence(draft);
	}
	if (!last)
		zcoll_draft_send(draft, group, neighbour(group, 1),
				 zcoll_draft_sendable(draft, sum));
}

static void broadcast(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct part data = task->in;

	if (group->me != task->root) {
		data = task->out;
		zcoll_draft_recv(draft, group, neighbour(group, -1), data);
		fence(draft);
	}
	if (neighbour(group, 1) != task->root)
		zcoll_draft_send(draft, group, neighbour(group, 1), data);
	zcoll_draft_copy(draft, task->out, data);
}

/* In round i everyone sends to the member i further on. */
static void alltoall(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;

	zcoll_draft_copy(draft, block(&task->outs, group->me),
			 block(&task->ins, group->me));
	for (int i = 1; i < group->size; i++) {
		int to = neighbour(group, i), from = neighbour(group, -i);

		zcoll_draft_send(draft, group, to, block(&task->ins, to));
		zcoll_draft_recv(draft, group, from, block(&task->outs, from));
		fence(draft);
	}
}

static void scan(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct part sum = scratch(draft, true, task->in.count);
	struct part before = {};

	if (group->me) {
		before = scratch(draft, true, sum.count);
		zcoll_draft_recv(draft, group, group->me - 1, before);
		fence(draft);
		zcoll_draft_reduce(draft, sum, before, task->in);
	} else {
		zcoll_draft_settle(draft, sum, task->in);
	}
	if (group->me < group->size - 1)
		zcoll_draft_send(draft, group, group->me + 1, sum);
	zcoll_draft_settle(
		draft, task->out,
		draft->problem->pattern == ZCOLL_PATTERN_SCAN ? sum : before);
}

planner_table zcoll_ring_planner = {
	[ZCOLL_PATTERN_BARRIER] = allgather,
	[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
	[ZCOLL_PATTERN_REDUCE] = reduce,
	[ZCOLL_PATTERN_REDUCE_SCATTER] = reduce_scatter,
	[ZCOLL_PATTERN_BROADCAST] = broadcast,
	[ZCOLL_PATTERN_ALLGATHER] = allgather,
	[ZCOLL_PATTERN_ALLTOALL] = alltoall,
	[ZCOLL_PATTERN_SCAN] = scan,
	[ZCOLL_PATTERN_EXSCAN] = scan,
};
