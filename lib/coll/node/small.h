/* SPDX-License-Identifier: MIT */
/*
 * The entry to a node's collectives, and where a small input lies in its slot.
 */
#ifndef ZCOLL_COLL_NODE_SMALL_H
#define ZCOLL_COLL_NODE_SMALL_H

#include "core/node.h"

/*
 * The length of a giver's input. All ranks that agree on the call get the same.
 */
static inline size_t zcoll_input_bytes(const struct zcoll_node *node,
				       const struct zcoll_call *call)
{
	return call->block * (call->shape & ZCOLL_IN_BLOCKS ? node->size : 1);
}

static inline size_t zcoll_small_offset(size_t input_bytes)
{
	return input_bytes <= ZCOLL_INLINE_BYTES ?
		       offsetof(struct zcoll_slot, tiny) :
		       offsetof(struct zcoll_slot, small);
}

/* Runs any collective. fast_path.h has the common case inline. */
int zcoll_node_run(struct zcoll_node *node, const struct zcoll_call *call);

/*
 * Runs @call in rounds, so that no rank returns early, and does not count it. The
 * node has not failed.
 */
int zcoll_node_run_rounds(struct zcoll_node *node,
			  const struct zcoll_call *call);

#endif /* ZCOLL_COLL_NODE_SMALL_H */
