/* SPDX-License-Identifier: MIT */
/*
 * The round of small.c for the commonest calls: flat buffers, one of our
 * kernels, no options, and a node that is not in tree mode. Peers cannot tell
 * the two apart. The code is inline and takes the address of nothing, so each
 * entry point keeps only the code for its own shape, and the arguments stay in
 * registers.
 */
#ifndef ZCOLL_COLL_NODE_FAST_PATH_H
#define ZCOLL_COLL_NODE_FAST_PATH_H

#include "core/recorder.h"
#include "coll/node/round.h"
#include "coll/node/small.h"

/*
 * For longer blocks, a prefetch would take cache lines from a rank that is
 * still writing them.
 */
#define ZCOLL_EARLY_BYTES 512

/**
 * struct zcoll_fast_call - a checked call
 * @opcode: a compile-time constant
 * @count: elements in a block
 * @reduction: 0 if the operation has none
 * @root: 0 if the operation has none
 * @block: bytes in @count elements
 * @in: does not overlap @out, except that our own block may be in place
 * @in_len: 0 on a rank that gives nothing
 * @out_len: 0 on a rank that takes nothing
 * @reduce: the kernel, if the operation reduces
 */
struct zcoll_fast_call {
	enum zcoll_opcode opcode;
	size_t count;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	int root;
	size_t block;
	const char *in;
	size_t in_len;
	char *out;
	size_t out_len;
	zcoll_reduce_fn reduce;
};

/* In small.c: finishes a round in which a peer is late, or disagrees. */
__attribute__((cold)) int zcoll_fast_finish_round(struct zcoll_node *node);

/* Two overlapping moves cover any length, without a call to memcpy(). */
static ALWAYS_INLINE void zcoll_fast_copy(char *to, const char *from,
					  size_t len)
{
	if (len > ZCOLL_INLINE_BYTES) {
		memcpy(to, from, len);
	} else if (len >= 16) {
		memcpy(to, from, 16);
		memcpy(to + len - 16, from + len - 16, 16);
	} else if (len >= 8) {
		memcpy(to, from, 8);
		memcpy(to + len - 8, from + len - 8, 8);
	} else if (len >= 4) {
		memcpy(to, from, 4);
		memcpy(to + len - 4, from + len - 4, 4);
	} else if (len) {
		to[0] = from[0];
		to[len / 2] = from[len / 2];
		to[len - 1] = from[len - 1];
	}
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ &&
		       offsetof(struct zcoll_signature, root) == 8 &&
		       offsetof(struct zcoll_signature, opcode) == 12 &&
		       offsetof(struct zcoll_signature, type) == 13 &&
		       offsetof(struct zcoll_signature, reduction) == 14 &&
		       sizeof(struct zcoll_signature) == 16,
	       "zcoll_fast_kind() is what follows the count in a signature");

/*
 * The second half of the signature, built in a register. Storing the fields and
 * then loading them as one word would stall.
 */
static ALWAYS_INLINE uint64_t zcoll_fast_kind(const struct zcoll_fast_call *call)
{
	return (uint32_t)call->root | (uint64_t)call->opcode << 32 |
	       (uint64_t)call->type << 40 | (uint64_t)call->reduction << 48;
}

static ALWAYS_INLINE void zcoll_fast_propose(struct zcoll_node *node,
					     const struct zcoll_fast_call *call,
					     size_t offset)
{
	struct zcoll_slot *slot = zcoll_next_slot(node);
	uint64_t kind = zcoll_fast_kind(call);

	zcoll_fast_copy((char *)slot + offset, call->in, call->in_len);
	slot->history = node->history;
	slot->signature.count = call->count;
	memcpy((char *)&slot->signature + 8, &kind, sizeof(kind));
	zcoll_round_post(node);
}

/*
 * With two ranks, the peer's block at @offset is prefetched while its step is
 * polled, which saves a round trip between the caches. Prefetches are only
 * hints: the block is read after the acquire.
 */
static ALWAYS_INLINE bool zcoll_fast_poll(const struct zcoll_node *node,
					  const struct zcoll_fast_call *call,
					  size_t offset)
{
	const struct zcoll_slot *slot;
	const char *first, *end;

	if (call->block <= ZCOLL_INLINE_BYTES / 2 ||
	    call->block > ZCOLL_EARLY_BYTES || !call->out_len ||
	    node->size != 2 ||
	    ((zcoll_operations[call->opcode].shape & ZCOLL_ROOT_GIVES) &&
	     call->root == node->rank))
		return zcoll_round_poll(node);
	slot = zcoll_slot_of(node, !node->rank);
	first = (const char *)slot + round_down(offset, CACHE_LINE);
	end = (const char *)slot + offset + call->block;
	for (unsigned int spins = node->spins;
	     load_acquire(&slot->step) != node->step; spins--) {
		if (unlikely(!spins))
			return false;
		for (const char *line = first; line < end; line += CACHE_LINE)
			__builtin_prefetch(line);
	}
	return true;
}

