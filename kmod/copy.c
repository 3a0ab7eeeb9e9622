// SPDX-License-Identifier: GPL-2.0-only
/* ZCOLL_SQE_COPY: what the CPU does of it, and how the rest is cut into pieces. */
#include <linux/highmem.h>
#include <linux/sched/signal.h>

#include "channel.h"
#include "dma.h"
#include "trace.h"

/**
 * struct zcoll_copy - a request to copy
 * @req: Its value counts the bytes that engines have moved
 * @to: The region of the entry's local place
 * @from: That of its remote place
 * @dma: Set if it was queued. Its lock then guards the fields below.
 * @link: In &zcoll_dma.copies, or empty
 * @next: Offset of the first byte that is in no piece yet
 * @end: Offset of the tail, which the CPU has copied
 * @nr_pieces: Cut and not yet ended
 * @err: The first reason why a byte was not copied
 * @work: Copies from @next on, if neither an engine nor the submitter can
 *
 * It ends when it is out of the queue and has no pieces. Until then it holds
 * both regions, and so their pins.
 */
struct zcoll_copy {
	struct zcoll_request req;
	struct zcoll_region *to;
	struct zcoll_region *from;
	struct zcoll_dma *dma;
	struct list_head link;
	u32 next;
	u32 end;
	unsigned int nr_pieces;
	int err;
	struct work_struct work;
};

/*
 * What a worker copies is charged to no cgroup. So all users together get one
 * worker, and their copies take turns in it.
 */
static struct workqueue_struct *zcoll_copy_wq;
#define ZCOLL_TURN_BYTES SZ_1M

static struct zcoll_copy *zcoll_copy_of(struct zcoll_request *req)
{
	return container_of(req, struct zcoll_copy, req);
}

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

static int zcoll_copy_result(const struct zcoll_copy *copy, int err)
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

static int zcoll_copy_by_cpu(const struct zcoll_copy *copy, u32 offset, u32 end)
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
static void zcoll_copy_settle(struct zcoll_copy *copy, int err)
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

