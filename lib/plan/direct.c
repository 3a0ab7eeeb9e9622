// SPDX-License-Identifier: MIT
/*
 * Direct exchange: each block goes straight to the ranks that need it, at once.
 */
#include "plan/builder.h"

static void send_to_others(struct builder *builder, const struct group *group,
			   struct part part)
{
	for (int i = 1; i < group->size; i++)
		zcoll_builder_send(builder, group, neighbour(group, i), part);
}

static void send_blocks(struct builder *builder, const struct group *group,
			const struct blocks *blocks)
{
	for (int i = 1; i < group->size; i++) {
		int peer = neighbour(group, i);

		zcoll_builder_send(builder, group, peer,
				   zcoll_builder_sendable(builder,
							  block(blocks, peer)));
	}
}

static void recv_blocks(struct builder *builder, const struct group *group,
			const struct blocks *blocks)
{
	for (int i = 1; i < group->size; i++) {
		int peer = neighbour(group, -i);

		zcoll_builder_recv(builder, group, peer, block(blocks, peer));
	}
}

static void broadcast(struct builder *builder, const struct task *task)
{
	if (task->group.me != task->root) {
		zcoll_builder_recv(builder, &task->group, task->root,
				   task->out);
		return;
	}
	send_to_others(builder, &task->group, task->in);
	zcoll_builder_copy(builder, task->out, task->in);
}

static void allgather(struct builder *builder, const struct task *task)
{
	send_to_others(builder, &task->group, task->in);
	recv_blocks(builder, &task->group, &task->outs);
	zcoll_builder_copy(builder, block(&task->outs, task->group.me),
			   task->in);
}

static void gather(struct builder *builder, const struct task *task)
{
	if (task->group.me != task->root) {
		zcoll_builder_send(builder, &task->group, task->root, task->in);
		return;
	}
	recv_blocks(builder, &task->group, &task->outs);
	zcoll_builder_copy(builder, block(&task->outs, task->root), task->in);
}

static void scatter(struct builder *builder, const struct task *task)
{
	if (task->group.me != task->root) {
		zcoll_builder_recv(builder, &task->group, task->root,
				   task->out);
		return;
	}
	send_blocks(builder, &task->group, &task->ins);
	zcoll_builder_copy(builder, task->out, block(&task->ins, task->root));
}

static void alltoall(struct builder *builder, const struct task *task)
{
	int me = task->group.me;

	send_blocks(builder, &task->group, &task->ins);
	recv_blocks(builder, &task->group, &task->outs);
	zcoll_builder_copy(builder, block(&task->outs, me),
			   block(&task->ins, me));
}

static void reduce_scatter(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct part own = block(&task->ins, group->me);
	struct part *operands;

	send_blocks(builder, group, &task->ins);
	if (group->size == 2) {
		zcoll_builder_recv_reduce(builder, group, !group->me,
					  travels_partial(builder, own),
					  task->out, own);
		return;
	}
	if (!own.count)
		return;
	operands = zcoll_builder_collect(builder, group, own);
	fence(builder);
	if (operands)
		zcoll_builder_fold(builder, task->out, operands, group->size);
}

static void allreduce(struct builder *builder, const struct task *task)
{
	struct task phase = *task;

	phase.ins = cut(task->in, task->group.size);
	phase.outs = cut(task->out, task->group.size);
	phase.out = block(&phase.outs, task->group.me);
	phase.in = phase.out;
	reduce_scatter(builder, &phase);
	fence(builder);
	allgather(builder, &phase);
}

static void reduce(struct builder *builder, const struct task *task)
{
	struct task phase = *task;
	int me = task->group.me;

	phase.ins = cut(task->in, task->group.size);
	phase.outs = cut(task->out, task->group.size);
	if (me == task->root)
		phase.out = block(&phase.outs, me);
	else
		phase.out =
			scratch(builder, false, block(&phase.ins, me).count);
	phase.in = phase.out;
	reduce_scatter(builder, &phase);
	fence(builder);
	gather(builder, &phase);
}

/* Folds each node's part of the first @nr ranks. Gives the number of nodes. */
static int fold_nodes(struct builder *builder, struct part *operands, int nr)
{
	const struct zcoll_topology *topology = builder->topology;
	struct part *local = zcoll_builder_alloc(builder, nr, sizeof(*local));
	int node;

	if (!local)
		return nr;
	/* Node j has no rank below j, so operand j has been used by then. */
	for (node = 0; node < topology->nr_nodes; node++) {
		const int *ranks = topology->order + topology->first[node];
		int n = 0;

		for (; n < node_size(topology, node) && ranks[n] < nr; n++)
			local[n] = operands[ranks[n]];
		if (!n)
			break;
		operands[node] = local[0];
		if (n == 1)
			continue;
		operands[node] = scratch(builder, true, local[0].count);
		zcoll_builder_fold(builder, operands[node], local, n);
	}
	return node;
}

static void scan(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct part in = zcoll_builder_sendable(builder, task->in);
	int nr = group->me + (builder->problem->pattern == ZCOLL_PATTERN_SCAN);
	struct group prefix = *group;
	struct part *operands;

	for (int peer = group->me + 1; peer < group->size; peer++)
		zcoll_builder_send(builder, group, peer, in);
	prefix.size = group->me + 1;
	operands = zcoll_builder_collect(builder, &prefix, in);
	if (!operands || !nr)
		return;
	fence(builder);
	if (task->by_nodes)
		nr = fold_nodes(builder, operands, nr);
	zcoll_builder_fold(builder, task->out, operands, nr);
}

planner_table zcoll_direct_planner = {
	[ZCOLL_PATTERN_BARRIER] = allgather,
	[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
	[ZCOLL_PATTERN_REDUCE] = reduce,
	[ZCOLL_PATTERN_REDUCE_SCATTER] = reduce_scatter,
	[ZCOLL_PATTERN_BROADCAST] = broadcast,
	[ZCOLL_PATTERN_ALLGATHER] = allgather,
	[ZCOLL_PATTERN_GATHER] = gather,
	[ZCOLL_PATTERN_SCATTER] = scatter,
	[ZCOLL_PATTERN_ALLTOALL] = alltoall,
	[ZCOLL_PATTERN_SCAN] = scan,
	[ZCOLL_PATTERN_EXSCAN] = scan,
};
