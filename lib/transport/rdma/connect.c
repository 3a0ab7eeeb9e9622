// SPDX-License-Identifier: MIT
/*
 * Making and ending the RDMA connection between two processes. Only the one with
 * the lower id connects, so attempts never cross; the other asks it to, by TCP.
 * Whoever ends a connection says so by TCP as well. That precedes any later
 * shrink message, so both know of the end before they open the next
 * communicator's VCs.
 */
#include <stdlib.h>

#include "base/error.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/domain.h"

/* How often to read the control socket for the cause of a connection's end. */
#define MAX_READS 16

_Static_assert(sizeof(struct zcoll_rdma_control) <=
		       sizeof(((struct zcoll_frame *)0)->packet),
	       "a frame holds a control message");

/* Needs zcoll_net.lock. Returns NULL without memory. */
static struct zcoll_rdma_peer *peer_of(struct zcoll_net_conn *net_conn)
{
	struct zcoll_attachment *attachment =
		zcoll_attachment_find(net_conn, &zcoll_rdma_net_ops);
	struct zcoll_net_conn *control;
	struct zcoll_rdma_peer *peer;

	if (attachment)
		return container_of(attachment, struct zcoll_rdma_peer,
				    attachment);
	control = zcoll_net_conn_get(net_conn->net_addr.id, 0);
	peer = control ? calloc(1, sizeof(*peer)) : NULL;
	if (!peer)
		return NULL;
	peer->attachment.conn = net_conn;
	peer->attachment.ops = &zcoll_rdma_net_ops;
	list_add(&net_conn->attachments, &peer->attachment.link);
	pthread_mutex_init(&peer->lock, NULL);
	peer->control = control;
	list_init(&peer->vcs);
	return peer;
}

static struct zcoll_rdma_peer *get_peer(uint64_t id, int rail)
{
	struct zcoll_net_conn *net_conn;
	struct zcoll_rdma_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	net_conn = zcoll_net_conn_get(id, rail);
	peer = net_conn ? peer_of(net_conn) : NULL;
	zcoll_unlock(&zcoll_net.lock);
	return peer;
}

void zcoll_rdma_peers_free(void)
{
	struct zcoll_rx_buffer *rx, *next;
	struct zcoll_net_conn *net_conn;

	list_for_each_safe(rx, next, &zcoll_rdma_domain.controls, link)
		zcoll_rx_buffer_free(rx);
	list_for_each(net_conn, &zcoll_net.conns, link) {
		struct zcoll_attachment *attachment =
			zcoll_attachment_find(net_conn, &zcoll_rdma_net_ops);

		if (!attachment)
			continue;
		list_del(&attachment->link);
		free(container_of(attachment, struct zcoll_rdma_peer,
				  attachment));
	}
}

static bool we_connect(const struct zcoll_rdma_peer *peer)
{
	return zcoll_net.self.id < peer->attachment.conn->net_addr.id;
}

static void send_control(const struct zcoll_rdma_peer *peer,
			 enum zcoll_rdma_control_kind kind, int cause)
{
	const struct zcoll_rdma_control message = { kind,
						    peer->attachment.conn->rail,
						    peer->attempt, cause };
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_TRANSPORT,
				     .word = zcoll_rdma_net_ops.path };

	memcpy(frame.packet, &message, sizeof(message));
	zcoll_lock(&zcoll_net.lock);
	/* Otherwise we do not know its address yet. */
	if (peer->control->state == ZCOLL_NET_CONN_OPEN ||
	    peer->control->net_addr.nr_rails)
		zcoll_net_conn_send(peer->control, &frame, NULL, 0);
	zcoll_unlock(&zcoll_net.lock);
}

static void report_error(const struct zcoll_rdma_vc *vc, int cause)
{
	zcoll_lock(&zcoll_net.lock);
	zcoll_net_context_set_transport_error(vc->net_context, vc->rank,
					      &vc->peer->attachment, cause);
	zcoll_unlock(&zcoll_net.lock);
}

static void fail_vc(struct zcoll_rdma_vc *vc, int cause)
{
	if (vc->failed || vc->fell_back)
		return;
	store_relaxed(&vc->failed, true);
	report_error(vc, cause);
}

static void fall_back(struct zcoll_rdma_vc *vc)
{
	const struct zcoll_rdma_peer *peer = vc->peer;

	store_relaxed(&vc->fell_back, true);
	zcoll_lock(&zcoll_net.lock);
	if (peer->control->state != ZCOLL_NET_CONN_CLOSED)
		zcoll_notice(
			"cannot connect by RDMA to a rank on %s: %s; such pairs use tcp",
			peer->attachment.conn->net_addr.host,
			zcoll_rdma_strerror(peer->refusal));
	zcoll_unlock(&zcoll_net.lock);
}

