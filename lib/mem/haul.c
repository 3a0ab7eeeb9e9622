// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/error.h"
#include "base/lock.h"
#include "mem/haul.h"

/* Unless dma is listed: the least that is worth pinning and a sleep. */
#define DMA_MIN MIB
#define DMA_MIN_PIECE (64 * KIB)
#define STUCK_NS (2 * NSEC_PER_SEC)

__thread bool zcoll_in_background;
__thread bool zcoll_awaits_engine;

bool zcoll_haul_suits(unsigned int paths, bool listed,
		      const struct zcoll_buf *buf, size_t len)
{
	if (!(paths & BIT(ZCOLL_PATH_DMA)))
		return false;
	return listed || (len >= DMA_MIN && zcoll_in_background &&
			  buf->len >= buf->nr_pieces * DMA_MIN_PIECE);
}

/* @array, with room for one more than @nr; or NULL. */
static void *grow(void *array, size_t nr, size_t *capacity, size_t size)
{
	size_t more = max_size(2 * nr, 16);

	if (nr < *capacity)
		return array;
	array = reallocarray(array, more, size);
	if (array)
		*capacity = more;
	return array;
}

static struct zcoll_region *hold(struct zcoll_haul *haul, const char *ptr,
				 size_t len)
{
	struct zcoll_region **regions = grow(haul->regions, haul->nr_regions,
					     &haul->max_regions,
					     sizeof(void *));
	struct zcoll_region *region;

	if (!regions)
		return NULL;
	haul->regions = regions;
	region = zcoll_region_get(haul->domain, ptr, len, true);
	if (region)
		regions[haul->nr_regions++] = region;
	return region;
}

/*
 * The place of @offset in our own @buf, or 0. Pins the whole piece, so that its
 * blocks share a region, from call to call too.
 */
static uint64_t place_of(struct zcoll_haul *haul, const struct zcoll_buf *buf,
			 size_t offset)
{
	const struct zcoll_region *region;
	size_t start = 0, len;
	char *ptr;

	if (buf->pieces)
		zcoll_find_entry(buf->pieces, buf->nr_pieces,
				 sizeof(*buf->pieces), offset, &start);
	len = zcoll_buf_run(buf, start, buf->len - start, &ptr);
	region = hold(haul, ptr, len);
	if (!region)
		return 0;
	return region->id + ((uintptr_t)ptr - region->range.start) +
	       (offset - start);
}

/* Adds a copy from @place, and cuts @len down to what it takes. */
static bool add_copy(struct zcoll_haul *haul, uint64_t place,
		     const struct zcoll_buf *to, size_t to_offset, size_t *len)
{
	uint64_t local = place && *len ? place_of(haul, to, to_offset) : 0;
	struct zcoll_sqe *sqes;
	char *ptr;

	if (!local)
		return false;
	sqes = grow(haul->sqes, haul->nr, &haul->capacity, sizeof(*sqes));
	if (!sqes)
		return false;
	*len = zcoll_buf_run(to, to_offset,
			     min_size(*len, ZCOLL_MAX_ENTRY_BYTES), &ptr);
	haul->sqes = sqes;
	sqes[haul->nr++] = (struct zcoll_sqe){
		.opcode = ZCOLL_SQE_COPY,
		.length = (uint32_t)*len,
		.local = local,
		.remote = place,
	};
	return true;
}

static void release_regions(struct zcoll_haul *haul, size_t keep)
{
	while (haul->nr_regions > keep)
		zcoll_region_put(haul->domain,
				 haul->regions[--haul->nr_regions]);
}

static bool take_back(struct zcoll_haul *haul, size_t nr, size_t nr_regions)
{
	haul->nr = nr;
	release_regions(haul, nr_regions);
	return false;
}

bool zcoll_haul_add(struct zcoll_haul *haul, struct zcoll_source *source,
		    size_t offset, const struct zcoll_buf *to, size_t to_offset,
		    size_t len)
{
	size_t nr = haul->nr, nr_regions = haul->nr_regions;

	for (size_t done = 0, run; done < len; done += run) {
		uint64_t place;

		run = zcoll_source_place(source, offset + done, len - done,
					 &place);
		if (!add_copy(haul, place, to, to_offset + done, &run))
			return take_back(haul, nr, nr_regions);
	}
	return true;
}

