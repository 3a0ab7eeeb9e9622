// SPDX-License-Identifier: MIT
/* Collectives by messages; see group.h. */
#include <string.h>

#include "mpi/tree/group.h"

/* The two subtrees that meet at a level: from @left to @right, and from there to @end. */
struct pair {
	int left, right, end;
};

static bool find_pair(const struct group *group, int half, struct pair *pair)
{
	pair->left = group->me & ~(2 * half - 1);
	pair->right = pair->left + half;
	pair->end = (int)min_size(pair->right + half, group->nr);
	return pair->right < group->nr;
}

static int rank_of(const struct group *group, int member)
{
	if (member == group->stand_in)
		return group->stand_in_rank;
	return group->ranks ? group->ranks[member] : member;
}

static void open_batch(struct batch *batch, const struct group *group)
{
	batch_init(batch, group->op, group->zcoll, group->links, 3);
}

static int apply(const struct operation *op, const void *left, void *right,
		 size_t count)
{
	return reducer_apply(&op->reducer, left, right, count,
			     comm_handle(op->comm));
}

/*
 * Every member of a pair's subtree has @ours, and gets @theirs of the other subtree. If
 * the right one is smaller, the left members that have got it pass it on by doubling.
 */
static int swap(const struct group *group, struct batch *batch,
		const struct pair *pair, struct zcoll_span ours,
		struct zcoll_span theirs)
{
	int half = pair->right - pair->left, have = pair->end - pair->right;
	int index = (group->me - pair->left) % half, err = 0;

	if (index < have) {
		int peer = rank_of(group, group->me ^ half);

		batch_recv(batch, peer, theirs.ptr, theirs.count);
		batch_send(batch, peer, ours.ptr, ours.count);
		err = batch_wait(batch);
	}
	for (; !err && group->me < pair->right && have < half; have *= 2) {
		if (index < have && index + have < half)
			batch_send(batch, rank_of(group, group->me + have),
				   theirs.ptr, theirs.count);
		else if (index >= have && index < 2 * have)
			batch_recv(batch, rank_of(group, group->me - have),
				   theirs.ptr, theirs.count);
		err = batch_wait(batch);
	}
	return err;
}

static struct zcoll_span range(char *all, const size_t *offsets, int first,
			       int end)
{
	if (!offsets)
		return (struct zcoll_span){ NULL, 0 };
	return (struct zcoll_span){ all + offsets[first],
				    offsets[end] - offsets[first] };
}

int group_allgather(const struct group *group, char *all, const size_t *offsets)
{
	struct batch batch;
	struct pair pair;
	int err = 0;

	open_batch(&batch, group);
	for (int half = 1; !err && half < group->nr; half *= 2) {
		struct zcoll_span left, right;

		if (!find_pair(group, half, &pair))
			continue;
		left = range(all, offsets, pair.left, pair.right);
		right = range(all, offsets, pair.right, pair.end);
		err = group->me < pair.right ?
			      swap(group, &batch, &pair, left, right) :
			      swap(group, &batch, &pair, right, left);
	}
	return err;
}

/* A binary tree over @nr members from @first on, with member @root at the top. */
struct branch {
	int parent;
	int children[2];
	int nr_children;
};

static struct branch find_branch(const struct group *group, int first, int nr,
				 int root)
{
	int index = (group->me - root + nr) % nr;
	struct branch branch = { .parent = -1 };

	if (index)
		branch.parent = rank_of(
			group, first + (root - first + (index - 1) / 2) % nr);
	for (int child = 2 * index + 1; child <= 2 * index + 2 && child < nr;
	     child++)
		branch.children[branch.nr_children++] =
			rank_of(group, first + (root - first + child) % nr);
	return branch;
}

/* Each segment comes from the parent while the one before it goes to the children. */
static int pass_down(struct batch *batch, const struct branch *branch,
		     char *buffer, size_t bytes, size_t segment)
{
	int err = 0;

	for (size_t at = 0; !err && at < bytes + segment; at += segment) {
		if (branch->parent >= 0 && at < bytes)
			batch_recv(batch, branch->parent, buffer + at,
				   min_size(segment, bytes - at));
		for (int i = 0; at && i < branch->nr_children; i++)
			batch_send(batch, branch->children[i],
				   buffer + at - segment,
				   min_size(segment, bytes - (at - segment)));
		err = batch_wait(batch);
	}
	return err;
}

