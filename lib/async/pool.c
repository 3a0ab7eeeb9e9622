// SPDX-License-Identifier: MIT
/* Bounded free lists, one for each power of two of bytes. */
#include <stdlib.h>

#include "base/lock.h"
#include "async/pool.h"
#include "async/request.h"
#include "async/scheduler.h"

#define SMALLEST 256
#define NR_POOLS 16
/* A pool that holds this much takes no more. So all hold 40 MiB at most. */
#define POOL_BYTES (2 * MIB)
#define FIRST_REQUESTS 32

struct spare {
	struct spare *next;
};

static struct pool {
	struct spare *first;
	size_t bytes;
} pools[NR_POOLS];

/* No other lock is taken under it. */
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t block_size(size_t bytes)
{
	return round_up_pow2(max_size(bytes, SMALLEST));
}

/* NULL if such blocks are too large to keep. */
static struct pool *pool_for(size_t bytes)
{
	if (bytes > (size_t)SMALLEST << (NR_POOLS - 1))
		return NULL;
	return &pools[__builtin_ctzll(block_size(bytes) / SMALLEST)];
}

void *zcoll_pool_get(size_t bytes)
{
	struct pool *pool = pool_for(bytes);
	struct spare *spare;

	if (!pool)
		return malloc(bytes);
	zcoll_lock(&pools_lock);
	spare = pool->first;
	if (spare) {
		pool->first = spare->next;
		pool->bytes -= block_size(bytes);
	}
	zcoll_unlock(&pools_lock);
	return spare ?: malloc(block_size(bytes));
}

void zcoll_pool_put(void *block, size_t bytes)
{
	struct pool *pool = pool_for(bytes);
	struct spare *spare = block;
	bool kept;

	zcoll_lock(&pools_lock);
	kept = pool && pool->bytes < POOL_BYTES;
	if (kept) {
		spare->next = pool->first;
		pool->first = spare;
		pool->bytes += block_size(bytes);
	}
	zcoll_unlock(&pools_lock);
	if (!kept)
		free(block);
}

static int fill(size_t bytes)
{
	void *blocks[FIRST_REQUESTS];
	size_t nr = 0;

	while (nr < FIRST_REQUESTS && (blocks[nr] = zcoll_pool_get(bytes)))
		memset(blocks[nr++], 0, bytes);
	for (size_t i = 0; i < nr; i++)
		zcoll_pool_put(blocks[i], bytes);
	return nr < FIRST_REQUESTS ? zcoll_no_memory() : 0;
}

int zcoll_pools_fill(void)
{
	return fill(sizeof(struct zcoll_request)) ?:
						    fill(sizeof(struct zcoll_op));
}

void zcoll_pools_empty(void)
{
	zcoll_lock(&pools_lock);
	for (struct pool *pool = pools; pool < pools + NR_POOLS; pool++) {
		while (pool->first) {
			struct spare *spare = pool->first;

			pool->first = spare->next;
			free(spare);
		}
		pool->bytes = 0;
	}
	zcoll_unlock(&pools_lock);
}

void zcoll_pools_before_fork(void)
{
	zcoll_lock(&pools_lock);
}

void zcoll_pools_after_fork(void)
{
	zcoll_unlock(&pools_lock);
}
