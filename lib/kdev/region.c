// SPDX-License-Identifier: MIT
/* The registration cache. Static functions here expect the domain's lock. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "kdev/region.h"
#include "kdev/sweep.h"

/* Exports to let pass after a range could not be pinned. */
#define RETRY_AFTER 256
/* The penalty doubles with each wasted pin, up to this many times. */
#define MAX_WASTED 8
/*
 * How long an unused region stays: briefly under a memlock limit, which others
 * may be waiting for. Each IDLE_BYTES of such regions add a second, so that
 * pinning them again costs a negligible share of the time.
 */
#define IDLE_SECONDS 60
#define LIMITED_IDLE_SECONDS 2
#define IDLE_BYTES (16 * MIB)

static struct zcoll_region *region_of(struct zcoll_interval_node *range)
{
	return container_of(range, struct zcoll_region, range);
}

static size_t region_bytes(const struct zcoll_region *region)
{
	return region->range.end - region->range.start;
}

static rlim_t memlock_limit(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_cur;
}

static int region_ioctl(const struct zcoll_domain *domain,
			const struct zcoll_region *region, unsigned long cmd)
{
	struct zcoll_region_id arg = { .size = sizeof(arg), .id = region->id };

	return ioctl(domain->context_fd, cmd, &arg);
}

/* Takes a region out of the cache, and unpins it unless a call is using it. */
static void retire(struct zcoll_domain *domain, struct zcoll_region *region)
{
	if (region->cached)
		zcoll_interval_remove(&domain->regions, &region->range);
	region->cached = false;
	list_del(&region->link);
	if (region->users)
		return;
	region_ioctl(domain, region, ZCOLL_IOC_REGION_DEREGISTER);
	free(region);
}

static struct zcoll_miss *miss_of(struct zcoll_domain *domain, uintptr_t start,
				  uintptr_t end)
{
	return &domain->misses[hash_mix(start, end) % ZCOLL_NR_MISSES];
}

/*
 * Retires a region that its owner did not release, and records whether its pin
 * was wasted.
 */
