// SPDX-License-Identifier: MIT
/* Bounded free lists of requests and ops. */
#include <stdlib.h>

#include "base/lock.h"
#include "async/pool.h"
#include "async/request.h"
#include "async/scheduler.h"

#define MAX_SPARES 32

struct zcoll_pool {
	size_t size;
	size_t nr;
	void *spares[MAX_SPARES];
};

struct zcoll_pool zcoll_request_pool = { .size = sizeof(struct zcoll_request) };
struct zcoll_pool zcoll_op_pool = { .size = sizeof(struct zcoll_op) };

static struct zcoll_pool *const pools[] = { &zcoll_request_pool,
					    &zcoll_op_pool };
/* No other lock is taken under it. */
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;

void *zcoll_pool_get(struct zcoll_pool *pool)
{
	void *object;

	zcoll_lock(&pools_lock);
	object = pool->nr ? pool->spares[--pool->nr] : NULL;
	zcoll_unlock(&pools_lock);
	return object ? object : malloc(pool->size);
}

void zcoll_pool_put(struct zcoll_pool *pool, void *object)
{
	zcoll_lock(&pools_lock);
	if (pool->nr < MAX_SPARES)
		pool->spares[pool->nr++] = object;
	else
		free(object);
	zcoll_unlock(&pools_lock);
}

int zcoll_pools_fill(void)
{
	int err = 0;

	zcoll_lock(&pools_lock);
	for (size_t i = 0; i < ARRAY_SIZE(pools); i++) {
		struct zcoll_pool *pool = pools[i];

		while (!err && pool->nr < MAX_SPARES) {
			pool->spares[pool->nr] = calloc(1, pool->size);
			if (pool->spares[pool->nr])
				pool->nr++;
			else
				err = zcoll_no_memory();
		}
	}
	zcoll_unlock(&pools_lock);
	return err;
}

void zcoll_pools_empty(void)
{
	zcoll_lock(&pools_lock);
	for (size_t i = 0; i < ARRAY_SIZE(pools); i++)
		while (pools[i]->nr)
			free(pools[i]->spares[--pools[i]->nr]);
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
