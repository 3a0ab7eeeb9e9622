// SPDX-License-Identifier: GPL-2.0-only
/*
 * Passing events to the worker of a connection. These functions take no lock of
 * this module, and may be called from any context.
 */
#include "internal.h"

void zcoll_conn_kick(struct zcoll_conn *conn)
{
	/* Fully ordered; pairs with both accesses in zcoll_conn_work(). */
	if (atomic_long_inc_return(&conn->kicks) == 1) {
		kref_get(&conn->ref);
		queue_work(conn->wq, &conn->work);
	}
}

void zcoll_conn_raise(struct zcoll_conn *conn, enum zcoll_conn_event event)
{
	/* Fully ordered; pairs with zcoll_conn_consume(). */
	if (!test_and_set_bit(event, &conn->events))
		zcoll_conn_kick(conn);
}

void zcoll_conn_fail(struct zcoll_conn *conn, int err)
{
	cmpxchg(&conn->error, 0, err);
	zcoll_conn_raise(conn, ZCOLL_EVENT_STOP);
}
