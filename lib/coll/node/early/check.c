// SPDX-License-Identifier: MIT
/* Detects and reports a disagreement among ranks that return early. */
#include <stdio.h>

#include "coll/node/early/early.h"
#include "coll/node/round.h"

/*
 * &zcoll_progress.waiting holds, from the top: the call's number, IN_RING, the
 * opcode and the root.
 */
#define ROOT_BITS 10
#define OPCODE_BITS 5
#define KIND_BITS (ROOT_BITS + OPCODE_BITS + 1)
#define IN_RING BIT(KIND_BITS - 1)

_Static_assert(ZCOLL_MAX_LOCAL_RANKS <= BIT(ROOT_BITS) &&
		       ZCOLL_NR_OPCODES <= BIT(OPCODE_BITS),
	       "a kind of call fits in its bits");

static uint64_t waiting_word(const struct zcoll_node *node)
{
	const struct zcoll_call *call = node->call;
	uint64_t word = node->calls << KIND_BITS |
			(uint64_t)call->signature.opcode << ROOT_BITS;

	if (zcoll_operations[call->signature.opcode].shape & ZCOLL_ROOTED)
		word |= (uint64_t)call->signature.root;
	return node->early_call == node->calls ? word | IN_RING : word;
}

static int differ(struct zcoll_node *node, int rank,
		  const struct zcoll_signature *theirs)
{
	char text[ZCOLL_MESSAGE_SIZE], us[32], them[32];

	snprintf(us, sizeof(us), "rank %d", node->rank);
	snprintf(them, sizeof(them), "rank %d", rank);
	if (zcoll_format_difference(&node->call->signature, us, theirs, them,
				    text, sizeof(text)))
		return zcoll_node_fail_call(node, -EBADMSG, "%s", text);
	return zcoll_node_fail_call(
		node, -EBADMSG,
		"ranks disagree on count: that of only one of %s and %s lets it return early",
		us, them);
}

int zcoll_early_disagree_before(struct zcoll_node *node, int rank)
{
	return zcoll_node_fail_call(
		node, -EBADMSG,
		"ranks %d and %d disagree on the operation or root of an earlier call that returned early",
		node->rank, rank);
}

int zcoll_early_disagree(struct zcoll_node *node, int rank,
			 const struct zcoll_ring_slot *slot)
{
	const struct zcoll_signature *ours = &node->call->signature;

	if (slot->history != node->history && node->early_call == node->calls &&
	    slot->signature.opcode == ours->opcode &&
	    slot->signature.root == ours->root)
		return zcoll_early_disagree_before(node, rank);
	return differ(node, rank, &slot->signature);
}

static int differ_in_wait(struct zcoll_node *node, int rank, uint64_t word)
{
	struct zcoll_signature theirs = node->call->signature;

	theirs.opcode = word >> ROOT_BITS & (BIT(OPCODE_BITS) - 1);
	theirs.root = (int32_t)(word & (BIT(ROOT_BITS) - 1));
	return differ(node, rank, &theirs);
}

/*
 * In any cycle of waits, some rank waits for a peer that is in the call with
 * the same number, or has finished that call. If both had begun it with a
 * round, the round would have compared their calls. So one of them began it in
 * the ring, and one of the tests below detects the disagreement.
 */
int zcoll_early_check_wait(struct zcoll_node *node, int rank,
			   zcoll_ready_fn ready)
{
	const struct zcoll_progress *progress = &node->blocks[rank]->progress;
	uint64_t ours = waiting_word(node);
	uint64_t theirs = load_relaxed(&progress->waiting);
	const struct zcoll_ring_slot *slot;

	/* The rounds that start a node do not count as a call. */
	if (!node->calls)
		return 0;
	store_relaxed(&node->mine->progress.waiting, ours);
	if (theirs != ours && theirs >> KIND_BITS == ours >> KIND_BITS &&
	    ((theirs | ours) & IN_RING))
		return differ_in_wait(node, rank, theirs);
	if (load_acquire(&progress->done) < node->calls || ready(node, rank))
		return 0;
	slot = zcoll_ring_find(node, rank);
	if (slot)
		return zcoll_early_disagree(node, rank, slot);
	return zcoll_node_fail_call(
		node, -EBADMSG,
		"ranks disagree on operation, root or count: rank %d has finished its call without giving rank %d anything",
		rank, node->rank);
}
