// SPDX-License-Identifier: MIT
/*
 * Binomial trees, in the shape of the reduction tree. The head of a subtree is
 * the root if that is in it, and else its first member.
 */
#include "plan/builder.h"

/* Members @lo to @hi - 1, and the one to talk to about them. */
struct branch {
	int peer;
	int lo;
	int hi;
};

/*
 * The subtree that we head, with its parent or -1, and its children, largest
 * first.
 */
struct tree_node {
	struct branch own;
	struct branch child[31];
	int nr_children;
};

static struct branch subtree(int lo, int hi, int root)
{
	return (struct branch){ root >= lo && root < hi ? root : lo, lo, hi };
}

static void find_tree_node(const struct task *task, struct tree_node *node)
{
	struct branch at = subtree(0, task->group.size, task->root);
	int me = task->group.me;

	*node = (struct tree_node){ .own = { -1, at.lo, at.hi } };
	while (at.hi - at.lo > 1) {
		int mid = at.lo + left_leaves(at.hi - at.lo);
		struct branch left = subtree(at.lo, mid, task->root);
		struct branch right = subtree(mid, at.hi, task->root);
		struct branch near = me < mid ? left : right;

		if (at.peer == me)
			node->child[node->nr_children++] = me < mid ? right :
								      left;
		else if (near.peer == me)
			node->own =
				(struct branch){ at.peer, near.lo, near.hi };
		at = near;
	}
}

static void broadcast(struct builder *builder, const struct task *task)
{
	struct part data = task->in;
	struct tree_node node;

	find_tree_node(task, &node);
	if (node.own.peer >= 0) {
		data = task->out;
		zcoll_builder_recv(builder, &task->group, node.own.peer, data);
		fence(builder);
	}
	for (int i = 0; i < node.nr_children; i++)
		zcoll_builder_send(builder, &task->group, node.child[i].peer,
				   data);
	zcoll_builder_copy(builder, task->out, data);
}

static void reduce(struct builder *builder, const struct task *task)
{
	struct part sum = scratch(builder, true, task->in.count);
	struct part own = task->in;
	struct tree_node node;

	find_tree_node(task, &node);
	for (int i = node.nr_children - 1; i >= 0; i--) {
		const struct branch *child = &node.child[i];
		bool last = !i && node.own.peer < 0;

		zcoll_builder_recv_reduce(builder, &task->group, child->peer,
					  child->hi - child->lo > 1 ||
						  travels_partial(builder,
								  task->in),
					  last ? task->out : sum, own);
		fence(builder);
		own = sum;
	}
	if (node.own.peer >= 0)
		zcoll_builder_send(builder, &task->group, node.own.peer,
				   zcoll_builder_sendable(builder, own));
}

static void allreduce(struct builder *builder, const struct task *task)
{
	struct task down = *task;

	reduce(builder, task);
	fence(builder);
	down.in = task->out;
	broadcast(builder, &down);
}

/* Returns dense blocks, of which only those of our subtree have memory. */
static struct blocks subtree_scratch(struct builder *builder,
				     const struct blocks *blocks,
				     const struct branch *own)
{
	struct blocks tmp;
	struct part ours;

	if (own->peer < 0 && blocks->dense)
		return *blocks;
	tmp = zcoll_blocks_shape(builder, blocks);
	ours = span(&tmp, own->lo, own->hi);
	tmp.base = scratch(builder, false, ours.count).at;
	/* unsigned wrap-around is intended */
	tmp.base.offset -= ours.at.offset;
	return tmp;
}

static void gather(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct tree_node node;
	struct blocks tmp;

	find_tree_node(task, &node);
	if (!node.nr_children) {
		zcoll_builder_send(builder, group, node.own.peer, task->in);
		return;
	}
	tmp = subtree_scratch(builder, &task->outs, &node.own);
	for (int i = node.nr_children - 1; i >= 0; i--) {
		const struct branch *child = &node.child[i];

		zcoll_builder_recv(builder, group, child->peer,
				   span(&tmp, child->lo, child->hi));
	}
	zcoll_builder_copy(builder, block(&tmp, group->me), task->in);
	fence(builder);
	if (node.own.peer >= 0)
		zcoll_builder_send(builder, group, node.own.peer,
				   span(&tmp, node.own.lo, node.own.hi));
	else
		zcoll_blocks_copy(builder, &task->outs, 0, &tmp, 0, tmp.nr);
}

static void scatter(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct tree_node node;
	struct blocks tmp;

	find_tree_node(task, &node);
	if (!node.nr_children) {
		zcoll_builder_recv(builder, group, node.own.peer, task->out);
		return;
	}
	tmp = subtree_scratch(builder, &task->ins, &node.own);
	if (node.own.peer >= 0)
		zcoll_builder_recv(builder, group, node.own.peer,
				   span(&tmp, node.own.lo, node.own.hi));
	else
		zcoll_blocks_copy(builder, &tmp, 0, &task->ins, 0, tmp.nr);
	fence(builder);
	for (int i = 0; i < node.nr_children; i++) {
		const struct branch *child = &node.child[i];

		zcoll_builder_send(builder, group, child->peer,
				   span(&tmp, child->lo, child->hi));
	}
	zcoll_builder_copy(builder, task->out, block(&tmp, group->me));
}

planner_table zcoll_tree_planner = {
	[ZCOLL_PATTERN_BARRIER] = allreduce,
	[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
	[ZCOLL_PATTERN_REDUCE] = reduce,
	[ZCOLL_PATTERN_BROADCAST] = broadcast,
	[ZCOLL_PATTERN_GATHER] = gather,
	[ZCOLL_PATTERN_SCATTER] = scatter,
};
