// SPDX-License-Identifier: MIT
/* Mapping peers' regions, and limiting the number of those mappings. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "kdev/peer_context.h"

/* A domain may keep this fraction of the mappings, whatever others have. */
#define LEAST_SHARE 64

/* The number of mappings in the tables of all domains. Atomic. */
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

/* Removes a mapping from its table. Its readers keep it until they are done. */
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

/* Evicts the oldest mapping. Ordering them by use would add to every read. */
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

static int add_context(struct zcoll_domain *domain, uint64_t status_offset,
		       struct zcoll_peer_context **result)
{
	struct zcoll_peer_context *context = calloc(
		1, sizeof(*context) + domain->max_regions * sizeof(void *));
	int err;

	if (!context)
		return zcoll_no_memory();
	context->status =
		zcoll_domain_map(domain, status_offset, domain->status_bytes);
	if (!context->status) {
		err = zcoll_errno("cannot map a peer's status area");
		free(context);
		return err;
	}
	context->domain = domain;
	context->status_offset = status_offset;
	context->refs = 1;
	list_add(&domain->peer_contexts, &context->link);
	*result = context;
	return 0;
}

int zcoll_peer_context_get(struct zcoll_domain *domain, uint64_t status_offset,
			   struct zcoll_peer_context **context)
{
	struct zcoll_peer_context *known;
	int err = 0;

	zcoll_lock(&domain->lock);
	list_for_each(known, &domain->peer_contexts, link)
		if (known->status_offset == status_offset)
			break;
	if (known) {
		known->refs++;
		*context = known;
	} else {
		err = add_context(domain, status_offset, context);
	}
	zcoll_unlock(&domain->lock);
	return err;
}

void zcoll_peer_context_put(struct zcoll_peer_context *context)
{
	struct zcoll_domain *domain = context->domain;

	zcoll_lock(&domain->lock);
	if (!--context->refs) {
		list_del(&context->link);
		for (uint32_t slot = 0; slot < domain->max_regions; slot++)
			unlist_mapping(domain, context->mappings[slot]);
		munmap((void *)context->status, domain->status_bytes);
		free(context);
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
 * The id and length may be those of two regions if the slot is being reused.
 * Then the region at @where is revoked, and the kernel refuses to map it.
 */
static struct zcoll_mapping *map_region(struct zcoll_peer_context *context,
					uint32_t slot, uint64_t where,
					size_t len)
{
	const struct zcoll_region_status *status =
		&context->status->regions[slot];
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
		.start = zcoll_domain_map(context->domain, id, region_len),
		.id = id,
		.len = region_len,
		.state = &status->state,
		.refs = 1,
	};
	if (!mapping->start) {
		free(mapping);
		return NULL;
	}
	populate(context->domain, mapping->start + (where - id), len);
	list_mapping(context->domain, mapping, &context->mappings[slot]);
	return mapping;
}

struct zcoll_mapping *zcoll_mapping_get(struct zcoll_peer_context *context,
					uint32_t slot, uint64_t where,
					size_t len)
{
	struct zcoll_mapping *mapping;

	zcoll_lock(&context->domain->lock);
	mapping = context->mappings[slot];
	if (!mapping || !covers(mapping->id, mapping->len, where, len)) {
		unlist_mapping(context->domain, mapping);
		make_room(context->domain);
		mapping = map_region(context, slot, where, len);
	}
	if (mapping)
		mapping->refs++;
	zcoll_unlock(&context->domain->lock);
	return mapping;
}

bool zcoll_mapping_put(struct zcoll_peer_context *context,
		       struct zcoll_mapping *mapping)
{
	bool valid;

	/* Pairs with the module, which clears the state before it unmaps. */
	fence_acquire();
	valid = (load_relaxed(mapping->state) & ~ZCOLL_REGION_FLAGS) ==
		mapping->id;
	zcoll_lock(&context->domain->lock);
	drop_mapping(mapping);
	zcoll_unlock(&context->domain->lock);
	return valid;
}
