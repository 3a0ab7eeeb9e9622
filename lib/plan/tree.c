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

/* The subtree that we head, with its parent or -1; its children, large first. */
struct family {
	struct branch own;
	struct branch child[31];
	int nr_children;
};

static struct branch subtree(int lo, int hi, int root)
{
	return (struct branch){ root >= lo && root < hi ? root : lo, lo, hi };
}

static void find_family(const struct task *task, struct family *family)
{
	struct branch at = subtree(0, task->group.size, task->root);
	int me = task->group.me;

	*family = (struct family){ .own = { -1, at.lo, at.hi } };
	while (at.hi - at.lo > 1) {
		int mid = at.lo + left_leaves(at.hi - at.lo);
		struct branch left = subtree(at.lo, mid, task->root);
		struct branch right = subtree(mid, at.hi, task->root);
		struct branch near = me < mid ? left : right;

		if (at.peer == me)
			family->child[family->nr_children++] =
				me < mid ? right : left;
		else if (near.peer == me)
			family->own =
				(struct branch){ at.peer, near.lo, near.hi };
		at = near;
	}
}

static void broadcast(struct draft *draft, const struct task *task)
{
	struct part data = task->in;
	struct family family;

	find_family(task, &family);
	if (family.own.peer >= 0) {
		data = task->out;
		zcoll_draft_recv(draft, &task->group, family.own.peer, data);
		fence(draft);
	}
	for (int i = 0; i < family.nr_children; i++)
		zcoll_draft_send(draft, &task->group, family.child[i].peer,
				 data);
	zcoll_draft_copy(draft, task->out, data);
}

static void reduce(struct draft *draft, const struct task *task)
{
	struct part sum = scratch(draft, true, task->in.count);
	struct part own = task->in;
	struct family family;

	find_family(task, &family);
	for (int i = family.nr_children - 1; i >= 0; i--) {
		const struct branch *child = &family.child[i];
		bool last = !i && family.own.peer < 0;

		zcoll_draft_recv_reduce(draft, &task->group, child->peer,
					child->hi - child->lo > 1 ||
						travels_partial(draft,
								task->in),
					last ? task->out : sum, own);
		fence(draft);
		own = sum;
	}
	if (family.own.peer >= 0)
		zcoll_draft_send(draft, &task->group, family.own.peer,
				 zcoll_draft_sendable(draft, own));
}

static void allreduce(struct draft *draft, const struct task *task)
{
	struct task down = *task;

	reduce(draft, task);
	fence(draft);
	down.in = task->out;
	broadcast(draft, &down);
}

/* Dense blocks, of which those of our subtree have room. */
static struct blocks room_for(struct draft *draft, const struct blocks *blocks,
			      const struct branch *own)
{
	struct blocks room;
	struct part ours;

	if (own->peer < 0 && blocks->dense)
		return *blocks;
	room = zcoll_blocks_shape(draft, blocks);
	ours = span(&room, own->lo, own->hi);
	room.base = scratch(draft, false, ours.count).at;
	room.base.offset -= ours.at.offset; /* wraps, and wraps back */
	return room;
}

static void gather(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct family family;
	struct blocks room;

	find_family(task, &family);
	if (!family.nr_children) {
		zcoll_draft_send(draft, group, family.own.peer, task->in);
		return;
	}
	room = room_for(draft, &task->outs, &family.own);
	for (int i = family.nr_children - 1; i >= 0; i--) {
		const struct branch *child = &family.child[i];

		zcoll_draft_recv(draft, group, child->peer,
				 span(&room, child->lo, child->hi));
	}
	zcoll_draft_copy(draft, block(&room, group->me), task->in);
	fence(draft);
	if (family.own.peer >= 0)
		zcoll_draft_send(draft, group, family.own.peer,
				 span(&room, family.own.lo, family.own.hi));
	else
		zcoll_blocks_copy(draft, &task->outs, 0, &room, 0, room.nr);
}

static void scatter(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct family family;
	struct blocks room;

	find_family(task, &family);
	if (!family.nr_children) {
		zcoll_draft_recv(draft, group, family.own.peer, task->out);
		return;
	}
	room = room_for(draft, &task->ins, &family.own);
	if (family.own.peer >= 0)
		zcoll_draft_recv(draft, group, family.own.peer,
				 span(&room, family.own.lo, family.own.hi));
	else
		zcoll_blocks_copy(draft, &room, 0, &task->ins, 0, room.nr);
	fence(draft);
	for (int i = 0; i < family.nr_children; i++) {
		const struct branch *child = &family.child[i];

		zcoll_draft_send(draft, group, child->peer,
				 span(&room, child->lo, child->hi));
	}
	zcoll_draft_copy(draft, task->out, block(&room, group->me));
}

planner_table zcoll_tree_planner = {
	[ZCOLL_PATTERN_BARRIER] = allreduce,
	[ZCOLL_PATTERN_ALLREDUCE] = allreduce,
	[ZCOLL_PATTERN_REDUCE] = reduce,
	[ZCOLL_PATTERN_BROADCAST] = broadcast,
	[ZCOLL_PATTERN_GATHER] = gather,
	[ZCOLL_PATTERN_SCATTER] = scatter,
};
