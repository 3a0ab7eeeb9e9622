// SPDX-License-Identifier: MIT
/* Direct exchange: each piece goes straight to whoever needs it, all at once. */
#include "plan/builder.h"

static void send_to_others(struct draft *draft, const struct group *group,
			   struct part part)
{
	for (int i = 1; i < group->size; i++)
		zcoll_draft_send(draft, group, neighbour(group, i), part);
}

static void send_blocks(struct draft *draft, const struct group *group,
			const struct blocks *blocks)
{
	for (int i = 1; i < group->size; i++) {
		int peer = neighbour(group, i);

		zcoll_draft_send(draft, group, peer,
				 zcoll_draft_sendable(draft,
						      block(blocks, peer)));
	}
}

static void recv_blocks(struct draft *draft, const struct group *group,
			const struct blocks *blocks)
{
	for (int i = 1; i < group->size; i++) {
		int peer = neighbour(group, -i);

		zcoll_draft_recv(draft, group, peer, block(blocks, peer));
	}
}

static void broadcast(struct draft *draft, const struct task *task)
{
	if (task->group.me != task->root) {
		zcoll_draft_recv(draft, &task->group, task->root, task->out);
		return;
	}
	send_to_others(draft, &task->group, task->in);
	zcoll_draft_copy(draft, task->out, task->in);
}

static void allgather(struct draft *draft, const struct task *task)
{
	send_to_others(draft, &task->group, task->in);
	recv_blocks(draft, &task->group, &task->outs);
	zcoll_draft_copy(draft, block(&task->outs, task->group.me), task->in);
}

static void gather(struct draft *draft, const struct task *task)
{
	if (task->group.me != task->root) {
		zcoll_draft_send(draft, &task->group, task->root, task->in);
		return;
	}
	recv_blocks(draft, &task->group, &task->outs);
	zcoll_draft_copy(draft, block(&task->outs, task->root), task->in);
}

static void scatter(struct draft *draft, const struct task *task)
{
	if (task->group.me != task->root) {
		zcoll_draft_recv(draft, &task->group, task->root, task->out);
		return;
	}
	send_blocks(draft, &task->group, &task->ins);
	zcoll_draft_copy(draft, task->out, block(&task->ins, task->root));
}

static void alltoall(struct draft *draft, const struct task *task)
{
	int me = task->group.me;

	send_blocks(draft, &task->group, &task->ins);
	recv_blocks(draft, &task->group, &task->outs);
	zcoll_draft_copy(draft, block(&task->outs, me), block(&task->ins, me));
}

static void reduce_scatter(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct part own = block(&task->ins, group->me);
	struct part *operands;

	send_blocks(draft, group, &task->ins);
	if (group->size == 2) {
		zcoll_draft_recv_reduce(draft, group, !group->me,
					travels_partial(draft, own), task->out,
					own);
		return;
	}
	if (!own.count)
		return;
	operands = zcoll_draft_collect(draft, group, own);
	fence(draft);
	if (operands)
		zcoll_draft_fold(draft, task->out, operands, group->size);
}

static void allreduce(struct draft *draft, const struct task *task)
{
	struct task phase = *task;

	phase.ins = cut(task->in, task->group.size);
	phase.outs = cut(task->out, task->group.size);
	phase.out = block(&phase.outs, task->group.me);
	phase.in = phase.out;
	reduce_scatter(draft, &phase);
	fence(draft);
	allgather(draft, &phase);
}

static void reduce(struct draft *draft, const struct task *task)
{
	struct task phase = *task;
	int me = task->group.me;

	phase.ins = cut(task->in, task->group.size);
	phase.outs = cut(task->out, task->group.size);
	if (me == task->root)
		phase.out = block(&phase.outs, me);
	else
		phase.out = scratch(draft, false, block(&phase.ins, me).count);
	phase.in = phase.out;
	reduce_scatter(draft, &phase);
	fence(draft);
	gather(draft, &phase);
}

/* Folds each node's part of the first @nr ranks. Gives the number of nodes. */
static int fold_nodes(struct draft *draft, struct part *operands, int nr)
{
	const struct zcoll_topology *topology = draft->topology;
	struct part *local = zcoll_draft_note(draft, nr, sizeof(*local));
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
		operands[node] = scratch(draft, true, local[0].count);
		zcoll_draft_fold(draft, operands[node], local, n);
	}
	return node;
}

static void scan(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct part in = zcoll_draft_sendable(draft, task->in);
	int nr = group->me + (draft->problem->pattern == ZCOLL_PATTERN_SCAN);
	struct group prefix = *group;
	struct part *operands;

	for (int peer = group->me + 1; peer < group->size; peer++)
		zcoll_draft_send(draft, group, peer, in);
	prefix.size = group->me + 1;
	operands = zcoll_draft_collect(draft, &prefix, in);
	if (!operands || !nr)
		return;
	fence(draft);
	if (task->by_nodes)
		nr = fold_nodes(draft, operands, nr);
	zcoll_draft_fold(draft, task->out, operands, nr);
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
