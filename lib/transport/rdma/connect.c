// SPDX-License-Identifier: MIT
/*
 * Making and ending the RDMA connection between two processes. Either may connect.
 * If both do at once, the connection from the one with the lower id stays. That pins
 * twice the memory for a moment, so the other gives it time to call first.
 *
 * While all is well the two need no socket. One that fails to connect says so by
 * TCP, as does one that ends a connection for a cause of its own, since the other
 * may not be able to tell.
 */
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/domain.h"

#define HEAD_START_NS (100 * NSEC_PER_MSEC)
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
	struct zcoll_rdma_peer *peer;

	if (attachment)
		return container_of(attachment, struct zcoll_rdma_peer,
				    attachment);
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->attachment.conn = net_conn;
	peer->attachment.ops = &zcoll_rdma_net_ops;
	list_add(&net_conn->attachments, &peer->attachment.link);
	pthread_mutex_init(&peer->lock, NULL);
	peer->control = net_conn;
	list_init(&peer->vcs);
	list_init(&peer->wait_link);
	list_init(&peer->unsent);
	return peer;
}

static struct zcoll_rdma_peer *get_peer(uint64_t id, uint32_t tag)
{
	struct zcoll_net_conn *net_conn;
	struct zcoll_rdma_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	net_conn = zcoll_net_conn_get(id, tag);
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
		struct zcoll_rdma_peer *peer;

		if (!attachment)
			continue;
		peer = container_of(attachment, struct zcoll_rdma_peer,
				    attachment);
		list_del(&attachment->link);
		zcoll_rdma_drop_status(peer);
		free(peer);
	}
}

/* Tells the peer, once, of the end of the latest connection. */
static void send_control(struct zcoll_rdma_peer *peer,
			 enum zcoll_rdma_control_kind kind, int cause)
{
	const struct zcoll_rdma_control message = { kind,
						    peer->attachment.conn->tag,
						    peer->attempt, cause };
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_TRANSPORT,
				     .word = zcoll_rdma_net_ops.path };

	if (peer->told == peer->attempt)
		return;
	peer->told = peer->attempt;
	memcpy(frame.packet, &message, sizeof(message));
	zcoll_lock(&zcoll_net.lock);
	if (peer->control->state == ZCOLL_NET_CONN_OPEN || peer->control->known)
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

/* A process that has died refuses too, and is not worth a notice. */
static void fall_back(struct zcoll_rdma_vc *vc)
{
	const struct zcoll_rdma_peer *peer = vc->peer;

	store_relaxed(&vc->fell_back, true);
	if (peer->confirmed)
		zcoll_notice(
			"cannot connect by RDMA to a rank on %s: %s; such pairs use tcp",
			peer->attachment.conn->host,
			zcoll_rdma_strerror(peer->refusal));
}

static void refuse(struct zcoll_rdma_peer *peer, int cause)
{
	struct zcoll_rdma_vc *vc;

	peer->refusal = cause;
	list_del(&peer->wait_link);
	zcoll_rdma_drop_status(peer);
	store_release(&peer->attachment.flags, ZCOLL_ATTACHMENT_REFUSED);
	list_for_each(vc, &peer->vcs, link) {
		if (vc->may_fall_back && !vc->failed)
			fall_back(vc);
		else
			fail_vc(vc, cause);
	}
}

static void connect_to(struct zcoll_rdma_peer *peer)
{
	struct zcoll_rdma_conn *conn = zcoll_rdma_conn_create(0);
	int err;

	peer->attempt++;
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
		&conn->qp, peer->attachment.conn, peer->port);
	if (err)
		zcoll_rdma_conn_fail(conn, -err);
}

/* The call may be for another rail. It ends or gets its peer before long. */
static bool is_calling(const struct zcoll_rdma_peer *peer)
{
	const struct zcoll_rdma_conn *conn;

	list_for_each(conn, &zcoll_rdma_domain.conns, link)
		if (!conn->peer && conn->caller == peer->attachment.conn->id)
			return true;
	return false;
}

static void connect_if_due(struct zcoll_rdma_peer *peer, uint64_t now)
{
	if (now < peer->connect_at || is_calling(peer))
		return;
	list_del(&peer->wait_link);
	connect_to(peer);
}

void zcoll_rdma_connect_due(uint64_t now)
{
	struct zcoll_rdma_peer *peer, *next;

	list_for_each_safe(peer, next, &zcoll_rdma_domain.waiting, wait_link)
		connect_if_due(peer, now);
}

