/* SPDX-License-Identifier: MIT */
/*
 * What early.c does, inline, for the commonest calls: a broadcast, scatter, gather or
 * reduce of small, flat buffers whose ranks all agree. Peers cannot tell the two
 * apart. Whatever is late, long or different goes to the general code.
 */
#ifndef ZCOLL_COLL_NODE_EARLY_FAST_PATH_H
#define ZCOLL_COLL_NODE_EARLY_FAST_PATH_H

#include "coll/node/early/early.h"
#include "coll/node/fast_path.h"

/* Runs a call that has begun, and of which nothing has been posted or taken. */
static __attribute__((cold, noinline)) int
zcoll_fast_early_resume(struct zcoll_node *node, struct zcoll_fast_call fast)
{
	const struct zcoll_call call = {
		.signature = { .count = fast.count,
			       .root = fast.root,
			       .opcode = fast.opcode,
			       .type = fast.type,
			       .reduction = fast.reduction },
		.shape = zcoll_operations[fast.opcode].shape,
		.block = fast.block,
		.in = zcoll_flat(fast.in, fast.in_len),
		.out = zcoll_flat(fast.out, fast.out_len),
		.reduce = fast.reduce,
		.options.timeout_ns = node->settings.timeout_ns,
	};
	int err = zcoll_early_resume(node, &call);

	node->call = NULL;
	return err;
}

/* Posts our input, but for our own block of a scatter. False if that must wait. */
static ALWAYS_INLINE bool zcoll_fast_give(struct zcoll_node *node,
					  const struct zcoll_fast_call *call)
{
	bool scatters = call->opcode == ZCOLL_OP_SCATTER;
	size_t before = scatters ? node->rank * call->block : 0;
	size_t bytes = call->in_len - (scatters ? call->block : 0);
	uint64_t kind = zcoll_fast_kind(call);
	char *payload;
	struct zcoll_ring_slot *slot =
		zcoll_ring_try_reserve(node, bytes, &payload);

	if (unlikely(!slot))
		return false;
	zcoll_fast_copy(payload, call->in, before);
	zcoll_fast_copy(payload + before,
			call->in + call->in_len - (bytes - before),
			bytes - before);
	slot->signature.count = call->count;
	memcpy((char *)&slot->signature + 8, &kind, sizeof(kind));
	slot->history = node->history;
	slot->large = false;
	store_release(&slot->stamp, zcoll_ring_stamp(node, node->rank));
	zcoll_ring_reclaim_ahead(node, slot);
	return true;
}

/* The payload of @rank, if it comes soon and is what we expect; else NULL. */
static ALWAYS_INLINE const char *
zcoll_fast_payload(const struct zcoll_node *node,
		   const struct zcoll_fast_call *call, int rank)
{
	const struct zcoll_ring_slot *slot = zcoll_ring_poll(
		node, rank,
		call->opcode == ZCOLL_OP_SCATTER && node->size > 2 ?
			0 :
			call->block);
	uint64_t kind;

	if (unlikely(!slot))
		return NULL;
	memcpy(&kind, (const char *)&slot->signature + 8, sizeof(kind));
	if (unlikely(slot->signature.count != call->count ||
		     kind != zcoll_fast_kind(call) ||
		     slot->history != node->history || slot->large))
		return NULL;
	return zcoll_ring_payload(node, rank, slot);
}

static ALWAYS_INLINE void zcoll_fast_move(char *to, const char *from,
					  size_t len)
{
	if (to != from)
		zcoll_fast_copy(to, from, len);
}

static ALWAYS_INLINE bool
zcoll_fast_from_root(struct zcoll_node *node,
		     const struct zcoll_fast_call *call)
{
	size_t stride = call->opcode == ZCOLL_OP_SCATTER ? call->block : 0;
	int rank = node->rank, root = call->root;
	const char *payload;

	if (rank == root) {
		if (!zcoll_fast_give(node, call))
			return false;
		zcoll_early_wake(node, 0, node->size);
		zcoll_fast_move(call->out, call->in + rank * stride,
				call->block);
		store_release(&node->mine->progress.done, node->calls);
		return true;
	}
	payload = zcoll_fast_payload(node, call, root);
	if (!payload)
		return false;
	zcoll_fast_copy(call->out, payload + (rank - (rank > root)) * stride,
			call->block);
	zcoll_node_count(node, root, ZCOLL_PATH_SHM, call->block);
	store_release(&node->mine->progress.done, node->calls);
	zcoll_early_wake(node, root, root + 1);
	return true;
}

static ALWAYS_INLINE bool zcoll_fast_to_root(struct zcoll_node *node,
					     const struct zcoll_fast_call *call)
{
	const struct zcoll_inputs inputs = { .data = node->data,
					     .nr = node->size };

	if (node->rank != call->root) {
		if (!zcoll_fast_give(node, call))
			return false;
		store_release(&node->mine->progress.done, node->calls);
		zcoll_early_wake(node, call->root, call->root + 1);
		return true;
	}
	for_each_peer(rank, node) {
		node->data[rank] = zcoll_fast_payload(node, call, rank);
		if (!node->data[rank])
			return false;
	}
	node->data[node->rank] = call->in;
	if (call->opcode == ZCOLL_OP_REDUCE)
		call->reduce(call->out, &inputs, call->count);
	else
		for (int rank = 0; rank < node->size; rank++)
			zcoll_fast_move(call->out + rank * call->block,
					node->data[rank], call->block);
	for_each_peer(rank, node)
		zcoll_node_count(node, rank, ZCOLL_PATH_SHM, call->block);
	store_release(&node->mine->progress.done, node->calls);
	zcoll_early_wake(node, 0, node->size);
	return true;
}

/* As zcoll_fast_run(), on two or more ranks under ZCOLL_RETURN_EARLY. */
static ALWAYS_INLINE int
zcoll_fast_early_run(struct zcoll_node *node,
		     const struct zcoll_fast_call *call)
{
	if (unlikely(load_relaxed(&node->mine->state.error)))
		return zcoll_node_error(node);
	zcoll_record_call(node, call->opcode,
			  max_size(call->in_len, call->out_len));
	zcoll_counter_add(&node->calls, 1);
	zcoll_early_begin(node, call->opcode, call->root);
	if (likely(zcoll_operations[call->opcode].shape & ZCOLL_ROOT_GIVES ?
			   zcoll_fast_from_root(node, call) :
			   zcoll_fast_to_root(node, call)))
		return 0;
	return zcoll_fast_early_resume(node, *call);
}

#endif /* ZCOLL_COLL_NODE_EARLY_FAST_PATH_H */
