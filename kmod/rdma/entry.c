// SPDX-License-Identifier: GPL-2.0-only
/*
 * Completing entries. An entry is finished under &zcoll_rdma.lock, and its
 * completion is posted to the ring after that lock has been dropped.
 */
#include "internal.h"

/*
 * Drops &zcoll_rdma.lock, and then completes the finished entries. Completing
 * takes &zcoll_ring.lock, which comes first in the lock order.
 */
void zcoll_rdma_unlock(struct zcoll_rdma *rdma)
{
	struct zcoll_entry *entry, *next;
	LIST_HEAD(finished);

	list_splice_init(&rdma->finished, &finished);
	mutex_unlock(&rdma->lock);
	list_for_each_entry_safe(entry, next, &finished, queue) {
		zcoll_request_done(&entry->req, entry->result);
		cond_resched();
	}
}

/*
 * The device must have no work request of @entry. The caller must drop the lock
 * with zcoll_rdma_unlock().
 */
void zcoll_entry_finish(struct zcoll_entry *entry, int result)
{
	lockdep_assert_held(&entry->rdma->lock);
	if (entry->req.sqe.opcode == ZCOLL_SQE_RECV)
		entry->conn->nr_receives--;
	entry->finished = true;
	entry->result = result;
	list_del(&entry->node);
	list_move_tail(&entry->queue, &entry->rdma->finished);
}
