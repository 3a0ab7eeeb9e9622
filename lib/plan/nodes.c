// SPDX-License-Identifier: MIT
/*
 * The node hierarchy. The data is cut into as many shares as the fullest node
 * has ranks. On a node of n ranks, rank s % n owns share s: it solves the task
 * for that share with the other nodes' owners. Inside a node, data moves by
 * direct exchange. All ranks take their shares in rising order, so one that
 * owns several cannot deadlock.
 */
#include "plan/builder.h"

struct node_layout {
	struct builder *builder;
	const struct zcoll_topology *topology;
	planner_fn *planner;
	const struct task *task;
	struct group local;
	int node;
	int nr_shares;
};

static int owner_of(const struct node_layout *layout, int share)
{
	return share % layout->local.size;
}

static bool owns(const struct node_layout *layout, int share)
{
	return owner_of(layout, share) == layout->local.me;
}

#define for_each_own_share(share, layout)                                 \
	for (int share = (layout)->local.me; share < (layout)->nr_shares; \
	     share += (layout)->local.size)

static struct task among_owners(const struct node_layout *layout, int share)
{
	return (struct task){
		.group = { .size = layout->topology->nr_nodes,
			   .me = layout->node,
			   .owners = true,
			   .share = share },
		.root = layout->topology->node[layout->task->root],
	};
}

/* The root's number among our node's ranks, or -1. */
static int local_root(const struct node_layout *layout)
{
	int root = layout->task->root;

	return layout->topology->node[root] == layout->node ?
		       local_index(layout->topology, root) :
		       -1;
}

/* Of @blocks by rank, the one of each node's rank @share, if it has one. */
static struct blocks share_of(const struct node_layout *layout,
			      const struct blocks *blocks, int share)
{
	const struct zcoll_topology *topology = layout->topology;
	struct blocks result = { .nr = topology->nr_nodes };
	struct part *list;

	list = zcoll_builder_alloc(layout->builder, result.nr, sizeof(*list));
	for (int node = 0; list && node < result.nr; node++)
		if (share < node_size(topology, node))
			list[node] = block(
				blocks,
				topology->order[topology->first[node] + share]);
	result.base.buffer = blocks->base.buffer;
	result.list = list;
	return result;
}

/* The owner of @share sends @part to the node's other ranks, except @except. */
static void share_locally(const struct node_layout *layout, int share,
			  struct part part, int except)
{
	const struct group *local = &layout->local;

	if (!part.count)
		return;
	if (!owns(layout, share)) {
		if (local->me != except)
			zcoll_builder_recv(layout->builder, local,
					   owner_of(layout, share), part);
		return;
	}
	for (int i = 1; i < local->size; i++)
		if (neighbour(local, i) != except)
			zcoll_builder_send(layout->builder, local,
					   neighbour(local, i), part);
}

/* Replaces the @shares that we own with their reduction over the node. */
static void reduce_locally(const struct node_layout *layout,
			   struct part *shares)
{
	struct builder *builder = layout->builder;
	const struct group *local = &layout->local;
	struct part **operands;

	operands = zcoll_builder_alloc(builder, layout->nr_shares,
				       sizeof(*operands));
	if (!operands)
		return;
	for (int share = 0; share < layout->nr_shares; share++) {
		if (!owns(layout, share))
			zcoll_builder_send(
				builder, local, owner_of(layout, share),
				zcoll_builder_sendable(builder, shares[share]));
		else if (shares[share].count)
			operands[share] = zcoll_builder_collect(builder, local,
								shares[share]);
	}
	fence(builder);
	for_each_own_share(share, layout) {
		shares[share] = scratch(builder, true, shares[share].count);
		if (operands[share])
			zcoll_builder_fold(builder, shares[share],
					   operands[share], local->size);
	}
}

/* The same for the shares of the whole input. NULL if the plan has failed. */
static struct part *reduce_input(const struct node_layout *layout)
{
	struct blocks ins = cut(layout->task->in, layout->nr_shares);
	struct part *sums;

	sums = zcoll_builder_alloc(layout->builder, ins.nr, sizeof(*sums));
	if (!sums)
		return NULL;
	for (int share = 0; share < ins.nr; share++)
		sums[share] = block(&ins, share);
	reduce_locally(layout, sums);
	return sums;
}

static void allreduce(const struct node_layout *layout)
{
	struct blocks outs = cut(layout->task->out, layout->nr_shares);
	struct part *sums = reduce_input(layout);

	if (!sums)
		return;
	for_each_own_share(share, layout) {
		struct task task = among_owners(layout, share);

		task.in = sums[share];
		task.out = block(&outs, share);
		if (task.in.count)
			zcoll_builder_solve(layout->builder, layout->planner,
					    &task);
	}
	for (int share = 0; share < layout->nr_shares; share++)
		share_locally(layout, share, block(&outs, share), -1);
}

