/* SPDX-License-Identifier: MIT */
/* Steering the test DMA provider, by the conventions of ../kmod/util.h. */
#ifndef SELFTESTS_HARNESS_KMOD_PROVIDER_H
#define SELFTESTS_HARNESS_KMOD_PROVIDER_H

#include "scene.h"

#define STALL_LIMIT "/sys/module/zcoll/parameters/dma_stall_ms"
#define CHANNELS 4
/* Descriptors in flight on a channel: of one context, and of all. */
#define CONTEXT_DEPTH 16
#define CHANNEL_DEPTH 64
/* What one context has pending on a stopped engine, and a copy of twice that. */
#define HELD ((long long)CHANNELS * CONTEXT_DEPTH)
#define LONG_COPY (2 * HELD * PAGE)

void provider_set(const char *parameter, size_t value);
long long provider_counter(const char *name);
bool provider_reaches(const char *name, long long value);
/* Back to its defaults, but for one descriptor a page, whatever the memory. */
void provider_reset(void);
/* Restores its defaults. True if no limit was broken, and all falls idle. */
bool provider_idle(void);
/* Stops the engine, and submits @sqe, which is as long as LONG_COPY. */
void provider_hold(const struct queue *queue, struct zcoll_sqe sqe);

#endif /* SELFTESTS_HARNESS_KMOD_PROVIDER_H */
