// SPDX-License-Identifier: MIT
/* Building, submitting and cancelling batches of DMA copies. */
#include <stdlib.h>

#include "base/error.h"
#include "base/lock.h"
#include "zerocopy/dma_batch.h"

/*
 * Unless the user listed dma, smaller copies are not worth a pin and a sleep.
 */
#define DMA_MIN MIB
#define DMA_MIN_IOV (64 * KIB)
#define STUCK_NS (2 * NSEC_PER_SEC)

__thread bool zcoll_in_background;
__thread bool zcoll_awaits_dma;

bool zcoll_dma_batch_suits(unsigned int paths, bool listed,
			   const struct zcoll_buf *buf, size_t len)
{
	if (!(paths & BIT(ZCOLL_PATH_DMA)))
		return false;
	return listed || (len >= DMA_MIN && zcoll_in_background &&
			  buf->len >= buf->nr_iovs * DMA_MIN_IOV);
}

/* Returns @array with space for at least @nr + 1 elements, or NULL. */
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

static struct zcoll_region *pin(struct zcoll_dma_batch *dma_batch,
				const char *ptr, size_t len)
{
	struct zcoll_region **regions =
		grow(dma_batch->regions, dma_batch->nr_regions,
		     &dma_batch->max_regions, sizeof(void *));
	struct zcoll_region *region;

	if (!regions)
		return NULL;
	dma_batch->regions = regions;
	region = zcoll_region_get(dma_batch->domain, ptr, len, true);
	if (region)
		regions[dma_batch->nr_regions++] = region;
	return region;
}

/*
 * Returns the domain offset of @offset in our own @buf, or 0. It pins the whole
 * iov entry, so that its blocks share one region, across calls too.
 */
static uint64_t domain_offset_of(struct zcoll_dma_batch *dma_batch,
				 const struct zcoll_buf *buf, size_t offset)
{
	const struct zcoll_region *region;
	size_t start = 0, len;
	char *ptr;

	if (buf->iovs)
		zcoll_find_entry(buf->iovs, buf->nr_iovs, sizeof(*buf->iovs),
				 offset, &start);
	len = zcoll_buf_run(buf, start, buf->len - start, &ptr);
	region = pin(dma_batch, ptr, len);
	if (!region)
		return 0;
	return region->id + ((uintptr_t)ptr - region->range.start) +
	       (offset - start);
}

/* Adds a copy from domain offset @remote, and trims @len to what it covers. */
static bool add_copy(struct zcoll_dma_batch *dma_batch, uint64_t remote,
		     const struct zcoll_buf *to, size_t to_offset, size_t *len)
{
	uint64_t local =
		remote && *len ? domain_offset_of(dma_batch, to, to_offset) : 0;
	struct zcoll_sqe *sqes;
	char *ptr;

	if (!local)
		return false;
	sqes = grow(dma_batch->sqes, dma_batch->nr, &dma_batch->capacity,
		    sizeof(*sqes));
	if (!sqes)
		return false;
	*len = zcoll_buf_run(to, to_offset,
			     min_size(*len, ZCOLL_MAX_ENTRY_BYTES), &ptr);
	dma_batch->sqes = sqes;
	sqes[dma_batch->nr++] = (struct zcoll_sqe){
		.opcode = ZCOLL_SQE_COPY,
		.length = (uint32_t)*len,
		.local = local,
		.remote = remote,
	};
	return true;
}

static void release_regions(struct zcoll_dma_batch *dma_batch, size_t keep)
{
	while (dma_batch->nr_regions > keep)
		zcoll_region_put(dma_batch->domain,
				 dma_batch->regions[--dma_batch->nr_regions]);
}

static bool roll_back(struct zcoll_dma_batch *dma_batch, size_t nr,
		      size_t nr_regions)
{
	dma_batch->nr = nr;
	release_regions(dma_batch, nr_regions);
	return false;
}

bool zcoll_dma_batch_add(struct zcoll_dma_batch *dma_batch,
			 struct zcoll_import *import, size_t offset,
			 const struct zcoll_buf *to, size_t to_offset,
			 size_t len)
{
	size_t nr = dma_batch->nr, nr_regions = dma_batch->nr_regions;

	for (size_t done = 0, run; done < len; done += run) {
		uint64_t remote;

		run = zcoll_import_domain_offset(import, offset + done,
						 len - done, &remote);
		if (!add_copy(dma_batch, remote, to, to_offset + done, &run))
			return roll_back(dma_batch, nr, nr_regions);
	}
	return true;
}

