// SPDX-License-Identifier: MIT
/*
 * The node hierarchy. The data is cut into as many shares as the fullest node
 * has ranks. On a node of n ranks, rank s % n carries share s: it solves the
 * task for that share with the other nodes' carriers. Inside a node, data moves
 * by direct exchange. All ranks take their shares in rising order, so one that
 * carries several cannot deadlock.
 */
#include "plan/builder.h"

struct site {
	struct draft *draft;
	const struct zcoll_topology *topology;
	planner_fn *planner;
	const struct task *task;
	struct group local;
	int node;
	int nr_shares;
};

static int carrier(const struct site *site, int share)
{
	return share % site->local.size;
}

static bool carries(const struct site *site, int share)
{
	return carrier(site, share) == site->local.me;
}

#define for_each_own_share(share, site)                               \
	for (int share = (site)->local.me; share < (site)->nr_shares; \
	     share += (site)->local.size)

static struct task among_carriers(const struct site *site, int share)
{
	return (struct task){
		.group = { .size = site->topology->nr_nodes,
			   .me = site->node,
			   .carriers = true,
			   .share = share },
		.root = site->topology->node[site->task->root],
	};
}

/* The root's number among our node's ranks, or -1. */
static int local_root(const struct site *site)
{
	int root = site->task->root;

	return site->topology->node[root] == site->node ?
		       local_index(site->topology, root) :
		       -1;
}

/* Of @blocks by rank, the one of each node's rank @share, if it has one. */
static struct blocks share_of(const struct site *site,
			      const struct blocks *blocks, int share)
{
	const struct zcoll_topology *topology = site->topology;
	struct blocks result = { .nr = topology->nr_nodes };
	struct part *list;

	list = zcoll_draft_note(site->draft, result.nr, sizeof(*list));
	for (int node = 0; list && node < result.nr; node++)
		if (share < node_size(topology, node))
			list[node] = block(
				blocks,
				topology->order[topology->first[node] + share]);
	result.base.buffer = blocks->base.buffer;
	result.list = list;
	return result;
}

/* Gives @part to the node's other ranks, but for @except, or takes it. */
static void spread(const struct site *site, int share, struct part part,
		   int except)
{
	const struct group *local = &site->local;

	if (!part.count)
		return;
	if (!carries(site, share)) {
		if (local->me != except)
			zcoll_draft_recv(site->draft, local,
					 carrier(site, share), part);
		return;
	}
	for (int i = 1; i < local->size; i++)
		if (neighbour(local, i) != except)
			zcoll_draft_send(site->draft, local,
					 neighbour(local, i), part);
}

/* Replaces the @shares that we carry with their reduction over the node. */
static void reduce_locally(const struct site *site, struct part *shares)
{
	struct draft *draft = site->draft;
	const struct group *local = &site->local;
	struct part **operands;

	operands = zcoll_draft_note(draft, site->nr_shares, sizeof(*operands));
	if (!operands)
		return;
	for (int share = 0; share < site->nr_shares; share++) {
		if (!carries(site, share))
			zcoll_draft_send(draft, local, carrier(site, share),
					 zcoll_draft_sendable(draft,
							      shares[share]));
		else if (shares[share].count)
			operands[share] = zcoll_draft_collect(draft, local,
							      shares[share]);
	}
	fence(draft);
	for_each_own_share(share, site) {
		shares[share] = scratch(draft, true, shares[share].count);
		if (operands[share])
			zcoll_draft_fold(draft, shares[share], operands[share],
					 local->size);
	}
}

/* The same for the shares of the whole input. NULL has failed the plan. */
static struct part *reduce_input(const struct site *site)
{
	struct blocks ins = cut(site->task->in, site->nr_shares);
	struct part *sums;

	sums = zcoll_draft_note(site->draft, ins.nr, sizeof(*sums));
	if (!sums)
		return NULL;
	for (int share = 0; share < ins.nr; share++)
		sums[share] = block(&ins, share);
	reduce_locally(site, sums);
	return sums;
}

static void allreduce(const struct site *site)
{
	struct blocks outs = cut(site->task->out, site->nr_shares);
	struct part *sums = reduce_input(site);

	if (!sums)
		return;
	for_each_own_share(share, site) {
		struct task task = among_carriers(site, share);

		task.in = sums[share];
		task.out = block(&outs, share);
		if (task.in.count)
			zcoll_draft_solve(site->draft, site->planner, &task);
	}
	for (int share = 0; share < site->nr_shares; share++)
		spread(site, share, block(&outs, share), -1);
}

