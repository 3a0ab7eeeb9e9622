// SPDX-License-Identifier: MIT
/* What is known of a peer: whether it is there, has left, or has been lost. */
#include "base/clock.h"
#include "base/lock.h"
#include "transport/net/context_internal.h"

/* Returns the lowest rail in use whose connection has been lost, or -1. */
static int find_lost_rail(const struct zcoll_net_context *net_context,
			  const struct net_peer *peer)
{
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (is_lost(&peer->rails[rail]))
			return rail;
	return -1;
}

static bool has_open_rail(const struct zcoll_net_context *net_context,
			  const struct net_peer *peer)
{
	for (int rail = -1; next_rail(net_context->rails, &rail);) {
		const struct peer_rail *peer_rail = &peer->rails[rail];

		if (!is_lost(peer_rail) &&
		    peer_rail->conn->state == ZCOLL_NET_CONN_OPEN)
			return true;
	}
	return false;
}

/* Returns whether other rails may still bring what was sent before @lost closed. */
static bool is_draining(const struct zcoll_net_context *net_context,
			const struct net_peer *peer,
			const struct zcoll_net_conn *lost)
{
	bool open = false;

	for (int rail = -1; next_rail(net_context->rails, &rail);) {
		struct zcoll_net_conn *conn = peer->rails[rail].conn;

		open |= zcoll_net_conn_has(conn, ZCOLL_ATTACHMENT_OPEN);
		if (is_lost(&peer->rails[rail]))
			continue;
		if (zcoll_net_conn_has_input(conn))
			return true;
		open |= conn->state == ZCOLL_NET_CONN_OPEN;
	}
	return open && awake_ns() - lost->closed_at < ZCOLL_SKEW_NS;
}

/* Finds the usual answer without zcoll_net.lock. */
static bool is_healthy(const struct zcoll_net_context *net_context,
		       const struct net_peer *peer)
{
	unsigned int rails = load_relaxed(&net_context->rails);
	bool healthy = !load_relaxed(&peer->left);

	for (int rail = -1; healthy && next_rail(rails, &rail);) {
		struct zcoll_net_conn *conn = peer->rails[rail].conn;

		zcoll_lock(&conn->lock);
		healthy = !is_lost(&peer->rails[rail]);
		zcoll_unlock(&conn->lock);
	}
	return healthy;
}

/*
 * Returns NULL for a rank that we do not use, unless a connection has closed that
 * other contexts may have had to it.
 */
static const struct net_peer *find_peer(struct zcoll_net_context *net_context,
					int rank)
{
	const struct net_peer *peer = peer_at(net_context, rank);

	if (peer || load_relaxed(&zcoll_net.closed_at) < net_context->bound_at)
		return peer;
	zcoll_lock(&zcoll_net.lock);
	if (zcoll_net_knows(
		    zcoll_av_record(net_context->av, rank)->net_addr.id))
		peer = zcoll_net_peer_get(net_context, rank);
	zcoll_unlock(&zcoll_net.lock);
	return peer;
}

int zcoll_net_context_peer_status(struct zcoll_net_context *net_context,
				  int rank)
{
	const struct net_peer *peer = find_peer(net_context, rank);
	int status = 0, rail;

	if (!peer || is_healthy(net_context, peer))
		return 0;
	zcoll_lock(&zcoll_net.lock);
	rail = find_lost_rail(net_context, peer);
	if (rail >= 0 &&
	    !is_draining(net_context, peer, peer->rails[rail].conn))
		status = -peer->rails[rail].conn->cause;
	/* Last, since another thread may have been taking the final packet. */
	if (peer->left && load_relaxed(&peer->received) >= peer->due)
		status = -ESHUTDOWN;
	zcoll_unlock(&zcoll_net.lock);
	return status;
}

int zcoll_net_context_lost_rail(struct zcoll_net_context *net_context, int rank)
{
	const struct net_peer *peer = peer_at(net_context, rank);
	int rail;

	if (!peer)
		return -1;
	zcoll_lock(&zcoll_net.lock);
	rail = find_lost_rail(net_context, peer);
	if (rail >= 0 && !has_open_rail(net_context, peer))
		rail = -1;
	zcoll_unlock(&zcoll_net.lock);
	return rail;
}

int zcoll_net_context_connect_error(struct zcoll_net_context *net_context,
				    int rank)
{
	const struct net_peer *peer = peer_at(net_context, rank);
	int cause = 0;

	if (!peer)
		return 0;
	zcoll_lock(&zcoll_net.lock);
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (!cause && peer->rails[rail].conn->wanted)
			cause = peer->rails[rail].conn->connect_error;
	zcoll_unlock(&zcoll_net.lock);
	return cause;
}

void zcoll_net_context_set_transport_error(
	struct zcoll_net_context *net_context, int rank,
	const struct zcoll_attachment *attachment, int cause)
{
	struct net_peer *peer = peer_at(net_context, rank);
	struct zcoll_net_conn *control = peer->rails[net_context->control].conn;
	int rail = zcoll_net_peer_rail_of(peer, attachment->conn);

	if (peer->error && (!peer->error_at || rail != peer->error_rail))
		return;
	peer->error_at =
		!peer->error && cause == ECONNRESET ? awake_ns() + GRACE_NS : 0;
	peer->error_rail = rail;
	peer->error_ops = attachment->ops;
	store_relaxed(&peer->error, cause);
	if (peer->left)
		return;
	/* Only TCP can tell more now. If it is refused, the process has died. */
	if (cause == ECONNRESET && !control->cause)
		control->cause = cause;
	zcoll_net_peer_subscribe(peer);
}

struct zcoll_transport_error
zcoll_net_context_transport_error(const struct zcoll_net_context *net_context,
				  int rank)
{
	const struct net_peer *peer = peer_at(net_context, rank);
	struct zcoll_transport_error error = { 0 };

	if (!peer || !load_relaxed(&peer->error))
		return error;
	zcoll_lock(&zcoll_net.lock);
	if (awake_ns() >= peer->error_at)
		error = (struct zcoll_transport_error){
			.cause = peer->error,
			.rail = peer->error_rail,
			.transport = peer->error_ops->name,
			.text = peer->error_ops->explain(peer->error),
		};
	zcoll_unlock(&zcoll_net.lock);
	return error;
}