int zcoll_rdma_peer_attach(struct zcoll_rdma_conn *conn,
			   const struct zcoll_rdma_greeting *greeting)
{
	struct zcoll_rdma_peer *peer = get_peer(conn->caller, greeting->tag);
	struct zcoll_rdma_conn *old = peer ? peer->conn : NULL;
	bool crossed = old && !old->caller &&
		       greeting->attempt == peer->attempt;

	if (!peer)
		return ENOMEM;
	/* Ending it would look like a refusal. The peer ends it when it has ours. */
	if (crossed && zcoll_net.self.id < conn->caller)
		return 0;
	if (crossed ? zcoll_rdma_conn_is_open(old) :
		      greeting->attempt <= peer->attempt)
		return ECONNRESET;
	/* Unless they crossed, the peer ended the old one before it called again. */
	if (old)
		zcoll_rdma_conn_fail(old, ECONNRESET);
	if (old && !crossed)
		return EAGAIN;
	peer->attempt = greeting->attempt;
	list_del(&peer->wait_link);
	zcoll_lock(&peer->lock);
	if (old)
		old->peer = NULL;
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
	peer->confirmed = give_up;
	if (peer->conn) {
		peer->conn->refused |= give_up;
		zcoll_rdma_conn_fail(peer->conn, (int)message->cause);
		return;
	}
	list_for_each(vc, &peer->vcs, link)
		if (vc->failed)
			report_error(vc, (int)message->cause);
	if (!give_up)
		return;
	send_control(peer, ZCOLL_RDMA_CONTROL_REFUSED, (int)message->cause);
	refuse(peer, (int)message->cause);
}

static void take_control(const struct zcoll_rx_buffer *rx)
{
	struct zcoll_rdma_peer *peer = NULL;
	struct zcoll_rdma_control message;
	bool valid;

	memcpy(&message, rx->frame.packet, sizeof(message));
	valid = message.kind <= ZCOLL_RDMA_CONTROL_REFUSED &&
		message.cause - 1 < ZCOLL_MAX_ERRNO;
	if (valid)
		peer = get_peer(rx->conn->id, message.tag);
	if (!peer) {
		zcoll_lock(&zcoll_net.lock);
		zcoll_net_conn_abort(rx->conn, valid ? ENOMEM : EPROTO);
		zcoll_unlock(&zcoll_net.lock);
		return;
	}
	if (list_empty(&peer->vcs))
		peer->control = rx->conn;
	on_peer_end(peer, &message);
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
	if (give_up)
		send_control(peer, ZCOLL_RDMA_CONTROL_REFUSED, cause);
	else if (cause != ECONNRESET)
		send_control(peer, ZCOLL_RDMA_CONTROL_ENDED, cause);
	if (was_open) {
		peer->lost_at = awake_ns();
		peer->loss = cause;
	}
	zcoll_rdma_conn_destroy(conn);
	zcoll_rdma_drop_status(peer);
	list_for_each(vc, &peer->vcs, link)
		if (was_open)
			fail_vc(vc, cause);
	if (give_up)
		refuse(peer, cause);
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
		peer->port = port;
		/* The peer may have sent on it before we had any use for it. */
		if (peer->lost_at >= zcoll_net_context_bound_at(net_context))
			fail_vc(vc, peer->loss);
		else if (peer->refusal && may_fall_back)
			fall_back(vc);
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

/* If the connection fails, the VC does too or falls back, and subscribes by TCP. */
void zcoll_rdma_vc_connect(struct zcoll_rdma_vc *vc)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_SUBSCRIBE,
				     .word = zcoll_net_context_id(
					     vc->net_context) };
	struct zcoll_rdma_peer *peer = vc->peer;

	zcoll_net_context_address(vc->net_context, vc->rank, &frame);
	zcoll_rdma_lock();
	if (!vc->failed && !vc->fell_back && !peer->conn &&
	    list_empty(&peer->wait_link)) {
		uint64_t now = awake_ns();

		peer->connect_at = zcoll_net.self.id <
						   peer->attachment.conn->id ?
					   now :
					   now + HEAD_START_NS;
		list_add(&zcoll_rdma_domain.waiting, &peer->wait_link);
		connect_if_due(peer, now);
	}
	if (!vc->failed && !vc->fell_back &&
	    !zcoll_rdma_send_status(&peer->attachment, &frame, NULL))
		zcoll_net_context_subscribe(vc->net_context, vc->rank);
	zcoll_rdma_unlock();
}

bool zcoll_rdma_vc_fell_back(const struct zcoll_rdma_vc *vc)
{
	return load_relaxed(&vc->fell_back);
}
