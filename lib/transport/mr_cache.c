// SPDX-License-Identifier: MIT
/* The cache of memory registrations; see mr_cache.h. */
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "kdev/watch.h"
#include "mem/arena.h"
#include "transport/mr_cache.h"

#define MAX_KEPT 1024
/* How long a registration stays unused while the cache is over its idle budget. */
#define IDLE_NS NSEC_PER_SEC
/* The same within the budget, for ordinary memory, whose key must not last. */
#define LONG_IDLE_NS (60 * NSEC_PER_SEC)
#define NR_MISSES 256
/* Uses to let pass after a range could not be kept, or was lost before a reuse. */
#define RETRY_AFTER 64

/**
 * struct entry - a registration
 * @mr: what the transport sees
 * @range: the bytes of @mr; in the cache's tree while it is kept
 * @link: in the cache's list while it is kept, and otherwise empty
 * @watch: for ordinary memory that is kept; added before @mr was registered
 * @generation: for library memory; the arena's, before @mr was registered
 * @idle_since: the first tick after its last use, or 0
 * @users: references from zcoll_mr_get()
 * @reused: a call has found it in the cache
 */
struct entry {
	struct zcoll_mr mr;
	struct zcoll_interval_node range;
	struct list link;
	struct zcoll_watch watch;
	uint64_t generation;
	uint64_t idle_since;
	unsigned int users;
	bool reused;
};

/* A range of ordinary memory that was not in the cache, and the uses to let pass. */
struct miss {
	uintptr_t start, end;
	unsigned int skip;
};

/**
 * struct zcoll_mr_cache - one transport's registrations
 * @ops: the transport's
 * @domain: has the watches; NULL if there can be none
 * @link: in the list of all caches, under its lock
 * @lock: guards what follows, and the entries. Registering is slow, and is done
 *        without it.
 * @tree: the kept entries
 * @entries: the same, the last one used first
 * @nr_entries: how many they are
 * @bytes: their total length
 * @watched_bytes: how much of that is ordinary memory
 * @idle_budget: what may stay pinned while idle. The program's own MPI shares the
 *               memlock limit.
 * @holds: the ranges of zcoll_mr_hold()
 * @misses: indexed by a hash of the range
 */
struct zcoll_mr_cache {
	const struct zcoll_mr_ops *ops;
	struct zcoll_domain *domain;
	struct list link;

	pthread_mutex_t lock;
	struct zcoll_interval_tree tree;
	struct list entries;
	size_t nr_entries;
	size_t bytes, watched_bytes;
	size_t idle_budget;
	struct zcoll_interval_tree holds;
	struct miss misses[NR_MISSES];
};

/* Taken before the lock of a cache. */
static pthread_mutex_t caches_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list caches = LIST_INIT(caches);

static struct entry *entry_of(struct zcoll_interval_node *range)
{
	return container_of(range, struct entry, range);
}

static bool is_library_memory(const void *ptr, size_t len)
{
	uint64_t address;

	return zcoll_arena_find(ptr, len, &address);
}

static rlim_t memlock_limit(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_cur;
}

/* The memlock limit, unless this process is exempt from it. */
static size_t max_pinned(void)
{
	struct __user_cap_header_struct header = {
		.version = _LINUX_CAPABILITY_VERSION_3
	};
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, caps);
	if (caps[CAP_TO_INDEX(CAP_IPC_LOCK)].effective &
	    CAP_TO_MASK(CAP_IPC_LOCK))
		return SIZE_MAX;
	return memlock_limit();
}

static void destroy(struct zcoll_mr_cache *cache, struct entry *entry)
{
	cache->ops->dereg(&entry->mr);
	zcoll_watch_remove(cache->domain, &entry->watch);
	free(entry);
}

/* The functions from here to make_room() expect the cache's lock. */

/* Takes a kept entry out of the cache, and destroys it unless it is in use. */
static void retire(struct zcoll_mr_cache *cache, struct entry *entry)
{
	zcoll_interval_remove(&cache->tree, &entry->range);
	list_del(&entry->link);
	cache->nr_entries--;
	cache->bytes -= entry->mr.len;
	if (entry->watch.id)
		cache->watched_bytes -= entry->mr.len;
	if (!entry->users)
		destroy(cache, entry);
}

static struct miss *miss_of(struct zcoll_mr_cache *cache, uintptr_t start,
			    uintptr_t end)
{
	return &cache->misses[hash_mix(start, end) % NR_MISSES];
}

