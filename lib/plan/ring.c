// SPDX-License-Identifier: MIT
/* Rings and chains: one neighbour at a time. Reductions do not follow the tree. */
#include "plan/builder.h"

static void allgather(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;

	zcoll_builder_copy(builder, block(&task->outs, group->me), task->in);
	for (int i = 0; i < group->size - 1; i++) {
		zcoll_builder_send(builder, group, neighbour(group, 1),
				   block(&task->outs, neighbour(group, -i)));
		zcoll_builder_recv(builder, group, neighbour(group, -1),
				   block(&task->outs,
					 neighbour(group, -i - 1)));
		fence(builder);
	}
}

static void reduce_scatter(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct part sum = block(&task->ins, neighbour(group, -1));
	bool partial = travels_partial(builder, sum);
	size_t longest = 0;
	struct part tmp;

	for (int i = 0; i < group->size; i++)
		longest = max_size(longest, block(&task->ins, i).count);
	tmp = scratch(builder, true, 2 * longest);
	sum = zcoll_builder_sendable(builder, sum);
	for (int i = 2; i <= group->size; i++) {
		struct part own = block(&task->ins, neighbour(group, -i));

		zcoll_builder_send(builder, group, neighbour(group, 1), sum);
		sum = i < group->size ?
			      subpart(tmp, i % 2 * longest, own.count) :
			      task->out;
		zcoll_builder_recv_reduce(builder, group, neighbour(group, -1),
					  partial || i > 2, sum, own);
		fence(builder);
	}
}

static void allreduce(struct builder *builder, const struct task *task)
{
	struct task phase = *task;

	phase.ins = cut(task->in, task->group.size);
	phase.outs = cut(task->out, task->group.size);
	phase.out = block(&phase.outs, task->group.me);
	phase.in = phase.out;
	reduce_scatter(builder, &phase);
	allgather(builder, &phase);
}

/* A chain that starts after the root. */
static void reduce(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	bool last = group->me == task->root;
	struct part sum = task->in;

	if (neighbour(group, -1) != task->root) {
		sum = last ? task->out : scratch(builder, true, sum.count);
		zcoll_builder_recv_reduce(builder, group, neighbour(group, -1),
					  neighbour(group, -2) != task->root ||
						  travels_partial(builder,
								  task->in),
					  sum, task->in);
		fence(builder);
	}
	if (!last)
		zcoll_builder_send(builder, group, neighbour(group, 1),
				   zcoll_builder_sendable(builder, sum));
}

static void broadcast(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct part data = task->in;

	if (group->me != task->root) {
		data = task->out;
		zcoll_builder_recv(builder, group, neighbour(group, -1), data);
		fence(builder);
	}
	if (neighbour(group, 1) != task->root)
		zcoll_builder_send(builder, group, neighbour(group, 1), data);
	zcoll_builder_copy(builder, task->out, data);
}

/* In round i everyone sends to the member i further on. */
static void alltoall(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;

	zcoll_builder_copy(builder, block(&task->outs, group->me),
			   block(&task->ins, group->me));
	for (int i = 1; i < group->size; i++) {
		int to = neighbour(group, i), from = neighbour(group, -i);

		zcoll_builder_send(builder, group, to, block(&task->ins, to));
		zcoll_builder_recv(builder, group, from,
				   block(&task->outs, from));
		fence(builder);
	}
}

static void scan(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct part sum = scratch(builder, true, task->in.count);
	struct part before = {};

	if (group->me) {
		before = scratch(builder, true, sum.count);
		zcoll_builder_recv(builder, group, group->me - 1, before);
		fence(builder);
		zcoll_builder_reduce(builder, sum, before, task->in);
	} else {
		zcoll_builder_reduce_one(builder, sum, task->in);
	}
	if (group->me < group->size - 1)
		zcoll_builder_send(builder, group, group->me + 1, sum);
	zcoll_builder_reduce_one(
		builder, task->out,
		builder->problem->pattern == ZCOLL_PATTERN_SCAN ? sum : before);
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
