// SPDX-License-Identifier: MIT
/* Finds slots and payload memory for a giver; slot_ring.h has the protocol. */
#include <stdlib.h>

#include "coll/node/early/slot_ring.h"
#include "coll/node/round.h"

#define OVERFLOW_SLOTS ((size_t)1 << 18)
#define OVERFLOW_CHUNK_BYTES (256 * MIB)
#define OVERFLOW_AFTER_NS (100 * NSEC_PER_MSEC)

/*
 * Without overflow, the chunks hold about as many payloads as there are slots.
 */
#define MAX_CHUNKS 4
#define PAYLOADS_A_CHUNK (ZCOLL_RING_SLOTS / MAX_CHUNKS)
#define MAX_CHUNK_BYTES (64 * KIB)

/* How many calls ahead each side prefetches a payload, if it is no longer than this. */
#define PAYLOADS_AHEAD 2
#define MAX_PREFETCH (4 * KIB)
#define MAX_RECLAIM (2 * KIB)

/*
 * A giver whose ring is full looks at the takers this seldom, since each look takes a
 * cache line from them. It stops once half the ring is free, or after so many looks.
 */
#define LOOK_NS 1000
#define MAX_LOOKS 8

/* @last is the last call with a payload in it. */
struct chunk {
	struct list link;
	char *memory;
	uint64_t address;
	size_t len;
	size_t used;
	uint64_t last;
};

static void free_chunk(struct zcoll_slot_ring *ring, struct chunk *chunk,
		       bool with_arena)
{
	list_del(&chunk->link);
	ring->nr_chunks--;
	ring->chunk_bytes -= chunk->len;
	if (!with_arena)
		zcoll_arena_free(chunk->memory);
	free(chunk);
}

static struct chunk *oldest_chunk(const struct zcoll_slot_ring *ring)
{
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): free_chunk() has unlinked it
	return list_first(&ring->chunks, struct chunk, link);
}

static void release(struct zcoll_slot_ring *ring, bool with_arena)
{
	while (ring->nr_chunks)
		free_chunk(ring, oldest_chunk(ring), with_arena);
	if (ring->overflow && !with_arena)
		zcoll_arena_free(ring->overflow);
}

static void look_at_takers(struct zcoll_node *node)
{
	uint64_t least = node->calls - 1;

	for_each_peer(rank, node)
		least = min_size(
			least,
			load_acquire(&node->blocks[rank]->progress.done));
	node->ring.done = least;
}

static bool is_done(struct zcoll_node *node, uint64_t call)
{
	if (unlikely(call > node->ring.done))
		look_at_takers(node);
	return call <= node->ring.done;
}

/* Waits briefly for the takers to finish @call, and preferably many more. */
static bool soon_done(struct zcoll_node *node, uint64_t call)
{
	uint64_t enough = call + (node->calls - call) / 2;

	if (call <= node->ring.done)
		return true;
	if (!node->spins || node->ring.overflow)
		return is_done(node, call);
	for (int looks = 1;; looks++) {
		uint64_t before = node->ring.done, until;

		if (is_done(node, enough) || looks == MAX_LOOKS ||
		    (call <= before && node->ring.done == before))
			return call <= node->ring.done;
		for (until = now_ns() + LOOK_NS; now_ns() < until;)
			cpu_relax();
	}
}

static bool ends_wait(const struct zcoll_node *node, int rank)
{
	return load_acquire(&node->blocks[rank]->progress.done) >=
		       node->ring.awaited ||
	       now_ns() >= node->ring.overflow_at;
}

static int fail_for_memory(struct zcoll_node *node, int err)
{
	return zcoll_node_fail_call(node, err, "rank %d: %s", node->rank,
				    zcoll_last_error());
}

/*
 * On success, either all peers have finished @call, or the overflow ring has
 * just been created.
 */
