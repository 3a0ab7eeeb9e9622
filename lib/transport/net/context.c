// SPDX-License-Identifier: MIT
/* The life cycle of a net context: opening, binding, adding peers, and closing. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "transport/net/context_internal.h"

struct zcoll_net_conn *
zcoll_net_context_conn(const struct zcoll_net_context *net_context, int rank,
		       int rail)
{
	return peer_at(net_context, rank)->rails[rail].conn;
}

struct zcoll_net_conn *
zcoll_net_context_control(const struct zcoll_net_context *net_context, int rank)
{
	return zcoll_net_context_conn(net_context, rank, net_context->control);
}

int zcoll_net_peer_rail_of(const struct net_peer *peer,
			   const struct zcoll_net_conn *conn)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++)
		if (peer->rails[rail].conn == conn)
			return rail;
	return -1;
}

static void dispatch_early(struct zcoll_net_context *net_context)
{
	struct zcoll_rx_buffer *rx, *next;

	list_for_each_safe(rx, next, &net_context->early, link)
		zcoll_net_context_dispatch(rx);
	list_init(&net_context->early);
}

int zcoll_net_context_open(struct zcoll_net_context **result)
{
	struct zcoll_net_context *net_context = calloc(1, sizeof(*net_context));
	int err = net_context ? zcoll_net_get() : zcoll_no_memory();

	if (err) {
		free(net_context);
		return err;
	}
	net_context->id = zcoll_random();
	list_init(&net_context->added);
	list_init(&net_context->early);
	list_init(&net_context->shrink_msgs);
	zcoll_lock(&zcoll_net.lock);
	list_add(&zcoll_net.contexts, &net_context->link);
	zcoll_unlock(&zcoll_net.lock);
	*result = net_context;
	return 0;
}

static void empty(struct list *buffers)
{
	struct zcoll_rx_buffer *rx, *next;

	list_for_each_safe(rx, next, buffers, link)
		zcoll_rx_buffer_free(rx);
}

void zcoll_net_peer_ref_rails(struct net_peer *peer, unsigned int rails)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
		struct zcoll_net_conn *conn = peer->rails[rail].conn;

		if (!conn)
			continue;
		conn->nr_peers += rails >> rail & 1;
		conn->nr_peers -= peer->ref_rails >> rail & 1;
	}
	peer->ref_rails = rails;
}

uint64_t zcoll_net_context_id(const struct zcoll_net_context *net_context)
{
	return net_context->id;
}

void zcoll_net_context_describe(const struct zcoll_net_context *net_context,
				struct zcoll_record *record)
{
	record->net_addr = zcoll_net.self;
	record->net_context = net_context->id;
}

uint64_t zcoll_net_context_bound_at(const struct zcoll_net_context *net_context)
{
	return net_context->bound_at;
}

/* Sets whether the readers of its connections can find the peer. */
static void set_visible(struct net_peer *peer, bool visible)
{
	for (int rail = 0; rail < peer->context->nr_rails; rail++) {
		struct peer_rail *peer_rail = &peer->rails[rail];
		struct zcoll_net_conn *conn = peer_rail->conn;

		zcoll_lock(&conn->lock);
		if (visible)
			list_add(&conn->peer_rails, &peer_rail->link);
		else
			list_del(&peer_rail->link);
		zcoll_unlock(&conn->lock);
	}
}

static uint32_t hash_ip(const struct zcoll_address *address)
{
	uint64_t words[2];

	memcpy(words, &address->ip, sizeof(words));
	return (uint32_t)hash_mix(hash_mix(0, words[0]), words[1]);
}

/* Both processes come to the same tag, whatever else each has used before. */
static struct zcoll_net_conn *find_conn(const struct net_peer *peer, int rail)
{
	const struct zcoll_net_context *net_context = peer->context;
	const struct zcoll_record *ours =
		zcoll_av_record(net_context->av, net_context->rank);
	const struct zcoll_record *theirs =
		zcoll_av_record(net_context->av, peer->rank);
	const struct zcoll_address *source = &ours->net_addr.addresses[rail];
	const struct zcoll_address *address = &theirs->net_addr.addresses[rail];
	bool same_node = ours->node == theirs->node;
	uint32_t tag = same_node ? 0 : hash_ip(source) + hash_ip(address);
	struct zcoll_net_conn *conn;

	do
		conn = zcoll_net_conn_get(theirs->net_addr.id, tag++);
	while (conn && zcoll_net_peer_rail_of(peer, conn) >= 0);
	if (conn && !conn->known) {
		conn->known = true;
		memcpy(conn->key, theirs->net_addr.key, sizeof(conn->key));
		conn->source = *source;
		conn->address = *address;
		memcpy(conn->host, theirs->net_addr.host, sizeof(conn->host));
		conn->same_node = same_node;
	}
	return conn;
}

