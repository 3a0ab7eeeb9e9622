// SPDX-License-Identifier: MIT
/*
 * Path verbs: memory registrations and their cache. Nothing tells us when an
 * address gets other pages. So a registration is cached only for library memory,
 * whose mappings are ours, and only until the arena gives any page back. Any
 * other lasts for one use.
 */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/lock.h"
#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

#define MAX_CACHED 256
#define MAX_SPAN_BYTES (1U << 30)
#define IDLE_NS NSEC_PER_SEC

/**
 * struct cached_mr - a registration
 * @link: in the cache, the last one used first; empty if it is not cached
 * @nic: the device that it is for
 * @mr: libibverbs's handle
 * @generation: of the arena when it was registered, if it is cached
 * @idle_since: the first tick after its last use, or 0
 * @users: references from zcoll_verbs_mr_get()
 */
struct cached_mr {
	struct list link;
	const struct zcoll_nic *nic;
	struct ibv_mr *mr;
	uint64_t generation;
	uint64_t idle_since;
	unsigned int users;
};

/*
 * Guards the cache and its entries. Pinning is slow, and is done without it. A
 * forked child never uses verbs, so fork() does not take it.
 */
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list cache = LIST_INIT(cache);
static size_t nr_cached, cached_bytes;
/* What may stay pinned while idle. The program's own MPI shares the limit. */
static size_t idle_budget;

static void destroy(struct cached_mr *entry)
{
	zcoll_verbs.ibv_dereg_mr(entry->mr);
	free(entry);
}

static void retire(struct cached_mr *entry)
{
	if (!list_empty(&entry->link)) {
		nr_cached--;
		cached_bytes -= entry->mr->length;
	}
	list_del(&entry->link);
	if (!entry->users)
		destroy(entry);
}

static bool evict_oldest(void)
{
	for (struct list *link = cache.prev; link != &cache;
	     link = link->prev) {
		struct cached_mr *entry =
			container_of(link, struct cached_mr, link);

		if (!entry->users) {
			retire(entry);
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

static struct cached_mr *lookup(const struct zcoll_nic *nic, const void *ptr,
				size_t len)
{
	uint64_t generation = zcoll_arena_generation();
	struct cached_mr *entry, *next;

	list_for_each_safe(entry, next, &cache, link) {
		if (entry->generation != generation)
			retire(entry);
		else if (entry->nic == nic &&
			 covers((uintptr_t)entry->mr->addr, entry->mr->length,
				ptr, len))
			return entry;
	}
	return NULL;
}

void zcoll_verbs_expire(uint64_t now)
{
	uint64_t generation = zcoll_arena_generation();
	struct cached_mr *entry, *next;

	zcoll_lock(&cache_lock);
	list_for_each_safe(entry, next, &cache, link) {
		if (entry->users)
			continue;
		if (!entry->idle_since)
			entry->idle_since = now;
		if (entry->generation != generation ||
		    (cached_bytes > idle_budget &&
		     now - entry->idle_since > IDLE_NS))
			retire(entry);
	}
	zcoll_unlock(&cache_lock);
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
bool zcoll_verbs_may_register(const void *ptr, size_t len)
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
	bool evicted;

	zcoll_lock(&cache_lock);
	evicted = len <= limit && evict_oldest();
	zcoll_unlock(&cache_lock);
	if (!evicted && limit != RLIM_INFINITY)
		zcoll_memlock_notice(len, limit);
	return evicted;
}

static struct cached_mr *register_mr(const struct zcoll_nic *nic, char *ptr,
				     size_t len, bool writable)
{
	int access = IBV_ACCESS_REMOTE_READ |
		     (writable ? IBV_ACCESS_LOCAL_WRITE : 0);
	struct cached_mr *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return NULL;
	while (!(entry->mr =
			 zcoll_verbs.ibv_reg_mr(nic->pd, ptr, len, access))) {
		if (errno != ENOMEM || !make_room(len)) {
			free(entry);
			return NULL;
		}
	}
	entry->nic = nic;
	entry->users = 1;
	list_init(&entry->link);
	return entry;
}

/* Always writable: a read-only pin may hold a page that a write then replaces. */
static struct cached_mr *register_cached(const struct zcoll_nic *nic, char *ptr,
					 size_t len)
{
	uint64_t generation = zcoll_arena_generation();
	struct cached_mr *entry = is_library_memory(ptr, len) ?
					  register_mr(nic, ptr, len, true) :
					  NULL;

	if (!entry)
		return NULL;
	zcoll_lock(&cache_lock);
	if (nr_cached >= MAX_CACHED)
		evict_oldest();
	entry->generation = generation;
	list_add(&cache, &entry->link);
	nr_cached++;
	cached_bytes += len;
	idle_budget = memlock_limit() / 4;
	zcoll_unlock(&cache_lock);
	return entry;
}

void *zcoll_verbs_mr_get(struct zcoll_qp *qp, void *ptr, size_t len,
			 bool writable)
{
	const struct zcoll_verbs_qp *vqp = qp->state;
	struct cached_mr *entry;

	zcoll_lock(&cache_lock);
	entry = lookup(vqp->nic, ptr, len);
	if (entry) {
		list_del(&entry->link);
		list_add(&cache, &entry->link);
		entry->idle_since = 0;
		entry->users++;
	}
	zcoll_unlock(&cache_lock);
	if (!entry)
		entry = register_cached(vqp->nic, ptr, len);
	return entry ?: register_mr(vqp->nic, ptr, len, writable);
}

void zcoll_verbs_mr_put(void *handle)
{
	struct cached_mr *entry = handle;
	bool last;

	zcoll_lock(&cache_lock);
	last = !--entry->users && list_empty(&entry->link);
	zcoll_unlock(&cache_lock);
	if (last)
		destroy(entry);
}

void zcoll_verbs_forget(const struct zcoll_nic *nic)
{
	struct cached_mr *entry, *next;

	zcoll_lock(&cache_lock);
	list_for_each_safe(entry, next, &cache, link)
		if (entry->nic == nic)
			retire(entry);
	zcoll_unlock(&cache_lock);
}

int zcoll_verbs_expose(struct zcoll_qp *qp, const struct zcoll_local *local,
		       struct zcoll_rdma_span *span)
{
	const struct cached_mr *entry = local->mr;

	(void)qp;
	*span = (struct zcoll_rdma_span){
		(uintptr_t)local->ptr, entry->mr->rkey,
		min_size(local->len, MAX_SPAN_BYTES)
	};
	return 0;
}

uint32_t zcoll_verbs_local_key(const void *entry)
{
	return ((const struct cached_mr *)entry)->mr->lkey;
}

#endif /* ZCOLL_HAS_VERBS */
