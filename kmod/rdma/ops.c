// SPDX-License-Identifier: GPL-2.0-only
/*
 * The request operations of the RDMA opcodes: prepare, start, cancel and
 * release.
 */
#include <linux/nospec.h>

#include "internal.h"

static struct zcoll_entry *to_entry(struct zcoll_request *req)
{
	return container_of(req, struct zcoll_entry, req);
}

/*
 * An entry is queued even on a stopping connection: teardown gives it the
 * cause.
 */
static int zcoll_entry_enqueue(struct zcoll_entry *entry)
{
	const struct zcoll_sqe *sqe = &entry->req.sqe;
	struct zcoll_conn *conn = xa_load(&entry->rdma->ids, sqe->connection);
	struct list_head *queue;

	if (!conn)
		return -ENOENT;
	if (conn->dead)
		return conn->error;
	if (sqe->opcode == ZCOLL_SQE_RECV) {
		if (conn->nr_receives == ZCOLL_MAX_RECEIVES)
			return -ENOSPC;
		conn->nr_receives++;
		queue = &conn->receives;
	} else if (sqe->opcode == ZCOLL_SQE_ESTABLISH) {
		queue = &conn->establishes;
	} else {
		queue = &conn->sends;
	}
	if (unlikely(conn->defer_accept)) {
		conn->defer_accept = false;
		list_add_tail(&conn->due, &entry->rdma->accepts_due);
		entry->req.ctx->ring->before_unlock = zcoll_accept_flush;
	}
	entry->conn = conn;
	list_add_tail(&entry->node, &conn->entries);
	list_add_tail(&entry->queue, queue);
	/* A key that exists need not wait for the send queue. */
	if (sqe->opcode != ZCOLL_SQE_EXPORT || !zcoll_export_known(entry))
		zcoll_entries_advance(conn);
	return 0;
}

static int zcoll_entry_find_region(struct zcoll_entry *entry)
{
	const struct zcoll_sqe *sqe = &entry->req.sqe;
	bool message = sqe->opcode == ZCOLL_SQE_SEND ||
		       sqe->opcode == ZCOLL_SQE_RECV;
	bool writes = sqe->opcode == ZCOLL_SQE_RECV ||
		      sqe->opcode == ZCOLL_SQE_READ;
	struct zcoll_region *region;

	if (!sqe->length)
		return 0;
	if ((message && sqe->length > ZCOLL_MAX_MESSAGE_BYTES) ||
	    sqe->remote > U64_MAX - sqe->length)
		return -EINVAL;
	region = zcoll_region_find(entry->req.ctx, sqe->local, sqe->length,
				   writes ? ZCOLL_REGION_WRITE :
					    ZCOLL_REGION_READ);
	if (IS_ERR(region))
		return PTR_ERR(region);
	entry->region = region;
	return 0;
}

static int zcoll_entry_start(struct zcoll_request *req)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(req->ctx);
	bool accept = req->sqe.opcode == ZCOLL_SQE_ACCEPT;
	struct zcoll_entry *entry = to_entry(req);
	int ret = zcoll_entry_find_region(entry);

	if (ret)
		return ret;
	if (!rdma)
		return accept ? -EINVAL : -ENOENT;
	entry->rdma = rdma;
	entry->chain.entry = entry;
	INIT_LIST_HEAD(&entry->node);
	INIT_LIST_HEAD(&entry->queue);

	mutex_lock(&rdma->lock);
	ret = accept ? zcoll_accept_start(entry) : zcoll_entry_enqueue(entry);
	if (entry->finished) {
		list_del(&entry->queue);
		ret = entry->result;
	} else if (!ret) {
		ret = -EIOCBQUEUED;
	}
	zcoll_rdma_unlock(rdma);
	return ret;
}

/* The only way to cancel a posted work request is to stop the queue pair. */
static void zcoll_entry_cancel(struct zcoll_request *req)
{
	struct zcoll_entry *entry = to_entry(req);
	struct zcoll_conn *conn = entry->conn;

	mutex_lock(&entry->rdma->lock);
	if (entry->finished)
		goto unlock;
	if (entry->nr_chains || (conn && zcoll_conn_stopping(conn))) {
		zcoll_conn_fail(conn, -ECANCELED);
		goto unlock;
	}
	zcoll_entry_finish(entry, -ECANCELED);
	list_del(&entry->queue);
	zcoll_request_done_later(req, -ECANCELED);
	/* There may be room for the one behind it. */
	if (conn)
		zcoll_conn_kick(conn);
unlock:
	mutex_unlock(&entry->rdma->lock);
}

static void zcoll_entry_release(struct zcoll_request *req)
{
	struct zcoll_entry *entry = to_entry(req);

	if (entry->region)
		zcoll_region_put(entry->region);
}

/*
 * Charges the rdma cgroup in the submitter's task. A worker may start the
 * entry, and cannot charge on the submitter's behalf.
 */
static bool zcoll_entry_charge(struct zcoll_request *req)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(req->ctx);
	struct zcoll_entry *entry = to_entry(req);

	INIT_LIST_HEAD(&entry->charges);
	if (!rdma)
		return true;
	if (req->sqe.opcode == ZCOLL_SQE_ACCEPT)
		return zcoll_accept_prepare(entry, rdma);
	return !zcoll_charge_objects(&entry->charges, rdma, 1);
}

static void zcoll_entry_uncharge(struct zcoll_request *req)
{
	zcoll_charges_drop(&to_entry(req)->charges);
}

#define ZCOLL_ENTRY_OPS(name, fields, ...)          \
	[ZCOLL_SQE_##name - ZCOLL_SQE_ACCEPT] = {   \
		.size = sizeof(struct zcoll_entry), \
		.uses = fields,                     \
		.start = zcoll_entry_start,         \
		.cancel = zcoll_entry_cancel,       \
		.release = zcoll_entry_release,     \
		__VA_ARGS__                         \
	}
#define ZCOLL_USES_RANGE \
	(ZCOLL_USES_CONNECTION | ZCOLL_USES_LOCAL | ZCOLL_USES_LENGTH)

static const struct zcoll_request_ops zcoll_entry_ops[] = {
	ZCOLL_ENTRY_OPS(ACCEPT, 0, .prepare = zcoll_entry_charge,
			.unprepare = zcoll_entry_uncharge),
	ZCOLL_ENTRY_OPS(ESTABLISH, ZCOLL_USES_CONNECTION),
	ZCOLL_ENTRY_OPS(SEND, ZCOLL_USES_RANGE),
	ZCOLL_ENTRY_OPS(RECV, ZCOLL_USES_RANGE),
	ZCOLL_ENTRY_OPS(EXPORT, ZCOLL_USES_RANGE,
			.prepare = zcoll_entry_charge,
			.unprepare = zcoll_entry_uncharge),
	ZCOLL_ENTRY_OPS(READ,
			ZCOLL_USES_RANGE | ZCOLL_USES_REMOTE | ZCOLL_USES_KEY),
};

const struct zcoll_request_ops *zcoll_rdma_request_ops(u16 opcode)
{
	unsigned int i = opcode - ZCOLL_SQE_ACCEPT;

	if (i >= ARRAY_SIZE(zcoll_entry_ops))
		return NULL;
	i = array_index_nospec(i, ARRAY_SIZE(zcoll_entry_ops));
	return &zcoll_entry_ops[i];
}
