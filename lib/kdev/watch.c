// SPDX-License-Identifier: MIT
/* Adding, reading and removing the module's watches. */
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "kdev/watch.h"

struct zcoll_domain *zcoll_watch_domain(void)
{
	struct zcoll_query query = { .size = sizeof(query) };
	struct zcoll_domain *domain;

	if (zcoll_domain_create(zcoll_random(), &domain))
		return NULL;
	if (!ioctl(domain->context_fd, ZCOLL_IOC_QUERY_CORE, &query) &&
	    (query.features & ZCOLL_FEATURE_WATCH))
		return domain;
	zcoll_domain_put(domain);
	return NULL;
}

int zcoll_watch_add(const struct zcoll_domain *domain,
		    struct zcoll_watch *watch, const void *ptr, size_t len)
{
	uintptr_t start = round_down((uintptr_t)ptr, getpagesize());
	struct zcoll_region_register arg = {
		.size = sizeof(arg),
		.flags = ZCOLL_REGISTER_WATCH,
		.addr = start,
		.length = round_up((uintptr_t)ptr + len, getpagesize()) - start,
	};

	if (ioctl(domain->context_fd, ZCOLL_IOC_REGION_REGISTER, &arg))
		return last_errno();
	*watch = (struct zcoll_watch){ arg.id, arg.slot };
	return 0;
}

static int watch_ioctl(const struct zcoll_domain *domain,
		       const struct zcoll_watch *watch, unsigned long cmd)
{
	struct zcoll_region_id arg = { .size = sizeof(arg), .id = watch->id };

	return ioctl(domain->context_fd, cmd, &arg);
}

void zcoll_watch_remove(const struct zcoll_domain *domain,
			struct zcoll_watch *watch)
{
	if (watch->id)
		watch_ioctl(domain, watch, ZCOLL_IOC_REGION_DEREGISTER);
	watch->id = 0;
}

static uint64_t state_of(const struct zcoll_domain *domain,
			 const struct zcoll_watch *watch)
{
	return load_acquire(&domain->status->regions[watch->slot].state);
}

bool zcoll_watch_is_lost(const struct zcoll_domain *domain,
			 const struct zcoll_watch *watch)
{
	return (state_of(domain, watch) & ~ZCOLL_REGION_STALE) != watch->id;
}

bool zcoll_watch_is_current(const struct zcoll_domain *domain,
			    const struct zcoll_watch *watch)
{
	return state_of(domain, watch) == watch->id ||
	       (!zcoll_watch_is_lost(domain, watch) &&
		!watch_ioctl(domain, watch, ZCOLL_IOC_REGION_CHECK));
}