static void refuse(struct zcoll_rdma_peer *peer, int cause)
{
	struct zcoll_rdma_vc *vc;

	peer->refusal = cause;
	store_release(&peer->attachment.flags, ZCOLL_ATTACHMENT_REFUSED);
	list_for_each(vc, &peer->vcs, link) {
		if (vc->may_fall_back && !vc->failed)
			fall_back(vc);
		else
			fail_vc(vc, cause);
	}
}

static void connect_if_wanted(struct zcoll_rdma_peer *peer)
{
	struct zcoll_rdma_conn *conn;
	int err;

	if (!peer->wanted || !peer->port || peer->conn)
		return;
	peer->wanted = false;
	peer->attempt++;
	conn = zcoll_rdma_conn_create(0);
	if (!conn) {
		send_control(peer, ZCOLL_RDMA_CONTROL_REFUSED, ENOMEM);
		refuse(peer, ENOMEM);
		return;
	}
	conn->peer = peer;
	zcoll_lock(&peer->lock);
	peer->conn = conn;
	zcoll_unlock(&peer->lock);
	err = zcoll_rdma_domain.provider->connect(
		&peer->conn->qp, peer->attachment.conn, peer->port);
	if (err)
		zcoll_rdma_conn_fail(peer->conn, -err);
}

static void request_conn(struct zcoll_rdma_peer *peer)
{
	if (peer->conn && !zcoll_rdma_conn_failed(peer->conn))
		return;
	if (we_connect(peer)) {
		peer->wanted = true;
		connect_if_wanted(peer);
	} else {
		send_control(peer, ZCOLL_RDMA_CONTROL_CONNECT, 0);
	}
}

int zcoll_rdma_peer_attach(struct zcoll_rdma_conn *conn,
			   const struct zcoll_rdma_greeting *greeting)
{
	struct zcoll_rdma_peer *peer;

	if (greeting->rail >= ZCOLL_MAX_RAILS)
		return EPROTO;
	peer = get_peer(conn->caller, (int)greeting->rail);
	if (!peer)
		return ENOMEM;
	if (greeting->attempt <= peer->attempt)
		return ECONNRESET;
	/* The peer ended the old one before it connected again. */
	if (peer->conn) {
		zcoll_rdma_conn_fail(peer->conn, ECONNRESET);
		return EAGAIN;
	}
	peer->attempt = greeting->attempt;
	zcoll_lock(&peer->lock);
	peer->conn = conn;
	conn->peer = peer;
	return 0;
}

static void on_peer_end(struct zcoll_rdma_peer *peer,
			const struct zcoll_rdma_control *message)
{
	bool give_up = message->kind == ZCOLL_RDMA_CONTROL_REFUSED;
	const struct zcoll_rdma_vc *vc;

	if (message->attempt < peer->attempt)
		return;
	peer->attempt = message->attempt;
	if (peer->conn) {
		peer->conn->refused |= give_up;
		zcoll_rdma_conn_fail(peer->conn, (int)message->cause);
		return;
	}
	list_for_each(vc, &peer->vcs, link)
		if (vc->failed)
			report_error(vc, (int)message->cause);
	if (give_up)
		refuse(peer, (int)message->cause);
}

static void take_control(const struct zcoll_rx_buffer *rx)
{
	struct zcoll_rdma_peer *peer = NULL;
	struct zcoll_rdma_control message;
	bool valid;

	memcpy(&message, rx->frame.packet, sizeof(message));
	valid = message.rail < ZCOLL_MAX_RAILS &&
		message.kind <= ZCOLL_RDMA_CONTROL_REFUSED &&
		(message.kind == ZCOLL_RDMA_CONTROL_CONNECT ||
		 message.cause - 1 < ZCOLL_MAX_ERRNO);
	if (valid)
		peer = get_peer(rx->conn->net_addr.id, (int)message.rail);
	if (!peer) {
		zcoll_lock(&zcoll_net.lock);
		zcoll_net_conn_abort(rx->conn, valid ? ENOMEM : EPROTO);
		zcoll_unlock(&zcoll_net.lock);
	} else if (message.kind != ZCOLL_RDMA_CONTROL_CONNECT) {
		on_peer_end(peer, &message);
	} else if (we_connect(peer)) {
		request_conn(peer);
	}
}

