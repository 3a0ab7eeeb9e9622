// SPDX-License-Identifier: GPL-2.0-only
/*
 * The progress of a copy: cutting it into chunks for the channels, copying a part
 * of it by CPU, and completing it when its last chunk has ended.
 */
#include <linux/highmem.h>
#include <linux/sched/signal.h>

#include "internal.h"
#include "trace.h"

static bool zcoll_copy_revoked(const struct zcoll_copy *copy)
{
	return READ_ONCE(copy->to->revoked) || READ_ONCE(copy->from->revoked);
}

/* Returns the error that should stop @copy, or 0. */
static int zcoll_copy_check(const struct zcoll_copy *copy)
{
	if (READ_ONCE(copy->req.cancelled))
		return -ECANCELED;
	return zcoll_copy_revoked(copy) ? -ENOENT : 0;
}

int zcoll_copy_result(const struct zcoll_copy *copy, int err)
{
	if (err)
		return err;
	return zcoll_copy_revoked(copy) ? -ENOENT : copy->req.sqe.length;
}

static struct zcoll_segment zcoll_segment_at(struct zcoll_region *region,
					     u64 place)
{
	return (struct zcoll_segment){
		.page = *zcoll_region_pages(region, place),
		.offset = offset_in_page(place),
	};
}

int zcoll_copy_by_cpu(const struct zcoll_copy *copy, u32 offset, u32 end)
{
	const struct zcoll_sqe *sqe = &copy->req.sqe;

	if (!zcoll_copy_check(copy))
		trace_zcoll_dma_fallback(&copy->req, offset, end - offset);
	while (offset < end) {
		struct zcoll_segment to, from;
		int err = zcoll_copy_check(copy);
		u32 bytes;

		if (err)
			return err;
		if (fatal_signal_pending(current))
			return -EINTR;
		to = zcoll_segment_at(copy->to, sqe->local + offset);
		from = zcoll_segment_at(copy->from, sqe->remote + offset);
		bytes = min_t(u32, end - offset,
			      PAGE_SIZE - max(to.offset, from.offset));
		memcpy_page(to.page, to.offset, from.page, from.offset, bytes);
		zcoll_stat_add(ZCOLL_STAT_CPU_COPY_BYTES, bytes);
		offset += bytes;
		cond_resched();
	}
	return 0;
}

/* Returns how many of the @max bytes at @place are physically contiguous. */
static u32 zcoll_contiguous(struct zcoll_region *region, u64 place, u32 max)
{
	struct page **page = zcoll_region_pages(region, place);
	u32 bytes = PAGE_SIZE - offset_in_page(place);

	while (bytes < max && page_to_pfn(page[1]) == page_to_pfn(page[0]) + 1) {
		bytes += PAGE_SIZE;
		page++;
	}
	return min(bytes, max);
}

/*
 * Records @err, and completes @copy if nothing of it is queued or in flight.
 * The caller must not touch @copy afterwards.
 */
void zcoll_copy_try_complete(struct zcoll_copy *copy, int err)
{
	lockdep_assert_held(&copy->dma->lock);
	if (err) {
		copy->err = copy->err ?: err;
		list_del_init(&copy->link);
	}
	/* Deferred: completing may destroy the channel whose worker called us. */
	if (list_empty(&copy->link) && !copy->nr_chunks)
		zcoll_request_done_later(&copy->req,
					 zcoll_copy_result(copy, copy->err));
}

static void zcoll_copy_cut(struct zcoll_copy *copy, struct zcoll_chunk *chunk,
			   u32 max_bytes)
{
	u64 from = copy->req.sqe.remote + copy->next;
	u64 to = copy->req.sqe.local + copy->next;
	u32 bytes = min(copy->end - copy->next, max_bytes);
	u32 line = copy->dma->line;

	lockdep_assert_held(&copy->dma->lock);
	bytes = zcoll_contiguous(copy->to, to, bytes);
	bytes = zcoll_contiguous(copy->from, from, bytes);
	chunk->copy = copy;
	chunk->offset = copy->next;
	chunk->scattered = bytes < line;
	chunk->bytes = chunk->scattered ? line : round_down(bytes, line);
	chunk->to = zcoll_segment_at(copy->to, to);
	chunk->from = zcoll_segment_at(copy->from, from);

	copy->nr_chunks++;
	copy->next += chunk->bytes;
	if (copy->next == copy->end)
		list_del_init(&copy->link);
}

/* Fills in @chunk from the context's oldest copy. Returns false if it has none. */
bool zcoll_chunk_cut(struct zcoll_chunk *chunk, struct zcoll_vchan *vchan)
{
	struct zcoll_dma *dma = vchan->dma;
	struct zcoll_copy *copy;

	mutex_lock(&dma->lock);
	copy = list_first_entry_or_null(&dma->copies, typeof(*copy), link);
	if (copy)
		zcoll_copy_cut(copy, chunk, vchan->channel->max_bytes);
	mutex_unlock(&dma->lock);
	chunk->vchan = vchan;
	return copy;
}

/* Returns the error that should keep @chunk from starting, or 0. */
int zcoll_chunk_check(const struct zcoll_chunk *chunk)
{
	return zcoll_copy_check(chunk->copy);
}

int zcoll_chunk_by_cpu(const struct zcoll_chunk *chunk)
{
	return zcoll_copy_by_cpu(chunk->copy, chunk->offset,
				 chunk->offset + chunk->bytes);
}

/*
 * @result is an error, or the number of bytes that an engine moved. The
 * channel's lock keeps the vchan from being closed, and so &struct zcoll_dma
 * from being freed, while we unlock it.
 */
void zcoll_chunk_end(const struct zcoll_chunk *chunk, int result)
{
	struct zcoll_copy *copy = chunk->copy;
	struct zcoll_dma *dma = copy->dma;

	lockdep_assert_held(&chunk->vchan->channel->lock);
	mutex_lock(&dma->lock);
	copy->nr_chunks--;
	copy->req.value += max(result, 0);
	zcoll_copy_try_complete(copy, min(result, 0));
	mutex_unlock(&dma->lock);
}
