// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state of connections, as monitors see it. It is a copy under the spinlock
 * of &zcoll_rdma.ids, since &zcoll_rdma.lock is held across calls to the
 * device.
 */
#include <net/ipv6.h>

#include "internal.h"

static void zcoll_ip_port_set(struct zcoll_ip_port *end, const void *from)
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

void zcoll_info_set_peer(struct zcoll_conn *conn)
{
	xa_lock(&conn->rdma->ids);
	zcoll_ip_port_set(&conn->info.peer, &conn->address);
	xa_unlock(&conn->rdma->ids);
}

/* Called when rdma_cm has chosen the device and both addresses. */
void zcoll_info_set_route(struct zcoll_conn *conn)
{
	struct zcoll_conn_info *info = &conn->info;
	struct rdma_cm_id *cm = conn->cm;

	xa_lock(&conn->rdma->ids);
	zcoll_ip_port_set(&info->local, &cm->route.addr.src_addr);
	zcoll_ip_port_set(&info->peer, &cm->route.addr.dst_addr);
	strscpy(info->device, cm->device->name, sizeof(info->device));
	xa_unlock(&conn->rdma->ids);
}

/* Records that @conn is up if @err is 0, and down otherwise. */
void zcoll_info_set_state(struct zcoll_conn *conn, int err)
{
	struct zcoll_rdma *rdma = conn->rdma;

	lockdep_assert_held(&rdma->lock);
	xa_lock(&rdma->ids);
	conn->info.state = err ? ZCOLL_NL_STATE_DOWN : ZCOLL_NL_STATE_UP;
	conn->info.error = err;
	xa_unlock(&rdma->ids);
}

void zcoll_info_add_bytes(struct zcoll_conn *conn, u32 sent, u32 read)
{
	struct zcoll_rdma *rdma = conn->rdma;

	xa_lock(&rdma->ids);
	conn->info.counts.sent += sent;
	conn->info.counts.read += read;
	rdma->counts.sent += sent;
	rdma->counts.read += read;
	xa_unlock(&rdma->ids);
}

u32 zcoll_rdma_totals(struct zcoll_context *ctx,
		      struct zcoll_byte_counts *counts)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(ctx);

	if (!rdma)
		return 0;
	xa_lock(&rdma->ids);
	*counts = rdma->counts;
	xa_unlock(&rdma->ids);
	/* The count may be changing, and either value will do. */
	return data_race(rdma->nr_ids);
}

bool zcoll_rdma_get_info(struct zcoll_context *ctx, unsigned long *id,
			 struct zcoll_conn_info *info)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(ctx);
	struct zcoll_conn *conn;

	if (!rdma)
		return false;
	xa_lock(&rdma->ids);
	conn = xa_find(&rdma->ids, id, ULONG_MAX, XA_PRESENT);
	if (conn)
		*info = conn->info;
	xa_unlock(&rdma->ids);
	return conn;
}
