// SPDX-License-Identifier: GPL-2.0-only
/*
 * What monitors see of connections. It is a copy, under the spinlock of
 * &zcoll_rdma.ids, since the mutex is held across calls to the device.
 */
#include <net/ipv6.h>

#include "internal.h"

static void zcoll_endpoint_set(struct zcoll_endpoint *end, const void *from)
{
	const union zcoll_address *address = from;

	if (address->any.sa_family == AF_INET) {
		ipv6_addr_set_v4mapped(address->v4.sin_addr.s_addr,
				       &end->address);
		end->port = ntohs(address->v4.sin_port);
	} else if (address->any.sa_family == AF_INET6) {
		end->address = address->v6.sin6_addr;
		end->port = ntohs(address->v6.sin6_port);
	}
}

void zcoll_view_calling(struct zcoll_conn *conn)
{
	xa_lock(&conn->rdma->ids);
	zcoll_endpoint_set(&conn->view.peer, &conn->address);
	xa_unlock(&conn->rdma->ids);
}

/* rdma_cm has settled the device and both ends. */
void zcoll_view_routed(struct zcoll_conn *conn)
{
	struct zcoll_conn_view *view = &conn->view;
	struct rdma_cm_id *cm = conn->cm;

	xa_lock(&conn->rdma->ids);
	zcoll_endpoint_set(&view->local, &cm->route.addr.src_addr);
	zcoll_endpoint_set(&view->peer, &cm->route.addr.dst_addr);
	strscpy(view->device, cm->device->name, sizeof(view->device));
	xa_unlock(&conn->rdma->ids);
}

/* It is up if @err is 0, else down. One without an id was never seen. */
void zcoll_view_changed(struct zcoll_conn *conn, int err)
{
	struct zcoll_rdma *rdma = conn->rdma;

	lockdep_assert_held(&rdma->lock);
	xa_lock(&rdma->ids);
	conn->view.state = err ? ZCOLL_NL_STATE_DOWN : ZCOLL_NL_STATE_UP;
	conn->view.error = err;
	xa_unlock(&rdma->ids);
}

void zcoll_view_moved(struct zcoll_conn *conn, u32 sent, u32 read)
{
	struct zcoll_rdma *rdma = conn->rdma;

	xa_lock(&rdma->ids);
	conn->view.traffic.sent += sent;
	conn->view.traffic.read += read;
	rdma->traffic.sent += sent;
	rdma->traffic.read += read;
	xa_unlock(&rdma->ids);
}

u32 zcoll_rdma_totals(struct zcoll_context *ctx, struct zcoll_traffic *traffic)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(ctx);

	if (!rdma)
		return 0;
	xa_lock(&rdma->ids);
	*traffic = rdma->traffic;
	xa_unlock(&rdma->ids);
	/* It may be changing, and either count will do. */
	return data_race(rdma->nr_ids);
}

bool zcoll_rdma_view(struct zcoll_context *ctx, unsigned long *id,
		     struct zcoll_conn_view *view)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(ctx);
	struct zcoll_conn *conn;

	if (!rdma)
		return false;
	xa_lock(&rdma->ids);
	conn = xa_find(&rdma->ids, id, ULONG_MAX, XA_PRESENT);
	if (conn)
		*view = conn->view;
	xa_unlock(&rdma->ids);
	return conn;
}
