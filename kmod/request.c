// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life cycle of requests, and of chains of requests linked by
 * ZCOLL_SQE_LINK: starting, completing and cancelling them. The code of each
 * opcode is reached through &struct zcoll_request_ops.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "ring.h"
#include "trace.h"

struct workqueue_struct *zcoll_wq;

static int zcoll_request_check(const struct zcoll_request *req)
{
	const struct zcoll_sqe *sqe = &req->sqe;
	unsigned int given = (sqe->length ? ZCOLL_USES_LENGTH : 0) |
			     (sqe->local ? ZCOLL_USES_LOCAL : 0) |
			     (sqe->remote ? ZCOLL_USES_REMOTE : 0) |
			     (sqe->value ? ZCOLL_USES_VALUE : 0) |
			     (sqe->connection ? ZCOLL_USES_CONNECTION : 0) |
			     (sqe->key ? ZCOLL_USES_KEY : 0);

	if (!req->ops || sqe->flags & ~ZCOLL_SQE_LINK ||
	    given & ~req->ops->uses || sqe->__reserved[0] || sqe->__reserved[1])
		return -EOPNOTSUPP;
	if (req->ops->uses & ZCOLL_USES_LENGTH &&
	    (!sqe->length || sqe->length > ZCOLL_MAX_ENTRY_BYTES))
		return -EINVAL;
	return 0;
}

static void zcoll_request_work(struct work_struct *work)
{
	struct zcoll_request *req = container_of(work, typeof(*req), work);

	zcoll_request_done(req, req->result);
}

struct zcoll_request *zcoll_request_create(struct zcoll_context *ctx,
					   const struct zcoll_sqe *sqe,
					   const struct zcoll_request_ops *ops)
{
	struct zcoll_request *req;

	req = kzalloc(ops ? ops->size : sizeof(*req), GFP_KERNEL_ACCOUNT);
	if (!req)
		return NULL;
	req->ctx = ctx;
	req->sqe = *sqe;
	req->ops = ops;
	if (ops && ops->prepare && !ops->prepare(req)) {
		kfree(req);
		return NULL;
	}
	zcoll_context_get(ctx);
	INIT_WORK(&req->work, zcoll_request_work);
	zcoll_stat_add(ZCOLL_STAT_REQUESTS, 1);
	return req;
}

static void zcoll_request_unprepare(struct zcoll_request *req)
{
	if (req->ops && req->ops->unprepare)
		req->ops->unprepare(req);
}

/* Returns the next request of the chain. */
static struct zcoll_request *zcoll_request_free(struct zcoll_request *req)
{
	struct zcoll_request *next = req->next;

	zcoll_context_put(req->ctx);
	kfree(req);
	zcoll_stat_add(ZCOLL_STAT_REQUESTS, -1);
	return next;
}

static struct zcoll_request *zcoll_request_complete(struct zcoll_request *req,
						    int result)
{
	struct zcoll_cqe cqe = {
		.user_data = req->sqe.user_data,
		.result = result,
		.key = result < 0 ? 0 : req->key,
		.value = result < 0 ? 0 : req->value,
	};

	if (req->started && req->ops->release)
		req->ops->release(req);
	zcoll_request_unprepare(req);
	trace_zcoll_ring_complete(req, result);
	zcoll_ring_post(req->ctx->ring, &cqe);
	return zcoll_request_free(req);
}

/* Frees a chain whose entries were not consumed, and posts no completions. */
void zcoll_chain_free(struct zcoll_request *first)
{
	while (first) {
		zcoll_request_unprepare(first);
		first = zcoll_request_free(first);
		cond_resched();
	}
}

/* Completes each request of a chain with @err. The chain must be in no list. */
void zcoll_chain_fail(struct zcoll_request *first, int err)
{
	while (first) {
		first = zcoll_request_complete(first, err);
		cond_resched();
	}
}

/*
 * Completes @req. Returns the next request of the chain if the caller must
 * start it, or else NULL.
 */
static struct zcoll_request *zcoll_request_end(struct zcoll_request *req,
					       int result)
{
	struct zcoll_ring *ring = req->ctx->ring;
	struct zcoll_request *next;
	bool go_on;

	mutex_lock(&ring->lock);
	go_on = req->next && result >= 0 && !req->cancelled;
	if (go_on)
		list_replace(&req->chain, &req->next->chain);
	else
		list_del(&req->chain);
	mutex_unlock(&ring->lock);

	next = zcoll_request_complete(req, result);
	if (go_on)
		return next;
	zcoll_chain_fail(next, -ECANCELED);
	return NULL;
}

/* Returns what zcoll_request_end() does, or NULL if the request is in flight. */
static struct zcoll_request *zcoll_request_start(struct zcoll_request *req)
{
	int result = req->cancelled ? -ECANCELED : zcoll_request_check(req);