static int make_room(struct zcoll_node *node, uint64_t call)
{
	struct zcoll_slot_ring *ring = &node->ring;
	void *memory;
	int err;

	ring->awaited = call;
	ring->overflow_at = ring->overflow ? UINT64_MAX :
					     now_ns() + OVERFLOW_AFTER_NS;
	err = zcoll_node_wait(node, ends_wait);
	if (err || is_done(node, call))
		return err;
	err = zcoll_arena_alloc(OVERFLOW_SLOTS * sizeof(*ring->overflow),
				&memory);
	if (err)
		return fail_for_memory(node, err);
	zcoll_arena_find(memory, 0, &node->mine->progress.overflow);
	ring->release = release;
	ring->overflow = memory;
	ring->overflow_first = node->calls;
	ring->overflow_until = node->calls;
	return 0;
}

static void end_overflow(struct zcoll_node *node)
{
	struct zcoll_slot_ring *ring = &node->ring;

	zcoll_arena_free(ring->overflow);
	ring->overflow = NULL;
	while (ring->nr_chunks > MAX_CHUNKS &&
	       oldest_chunk(ring)->last <= ring->done)
		free_chunk(ring, oldest_chunk(ring), false);
}

static int find_slot(struct zcoll_node *node, struct zcoll_ring_slot **slot)
{
	struct zcoll_slot_ring *ring = &node->ring;
	uint64_t call = node->calls;
	uint64_t *occupant = &ring->occupants[call % ZCOLL_RING_SLOTS];
	int err;

	if (unlikely(!soon_done(node, *occupant)) && !ring->overflow) {
		err = make_room(node, *occupant);
		if (err)
			return err;
	}
	if (likely(!ring->overflow || *occupant <= ring->done)) {
		*occupant = call;
		*slot = &node->mine->ring[call % ZCOLL_RING_SLOTS];
		return 0;
	}
	ring->overflow_until = call;
	*slot = &ring->overflow[call % OVERFLOW_SLOTS];
	if (call - ring->overflow_first < OVERFLOW_SLOTS ||
	    is_done(node, call - OVERFLOW_SLOTS))
		return 0;
	return make_room(node, call - OVERFLOW_SLOTS);
}

static int add_chunk(struct zcoll_node *node, size_t len)
{
	struct zcoll_slot_ring *ring = &node->ring;
	struct chunk *chunk = calloc(1, sizeof(*chunk));
	void *memory;
	int err;

	if (!chunk)
		return fail_for_memory(node, zcoll_no_memory());
	err = zcoll_arena_alloc(len, &memory);
	if (err) {
		free(chunk);
		return fail_for_memory(node, err);
	}
	ring->release = release;
	chunk->memory = memory;
	chunk->len = len;
	zcoll_arena_find(memory, 0, &chunk->address);
	list_add_tail(&ring->chunks, &chunk->link);
	ring->nr_chunks++;
	ring->chunk_bytes += len;
	return 0;
}

/* Puts an empty chunk with room for @bytes at the end of the list. */
static int next_chunk(struct zcoll_node *node, size_t bytes)
{
	struct zcoll_slot_ring *ring = &node->ring;
	size_t len = max_size(bytes, min_size(bytes * PAYLOADS_A_CHUNK,
					      MAX_CHUNK_BYTES));

	while (ring->nr_chunks >= MAX_CHUNKS) {
		struct chunk *oldest = oldest_chunk(ring);
		int err;

		if (soon_done(node, oldest->last)) {
			if (oldest->len < len || ring->nr_chunks > MAX_CHUNKS) {
				free_chunk(ring, oldest, false);
				continue;
			}
			oldest->used = 0;
			list_del(&oldest->link);
			list_add_tail(&ring->chunks, &oldest->link);
			return 0;
		}
		if (ring->overflow &&
		    ring->chunk_bytes + len <= OVERFLOW_CHUNK_BYTES) {
			ring->overflow_until = node->calls;
			break;
		}
		err = make_room(node, oldest->last);
		if (err)
			return err;
	}
	return add_chunk(node, len);
}

static struct chunk *newest_chunk(const struct zcoll_slot_ring *ring)
{
	return container_of(ring->chunks.prev, struct chunk, link);
}

