// SPDX-License-Identifier: MIT
/* Static functions here expect the domain's lock. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "mem/region.h"

/* Offers to pass up after a range could not be pinned. */
#define RETRY_AFTER 256
/* Doubt doubles with each wasted pin, so many times. */
#define MAX_WASTED 8

static int region_ioctl(const struct zcoll_domain *domain,
			const struct zcoll_region *region, unsigned long cmd)
{
	struct zcoll_region_id arg = { .size = sizeof(arg), .id = region->id };

	return ioctl(domain->context_fd, cmd, &arg);
}

/* Takes a region out of the cache, and unpins it unless a call is using it. */
static void retire(struct zcoll_domain *domain, struct zcoll_region *region)
{
	list_del(&region->link);
	if (region->users)
		return;
	region_ioctl(domain, region, ZCOLL_IOC_REGION_DEREGISTER);
	free(region);
}

static struct zcoll_sighting *sighting_of(struct zcoll_domain *domain,
					  uintptr_t start, uintptr_t end)
{
	return &domain->sightings[hash_mix(start, end) % ZCOLL_NR_SIGHTINGS];
}

/* Retires a region that its owner has not given up, and notes if it paid. */
static void lose(struct zcoll_domain *domain, struct zcoll_region *region)
{
	struct zcoll_sighting *seen =
		sighting_of(domain, region->start, region->end);

	if (seen->start == region->start && seen->end == region->end) {
		seen->wasted = region->reused ?
				       0 :
				       min_size(seen->wasted + 1, MAX_WASTED);
		seen->doubt = seen->wasted ? BIT(seen->wasted) - 2 : 0;
	}
	retire(domain, region);
}

static bool is_current(const struct zcoll_domain *domain,
		       const struct zcoll_region *region)
{
	return load_acquire(&domain->status->regions[region->slot].state) ==
		       region->id ||
	       !region_ioctl(domain, region, ZCOLL_IOC_REGION_CHECK);
}

static const struct zcoll_hold *find_hold(const struct zcoll_domain *domain,
					  uintptr_t start, uintptr_t end)
{
	const struct zcoll_hold *hold;

	list_for_each(hold, &domain->holds, link)
		if (hold->start <= start && end <= hold->end)
			break;
	return hold;
}

static struct zcoll_region *lookup(struct zcoll_domain *domain, uintptr_t start,
				   uintptr_t end)
{
	struct zcoll_region *region, *next;

	list_for_each_safe(region, next, &domain->regions, link) {
		if (start < region->start || region->end < end)
			continue;
		if (is_current(domain, region))
			return region;
		lose(domain, region);
	}
	return NULL;
}

/* Regions of freed buffers would otherwise keep their old pages for good. */
static void retire_outdated(struct zcoll_domain *domain)
{
	struct zcoll_region *region, *next;

	list_for_each_safe(region, next, &domain->regions, link)
		if (!is_current(domain, region))
			lose(domain, region);
}

/* Unpins at least one region, and @bytes if it can, oldest first. */
static bool evict(struct zcoll_domain *domain, size_t bytes)
{
	struct list *link = domain->regions.prev;
	size_t evicted = 0;

	while (link != &domain->regions && (!evicted || evicted < bytes)) {
		struct zcoll_region *region =
			container_of(link, struct zcoll_region, link);

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): lose() unlinks */
		link = link->prev;
		if (region->users ||
		    find_hold(domain, region->start, region->end))
			continue;
		evicted += region->end - region->start;
		lose(domain, region);
	}
	return evicted;
}

void zcoll_memlock_notice(size_t len, size_t limit)
{
	zcoll_notice(
		"cannot pin %zu KiB within the memlock limit of %zu KiB, so some buffers are copied instead; raise ulimit -l",
		len / KIB, limit / KIB);
}

