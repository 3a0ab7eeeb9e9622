// SPDX-License-Identifier: GPL-2.0-only
/*
 * Polling a context's completion queues in a task that waits for them.
 *
 * Meanwhile no worker arms a queue, so each raises one more interrupt at most.
 * Others depend on completions too: linked entries, and a task that revokes a
 * key. So polling is a lease, which ends by itself if the task stops calling.
 */
#include "internal.h"

#define ZCOLL_LEASE_MS 4

static void zcoll_lease_renew(struct zcoll_rdma *rdma)
{
	/* A timer of one jiffy may expire at once. */
	queue_delayed_work(zcoll_wq, &rdma->lease,
			   msecs_to_jiffies(ZCOLL_LEASE_MS) + 1);
}

/* Has the workers take what is in their queues, and arm them. */
static void zcoll_polling_end(struct zcoll_rdma *rdma)
{
	struct zcoll_conn *conn;

	lockdep_assert_held(&rdma->lock);
	rdma->polling = false;
	list_for_each_entry(conn, &rdma->live, live) {
		if (conn->unarmed)
			zcoll_conn_kick(conn);
		conn->unarmed = false;
	}
}

static void zcoll_lease_work(struct work_struct *work)
{
	struct zcoll_rdma *rdma;

	rdma = container_of(to_delayed_work(work), typeof(*rdma), lease);
	mutex_lock(&rdma->lock);
	if (rdma->polling && rdma->polled)
		zcoll_lease_renew(rdma);
	else
		zcoll_polling_end(rdma);
	rdma->polled = false;
	mutex_unlock(&rdma->lock);
}

/* A context that leaves cancels &zcoll_rdma.lease. No ioctl can run by then. */
void zcoll_poll_init(struct zcoll_rdma *rdma)
{
	INIT_DELAYED_WORK(&rdma->lease, zcoll_lease_work);
}

/* Takes one batch from each queue, so that no peer can keep the caller here. */
void zcoll_rdma_poll(struct zcoll_context *ctx)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(ctx);
	struct zcoll_conn *conn;

	if (!rdma)
		return;
	mutex_lock(&rdma->lock);
	if (!rdma->polling)
		zcoll_lease_renew(rdma);
	rdma->polling = true;
	rdma->polled = true;
	list_for_each_entry(conn, &rdma->live, live) {
		/* See zcoll_qp_drain() for why the queue still exists. */
		if (conn->qp && !zcoll_conn_stopping(conn))
			zcoll_cq_reap_locked(conn);
		cond_resched();
	}
	zcoll_rdma_unlock(rdma);
}

void zcoll_rdma_stop_polling(struct zcoll_context *ctx)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(ctx);

	if (!rdma)
		return;
	mutex_lock(&rdma->lock);
	zcoll_polling_end(rdma);
	mutex_unlock(&rdma->lock);
}
