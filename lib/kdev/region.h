/* SPDX-License-Identifier: MIT */
/* The registration cache: our own buffers, as regions of a domain. */
#ifndef ZCOLL_KDEV_REGION_H
#define ZCOLL_KDEV_REGION_H

#include "kdev/domain.h"

/**
 * struct zcoll_region
 * @range: whole pages; in the domain's tree while @cached
 * @id: the module's; the domain offset of the first page
 * @slot: in our status area
 * @users: calls that have offered it; it is not unpinned under them
 * @reused: a call has found it in the cache
 * @cached: later calls can find it
 * @idle_since: when a sweep first found it unused; 0 since its last use
 * @link: among the evictable; an empty list if a hold covers it, or not @cached
 */
struct zcoll_region {
	struct zcoll_interval_node range;
	uint64_t id;
	uint32_t slot;
	unsigned int users;
	bool reused;
	bool cached;
	uint64_t idle_since;
	struct list link;
};

/* An explicit registration: pinned as a whole, and passed over by eviction. */
struct zcoll_hold {
	struct zcoll_interval_node range;
};

/*
 * A region that holds the present pages of the range, or NULL. An unknown
 * range is pinned at once if @eager, and else when it is offered again; but ever
 * more seldom while its pins serve only one call. Unless a hold covers it, it
 * must fit in the first half of the memlock limit.
 */
struct zcoll_region *zcoll_region_get(struct zcoll_domain *domain,
				      const void *ptr, size_t len, bool eager);

/*
 * The same for memory that the caller cannot do without. It may take all of the
 * limit, and every idle region of the process gives way to it.
 */
struct zcoll_region *zcoll_region_require(struct zcoll_domain *domain,
					  const void *ptr, size_t len);
void zcoll_region_put(struct zcoll_domain *domain, struct zcoll_region *region);

void zcoll_hold_add(struct zcoll_domain *domain, struct zcoll_hold *hold,
		    const void *ptr, size_t len);
void zcoll_hold_remove(struct zcoll_domain *domain, struct zcoll_hold *hold);

/* Says, once, that @len bytes could not be pinned. */
void zcoll_memlock_notice(size_t len, size_t limit);

/* Unpins regions that have long been idle; if @check, outdated ones too. */
void zcoll_regions_sweep(struct zcoll_domain *domain, bool check);

/* Unpins all that no call is using. A hold is pinned again on its next use. */
void zcoll_regions_drop_idle(struct zcoll_domain *domain);

/* Frees the cache of a context that is about to be closed. */
void zcoll_regions_forget(struct zcoll_domain *domain);

#endif /* ZCOLL_KDEV_REGION_H */
