// SPDX-License-Identifier: MIT
/*
 * Nothing tells us when an address gets other pages. So a registration is kept
 * only for library memory, until any of that is given back, and for what the
 * caller has registered. Any other lasts for one grip.
 */
#include <stdlib.h>
#include <sys/resource.h>

#include "rdma/verbs.h"

#ifdef ZCOLL_HAS_VERBS

#define MAX_KEPT 256
#define MAX_SPAN_BYTES (1U << 30)

/**
 * struct memory
 * @link: among the kept, the last one used first; empty if it is not kept
 * @nic: whose @mr is
 * @mr: the registration
 * @hold: why it is kept; NULL for library memory
 * @generation: of the arena, for library memory
 * @users: grips
 */
struct memory {
	struct list link;
	const struct zcoll_nic *nic;
	struct ibv_mr *mr;
	const struct zcoll_hold *hold;
	uint64_t generation;
	unsigned int users;
};

static struct list kept = LIST_INIT(kept), holds = LIST_INIT(holds);
static size_t nr_kept;

static void retire(struct memory *memory)
{
	nr_kept -= !list_empty(&memory->link);
	list_del(&memory->link);
	if (memory->users)
		return;
	zcoll_verbs.ibv_dereg_mr(memory->mr);
	free(memory);
}

static bool evict_oldest(void)
{
	for (struct list *link = kept.prev; link != &kept; link = link->prev) {
		struct memory *memory = container_of(link, struct memory, link);

		if (!memory->users && !memory->hold) {
			retire(memory);
			return true;
		}
	}
	return false;
}

static bool covers(uintptr_t start, size_t room, const void *ptr, size_t len)
{
	return (uintptr_t)ptr - start < room &&
	       len <= room - ((uintptr_t)ptr - start);
}

static struct memory *lookup(const struct zcoll_nic *nic, const void *ptr,
			     size_t len)
{
	uint64_t generation = zcoll_arena_generation();
	struct memory *memory, *next;

	list_for_each_safe(memory, next, &kept, link) {
		if (!memory->hold && memory->generation != generation)
			retire(memory);
		else if (memory->nic == nic &&
			 covers((uintptr_t)memory->mr->addr, memory->mr->length,
				ptr, len))
			return memory;
	}
	return NULL;
}

static const struct zcoll_hold *find_hold(const void *ptr, size_t len)
{
	const struct zcoll_hold *hold;

	list_for_each(hold, &holds, link)
		if (covers(hold->start, hold->end - hold->start, ptr, len))
			break;
	return hold;
}

static bool is_library_memory(const void *ptr, size_t len)
{
	uint64_t address;

	return zcoll_arena_find(ptr, len, &address);
}

bool zcoll_verbs_is_cheap(const void *ptr, size_t len)
{
	return is_library_memory(ptr, len) || find_hold(ptr, len);
}

/* Whether to try again after registering @len bytes has failed with ENOMEM. */
static bool make_room(size_t len)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (len <= limit.rlim_cur && evict_oldest())
		return true;
	if (limit.rlim_cur != RLIM_INFINITY)
		zcoll_memlock_notice(len, limit.rlim_cur);
	return false;
}

static struct memory *enrol(const struct zcoll_nic *nic, char *ptr, size_t len,
			    bool writable)
{
	int access = IBV_ACCESS_REMOTE_READ |
		     (writable ? IBV_ACCESS_LOCAL_WRITE : 0);
	struct memory *memory = calloc(1, sizeof(*memory));

	if (!memory)
		return NULL;
	while (!(memory->mr =
			 zcoll_verbs.ibv_reg_mr(nic->pd, ptr, len, access))) {
		if (errno != ENOMEM || !make_room(len)) {
			free(memory);
			return NULL;
		}
	}
	memory->nic = nic;
	list_init(&memory->link);
	return memory;
}

/* Always writable: a read-only pin may hold a page that a write then replaces. */
static struct memory *keep(const struct zcoll_nic *nic, char *ptr, size_t len)
{
	const struct zcoll_hold *hold = find_hold(ptr, len);
	uint64_t generation = zcoll_arena_generation();
	struct memory *memory = NULL;

	if (hold)
		memory = enrol(nic, ptr - ((uintptr_t)ptr - hold->start),
			       hold->end - hold->start, true);
	else if (is_library_memory(ptr, len))
		memory = enrol(nic, ptr, len, true);
	if (!memory)
		return NULL;
	if (nr_kept >= MAX_KEPT)
		evict_oldest();
	memory->hold = hold;
	memory->generation = generation;
	list_add(&kept, &memory->link);
	nr_kept++;
	return memory;
}

void *zcoll_verbs_grip(struct zcoll_endpoint *endpoint, void *ptr, size_t len,
		       bool writable)
{
	const struct zcoll_queue_pair *pair = endpoint->state;
	struct memory *memory = lookup(pair->nic, ptr, len);

	if (memory) {
		list_del(&memory->link);
		list_add(&kept, &memory->link);
	} else {
		memory = keep(pair->nic, ptr, len) ?:
				 enrol(pair->nic, ptr, len, writable);
	}
	if (memory)
		memory->users++;
	return memory;
}

void zcoll_verbs_drop(void *handle)
{
	struct memory *memory = handle;

	memory->users--;
	if (list_empty(&memory->link))
		retire(memory);
}

/* Exactly the bytes: their neighbours on a page may be freed at any time. */
void zcoll_verbs_hold(struct zcoll_hold *hold, const void *ptr, size_t len)
{
	hold->start = (uintptr_t)ptr;
	hold->end = hold->start + len;
	list_add(&holds, &hold->link);
}

void zcoll_verbs_unhold(struct zcoll_hold *hold)
{
	struct memory *memory, *next;

	list_del(&hold->link);
	list_for_each_safe(memory, next, &kept, link)
		if (memory->hold == hold)
			retire(memory);
}

void zcoll_verbs_forget(const struct zcoll_nic *nic)
{
	struct memory *memory, *next;

	list_for_each_safe(memory, next, &kept, link)
		if (memory->nic == nic)
			retire(memory);
}

int zcoll_verbs_expose(struct zcoll_endpoint *endpoint,
		       const struct zcoll_local *local,
		       struct zcoll_rdma_span *span)
{
	const struct memory *memory = local->memory;

	(void)endpoint;
	*span = (struct zcoll_rdma_span){
		(uintptr_t)local->ptr, memory->mr->rkey,
		min_size(local->len, MAX_SPAN_BYTES)
	};
	return 0;
}

uint32_t zcoll_verbs_local_key(const void *memory)
{
	return ((const struct memory *)memory)->mr->lkey;
}

#endif /* ZCOLL_HAS_VERBS */