static void put_off(struct zcoll_mr_cache *cache, uintptr_t start,
		    uintptr_t end)
{
	*miss_of(cache, start, end) = (struct miss){ start, end, RETRY_AFTER };
}

/* Counts a use of a range that is not kept. Returns whether to keep it now. */
static bool is_due(struct zcoll_mr_cache *cache, uintptr_t start, uintptr_t end,
		   bool at_first_use)
{
	struct miss *miss = miss_of(cache, start, end);

	if (miss->start != start || miss->end != end)
		*miss = (struct miss){ start, end, .skip = !at_first_use };
	if (!miss->skip)
		return true;
	miss->skip--;
	return false;
}

/* Retires an entry that its owner did not release. */
static void lose(struct zcoll_mr_cache *cache, struct entry *entry)
{
	if (entry->watch.id && !entry->reused)
		put_off(cache, entry->range.start, entry->range.end);
	retire(cache, entry);
}

static bool is_lost(const struct zcoll_mr_cache *cache,
		    const struct entry *entry)
{
	return entry->watch.id ?
		       zcoll_watch_is_lost(cache->domain, &entry->watch) :
		       entry->generation != zcoll_arena_generation();
}

static bool is_current(const struct zcoll_mr_cache *cache,
		       const struct entry *entry)
{
	return entry->watch.id ?
		       zcoll_watch_is_current(cache->domain, &entry->watch) :
		       !is_lost(cache, entry);
}

static const struct zcoll_interval_node *
find_hold(const struct zcoll_mr_cache *cache, uintptr_t start, uintptr_t end)
{
	return zcoll_interval_find(&cache->holds, start, end, NULL);
}

static bool is_held(const struct zcoll_mr_cache *cache,
		    const struct entry *entry)
{
	return find_hold(cache, entry->range.start, entry->range.end);
}

/* With no @device, an entry for any will do. */
static struct entry *lookup(struct zcoll_mr_cache *cache, const void *device,
			    uintptr_t start, uintptr_t end)
{
	zcoll_for_each_covering(range, &cache->tree, start, end) {
		struct entry *entry = entry_of(range);

		if (device && entry->mr.device != device)
			continue;
		if (is_current(cache, entry))
			return entry;
		lose(cache, entry);
	}
	return NULL;
}

static bool evict_oldest(struct zcoll_mr_cache *cache, bool even_held)
{
	for (struct list *link = cache->entries.prev; link != &cache->entries;
	     link = link->prev) {
		struct entry *entry = container_of(link, struct entry, link);

		if (!entry->users && (even_held || !is_held(cache, entry))) {
			lose(cache, entry);
			return true;
		}
	}
	return false;
}

/*
 * Retires what a new registration makes useless: lost entries in its range, and
 * those that it covers. The device counts each against the limit, overlap or not.
 */
static void retire_replaced(struct zcoll_mr_cache *cache,
			    const struct entry *new)
{
	zcoll_for_each_overlapping(range, &cache->tree, new->range.start,
				   new->range.end) {
		struct entry *entry = entry_of(range);

		if (is_lost(cache, entry))
			lose(cache, entry);
		else if (entry->mr.device ==
				 new->mr.device &&new->range.start <=
					 range->start &&
			 range->end <= new->range.end)
			retire(cache, entry);
	}
}

/*
 * Returns whether @new can be kept. Ordinary memory that is not held stays within
 * half of the limit, since the rest of the process cannot make us evict it.
 */
static bool make_room(struct zcoll_mr_cache *cache, const struct entry *new,
		      bool watched, size_t limit)
{
	size_t len = new->mr.len;
	bool optional = watched && !is_held(cache, new);

	if (len > (optional ? limit / 2 : limit))
		return false;
	retire_replaced(cache, new);
	while (cache->nr_entries >= MAX_KEPT ||
	       (optional && cache->watched_bytes + len > limit / 2))
		if (!evict_oldest(cache, false))
			return false;
	return true;
}

bool zcoll_mr_evict(struct zcoll_mr_cache *cache)
{
	bool evicted;

	zcoll_lock(&cache->lock);
	evicted = evict_oldest(cache, false) || evict_oldest(cache, true);
	zcoll_unlock(&cache->lock);
	return evicted;
}

static int register_evicting(struct zcoll_mr_cache *cache, struct zcoll_mr *mr,
			     bool writable)
{
	int err;

	do {
		err = cache->ops->reg(mr, writable);
	} while (err == -ENOMEM && mr->len <= memlock_limit() &&
		 zcoll_mr_evict(cache));
	return err;
}