	lockdep_assert_held(&req->ctx->ring->start_lock);
	if (!result) {
		req->started = true;
		result = req->ops->start(req);
	}
	return result == -EIOCBQUEUED ? NULL : zcoll_request_end(req, result);
}

void zcoll_chain_start(struct zcoll_request *req)
{
	struct zcoll_ring *ring = req->ctx->ring;

	mutex_lock(&ring->lock);
	list_add_tail(&req->chain, &ring->chains);
	mutex_unlock(&ring->lock);
	while (req) {
		if (fatal_signal_pending(current))
			req = zcoll_request_end(req, -EINTR);
		else
			req = zcoll_request_start(req);
		cond_resched();
	}
}

/* The caller holds a reference on the context, so ours is not the last. */
static void zcoll_ring_kick(struct zcoll_ring *ring)
{
	zcoll_context_get(ring->ctx);
	if (!queue_work(zcoll_wq, &ring->work))
		zcoll_context_put(ring->ctx);
}

/*
 * Drops the start lock, and requeues the worker, which may have failed to take
 * it.
 */
void zcoll_chains_unlock(struct zcoll_ring *ring)
{
	if (unlikely(ring->before_unlock)) {
		ring->before_unlock(ring->ctx);
		ring->before_unlock = NULL;
	}
	mutex_unlock(&ring->start_lock);
	mutex_lock(&ring->lock);
	if (!list_empty(&ring->ready))
		zcoll_ring_kick(ring);
	mutex_unlock(&ring->lock);
}

static void zcoll_request_defer(struct zcoll_request *req)
{
	struct zcoll_context *ctx = zcoll_context_get(req->ctx);
	struct zcoll_ring *ring = ctx->ring;

	mutex_lock(&ring->lock);
	list_add_tail(&req->ready, &ring->ready);
	/* From here a worker may end the request, and drop its reference. */
	mutex_unlock(&ring->lock);
	if (!zcoll_ring_is_poller(ring))
		zcoll_ring_kick(ring);
	zcoll_context_put(ctx);
}

static struct zcoll_request *zcoll_ring_next_ready(struct zcoll_ring *ring)
{
	struct zcoll_request *req;

	mutex_lock(&ring->lock);
	req = list_first_entry_or_null(&ring->ready, typeof(*req), ready);
	if (req)
		list_del(&req->ready);
	mutex_unlock(&ring->lock);
	return req;
}

/* Does the worker's job in a poller, which has not kicked it. */
void zcoll_chains_start_ready(struct zcoll_ring *ring)
{
	struct zcoll_request *req;

	lockdep_assert_held(&ring->start_lock);
	while (!fatal_signal_pending(current) &&
	       (req = zcoll_ring_next_ready(ring))) {
		req = zcoll_request_start(req);
		if (req)
			zcoll_request_defer(req);
		cond_resched();
	}
}

/*
 * Starts one ready request in each run, so that a cancellation or an exit waits
 * for one at most. It only tries the lock: a doorbell can copy for hours, and
 * workers that waited for it would use up the workqueue, which all users share.
 */
void zcoll_chains_resume(struct work_struct *work)
{
	struct zcoll_ring *ring = container_of(work, typeof(*ring), work);
	struct zcoll_request *req;

	if (mutex_trylock(&ring->start_lock)) {
		req = zcoll_ring_next_ready(ring);
		if (req)
			req = zcoll_request_start(req);
		zcoll_chains_unlock(ring);
		if (req)
			zcoll_request_defer(req);
	}
	zcoll_context_put(ring->ctx);
}

void zcoll_request_done(struct zcoll_request *req, int result)
{
	might_sleep();
	req = zcoll_request_end(req, result);
	if (req)
		zcoll_request_defer(req);
}

void zcoll_request_done_later(struct zcoll_request *req, int result)
{
	req->result = result;
	queue_work(zcoll_wq, &req->work);
}

static bool zcoll_chain_has(const struct zcoll_request *req, u64 user_data)
{
	while (req && req->sqe.user_data != user_data)
		req = req->next;
	return req;
}

/* Cancels each chain that contains *@user_data, or every chain if that is NULL. */
void zcoll_chains_cancel(struct zcoll_ring *ring, const u64 *user_data)
{
	struct zcoll_request *req;

	lockdep_assert_held(&ring->start_lock);
	mutex_lock(&ring->lock);
	list_for_each_entry(req, &ring->chains, chain) {
		cond_resched();
		if (req->cancelled ||
		    (user_data && !zcoll_chain_has(req, *user_data)))
			continue;
		WRITE_ONCE(req->cancelled, true);
		if (req->started && req->ops->cancel)
			req->ops->cancel(req);
	}
	mutex_unlock(&ring->lock);
}
