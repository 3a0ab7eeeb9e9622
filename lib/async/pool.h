/* SPDX-License-Identifier: MIT */
/*
 * Spare memory for requests, ops and the arguments of calls, so that a warm call
 * allocates nothing, however many are in flight.
 */
#ifndef ZCOLL_ASYNC_POOL_H
#define ZCOLL_ASYNC_POOL_H

#include "base/util.h"

/* Returns NULL if there is no memory. It is not cleared. */
void *zcoll_pool_get(size_t bytes);

/* @bytes are those of the zcoll_pool_get(). */
void zcoll_pool_put(void *block, size_t bytes);

/* Provides for the first requests. */
int zcoll_pools_fill(void);
void zcoll_pools_empty(void);

void zcoll_pools_before_fork(void);
void zcoll_pools_after_fork(void);

#endif /* ZCOLL_ASYNC_POOL_H */