int group_broadcast(const struct group *group, int root, char *buffer,
		    size_t *bytes, size_t segment)
{
	struct branch branch = find_branch(group, 0, group->nr, root);
	struct batch batch;
	int err;

	open_batch(&batch, group);
	if (segment)
		return pass_down(&batch, &branch, buffer, *bytes, segment);
	if (branch.parent >= 0)
		batch_recv_up_to(&batch, branch.parent, buffer, *bytes, bytes);
	err = batch_wait(&batch);
	for (int i = 0; !err && i < branch.nr_children; i++)
		batch_send(&batch, branch.children[i], buffer, *bytes);
	return batch_end(&batch, err);
}

/* The member that holds a subtree's total on its way to @root. */
static int holder(int first, int end, int root)
{
	return root >= first && root < end ? root : first;
}

/* Gets the other subtree's total into @theirs. Or gives ours, and is then @over. */
static int meet(const struct group *group, struct batch *batch,
		const struct pair *pair, int root, struct zcoll_span ours,
		struct zcoll_span theirs, bool *over)
{
	int left = holder(pair->left, pair->right, root);
	int right = holder(pair->right, pair->end, root);
	int peer = rank_of(group, group->me == left ? right : left);

	if (root < 0)
		return swap(group, batch, pair, ours, theirs);
	*over = group->me != holder(pair->left, pair->end, root);
	if (*over)
		batch_send(batch, peer, ours.ptr, ours.count);
	else
		batch_recv(batch, peer, theirs.ptr, theirs.count);
	return batch_wait(batch);
}

int group_reduce(const struct group *group, const void *in, void *out,
		 size_t count, int root)
{
	struct operation *op = group->op;
	size_t bytes = count * op->reducer.unit;
	bool takes = root < 0 || root == group->me, over = false;
	struct zcoll_span ours = { takes ? out : operation_alloc(op, bytes),
				   bytes };
	struct zcoll_span theirs = { operation_alloc(op, bytes), bytes };
	struct batch batch;
	struct pair pair;
	int err = 0;

	if (!ours.ptr || !theirs.ptr)
		return -ENOMEM;
	if (ours.ptr != in)
		memcpy(ours.ptr, in, bytes);
	open_batch(&batch, group);
	for (int half = 1; !err && !over && half < group->nr; half *= 2) {
		if (!find_pair(group, half, &pair))
			continue;
		err = meet(group, &batch, &pair, root, ours, theirs, &over);
		if (err || over)
			break;
		/* A result replaces its right operand. */
		if (group->me < pair.right) {
			void *left = ours.ptr;

			ours.ptr = theirs.ptr;
			theirs.ptr = left;
		}
		err = apply(op, theirs.ptr, ours.ptr, count);
	}
	if (!err && takes && ours.ptr != out)
		memcpy(out, ours.ptr, bytes);
	return err;
}

/* The last member of a left subtree has its total, and passes that down to the right one. */
int group_gather_left(const struct group *group, const void *in, size_t count,
		      char **totals)
{
	struct operation *op = group->op;
	size_t bytes = count * op->reducer.unit;
	char *ours = operation_alloc(op, (__builtin_popcount(group->me) + 1) *
						 bytes);
	struct batch batch;
	struct pair pair;
	char *next;
	int err = 0;

	if (!ours)
		return -ENOMEM;
	memcpy(ours, in, bytes);
	*totals = next = ours + bytes;
	open_batch(&batch, group);
	for (int half = 1; !err && half < group->nr; half *= 2) {
		struct branch branch;
		bool gives;

		if (!find_pair(group, half, &pair) ||
		    group->me < pair.right - 1)
			continue;
		gives = group->me < pair.right;
		branch = find_branch(group, pair.right - 1,
				     pair.end - pair.right + 1, pair.right - 1);
		err = pass_down(&batch, &branch, gives ? ours : next, bytes,
				bytes);
		if (!err && !gives && group->me == pair.end - 1)
			err = apply(op, next, ours, count);
		next += gives ? 0 : bytes;
	}
	return err;
}

int group_apply_left(const struct operation *op, const char *totals, int nr,
		     void *out, size_t count, bool empty)
{
	size_t bytes = count * op->reducer.unit;
	int err = 0;

	if (empty && nr)
		memcpy(out, totals, bytes);
	for (int i = empty; !err && i < nr; i++)
		err = apply(op, totals + i * bytes, out, count);
	return err;
}

int group_scan(const struct group *group, const void *in, void *out,
	       size_t count, bool exclusive)
{
	char *totals;
	int err = group_gather_left(group, in, count, &totals);

	if (err)
		return err;
	if (!exclusive && in != out)
		memcpy(out, in, count * group->op->reducer.unit);
	return group_apply_left(group->op, totals,
				__builtin_popcount(group->me), out, count,
				exclusive);
}