const struct zcoll_request *zcoll_piece_request(const struct zcoll_piece *piece)
{
	return &piece->copy->req;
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

static int zcoll_copy_find_regions(struct zcoll_copy *copy)
{
	const struct zcoll_sqe *sqe = &copy->req.sqe;
	struct zcoll_context *ctx = copy->req.ctx;
	struct zcoll_region *region;

	region = zcoll_region_find(ctx, sqe->local, sqe->length,
				   ZCOLL_REGION_WRITE);
	if (IS_ERR(region))
		return PTR_ERR(region);
	copy->to = region;
	region = zcoll_region_find(ctx, sqe->remote, sqe->length,
				   ZCOLL_REGION_READ_ANY);
	if (IS_ERR(region))
		return PTR_ERR(region);
	copy->from = region;
	return zcoll_check_overlap(copy->to, sqe->local, copy->from,
				   sqe->remote, sqe->length);
}

/* Marks the whole lines of the destination, if engines can fill any. */
static bool zcoll_copy_mark(struct zcoll_copy *copy, const struct zcoll_dma *dma)
{
	const struct zcoll_sqe *sqe = &copy->req.sqe;
	u64 first = ALIGN(sqe->local, dma->line);
	u64 last = ALIGN_DOWN(sqe->local + sqe->length, dma->line);

	if (first >= last || !IS_ALIGNED(sqe->local - sqe->remote, dma->align))
		return false;
	copy->next = first - sqe->local;
	copy->end = last - sqe->local;
	return true;
}

/* The context's reference keeps @dma, though the copy may end at once. */
static void zcoll_copy_queue(struct zcoll_copy *copy, struct zcoll_dma *dma)
{
	unsigned int i;

	kref_get(&dma->ref);
	copy->dma = dma;
	mutex_lock(&dma->lock);
	list_add_tail(&copy->link, &dma->copies);
	mutex_unlock(&dma->lock);
	for (i = 0; i < dma->nr_lanes; i++)
		zcoll_lane_wake(&dma->lanes[i]);
}

static void zcoll_copy_turn(struct work_struct *work)
{
	struct zcoll_copy *copy = container_of(work, typeof(*copy), work);
	u32 length = copy->req.sqe.length;
	u32 end = min_t(u32, length, copy->next + ZCOLL_TURN_BYTES);
	int err = zcoll_copy_by_cpu(copy, copy->next, end);

	zcoll_stat_add(ZCOLL_STAT_COPY_TURNS, 1);
	copy->next = end;
	if (err || end == length)
		zcoll_request_done(&copy->req, zcoll_copy_result(copy, err));
	else
		queue_work(zcoll_copy_wq, work);
}

static int zcoll_copy_without_engine(struct zcoll_copy *copy)
{
	u32 length = copy->req.sqe.length;

	if (current->mm == copy->req.ctx->mm)
		return zcoll_copy_result(copy,
					 zcoll_copy_by_cpu(copy, 0, length));
	INIT_WORK(&copy->work, zcoll_copy_turn);
	queue_work(zcoll_copy_wq, &copy->work);
	return -EIOCBQUEUED;
}

static int zcoll_copy_start(struct zcoll_request *req)
{
	struct zcoll_copy *copy = zcoll_copy_of(req);
	u32 length = req->sqe.length;
	struct zcoll_dma *dma;
	int err;

	err = zcoll_copy_find_regions(copy);
	if (err)
		return err;
	dma = zcoll_dma_of(req->ctx);
	if (IS_ERR(dma))
		return PTR_ERR(dma);
	if (!dma || !zcoll_copy_mark(copy, dma))
		return zcoll_copy_without_engine(copy);

	err = zcoll_copy_by_cpu(copy, 0, copy->next) ?:
	      zcoll_copy_by_cpu(copy, copy->end, length);
	if (err)
		return err;
	zcoll_copy_queue(copy, dma);
	return -EIOCBQUEUED;
}

static void zcoll_copy_cancel(struct zcoll_request *req)
{
	struct zcoll_copy *copy = zcoll_copy_of(req);
	struct zcoll_dma *dma = copy->dma;

	/* Otherwise its next turn sees that it is cancelled. */
	if (!dma)
		return;
	mutex_lock(&dma->lock);
	if (!list_empty(&copy->link))
		zcoll_copy_settle(copy, -ECANCELED);
	mutex_unlock(&dma->lock);
}

static void zcoll_copy_release(struct zcoll_request *req)
{
	struct zcoll_copy *copy = zcoll_copy_of(req);

	if (copy->dma)
		zcoll_dma_put(copy->dma);
	if (copy->from)
		zcoll_region_put(copy->from);
	if (copy->to)
		zcoll_region_put(copy->to);
}

const struct zcoll_request_ops *zcoll_copy_ops(void)
{
	static const struct zcoll_request_ops ops = {
		.size = sizeof(struct zcoll_copy),
		.uses = ZCOLL_USES_LENGTH | ZCOLL_USES_LOCAL | ZCOLL_USES_REMOTE,
		.start = zcoll_copy_start,
		.cancel = zcoll_copy_cancel,
		.release = zcoll_copy_release,
	};

	return &ops;
}

int __init zcoll_copy_init(void)
{
	int err;

	zcoll_copy_wq = alloc_ordered_workqueue("zcoll-copy", 0);
	if (!zcoll_copy_wq)
		return -ENOMEM;
	err = zcoll_dma_watch_buses();
	if (err)
		destroy_workqueue(zcoll_copy_wq);
	return err;
}

/* Every ring has stopped, so what is left has been cancelled. */
void zcoll_copy_exit(void)
{
	zcoll_dma_unwatch_buses();
	destroy_workqueue(zcoll_copy_wq);
}
