/* SPDX-License-Identifier: MIT */
/* The registration cache: our own buffers, as regions of a domain. */
#ifndef ZCOLL_KDEV_REGION_H
#define ZCOLL_KDEV_REGION_H

#include "kdev/domain.h"

/**
 * struct zcoll_region - a pinned range
 * @range: whole pages; in the domain's tree while @cached
 * @id: the module's; the domain offset of the first page
 * @slot: in our status area
 * @users: calls that have exported it; it stays pinned while there are any
 * @reused: a call has found it in the cache
 * @cached: later calls can find it
 * @idle_since: when a sweep first found it unused; 0 since its last use
 * @link: in the evictable list; empty if an explicit registration covers it, or
 *        it is not @cached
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

/* An explicit registration. It is pinned as a whole, and never evicted. */
struct zcoll_registration {
	struct zcoll_interval_node range;
};

/*
 * Returns a region that holds the current pages of the range, or NULL. An
 * unknown range is pinned at once if @eager, and otherwise when it is exported
 * again; but less and less often while its pins serve only one call. Unless an
 * explicit registration covers it, it must fit in half of the memlock limit.
 */
struct zcoll_region *zcoll_region_get(struct zcoll_domain *domain,
				      const void *ptr, size_t len, bool eager);

/*
 * The same for memory that the caller cannot do without. It may take all of the
 * limit, and every idle region of the process is unpinned if need be.
 */
struct zcoll_region *zcoll_region_require(struct zcoll_domain *domain,
					  const void *ptr, size_t len);
void zcoll_region_put(struct zcoll_domain *domain, struct zcoll_region *region);

void zcoll_registration_add(struct zcoll_domain *domain,
			    struct zcoll_registration *registration,
			    const void *ptr, size_t len);
void zcoll_registration_remove(struct zcoll_domain *domain,
			       struct zcoll_registration *registration);

/* Says, once, that @len bytes could not be pinned. */
void zcoll_memlock_notice(size_t len, size_t limit);

/* Unpins regions that have long been idle; if @check, outdated ones too. */
void zcoll_regions_sweep(struct zcoll_domain *domain, bool check);

/*
 * Unpins every unused region. An explicit registration is pinned again on its
 * next use.
 */
void zcoll_regions_drop_idle(struct zcoll_domain *domain);

/* Frees the cache of a context that is about to be closed. */
void zcoll_regions_forget(struct zcoll_domain *domain);

#endif /* ZCOLL_KDEV_REGION_H */
