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

/* Why it should go no further, or 0. */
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

static struct zcoll_spot zcoll_spot_at(struct zcoll_region *region, u64 place)
{
	return (struct zcoll_spot){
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
		struct zcoll_spot to, from;
		int err = zcoll_copy_check(copy);
		u32 bytes;

		if (err)
			return err;
		if (fatal_signal_pending(current))
			return -EINTR;
		to = zcoll_spot_at(copy->to, sqe->local + offset);
		from = zcoll_spot_at(copy->from, sqe->remote + offset);
		bytes = min_t(u32, end - offset,
			      PAGE_SIZE - max(to.offset, from.offset));
		memcpy_page(to.page, to.offset, from.page, from.offset, bytes);
		zcoll_stat_add(ZCOLL_STAT_CPU_COPY_BYTES, bytes);
		offset += bytes;
		cond_resched();
	}
	return 0;
}

/* How many of the @max bytes at @place are physically contiguous. */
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

/* The caller must not touch @copy afterwards. */
void zcoll_copy_settle(struct zcoll_copy *copy, int err)
{
	lockdep_assert_held(&copy->dma->lock);
	if (err) {
		copy->err = copy->err ?: err;
		list_del_init(&copy->link);
	}
	/* Later, since a channel's worker cannot be the one to destroy it. */
	if (list_empty(&copy->link) && !copy->nr_pieces)
		zcoll_request_done_later(&copy->req,
					 zcoll_copy_result(copy, copy->err));
}

static void zcoll_copy_cut(struct zcoll_copy *copy, struct zcoll_piece *piece,
			   u32 max_bytes)
{
	u64 from = copy->req.sqe.remote + copy->next;
	u64 to = copy->req.sqe.local + copy->next;
	u32 bytes = min(copy->end - copy->next, max_bytes);
	u32 line = copy->dma->line;

	lockdep_assert_held(&copy->dma->lock);
	bytes = zcoll_contiguous(copy->to, to, bytes);
	bytes = zcoll_contiguous(copy->from, from, bytes);
	piece->copy = copy;
	piece->offset = copy->next;
	piece->scattered = bytes < line;
	piece->bytes = piece->scattered ? line : round_down(bytes, line);
	piece->to = zcoll_spot_at(copy->to, to);
	piece->from = zcoll_spot_at(copy->from, from);

	copy->nr_pieces++;
	copy->next += piece->bytes;
	if (copy->next == copy->end)
		list_del_init(&copy->link);
}

/* Fills in @piece from the context's oldest copy, if it has any. */
bool zcoll_piece_cut(struct zcoll_piece *piece, struct zcoll_lane *lane)
{
	struct zcoll_dma *dma = lane->dma;
	struct zcoll_copy *copy;

	mutex_lock(&dma->lock);
	copy = list_first_entry_or_null(&dma->copies, typeof(*copy), link);
	if (copy)
		zcoll_copy_cut(copy, piece, lane->channel->max_bytes);
	mutex_unlock(&dma->lock);
	piece->lane = lane;
	return copy;
}

/* Why it should not be started, or 0. */
int zcoll_piece_check(const struct zcoll_piece *piece)
{
	return zcoll_copy_check(piece->copy);
}

int zcoll_piece_by_cpu(const struct zcoll_piece *piece)
{
	return zcoll_copy_by_cpu(piece->copy, piece->offset,
				 piece->offset + piece->bytes);
}

/*
 * @result is an error, or the bytes that an engine moved. The channel's lock
 * keeps the lane from being closed, and so freed, while we unlock.
 */
void zcoll_piece_end(const struct zcoll_piece *piece, int result)
{
	struct zcoll_copy *copy = piece->copy;
	struct zcoll_dma *dma = copy->dma;

	lockdep_assert_held(&piece->lane->channel->lock);
	mutex_lock(&dma->lock);
	copy->nr_pieces--;
	copy->req.value += max(result, 0);
	zcoll_copy_settle(copy, min(result, 0));
	mutex_unlock(&dma->lock);
}
