/* SPDX-License-Identifier: MIT */
/* The blocks of an uneven call, which givers publish and takers check. */
#ifndef ZCOLL_COLL_NODE_TABLE_H
#define ZCOLL_COLL_NODE_TABLE_H

#include "core/node.h"

/* Must precede the call's first round. */
void zcoll_table_publish(struct zcoll_node *node,
			 const struct zcoll_call *call);

/*
 * After that round: fails the node unless each giver has the length we expect.
 */
int zcoll_table_check(struct zcoll_node *node, const struct zcoll_call *call);

static inline const struct zcoll_table *
zcoll_table_of(const struct zcoll_node *node, int rank)
{
	return &node->blocks[rank]->table;
}

/* Where our block starts in the input of @giver, in a call of any shape. */
static inline size_t zcoll_given_offset(const struct zcoll_node *node,
					const struct zcoll_call *call,
					int giver)
{
	if ((call->shape & ZCOLL_UNEVEN) && (call->shape & ZCOLL_IN_BLOCKS))
		return zcoll_table_of(node, giver)->bounds[node->rank];
	return zcoll_in_offset(call, node->rank);
}

#endif /* ZCOLL_COLL_NODE_TABLE_H */
