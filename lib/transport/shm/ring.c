// SPDX-License-Identifier: MIT
/* A ring of packets in shared memory. ring.h describes its layout. */
#include <unistd.h>

#include "transport/shm/ring.h"

#define MAX_PAYLOAD (32 * KIB)
/* A longer payload starts on a cache line of its own, which is faster to copy. */
#define MAX_PACKED (256 - sizeof(struct frame))

struct frame {
	uint64_t stamp;
	struct zcoll_packet packet;
};

_Static_assert(sizeof(struct frame) == CACHE_LINE / 2, "half is for payload");

static struct frame *frame_at(const struct zcoll_ring *ring, uint64_t position)
{
	return (struct frame *)(ring->start + (position & (ring->size - 1)));
}

static uint64_t stamp_of(uint64_t position)
{
	return position + 1;
}

static size_t payload_offset(size_t payload)
{
	return payload <= MAX_PACKED ? sizeof(struct frame) : CACHE_LINE;
}

static size_t frame_bytes(size_t payload)
{
	return round_up(payload_offset(payload) + payload, CACHE_LINE);
}

size_t zcoll_ring_max_payload(size_t size)
{
	return min_size(size / 4, MAX_PAYLOAD);
}

size_t zcoll_ring_bytes(size_t size)
{
	return size + frame_bytes(zcoll_ring_max_payload(size)) - CACHE_LINE;
}

void zcoll_ring_format(struct zcoll_ring *ring, void *start)
{
	ring->start = start;
	frame_at(ring, 0)->stamp = 0;
}

void zcoll_ring_touch(const struct zcoll_ring *ring, bool writer)
{
	for (size_t offset = 0; offset < zcoll_ring_bytes(ring->size);
	     offset += getpagesize()) {
		char byte = load_relaxed(ring->start + offset);

		if (writer)
			store_relaxed(ring->start + offset, byte);
	}
}

bool zcoll_ring_has_room(const struct zcoll_ring *ring, uint64_t tail,
			 size_t payload)
{
	return ring->position + frame_bytes(payload) - tail <= ring->size;
}

void zcoll_ring_put(struct zcoll_ring *ring, const struct zcoll_packet *packet,
		    const struct zcoll_buf *buf, size_t offset,
		    zcoll_copy_fn copy)
{
	uint64_t end = ring->position + frame_bytes(packet->bytes);
	struct frame *frame = frame_at(ring, ring->position);
	struct frame *next = frame_at(ring, end);
	const struct zcoll_buf payload = zcoll_flat(
		(char *)frame + payload_offset(packet->bytes), packet->bytes);

	__builtin_prefetch(next);
	zcoll_buf_copy(&payload, 0, buf, offset, payload.len, copy);
	/*
	 * The reader looks at @next after this frame, and old payload there may
	 * happen to equal the stamp that it expects. If the ring is full, @next
	 * is an unread frame, whose stamp is older, so it is left alone.
	 */
	if (unlikely(next->stamp == stamp_of(end)))
		store_relaxed(&next->stamp, 0);
	frame->packet = *packet;
	/* Pairs with the load in zcoll_ring_peek(). */
	store_release(&frame->stamp, stamp_of(ring->position));
	ring->position = end;
}

void zcoll_ring_prefetch(const struct zcoll_ring *ring, size_t payload)
{
	const char *frame = (const char *)frame_at(ring, ring->position);
	size_t bytes = frame_bytes(payload);

	/* The first line is left alone, because the reader may be polling it. */
	for (size_t offset = CACHE_LINE; offset < bytes; offset += CACHE_LINE)
		prefetch_for_write(frame + offset);
	__builtin_prefetch(frame_at(ring, ring->position + bytes));
}

const struct zcoll_packet *zcoll_ring_peek(const struct zcoll_ring *ring,
					   const void **payload)
{
	const struct frame *frame = frame_at(ring, ring->position);

	/* Pairs with the last store in zcoll_ring_put(). */
	if (load_acquire(&frame->stamp) != stamp_of(ring->position))
		return NULL;
	*payload = (const char *)frame + payload_offset(frame->packet.bytes);
	return &frame->packet;
}

void zcoll_ring_pop(struct zcoll_ring *ring)
{
	const struct frame *frame = frame_at(ring, ring->position);

	ring->position += frame_bytes(frame->packet.bytes);
}