char *zcoll_ring_take_payload(struct zcoll_node *node, size_t bytes,
			      uint64_t *address)
{
	struct chunk *chunk = newest_chunk(&node->ring);

	bytes = round_up(bytes, 2 * CACHE_LINE);
	if (!node->ring.nr_chunks || chunk->used + bytes > chunk->len)
		return NULL;
	*address = chunk->address + chunk->used;
	chunk->used += bytes;
	chunk->last = node->calls;
	return chunk->memory + chunk->used - bytes;
}

static int find_payload(struct zcoll_node *node, size_t bytes,
			uint64_t *address, char **payload)
{
	int err;

	*payload = zcoll_ring_take_payload(node, bytes, address);
	if (*payload)
		return 0;
	err = next_chunk(node, round_up(bytes, 2 * CACHE_LINE));
	if (!err)
		*payload = zcoll_ring_take_payload(node, bytes, address);
	return err;
}

int zcoll_ring_reserve(struct zcoll_node *node, size_t bytes,
		       struct zcoll_ring_slot **slot, char **payload)
{
	struct zcoll_slot_ring *ring = &node->ring;
	int err;

	if (unlikely(ring->overflow) && is_done(node, ring->overflow_until))
		end_overflow(node);
	err = find_slot(node, slot);
	if (err)
		return err;
	(*slot)->in_chunk = bytes > sizeof((*slot)->payload);
	if ((*slot)->in_chunk)
		return find_payload(node, bytes, &(*slot)->address, payload);
	*payload = (*slot)->payload;
	return 0;
}

void zcoll_ring_reclaim_payload(const struct zcoll_node *node,
				const struct zcoll_ring_slot *slot)
{
	const struct chunk *chunk = newest_chunk(&node->ring);
	size_t bytes = chunk->address + chunk->used - slot->address;
	size_t at = chunk->used + (PAYLOADS_AHEAD - 1) * bytes;

	if (bytes > MAX_RECLAIM)
		return;
	for (size_t end = min_size(at + bytes, chunk->len); at < end;
	     at += CACHE_LINE)
		prefetch_for_write(chunk->memory + at);
}

void zcoll_ring_fetch_payload(const struct zcoll_node *node, int rank,
			      size_t bytes)
{
	const struct zcoll_ring_slot *later =
		&node->blocks[rank]->ring[(node->calls + PAYLOADS_AHEAD) %
					  ZCOLL_RING_SLOTS];
	const char *payload;

	if (bytes > MAX_PREFETCH ||
	    load_acquire(&later->stamp) !=
		    zcoll_ring_stamp(node, rank) + PAYLOADS_AHEAD)
		return;
	payload = zcoll_ring_payload(node, rank, later);
	for (size_t at = 0; payload && at < bytes; at += CACHE_LINE)
		__builtin_prefetch(payload + at);
}

void zcoll_ring_post(struct zcoll_node *node, struct zcoll_ring_slot *slot)
{
	store_release(&slot->stamp, zcoll_ring_stamp(node, node->rank));
	zcoll_ring_reclaim_ahead(node, slot);
	if (unlikely(slot != &node->mine->ring[node->calls % ZCOLL_RING_SLOTS]))
		store_release(&node->mine->progress.overflowed, node->calls);
}

static bool is_posted(const struct zcoll_node *node, int rank,
		      const struct zcoll_ring_slot *slot)
{
	return load_acquire(&slot->stamp) == zcoll_ring_stamp(node, rank);
}

/*
 * The giver cannot free an overflow ring that holds a call which we have not
 * finished. So its address is stable once we have seen such a call in
 * @overflowed.
 */
const struct zcoll_ring_slot *zcoll_ring_find(const struct zcoll_node *node,
					      int rank)
{
	const struct zcoll_block *block = node->blocks[rank];
	const struct zcoll_ring_slot *slot =
		&block->ring[node->calls % ZCOLL_RING_SLOTS];

	if (is_posted(node, rank, slot))
		return slot;
	if (load_acquire(&block->progress.overflowed) < node->calls)
		return NULL;
	slot = zcoll_peer_at(node->members[rank].peer,
			     block->progress.overflow);
	if (!slot)
		return NULL;
	slot += node->calls % OVERFLOW_SLOTS;
	return is_posted(node, rank, slot) ? slot : NULL;
}