/*
 * Registers @entry and puts it in the cache, or returns false. It is always
 * writable: a read-only pin may hold a page that a write then replaces.
 */
static bool keep(struct zcoll_mr_cache *cache, struct entry *entry, char *ptr,
		 size_t len)
{
	uint64_t generation = zcoll_arena_generation();
	bool watched = !is_library_memory(ptr, len), kept;
	size_t limit;

	if (watched && !cache->domain)
		return false;
	limit = max_pinned();
	entry->mr.ptr = ptr;
	entry->mr.len = len;
	entry->range.start = (uintptr_t)ptr;
	entry->range.end = (uintptr_t)ptr + len;
	entry->generation = generation;
	zcoll_lock(&cache->lock);
	kept = make_room(cache, entry, watched, limit);
	zcoll_unlock(&cache->lock);
	if (kept && watched)
		kept = !zcoll_watch_add(cache->domain, &entry->watch, ptr, len);
	kept = kept && !register_evicting(cache, &entry->mr, true);
	if (!kept)
		zcoll_watch_remove(cache->domain, &entry->watch);

	zcoll_lock(&cache->lock);
	if (kept) {
		zcoll_interval_insert(&cache->tree, &entry->range);
		list_add(&cache->entries, &entry->link);
		cache->nr_entries++;
		cache->bytes += len;
		cache->watched_bytes += watched ? len : 0;
		cache->idle_budget = memlock_limit() / 4;
	} else {
		put_off(cache, entry->range.start, entry->range.end);
	}
	zcoll_unlock(&cache->lock);
	return kept;
}

static bool keep_held(struct zcoll_mr_cache *cache, struct entry *entry,
		      char *ptr, size_t len)
{
	uintptr_t at = (uintptr_t)ptr, start = 0, end = 0;
	const struct zcoll_interval_node *hold;

	zcoll_lock(&cache->lock);
	hold = find_hold(cache, at, at + len);
	if (hold && hold->end - hold->start > len &&
	    is_due(cache, hold->start, hold->end, true)) {
		start = hold->start;
		end = hold->end;
	}
	zcoll_unlock(&cache->lock);
	return end && keep(cache, entry, ptr - (at - start), end - start);
}

static struct entry *create(struct zcoll_mr_cache *cache, void *device,
			    char *ptr, size_t len, bool writable)
{
	struct entry *entry = calloc(1, sizeof(*entry));
	int err;

	if (!entry)
		return NULL;
	entry->mr.device = device;
	entry->users = 1;
	list_init(&entry->link);
	if (keep_held(cache, entry, ptr, len) || keep(cache, entry, ptr, len))
		return entry;
	entry->mr.ptr = ptr;
	entry->mr.len = len;
	err = register_evicting(cache, &entry->mr, writable);
	if (!err)
		return entry;
	if (err == -ENOMEM && memlock_limit() != RLIM_INFINITY)
		zcoll_memlock_notice(len, memlock_limit());
	free(entry);
	return NULL;
}

struct zcoll_mr *zcoll_mr_get(struct zcoll_mr_cache *cache, void *device,
			      void *ptr, size_t len, bool writable)
{
	struct entry *entry;

	zcoll_lock(&cache->lock);
	entry = lookup(cache, device, (uintptr_t)ptr, (uintptr_t)ptr + len);
	if (likely(entry)) {
		list_del(&entry->link);
		list_add(&cache->entries, &entry->link);
		entry->idle_since = 0;
		entry->reused = true;
		entry->users++;
	}
	zcoll_unlock(&cache->lock);
	if (!entry)
		entry = create(cache, device, ptr, len, writable);
	return entry ? &entry->mr : NULL;
}

void zcoll_mr_put(struct zcoll_mr_cache *cache, struct zcoll_mr *mr)
{
	struct entry *entry = container_of(mr, struct entry, mr);
	bool last;

	zcoll_lock(&cache->lock);
	last = !--entry->users && list_empty(&entry->link);
	zcoll_unlock(&cache->lock);
	if (last)
		destroy(cache, entry);
}

bool zcoll_mr_is_cheap(struct zcoll_mr_cache *cache, const void *ptr,
		       size_t len)
{
	uintptr_t start = (uintptr_t)ptr, end = start + len;
	bool cheap;

	if (is_library_memory(ptr, len))
		return true;
	if (!cache->domain)
		return false;
	zcoll_lock(&cache->lock);
	cheap = lookup(cache, NULL, start, end) ||
		is_due(cache, start, end, find_hold(cache, start, end));
	zcoll_unlock(&cache->lock);
	return cheap;
}