bool zcoll_dma_batch_add_own(struct zcoll_dma_batch *dma_batch,
			     const struct zcoll_buf *from, size_t offset,
			     const struct zcoll_buf *to, size_t to_offset,
			     size_t len)
{
	size_t nr = dma_batch->nr, nr_regions = dma_batch->nr_regions;

	for (size_t done = 0, run; done < len; done += run) {
		char *in, *out;

		run = zcoll_buf_run(from, offset + done, len - done, &in);
		run = zcoll_buf_run(to, to_offset + done, run, &out);
		if (in != out &&
		    !add_copy(dma_batch,
			      domain_offset_of(dma_batch, from, offset + done),
			      to, to_offset + done, &run))
			return roll_back(dma_batch, nr, nr_regions);
	}
	return true;
}

static void fail(struct zcoll_dma_batch *dma_batch, int err)
{
	int none = 0;

	__atomic_compare_exchange_n(&dma_batch->error, &none, err, false,
				    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/*
 * The batch may be freed once the count is stored. @submitted may lag behind
 * the doorbell, but then the submitter is awake and has yet to read the count.
 */
static bool complete(struct zcoll_client *client, const struct zcoll_cqe *cqe)
{
	struct zcoll_dma_batch *dma_batch =
		container_of(client, struct zcoll_dma_batch, client);
	size_t completed = dma_batch->completed + 1;
	bool last = completed >= load_relaxed(&dma_batch->submitted);

	if (cqe->result < 0)
		fail(dma_batch, cqe->result);
	store_release(&dma_batch->completed, completed);
	return last;
}

static void submit(struct zcoll_dma_batch *dma_batch)
{
	size_t first = dma_batch->submitted, taken = 0;
	int err = zcoll_cq_open(dma_batch->domain);

	if (!first)
		dma_batch->client.complete = complete;
	if (!err)
		taken = zcoll_cq_submit(dma_batch->domain, &dma_batch->client,
					dma_batch->sqes + first,
					dma_batch->nr - first, &err);
	store_relaxed(&dma_batch->submitted, first + taken);
	if (err)
		fail(dma_batch, err);
}

static bool in_flight(const struct zcoll_dma_batch *dma_batch)
{
	/* Pairs with complete(). */
	return load_acquire(&dma_batch->completed) != dma_batch->submitted;
}

bool zcoll_dma_batch_poll(struct zcoll_dma_batch *dma_batch)
{
	if (dma_batch->submitted < dma_batch->nr &&
	    !load_relaxed(&dma_batch->error))
		submit(dma_batch);
	if (in_flight(dma_batch))
		zcoll_cq_poll(dma_batch->domain);
	if (load_relaxed(&dma_batch->error))
		dma_batch->nr = dma_batch->submitted;
	if (dma_batch->submitted == dma_batch->nr && !in_flight(dma_batch))
		return true;
	zcoll_awaits_dma = true;
	return false;
}

bool zcoll_dma_batch_end(struct zcoll_dma_batch *dma_batch)
{
	int err = dma_batch->error;

	/*
	 * A revoked region means that its owner failed, which is reported
	 * elsewhere.
	 */
	if (err && err != -ENOENT && !dma_batch->owner)
		zcoll_notice(
			"a copy by path dma failed (%s), so the CPU makes it instead",
			strerror(-err));
	roll_back(dma_batch, 0, 0);
	dma_batch->submitted = 0;
	dma_batch->completed = 0;
	dma_batch->error = 0;
	dma_batch->owner = NULL;
	return !err;
}

void zcoll_dma_batch_abandon(struct zcoll_dma_batch *dma_batch,
			     const void *owner)
{
	struct zcoll_domain *domain = dma_batch->domain;

	dma_batch->owner = owner;
	dma_batch->warn_at = now_ns() + STUCK_NS;
	fail(dma_batch, -ECANCELED);
	if (in_flight(dma_batch))
		zcoll_cq_cancel(domain, &dma_batch->client);
	zcoll_lock(&domain->abandoned_lock);
	list_add(&domain->abandoned, &dma_batch->link);
	zcoll_unlock(&domain->abandoned_lock);
}

static bool drain(struct zcoll_dma_batch *dma_batch)
{
	if (zcoll_dma_batch_poll(dma_batch)) {
		list_del(&dma_batch->link);
		zcoll_dma_batch_end(dma_batch);
		return true;
	}
	if (now_ns() >= dma_batch->warn_at)
		zcoll_notice(
			"a DMA engine is stuck with the copies of a failed call, which cannot return until they end");
	return false;
}

bool zcoll_dma_batches_drain(struct zcoll_domain *domain, const void *owner)
{
	struct zcoll_dma_batch *dma_batch, *next;
	bool drained = true;

	zcoll_lock(&domain->abandoned_lock);
	list_for_each_safe(dma_batch, next, &domain->abandoned, link)
		if (dma_batch->owner == owner)
			drained &= drain(dma_batch);
	zcoll_unlock(&domain->abandoned_lock);
	return drained;
}

void zcoll_dma_batch_destroy(struct zcoll_dma_batch *dma_batch)
{
	free(dma_batch->sqes);
	free(dma_batch->regions);
	*dma_batch = (struct zcoll_dma_batch){ 0 };
}
