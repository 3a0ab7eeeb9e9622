// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "kdev/peer_context.h"

/* A domain may keep this fraction of the mappings, whatever others have. */
#define LEAST_SHARE 64

/* In the tables of all domains. Atomic. */
static size_t nr_mappings;

static void drop_mapping(struct zcoll_mapping *mapping)
{
	if (--mapping->refs)
		return;
	munmap((void *)mapping->start, mapping->len);
	free(mapping);
}

static void list_mapping(struct zcoll_domain *domain,
			 struct zcoll_mapping *mapping,
			 struct zcoll_mapping **entry)
{
	*entry = mapping;
	mapping->entry = entry;
	list_add_tail(&domain->mappings, &mapping->link);
	domain->nr_mappings++;
	__atomic_add_fetch(&nr_mappings, 1, __ATOMIC_RELAXED);
}

/* Its readers keep it until they are done. */
static void unlist_mapping(struct zcoll_domain *domain,
			   struct zcoll_mapping *mapping)
{
	if (!mapping)
		return;
	*mapping->entry = NULL;
	list_del(&mapping->link);
	domain->nr_mappings--;
	__atomic_sub_fetch(&nr_mappings, 1, __ATOMIC_RELAXED);
	drop_mapping(mapping);
}

/* Oldest first, and not by use, which would cost every read. */
static void make_room(struct zcoll_domain *domain)
{
	if (load_relaxed(&nr_mappings) >= domain->max_mappings &&
	    domain->nr_mappings > domain->max_mappings / LEAST_SHARE)
		unlist_mapping(domain, list_first(&domain->mappings,
						  struct zcoll_mapping, link));
}

void zcoll_mappings_forget(void)
{
	nr_mappings = 0;
}

static int add_view(struct zcoll_domain *domain, uint64_t status_offset,
		    struct zcoll_peer_context **result)
{
	struct zcoll_peer_context *view =
		calloc(1, sizeof(*view) + domain->max_regions * sizeof(void *));
	int err;

	if (!view)
		return zcoll_no_memory();
	view->status =
		zcoll_domain_map(domain, status_offset, domain->status_bytes);
	if (!view->status) {
		err = zcoll_errno("cannot map a peer's status area");
		free(view);
		return err;
	}
	view->domain = domain;
	view->status_offset = status_offset;
	view->refs = 1;
	list_add(&domain->views, &view->link);
	*result = view;
	return 0;
}

int zcoll_peer_context_get(struct zcoll_domain *domain, uint64_t status_offset,
			   struct zcoll_peer_context **view)
{
	struct zcoll_peer_context *known;
	int err = 0;

	zcoll_lock(&domain->lock);
	list_for_each(known, &domain->views, link)
		if (known->status_offset == status_offset)
			break;
	if (known) {
		known->refs++;
		*view = known;
	} else {
		err = add_view(domain, status_offset, view);
	}
	zcoll_unlock(&domain->lock);
	return err;
}

void zcoll_peer_context_put(struct zcoll_peer_context *view)
{
	struct zcoll_domain *domain = view->domain;

	zcoll_lock(&domain->lock);
	if (!--view->refs) {
		list_del(&view->link);
		for (uint32_t slot = 0; slot < domain->max_regions; slot++)
			unlist_mapping(domain, view->mappings[slot]);
		munmap((void *)view->status, domain->status_bytes);
		free(view);
	}
	zcoll_unlock(&domain->lock);
}

static bool covers(uint64_t id, uint64_t region_len, uint64_t where, size_t len)
{
	return id && where >= id && where + len <= id + region_len;
}

/* Only saves faults, so a failure does not matter. */
static void populate(const struct zcoll_domain *domain, const char *start,
		     size_t len)
{
	struct zcoll_populate arg = {
		.size = sizeof(arg),
		.addr = round_down((uintptr_t)start, getpagesize()),
	};

	arg.length = round_up((uintptr_t)start + len, getpagesize()) - arg.addr;
	ioctl(domain->context_fd, ZCOLL_IOC_POPULATE, &arg);
}

/*
 * The id and length may be those of two regions if the slot is changing hands.
 * Then the region at @where is revoked, and the kernel refuses to map it.
 */
static struct zcoll_mapping *map_region(struct zcoll_peer_context *view,
					uint32_t slot, uint64_t where,
					size_t len)
{
	const struct zcoll_region_status *status = &view->status->regions[slot];
	uint64_t id = load_acquire(&status->state) & ~ZCOLL_REGION_FLAGS;
	uint64_t region_len = load_relaxed(&status->length);
	struct zcoll_mapping *mapping;

	if (!covers(id, region_len, where, len)) {
		errno = ENOENT;
		return NULL;
	}
	mapping = malloc(sizeof(*mapping));
	if (!mapping)
		return NULL;
	*mapping = (struct zcoll_mapping){
		.start = zcoll_domain_map(view->domain, id, region_len),
		.id = id,
		.len = region_len,
		.state = &status->state,
		.refs = 1,
	};
	if (!mapping->start) {
		free(mapping);
		return NULL;
	}
	populate(view->domain, mapping->start + (where - id), len);
	list_mapping(view->domain, mapping, &view->mappings[slot]);
	return mapping;
}

struct zcoll_mapping *zcoll_mapping_get(struct zcoll_peer_context *view,
					uint32_t slot, uint64_t where,
					size_t len)
{
	struct zcoll_mapping *mapping;

	zcoll_lock(&view->domain->lock);
	mapping = view->mappings[slot];
	if (!mapping || !covers(mapping->id, mapping->len, where, len)) {
		unlist_mapping(view->domain, mapping);
		make_room(view->domain);
		mapping = map_region(view, slot, where, len);
	}
	if (mapping)
		mapping->refs++;
	zcoll_unlock(&view->domain->lock);
	return mapping;
}

bool zcoll_mapping_put(struct zcoll_peer_context *view,
		       struct zcoll_mapping *mapping)
{
	bool stands;

	/* Pairs with the module, which clears the state before it unmaps. */
	fence_acquire();
	stands = (load_relaxed(mapping->state) & ~ZCOLL_REGION_FLAGS) ==
		 mapping->id;
	zcoll_lock(&view->domain->lock);
	drop_mapping(mapping);
	zcoll_unlock(&view->domain->lock);
	return stands;
}