bool zcoll_mr_survives_fork(struct zcoll_mr_cache *cache, const void *ptr,
			    size_t len)
{
	struct zcoll_watch watch;
	bool kept;

	if (is_library_memory(ptr, len))
		return true;
	if (!cache->domain)
		return false;
	zcoll_lock(&cache->lock);
	kept = lookup(cache, NULL, (uintptr_t)ptr, (uintptr_t)ptr + len);
	zcoll_unlock(&cache->lock);
	if (kept)
		return true;
	if (zcoll_watch_add(cache->domain, &watch, ptr, len))
		return false;
	zcoll_watch_remove(cache->domain, &watch);
	return true;
}

bool zcoll_mr_hold(struct zcoll_mr_cache *cache,
		   struct zcoll_registration *hold, const void *ptr, size_t len)
{
	if (!len || !cache->domain || is_library_memory(ptr, len))
		return false;
	hold->range.start = (uintptr_t)ptr;
	hold->range.end = (uintptr_t)ptr + len;
	zcoll_lock(&cache->lock);
	zcoll_interval_insert(&cache->holds, &hold->range);
	zcoll_unlock(&cache->lock);
	return true;
}

void zcoll_mr_release(struct zcoll_mr_cache *cache,
		      struct zcoll_registration *hold)
{
	zcoll_lock(&cache->lock);
	zcoll_interval_remove(&cache->holds, &hold->range);
	zcoll_for_each_overlapping(range, &cache->tree, hold->range.start,
				   hold->range.end)
		if (!is_held(cache, entry_of(range)))
			retire(cache, entry_of(range));
	zcoll_unlock(&cache->lock);
}

static bool has_expired(const struct zcoll_mr_cache *cache,
			const struct entry *entry, uint64_t now)
{
	uint64_t idle = now - entry->idle_since;

	return ((idle > IDLE_NS && cache->bytes > cache->idle_budget) ||
		(idle > LONG_IDLE_NS && entry->watch.id)) &&
	       !is_held(cache, entry);
}

void zcoll_mr_expire(struct zcoll_mr_cache *cache, uint64_t now)
{
	struct entry *entry, *next;

	zcoll_lock(&cache->lock);
	list_for_each_safe(entry, next, &cache->entries, link) {
		if (entry->users)
			continue;
		if (!entry->idle_since)
			entry->idle_since = now;
		if (is_lost(cache, entry) || has_expired(cache, entry, now))
			lose(cache, entry);
	}
	zcoll_unlock(&cache->lock);
}

void zcoll_mr_forget(struct zcoll_mr_cache *cache, const void *device)
{
	struct entry *entry, *next;

	zcoll_lock(&cache->lock);
	list_for_each_safe(entry, next, &cache->entries, link)
		if (entry->mr.device == device)
			retire(cache, entry);
	zcoll_unlock(&cache->lock);
}

struct zcoll_mr_cache *zcoll_mr_cache_create(const struct zcoll_mr_ops *ops)
{
	struct zcoll_mr_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return NULL;
	cache->ops = ops;
	cache->domain = zcoll_watch_domain();
	pthread_mutex_init(&cache->lock, NULL);
	list_init(&cache->entries);
	zcoll_lock(&caches_lock);
	list_add(&caches, &cache->link);
	zcoll_unlock(&caches_lock);
	return cache;
}

void zcoll_mr_cache_destroy(struct zcoll_mr_cache *cache)
{
	struct entry *entry, *next;

	zcoll_lock(&caches_lock);
	list_del(&cache->link);
	zcoll_unlock(&caches_lock);
	list_for_each_safe(entry, next, &cache->entries, link)
		destroy(cache, entry);
	if (cache->domain)
		zcoll_domain_put(cache->domain);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

/*
 * The kernel copies a pinned page for the child, and libibverbs may hide one from
 * it instead. So no ordinary memory stays pinned that is not in use.
 */
void zcoll_mr_caches_before_fork(void)
{
	struct zcoll_mr_cache *cache;
	struct entry *entry, *next;

	zcoll_lock(&caches_lock);
	list_for_each(cache, &caches, link) {
		zcoll_lock(&cache->lock);
		list_for_each_safe(entry, next, &cache->entries, link)
			if (entry->watch.id && !entry->users)
				retire(cache, entry);
		zcoll_unlock(&cache->lock);
	}
}

void zcoll_mr_caches_after_fork(bool in_child)
{
	if (in_child)
		list_init(&caches);
	zcoll_unlock(&caches_lock);
}
