// SPDX-License-Identifier: MIT
/*
 * Retires the connections to processes that no net context has as a rank any more,
 * so that a job which keeps replacing its ranks does not keep growing.
 */
#include "transport/net/context_internal.h"

/* With the doubling, this makes the cost of sweeps constant for each connection. */
#define MIN_NEW_CONNS 16

/* The first connection to a process holds the mark for all of them. */
static void mark(uint64_t id)
{
	struct zcoll_net_conn *first = zcoll_net_conn_first(id);

	if (first)
		first->marked = true;
}

static void mark_ranks(const struct zcoll_net_context *net_context)
{
	const struct zcoll_rx_buffer *rx;

	for (int rank = 0; rank < net_context->size; rank++)
		mark(zcoll_av_record(net_context->av, rank)->net_addr.id);
	list_for_each(rx, &net_context->early, link)
		mark(rx->conn->id);
}

static bool is_unused(const struct zcoll_net_conn *conn)
{
	return conn->sock < 0 && !conn->wanted &&
	       !zcoll_net_conn_first(conn->id)->marked;
}

void zcoll_net_sweep(void)
{
	const struct zcoll_net_context *net_context;
	struct zcoll_net_conn *conn, *next;

	/* Other transports hold connections, and frames from them, until they close. */
	if (load_acquire(&zcoll_net.nr_ops) ||
	    zcoll_net.nr_conns < 2 * zcoll_net.nr_kept + MIN_NEW_CONNS)
		return;
	list_for_each(conn, &zcoll_net.conns, link)
		conn->marked = false;
	list_for_each(net_context, &zcoll_net.contexts, link)
		mark_ranks(net_context);
	list_for_each_safe(conn, next, &zcoll_net.conns, link)
		if (is_unused(conn))
			zcoll_net_conn_retire(conn);
	zcoll_net.nr_kept = zcoll_net.nr_conns;
}
