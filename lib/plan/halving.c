// SPDX-License-Identifier: MIT
/*
 * Recursive halving, then doubling. The members form teams whose sizes are the
 * bits of their number, the largest first: the reduction tree's full subtrees.
 * Each team halves the data among itself, nearest partners first, adds what the
 * next team has, and hands on to the one before. So the first team ends with the
 * result, a piece each.
 */
#include "plan/builder.h"

/* Sizes are 0 where there is no such team. */
struct team {
	int first;
	int size;
	int seat; /* ours */
	int size_before;
	int size_after;
	int nr_pieces; /* the first team's size */
};

static int top_bit(int n)
{
	return n ? 1 << floor_log2(n) : 0;
}

static struct team find_team(const struct group *group)
{
	struct team team = { .nr_pieces = 1 << floor_log2(group->size) };

	team.size = team.nr_pieces;
	while (group->me >= team.first + team.size) {
		team.first += team.size;
		team.size_before = team.size;
		team.size = top_bit(group->size - team.first);
	}
	team.seat = group->me - team.first;
	team.size_after = top_bit(group->size - team.first - team.size);
	return team;
}

/* The bits of @seat below @ways, backwards. */
static int reverse(int seat, int ways)
{
	int result = 0;

	for (int bit = 1; bit < ways; bit *= 2)
		result = 2 * result + !!(seat & bit);
	return result;
}

/* The first block of piece @index, of @ways; no piece is without one. */
static int piece_start(const struct blocks *blocks, int index, int ways)
{
	return (int)((int64_t)index * blocks->nr >> floor_log2(ways));
}

/* What @seat holds once the data has been split @ways ways. */
static struct part piece(const struct blocks *blocks, int seat, int ways)
{
	int index = reverse(seat, ways);

	return span(blocks, piece_start(blocks, index, ways),
		    piece_start(blocks, index + 1, ways));
}

/* Gives blocks in which the first team's members have their piece, partial. */
static struct blocks halve(struct draft *draft, const struct group *group,
			   const struct team *team, const struct blocks *ins)
{
	struct blocks sums = zcoll_blocks_mirror(draft, ins, ZCOLL_ACC);
	bool partial = travels_partial(draft, whole(ins));
	int seat = team->seat, size = team->size;
	const struct blocks *held = ins;

	for (int bit = 1; bit < size; bit *= 2) {
		struct part theirs = piece(held, seat ^ bit, 2 * bit);
		int peer = team->first + (seat ^ bit);

		zcoll_draft_send(draft, group, peer,
				 zcoll_draft_sendable(draft, theirs));
		zcoll_draft_recv_reduce(draft, group, peer, partial || bit > 1,
					piece(&sums, seat, 2 * bit),
					piece(held, seat, 2 * bit));
		fence(draft);
		held = &sums;
	}
	if (team->size_after) {
		zcoll_draft_recv_reduce(
			draft, group,
			team->first + size + seat % team->size_after,
			partial || team->size_after > 1,
			piece(&sums, seat, size), piece(held, seat, size));
		fence(draft);
	}
	for (int i = seat; i < team->size_before; i += size)
		zcoll_draft_send(
			draft, group, team->first - team->size_before + i,
			zcoll_draft_sendable(draft, piece(held, i,
							  team->size_before)));
	fence(draft);
	return sums;
}

static void allreduce(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct team team = find_team(group);
	struct blocks ins = cut(task->in, team.nr_pieces);
	struct blocks outs = cut(task->out, team.nr_pieces);
	struct blocks sums = halve(draft, group, &team, &ins);
	struct part ours = piece(&outs, team.seat, team.size);

	if (!team.size_before)
		zcoll_draft_settle(draft, ours,
				   piece(&sums, team.seat, team.size));
	for (int i = team.seat; i < team.size_before; i += team.size)
		zcoll_draft_recv(draft, group,
				 team.first - team.size_before + i,
				 piece(&outs, i, team.size_before));
	fence(draft);
	if (team.size_after)
		zcoll_draft_send(draft, group,
				 team.first + team.size +
					 team.seat % team.size_after,
				 ours);
	for (int bit = team.size / 2; bit; bit /= 2) {
		int other = team.seat ^ bit;

		zcoll_draft_send(draft, group, team.first + other,
				 piece(&outs, team.seat, 2 * bit));
		zcoll_draft_recv(draft, group, team.first + other,
				 piece(&outs, other, 2 * bit));
		fence(draft);
	}
}

/* Makes @sum final in @owner's @out. */
static void deliver(struct draft *draft, const struct group *group, int owner,
		    struct part out, struct part sum)
{
	if (owner != group->me)
		out = scratch(draft, false, sum.count);
	zcoll_draft_settle(draft, out, sum);
	if (owner != group->me)
		zcoll_draft_send(draft, group, owner, out);
}

static void reduce(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct team team = find_team(group);
	int ways = team.nr_pieces;
	struct blocks ins = cut(task->in, ways), outs = cut(task->out, ways);
	struct blocks sums = halve(draft, group, &team, &ins);

	if (group->me < ways)
		deliver(draft, group, task->root, piece(&outs, group->me, ways),
			piece(&sums, group->me, ways));
	for (int i = 0; group->me == task->root && i < ways; i++)
		if (i != group->me)
			zcoll_draft_recv(draft, group, i,
					 piece(&outs, i, ways));
}

/* A piece is one block or two, which then go to their owners. */
static void reduce_scatter(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct team team = find_team(group);
	struct blocks ins = zcoll_blocks_pack(draft, &task->ins);
	struct blocks sums = halve(draft, group, &team, &ins);
	int ways = team.nr_pieces, me = group->me;
	int holder = reverse((int)(((me + 1LL) * ways - 1) / ins.nr), ways);
	int index = reverse(me, ways);

	for (int i = piece_start(&ins, index, ways);
	     me < ways && i < piece_start(&ins, index + 1, ways); i++)
		deliver(draft, group, i, task->out, block(&sums, i));
	if (holder != me)
		zcoll_draft_recv(draft, group, holder, task->out);
}

/* The root's data is halved down the tree of the others, who then allgather. */
static void broadcast(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct task rest = { .group = *group };
	int nr = group->size - 1, lo = 0, hi = nr;
	int me = group->me - (group->me > task->root);

	if (group->me == task->root) {
		zcoll_draft_send(draft, group, !task->root, task->in);
		zcoll_draft_copy(draft, task->out, task->in);
		return;
	}
	rest.group.size = nr;
	rest.group.me = me;
	rest.group.gap = task->root + 1;
	rest.outs = cut(task->out, nr);
	rest.in = block(&rest.outs, me);
	if (!me) {
		zcoll_draft_recv(draft, group, task->root, task->out);
		fence(draft);
	}
	while (hi - lo > 1) {
		int mid = lo + left_leaves(hi - lo);
		struct part upper = span(&rest.outs, mid, hi);

		if (me == lo) {
			zcoll_draft_send(draft, &rest.group, mid, upper);
		} else if (me == mid) {
			zcoll_draft_recv(draft, &rest.group, lo, upper);
			fence(draft);
		}
		*(me < mid ? &hi : &lo) = mid;
	}
	fence(draft);
	if (nr > 1)
		zcoll_doubling_planner[ZCOLL_PATTERN_ALLGATHER](draft, &rest);
}

planner_table zcoll_halving_planner = {
	[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
	[ZCOLL_PATTERN_REDUCE] = reduce,
	[ZCOLL_PATTERN_REDUCE_SCATTER] = reduce_scatter,
	[ZCOLL_PATTERN_BROADCAST] = broadcast,
};
