/* SPDX-License-Identifier: MIT */
/* The blocks of a large call that come by path dma, as one DMA batch. */
#ifndef ZCOLL_COLL_NODE_STAGING_DMA_H
#define ZCOLL_COLL_NODE_STAGING_DMA_H

#include "core/node.h"

/*
 * Once the ranks agree: starts the blocks that can and should come by dma, and
 * sets @by_dma to their givers. Returns whether there are any. The call must
 * have a closing round, unless this rank is alone.
 */
bool zcoll_node_dma_start(struct zcoll_node *node,
			  struct zcoll_rank_set *by_dma);

/*
 * Ends the batch. @err is the call's result so far, and the new result is
 * returned. Either way, no engine writes to our output any more. On success the
 * blocks of @by_dma have arrived, copied by the CPU if the engine failed.
 */
int zcoll_node_dma_finish(struct zcoll_node *node,
			  const struct zcoll_rank_set *by_dma, int err);

#endif /* ZCOLL_COLL_NODE_STAGING_DMA_H */
