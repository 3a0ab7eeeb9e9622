// SPDX-License-Identifier: GPL-2.0-only
/* Posting the entries that wait on a connection, in order, as room allows. */
#include "internal.h"

static bool zcoll_entry_post(struct zcoll_entry *entry)
{
	u16 opcode = entry->req.sqe.opcode;

	if (opcode == ZCOLL_SQE_READ)
		return zcoll_read_post(entry);
	if (opcode == ZCOLL_SQE_ESTABLISH)
		zcoll_entry_finish(entry, 0);
	else if (READ_ONCE(entry->region->revoked))
		zcoll_entry_finish(entry, -ENOENT);
	else if (opcode == ZCOLL_SQE_SEND)
		return zcoll_send_post(entry);
	else if (opcode == ZCOLL_SQE_RECV)
		return zcoll_receive_post(entry);
	else
		return zcoll_export_post(entry);
	return true;
}

static void zcoll_entries_post(struct zcoll_conn *conn, struct list_head *queue)
{
	struct zcoll_entry *entry;

	while (!list_empty(queue) && !zcoll_conn_stopping(conn)) {
		entry = list_first_entry(queue, typeof(*entry), queue);
		if (!zcoll_entry_post(entry))
			break;
		cond_resched();
	}
}

/* Posts as many waiting entries as the queue pair can take now. */
void zcoll_entries_advance(struct zcoll_conn *conn)
{
	lockdep_assert_held(&conn->rdma->lock);
	if (conn->qp)
		zcoll_entries_post(conn, &conn->receives);
	if (conn->established) {
		zcoll_entries_post(conn, &conn->establishes);
		zcoll_entries_post(conn, &conn->sends);
	}
}