static void reduce(const struct site *site)
{
	struct blocks outs = cut(site->task->out, site->nr_shares);
	struct part *sums = reduce_input(site);
	const struct group *local = &site->local;
	struct draft *draft = site->draft;
	int root = local_root(site);

	if (!sums)
		return;
	for_each_own_share(share, site) {
		struct task task = among_carriers(site, share);

		task.in = sums[share];
		task.out = root == local->me ?
				   block(&outs, share) :
				   scratch(draft, false, task.in.count);
		if (task.in.count)
			zcoll_draft_solve(draft, site->planner, &task);
		sums[share] = task.out;
	}
	for (int share = 0; root >= 0 && share < site->nr_shares; share++) {
		if (root != local->me && carries(site, share))
			zcoll_draft_send(draft, local, root, sums[share]);
		else if (root == local->me && !carries(site, share))
			zcoll_draft_recv(draft, local, carrier(site, share),
					 block(&outs, share));
	}
}

static void reduce_scatter(const struct site *site)
{
	struct draft *draft = site->draft;
	struct blocks *shares;
	struct part *sums;

	shares = zcoll_draft_note(draft, site->nr_shares, sizeof(*shares));
	sums = zcoll_draft_note(draft, site->nr_shares, sizeof(*sums));
	if (!shares || !sums)
		return;
	for (int share = 0; share < site->nr_shares; share++) {
		struct blocks ins = share_of(site, &site->task->ins, share);

		shares[share] = zcoll_blocks_pack(draft, &ins);
		sums[share] = whole(&shares[share]);
	}
	reduce_locally(site, sums);
	for_each_own_share(share, site) {
		struct task task = among_carriers(site, share);

		task.ins = shares[share];
		task.ins.base = sums[share].at;
		if (share == site->local.me)
			task.out = site->task->out;
		zcoll_draft_solve(draft, site->planner, &task);
	}
}

static void broadcast(const struct site *site)
{
	struct blocks ins = cut(site->task->in, site->nr_shares);
	struct blocks outs = cut(site->task->out, site->nr_shares);
	const struct group *local = &site->local;
	struct draft *draft = site->draft;
	int root = local_root(site);

	for (int share = 0; root >= 0 && share < site->nr_shares; share++) {
		if (root != local->me && carries(site, share)) {
			zcoll_draft_recv(draft, local, root,
					 block(&outs, share));
		} else if (root == local->me && !carries(site, share)) {
			zcoll_draft_send(draft, local, carrier(site, share),
					 block(&ins, share));
			zcoll_blocks_copy(draft, &outs, share, &ins, share, 1);
		}
	}
	for_each_own_share(share, site) {
		struct task task = among_carriers(site, share);

		task.in = block(root == local->me ? &ins : &outs, share);
		task.out = block(&outs, share);
		if (task.out.count)
			zcoll_draft_solve(draft, site->planner, &task);
	}
	for (int share = 0; share < site->nr_shares; share++)
		spread(site, share, block(&outs, share), root);
}

static void allgather(const struct site *site)
{
	for_each_own_share(share, site) {
		struct task task = among_carriers(site, share);

		task.outs = share_of(site, &site->task->outs, share);
		if (share == site->local.me)
			task.in = site->task->in;
		zcoll_draft_solve(site->draft, site->planner, &task);
	}
	for (int rank = 0; rank < site->topology->size; rank++)
		spread(site, local_index(site->topology, rank),
		       block(&site->task->outs, rank), -1);
}

/* Blocks by node, of @count elements for each of its ranks. */
static struct blocks by_node(const struct site *site, struct part room,
			     size_t count)
{
	return (struct blocks){ .nr = site->topology->nr_nodes,
				.dense = true,
				.base = room.at,
				.weights = site->topology->first,
				.count = count };
}

/* Copies between @blocks by rank and @room, which has them node after node. */
static void reorder(const struct site *site, const struct blocks *blocks,
		    struct part room, bool to_room)
{
	struct blocks ordered = cut(room, blocks->nr);

	for (int i = 0; i < blocks->nr; i++) {
		struct part a = block(blocks, site->topology->order[i]);
		struct part b = block(&ordered, i);

		zcoll_draft_copy(site->draft, to_room ? b : a, to_room ? a : b);
	}
}

static void inside(const struct site *site, enum zcoll_pattern pattern,
		   const struct task *task)
{
	fence(site->draft);
	zcoll_direct_planner[pattern](site->draft, task);
	fence(site->draft);
}

/*
 * Gather, scatter and barrier. Everything passes through the root anyway, so one
 * leader carries all of a node's data.
 */
