/* SPDX-License-Identifier: MIT */
/*
 * Paths pin and dma: this process's context in a domain of the module.
 * Communicators of the same processes share one, with its registration cache,
 * its mappings and its ring.
 */
#ifndef ZCOLL_KDEV_DOMAIN_H
#define ZCOLL_KDEV_DOMAIN_H

#include <pthread.h>

#include <linux/zcoll.h>

#include "base/ds/interval.h"
#include "base/ds/list.h"

#define ZCOLL_DEVICE "/dev/zcoll"
#define ZCOLL_NR_MISSES 64

struct zcoll_cq;

/**
 * struct zcoll_miss - the history of a range that missed the registration cache
 * @start: first page
 * @end: end of the last page
 * @skip: exports to let pass before it is pinned
 * @wasted: times in a row that it was pinned, and lost before a second use
 * @penalty: further exports to let pass because of @wasted, unless a single use
 *           is worth a pin
 */
struct zcoll_miss {
	uintptr_t start, end;
	unsigned int skip;
	unsigned int wasted;
	unsigned int penalty;
};

/**
 * struct zcoll_domain - this process's membership of a domain
 * @id: random, chosen by the creator; the same in all members
 * @members: a hash of the processes that it was made for
 * @fd: the domain
 * @context_fd: our open of the device
 * @max_regions: slots in each status area
 * @helps_cache: the module has ZCOLL_FEATURE_CACHE
 * @limited: the process had a memlock limit when it joined
 * @max_mappings: of peers' regions, for the whole process
 * @status_offset: the domain offset of our status area
 * @status: our status area
 * @cq: NULL until a release store on first use
 * @refs: guarded, like @link, by the lock of the list of domains
 * @link: in that list
 * @swept: it is in the list of sweep.c, whose locks guard this
 * @sweep_link: in that list
 * @abandoned_lock: guards @abandoned; taken before @lock and the ring's
 * @abandoned: abandoned DMA batches that may still be in flight
 * @lock: guards what follows, and the entries of those lists
 * @regions: the registration cache
 * @evictable: regions outside @registrations, most recently used first
 * @registrations: explicit registrations
 * @peer_contexts: the other contexts of the domain
 * @mappings: those in the tables of @peer_contexts, oldest first
 * @misses: indexed by a hash of the range
 */
struct zcoll_domain {
	uint64_t id;
	uint64_t members;
	int fd;
	int context_fd;
	uint32_t max_regions;
	bool helps_cache;
	bool limited;
	size_t max_mappings;
	uint32_t status_bytes;
	uint64_t status_offset;
	const struct zcoll_status *status;
	struct zcoll_cq *cq;
	size_t refs;
	struct list link;
	bool swept;
	struct list sweep_link;

	pthread_mutex_t abandoned_lock;
	struct list abandoned;

	pthread_mutex_t lock;
	struct zcoll_interval_tree regions;
	struct list evictable;
	struct zcoll_interval_tree registrations;
	struct list peer_contexts;
	struct list mappings;
	size_t nr_mappings;
	struct zcoll_miss misses[ZCOLL_NR_MISSES];
};

/*
 * Opens the device and checks its ABI and features. Returns the descriptor. For RDMA,
 * go by rdma.h and not by @query.
 */
int zcoll_device_open(struct zcoll_query *query);

/* The DMA channels that a context could use now. An error if there are none. */
int zcoll_device_channels(int context_fd);

/* Finds a domain that was made for @members, or makes one. */
int zcoll_domain_create(uint64_t members, struct zcoll_domain **domain);

/* Finds domain @id, or joins it through @fd, which the caller keeps. */
int zcoll_domain_join(uint64_t id, uint64_t members, int fd,
		      struct zcoll_domain **domain);

struct zcoll_domain *zcoll_domain_get(struct zcoll_domain *domain);

/* Release all registrations, peer contexts and regions before the last put. */
void zcoll_domain_put(struct zcoll_domain *domain);

/* NULL, with errno set, on failure. */
const void *zcoll_domain_map(const struct zcoll_domain *domain, uint64_t offset,
			     size_t len);

/* zcoll_regions_drop_idle() in every domain. Call with no domain's lock. */
void zcoll_domains_drop_idle(void);

void zcoll_domain_before_fork(void);
void zcoll_domain_after_fork(bool in_child);

#endif /* ZCOLL_KDEV_DOMAIN_H */
