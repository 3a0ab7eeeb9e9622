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
#include "base/lock.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/domain.h"

/* How often to read the control socket for the cause of a connection's end. */
#define MAX_READS 16

_Static_assert(sizeof(struct zcoll_rdma_control) <=
		       sizeof(((struct zcoll_frame *)0)->packet),
	       "a frame holds a control message");

static struct zcoll_rdma_peer *get_peer(uint64_t id, int rail)
{
	struct zcoll_net_conn *net_conn = zcoll_net_conn_get(id, rail),
			      *control;

	if (!net_conn || net_conn->rdma_peer)
		return net_conn ? net_conn->rdma_peer : NULL;
	control = rail ? zcoll_net_conn_get(id, 0) : net_conn;
	net_conn->rdma_peer =
		control ? calloc(1, sizeof(*net_conn->rdma_peer)) : NULL;
	if (net_conn->rdma_peer) {
		net_conn->rdma_peer->net_conn = net_conn;
		net_conn->rdma_peer->control = control;
		list_init(&net_conn->rdma_peer->vcs);
	}
	return net_conn->rdma_peer;
}

static bool we_connect(const struct zcoll_rdma_peer *peer)
{
	return zcoll_net.self.id < peer->net_conn->net_addr.id;
}

static void send_control(const struct zcoll_rdma_peer *peer,
			 enum zcoll_rdma_control_kind kind, int cause)
{
	const struct zcoll_rdma_control message = { kind, peer->net_conn->rail,
						    peer->attempt, cause };
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_RDMA_CONTROL };

	memcpy(frame.packet, &message, sizeof(message));
	/* Otherwise we do not know its address yet. */
	if (peer->control->state == ZCOLL_NET_CONN_OPEN ||
	    peer->control->net_addr.nr_rails)
		zcoll_net_conn_send(peer->control, &frame, NULL, 0);
}

static void fail_vc(struct zcoll_rdma_vc *vc, int cause)
{
	if (vc->failed || vc->fell_back)
		return;
	vc->failed = true;
	zcoll_net_context_set_rdma_error(vc->net_context, vc->rank,
					 vc->peer->net_conn, cause);
}

static void fall_back(struct zcoll_rdma_vc *vc)
{
	const struct zcoll_rdma_peer *peer = vc->peer;

	store_relaxed(&vc->fell_back, true);
	if (peer->control->state != ZCOLL_NET_CONN_CLOSED)
		zcoll_notice(
			"cannot connect by RDMA to a rank on %s: %s; such pairs use tcp",
			peer->net_conn->net_addr.host,
			zcoll_rdma_strerror(peer->refusal));
}

static void refuse(struct zcoll_rdma_peer *peer, int cause)
{
	struct zcoll_rdma_vc *vc;

	peer->refusal = cause;
	peer->net_conn->rdma_refused = true;
	list_for_each(vc, &peer->vcs, link) {
		if (vc->may_fall_back && !vc->failed)
			fall_back(vc);
		else
			fail_vc(vc, cause);
	}
}

static void connect_if_wanted(struct zcoll_rdma_peer *peer)
{
	int err;

	if (!peer->wanted || !peer->port || peer->conn)
		return;
	peer->wanted = false;
	peer->attempt++;
	peer->conn = zcoll_rdma_conn_create(0);
	if (!peer->conn) {
		send_control(peer, ZCOLL_RDMA_CONTROL_REFUSED, ENOMEM);
		refuse(peer, ENOMEM);
		return;
	}
	peer->conn->peer = peer;
	err = zcoll_rdma_domain.provider->connect(&peer->conn->qp,
						  peer->net_conn, peer->port);
	if (err)
		zcoll_rdma_conn_fail(peer->conn, -err);
}

static void request_conn(struct zcoll_rdma_peer *peer)
{
	if (peer->conn && !peer->conn->cause)
		return;
	if (we_connect(peer)) {
		peer->wanted = true;
		connect_if_wanted(peer);
	} else {
		send_control(peer, ZCOLL_RDMA_CONTROL_CONNECT, 0);
	}
}

/* Destroys a failed connection, and tells its peer and its VCs. */
static void end(struct zcoll_rdma_conn *conn)
{
	struct zcoll_rdma_peer *peer = conn->peer;
	struct zcoll_rdma_vc *vc;
	bool was_open, give_up;
	int cause;

	/* The peer may have said why, or left, or sent a last message. */
	for (int i = 0; i < MAX_READS && zcoll_net_conn_progress(peer->control);
	     i++)
		continue;
	zcoll_rdma_domain.provider->poll();
	cause = conn->cause;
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

bool zcoll_rdma_reap_failed(void)
{
	bool any = !list_empty(&zcoll_rdma_domain.failed);
	struct zcoll_rdma_conn *conn;

	while ((conn = list_first(&zcoll_rdma_domain.failed,
				  struct zcoll_rdma_conn, link))) {
		if (conn->peer)
			end(conn);
		else
			zcoll_rdma_conn_destroy(conn);
	}
	return any;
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
			zcoll_net_context_set_rdma_error(vc->net_context,
							 vc->rank,
							 peer->net_conn,
							 (int)message->cause);
	if (give_up)
		refuse(peer, (int)message->cause);
}

void zcoll_rdma_on_control(struct zcoll_net_conn *control,
			   const struct zcoll_frame *frame)
{
	struct zcoll_rdma_control message;
	struct zcoll_rdma_peer *peer;

	memcpy(&message, frame->packet, sizeof(message));
	if (message.rail >= ZCOLL_MAX_RAILS ||
	    message.kind > ZCOLL_RDMA_CONTROL_REFUSED ||
	    (message.kind != ZCOLL_RDMA_CONTROL_CONNECT &&
	     message.cause - 1 >= ZCOLL_MAX_ERRNO)) {
		zcoll_net_conn_abort(control, EPROTO);
		return;
	}
	peer = get_peer(control->net_addr.id, (int)message.rail);
	if (!peer)
		zcoll_net_conn_abort(control, ENOMEM);
	else if (message.kind != ZCOLL_RDMA_CONTROL_CONNECT)
		on_peer_end(peer, &message);
	else if (we_connect(peer))
		request_conn(peer);
}

/* A VC that cannot fall back tries again where others have been refused. */
struct zcoll_rdma_vc *zcoll_rdma_vc_open(struct zcoll_net_context *net_context,
					 int rank, int rail, uint16_t port,
					 bool may_fall_back)
{
	struct zcoll_rdma_vc *vc = calloc(1, sizeof(*vc));
	struct zcoll_net_conn *net_conn;
	struct zcoll_rdma_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	net_conn = zcoll_net_context_conn(net_context, rank, rail);
	peer = net_conn->rdma_peer ?:
		       get_peer(net_conn->net_addr.id, net_conn->rail);
	if (vc && peer) {
		peer->control = zcoll_net_context_control(net_context, rank);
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
	zcoll_lock(&zcoll_net.lock);
	list_del(&vc->link);
	zcoll_unlock(&zcoll_net.lock);
	free(vc);
}

void zcoll_rdma_vc_connect(struct zcoll_rdma_vc *vc)
{
	zcoll_net_context_subscribe(vc->net_context, vc->rank);
	zcoll_lock(&zcoll_net.lock);
	if (!vc->failed && !vc->fell_back)
		request_conn(vc->peer);
	zcoll_rdma_unlock();
}

bool zcoll_rdma_vc_fell_back(const struct zcoll_rdma_vc *vc)
{
	return load_relaxed(&vc->fell_back);
}
