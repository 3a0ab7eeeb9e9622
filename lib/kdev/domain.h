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
 * struct zcoll_miss - a range that was offered
 * @start: first page
 * @end: end of the last page
 * @skip: offers to pass up
 * @wasted: times in a row that it was pinned, and lost before a second use
 * @doubt: more offers to pass up for that, unless one use repays a pin
 */
struct zcoll_miss {
	uintptr_t start, end;
	unsigned int skip;
	unsigned int wasted;
	unsigned int doubt;
};

/**
 * struct zcoll_domain
 * @id: random, chosen by the creator; the same in all members
 * @members: a hash of the processes that it was made for
 * @fd: the domain
 * @context_fd: our open of the device
 * @max_regions: slots in each status area
 * @helps_cache: the module has ZCOLL_FEATURE_CACHE
 * @limited: the process had a memlock limit when it joined
 * @max_mappings: of peers' regions, for the whole process
 * @status_bytes: length of each status area
 * @status_offset: where peers find ours
 * @status: ours
 * @dispatcher: our ring; NULL until a release store on first use
 * @refs: guarded, like @link, by the lock of the list of domains
 * @link: in that list
 * @swept: it is among the domains of sweep.c, whose locks guard this
 * @sweep_link: there
 * @strays_lock: guards @strays; taken before @lock and the ring's
 * @strays: hauls that have been abandoned
 * @lock: guards what follows, and the entries of those lists
 * @regions: the cache
 * @evictable: those of them that no hold covers, most recently used first
 * @holds: explicit registrations
 * @views: other contexts, as we map them
 * @mappings: those in the views' tables, oldest first
 * @nr_mappings: how many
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
	struct zcoll_cq *dispatcher;
	size_t refs;
	struct list link;
	bool swept;
	struct list sweep_link;

	pthread_mutex_t strays_lock;
	struct list strays;

	pthread_mutex_t lock;
	struct zcoll_interval_tree regions;
	struct list evictable;
	struct zcoll_interval_tree holds;
	struct list views;
	struct list mappings;
	size_t nr_mappings;
	struct zcoll_miss misses[ZCOLL_NR_MISSES];
};

/* Opens the device and checks that it suits us. Returns the descriptor. */
int zcoll_device_open(struct zcoll_query *query);

/* The DMA channels that a context could use now. An error if there are none. */
int zcoll_device_channels(int context_fd);

/* Finds a domain that was made for @members, or makes one. */
int zcoll_domain_create(uint64_t members, struct zcoll_domain **domain);

/* Finds domain @id, or joins it through @fd, which the caller keeps. */
int zcoll_domain_join(uint64_t id, uint64_t members, int fd,
		      struct zcoll_domain **domain);

struct zcoll_domain *zcoll_domain_get(struct zcoll_domain *domain);

/* Every hold, view and use of a region must be gone before the last put. */
void zcoll_domain_put(struct zcoll_domain *domain);

/* NULL, with errno set, on failure. */
const void *zcoll_domain_map(const struct zcoll_domain *domain, uint64_t offset,
			     size_t len);

/* zcoll_regions_drop_idle() in every domain. Call with no domain's lock. */
void zcoll_domains_drop_idle(void);

void zcoll_domain_before_fork(void);
void zcoll_domain_after_fork(bool in_child);

#endif /* ZCOLL_KDEV_DOMAIN_H */
