// SPDX-License-Identifier: MIT
/*
 * A net context's packets and credits. On an open connection they need only that
 * connection's lock.
 */
#include "base/lock.h"
#include "transport/net/context_internal.h"

void zcoll_net_context_address(struct zcoll_net_context *net_context, int rank,
			       struct zcoll_frame *frame)
{
	struct net_peer *peer = peer_at(net_context, rank);

	frame->net_context = peer->net_context;
	frame->from = net_context->rank;
	frame->to = rank;
	if (frame->kind == ZCOLL_FRAME_PACKET)
		__atomic_fetch_add(&peer->sent, 1, __ATOMIC_RELAXED);
}

void zcoll_peer_rail_take(struct peer_rail *peer_rail,
			  struct zcoll_rx_buffer *rx)
{
	struct net_peer *peer = peer_rail->peer;

	/* A credit by TCP may overtake a packet by another transport. */
	if (rx->frame.word > peer_rail->credit)
		peer_rail->credit = rx->frame.word;
	if (rx->frame.kind == ZCOLL_FRAME_CREDIT) {
		zcoll_rx_buffer_free(rx);
		return;
	}
	list_add_tail(&peer_rail->packets, &rx->link);
	__atomic_fetch_add(&peer->received, 1, __ATOMIC_RELAXED);
}

bool zcoll_net_context_take_data(struct zcoll_rx_buffer *rx)
{
	struct list *peer_rails = &rx->conn->peer_rails;
	struct peer_rail *peer_rail;

	if (rx->frame.kind != ZCOLL_FRAME_PACKET &&
	    rx->frame.kind != ZCOLL_FRAME_CREDIT)
		return false;
	list_for_each(peer_rail, peer_rails, link) {
		if (peer_rail->peer->context->id == rx->frame.net_context &&
		    (uint32_t)peer_rail->peer->rank == rx->frame.from) {
			list_del(&peer_rail->link);
			list_add(peer_rails, &peer_rail->link);
			zcoll_peer_rail_take(peer_rail, rx);
			return true;
		}
	}
	return false;
}

void zcoll_net_context_connect(struct zcoll_net_context *net_context, int rank,
			       int rail)
{
	zcoll_lock(&zcoll_net.lock);
	store_relaxed(&zcoll_net.nr_tcp_contexts,
		      zcoll_net.nr_tcp_contexts + !net_context->by_tcp);
	net_context->by_tcp = true;
	zcoll_net_peer_subscribe(peer_at(net_context, rank));
	zcoll_net_conn_start(peer_at(net_context, rank)->rails[rail].conn);
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_net_context_send(struct zcoll_net_context *net_context, int rank,
			   int rail, struct zcoll_frame *frame,
			   const struct zcoll_buf *buf, size_t offset)
{
	struct peer_rail *peer_rail = &peer_at(net_context, rank)->rails[rail];
	struct zcoll_net_conn *conn = peer_rail->conn;
	bool open, written = true;
	int err = 0;

	zcoll_net_context_subscribe(net_context, rank);
	zcoll_lock(&conn->lock);
	open = conn->state == ZCOLL_NET_CONN_OPEN;
	if (frame->kind == ZCOLL_FRAME_PACKET &&
	    (!open || conn->error || conn->queued || is_lost(peer_rail))) {
		err = -EAGAIN;
	} else {
		zcoll_net_context_address(net_context, rank, frame);
		written = zcoll_net_conn_write(conn, frame, buf, offset);
	}
	zcoll_unlock(&conn->lock);
	if (!written)
		zcoll_net_conn_run_deferred(conn);
	if (!open) {
		zcoll_lock(&zcoll_net.lock);
		zcoll_net_conn_start(conn);
		zcoll_unlock(&zcoll_net.lock);
	}
	return err;
}

const struct zcoll_rx_buffer *
zcoll_net_context_peek(struct zcoll_net_context *net_context, int rank,
		       int rail)
{
	struct peer_rail *peer_rail = &peer_at(net_context, rank)->rails[rail];
	const struct zcoll_rx_buffer *rx;

	zcoll_lock(&peer_rail->conn->lock);
	rx = list_first(&peer_rail->packets, struct zcoll_rx_buffer, link);
	zcoll_unlock(&peer_rail->conn->lock);
	return rx;
}

void zcoll_net_context_pop(struct zcoll_net_context *net_context, int rank,
			   int rail)
{
	struct peer_rail *peer_rail = &peer_at(net_context, rank)->rails[rail];
	struct list *oldest;

	zcoll_lock(&peer_rail->conn->lock);
	oldest = peer_rail->packets.next;
	list_del(oldest);
	zcoll_unlock(&peer_rail->conn->lock);
	zcoll_rx_buffer_free(
		container_of(oldest, struct zcoll_rx_buffer, link));
}

uint64_t zcoll_net_context_credit(struct zcoll_net_context *net_context,
				  int rank, int rail)
{
	const struct peer_rail *peer_rail =
		&peer_at(net_context, rank)->rails[rail];
	uint64_t credit;

	zcoll_lock(&peer_rail->conn->lock);
	credit = peer_rail->credit;
	zcoll_unlock(&peer_rail->conn->lock);
	return credit;
}

int zcoll_net_context_socket(const struct zcoll_net_context *net_context,
			     int rank, int rail)
{
	struct zcoll_net_conn *conn =
		zcoll_net_context_conn(net_context, rank, rail);
	int sock;

	zcoll_lock(&conn->lock);
	sock = conn->state == ZCOLL_NET_CONN_OPEN ? conn->sock : -1;
	zcoll_unlock(&conn->lock);
	return sock;
}