static void reduce(const struct node_layout *layout)
{
	struct blocks outs = cut(layout->task->out, layout->nr_shares);
	struct part *sums = reduce_input(layout);
	const struct group *local = &layout->local;
	struct builder *builder = layout->builder;
	int root = local_root(layout);

	if (!sums)
		return;
	for_each_own_share(share, layout) {
		struct task task = among_owners(layout, share);

		task.in = sums[share];
		task.out = root == local->me ?
				   block(&outs, share) :
				   scratch(builder, false, task.in.count);
		if (task.in.count)
			zcoll_builder_solve(builder, layout->planner, &task);
		sums[share] = task.out;
	}
	for (int share = 0; root >= 0 && share < layout->nr_shares; share++) {
		if (root != local->me && owns(layout, share))
			zcoll_builder_send(builder, local, root, sums[share]);
		else if (root == local->me && !owns(layout, share))
			zcoll_builder_recv(builder, local,
					   owner_of(layout, share),
					   block(&outs, share));
	}
}

static void reduce_scatter(const struct node_layout *layout)
{
	struct builder *builder = layout->builder;
	struct blocks *shares;
	struct part *sums;

	shares = zcoll_builder_alloc(builder, layout->nr_shares,
				     sizeof(*shares));
	sums = zcoll_builder_alloc(builder, layout->nr_shares, sizeof(*sums));
	if (!shares || !sums)
		return;
	for (int share = 0; share < layout->nr_shares; share++) {
		struct blocks ins = share_of(layout, &layout->task->ins, share);

		shares[share] = zcoll_blocks_pack(builder, &ins);
		sums[share] = whole(&shares[share]);
	}
	reduce_locally(layout, sums);
	for_each_own_share(share, layout) {
		struct task task = among_owners(layout, share);

		task.ins = shares[share];
		task.ins.base = sums[share].at;
		if (share == layout->local.me)
			task.out = layout->task->out;
		zcoll_builder_solve(builder, layout->planner, &task);
	}
}

static void broadcast(const struct node_layout *layout)
{
	struct blocks ins = cut(layout->task->in, layout->nr_shares);
	struct blocks outs = cut(layout->task->out, layout->nr_shares);
	const struct group *local = &layout->local;
	struct builder *builder = layout->builder;
	int root = local_root(layout);

	for (int share = 0; root >= 0 && share < layout->nr_shares; share++) {
		if (root != local->me && owns(layout, share)) {
			zcoll_builder_recv(builder, local, root,
					   block(&outs, share));
		} else if (root == local->me && !owns(layout, share)) {
			zcoll_builder_send(builder, local,
					   owner_of(layout, share),
					   block(&ins, share));
			zcoll_blocks_copy(builder, &outs, share, &ins, share,
					  1);
		}
	}
	for_each_own_share(share, layout) {
		struct task task = among_owners(layout, share);

		task.in = block(root == local->me ? &ins : &outs, share);
		task.out = block(&outs, share);
		if (task.out.count)
			zcoll_builder_solve(builder, layout->planner, &task);
	}
	for (int share = 0; share < layout->nr_shares; share++)
		share_locally(layout, share, block(&outs, share), root);
}

static void allgather(const struct node_layout *layout)
{
	for_each_own_share(share, layout) {
		struct task task = among_owners(layout, share);

		task.outs = share_of(layout, &layout->task->outs, share);
		if (share == layout->local.me)
			task.in = layout->task->in;
		zcoll_builder_solve(layout->builder, layout->planner, &task);
	}
	for (int rank = 0; rank < layout->topology->size; rank++)
		share_locally(layout, local_index(layout->topology, rank),
			      block(&layout->task->outs, rank), -1);
}

/* Blocks by node, of @count elements for each of its ranks. */
static struct blocks by_node(const struct node_layout *layout, struct part tmp,
			     size_t count)
{
	return (struct blocks){ .nr = layout->topology->nr_nodes,
				.dense = true,
				.base = tmp.at,
				.weights = layout->topology->first,
				.count = count };
}

/* Copies between @blocks by rank and @tmp, which has them node after node. */
static void reorder(const struct node_layout *layout,
		    const struct blocks *blocks, struct part tmp, bool to_tmp)
{
	struct blocks ordered = cut(tmp, blocks->nr);

	for (int i = 0; i < blocks->nr; i++) {
		struct part a = block(blocks, layout->topology->order[i]);
		struct part b = block(&ordered, i);

		zcoll_builder_copy(layout->builder, to_tmp ? b : a,
				   to_tmp ? a : b);
	}
}

static void inside(const struct node_layout *layout, enum zcoll_pattern pattern,
		   const struct task *task)
{
	fence(layout->builder);
	zcoll_direct_planner[pattern](layout->builder, task);
	fence(layout->builder);
}

/*
 * Gather, scatter and barrier. Everything passes through the root anyway, so one
 * leader carries all of a node's data.
 */
