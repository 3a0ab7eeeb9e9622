// SPDX-License-Identifier: MIT
/* The buffers of messages. All peers share them, so they do not grow with the job. */
#include <stdlib.h>
#include <sys/mman.h>

#include "transport/ofi/ofi.h"

#define CHUNK_SLOTS 16
/* How many slots may be for sending, until they turn out to be stuck. */
#define FIRST_LIMIT (2 * ZCOLL_OFI_WINDOW)

/* Slots that are mapped and registered together. @mr may be NULL. */
struct chunk {
	struct chunk *next;
	char *memory;
	size_t bytes;
	struct fid_mr *mr;
	struct zcoll_ofi_slot slots[];
};

/**
 * struct pool - the slots
 * @chunks: all of them, for sending and receiving
 * @free: those for sending that are unused, the warmest first
 * @nr_free: how many that is
 * @nr: how many are for sending
 * @extra: how many there may be above FIRST_LIMIT
 * @starved: a sender has found too few, and none has come back since
 * @stuck: that was so at the last tick too
 */
static struct pool {
	struct chunk *chunks;
	struct list free;
	size_t nr_free, nr, extra;
	bool starved, stuck;
} pool = { .free = LIST_INIT(pool.free) };

static int register_chunk(struct chunk *chunk, uint64_t access)
{
	int err;

	do
		err = zcoll_ofi_register(zcoll_ofi.messages, chunk->memory,
					 chunk->bytes, access, &chunk->mr);
	while (err == -FI_ENOMEM && zcoll_mr_evict(zcoll_ofi.mr_cache));
	return err;
}

int zcoll_ofi_slots_add(struct list *to, size_t nr, uint64_t access)
{
	struct chunk *chunk =
		calloc(1, sizeof(*chunk) + nr * sizeof(*chunk->slots));
	int err = 0;

	if (!chunk)
		return -FI_ENOMEM;
	chunk->bytes = nr * zcoll_ofi.slot_bytes;
	chunk->memory = mmap(NULL, chunk->bytes, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (chunk->memory == MAP_FAILED) {
		free(chunk);
		return -FI_ENOMEM;
	}
	/* After a fork we must keep the pages that the device has. */
	madvise(chunk->memory, chunk->bytes, MADV_DONTFORK);
	if (zcoll_ofi.offloaded)
		err = register_chunk(chunk, access);
	if (err) {
		munmap(chunk->memory, chunk->bytes);
		free(chunk);
		return err;
	}
	for (size_t i = 0; i < nr; i++) {
		struct zcoll_ofi_slot *slot = &chunk->slots[i];

		slot->header =
			(void *)(chunk->memory + i * zcoll_ofi.slot_bytes);
		slot->desc = chunk->mr ? fi_mr_desc(chunk->mr) : NULL;
		list_add_tail(to, &slot->link);
	}
	chunk->next = pool.chunks;
	pool.chunks = chunk;
	return 0;
}

static bool grow(void)
{
	int err;

	if (pool.nr >= FIRST_LIMIT + pool.extra)
		return false;
	err = zcoll_ofi_slots_add(&pool.free, CHUNK_SLOTS, FI_SEND);
	if (err) {
		zcoll_notice(
			"path ofi cannot register more buffers (see ulimit -l): %s",
			zcoll_fi.fi_strerror(-err));
		return false;
	}
	pool.nr += CHUNK_SLOTS;
	pool.nr_free += CHUNK_SLOTS;
	return true;
}

bool zcoll_ofi_slots_reserve(size_t nr)
{
	while (unlikely(pool.nr_free < nr)) {
		if (!grow()) {
			pool.starved = true;
			zcoll_ofi.stalled = true;
			return false;
		}
	}
	return true;
}

struct zcoll_ofi_slot *zcoll_ofi_slot_take(void)
{
	struct list *first = pool.free.next;

	list_del(first);
	pool.nr_free--;
	return container_of(first, struct zcoll_ofi_slot, link);
}

void zcoll_ofi_slot_put(struct zcoll_ofi_slot *slot)
{
	list_add(&pool.free, &slot->link);
	pool.nr_free++;
	pool.starved = pool.stuck = false;
}

/* A provider may keep for ever the slots for a peer that is stopped or dead. */
void zcoll_ofi_slots_tick(void)
{
	if (pool.stuck && pool.nr >= FIRST_LIMIT + pool.extra)
		pool.extra += ZCOLL_OFI_WINDOW;
	pool.stuck = pool.starved;
	pool.starved = false;
}

void zcoll_ofi_slots_deregister(void)
{
	for (struct chunk *chunk = pool.chunks; chunk; chunk = chunk->next) {
		if (chunk->mr)
			fi_close(&chunk->mr->fid);
		chunk->mr = NULL;
	}
}

void zcoll_ofi_slots_free(bool in_child)
{
	for (struct chunk *chunk = pool.chunks, *next; chunk; chunk = next) {
		next = chunk->next;
		if (!in_child)
			munmap(chunk->memory, chunk->bytes);
		free(chunk);
	}
	pool = (struct pool){ .free = LIST_INIT(pool.free) };
}
