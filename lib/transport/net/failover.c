// SPDX-License-Identifier: MIT
/* Finding which rails work, and sending control frames round a lost one. */
#include "base/clock.h"
#include "base/lock.h"
#include "transport/net/context_internal.h"

/* A rank of our node is reached by loopback, so one rail is as good as all. */
static unsigned int rails_to(const struct net_peer *peer)
{
	return peer->rails[0].conn->same_node ? BIT(peer->context->control) :
						peer->context->rails;
}

static void send_everywhere(struct zcoll_net_context *net_context, int rank,
			    enum zcoll_frame_kind kind, uint64_t word)
{
	struct zcoll_frame frame = { .kind = kind, .word = word };
	struct net_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	peer = zcoll_net_peer_get(net_context, rank);
	if (peer)
		zcoll_net_peer_send(peer, rails_to(peer), &frame, NULL);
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
	const struct net_peer *peer = peer_at(net_context, rank);
	struct zcoll_rail_status status = { 0 };

	if (!peer)
		return status;
	zcoll_lock(&zcoll_net.lock);
	status = peer->status;
	status.gone = peer->left || is_unreachable(peer, rails_to(peer));
	zcoll_unlock(&zcoll_net.lock);
	return status;
}

unsigned int
zcoll_net_context_refused_rails(struct zcoll_net_context *net_context)
{
	const struct net_peer *peer;
	unsigned int refused = 0;

	zcoll_lock(&zcoll_net.lock);
	zcoll_net_peers_add_known(net_context);
	list_for_each(peer, &net_context->added, link)
		for (int rail = -1; next_rail(net_context->rails, &rail);)
			if (zcoll_net_conn_has(peer->rails[rail].conn,
					       ZCOLL_ATTACHMENT_REFUSED))
				refused |= BIT(rail);
	zcoll_unlock(&zcoll_net.lock);
	return refused;
}

void zcoll_net_context_use_rails(struct zcoll_net_context *net_context,
				 unsigned int rails)
{
	int control = __builtin_ctz(rails);
	struct net_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	list_for_each(peer, &net_context->added, link) {
		if (control != net_context->control)
			store_relaxed(&peer->subscribed, false);
		zcoll_net_peer_ref_rails(peer, rails);
	}
	store_relaxed(&net_context->rails, rails);
	net_context->control = control;
	zcoll_unlock(&zcoll_net.lock);
}

/* Sends a peer's control frames over all rails, once they are stuck on one. */
static void consider_extra_rails(struct net_peer *peer)
{
	const struct zcoll_net_context *net_context = peer->context;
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

static bool reconnect(struct net_peer *peer, unsigned int *losses)
{
	unsigned int count;

	consider_extra_rails(peer);
	count = !!peer->extra_rails;
	for (int rail = -1; next_rail(control_rails(peer), &rail);) {
		if (!peer->left)
			zcoll_net_conn_reset(peer->rails[rail].conn);
		count += peer->rails[rail].conn->losses;
	}
	/* The rank may still be waiting in a call, and have missed our failure. */
	if (!peer->left && count != *losses) {
		store_relaxed(&peer->subscribed, false);
		zcoll_net_peer_send_failure(peer, control_rails(peer));
	}
	if (!peer->left)
		zcoll_net_peer_subscribe(peer);
	*losses = count;
	return !has_gone(peer, control_rails(peer));
}

bool zcoll_net_context_reconnect(struct zcoll_net_context *net_context,
				 int rank, unsigned int *losses)
{
	struct net_peer *peer;
	bool there;

	zcoll_lock(&zcoll_net.lock);
	peer = zcoll_net_peer_get(net_context, rank);
	there = !peer || reconnect(peer, losses);
	zcoll_unlock(&zcoll_net.lock);
	return there;
}

/* A decision goes over the rails in @rails too. */
static void send_shrink(struct net_peer *peer, const struct zcoll_buf *buf,
			unsigned int rails)
{
	bool last = buf == &peer->context->decision;
	struct zcoll_frame frame = {
		.kind = last ? ZCOLL_FRAME_SHRUNK : ZCOLL_FRAME_SHRINK,
		.word = ++peer->shrink_sent,
		.bytes = buf->len,
	};

	if (peer->left)
		return;
	zcoll_net_conn_reset(peer->rails[peer->context->control].conn);
	zcoll_net_peer_subscribe(peer);
	zcoll_net_peer_send(peer, control_rails(peer) | rails, &frame, buf);
	if (!peer->shrink_check_at)
		peer->shrink_check_at = awake_ns() + ZCOLL_SKEW_NS;
}

void zcoll_net_context_send_shrink(struct zcoll_net_context *net_context,
				   int rank, const struct zcoll_buf *buf)
{
	struct net_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	peer = zcoll_net_peer_get(net_context, rank);
	if (peer)
		send_shrink(peer, buf ?: &net_context->decision, 0);
	zcoll_unlock(&zcoll_net.lock);
}

bool zcoll_net_peer_take_shrink(struct net_peer *peer,
				struct zcoll_rx_buffer *rx)
{
	struct zcoll_net_context *net_context = peer->context;

	if (rx->frame.word <= peer->shrink_received)
		return false;
	peer->shrink_received = rx->frame.word;
	if (!net_context->decision.len) {
		list_add_tail(&net_context->shrink_msgs, &rx->link);
		return true;
	}
	if (rx->frame.kind == ZCOLL_FRAME_SHRINK)
		send_shrink(peer, &net_context->decision,
			    BIT(zcoll_net_peer_rail_of(peer, rx->conn)));
	return false;
}

struct zcoll_rx_buffer *
zcoll_net_context_take_shrink(struct zcoll_net_context *net_context)
{
	struct zcoll_rx_buffer *rx;

	zcoll_lock(&zcoll_net.lock);
	rx = list_first(&net_context->shrink_msgs, struct zcoll_rx_buffer,
			link);
	if (rx)
		list_del(&rx->link);
	zcoll_unlock(&zcoll_net.lock);
	return rx;
}

void zcoll_net_context_decide(struct zcoll_net_context *net_context,
			      void *decision, size_t bytes, const char *list)
{
	zcoll_lock(&zcoll_net.lock);
	net_context->decision = zcoll_flat(decision, bytes);
	net_context->survivors = list;
	for (int rank = 0; rank < net_context->size; rank++)
		net_context->nr_survivors += !!list[rank];
	zcoll_unlock(&zcoll_net.lock);
}

static void exclude(struct net_peer *peer)
{
	const struct zcoll_net_context *net_context = peer->context;

	send_shrink(peer, &net_context->decision, 0);
	if (peer->left || peer->rails[net_context->control].conn->state ==
				  ZCOLL_NET_CONN_OPEN)
		return;
	for (int rail = -1; next_rail(rails_to(peer), &rail);)
		zcoll_net_send_exclusion(peer->rails[rail].conn,
					 peer->net_context,
					 net_context->nr_survivors);
}

void zcoll_net_context_exclude(struct zcoll_net_context *net_context, int rank)
{
	struct net_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	peer = zcoll_net_peer_get(net_context, rank);
	if (peer)
		exclude(peer);
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_net_context_nr_without_us(struct zcoll_net_context *net_context)
{
	int nr;

	zcoll_lock(&zcoll_net.lock);
	/* After a stop, we may be running before the network thread is. */
	zcoll_net_accept(NULL);
	nr = net_context->nr_without_us;
	zcoll_unlock(&zcoll_net.lock);
	return nr;
}