bool zcoll_haul_add_own(struct zcoll_haul *haul, const struct zcoll_buf *from,
			size_t offset, const struct zcoll_buf *to,
			size_t to_offset, size_t len)
{
	size_t nr = haul->nr, nr_regions = haul->nr_regions;

	for (size_t done = 0, run; done < len; done += run) {
		char *in, *out;

		run = zcoll_buf_run(from, offset + done, len - done, &in);
		run = zcoll_buf_run(to, to_offset + done, run, &out);
		if (in != out &&
		    !add_copy(haul, place_of(haul, from, offset + done), to,
			      to_offset + done, &run))
			return take_back(haul, nr, nr_regions);
	}
	return true;
}

static void fail(struct zcoll_haul *haul, int err)
{
	int none = 0;

	__atomic_compare_exchange_n(&haul->error, &none, err, false,
				    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/*
 * The haul may be gone once the count is stored. @submitted may lag behind the
 * doorbell, but then the submitter is awake, and has yet to look at the count.
 */
static bool complete(struct zcoll_client *client, const struct zcoll_cqe *cqe)
{
	struct zcoll_haul *haul =
		container_of(client, struct zcoll_haul, client);
	size_t completed = haul->completed + 1;
	bool last = completed >= load_relaxed(&haul->submitted);

	if (cqe->result < 0)
		fail(haul, cqe->result);
	store_release(&haul->completed, completed);
	return last;
}

static void submit(struct zcoll_haul *haul)
{
	size_t first = haul->submitted, taken = 0;
	int err = zcoll_dispatch_open(haul->domain);

	if (!first)
		haul->client.complete = complete;
	if (!err)
		taken = zcoll_dispatch_submit(haul->domain, &haul->client,
					      haul->sqes + first,
					      haul->nr - first, &err);
	store_relaxed(&haul->submitted, first + taken);
	if (err)
		fail(haul, err);
}

static bool in_flight(const struct zcoll_haul *haul)
{
	/* Pairs with complete(). */
	return load_acquire(&haul->completed) != haul->submitted;
}

bool zcoll_haul_poll(struct zcoll_haul *haul)
{
	if (haul->submitted < haul->nr && !load_relaxed(&haul->error))
		submit(haul);
	if (in_flight(haul))
		zcoll_dispatch_poll(haul->domain);
	if (load_relaxed(&haul->error))
		haul->nr = haul->submitted;
	if (haul->submitted == haul->nr && !in_flight(haul))
		return true;
	zcoll_awaits_engine = true;
	return false;
}

bool zcoll_haul_end(struct zcoll_haul *haul)
{
	int err = haul->error;

	/* A revoked region is its owner's doing, which is reported as that. */
	if (err && err != -ENOENT && !haul->owner)
		zcoll_notice(
			"a copy by path dma failed (%s), so the CPU makes it instead",
			strerror(-err));
	take_back(haul, 0, 0);
	haul->submitted = 0;
	haul->completed = 0;
	haul->error = 0;
	haul->owner = NULL;
	return !err;
}

void zcoll_haul_abandon(struct zcoll_haul *haul, const void *owner)
{
	struct zcoll_domain *domain = haul->domain;

	haul->owner = owner;
	haul->complain_at = now_ns() + STUCK_NS;
	fail(haul, -ECANCELED);
	if (in_flight(haul))
		zcoll_dispatch_cancel(domain, &haul->client);
	zcoll_lock(&domain->strays_lock);
	list_add(&domain->strays, &haul->link);
	zcoll_unlock(&domain->strays_lock);
}

static bool settle(struct zcoll_haul *haul)
{
	if (zcoll_haul_poll(haul)) {
		list_del(&haul->link);
		zcoll_haul_end(haul);
		return true;
	}
	if (now_ns() >= haul->complain_at)
		zcoll_notice(
			"a DMA engine is stuck with the copies of a failed call, which cannot return until they end");
	return false;
}

bool zcoll_hauls_settle(struct zcoll_domain *domain, const void *owner)
{
	struct zcoll_haul *haul, *next;
	bool settled = true;

	zcoll_lock(&domain->strays_lock);
	list_for_each_safe(haul, next, &domain->strays, link)
		if (haul->owner == owner)
			settled &= settle(haul);
	zcoll_unlock(&domain->strays_lock);
	return settled;
}

void zcoll_haul_destroy(struct zcoll_haul *haul)
{
	free(haul->sqes);
	free(haul->regions);
	*haul = (struct zcoll_haul){ 0 };
}