static void lose(struct zcoll_domain *domain, struct zcoll_region *region)
{
	struct zcoll_miss *seen =
		miss_of(domain, region->range.start, region->range.end);

	if (seen->start == region->range.start &&
	    seen->end == region->range.end) {
		seen->wasted = region->reused ?
				       0 :
				       min_size(seen->wasted + 1, MAX_WASTED);
		seen->penalty = seen->wasted ? BIT(seen->wasted) - 2 : 0;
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

static const struct zcoll_interval_node *
find_registration(const struct zcoll_domain *domain, uintptr_t start,
		  uintptr_t end)
{
	return zcoll_interval_find(&domain->registrations, start, end, NULL);
}

static bool is_registered(const struct zcoll_domain *domain,
			  const struct zcoll_region *region)
{
	return find_registration(domain, region->range.start,
				 region->range.end);
}

static struct zcoll_region *lookup(struct zcoll_domain *domain, uintptr_t start,
				   uintptr_t end)
{
	struct zcoll_interval_node *range;

	while ((range = zcoll_interval_find(&domain->regions, start, end,
					    NULL))) {
		if (is_current(domain, region_of(range)))
			return region_of(range);
		lose(domain, region_of(range));
	}
	return NULL;
}

/* Regions of freed buffers would otherwise keep their old pages for good. */
static void retire_outdated(struct zcoll_domain *domain)
{
	zcoll_for_each_interval(range, &domain->regions)
		if (!is_current(domain, region_of(range)))
			lose(domain, region_of(range));
}

/* Unpins at least one region, and @bytes if it can, oldest first. */
static bool evict(struct zcoll_domain *domain, size_t bytes)
{
	struct list *link = domain->evictable.prev;
	size_t evicted = 0;

	while (link != &domain->evictable && (!evicted || evicted < bytes)) {
		struct zcoll_region *region =
			container_of(link, struct zcoll_region, link);

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): lose() unlinks */
		link = link->prev;
		if (region->users)
			continue;
		evicted += region_bytes(region);
		lose(domain, region);
	}
	return evicted;
}

void zcoll_memlock_notice(size_t len, size_t limit)
{
	zcoll_notice(
		"the memlock limit of %zu KiB leaves no room to pin %zu KiB, so some buffers are copied instead; raise ulimit -l",
		limit / KIB, len / KIB);
}

/* Whether to try again after a registration failed with @err. */
static bool make_room(struct zcoll_domain *domain, int err,
		      const struct zcoll_region_register *arg, bool required)
{
	rlim_t limit, room;

	if (err == ENOSPC)
		return evict(domain, 0);
	if (err != ENOMEM)
		return err == EINTR;
	limit = memlock_limit();
	room = arg->flags & ZCOLL_REGISTER_CACHED ? limit / 2 : limit;
	if (arg->length <= room && evict(domain, arg->length))
		return true;
	if (limit != RLIM_INFINITY && !required)
		zcoll_memlock_notice(arg->length, limit);
	return false;
}

static struct zcoll_region *pin(struct zcoll_domain *domain, uintptr_t start,
				uintptr_t end, bool required)
{
	bool registered = find_registration(domain, start, end);
	struct zcoll_region_register arg = {
		.size = sizeof(arg),
		.addr = start,
		.length = end - start,
	};
	struct zcoll_region *region = calloc(1, sizeof(*region));

	if (!region)
		return NULL;
	if (!required && !registered && domain->helps_cache)
		arg.flags = ZCOLL_REGISTER_CACHED;
	while (ioctl(domain->context_fd, ZCOLL_IOC_REGION_REGISTER, &arg)) {
		if (!make_room(domain, errno, &arg, required)) {
			free(region);
			return NULL;
		}
	}
	region->range.start = start;
	region->range.end = end;
	region->id = arg.id;
	region->slot = arg.slot;
	region->cached = true;
	zcoll_interval_insert(&domain->regions, &region->range);
	list_init(&region->link);
	if (!registered)
		list_add(&domain->evictable, &region->link);
	return region;
}

static struct zcoll_region *pin_if_due(struct zcoll_domain *domain,
				       uintptr_t start, uintptr_t end,
				       bool eager)
{
	struct zcoll_miss *seen = miss_of(domain, start, end);
	struct zcoll_region *region;

	if (seen->start != start || seen->end != end)
		*seen = (struct zcoll_miss){ start, end, .skip = !eager };
	if (seen->skip) {
		seen->skip--;
		return NULL;
	}
	if (seen->penalty && !eager) {
		seen->penalty--;
		return NULL;
	}
	if (!domain->helps_cache || !load_relaxed(&domain->swept))
		retire_outdated(domain);
	region = pin(domain, start, end, false);
	if (!region)
		seen->skip = RETRY_AFTER;
	return region;
}

static void use(struct zcoll_domain *domain, struct zcoll_region *region)
{
	region->users++;
	region->idle_since = 0;
	if (list_empty(&region->link))
		return;
	list_del(&region->link);
	list_add(&domain->evictable, &region->link);
}

struct zcoll_region *zcoll_region_get(struct zcoll_domain *domain,
				      const void *ptr, size_t len, bool eager)
{
	uintptr_t start = round_down((uintptr_t)ptr, getpagesize());
	uintptr_t end = round_up((uintptr_t)ptr + len, getpagesize());
	const struct zcoll_interval_node *registration;
	struct zcoll_region *region;

	zcoll_lock(&domain->lock);
	region = lookup(domain, start, end);
	if (likely(region)) {
		region->reused = true;
		use(domain, region);
		zcoll_unlock(&domain->lock);
		return region;
	}
	registration = find_registration(domain, start, end);
	if (registration)
		region = pin_if_due(domain, registration->start,
				    registration->end, true);
	if (!region)
		region = pin_if_due(domain, start, end, eager);
	if (region)
		use(domain, region);
	zcoll_unlock(&domain->lock);
	if (region)
		zcoll_sweep_add(domain);
	return region;
}

static struct zcoll_region *try_require(struct zcoll_domain *domain,
					uintptr_t start, uintptr_t end)
{
	struct zcoll_region *region;

	zcoll_lock(&domain->lock);
	region = lookup(domain, start, end) ?: pin(domain, start, end, true);
	if (region)
		use(domain, region);
	zcoll_unlock(&domain->lock);
	return region;
}

struct zcoll_region *zcoll_region_require(struct zcoll_domain *domain,
					  const void *ptr, size_t len)
{
	uintptr_t start = round_down((uintptr_t)ptr, getpagesize());
	uintptr_t end = round_up((uintptr_t)ptr + len, getpagesize());
	struct zcoll_region *region = try_require(domain, start, end);

	if (!region) {
		zcoll_domains_drop_idle();
		region = try_require(domain, start, end);
	}
	if (region)
		zcoll_sweep_add(domain);
	return region;
}

void zcoll_region_put(struct zcoll_domain *domain, struct zcoll_region *region)
{
	zcoll_lock(&domain->lock);
	region->users--;
	if (!region->cached)
		retire(domain, region);
	zcoll_unlock(&domain->lock);
}

void zcoll_registration_add(struct zcoll_domain *domain,
			    struct zcoll_registration *registration,
			    const void *ptr, size_t len)
{
	uintptr_t start = round_down((uintptr_t)ptr, getpagesize());
	uintptr_t end = round_up((uintptr_t)ptr + len, getpagesize());
	bool pinned;

	registration->range.start = start;
	registration->range.end = end;
	zcoll_lock(&domain->lock);
	zcoll_interval_insert(&domain->registrations, &registration->range);
	zcoll_for_each_overlapping(range, &domain->regions, start, end)
		if (start <= range->start && range->end <= end)
			list_del(&region_of(range)->link);
	pinned = !lookup(domain, start, end) && pin(domain, start, end, false);
	zcoll_unlock(&domain->lock);
	if (pinned)
		zcoll_sweep_add(domain);
}

void zcoll_registration_remove(struct zcoll_domain *domain,
			       struct zcoll_registration *registration)
{
	zcoll_lock(&domain->lock);
	zcoll_interval_remove(&domain->registrations, &registration->range);
	zcoll_for_each_overlapping(range, &domain->regions,
				   registration->range.start,
				   registration->range.end)
		if (!is_registered(domain, region_of(range)))
			retire(domain, region_of(range));
	zcoll_unlock(&domain->lock);
}

static void expire(struct zcoll_domain *domain)
{
	struct zcoll_region *region, *next;
	uint64_t now = now_ns(), seconds;
	size_t bytes = 0;

	if (list_empty(&domain->evictable))
		return;
	list_for_each(region, &domain->evictable, link)
		bytes += region_bytes(region);
	seconds = domain->limited ? LIMITED_IDLE_SECONDS : IDLE_SECONDS;
	seconds += bytes / IDLE_BYTES;
	list_for_each_safe(region, next, &domain->evictable, link) {
		if (region->users)
			continue;
		if (!region->idle_since)
			region->idle_since = now;
		else if (now - region->idle_since >= seconds * NSEC_PER_SEC)
			lose(domain, region);
	}
}

void zcoll_regions_sweep(struct zcoll_domain *domain, bool check)
{
	zcoll_lock(&domain->lock);
	if (check)
		retire_outdated(domain);
	expire(domain);
	zcoll_unlock(&domain->lock);
}

void zcoll_regions_drop_idle(struct zcoll_domain *domain)
{
	zcoll_lock(&domain->lock);
	zcoll_for_each_interval(range, &domain->regions)
		if (!region_of(range)->users)
			retire(domain, region_of(range));
	zcoll_unlock(&domain->lock);
}

void zcoll_regions_forget(struct zcoll_domain *domain)
{
	zcoll_for_each_interval(range, &domain->regions) {
		zcoll_interval_remove(&domain->regions, range);
		free(region_of(range));
	}
}
