/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies between regions, by engine or by CPU. */
#ifndef ZCOLL_DMA_H
#define ZCOLL_DMA_H

#include "ring.h"

/* copy.c */
const struct zcoll_request_ops *zcoll_copy_ops(void);

/* dma.c */

/* Adds the feature bit, and counts the channels without taking any. */
void zcoll_dma_query(struct zcoll_context *ctx, struct zcoll_query *query);
/* The ring has stopped; its copies may still be in flight. */
void zcoll_dma_leave(struct zcoll_context *ctx);
void zcoll_dma_exit(void);

static inline int zcoll_dma_init(void)
{
	return 0;
}

#endif /* ZCOLL_DMA_H */
