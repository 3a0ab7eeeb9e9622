// SPDX-License-Identifier: MIT
/*
 * Recursive doubling: going up the reduction tree, the two sides of each join
 * swap what they have. Members of a longer side that have no partner get it from
 * their own side, so any number of ranks follows the tree.
 */
#include "plan/builder.h"

/* A tree over nodes has trees over ranks as leaves. */
#define MAX_JOINS 62

struct side {
	int first;
	int size;
};

struct join {
	struct side near; /* ours */
	struct side far;
};

static int split(const struct draft *draft, const struct task *task, int lo,
		 int hi)
{
	const int *node = draft->topology->node;

	if (!task->by_nodes || node[lo] == node[hi - 1])
		return lo + left_leaves(hi - lo);
	return draft->topology
		->first[node[lo] + left_leaves(node[hi - 1] - node[lo] + 1)];
}

/* The joins above us, from the top. Returns how many. */
static int find_joins(const struct draft *draft, const struct task *task,
		      struct join joins[MAX_JOINS])
{
	struct side at = { 0, task->group.size };
	int nr = 0;

	while (at.size > 1) {
		int mid = split(draft, task, at.first, at.first + at.size);
		struct side left = { at.first, mid - at.first };
		struct side right = { mid, at.size - left.size };

		joins[nr] = task->group.me < mid ?
				    (struct join){ left, right } :
				    (struct join){ right, left };
		at = joins[nr++].near;
	}
	return nr;
}

static bool on_left(const struct join *join)
{
	return join->near.first < join->far.first;
}

static void give(struct draft *draft, const struct group *group,
		 const struct join *join, struct part ours)
{
	int i = group->me - join->near.first;

	if (i < join->far.size)
		zcoll_draft_send(draft, group, join->far.first + i, ours);
}

static void take(struct draft *draft, const struct group *group,
		 const struct join *join, struct part theirs)
{
	int i = group->me - join->near.first;

	if (i < join->far.size)
		zcoll_draft_recv(draft, group, join->far.first + i, theirs);
	for (int have = join->far.size; have < join->near.size; have *= 2) {
		if (i >= have && i < 2 * have) {
			zcoll_draft_recv(draft, group, group->me - have,
					 theirs);
		} else if (i < have && i + have < join->near.size) {
			fence(draft);
			zcoll_draft_send(draft, group, group->me + have,
					 theirs);
		}
	}
}

static void allgather(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct blocks all = task->outs;
	struct join joins[MAX_JOINS];

	if (!all.dense)
		all = zcoll_blocks_mirror(draft, &all, ZCOLL_TMP);
	zcoll_draft_copy(draft, block(&all, group->me), task->in);
	for (int i = find_joins(draft, task, joins) - 1; i >= 0; i--) {
		struct side near = joins[i].near, far = joins[i].far;

		give(draft, group, &joins[i],
		     span(&all, near.first, near.first + near.size));
		take(draft, group, &joins[i],
		     span(&all, far.first, far.first + far.size));
		fence(draft);
	}
	zcoll_blocks_copy(draft, &task->outs, 0, &all, 0, all.nr);
}

/* Room for the far side's total, which is raw if that is one rank's input. */
struct inbox {
	struct part raw;
	struct part partial;
};

static struct inbox make_inbox(struct draft *draft, struct part in)
{
	struct inbox inbox = { .partial = scratch(draft, true, in.count) };

	inbox.raw = is_partial(in) ? inbox.partial :
				     scratch(draft, false, in.count);
	return inbox;
}

static struct part room_in(const struct inbox *inbox, const struct join *join)
{
	return join->far.size > 1 ? inbox->partial : inbox->raw;
}

static void combine(struct draft *draft, const struct join *join,
		    struct part to, struct part ours, struct part theirs)
{
	if (on_left(join))
		zcoll_draft_reduce(draft, to, ours, theirs);
	else
		zcoll_draft_reduce(draft, to, theirs, ours);
}

static void allreduce(struct draft *draft, const struct task *task)
{
	struct part total = zcoll_draft_sendable(draft, task->in);
	struct part sum = scratch(draft, true, total.count);
	struct inbox inbox = make_inbox(draft, total);
	struct join joins[MAX_JOINS];

	for (int i = find_joins(draft, task, joins) - 1; i >= 0; i--) {
		struct part theirs = room_in(&inbox, &joins[i]);

		give(draft, &task->group, &joins[i], total);
		take(draft, &task->group, &joins[i], theirs);
		fence(draft);
		combine(draft, &joins[i], i ? sum : task->out, total, theirs);
		total = sum;
	}
}

static void scan(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct part total = zcoll_draft_sendable(draft, task->in);
	struct part sum = scratch(draft, true, total.count);
	struct part before = scratch(draft, true, total.count);
	struct inbox inbox = make_inbox(draft, total);
	struct join joins[MAX_JOINS];
	struct part prefix = {};

	if (draft->problem->pattern == ZCOLL_PATTERN_SCAN)
		prefix = total;
	for (int i = find_joins(draft, task, joins) - 1; i >= 0; i--) {
		const struct join *join = &joins[i];
		struct side right = on_left(join) ? join->far : join->near;
		/* Only ranks further right need the total of both sides. */
		bool wanted = right.first + right.size < group->size;
		struct part theirs = room_in(&inbox, join);

		if (wanted || on_left(join))
			give(draft, group, join, total);
		if (wanted || !on_left(join))
			take(draft, group, join, theirs);
		fence(draft);
		if (!on_left(join)) {
			zcoll_draft_reduce(draft, before, theirs, prefix);
			prefix = before;
		}
		if (wanted)
			combine(draft, join, sum, total, theirs);
		total = sum;
	}
	zcoll_draft_settle(draft, task->out, prefix);
}

planner_table zcoll_doubling_planner = {
	[ZCOLL_PATTERN_BARRIER] = allgather,
	[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
	[ZCOLL_PATTERN_ALLGATHER] = allgather,
	[ZCOLL_PATTERN_SCAN] = scan,
	[ZCOLL_PATTERN_EXSCAN] = scan,
};
