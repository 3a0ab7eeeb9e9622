/* SPDX-License-Identifier: MIT */
/* The blocks of a large call that come by path dma, as one haul. */
#ifndef ZCOLL_NODE_ENGINE_H
#define ZCOLL_NODE_ENGINE_H

#include "node/node.h"

/*
 * Once the ranks agree: starts the blocks that can and should come by dma, and
 * sets @hauled to their givers. Returns whether there are any. The call must
 * have a closing round, unless this rank is alone.
 */
bool zcoll_engine_start(struct zcoll_node *node, struct zcoll_rank_set *hauled);

/*
 * Ends the haul of a call that has come to @err so far, and returns what it has
 * come to then. Either way no engine writes to our output any more. Without an
 * error, the blocks of @hauled are there, by the CPU if need be.
 */
int zcoll_engine_finish(struct zcoll_node *node,
			const struct zcoll_rank_set *hauled, int err);

#endif /* ZCOLL_NODE_ENGINE_H */