/*
 * Nobody reads our next slot any more, so prefetch its lines for writing before
 * the next call.
 */
static ALWAYS_INLINE void zcoll_fast_reclaim(struct zcoll_node *node,
					     const struct zcoll_fast_call *call)
{
	const char *lines = zcoll_next_slot(node)->small;

	if (call->block <= ZCOLL_EARLY_BYTES)
		return;
	for (size_t at = 0; at < call->in_len; at += CACHE_LINE)
		prefetch_for_write(lines + at);
}

static ALWAYS_INLINE bool zcoll_fast_agreed(const struct zcoll_node *node,
					    const struct zcoll_fast_call *call)
{
	for_each_peer(rank, node) {
		const struct zcoll_slot *slot = zcoll_slot_of(node, rank);
		const struct zcoll_signature *theirs = &slot->signature;
		uint64_t kind;

		memcpy(&kind, (const char *)theirs + 8, sizeof(kind));
		if (unlikely(theirs->count != call->count ||
			     kind != zcoll_fast_kind(call) ||
			     zcoll_history_differs(node, slot->history)))
			return false;
	}
	return true;
}

/* @own is where our block lies in each input, and @offset that in each slot. */
static ALWAYS_INLINE void zcoll_fast_reduce(struct zcoll_node *node,
					    const struct zcoll_fast_call *call,
					    size_t own, size_t offset)
{
	const struct zcoll_inputs inputs = { .data = node->data,
					     .nr = node->size };

	for_each_peer(rank, node) {
		node->data[rank] =
			(const char *)zcoll_slot_of(node, rank) + offset;
		zcoll_node_count(node, rank, ZCOLL_PATH_SHM, call->block);
	}
	node->data[node->rank] = call->in + own;
	call->reduce(call->out, &inputs, call->count);
}

static ALWAYS_INLINE void zcoll_fast_collect(struct zcoll_node *node,
					     const struct zcoll_fast_call *call,
					     size_t own, size_t offset)
{
	bool lone = zcoll_operations[call->opcode].shape & ZCOLL_ROOT_GIVES;
	int end = lone ? call->root + 1 : node->size;
	char *to = call->out;

	for (int rank = lone ? call->root : 0; rank < end; rank++) {
		const char *from;

		if (rank == node->rank) {
			from = call->in + own;
		} else {
			from = (const char *)zcoll_slot_of(node, rank) + offset;
			zcoll_node_count(node, rank, ZCOLL_PATH_SHM,
					 call->block);
		}
		if (to != from)
			zcoll_fast_copy(to, from, call->block);
		to += call->block;
	}
}

/* The caller has the turn. This also does zcoll_record_begin(). */
static ALWAYS_INLINE int zcoll_fast_run(struct zcoll_node *node,
					const struct zcoll_fast_call *call)
{
	unsigned int shape = zcoll_operations[call->opcode].shape;
	bool blocks = shape & ZCOLL_IN_BLOCKS;
	size_t own = blocks ? node->rank * call->block : 0;
	size_t offset =
		zcoll_small_offset(call->block * (blocks ? node->size : 1));

	if (unlikely(load_relaxed(&node->mine->state.error)))
		return zcoll_node_error(node);
	zcoll_fast_propose(node, call, offset);
	/* This costs no time here, while our slot travels to the peers. */
	zcoll_record_call(node, call->opcode,
			  max_size(call->in_len, call->out_len));
	zcoll_counter_add(&node->calls, 1);
	if (unlikely(!zcoll_fast_poll(node, call, offset + own) ||
		     !zcoll_fast_agreed(node, call))) {
		int err = zcoll_fast_finish_round(node);

		if (err)
			return err;
	}
	zcoll_fast_reclaim(node, call);
	if (call->out_len && (shape & ZCOLL_REDUCES))
		zcoll_fast_reduce(node, call, own, offset + own);
	else if (call->out_len)
		zcoll_fast_collect(node, call, own, offset + own);
	zcoll_round_wake(node);
	return 0;
}

#endif /* ZCOLL_COLL_NODE_FAST_PATH_H */
