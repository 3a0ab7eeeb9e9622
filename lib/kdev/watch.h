/* SPDX-License-Identifier: MIT */
/*
 * Watches: the module tells us when a range gets other pages, and pins nothing.
 * Add the watch first, and then pin the range for writing by other means.
 */
#ifndef ZCOLL_KDEV_WATCH_H
#define ZCOLL_KDEV_WATCH_H

#include "kdev/domain.h"

/* Both are the module's. @id is 0 if there is no watch. */
struct zcoll_watch {
	uint64_t id;
	uint32_t slot;
};

/*
 * Returns a domain for watches, which no other process joins. Returns NULL if
 * there is no module that has them.
 */
struct zcoll_domain *zcoll_watch_domain(void);

/* Returns 0, or the module's error with no message. */
int zcoll_watch_add(const struct zcoll_domain *domain,
		    struct zcoll_watch *watch, const void *ptr, size_t len);
void zcoll_watch_remove(const struct zcoll_domain *domain,
			struct zcoll_watch *watch);

/* Whether the range may have other pages. That is final. Makes no system call. */
bool zcoll_watch_is_lost(const struct zcoll_domain *domain,
			 const struct zcoll_watch *watch);

/*
 * Whether the program's writes still go to the same pages. Makes a system call
 * only after a change of protection, or a fork.
 */
bool zcoll_watch_is_current(const struct zcoll_domain *domain,
			    const struct zcoll_watch *watch);

#endif /* ZCOLL_KDEV_WATCH_H */
