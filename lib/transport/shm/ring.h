/* SPDX-License-Identifier: MIT */
/*
 * A ring of packets from one writer to one reader, which cannot write to it.
 *
 * A position is a byte count that never wraps; modulo the size, it is an offset in
 * the ring. Each frame starts on a cache line, with a stamp that is derived from
 * its position. The reader polls the stamp, so a short message and the sign that
 * it has arrived share one line. A frame is never split: the last one runs on into
 * spare space past the end.
 */
#ifndef ZCOLL_TRANSPORT_SHM_RING_H
#define ZCOLL_TRANSPORT_SHM_RING_H

#include "transport/endpoint.h"

/* The state of one end. @size is a power of two. */
struct zcoll_ring {
	char *start;
	size_t size;
	uint64_t position;
};

size_t zcoll_ring_max_payload(size_t size);

/* The memory that a ring of @size takes, with its spare space. */
size_t zcoll_ring_bytes(size_t size);

/* The writer calls this before it publishes @start, which need not be zeroed. */
void zcoll_ring_format(struct zcoll_ring *ring, void *start);

/* Touches every page, so that the first messages take no page faults. */
void zcoll_ring_touch(const struct zcoll_ring *ring, bool writer);

/* @tail is a position that the reader has reached. */
bool zcoll_ring_has_room(const struct zcoll_ring *ring, uint64_t tail,
			 size_t payload);
void zcoll_ring_put(struct zcoll_ring *ring, const struct zcoll_packet *packet,
		    const struct zcoll_buf *buf, size_t offset,
		    zcoll_copy_fn copy);

/*
 * Takes the cache lines that the next frame needs, if it has @payload bytes, back from
 * the reader. Otherwise its stamp would have to wait for them.
 */
void zcoll_ring_prefetch(const struct zcoll_ring *ring, size_t payload);

/* Returns NULL if the ring is empty. */
const struct zcoll_packet *zcoll_ring_peek(const struct zcoll_ring *ring,
					   const void **payload);
void zcoll_ring_pop(struct zcoll_ring *ring);

#endif /* ZCOLL_TRANSPORT_SHM_RING_H */
