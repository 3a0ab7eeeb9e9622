// SPDX-License-Identifier: MIT
/* Rounds and small reductions in tree mode; see tree.h. */
#include "coll/node/tree.h"
#include "coll/node/round.h"
#include "reduce/partial.h"

#define FAN_IN 8

/**
 * struct fold - a reduction on its way up the tree
 * @offset: where the input is in a slot
 * @count: the number of elements in an input
 * @partial_bytes: the length of a partial result
 * @final: rank 0 makes the final result, and not a partial one
 */
struct fold {
	const struct zcoll_node *node;
	struct zcoll_arithmetic arithmetic;
	size_t offset;
	size_t count;
	size_t partial_bytes;
	bool final;
};

/*
 * The size of the subtree that starts at @rank, if the node had enough ranks.
 */
static int span_of(int rank)
{
	int span = 1;

	while (span < ZCOLL_MAX_LOCAL_RANKS && rank % (span * FAN_IN) == 0)
		span *= FAN_IN;
	return span;
}

static bool leads(int rank)
{
	return rank % FAN_IN == 0;
}

static int leader_of(int rank)
{
	return rank - rank % (span_of(rank) * FAN_IN);
}

static int end_of(const struct zcoll_node *node, int rank)
{
	return (int)min_size(rank + span_of(rank), node->size);
}

#define for_each_child(child, node)                                           \
	for (int child = (node)->rank + 1, end_ = end_of(node, (node)->rank); \
	     (child) < end_; (child) += span_of(child))

static const struct zcoll_tree_slot *tree_slot_of(const struct zcoll_node *node,
						  int rank)
{
	return &node->blocks[rank]->tree_slots[node->step & 1];
}

/* Whether all ranks in the subtree of @rank have posted. */
static bool has_reported(const struct zcoll_node *node, int rank)
{
	return leads(rank) ? load_acquire(&tree_slot_of(node, rank)->step) ==
				     node->step :
			     zcoll_round_posted(node, rank);
}

/*
 * Whether @rank delays the round: it has not posted, or it has not reported
 * although all its children have.
 */
static bool is_late(const struct zcoll_node *node, int rank)
{
	if (!zcoll_round_posted(node, rank))
		return true;
	for (int child = rank + 1; child < end_of(node, rank);
	     child += span_of(child))
		if (!has_reported(node, child))
			return false;
	return !has_reported(node, rank);
}

/* A rank that comes late must not succeed where we have failed. */
static int await(struct zcoll_node *node, int rank)
{
	uint32_t withdrawn = node->step ^ ZCOLL_WITHDRAWN;
	int err;

	for (unsigned int spins = node->spins + 1; spins; spins--)
		if (has_reported(node, rank))
			return 0;
	err = zcoll_node_wait_for(node, rank, has_reported, is_late);
	if (err) {
		store_release(&node->mine->slots[node->step & 1].step,
			      withdrawn);
		store_release(&node->mine->tree_slots[node->step & 1].step,
			      withdrawn);
	}
	return err;
}

static bool needs_stage(const struct fold *fold)
{
	return fold && fold->partial_bytes > ZCOLL_INLINE_BYTES;
}

/*
 * The partial result of @leader. It may use the stage, as small calls do not.
 */
static const char *sum_of(const struct fold *fold, int leader)
{
	const struct zcoll_node *node = fold->node;

	if (!needs_stage(fold))
		return tree_slot_of(node, leader)->tiny;
	return node->members[leader].staging +
	       zcoll_stage_offset(node, node->step);
}

/*
 * Reduces the @span ranks from @first on, which lie within our subtree. Our
 * stage is also the scratch: each level to the right uses the next partial
 * result in it.
 */
// NOLINTNEXTLINE(misc-no-recursion): at most log2(ZCOLL_MAX_LOCAL_RANKS) deep
static struct zcoll_term subtree(const struct fold *fold, int first, int span,
				 char *scratch)
{
	const struct zcoll_node *node = fold->node;
	struct zcoll_term terms[2];
	int half = span / 2;

	if (first != node->rank && leads(first) && span == span_of(first))
		return (struct zcoll_term){ .data = sum_of(fold, first),
					    .partial = true };
	if (span == 1) {
		const struct zcoll_slot *slot = zcoll_slot_of(node, first);

		return (struct zcoll_term){
			.data = (const char *)slot + fold->offset,
			.scale = slot->scale,
		};
	}
	terms[0] = subtree(fold, first, half, scratch);
	if (first + half >= node->size)
		return terms[0];
	terms[1] = subtree(fold, first + half, half,
			   scratch + round_up(fold->partial_bytes, CACHE_LINE));
	zcoll_join(&fold->arithmetic, scratch,
		   fold->final && !first && span >= node->size, terms, 2,
		   fold->count);
	return (struct zcoll_term){ .data = scratch, .partial = true };
}

