/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies between regions, by engine or by CPU. */
#ifndef ZCOLL_DMA_H
#define ZCOLL_DMA_H

#include "ring.h"

/**
 * struct zcoll_lane_view - a context's use of a channel, for monitors
 * @name: The channel's
 * @node: Its NUMA node
 * @stalled: It has stopped answering
 * @bytes: What it has copied for this context
 */
struct zcoll_lane_view {
	const char *name;
	int node;
	bool stalled;
	u64 bytes;
};

/* copy.c */
const struct zcoll_request_ops *zcoll_copy_ops(void);
int zcoll_copy_init(void);
void zcoll_copy_exit(void);

/* pool.c */

/* Adds the feature bit, and counts the channels without taking any. */
void zcoll_dma_query(struct zcoll_context *ctx, struct zcoll_query *query);
/* Under the registry's lock, which keeps @view valid. False past the last. */
bool zcoll_dma_view(struct zcoll_context *ctx, unsigned long index,
		    struct zcoll_lane_view *view);
/* The ring has stopped; its copies may still be in flight. */
void zcoll_dma_leave(struct zcoll_context *ctx);
void zcoll_dma_exit(void);

#endif /* ZCOLL_DMA_H */