static void through_leaders(const struct node_layout *layout)
{
	struct builder *builder = layout->builder;
	enum zcoll_pattern pattern = builder->problem->pattern;
	const struct task *all = layout->task;
	int share = local_index(layout->topology, all->root);
	bool gathers = pattern != ZCOLL_PATTERN_SCATTER;
	bool is_root = all->group.me == all->root;
	size_t count = gathers ? all->in.count : all->out.count;
	struct task near = *all, far = among_owners(layout, share);
	struct part tmp = {};

	if (is_root)
		tmp = scratch(builder, false, all->group.size * count);
	far.ins = by_node(layout, tmp, count);
	far.outs = far.ins;
	far.in = is_root ? block(&far.ins, layout->node) :
			   scratch(builder, false, layout->local.size * count);
	far.out = far.in;
	near.group = layout->local;
	near.root = owner_of(layout, share);
	near.ins = cut(far.in, layout->local.size);
	near.outs = near.ins;

	if (gathers)
		inside(layout, ZCOLL_PATTERN_GATHER, &near);
	else if (is_root)
		reorder(layout, &all->ins, tmp, true);
	if (owns(layout, share))
		zcoll_builder_solve(builder, layout->planner, &far);
	if (pattern != ZCOLL_PATTERN_GATHER)
		inside(layout, ZCOLL_PATTERN_SCATTER, &near);
	else if (is_root)
		reorder(layout, &all->outs, tmp, false);
}

/* Takes @share's blocks from the node's ranks, and sorts them by taker. */
static struct blocks transpose(const struct node_layout *layout,
			       const struct blocks *share,
			       const struct part *from)
{
	struct builder *builder = layout->builder;
	int size = layout->local.size;
	struct part tmp = scratch(builder, false, size * from[0].count);
	struct blocks result = { .nr = share->nr, .base.buffer = ZCOLL_TMP };
	struct part *list =
		zcoll_builder_alloc(builder, share->nr, sizeof(*list));

	for (int node = 0; list && node < share->nr; node++) {
		size_t count = block(share, node).count;
		size_t start =
			block(share, node).at.offset - share->base.offset;

		list[node] = subpart(tmp, size * start, size * count);
		for (int i = 0; count && i < size; i++)
			zcoll_builder_copy(
				builder, subpart(list[node], i * count, count),
				subpart(from[i], start, count));
	}
	result.list = list;
	return result;
}

/* An owner sends each taker one message, with the blocks of its whole node. */
static void alltoall(const struct node_layout *layout)
{
	struct builder *builder = layout->builder;
	const struct task *all = layout->task;
	size_t count = all->outs.count;
	struct part tmp = scratch(builder, false, all->group.size * count);
	struct blocks *shares;
	struct part **from;

	shares = zcoll_builder_alloc(builder, layout->nr_shares,
				     sizeof(*shares));
	from = zcoll_builder_alloc(builder, layout->nr_shares, sizeof(*from));
	if (!shares || !from)
		return;
	for (int share = 0; share < layout->nr_shares; share++) {
		struct blocks ins = share_of(layout, &all->ins, share);

		shares[share] = zcoll_blocks_pack(builder, &ins);
		if (owns(layout, share))
			from[share] = zcoll_builder_collect(
				builder, &layout->local, whole(&shares[share]));
		else
			zcoll_builder_send(builder, &layout->local,
					   owner_of(layout, share),
					   whole(&shares[share]));
	}
	fence(builder);
	for_each_own_share(share, layout) {
		struct task task = among_owners(layout, share);

		if (!from[share])
			return;
		task.ins = transpose(layout, &shares[share], from[share]);
		task.outs = by_node(layout, tmp,
				    share == layout->local.me ? count : 0);
		zcoll_builder_solve(builder, layout->planner, &task);
	}
	reorder(layout, &all->outs, tmp, false);
}

/* Each rank needs a result of its own, so the data is not cut into shares. */
static void scan(const struct node_layout *layout)
{
	struct task task = *layout->task;

	task.by_nodes = true;
	zcoll_builder_solve(layout->builder, layout->planner, &task);
}

void zcoll_builder_by_nodes(struct builder *builder, planner_fn *planner,
			    const struct task *task)
{
	static void (*const ways[ZCOLL_NR_PATTERNS])(
		const struct node_layout *) = {
		[ZCOLL_PATTERN_BARRIER] = through_leaders,
		[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
		[ZCOLL_PATTERN_REDUCE] = reduce,
		[ZCOLL_PATTERN_REDUCE_SCATTER] = reduce_scatter,
		[ZCOLL_PATTERN_BROADCAST] = broadcast,
		[ZCOLL_PATTERN_ALLGATHER] = allgather,
		[ZCOLL_PATTERN_GATHER] = through_leaders,
		[ZCOLL_PATTERN_SCATTER] = through_leaders,
		[ZCOLL_PATTERN_ALLTOALL] = alltoall,
		[ZCOLL_PATTERN_SCAN] = scan,
		[ZCOLL_PATTERN_EXSCAN] = scan,
	};
	const struct zcoll_topology *topology = builder->topology;
	int rank = task->group.me, node = topology->node[rank];
	struct node_layout layout = {
		.builder = builder,
		.topology = topology,
		.planner = planner,
		.task = task,
		.local = { .size = node_size(topology, node),
			   .me = local_index(topology, rank),
			   .ranks = topology->order + topology->first[node] },
		.node = node,
		.nr_shares = topology->widest,
	};

	fence(builder);
	ways[builder->problem->pattern](&layout);
}
