// SPDX-License-Identifier: MIT
/*
 * The memory of the network's data path: a slab, with a few spare blocks of each
 * class in front of it, so that only a burst takes its lock.
 *
 * An entry of an array of spares is NULL or a buffer, and is changed atomically.
 * Taking from the top and filling from the bottom reuses the warmest buffer.
 */
#include "base/ds/slab.h"
#include "base/lock.h"
#include "transport/net/connection.h"

/* Nothing is taken under @lock. */
static struct pool {
	void *spares[ZCOLL_SLAB_CLASSES][ZCOLL_MAX_SPARES];
	pthread_mutex_t lock;
	struct zcoll_slab slab;
} pool = { .lock = PTHREAD_MUTEX_INITIALIZER };

void *zcoll_spare_take(void **spares)
{
	void *buffer = NULL;

	for (int i = ZCOLL_MAX_SPARES - 1; i >= 0 && !buffer; i--)
		if (load_relaxed(&spares[i]))
			buffer = __atomic_exchange_n(&spares[i], NULL,
						     __ATOMIC_ACQUIRE);
	return buffer;
}

bool zcoll_spare_put(void **spares, void *buffer)
{
	for (int i = 0; i < ZCOLL_MAX_SPARES; i++) {
		void *old = load_relaxed(&spares[i]);

		if (!old && __atomic_compare_exchange_n(
				    &spares[i], &old, buffer, false,
				    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
			return true;
	}
	return false;
}

void *zcoll_net_alloc(size_t bytes)
{
	unsigned int size_class = zcoll_slab_class(bytes);
	void *block;

	if (size_class >= ZCOLL_SLAB_CLASSES)
		return NULL;
	block = zcoll_spare_take(pool.spares[size_class]);
	if (!block) {
		zcoll_lock(&pool.lock);
		block = zcoll_slab_alloc(&pool.slab, size_class);
		zcoll_unlock(&pool.lock);
	}
	return block;
}

void zcoll_net_free(void *block, size_t bytes)
{
	unsigned int size_class = zcoll_slab_class(bytes);

	if (!block || zcoll_spare_put(pool.spares[size_class], block))
		return;
	zcoll_lock(&pool.lock);
	zcoll_slab_free(&pool.slab, block, size_class);
	zcoll_unlock(&pool.lock);
}

void zcoll_net_pool_reset(bool in_child)
{
	void *block;

	if (in_child) {
		pool = (struct pool){ .lock = PTHREAD_MUTEX_INITIALIZER };
		return;
	}
	for (unsigned int i = 0; i < ZCOLL_SLAB_CLASSES; i++)
		while ((block = zcoll_spare_take(pool.spares[i])))
			zcoll_slab_free(&pool.slab, block, i);
	zcoll_slab_destroy(&pool.slab);
}

struct zcoll_rx_buffer *zcoll_rx_buffer_new(size_t bytes)
{
	struct zcoll_rx_buffer *rx = zcoll_net_alloc(sizeof(*rx) + bytes);

	if (rx)
		rx->room = bytes;
	return rx;
}

void zcoll_rx_buffer_free(struct zcoll_rx_buffer *rx)
{
	if (rx)
		zcoll_net_free(rx, sizeof(*rx) + rx->room);
}
