/* SPDX-License-Identifier: MIT */
/*
 * The user-space end of a context's ring. The caller serializes calls on a
 * ring, except that one thread may reap while another adds.
 */
#ifndef ZCOLL_KDEV_KRING_H
#define ZCOLL_KDEV_KRING_H

#include <linux/zcoll.h>

#include "base/util.h"

/**
 * struct zcoll_kring - a mapped ring
 * @fd: the context, which the caller owns; readable while there is a completion
 * @indices: the start of the mapping; NULL until it is open
 * @sqes: in the mapping
 * @cqes: in the mapping
 * @bytes: length of the mapping
 * @sq_entries: of @sqes
 * @cq_entries: of @cqes
 * @sq_tail: entries filled, which the kernel sees at the next doorbell
 */
struct zcoll_kring {
	int fd;
	struct zcoll_ring_indices *indices;
	struct zcoll_sqe *sqes;
	const struct zcoll_cqe *cqes;
	size_t bytes;
	uint32_t sq_entries, cq_entries;
	uint32_t sq_tail;
};

/* Errors have a message. The mapping is not inherited by fork(). */
int zcoll_kring_open(struct zcoll_kring *ring, int context_fd,
		     uint32_t sq_entries, uint32_t cq_entries);
void zcoll_kring_close(struct zcoll_kring *ring);

/* Entries that the kernel has not taken. */
static inline uint32_t zcoll_kring_queued(const struct zcoll_kring *ring)
{
	return ring->sq_tail - load_acquire(&ring->indices->sq_head);
}

/* How many can be added now, and are sure to be taken by the next doorbell. */
static inline uint32_t zcoll_kring_room(const struct zcoll_kring *ring)
{
	return (uint32_t)min_size(
		ring->sq_entries - zcoll_kring_queued(ring),
		ring->cq_entries - (ring->sq_tail -
				    load_relaxed(&ring->indices->cq_head)));
}

/* The caller has checked zcoll_kring_room(). */
static inline void zcoll_kring_add(struct zcoll_kring *ring,
				   const struct zcoll_sqe *sqe)
{
	ring->sqes[ring->sq_tail++ & (ring->sq_entries - 1)] = *sqe;
}

/* Rings the doorbell, if anything is queued. Errors have no message. */
int zcoll_kring_submit(struct zcoll_kring *ring);

/* Rings it with ZCOLL_SUBMIT_* @flags, even if nothing is queued. */
int zcoll_kring_enter(struct zcoll_kring *ring, uint32_t flags);

/* Takes back the entries that the kernel did not take, and returns how many. */
static inline uint32_t zcoll_kring_retract(struct zcoll_kring *ring)
{
	uint32_t left = zcoll_kring_queued(ring);

	ring->sq_tail -= left;
	return left;
}

/* Takes the oldest completion, if there is one. */
static inline bool zcoll_kring_reap(struct zcoll_kring *ring,
				    struct zcoll_cqe *cqe)
{
	uint32_t head = ring->indices->cq_head;

	if (head == load_acquire(&ring->indices->cq_tail))
		return false;
	*cqe = ring->cqes[head & (ring->cq_entries - 1)];
	store_release(&ring->indices->cq_head, head + 1);
	return true;
}

/* Asks the entries submitted with @user_data to complete soon. */
void zcoll_kring_cancel(struct zcoll_kring *ring, uint64_t user_data);

#endif /* ZCOLL_KDEV_KRING_H */
