// SPDX-License-Identifier: MIT
/* Finding which rails work, and sending control frames round a lost one. */
#include "base/clock.h"
#include "base/lock.h"
#include "transport/net/context_internal.h"

/* A rank of our node is reached by loopback, so one rail is as good as all. */
static unsigned int rails_to(const struct zcoll_net_context *net_context,
			     int rank)
{
	return net_context->peers[rank].rails[0].conn->same_node ?
		       BIT(net_context->control) :
		       net_context->rails;
}

static void send_everywhere(struct zcoll_net_context *net_context, int rank,
			    enum zcoll_frame_kind kind, uint64_t word)
{
	struct zcoll_frame frame = { .kind = kind, .word = word };

	zcoll_lock(&zcoll_net.lock);
	zcoll_net_peer_send(net_context, rank, rails_to(net_context, rank),
			    &frame, NULL, 0);
	zcoll_unlock(&zcoll_net.lock);
}

void zcoll_net_context_probe(struct zcoll_net_context *net_context, int rank)
{
	send_everywhere(net_context, rank, ZCOLL_FRAME_PROBE, 0);
}

void zcoll_net_context_report(struct zcoll_net_context *net_context, int rank,
			      uint32_t report)
{
	send_everywhere(net_context, rank, ZCOLL_FRAME_REPORT, report);
}

/* One rail may refuse connections while the process answers on another. */
static bool is_unreachable(const struct net_peer *peer, unsigned int rails)
{
	bool all_lost = true, refused = false;

	for (int rail = -1; next_rail(rails, &rail);) {
		const struct peer_rail *peer_rail = &peer->rails[rail];
		const struct zcoll_net_conn *conn = peer_rail->conn;

		if (conn->state == ZCOLL_NET_CONN_OPEN && !is_lost(peer_rail))
			return false;
		all_lost &= is_lost(peer_rail);
		refused |= conn->final &&
			   awake_ns() > conn->closed_at + GRACE_NS;
	}
	return all_lost || refused;
}

struct zcoll_rail_status
zcoll_net_context_rail_status(struct zcoll_net_context *net_context, int rank)
{
	const struct net_peer *peer = &net_context->peers[rank];
	struct zcoll_rail_status status;

	zcoll_lock(&zcoll_net.lock);
	status = peer->status;
	status.gone = peer->left ||
		      is_unreachable(peer, rails_to(net_context, rank));
	zcoll_unlock(&zcoll_net.lock);
	return status;
}

unsigned int
zcoll_net_context_refused_rails(struct zcoll_net_context *net_context)
{
	unsigned int refused = 0;

	zcoll_lock(&zcoll_net.lock);
	for (int rank = 0; rank < net_context->size; rank++) {
		const struct peer_rail *rails = net_context->peers[rank].rails;

		if (rank == net_context->rank)
			continue;
		for (int rail = -1; next_rail(net_context->rails, &rail);)
			if (zcoll_net_conn_has(rails[rail].conn,
					       ZCOLL_ATTACHMENT_REFUSED))
				refused |= BIT(rail);
	}
	zcoll_unlock(&zcoll_net.lock);
	return refused;
}

void zcoll_net_context_use_rails(struct zcoll_net_context *net_context,
				 unsigned int rails)
{
	int control = __builtin_ctz(rails);

	zcoll_lock(&zcoll_net.lock);
	for (int rank = 0; rank < net_context->size; rank++) {
		struct net_peer *peer = &net_context->peers[rank];

		if (control != net_context->control)
			store_relaxed(&peer->subscribed, false);
		zcoll_net_peer_ref_rails(peer, rails);
	}
	store_relaxed(&net_context->rails, rails);
	net_context->control = control;
	zcoll_unlock(&zcoll_net.lock);
}

/* Sends a peer's control frames over all rails, once they are stuck on one. */
static void consider_extra_rails(struct zcoll_net_context *net_context,
				 int rank)
{
	struct net_peer *peer = &net_context->peers[rank];
	const struct zcoll_net_conn *control =
		peer->rails[net_context->control].conn;

	if (!peer->shrink_check_at || awake_ns() < peer->shrink_check_at)
		return;
	peer->shrink_check_at = 0;
	if (peer->extra_rails || control->same_node ||
	    (control->state == ZCOLL_NET_CONN_OPEN &&
	     !zcoll_net_conn_has_unsent(control)))
		return;
	for (int rail = 0; rail < net_context->nr_rails; rail++) {
		struct zcoll_net_conn *conn = peer->rails[rail].conn;

		if (rail != net_context->control && !conn->final)
			peer->extra_rails |= BIT(rail);
	}
	zcoll_net_peer_ref_rails(peer, net_context->rails | peer->extra_rails);
}

/*
 * A reset comes from a process that has died, or from one whose kernel gave the
 * connection up while a link was down. The first refuses our next attempt,
 * unless its address has gone with it, as a container's does.
 */
static bool has_vanished(const struct zcoll_net_conn *conn)
{
	return conn->cause == ECONNRESET && conn->wanted &&
	       conn->state < ZCOLL_NET_CONN_GREETED &&
	       awake_ns() > conn->wanted_at + GRACE_NS;
}

static bool has_gone(const struct net_peer *peer, unsigned int rails)
{
	bool vanished = false, open = false;

	for (int rail = -1; next_rail(rails, &rail);) {
		const struct zcoll_net_conn *conn = peer->rails[rail].conn;

		if (conn->final)
			return true;
		vanished |= has_vanished(conn);
		open |= conn->state == ZCOLL_NET_CONN_OPEN;
	}
	return peer->left || (vanished && !open);
}

bool zcoll_net_context_reconnect(struct zcoll_net_context *net_context,
				 int rank, unsigned int *losses)
{
	struct net_peer *peer = &net_context->peers[rank];
	unsigned int count;
	bool gone;

	zcoll_lock(&zcoll_net.lock);
	consider_extra_rails(net_context, rank);
	count = !!peer->extra_rails;
	for (int rail = -1;
	     next_rail(control_rails(net_context, rank), &rail);) {
		if (!peer->left)
			zcoll_net_conn_reset(peer->rails[rail].conn);
		count += peer->rails[rail].conn->losses;
	}
	/* The rank may still be waiting in a call, and have missed our failure. */
	if (!peer->left && count != *losses) {
		store_relaxed(&peer->subscribed, false);
		zcoll_net_peer_send_failure(net_context, rank,
					    control_rails(net_context, rank));
	}
	if (!peer->left)
		zcoll_net_peer_subscribe(net_context, rank);
	*losses = count;
	gone = has_gone(peer, control_rails(net_context, rank));
	zcoll_unlock(&zcoll_net.lock);
	return !gone;
}

void zcoll_net_context_send_shrink(struct zcoll_net_context *net_context,
				   int rank, const struct zcoll_buf *buf)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_SHRINK,
				     .bytes = buf->len };
	struct net_peer *peer = &net_context->peers[rank];

	zcoll_lock(&zcoll_net.lock);
	zcoll_net_peer_subscribe(net_context, rank);
	frame.word = ++peer->shrink_sent;
	zcoll_net_peer_send(net_context, rank, control_rails(net_context, rank),
			    &frame, buf, 0);
	if (!peer->shrink_check_at)
		peer->shrink_check_at = awake_ns() + ZCOLL_SKEW_NS;
	zcoll_unlock(&zcoll_net.lock);
}