static void take_controls(void)
{
	for (;;) {
		struct zcoll_rx_buffer *rx;

		zcoll_lock(&zcoll_net.lock);
		rx = list_first(&zcoll_rdma_domain.controls,
				struct zcoll_rx_buffer, link);
		if (rx)
			list_del(&rx->link);
		zcoll_unlock(&zcoll_net.lock);
		if (!rx)
			return;
		take_control(rx);
		zcoll_rx_buffer_free(rx);
	}
}

void zcoll_rdma_on_control(struct zcoll_rx_buffer *rx)
{
	list_add_tail(&zcoll_rdma_domain.controls, &rx->link);
	store_release(&zcoll_rdma_domain.must_reap, true);
}

/* Destroys a failed connection, and tells its peer and its VCs. */
static void end(struct zcoll_rdma_conn *conn)
{
	struct zcoll_rdma_peer *peer = conn->peer;
	struct zcoll_rdma_vc *vc;
	bool was_open, give_up;
	int cause;

	/* The peer may have said why, or left, or sent a last message. */
	for (int i = 0; i < MAX_READS && zcoll_net_conn_poll(peer->control);
	     i++)
		continue;
	take_controls();
	zcoll_rdma_domain.provider->poll();
	cause = zcoll_rdma_conn_failed(conn);
	was_open = zcoll_rdma_conn_is_open(conn);
	give_up = conn->refused || !was_open || cause == ENODEV;
	send_control(peer,
		     give_up ? ZCOLL_RDMA_CONTROL_REFUSED :
			       ZCOLL_RDMA_CONTROL_ENDED,
		     cause);
	zcoll_rdma_conn_destroy(conn);
	list_for_each(vc, &peer->vcs, link)
		if (was_open)
			fail_vc(vc, cause);
	if (give_up)
		refuse(peer, cause);
	connect_if_wanted(peer);
}

bool zcoll_rdma_reap(void)
{
	struct zcoll_rdma_conn *conn, *next;
	bool any = false;

	while (load_relaxed(&zcoll_rdma_domain.must_reap) &&
	       __atomic_exchange_n(&zcoll_rdma_domain.must_reap, false,
				   __ATOMIC_ACQUIRE)) {
		take_controls();
		list_for_each_safe(conn, next, &zcoll_rdma_domain.conns, link) {
			if (!zcoll_rdma_conn_failed(conn))
				continue;
			if (conn->peer)
				end(conn);
			else
				zcoll_rdma_conn_destroy(conn);
		}
		any = true;
	}
	return any;
}

/* A VC that cannot fall back tries again where others have been refused. */
struct zcoll_rdma_vc *zcoll_rdma_vc_open(struct zcoll_net_context *net_context,
					 int rank, int rail, uint16_t port,
					 bool may_fall_back)
{
	struct zcoll_rdma_vc *vc = calloc(1, sizeof(*vc));
	struct zcoll_rdma_peer *peer;

	zcoll_rdma_lock();
	if (zcoll_rdma_reap())
		zcoll_net_wake();
	zcoll_lock(&zcoll_net.lock);
	peer = peer_of(zcoll_net_context_conn(net_context, rank, rail));
	if (peer)
		peer->control = zcoll_net_context_control(net_context, rank);
	zcoll_unlock(&zcoll_net.lock);
	if (vc && peer) {
		vc->peer = peer;
		vc->net_context = net_context;
		vc->rank = rank;
		vc->may_fall_back = may_fall_back;
		list_add(&peer->vcs, &vc->link);
		if (peer->refusal && may_fall_back)
			fall_back(vc);
		peer->port = port;
		connect_if_wanted(peer);
	} else {
		free(vc);
		vc = NULL;
	}
	zcoll_rdma_unlock();
	return vc;
}

void zcoll_rdma_vc_close(struct zcoll_rdma_vc *vc)
{
	zcoll_rdma_lock();
	list_del(&vc->link);
	zcoll_rdma_unlock();
	free(vc);
}

void zcoll_rdma_vc_connect(struct zcoll_rdma_vc *vc)
{
	zcoll_net_context_subscribe(vc->net_context, vc->rank);
	zcoll_rdma_lock();
	if (!vc->failed && !vc->fell_back)
		request_conn(vc->peer);
	zcoll_rdma_unlock();
}

bool zcoll_rdma_vc_fell_back(const struct zcoll_rdma_vc *vc)
{
	return load_relaxed(&vc->fell_back);
}
