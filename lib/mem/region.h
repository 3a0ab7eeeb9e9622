/* SPDX-License-Identifier: MIT */
/* The registration cache: our own buffers, as regions of a domain. */
#ifndef ZCOLL_MEM_REGION_H
#define ZCOLL_MEM_REGION_H

#include "mem/domain.h"

/**
 * struct zcoll_region
 * @start: first page
 * @end: end of the last page
 * @id: the module's; the domain offset of @start
 * @slot: in our status area
 * @users: calls that have offered it; it is not unpinned under them
 * @reused: a call has found it in the cache
 * @link: in the cache; an empty list once the region is out of date
 */
struct zcoll_region {
	uintptr_t start, end;
	uint64_t id;
	uint32_t slot;
	unsigned int users;
	bool reused;
	struct list link;
};

/* An explicit registration: pinned as a whole, and passed over by eviction. */
struct zcoll_hold {
	uintptr_t start, end;
	struct list link;
};

/*
 * A region that holds the present pages of the range, or NULL. An unknown
 * range is pinned at once if @eager, and else when it is offered again; but ever
 * more seldom while its pins serve only one call.
 */
struct zcoll_region *zcoll_region_get(struct zcoll_domain *domain,
				      const void *ptr, size_t len, bool eager);
void zcoll_region_put(struct zcoll_domain *domain, struct zcoll_region *region);

void zcoll_hold_add(struct zcoll_domain *domain, struct zcoll_hold *hold,
		    const void *ptr, size_t len);
void zcoll_hold_remove(struct zcoll_domain *domain, struct zcoll_hold *hold);

/* Says, once, that @len bytes could not be pinned. */
void zcoll_memlock_notice(size_t len, size_t limit);

/* Frees the cache of a context that is about to be closed. */
void zcoll_regions_forget(struct zcoll_domain *domain);

#endif /* ZCOLL_MEM_REGION_H */
