// SPDX-License-Identifier: MIT
/*
 * Recursive halving, then doubling. The members form subgroups whose sizes are
 * the bits of their number, the largest first: the reduction tree's full
 * subtrees. Each subgroup halves the data among its members, nearest partners
 * first, adds what the next subgroup has, and passes the sum to the one before.
 * So the first subgroup ends with the result, one chunk on each member.
 */
#include "plan/builder.h"

/* Sizes are 0 where there is no such subgroup. */
struct subgroup {
	int first;
	int size;
	int pos; /* our position in it */
	int size_before;
	int size_after;
	int nr_chunks; /* the first subgroup's size */
};

static int top_bit(int n)
{
	return n ? 1 << floor_log2(n) : 0;
}

static struct subgroup find_subgroup(const struct group *group)
{
	struct subgroup subgroup = { .nr_chunks = 1
						  << floor_log2(group->size) };

	subgroup.size = subgroup.nr_chunks;
	while (group->me >= subgroup.first + subgroup.size) {
		subgroup.first += subgroup.size;
		subgroup.size_before = subgroup.size;
		subgroup.size = top_bit(group->size - subgroup.first);
	}
	subgroup.pos = group->me - subgroup.first;
	subgroup.size_after =
		top_bit(group->size - subgroup.first - subgroup.size);
	return subgroup;
}

/* The bits of @pos below @ways, reversed. */
static int reverse(int pos, int ways)
{
	int result = 0;

	for (int bit = 1; bit < ways; bit *= 2)
		result = 2 * result + !!(pos & bit);
	return result;
}

/* The first block of chunk @index, of @ways. Every chunk has at least one. */
static int chunk_start(const struct blocks *blocks, int index, int ways)
{
	return (int)((int64_t)index * blocks->nr >> floor_log2(ways));
}

/* The chunk that @pos holds once the data has been split @ways ways. */
static struct part chunk(const struct blocks *blocks, int pos, int ways)
{
	int index = reverse(pos, ways);

	return span(blocks, chunk_start(blocks, index, ways),
		    chunk_start(blocks, index + 1, ways));
}

/*
 * Returns blocks in which the first subgroup's members have their partial
 * chunk.
 */
static struct blocks halve(struct builder *builder, const struct group *group,
			   const struct subgroup *subgroup,
			   const struct blocks *ins)
{
	struct blocks sums = zcoll_blocks_mirror(builder, ins, ZCOLL_ACC);
	bool partial = travels_partial(builder, whole(ins));
	int pos = subgroup->pos, size = subgroup->size;
	const struct blocks *held = ins;

	for (int bit = 1; bit < size; bit *= 2) {
		struct part theirs = chunk(held, pos ^ bit, 2 * bit);
		int peer = subgroup->first + (pos ^ bit);

		zcoll_builder_send(builder, group, peer,
				   zcoll_builder_sendable(builder, theirs));
		zcoll_builder_recv_reduce(builder, group, peer,
					  partial || bit > 1,
					  chunk(&sums, pos, 2 * bit),
					  chunk(held, pos, 2 * bit));
		fence(builder);
		held = &sums;
	}
	if (subgroup->size_after) {
		zcoll_builder_recv_reduce(
			builder, group,
			subgroup->first + size + pos % subgroup->size_after,
			partial || subgroup->size_after > 1,
			chunk(&sums, pos, size), chunk(held, pos, size));
		fence(builder);
	}
	for (int i = pos; i < subgroup->size_before; i += size)
		zcoll_builder_send(
			builder, group,
			subgroup->first - subgroup->size_before + i,
			zcoll_builder_sendable(builder,
					       chunk(held, i,
						     subgroup->size_before)));
	fence(builder);
	return sums;
}

