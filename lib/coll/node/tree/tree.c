// SPDX-License-Identifier: MIT
/* Rounds in tree mode; see tree.h. */
#include "coll/node/tree/tree.h"
#include "coll/node/round.h"
#include "coll/node/tree/fold.h"

/**
 * struct round - one round
 * @first: it is the first of its call, and compares the signatures
 * @fold: the reduction that goes up with it, or NULL
 * @top: the level above the node, or NULL
 * @relayed: the bytes of the result that a relay passes on
 * @result: where we find the result afterwards, if @fold is final
 * @source: the rank that holds @result
 */
struct round {
	struct zcoll_node *node;
	bool first;
	const struct zcoll_fold *fold;
	struct zcoll_tree_top *top;
	size_t relayed;
	const char *result;
	int source;
};

static const struct zcoll_tree_slot *tree_slot_of(const struct zcoll_node *node,
						  int rank)
{
	return &node->blocks[rank]->tree_slots[node->step & 1];
}

static const struct zcoll_tree_slot *
relay_slot_of(const struct zcoll_node *node, int rank)
{
	return &node->blocks[rank]->relay_slots[node->step & 1];
}

/* Whether all ranks in the subtree of @rank have posted. */
static bool has_reported(const struct zcoll_node *node, int rank)
{
	return zcoll_tree_leads(node->tree, rank) ?
		       load_acquire(&tree_slot_of(node, rank)->step) ==
			       node->step :
		       zcoll_round_posted(node, rank);
}

static bool has_relayed(const struct zcoll_node *node, int rank)
{
	return load_acquire(&relay_slot_of(node, rank)->step) == node->step;
}

static bool has_ended(const struct zcoll_node *node, int rank)
{
	(void)rank;
	return has_reported(node, 0);
}

/*
 * Whether @rank delays the round: it has not posted, or it has not reported
 * although all its children have.
 */
static bool is_late(const struct zcoll_node *node, int rank)
{
	if (!zcoll_round_posted(node, rank))
		return true;
	for_each_child(child, node->tree, rank)
		if (!has_reported(node, child))
			return false;
	return !has_reported(node, rank);
}

/* A rank that comes late must not succeed where we have failed. */
static ALWAYS_INLINE int await(struct zcoll_node *node, int rank,
			       zcoll_ready_fn ready, zcoll_ready_fn bypass)
{
	uint32_t withdrawn = node->step ^ ZCOLL_WITHDRAWN;
	int err;

	for (unsigned int spins = node->spins + 1; spins; spins--)
		if (ready(node, rank))
			return 0;
	err = zcoll_node_wait_or_bypass(node, rank, ready, is_late, bypass);
	if (err) {
		store_release(&node->mine->slots[node->step & 1].step,
			      withdrawn);
		store_release(&node->mine->tree_slots[node->step & 1].step,
			      withdrawn);
	}
	return err;
}

static bool differs(const struct zcoll_node *node, int child)
{
	const struct zcoll_tree_slot *tree_slot = tree_slot_of(node, child);
	const struct zcoll_slot *slot = zcoll_slot_of(node, child);

	if (zcoll_tree_leads(node->tree, child))
		return tree_slot->differs ||
		       zcoll_call_differs(node, &tree_slot->signature,
					  tree_slot->history);
	return zcoll_call_differs(node, &slot->signature, slot->history);
}

static int lead(const struct round *round)
{
	struct zcoll_node *node = round->node;
	struct zcoll_tree_slot *tree_slot =
		&node->mine->tree_slots[node->step & 1];
	const char *partial = NULL;
	bool mismatch = false;
	int err = 0;

	for_each_child(child, node->tree, node->rank) {
		err = await(node, child, has_reported, NULL);
		if (err)
			return err;
		mismatch |= round->first && differs(node, child);
	}
	if (round->fold && !mismatch)
		err = zcoll_fold_subtree(round->fold);
	if (!err && round->top && !node->rank) {
		if (round->fold && !mismatch)
			err = zcoll_fold_find(round->fold, 0, &partial);
		err = err ?: round->top->run(round->top, partial, mismatch);
	}
	if (err)
		return err;
	tree_slot->differs = mismatch;
	tree_slot->signature = node->call->signature;
	tree_slot->history = node->history;
	store_release(&tree_slot->step, node->step);
	return 0;
}

static int find_relayed(struct round *round, int relay)
{
	struct zcoll_node *node = round->node;
	int err;

	round->source = relay;
	round->result = relay_slot_of(node, relay)->tiny;
	if (round->relayed <= ZCOLL_INLINE_BYTES)
		return 0;
	err = zcoll_staging_find(node, relay);
	if (!err)
		round->result = node->members[relay].staging +
				zcoll_stage_offset(node, node->step);
	return err;
}

