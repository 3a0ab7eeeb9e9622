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

static int split(const struct builder *builder, const struct task *task, int lo,
		 int hi)
{
	const int *node = builder->topology->node;

	if (!task->by_nodes || node[lo] == node[hi - 1])
		return lo + left_leaves(hi - lo);
	return builder->topology
		->first[node[lo] + left_leaves(node[hi - 1] - node[lo] + 1)];
}

/* The joins above us, from the top. Returns how many. */
static int find_joins(const struct builder *builder, const struct task *task,
		      struct join joins[MAX_JOINS])
{
	struct side at = { 0, task->group.size };
	int nr = 0;

	while (at.size > 1) {
		int mid = split(builder, task, at.first, at.first + at.size);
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

static void give(struct builder *builder, const struct group *group,
		 const struct join *join, struct part ours)
{
	int i = group->me - join->near.first;

	if (i < join->far.size)
		zcoll_builder_send(builder, group, join->far.first + i, ours);
}

static void take(struct builder *builder, const struct group *group,
		 const struct join *join, struct part theirs)
{
	int i = group->me - join->near.first;

	if (i < join->far.size)
		zcoll_builder_recv(builder, group, join->far.first + i, theirs);
	for (int have = join->far.size; have < join->near.size; have *= 2) {
		if (i >= have && i < 2 * have) {
			zcoll_builder_recv(builder, group, group->me - have,
					   theirs);
		} else if (i < have && i + have < join->near.size) {
			fence(builder);
			zcoll_builder_send(builder, group, group->me + have,
					   theirs);
		}
	}
}

static void allgather(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct blocks all = task->outs;
	struct join joins[MAX_JOINS];

	if (!all.dense)
		all = zcoll_blocks_mirror(builder, &all, ZCOLL_TMP);
	zcoll_builder_copy(builder, block(&all, group->me), task->in);
	for (int i = find_joins(builder, task, joins) - 1; i >= 0; i--) {
		struct side near = joins[i].near, far = joins[i].far;

		give(builder, group, &joins[i],
		     span(&all, near.first, near.first + near.size));
		take(builder, group, &joins[i],
		     span(&all, far.first, far.first + far.size));
		fence(builder);
	}
	zcoll_blocks_copy(builder, &task->outs, 0, &all, 0, all.nr);
}

/*
 * Scratch for the far side's total, which is raw if that is one rank's input.
 */
struct recv_scratch {
	struct part raw;
	struct part partial;
};

static struct recv_scratch make_recv_scratch(struct builder *builder,
					     struct part in)
{
	struct recv_scratch incoming = { .partial = scratch(builder, true,
							    in.count) };

	incoming.raw = is_partial(builder, in) ?
			       incoming.partial :
			       scratch(builder, false, in.count);
	return incoming;
}

static struct part scratch_for(const struct recv_scratch *incoming,
			       const struct join *join)
{
	return join->far.size > 1 ? incoming->partial : incoming->raw;
}

static void combine(struct builder *builder, const struct join *join,
		    struct part to, struct part ours, struct part theirs)
{
	if (on_left(join))
		zcoll_builder_reduce(builder, to, ours, theirs);
	else
		zcoll_builder_reduce(builder, to, theirs, ours);
}

static void allreduce(struct builder *builder, const struct task *task)
{
	struct part total = zcoll_builder_sendable(builder, task->in);
	struct part sum = scratch(builder, true, total.count);
	struct recv_scratch incoming = make_recv_scratch(builder, total);
	struct join joins[MAX_JOINS];

	for (int i = find_joins(builder, task, joins) - 1; i >= 0; i--) {
		struct part theirs = scratch_for(&incoming, &joins[i]);

		give(builder, &task->group, &joins[i], total);
		take(builder, &task->group, &joins[i], theirs);
		fence(builder);
		combine(builder, &joins[i], i ? sum : task->out, total, theirs);
		total = sum;
	}
}

static void scan(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct part total = zcoll_builder_sendable(builder, task->in);
	struct part sum = scratch(builder, true, total.count);
	struct part before = scratch(builder, true, total.count);
	struct recv_scratch incoming = make_recv_scratch(builder, total);
	struct join joins[MAX_JOINS];
	struct part prefix = {};

	if (builder->problem->pattern == ZCOLL_PATTERN_SCAN)
		prefix = total;
	for (int i = find_joins(builder, task, joins) - 1; i >= 0; i--) {
		const struct join *join = &joins[i];
		struct side right = on_left(join) ? join->far : join->near;
		/* Only ranks further right need the total of both sides. */
		bool wanted = right.first + right.size < group->size;
		struct part theirs = scratch_for(&incoming, join);

		if (wanted || on_left(join))
			give(builder, group, join, total);
		if (wanted || !on_left(join))
			take(builder, group, join, theirs);
		fence(builder);
		if (!on_left(join)) {
			zcoll_builder_reduce(builder, before, theirs, prefix);
			prefix = before;
		}
		if (wanted)
			combine(builder, join, sum, total, theirs);
		total = sum;
	}
	zcoll_builder_reduce_one(builder, task->out, prefix);
}

planner_table zcoll_doubling_planner = {
	[ZCOLL_PATTERN_BARRIER] = allgather,
	[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
	[ZCOLL_PATTERN_ALLGATHER] = allgather,
	[ZCOLL_PATTERN_SCAN] = scan,
	[ZCOLL_PATTERN_EXSCAN] = scan,
};
