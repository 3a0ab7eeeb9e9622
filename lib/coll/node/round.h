/* SPDX-License-Identifier: MIT */
/* Rounds, as core/block.h describes them, and the waits of a collective. */
#ifndef ZCOLL_COLL_NODE_ROUND_H
#define ZCOLL_COLL_NODE_ROUND_H

#include "coll/node/tree/tree.h"

/* Whether the thing that is awaited of @rank has happened. */
typedef bool (*zcoll_ready_fn)(const struct zcoll_node *node, int rank);

/*
 * Waits until every peer is @ready, and serves fallback requests meanwhile.
 * Fails the node if the running call times out, or if any rank has failed, left
 * or died.
 */
int zcoll_node_wait(struct zcoll_node *node, zcoll_ready_fn ready);

/*
 * Waits for one rank, and reads the state of few others. After a timeout, the
 * message names the ranks that are @late.
 */
int zcoll_node_wait_for(struct zcoll_node *node, int rank, zcoll_ready_fn ready,
			zcoll_ready_fn late);

/*
 * The same, but the wait also ends if @bypass, which may be NULL, holds when we
 * check on the other ranks. That is seldom, but always before we sleep or fail.
 */
int zcoll_node_wait_or_bypass(struct zcoll_node *node, int rank,
			      zcoll_ready_fn ready, zcoll_ready_fn late,
			      zcoll_ready_fn bypass);

/* Waits for a round, once zcoll_round_poll() has given up. */
int zcoll_round_wait(struct zcoll_node *node);

/* Wakes @rank, unless it has gone on to the next round. */
void zcoll_round_wake_rank(const struct zcoll_node *node, int rank);

/*
 * Writes to @text a sentence on the first difference between two signatures,
 * naming both holders. Returns false if there is no difference.
 */
bool zcoll_format_difference(const struct zcoll_signature *first,
			     const char *first_holder,
			     const struct zcoll_signature *other,
			     const char *other_holder, char *text, size_t size);

/* Fails the node with the first difference between the ranks' signatures. */
int zcoll_round_disagree(struct zcoll_node *node);

/* Our slot for the next round. */
static inline struct zcoll_slot *zcoll_next_slot(const struct zcoll_node *node)
{
	return &node->mine->slots[(node->step + 1) & 1];
}

/* The slot of @rank in the round that we last posted. */
static inline const struct zcoll_slot *
zcoll_slot_of(const struct zcoll_node *node, int rank)
{
	return &node->blocks[rank]->slots[node->step & 1];
}

static inline bool zcoll_round_posted(const struct zcoll_node *node, int rank)
{
	return load_acquire(&zcoll_slot_of(node, rank)->step) == node->step;
}

static inline void zcoll_round_post(struct zcoll_node *node)
{
	struct zcoll_slot *slot = zcoll_next_slot(node);

	store_release(&slot->step, ++node->step);
}

/* Whether all have posted, after spinning for a moment. */
static ALWAYS_INLINE bool zcoll_round_poll(const struct zcoll_node *node)
{
	unsigned int spins = node->spins;
	uint32_t step = node->step;

	for_each_peer(rank, node) {
		const uint32_t *posted = &zcoll_slot_of(node, rank)->step;

		while (load_acquire(posted) != step)
			if (unlikely(!spins--))
				return false;
	}
	return true;
}

static inline int zcoll_round_await(struct zcoll_node *node)
{
	return zcoll_round_poll(node) ? 0 : zcoll_round_wait(node);
}

/*
 * Nobody can go on before the last rank has posted, and that rank does not
 * sleep. So it is enough to look for sleepers after a round, when the fence is
 * cheap.
 */
static ALWAYS_INLINE void zcoll_round_wake(const struct zcoll_node *node)
{
	if (unlikely(node->tree_mode))
		return;
	zcoll_node_fence(node);
	for_each_peer(rank, node) {
		if (unlikely(zcoll_node_sleeps(node, rank)))
			zcoll_round_wake_rank(node, rank);
	}
}

static inline int zcoll_round(struct zcoll_node *node)
{
	int err;

	zcoll_round_post(node);
	if (node->tree_mode)
		return zcoll_tree_round(node);
	err = zcoll_round_await(node);
	if (!err)
		zcoll_round_wake(node);
	return err;
}

/* Posts the first round of a call. The caller has put its data in the slot. */
static inline void zcoll_round_propose(struct zcoll_node *node,
				       const struct zcoll_call *call)
{
	struct zcoll_slot *slot = zcoll_next_slot(node);

	slot->history = node->history |
			(call->overwrites ? ZCOLL_OVERWRITES : 0);
	slot->signature = call->signature;
	slot->scale = call->scale;
	zcoll_round_post(node);
	node->call = call;
}

static inline bool zcoll_history_differs(const struct zcoll_node *node,
					 uint32_t history)
{
	return (history & ~ZCOLL_OVERWRITES) != node->history;
}

/* Whether a peer with this @signature and @history is in another call than we are. */
static inline bool zcoll_call_differs(const struct zcoll_node *node,
				      const struct zcoll_signature *signature,
				      uint32_t history)
{
	return memcmp(signature, &node->call->signature, sizeof(*signature)) !=
		       0 ||
	       zcoll_history_differs(node, history);
}

static inline int zcoll_round_compare(struct zcoll_node *node)
{
	for_each_peer(rank, node) {
		const struct zcoll_slot *slot = zcoll_slot_of(node, rank);

		if (unlikely(zcoll_call_differs(node, &slot->signature,
						slot->history)))
			return zcoll_round_disagree(node);
	}
	return 0;
}

/* Finishes the round that zcoll_round_propose() has posted. */
static inline int zcoll_round_conclude(struct zcoll_node *node)
{
	if (node->tree_mode)
		return zcoll_tree_agree(node);
	return zcoll_round_await(node) ?: zcoll_round_compare(node);
}

static inline int zcoll_round_agree(struct zcoll_node *node,
				    const struct zcoll_call *call)
{
	zcoll_round_propose(node, call);
	return zcoll_round_conclude(node);
}

#endif /* ZCOLL_COLL_NODE_ROUND_H */
