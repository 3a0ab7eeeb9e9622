/* SPDX-License-Identifier: MIT */
/*
 * The slot ring, in which a rank leaves its input to a call and goes on. Only the
 * giver writes it. selftests/models/early.pml checks this protocol.
 *
 *	giver of call n				taker of call n
 *	wait until all are done with the	wait for the stamp of n (acquire)
 *	  call that had the slot (acquire)	read the slot and its payload
 *	fill the slot and its payload		store n in @done (release)
 *	store the stamp of n (release)
 *
 * Call n has slot n % ZCOLL_RING_SLOTS, so a taker keeps no position. A payload that
 * does not fit in the slot lies in a chunk of the giver's arena.
 *
 * A full ring makes the giver wait, which keeps its lead and its memory small. But
 * the takers may be waiting for something that the giver does later. So after a
 * short wait it goes on in a much longer overflow ring, and with more chunks. It
 * frees those when the takers have caught up.
 */
#ifndef ZCOLL_COLL_NODE_EARLY_SLOT_RING_H
#define ZCOLL_COLL_NODE_EARLY_SLOT_RING_H

#include "core/node.h"

/* Calls in a series hit the cache if each side fetches slots this far ahead. */
#define ZCOLL_SLOTS_AHEAD 6

/*
 * Finds room for the running call, and may wait for it. The caller fills in
 * @bytes at @payload and the rest of @slot, and posts it.
 */
int zcoll_ring_reserve(struct zcoll_node *node, size_t bytes,
		       struct zcoll_ring_slot **slot, char **payload);
void zcoll_ring_post(struct zcoll_node *node, struct zcoll_ring_slot *slot);

/* The slot that @rank has posted for the running call, or NULL. */
const struct zcoll_ring_slot *zcoll_ring_find(const struct zcoll_node *node,
					      int rank);

/* Returns NULL, with errno set, if the payload cannot be mapped. */
static inline const char *zcoll_ring_payload(const struct zcoll_node *node,
					     int rank,
					     const struct zcoll_ring_slot *slot)
{
	return slot->in_chunk ?
		       zcoll_peer_at(node->members[rank].peer, slot->address) :
		       slot->payload;
}

/* The out-of-line parts of the three functions below. */
char *zcoll_ring_take_payload(struct zcoll_node *node, size_t bytes,
			      uint64_t *address);
void zcoll_ring_reclaim_payload(const struct zcoll_node *node,
				const struct zcoll_ring_slot *slot);
void zcoll_ring_fetch_payload(const struct zcoll_node *node, int rank,
			      size_t bytes);

/* As zcoll_ring_reserve(), but returns NULL unless there is room at hand. */
static ALWAYS_INLINE struct zcoll_ring_slot *
zcoll_ring_try_reserve(struct zcoll_node *node, size_t bytes, char **payload)
{
	size_t index = node->calls % ZCOLL_RING_SLOTS;
	struct zcoll_ring_slot *slot = &node->mine->ring[index];
	struct zcoll_slot_ring *ring = &node->ring;
	bool in_chunk = bytes > sizeof(slot->payload);

	if (unlikely(ring->overflow || ring->occupants[index] > ring->done))
		return NULL;
	*payload = in_chunk ? zcoll_ring_take_payload(node, bytes,
						      &slot->address) :
			      slot->payload;
	if (unlikely(!*payload))
		return NULL;
	ring->occupants[index] = node->calls;
	slot->in_chunk = in_chunk;
	return slot;
}

/* After posting @slot: takes lines that later calls will write back from readers. */
static ALWAYS_INLINE void
zcoll_ring_reclaim_ahead(const struct zcoll_node *node,
			 const struct zcoll_ring_slot *slot)
{
	size_t ahead = (node->calls + ZCOLL_SLOTS_AHEAD) % ZCOLL_RING_SLOTS;

	if (node->ring.occupants[ahead] <= node->ring.done)
		prefetch_for_write((const char *)&node->mine->ring[ahead]);
	if (slot->in_chunk)
		zcoll_ring_reclaim_payload(node, slot);
}

/*
 * Spins for a moment on the slot of @rank in its short ring, and returns it or NULL.
 * If that rank is ahead of us, also prefetches its later slots, and payloads of @bytes.
 */
static ALWAYS_INLINE const struct zcoll_ring_slot *
zcoll_ring_poll(const struct zcoll_node *node, int rank, size_t bytes)
{
	const struct zcoll_ring_slot *ring = node->blocks[rank]->ring;
	const struct zcoll_ring_slot *slot =
		&ring[node->calls % ZCOLL_RING_SLOTS];
	uint64_t stamp = zcoll_ring_stamp(node, rank);

	if (load_acquire(&slot->stamp) == stamp) {
		__builtin_prefetch(&ring[(node->calls + ZCOLL_SLOTS_AHEAD) %
					 ZCOLL_RING_SLOTS]);
		if (slot->in_chunk)
			zcoll_ring_fetch_payload(node, rank, bytes);
		return slot;
	}
	for (unsigned int spins = node->spins; spins; spins--)
		if (load_acquire(&slot->stamp) == stamp)
			return slot;
	return NULL;
}

#endif /* ZCOLL_COLL_NODE_EARLY_SLOT_RING_H */