/* Whether to try again after pinning @len bytes failed with @err. */
static bool make_room(struct zcoll_domain *domain, int err, size_t len)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	if (err == ENOSPC)
		return evict(domain, 0);
	if (err != ENOMEM)
		return err == EINTR;
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (len <= limit.rlim_cur && evict(domain, len))
		return true;
	if (limit.rlim_cur != RLIM_INFINITY)
		zcoll_memlock_notice(len, limit.rlim_cur);
	return false;
}

static struct zcoll_region *pin(struct zcoll_domain *domain, uintptr_t start,
				uintptr_t end)
{
	struct zcoll_region_register arg = {
		.size = sizeof(arg),
		.addr = start,
		.length = end - start,
	};
	struct zcoll_region *region = calloc(1, sizeof(*region));

	if (!region)
		return NULL;
	retire_outdated(domain);
	while (ioctl(domain->context_fd, ZCOLL_IOC_REGION_REGISTER, &arg)) {
		if (!make_room(domain, errno, end - start)) {
			free(region);
			return NULL;
		}
	}
	region->start = start;
	region->end = end;
	region->id = arg.id;
	region->slot = arg.slot;
	list_add(&domain->regions, &region->link);
	return region;
}

static struct zcoll_region *pin_if_due(struct zcoll_domain *domain,
				       uintptr_t start, uintptr_t end,
				       bool eager)
{
	struct zcoll_sighting *seen = sighting_of(domain, start, end);
	struct zcoll_region *region;

	if (seen->start != start || seen->end != end)
		*seen = (struct zcoll_sighting){ start, end, .skip = !eager };
	if (seen->skip) {
		seen->skip--;
		return NULL;
	}
	if (seen->doubt && !eager) {
		seen->doubt--;
		return NULL;
	}
	region = pin(domain, start, end);
	if (!region)
		seen->skip = RETRY_AFTER;
	return region;
}

struct zcoll_region *zcoll_region_get(struct zcoll_domain *domain,
				      const void *ptr, size_t len, bool eager)
{
	uintptr_t start = round_down((uintptr_t)ptr, getpagesize());
	uintptr_t end = round_up((uintptr_t)ptr + len, getpagesize());
	const struct zcoll_hold *hold;
	struct zcoll_region *region;

	zcoll_lock(&domain->lock);
	region = lookup(domain, start, end);
	if (region)
		region->reused = true;
	hold = region ? NULL : find_hold(domain, start, end);
	if (hold)
		region = pin_if_due(domain, hold->start, hold->end, true);
	if (!region)
		region = pin_if_due(domain, start, end, eager);
	if (region) {
		region->users++;
		list_del(&region->link);
		list_add(&domain->regions, &region->link);
	}
	zcoll_unlock(&domain->lock);
	return region;
}

void zcoll_region_put(struct zcoll_domain *domain, struct zcoll_region *region)
{
	zcoll_lock(&domain->lock);
	region->users--;
	if (list_empty(&region->link))
		retire(domain, region);
	zcoll_unlock(&domain->lock);
}

void zcoll_hold_add(struct zcoll_domain *domain, struct zcoll_hold *hold,
		    const void *ptr, size_t len)
{
	hold->start = round_down((uintptr_t)ptr, getpagesize());
	hold->end = round_up((uintptr_t)ptr + len, getpagesize());
	zcoll_lock(&domain->lock);
	list_add(&domain->holds, &hold->link);
	if (!lookup(domain, hold->start, hold->end))
		pin(domain, hold->start, hold->end);
	zcoll_unlock(&domain->lock);
}

void zcoll_hold_remove(struct zcoll_domain *domain, struct zcoll_hold *hold)
{
	struct zcoll_region *region, *next;

	zcoll_lock(&domain->lock);
	list_del(&hold->link);
	list_for_each_safe(region, next, &domain->regions, link)
		if (region->start < hold->end && hold->start < region->end &&
		    !find_hold(domain, region->start, region->end))
			retire(domain, region);
	zcoll_unlock(&domain->lock);
}

void zcoll_regions_forget(struct zcoll_domain *domain)
{
	struct zcoll_region *region, *next;

	list_for_each_safe(region, next, &domain->regions, link)
		free(region);
	list_init(&domain->regions);
}
