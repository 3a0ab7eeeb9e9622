// SPDX-License-Identifier: MIT
/*
 * Receive buffers, and arrays of spare ones. An entry of such an array is NULL or
 * a buffer, and is changed atomically, so it needs no lock and is valid in a
 * forked child. Taking from the top and filling from the bottom reuses the warmest
 * buffer.
 */
#include <stdlib.h>

#include "transport/net/connection.h"

/* Of the largest size. */
static void *spare_rx[ZCOLL_MAX_SPARES];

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

void zcoll_rx_spares_free(void)
{
	void *buffer;

	while ((buffer = zcoll_spare_take(spare_rx)))
		free(buffer);
}

struct zcoll_rx_buffer *zcoll_rx_buffer_new(size_t bytes)
{
	bool large = bytes >= ZCOLL_LARGE_BYTES;
	size_t room = large ? ZCOLL_MAX_FRAME_BYTES :
			      round_up(bytes, CACHE_LINE);
	struct zcoll_rx_buffer *rx = large ? zcoll_spare_take(spare_rx) : NULL;

	if (!rx)
		rx = aligned_alloc(CACHE_LINE, sizeof(*rx) + room);
	if (rx)
		rx->room = room;
	return rx;
}

void zcoll_rx_buffer_free(struct zcoll_rx_buffer *rx)
{
	if (rx && (rx->room != ZCOLL_MAX_FRAME_BYTES ||
		   !zcoll_spare_put(spare_rx, rx)))
		free(rx);
}
