/* SPDX-License-Identifier: MIT */
/*
 * Calls under ZCOLL_RETURN_EARLY. A rank with a small input leaves it in its slot
 * ring, and waits only for what it takes itself.
 *
 * No round compares the ranks' calls here, so three checks take its place:
 * - A taker compares each giver's signature with its own before it reads.
 * - Each rank keeps a hash of its early calls, its history. Every later slot and
 *   round carries that, so a giver learns that it was alone with its call.
 * - A slow wait looks at what the awaited rank is doing, so ranks that disagree
 *   do not wait for each other.
 */
#ifndef ZCOLL_COLL_NODE_EARLY_EARLY_H
#define ZCOLL_COLL_NODE_EARLY_EARLY_H

#include "coll/node/early/slot_ring.h"

/* A block of up to this length is small. MPI libraries queue no more on a node. */
#define ZCOLL_EARLY_BLOCK_BYTES (16 * KIB)

#define ZCOLL_ROOTED (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES)

/*
 * Rooted calls that only copy always start in the ring, since their ranks may
 * not know each other's lengths. The ranks of a reduction all have the same
 * count.
 */
static inline bool zcoll_early_applies(const struct zcoll_node *node,
				       const struct zcoll_call *call)
{
	unsigned int shape = call->shape;

	if (!(node->settings.flags & ZCOLL_RETURN_EARLY) || node->size == 1)
		return false;
	if ((shape & ZCOLL_ROOTED) && !(shape & ZCOLL_REDUCES))
		return true;
	if (shape & (ZCOLL_ROOTED | ZCOLL_PREFIX))
		return call->block <= ZCOLL_EARLY_BLOCK_BYTES;
	return shape && !(shape & ZCOLL_UNEVEN) && !call->block;
}

/* Whether @rank has finished the running call, which began in the ring. */
static inline bool zcoll_early_finished(const struct zcoll_node *node, int rank)
{
	return node->early_call && node->early_call == node->calls &&
	       load_acquire(&node->blocks[rank]->progress.done) >= node->calls;
}

/* Wakes the ranks from @first to before @end, after a store that they may await. */
static ALWAYS_INLINE void zcoll_early_wake(const struct zcoll_node *node,
					   int first, int end)
{
	zcoll_node_fence(node);
	for (int rank = first; rank < end; rank++)
		if (rank != node->rank &&
		    unlikely(zcoll_node_sleeps(node, rank)))
			zcoll_node_wake(node, rank);
}

/*
 * Adds a call, which has been counted, to the history. That stays even, as a round's
 * slot uses bit 0 for ZCOLL_OVERWRITES.
 */
static ALWAYS_INLINE void zcoll_early_begin(struct zcoll_node *node,
					    enum zcoll_opcode opcode, int root)
{
	uint32_t kind = (uint32_t)root * ZCOLL_NR_OPCODES + opcode;

	node->early_call = node->calls;
	node->history = (node->history + 2 * kind) * 0x9e3779b1U;
}

/* early.c: runs a call after zcoll_early_begin(). */
int zcoll_early_resume(struct zcoll_node *node, const struct zcoll_call *call);

static inline int zcoll_early_run(struct zcoll_node *node,
				  const struct zcoll_call *call)
{
	zcoll_early_begin(node, call->signature.opcode, call->signature.root);
	return zcoll_early_resume(node, call);
}

/* check.c */

/* Fails the node: @slot of @rank is not what the running call needs. */
int zcoll_early_disagree(struct zcoll_node *node, int rank,
			 const struct zcoll_ring_slot *slot);

/* Fails the node: the history of @rank is not ours. */
int zcoll_early_disagree_before(struct zcoll_node *node, int rank);

/*
 * Called during a slow wait for @rank to be @ready. Publishes which call we are
 * in. Fails the node if @rank is in, or has finished, a different call with the
 * same number.
 */
int zcoll_early_check_wait(struct zcoll_node *node, int rank,
			   bool (*ready)(const struct zcoll_node *, int));

#endif /* ZCOLL_COLL_NODE_EARLY_EARLY_H */
