// SPDX-License-Identifier: GPL-2.0-only
/*
 * The COPY opcode: validates an entry, and chooses between DMA engines and the
 * CPU.
 */
#include <linux/sched.h>

#include "dma.h"
#include "internal.h"

/*
 * CPU time in a worker is charged to no cgroup. So all users share one worker,
 * and their copies take turns in it.
 */
static struct workqueue_struct *zcoll_copy_wq;
#define ZCOLL_TURN_BYTES SZ_1M

static struct zcoll_copy *zcoll_copy_of(struct zcoll_request *req)
{
	return container_of(req, struct zcoll_copy, req);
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

/*
 * Sets the part of @copy that engines will move: the whole lines (see
 * &zcoll_dma.line) of the destination. Returns false if engines can move
 * nothing.
 */
static bool zcoll_copy_set_dma_range(struct zcoll_copy *copy,
				     const struct zcoll_dma *dma)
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

/* The copy may complete at once, but the context's reference keeps @dma valid. */
static void zcoll_copy_queue(struct zcoll_copy *copy, struct zcoll_dma *dma)
{
	unsigned int i;

	kref_get(&dma->ref);
	copy->dma = dma;
	mutex_lock(&dma->lock);
	list_add_tail(&copy->link, &dma->copies);
	mutex_unlock(&dma->lock);
	for (i = 0; i < dma->nr_vchans; i++)
		zcoll_vchan_wake(&dma->vchans[i]);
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
	if (!dma || !zcoll_copy_set_dma_range(copy, dma))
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

	/* A copy by the CPU notices the cancellation in its next turn. */
	if (!dma)
		return;
	mutex_lock(&dma->lock);
	if (!list_empty(&copy->link))
		zcoll_copy_try_complete(copy, -ECANCELED);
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
	err = zcoll_bus_notifiers_register();
	if (err)
		destroy_workqueue(zcoll_copy_wq);
	return err;
}

/* Every ring has stopped, so all remaining copies have been cancelled. */
void zcoll_copy_exit(void)
{
	zcoll_bus_notifiers_unregister();
	destroy_workqueue(zcoll_copy_wq);
}