/* The round has ended, so nobody reads the partial results in our stage any more. */
static void relay(struct round *round, bool mismatch)
{
	struct zcoll_node *node = round->node;
	struct zcoll_tree_slot *slot = &node->mine->relay_slots[node->step & 1];
	char *to = slot->tiny;

	if (round->relayed > ZCOLL_INLINE_BYTES)
		to = node->staging.memory +
		     zcoll_stage_offset(node, node->step);
	if (round->relayed && !mismatch) {
		memcpy(to, round->result, round->relayed);
		if (node->members[0].remote)
			zcoll_counter_add(&node->remote_bytes, round->relayed);
		round->result = to;
		round->source = node->rank;
	}
	slot->differs = mismatch;
	store_release(&slot->step, node->step);
}

/*
 * Waits for the end of the round. A relay only saves traffic: if it is slow or lost,
 * its group looks at rank 0.
 */
static int await_end(struct round *round, bool *mismatch)
{
	struct zcoll_node *node = round->node;
	int via = node->tree->relay == node->rank ? 0 : node->tree->relay;
	int err = via ? await(node, via, has_relayed, has_ended) :
			await(node, 0, has_reported, NULL);

	if (err)
		return err;
	if (via && !has_relayed(node, via))
		via = 0;
	*mismatch = via ? relay_slot_of(node, via)->differs :
			  tree_slot_of(node, 0)->differs;
	if (*mismatch || !round->fold || !round->fold->final ||
	    !node->call->out.len)
		return 0;
	return via && round->relayed ?
		       find_relayed(round, via) :
		       zcoll_fold_find(round->fold, 0, &round->result);
}

/*
 * A rank wakes its parent on the way up, and its children on the way down. The
 * fences pair with zcoll_wakeup_arm(). The second also makes the slot that has ended
 * our wait visible to a child that we find awake.
 */
static int run(struct round *round)
{
	struct zcoll_node *node = round->node;
	const struct zcoll_tree *tree = node->tree;
	int err = zcoll_tree_leads(tree, node->rank) ? lead(round) : 0;
	bool mismatch;

	if (!err && node->rank)
		zcoll_node_wake(node, tree->parent);
	err = err ?: await_end(round, &mismatch);
	if (err)
		return err;
	if (node->rank && tree->relay == node->rank)
		relay(round, mismatch);
	if (mismatch)
		return zcoll_round_disagree(node);
	fence_full();
	for_each_child(child, tree, node->rank)
		zcoll_node_wake_fenced(node, child);
	return 0;
}

int zcoll_tree_round(struct zcoll_node *node)
{
	return run(&(struct round){ .node = node });
}

int zcoll_tree_agree(struct zcoll_node *node)
{
	return run(&(struct round){ .node = node, .first = true });
}

/* Runs a first round, and writes our output if that makes the final result. */
static int run_fold(struct round *round)
{
	struct zcoll_node *node = round->node;
	const struct zcoll_call *call = node->call;
	bool stages = zcoll_tree_leads(node->tree, node->rank);
	int err = stages ? zcoll_staging_begin(node) : 0;

	if (err)
		return err;
	err = run(round);
	if (!err && round->result) {
		zcoll_buf_write(&call->out, 0,
				round->result +
					zcoll_in_offset(call, node->rank),
				call->block, NULL);
		if (node->members[round->source].remote)
			zcoll_counter_add(&node->remote_bytes, call->block);
	}
	if (stages)
		zcoll_staging_end(node);
	return err;
}

int zcoll_tree_nest(struct zcoll_node *node, size_t offset, size_t bytes,
		    struct zcoll_tree_top *top)
{
	struct round round = { .node = node, .first = true, .top = top };
	struct zcoll_fold fold;

	if (!bytes)
		return run(&round);
	fold = zcoll_fold_init(node, offset, bytes, false);
	round.fold = &fold;
	return run_fold(&round);
}

int zcoll_tree_fold(struct zcoll_node *node, size_t offset, size_t bytes)
{
	const struct zcoll_fold fold =
		zcoll_fold_init(node, offset, bytes, true);
	struct round round = { .node = node, .first = true, .fold = &fold };

	if (!(node->call->shape & (ZCOLL_IN_BLOCKS | ZCOLL_ROOT_TAKES)))
		round.relayed = bytes;
	return run_fold(&round);
}
