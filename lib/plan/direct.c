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

/*
 * Sends @in to the later members of @group, and returns the operands of the
 * members up to us, or NULL.
 */
static struct part *collect_prefix(struct builder *builder,
				   const struct group *group, struct part in)
{
	struct group prefix = *group;
	struct part *operands;

	in = zcoll_builder_sendable(builder, in);
	for (int peer = group->me + 1; peer < group->size; peer++)
		zcoll_builder_send(builder, group, peer, in);
	prefix.size = group->me + 1;
	operands = zcoll_builder_collect(builder, &prefix, in);
	fence(builder);
	return operands;
}

/* How many ranks of @node are below @rank. */
static int nr_below(const struct zcoll_topology *topology, int node, int rank)
{
	const int *ranks = topology->order + topology->first[node];
	int low = 0, high = node_size(topology, node);

	while (low < high) {
		int middle = (low + high) / 2;

		if (ranks[middle] < rank)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first rank of @node above @rank, or the number of ranks. */
static int next_on(const struct zcoll_topology *topology, int node, int rank)
{
	int index = nr_below(topology, node, rank + 1);

	return index < node_size(topology, node) ?
		       topology->order[topology->first[node] + index] :
		       topology->size;
}

/* The last rank of @node below @rank, or -1. */
static int previous_on(const struct zcoll_topology *topology, int node,
		       int rank)
{
	int index = nr_below(topology, node, rank);

	return index ? topology->order[topology->first[node] + index - 1] : -1;
}

/* Who on @rank's node takes the sum of @node that @rank needs, or -1 for none. */
static int taker_for(const struct zcoll_topology *topology, int node, int rank)
{
	int giver = previous_on(topology, node, rank);
	int home = topology->node[rank];

	return node == home || giver < 0 ? -1 : next_on(topology, home, giver);
}

/*
 * Our part in bringing @rank, of our node, the sums that others took. Those of
 * consecutive nodes are adjacent, and go as one message if they have one taker.
 */
static void pass_on_sums(struct builder *builder, const struct group *all,
			 int rank, const struct part *sums)
{
	const struct zcoll_topology *topology = builder->topology;

	for (int node = 0; node < topology->nr_nodes;) {
		int taker = taker_for(topology, node, rank);
		int first = node++;
		struct part run;

		while (node < topology->nr_nodes &&
		       taker_for(topology, node, rank) == taker)
			node++;
		if (taker < 0 || taker == rank)
			continue;
		if (rank != all->me && taker != all->me)
			continue;
		run = subpart(sums[first], 0,
			      (node - first) * sums[first].count);
		if (rank == all->me)
			zcoll_builder_recv(builder, all, taker, run);
		else
			zcoll_builder_send(builder, all, rank, run);
	}
}

/*
 * Rank q's reduction of its node up to itself is needed by the ranks of other nodes
 * that lie between q and the next rank of q's node. So q sends it to the first of
 * those on each node, which passes it on to the rest. Sets @sums by node, except ours.
 */
static void swap_node_sums(struct builder *builder, const struct group *all,
			   struct part ours, struct part *sums)
{
	const struct zcoll_topology *topology = builder->topology;
	int me = all->me, home = topology->node[me];
	bool takes = false;

	for (int node = 0; node < topology->nr_nodes; node++) {
		int giver = previous_on(topology, node, me);
		int taker = next_on(topology, node, me);

		if (node == home)
			continue;
		if (taker < next_on(topology, home, me))
			zcoll_builder_send(builder, all, taker, ours);
		if (giver < 0)
			continue;
		sums[node] = scratch(builder, true, ours.count);
		if (next_on(topology, home, giver) == me) {
			zcoll_builder_recv(builder, all, giver, sums[node]);
			takes = true;
		}
	}
	fence(builder);
	pass_on_sums(builder, all, me, sums);
	for (int rank = next_on(topology, home, me); takes && rank < all->size;
	     rank = next_on(topology, home, rank))
		pass_on_sums(builder, all, rank, sums);
	fence(builder);
}

static void scan_by_nodes(struct builder *builder, const struct task *task)
{
	const struct zcoll_topology *topology = builder->topology;
	bool inclusive = builder->problem->pattern == ZCOLL_PATTERN_SCAN;
	int me = task->group.me, home = topology->node[me], nr = 0;
	const struct group local = {
		.size = node_size(topology, home),
		.me = local_index(topology, me),
		.ranks = topology->order + topology->first[home],
	};
	struct part *operands = collect_prefix(builder, &local, task->in);
	struct part ours = scratch(builder, true, task->in.count);
	struct part *sums;

	/* Nodes are numbered by their lowest ranks, so those that count come first. */
	while (nr < topology->nr_nodes &&
	       topology->order[topology->first[nr]] < me + inclusive)
		nr++;
	sums = zcoll_builder_alloc(builder, nr + 1, sizeof(*sums));
	if (!operands || !sums)
		return;
	zcoll_builder_fold(builder, ours, operands, local.me + 1);
	swap_node_sums(builder, &task->group, ours, sums);
	if (!inclusive && local.me)
		zcoll_builder_fold(builder, ours, operands, local.me);
	sums[home] = ours;
	if (nr)
		zcoll_builder_fold(builder, task->out, sums, nr);
}

static void scan(struct builder *builder, const struct task *task)
{
	int nr = task->group.me +
		 (builder->problem->pattern == ZCOLL_PATTERN_SCAN);
	struct part *operands;

	if (task->by_nodes) {
		scan_by_nodes(builder, task);
		return;
	}
	operands = collect_prefix(builder, &task->group, task->in);
	if (operands && nr)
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
