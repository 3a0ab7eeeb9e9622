// SPDX-License-Identifier: MIT
/*
 * Choosing a direct path for each part of a buffer, and describing it to peers.
 */
#include <stdlib.h>

#include "mem/arena.h"
#include "zerocopy/dma_batch.h"
#include "zerocopy/export.h"

static struct zcoll_region **regions_of(struct zcoll_export *export)
{
	return export->regions ? export->regions : &export->region;
}

static bool pin_iov(struct zcoll_export *export, const char *ptr, size_t len,
		    const struct zcoll_policy *policy, struct zcoll_ref *ref)
{
	struct zcoll_region **regions = regions_of(export);
	struct zcoll_region *region =
		export->nr_regions ? regions[export->nr_regions - 1] : NULL;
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
		regions[export->nr_regions++] = region;
	}
	ref->where = region->id + (start - region->range.start);
	ref->index = region->slot;
	return true;
}

static bool describe(struct zcoll_export *export, const char *ptr, size_t len,
		     const struct zcoll_policy *policy, struct zcoll_ref *ref)
{
	bool mappable = (policy->paths & BIT(ZCOLL_PATH_MAP)) &&
			zcoll_arena_find(ptr, len, &ref->where);
	/* An engine reads only regions, even of memory that peers could map. */
	unsigned int pinning = mappable ? BIT(ZCOLL_PATH_DMA) :
					  ZCOLL_MODULE_PATHS;

	if ((policy->paths & pinning) &&
	    pin_iov(export, ptr, len, policy, ref)) {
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

static bool reserve(struct zcoll_export *export, size_t nr)
{
	void *remote_iovs;

	if (nr <= export->capacity)
		return true;
	zcoll_export_destroy(export);
	if (nr > UINT32_MAX ||
	    zcoll_arena_alloc(nr * sizeof(*export->remote_iovs), &remote_iovs))
		return false;
	export->remote_iovs = remote_iovs;
	export->regions = calloc(nr, sizeof(void *));
	export->capacity = export->regions ? nr : 0;
	return export->regions;
}

static bool describe_list(struct zcoll_export *export,
			  const struct zcoll_buf *buf,
			  const struct zcoll_policy *policy)
{
	size_t start = 0;

	if (!reserve(export, buf->nr_iovs))
		return false;
	for (size_t i = 0; i < buf->nr_iovs; i++) {
		const struct zcoll_iov *iov = &buf->iovs[i];
		struct zcoll_remote_iov remote = { .end = iov->end };

		if (!describe(export, iov->ptr, iov->end - start, policy,
			      &remote.ref))
			return false;
		/*
		 * Do not rewrite an equal entry, so that it stays in the
		 * readers' caches.
		 */
		if (memcmp(&export->remote_iovs[i], &remote, sizeof(remote)) !=
		    0)
			export->remote_iovs[i] = remote;
		start = iov->end;
	}
	export->ref.index = buf->nr_iovs;
	export->ref.path = ZCOLL_REF_LIST;
	return zcoll_arena_find(export->remote_iovs, 0, &export->ref.where);
}

struct zcoll_policy zcoll_policy_choose(const struct zcoll_policy_args *args,
					const struct zcoll_buf *buf, size_t len)
{
	struct zcoll_policy policy = {
		.paths = args->paths & ~args->refused,
		.domain = args->domain,
	};

	/* A buffer exported for dma is read by pin if the engine fails. */
	if ((args->refused & BIT(ZCOLL_PATH_PIN)) ||
	    !zcoll_dma_batch_suits(policy.paths, args->listed, buf, len))
		policy.paths &= ~BIT(ZCOLL_PATH_DMA);
	if (args->listed)
		return policy;
	if (len < args->tuning->map_min)
		policy.paths = 0;
	if (len < args->cma_min || buf->len < buf->nr_iovs * args->cma_iov_min)
		policy.paths &= ~BIT(ZCOLL_PATH_CMA);
	policy.pin_min = args->tuning->pin_min;
	policy.pin_eager = args->tuning->pin_eager;
	return policy;
}

void zcoll_export_begin(struct zcoll_export *export,
			const struct zcoll_buf *buf,
			const struct zcoll_policy *policy)
{
	bool direct = false;

	export->domain = policy->domain;
	if (policy->paths && buf->iovs)
		direct = describe_list(export, buf, policy);
	else if (policy->paths && buf->len)
		direct = describe(export, buf->ptr, buf->len, policy,
				  &export->ref);
	if (!direct) {
		zcoll_export_end(export);
		export->ref =
			(struct zcoll_ref){ .path = buf->len ? ZCOLL_PATH_SHM :
							       ZCOLL_REF_NONE };
	}
	export->buf = buf;
}

void zcoll_export_end(struct zcoll_export *export)
{
	while (export->nr_regions)
		zcoll_region_put(export->domain,
				 regions_of(export)[--export->nr_regions]);
	export->buf = NULL;
	export->ref.path = ZCOLL_REF_NONE;
}

void zcoll_export_destroy(struct zcoll_export *export)
{
	if (export->remote_iovs)
		zcoll_arena_free(export->remote_iovs);
	free(export->regions);
	export->remote_iovs = NULL;
	export->regions = NULL;
	export->capacity = 0;
}
