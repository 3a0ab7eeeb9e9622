/* SPDX-License-Identifier: MIT */
/* Calls that are too large for the slots of a round. */
#ifndef ZCOLL_COLL_NODE_LARGE_H
#define ZCOLL_COLL_NODE_LARGE_H

#include "core/node.h"

int zcoll_node_run_large(struct zcoll_node *node,
			 const struct zcoll_call *call);

#endif /* ZCOLL_COLL_NODE_LARGE_H */
