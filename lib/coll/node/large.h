/* SPDX-License-Identifier: MIT */
/* Calls that are too large for the slots of a round. */
#ifndef ZCOLL_COLL_NODE_LARGE_H
#define ZCOLL_COLL_NODE_LARGE_H

#include "core/node.h"

/*
 * How we may export the input of @call, whose longest block for another rank
 * has @longest bytes. @apart says that the reader may not be running while we
 * are.
 */
struct zcoll_policy zcoll_large_policy(const struct zcoll_node *node,
				       const struct zcoll_call *call,
				       size_t longest, bool apart);

int zcoll_node_run_large(struct zcoll_node *node,
			 const struct zcoll_call *call);

#endif /* ZCOLL_COLL_NODE_LARGE_H */
