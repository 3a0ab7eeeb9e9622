/* SPDX-License-Identifier: MIT */
/*
 * Calls whose inputs travel in the slots: one round in all. Inline, so that each
 * entry point keeps only the code for its own shape. This is for plain calls;
 * small.c runs the same round for the others.
 */
#ifndef ZCOLL_NODE_SMALL_H
#define ZCOLL_NODE_SMALL_H

#include "node/recorder.h"
#include "node/round.h"

/* The same on all ranks that agree on the signature. */
static inline size_t zcoll_input_bytes(const struct zcoll_node *node,
				       const struct zcoll_call *call)
{
	return call->block * (call->shape & ZCOLL_IN_BLOCKS ? node->size : 1);
}

/* Where in a slot the input goes. */
static inline size_t zcoll_small_offset(const struct zcoll_node *node,
					const struct zcoll_call *call)
{
	return zcoll_input_bytes(node, call) <= ZCOLL_INLINE_BYTES ?
		       offsetof(struct zcoll_slot, tiny) :
		       offsetof(struct zcoll_slot, small);
}

/* Two overlapping moves cover any length, without a call to memcpy(). */
static ALWAYS_INLINE void zcoll_copy_small(char *to, const char *from,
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

static ALWAYS_INLINE void zcoll_small_reduce(struct zcoll_node *node,
					     const struct zcoll_call *call,
					     size_t offset)
{
	const struct zcoll_inputs inputs = {
		.data = node->data,
		.scales = node->scales,
		.nr = node->size,
	};

	for_each_peer(rank, node) {
		const struct zcoll_slot *slot = zcoll_slot_of(node, rank);

		node->data[rank] = (const char *)slot + offset;
		node->scales[rank] = slot->scale;
	}
	zcoll_tally(&node->bytes[ZCOLL_PATH_SHM],
		    (inputs.nr - 1) * call->block);
	node->data[node->rank] =
		call->in.ptr + zcoll_in_offset(call, node->rank);
	node->scales[node->rank] = call->scale;
	call->reduce(call->out.ptr, &inputs, call->signature.count);
}

static ALWAYS_INLINE void zcoll_small_collect(struct zcoll_node *node,
					      const struct zcoll_call *call,
					      size_t offset)
{
	for (int rank = 0; rank < node->size; rank++) {
		char *to = call->out.ptr + zcoll_out_offset(call, rank);
		const char *from;

		if (!zcoll_gives(call, rank))
			continue;
		if (rank == node->rank) {
			from = call->in.ptr + zcoll_in_offset(call, rank);
		} else {
			from = (const char *)zcoll_slot_of(node, rank) + offset;
			zcoll_tally(&node->bytes[ZCOLL_PATH_SHM], call->block);
		}
		if (to != from)
			zcoll_copy_small(to, from, call->block);
	}
}

static ALWAYS_INLINE void zcoll_node_count(struct zcoll_node *node,
					   const struct zcoll_call *call,
					   bool record)
{
	if (record)
		zcoll_record_begin(node, call);
	zcoll_tally(&node->calls, 1);
}

static ALWAYS_INLINE int zcoll_node_run_small(struct zcoll_node *node,
					      const struct zcoll_call *call,
					      bool record)
{
	size_t offset = zcoll_small_offset(node, call);
	int err;

	zcoll_copy_small((char *)zcoll_next_slot(node) + offset, call->in.ptr,
			 call->in.len);
	zcoll_round_propose(node, call);
	/* Free of charge while the slots travel. */
	zcoll_node_count(node, call, record);
	err = zcoll_round_verdict(node, call);
	if (unlikely(err))
		return err;
	offset += zcoll_in_offset(call, node->rank);
	if (call->out.len && (call->shape & ZCOLL_REDUCES))
		zcoll_small_reduce(node, call, offset);
	else if (call->out.len)
		zcoll_small_collect(node, call, offset);
	zcoll_round_wake(node);
	return 0;
}

/* With @record, this does zcoll_record_begin() for the caller. */
static ALWAYS_INLINE int zcoll_node_run_plain(struct zcoll_node *node,
					      const struct zcoll_call *call,
					      bool record)
{
	bool small = zcoll_input_bytes(node, call) <= ZCOLL_SMALL_BYTES;

	if (unlikely(load_relaxed(&node->mine->state.error)))
		return zcoll_node_error(node);
	if (small && likely(!node->wide))
		return zcoll_node_run_small(node, call, record);
	zcoll_node_count(node, call, record);
	return small ? zcoll_node_run_slots(node, call) :
		       zcoll_node_run_large(node, call);
}

#endif /* ZCOLL_NODE_SMALL_H */
