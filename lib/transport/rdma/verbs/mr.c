// SPDX-License-Identifier: MIT
/*
 * Nothing tells us when an address gets other pages. So a registration is kept
 * only for library memory, whose mappings are ours, and only until the arena
 * gives any page back. Any other lasts for one grip.
 */
#include <stdlib.h>
#include <sys/resource.h>

#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

#define MAX_KEPT 256
#define MAX_SPAN_BYTES (1U << 30)
#define IDLE_NS NSEC_PER_SEC

/**
 * struct memory
 * @link: among the kept, the last one used first; empty if it is not kept
 * @nic: whose @mr is
 * @mr: the registration
 * @generation: of the arena when it was registered, if it is kept
 * @idle_since: the first tick after its last grip, or 0
 * @users: grips
 */
struct memory {
	struct list link;
	const struct zcoll_nic *nic;
	struct ibv_mr *mr;
	uint64_t generation;
	uint64_t idle_since;
	unsigned int users;
};

static struct list kept = LIST_INIT(kept);
static size_t nr_kept, kept_bytes;
/* What may stay pinned while idle. The program's own MPI shares the limit. */
static size_t idle_budget;

static void retire(struct memory *memory)
{
	if (!list_empty(&memory->link)) {
		nr_kept--;
		kept_bytes -= memory->mr->length;
	}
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

		if (!memory->users) {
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
		if (memory->generation != generation)
			retire(memory);
		else if (memory->nic == nic &&
			 covers((uintptr_t)memory->mr->addr, memory->mr->length,
				ptr, len))
			return memory;
	}
	return NULL;
}

void zcoll_verbs_expire(uint64_t now)
{
	uint64_t generation = zcoll_arena_generation();
	struct memory *memory, *next;

	list_for_each_safe(memory, next, &kept, link) {
		if (memory->users)
			continue;
		if (!memory->idle_since)
			memory->idle_since = now;
		if (memory->generation != generation ||
		    (kept_bytes > idle_budget &&
		     now - memory->idle_since > IDLE_NS))
			retire(memory);
	}
}

static bool is_library_memory(const void *ptr, size_t len)
{
	uint64_t address;

	return zcoll_arena_find(ptr, len, &address);
}

bool zcoll_verbs_is_cheap(const void *ptr, size_t len)
{
	return is_library_memory(ptr, len);
}

/*
 * Unless the kernel copies pinned pages in fork(), or libibverbs hides them from
 * the child, a write by the parent moves it to a new page and leaves the device
 * with the child's. Library memory is shared, so its pages never move.
 */
bool zcoll_verbs_may_grip(const void *ptr, size_t len)
{
	if (zcoll_verbs_survives_fork || is_library_memory(ptr, len))
		return true;
	zcoll_notice(
		"this kernel or rdma-core cannot keep registered memory right across fork(), so path verbs copies ordinary buffers; use zcoll_alloc, or load the module");
	return false;
}

static rlim_t memlock_limit(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_cur;
}

/* Whether to try again after registering @len bytes has failed with ENOMEM. */
static bool make_room(size_t len)
{
	rlim_t limit = memlock_limit();

	if (len <= limit && evict_oldest())
		return true;
	if (limit != RLIM_INFINITY)
		zcoll_memlock_notice(len, limit);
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
	uint64_t generation = zcoll_arena_generation();
	struct memory *memory =
		is_library_memory(ptr, len) ? enrol(nic, ptr, len, true) : NULL;

	if (!memory)
		return NULL;
	if (nr_kept >= MAX_KEPT)
		evict_oldest();
	memory->generation = generation;
	list_add(&kept, &memory->link);
	nr_kept++;
	kept_bytes += len;
	idle_budget = memlock_limit() / 4;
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
		memory->idle_since = 0;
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