/*
 * Leaves our subtree where sum_of() finds it; on rank 0 that is the result. Returns
 * our own address of it.
 */
static const char *sum_up(const struct fold *fold,
			  struct zcoll_tree_slot *tree_slot)
{
	const struct zcoll_node *node = fold->node;
	char *stage =
		node->staging.memory + zcoll_stage_offset(node, node->step);
	struct zcoll_term sum =
		subtree(fold, node->rank, span_of(node->rank), stage);

	if (!sum.partial)
		zcoll_join(&fold->arithmetic, stage, false, &sum, 1,
			   fold->count);
	if (!needs_stage(fold))
		memcpy(tree_slot->tiny, stage, ZCOLL_INLINE_BYTES);
	return stage;
}

static bool differs(const struct zcoll_node *node, int child)
{
	const struct zcoll_tree_slot *tree_slot = tree_slot_of(node, child);
	const struct zcoll_slot *slot = zcoll_slot_of(node, child);

	if (leads(child))
		return tree_slot->differs ||
		       zcoll_call_differs(node, &tree_slot->signature,
					  tree_slot->history);
	return zcoll_call_differs(node, &slot->signature, slot->history);
}

static int lead(struct zcoll_node *node, bool first, const struct fold *fold,
		struct zcoll_tree_top *top)
{
	struct zcoll_tree_slot *tree_slot =
		&node->mine->tree_slots[node->step & 1];
	const char *sum = NULL;
	bool mismatch = false;

	for_each_child(child, node)
	{
		int err = await(node, child);

		if (err)
			return err;
		mismatch |= first && differs(node, child);
		if (!mismatch && needs_stage(fold) && leads(child))
			err = zcoll_staging_find(node, child);
		if (err)
			return err;
	}
	if (fold && !mismatch)
		sum = sum_up(fold, tree_slot);
	if (top && !node->rank) {
		int err = top->run(top, sum, mismatch);

		if (err)
			return err;
	}
	tree_slot->differs = mismatch;
	tree_slot->signature = node->call->signature;
	tree_slot->history = node->history;
	store_release(&tree_slot->step, node->step);
	return 0;
}

/*
 * A rank wakes its leader on the way up, and its children on the way down. The
 * fences pair with zcoll_wakeup_arm(). The second also makes the tree slot of
 * rank 0, which we have seen, visible to a child that we find awake.
 */
static int run(struct zcoll_node *node, bool first, const struct fold *fold,
	       struct zcoll_tree_top *top)
{
	int err = leads(node->rank) ? lead(node, first, fold, top) : 0;

	if (!err && node->rank) {
		zcoll_node_wake(node, leader_of(node->rank));
		err = await(node, 0);
	}
	if (err)
		return err;
	if (tree_slot_of(node, 0)->differs)
		return zcoll_round_disagree(node);
	fence_full();
	for_each_child(child, node) zcoll_node_wake_fenced(node, child);
	return 0;
}

int zcoll_tree_round(struct zcoll_node *node)
{
	return run(node, false, NULL, NULL);
}

int zcoll_tree_agree(struct zcoll_node *node)
{
	return run(node, true, NULL, NULL);
}

static struct fold make_fold(const struct zcoll_node *node, size_t offset,
			     size_t bytes, bool final)
{
	const struct zcoll_call *call = node->call;
	const struct zcoll_signature *signature = &call->signature;
	size_t count = bytes >> zcoll_type_shift(signature->type);

	return (struct fold){
		.node = node,
		.arithmetic =
			zcoll_call_arithmetic(call, node->kernels, node->size),
		.offset = offset,
		.count = count,
		.partial_bytes = count << zcoll_type_shift(
					 zcoll_partial_type(signature->type)),
		.final = final,
	};
}

int zcoll_tree_nest(struct zcoll_node *node, size_t offset, size_t bytes,
		    struct zcoll_tree_top *top)
{
	const struct fold fold = make_fold(node, offset, bytes, false);
	bool stages = bytes && leads(node->rank);
	int err = stages ? zcoll_staging_begin(node) : 0;

	if (err)
		return err;
	err = run(node, true, bytes ? &fold : NULL, top);
	if (stages)
		zcoll_staging_end(node);
	return err;
}

int zcoll_tree_fold(struct zcoll_node *node, size_t offset, size_t bytes)
{
	const struct zcoll_call *call = node->call;
	const struct fold fold = make_fold(node, offset, bytes, true);
	int err = leads(node->rank) ? zcoll_staging_begin(node) : 0;

	if (err)
		return err;
	err = run(node, true, &fold, NULL);
	if (!err && needs_stage(&fold))
		err = zcoll_staging_find(node, 0);
	if (!err && call->out.len)
		zcoll_buf_write(&call->out, 0,
				sum_of(&fold, 0) +
					zcoll_in_offset(call, node->rank),
				call->block, NULL);
	if (leads(node->rank))
		zcoll_staging_end(node);
	return err;
}
