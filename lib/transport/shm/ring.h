/* SPDX-License-Identifier: MIT */
/*
 * Packets from one writer to one reader, who cannot write to the ring.
 *
 * A position counts bytes for ever, and lies at its remainder in the ring. Each
 * frame starts a cache line, with a stamp that is made from its position, so a
 * short message and the news of it are one line. A frame never wraps: it runs
 * on into spare room past the end.
 */
#ifndef ZCOLL_TRANSPORT_SHM_RING_H
#define ZCOLL_TRANSPORT_SHM_RING_H

#include "transport/endpoint.h"

/* One end's view. @size is a power of two. */
struct zcoll_ring {
	char *start;
	size_t size;
	uint64_t position;
};

size_t zcoll_ring_max_payload(size_t size);

/* The memory that a ring takes. */
size_t zcoll_ring_bytes(size_t size);

/* The writer's first call, before it publishes @start, which may hold anything. */
void zcoll_ring_format(struct zcoll_ring *ring, void *start);

/* Takes the page faults of a first lap. */
void zcoll_ring_touch(const struct zcoll_ring *ring, bool writer);

/* @tail is a position that the reader has reached. */
bool zcoll_ring_has_room(const struct zcoll_ring *ring, uint64_t tail,
			 size_t payload);
void zcoll_ring_put(struct zcoll_ring *ring, const struct zcoll_packet *packet,
		    const struct zcoll_buf *buf, size_t offset);

/* NULL if the ring is empty. */
const struct zcoll_packet *zcoll_ring_peek(const struct zcoll_ring *ring,
					   const void **payload);
void zcoll_ring_pop(struct zcoll_ring *ring);

#endif /* ZCOLL_TRANSPORT_SHM_RING_H */
