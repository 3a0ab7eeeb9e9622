/* SPDX-License-Identifier: GPL-2.0-only */
/* The interface of dma/: copies between regions, by DMA engine or by CPU. */
#ifndef ZCOLL_DMA_H
#define ZCOLL_DMA_H

#include "ring.h"

/**
 * struct zcoll_vchan_info - a context's use of a channel, for monitors
 * @name: The channel's name
 * @node: The channel's NUMA node
 * @stalled: The channel has stopped completing descriptors
 * @bytes: Bytes that it has copied for this context
 */
struct zcoll_vchan_info {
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
/*
 * Describes the vchan at @index, or returns false if there is none. The caller
 * holds zcoll_registry_lock, which keeps @info valid.
 */
bool zcoll_dma_get_info(struct zcoll_context *ctx, unsigned long index,
			struct zcoll_vchan_info *info);
/* Called after the ring has stopped. Its copies may still be in flight. */
void zcoll_dma_leave(struct zcoll_context *ctx);
void zcoll_dma_exit(void);

#endif /* ZCOLL_DMA_H */