static bool init_rails(struct net_peer *peer)
{
	for (int rail = 0; rail < peer->context->nr_rails; rail++) {
		struct zcoll_net_conn *conn = find_conn(peer, rail);
		struct peer_rail *peer_rail = &peer->rails[rail];
		bool lost;

		if (!conn)
			return false;
		/* The peer may have sent on it before we had any use for it. */
		lost = conn->closed_at >= peer->context->bound_at;
		if (!lost)
			zcoll_net_conn_reset(conn);
		peer_rail->conn = conn;
		peer_rail->losses = conn->losses - lost;
		peer_rail->peer = peer;
		list_init(&peer_rail->packets);
	}
	return true;
}

struct net_peer *zcoll_net_peer_get(struct zcoll_net_context *net_context,
				    int rank)
{
	static const char complaint[] =
		"out of memory for a peer on the network";
	struct net_peer *peer = net_context->peers[rank];

	if (peer)
		return peer;
	peer = malloc(sizeof(*peer));
	if (peer)
		*peer = (struct net_peer){
			.context = net_context,
			.rank = rank,
			.net_context =
				net_context->av->entries[rank].net_context,
		};
	if (!peer || !init_rails(peer)) {
		free(peer);
		zcoll_failure_record(&net_context->theirs, -ENOMEM, complaint,
				     sizeof(complaint));
		return NULL;
	}
	zcoll_net_peer_ref_rails(peer, net_context->rails);
	list_add_tail(&net_context->added, &peer->link);
	if (net_context->visible)
		set_visible(peer, true);
	store_release(&net_context->peers[rank], peer);
	return peer;
}

int zcoll_net_context_add_peer(struct zcoll_net_context *net_context, int rank)
{
	const struct net_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	peer = zcoll_net_peer_get(net_context, rank);
	zcoll_unlock(&zcoll_net.lock);
	return peer ? 0 : zcoll_no_memory();
}

void zcoll_net_peers_add_known(struct zcoll_net_context *net_context)
{
	for (int rank = 0; rank < net_context->size; rank++)
		if (rank != net_context->rank && !net_context->peers[rank] &&
		    zcoll_net_knows(
			    zcoll_av_record(net_context->av, rank)->net_addr.id))
			zcoll_net_peer_get(net_context, rank);
}

int zcoll_net_context_bind(struct zcoll_net_context *net_context, int rank,
			   const struct zcoll_av *av)
{
	int size = av->size;
	struct net_peer **peers, *peer;

	for (int i = 0; i < size; i++)
		if (i != rank &&
		    zcoll_av_record(av, i)->net_addr.id == zcoll_net.self.id)
			return zcoll_error(
				-EOPNOTSUPP,
				"rank %d and rank %d are one process, which a job across nodes cannot have",
				rank, i);
	peers = calloc(size, sizeof(void *));
	if (!peers)
		return zcoll_no_memory();
	zcoll_lock(&zcoll_net.lock);
	net_context->rank = rank;
	net_context->size = size;
	net_context->av = av;
	net_context->bound_at = awake_ns();
	net_context->nr_rails = zcoll_av_record(av, rank)->net_addr.nr_rails;
	net_context->rails = BIT(net_context->nr_rails) - 1;
	net_context->peers = peers;
	/* In this order, or a new packet could overtake an early one. */
	dispatch_early(net_context);
	net_context->visible = true;
	list_for_each(peer, &net_context->added, link)
		set_visible(peer, true);
	zcoll_unlock(&zcoll_net.lock);
	return 0;
}

/* A rank that shares a connection would take its later end for our death. */
void zcoll_net_context_close(struct zcoll_net_context *net_context)
{
	struct net_peer *peer, *next;

	zcoll_lock(&zcoll_net.lock);
	list_del(&net_context->link);
	store_relaxed(&zcoll_net.nr_tcp_contexts,
		      zcoll_net.nr_tcp_contexts - net_context->by_tcp);
	dispatch_early(net_context);
	zcoll_net_peers_add_known(net_context);
	list_for_each_safe(peer, next, &net_context->added, link) {
		set_visible(peer, false);
		zcoll_net_peer_send_left(peer);
		for (int rail = 0; rail < net_context->nr_rails; rail++)
			empty(&peer->rails[rail].packets);
		zcoll_net_peer_ref_rails(peer, 0);
		free(peer);
	}
	empty(&net_context->shrink_msgs);
	zcoll_net_sweep();
	zcoll_unlock(&zcoll_net.lock);
	free(net_context->decision.ptr);
	free(net_context->peers);
	free(net_context);
	zcoll_net_put();
}