static void allreduce(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct subgroup subgroup = find_subgroup(group);
	struct blocks ins = cut(task->in, subgroup.nr_chunks);
	struct blocks outs = cut(task->out, subgroup.nr_chunks);
	struct blocks sums = halve(builder, group, &subgroup, &ins);
	struct part ours = chunk(&outs, subgroup.pos, subgroup.size);

	if (!subgroup.size_before)
		zcoll_builder_reduce_one(builder, ours,
					 chunk(&sums, subgroup.pos,
					       subgroup.size));
	for (int i = subgroup.pos; i < subgroup.size_before; i += subgroup.size)
		zcoll_builder_recv(builder, group,
				   subgroup.first - subgroup.size_before + i,
				   chunk(&outs, i, subgroup.size_before));
	fence(builder);
	if (subgroup.size_after)
		zcoll_builder_send(builder, group,
				   subgroup.first + subgroup.size +
					   subgroup.pos % subgroup.size_after,
				   ours);
	for (int bit = subgroup.size / 2; bit; bit /= 2) {
		int other = subgroup.pos ^ bit;

		zcoll_builder_send(builder, group, subgroup.first + other,
				   chunk(&outs, subgroup.pos, 2 * bit));
		zcoll_builder_recv(builder, group, subgroup.first + other,
				   chunk(&outs, other, 2 * bit));
		fence(builder);
	}
}

/* Makes @sum final in @owner's @out. */
static void deliver(struct builder *builder, const struct group *group,
		    int owner, struct part out, struct part sum)
{
	if (owner != group->me)
		out = scratch(builder, false, sum.count);
	zcoll_builder_reduce_one(builder, out, sum);
	if (owner != group->me)
		zcoll_builder_send(builder, group, owner, out);
}

static void reduce(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct subgroup subgroup = find_subgroup(group);
	int ways = subgroup.nr_chunks;
	struct blocks ins = cut(task->in, ways), outs = cut(task->out, ways);
	struct blocks sums = halve(builder, group, &subgroup, &ins);

	if (group->me < ways)
		deliver(builder, group, task->root,
			chunk(&outs, group->me, ways),
			chunk(&sums, group->me, ways));
	for (int i = 0; group->me == task->root && i < ways; i++)
		if (i != group->me)
			zcoll_builder_recv(builder, group, i,
					   chunk(&outs, i, ways));
}

/* A chunk is one block or two, which then go to their owners. */
static void reduce_scatter(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct subgroup subgroup = find_subgroup(group);
	struct blocks ins = zcoll_blocks_pack(builder, &task->ins);
	struct blocks sums = halve(builder, group, &subgroup, &ins);
	int ways = subgroup.nr_chunks, me = group->me;
	int holder = reverse((int)(((me + 1LL) * ways - 1) / ins.nr), ways);
	int index = reverse(me, ways);

	for (int i = chunk_start(&ins, index, ways);
	     me < ways && i < chunk_start(&ins, index + 1, ways); i++)
		deliver(builder, group, i, task->out, block(&sums, i));
	if (holder != me)
		zcoll_builder_recv(builder, group, holder, task->out);
}

/* The root's data is halved down the tree of the others, who then allgather. */
static void broadcast(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct task rest = { .group = *group };
	int nr = group->size - 1, lo = 0, hi = nr;
	int me = group->me - (group->me > task->root);

	if (group->me == task->root) {
		zcoll_builder_send(builder, group, !task->root, task->in);
		zcoll_builder_copy(builder, task->out, task->in);
		return;
	}
	rest.group.size = nr;
	rest.group.me = me;
	rest.group.gap = task->root + 1;
	rest.outs = cut(task->out, nr);
	rest.in = block(&rest.outs, me);
	if (!me) {
		zcoll_builder_recv(builder, group, task->root, task->out);
		fence(builder);
	}
	while (hi - lo > 1) {
		int mid = lo + left_leaves(hi - lo);
		struct part upper = span(&rest.outs, mid, hi);

		if (me == lo) {
			zcoll_builder_send(builder, &rest.group, mid, upper);
		} else if (me == mid) {
			zcoll_builder_recv(builder, &rest.group, lo, upper);
			fence(builder);
		}
		*(me < mid ? &hi : &lo) = mid;
	}
	fence(builder);
	if (nr > 1)
		zcoll_doubling_planner[ZCOLL_PATTERN_ALLGATHER](builder, &rest);
}

planner_table zcoll_halving_planner = {
	[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
	[ZCOLL_PATTERN_REDUCE] = reduce,
	[ZCOLL_PATTERN_REDUCE_SCATTER] = reduce_scatter,
	[ZCOLL_PATTERN_BROADCAST] = broadcast,
};
