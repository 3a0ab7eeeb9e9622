/* SPDX-License-Identifier: MIT */
/*
 * Spare requests and ops, so that after warm-up a non-blocking call allocates
 * nothing.
 */
#ifndef ZCOLL_ASYNC_POOL_H
#define ZCOLL_ASYNC_POOL_H

#include "base/util.h"

struct zcoll_pool;

extern struct zcoll_pool zcoll_request_pool, zcoll_op_pool;

/* The memory is not cleared. */
void *zcoll_pool_get(struct zcoll_pool *pool);
void zcoll_pool_put(struct zcoll_pool *pool, void *object);

int zcoll_pools_fill(void);
void zcoll_pools_empty(void);

void zcoll_pools_before_fork(void);
void zcoll_pools_after_fork(void);

#endif /* ZCOLL_ASYNC_POOL_H */