static void through_leaders(const struct site *site)
{
	struct draft *draft = site->draft;
	enum zcoll_pattern pattern = draft->problem->pattern;
	const struct task *all = site->task;
	int share = local_index(site->topology, all->root);
	bool gathers = pattern != ZCOLL_PATTERN_SCATTER;
	bool is_root = all->group.me == all->root;
	size_t count = gathers ? all->in.count : all->out.count;
	struct task near = *all, far = among_carriers(site, share);
	struct part room = {};

	if (is_root)
		room = scratch(draft, false, all->group.size * count);
	far.ins = by_node(site, room, count);
	far.outs = far.ins;
	far.in = is_root ? block(&far.ins, site->node) :
			   scratch(draft, false, site->local.size * count);
	far.out = far.in;
	near.group = site->local;
	near.root = carrier(site, share);
	near.ins = cut(far.in, site->local.size);
	near.outs = near.ins;

	if (gathers)
		inside(site, ZCOLL_PATTERN_GATHER, &near);
	else if (is_root)
		reorder(site, &all->ins, room, true);
	if (carries(site, share))
		zcoll_draft_solve(draft, site->planner, &far);
	if (pattern != ZCOLL_PATTERN_GATHER)
		inside(site, ZCOLL_PATTERN_SCATTER, &near);
	else if (is_root)
		reorder(site, &all->outs, room, false);
}

/* Takes @share's blocks from the node's ranks, and sorts them by taker. */
static struct blocks transpose(const struct site *site,
			       const struct blocks *share,
			       const struct part *from)
{
	struct draft *draft = site->draft;
	int size = site->local.size;
	struct part room = scratch(draft, false, size * from[0].count);
	struct blocks result = { .nr = share->nr, .base.buffer = ZCOLL_TMP };
	struct part *list = zcoll_draft_note(draft, share->nr, sizeof(*list));

	for (int node = 0; list && node < share->nr; node++) {
		size_t count = block(share, node).count;
		size_t start =
			block(share, node).at.offset - share->base.offset;

		list[node] = subpart(room, size * start, size * count);
		for (int i = 0; count && i < size; i++)
			zcoll_draft_copy(draft,
					 subpart(list[node], i * count, count),
					 subpart(from[i], start, count));
	}
	result.list = list;
	return result;
}

/* A carrier sends each taker one message, with the blocks of all its node. */
static void alltoall(const struct site *site)
{
	struct draft *draft = site->draft;
	const struct task *all = site->task;
	size_t count = all->outs.count;
	struct part room = scratch(draft, false, all->group.size * count);
	struct blocks *shares;
	struct part **from;

	shares = zcoll_draft_note(draft, site->nr_shares, sizeof(*shares));
	from = zcoll_draft_note(draft, site->nr_shares, sizeof(*from));
	if (!shares || !from)
		return;
	for (int share = 0; share < site->nr_shares; share++) {
		struct blocks ins = share_of(site, &all->ins, share);

		shares[share] = zcoll_blocks_pack(draft, &ins);
		if (carries(site, share))
			from[share] = zcoll_draft_collect(
				draft, &site->local, whole(&shares[share]));
		else
			zcoll_draft_send(draft, &site->local,
					 carrier(site, share),
					 whole(&shares[share]));
	}
	fence(draft);
	for_each_own_share(share, site) {
		struct task task = among_carriers(site, share);

		if (!from[share])
			return;
		task.ins = transpose(site, &shares[share], from[share]);
		task.outs = by_node(site, room,
				    share == site->local.me ? count : 0);
		zcoll_draft_solve(draft, site->planner, &task);
	}
	reorder(site, &all->outs, room, false);
}

/* Each rank needs a result of its own, so there are no shares to carry. */
static void scan(const struct site *site)
{
	struct task task = *site->task;

	task.by_nodes = true;
	zcoll_draft_solve(site->draft, site->planner, &task);
}

void zcoll_draft_by_nodes(struct draft *draft, planner_fn *planner,
			  const struct task *task)
{
	static void (*const ways[ZCOLL_NR_PATTERNS])(const struct site *) = {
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
	const struct zcoll_topology *topology = draft->topology;
	int rank = task->group.me, node = topology->node[rank];
	struct site site = {
		.draft = draft,
		.topology = topology,
		.planner = planner,
		.task = task,
		.local = { .size = node_size(topology, node),
			   .me = local_index(topology, rank),
			   .ranks = topology->order + topology->first[node] },
		.node = node,
		.nr_shares = topology->widest,
	};

	fence(draft);
	ways[draft->problem->pattern](&site);
}
