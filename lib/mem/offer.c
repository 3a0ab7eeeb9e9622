// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "mem/arena.h"
#include "mem/offer.h"

static struct zcoll_region **regions_of(struct zcoll_offer *offer)
{
	return offer->regions ? offer->regions : &offer->region;
}

static bool pin_piece(struct zcoll_offer *offer, const char *ptr, size_t len,
		      const struct zcoll_policy *policy, struct zcoll_ref *ref)
{
	struct zcoll_region **regions = regions_of(offer);
	struct zcoll_region *region =
		offer->nr_regions ? regions[offer->nr_regions - 1] : NULL;
	uintptr_t start = (uintptr_t)ptr;

	if (!region || start < region->range.start ||
	    start + len > region->range.end) {
		if (len < policy->pin_min)
			return false;
		region = zcoll_region_get(policy->domain, ptr, len,
					  len >= policy->pin_eager ||
						  (policy->paths &
						   BIT(ZCOLL_PATH_DMA)));
		if (!region)
			return false;
		regions[offer->nr_regions++] = region;
	}
	ref->where = region->id + (start - region->range.start);
	ref->index = region->slot;
	return true;
}

static bool describe(struct zcoll_offer *offer, const char *ptr, size_t len,
		     const struct zcoll_policy *policy, struct zcoll_ref *ref)
{
	bool mappable = (policy->paths & BIT(ZCOLL_PATH_MAP)) &&
			zcoll_arena_find(ptr, len, &ref->where);
	/* An engine reads only regions, even of memory that peers could map. */
	unsigned int pinning = mappable ? BIT(ZCOLL_PATH_DMA) :
					  ZCOLL_MODULE_PATHS;

	if ((policy->paths & pinning) &&
	    pin_piece(offer, ptr, len, policy, ref)) {
		ref->path = ZCOLL_PATH_PIN;
	} else if (mappable) {
		ref->path = ZCOLL_PATH_MAP;
	} else if (policy->paths & BIT(ZCOLL_PATH_CMA)) {
		ref->where = (uintptr_t)ptr;
		ref->path = ZCOLL_PATH_CMA;
	} else {
		return false;
	}
	return true;
}

static bool reserve(struct zcoll_offer *offer, size_t nr)
{
	void *extents;

	if (nr <= offer->capacity)
		return true;
	zcoll_offer_destroy(offer);
	if (nr > UINT32_MAX ||
	    zcoll_arena_alloc(nr * sizeof(*offer->extents), &extents))
		return false;
	offer->extents = extents;
	offer->regions = calloc(nr, sizeof(void *));
	offer->capacity = offer->regions ? nr : 0;
	return offer->regions;
}

static bool describe_list(struct zcoll_offer *offer,
			  const struct zcoll_buf *buf,
			  const struct zcoll_policy *policy)
{
	size_t start = 0;

	if (!reserve(offer, buf->nr_pieces))
		return false;
	for (size_t i = 0; i < buf->nr_pieces; i++) {
		const struct zcoll_piece *piece = &buf->pieces[i];
		struct zcoll_extent extent = { .end = piece->end };

		if (!describe(offer, piece->ptr, piece->end - start, policy,
			      &extent.ref))
			return false;
		/* A table that repeats stays in the readers' caches. */
		if (memcmp(&offer->extents[i], &extent, sizeof(extent)) != 0)
			offer->extents[i] = extent;
		start = piece->end;
	}
	offer->ref.index = buf->nr_pieces;
	offer->ref.path = ZCOLL_REF_LIST;
	return zcoll_arena_find(offer->extents, 0, &offer->ref.where);
}

void zcoll_policy_refuse(struct zcoll_policy *policy, unsigned int refused)
{
	/* What is offered for dma is read by pin if the engine fails. */
	if (refused & BIT(ZCOLL_PATH_PIN))
		refused |= BIT(ZCOLL_PATH_DMA);
	policy->paths &= ~refused;
}

void zcoll_offer_begin(struct zcoll_offer *offer, const struct zcoll_buf *buf,
		       const struct zcoll_policy *policy)
{
	bool direct = false;

	offer->domain = policy->domain;
	if (policy->paths && buf->pieces)
		direct = describe_list(offer, buf, policy);
	else if (policy->paths && buf->len)
		direct = describe(offer, buf->ptr, buf->len, policy,
				  &offer->ref);
	if (!direct) {
		zcoll_offer_end(offer);
		offer->ref =
			(struct zcoll_ref){ .path = buf->len ? ZCOLL_PATH_SHM :
							       ZCOLL_REF_NONE };
	}
	offer->buf = buf;
}

void zcoll_offer_end(struct zcoll_offer *offer)
{
	while (offer->nr_regions)
		zcoll_region_put(offer->domain,
				 regions_of(offer)[--offer->nr_regions]);
	offer->buf = NULL;
	offer->ref.path = ZCOLL_REF_NONE;
}

void zcoll_offer_destroy(struct zcoll_offer *offer)
{
	if (offer->extents)
		zcoll_arena_free(offer->extents);
	free(offer->regions);
	offer->extents = NULL;
	offer->regions = NULL;
	offer->capacity = 0;
}
