// SPDX-License-Identifier: MIT
/* The life cycle of a net context: opening, binding to its peers, and closing. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "transport/net/context_internal.h"

struct zcoll_net_conn *
zcoll_net_context_conn(const struct zcoll_net_context *net_context, int rank,
		       int rail)
{
	return net_context->peers[rank].rails[rail].conn;
}

struct zcoll_net_conn *
zcoll_net_context_control(const struct zcoll_net_context *net_context, int rank)
{
	return zcoll_net_context_conn(net_context, rank, net_context->control);
}

/* Sets whether the readers of its connections can find the context. */
static void set_visible(struct zcoll_net_context *net_context, bool visible)
{
	for (int rank = 0; rank < net_context->size; rank++) {
		for (int rail = 0; rail < net_context->nr_rails; rail++) {
			struct peer_rail *peer_rail =
				&net_context->peers[rank].rails[rail];
			struct zcoll_net_conn *conn = peer_rail->conn;

			if (!conn)
				continue;
			zcoll_lock(&conn->lock);
			if (visible)
				list_add(&conn->peer_rails, &peer_rail->link);
			else
				list_del(&peer_rail->link);
			zcoll_unlock(&conn->lock);
		}
	}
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
	list_init(&net_context->early);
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

void zcoll_net_context_close(struct zcoll_net_context *net_context)
{
	zcoll_lock(&zcoll_net.lock);
	list_del(&net_context->link);
	set_visible(net_context, false);
	store_relaxed(&zcoll_net.nr_tcp_contexts,
		      zcoll_net.nr_tcp_contexts - net_context->by_tcp);
	dispatch_early(net_context);
	for (int rank = 0; rank < net_context->size; rank++) {
		struct net_peer *peer = &net_context->peers[rank];

		zcoll_net_peer_send_left(net_context, rank);
		for (int rail = 0; rail < net_context->nr_rails; rail++)
			empty(&peer->rails[rail].packets);
		empty(&peer->shrink_msgs);
		zcoll_net_peer_ref_rails(peer, 0);
	}
	zcoll_unlock(&zcoll_net.lock);
	free(net_context->peers);
	free(net_context);
	zcoll_net_put();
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

static bool has_addresses(const struct zcoll_net_conn *conn,
			  const struct zcoll_address *ours,
			  const struct zcoll_address *theirs)
{
	return conn->net_addr.nr_rails &&
	       IN6_ARE_ADDR_EQUAL(&conn->source.ip, &ours->ip) &&
	       IN6_ARE_ADDR_EQUAL(&conn->net_addr.addresses[conn->rail].ip,
				  &theirs->ip);
}

/*
 * Another zcoll_init() may number the rails differently, as after one has been
 * lost. So a connection is known by its addresses, and a new one takes the first
 * number that is free. Both processes have seen the same ones, and choose alike.
 */
static struct zcoll_net_conn *find_conn(const struct net_peer *peer,
					const struct zcoll_record *ours,
					const struct zcoll_record *theirs,
					int rail)
{
	const struct zcoll_address *source = &ours->net_addr.addresses[rail];
	const struct zcoll_address *address = &theirs->net_addr.addresses[rail];
	bool same_node = ours->node == theirs->node;
	struct zcoll_net_conn *unused = NULL;

	for (int number = 0; number < ZCOLL_MAX_RAILS; number++) {
		struct zcoll_net_conn *conn =
			zcoll_net_conn_get(theirs->net_addr.id, number);

		if (!conn)
			return NULL;
		if (zcoll_net_peer_rail_of(peer, conn) >= 0)
			continue;
		if (!conn->net_addr.nr_rails) {
			conn->net_addr = theirs->net_addr;
			conn->net_addr.addresses[number] = *address;
			conn->source = *source;
			conn->same_node = same_node;
		}
		if (same_node || has_addresses(conn, source, address))
			return conn;
		unused = unused ?: conn;
	}
	/* With no number free, the rail shares another network's connection. */
	return unused;
}

static int bind_peer(struct net_peer *peer, const struct zcoll_record *ours,
		     const struct zcoll_record *theirs)
{
	for (int rail = 0; rail < ours->net_addr.nr_rails; rail++) {
		struct zcoll_net_conn *conn =
			find_conn(peer, ours, theirs, rail);

		if (!conn)
			return zcoll_no_memory();
		zcoll_net_conn_reset(conn);
		peer->rails[rail].conn = conn;
		peer->rails[rail].losses = conn->losses;
	}
	zcoll_net_peer_ref_rails(peer, BIT(ours->net_addr.nr_rails) - 1);
	return 0;
}

int zcoll_net_context_bind(struct zcoll_net_context *net_context, int rank,
			   int size, const struct zcoll_record *records)
{
	struct net_peer *peers = calloc(size, sizeof(*peers));
	int err = peers ? 0 : zcoll_no_memory();

	zcoll_lock(&zcoll_net.lock);
	for (int i = 0; !err && i < size; i++) {
		const struct zcoll_net_addr *net_addr = &records[i].net_addr;

		peers[i].net_context = records[i].net_context;
		for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
			peers[i].rails[rail].net_context = net_context;
			peers[i].rails[rail].rank = i;
			list_init(&peers[i].rails[rail].packets);
		}
		list_init(&peers[i].shrink_msgs);
		if (i == rank)
			continue;
		if (net_addr->id == zcoll_net.self.id)
			err = zcoll_error(
				-EOPNOTSUPP,
				"rank %d and rank %d are one process, which a job across nodes cannot have",
				rank, i);
		else
			err = bind_peer(&peers[i], &records[rank], &records[i]);
	}
	if (err) {
		for (int i = 0; peers && i < size; i++)
			zcoll_net_peer_ref_rails(&peers[i], 0);
		free(peers);
	} else {
		net_context->rank = rank;
		net_context->size = size;
		net_context->nr_rails = records[rank].net_addr.nr_rails;
		net_context->rails = BIT(net_context->nr_rails) - 1;
		net_context->peers = peers;
		/* In this order, or a new packet could overtake an early one. */
		dispatch_early(net_context);
		set_visible(net_context, true);
	}
	zcoll_unlock(&zcoll_net.lock);
	return err;
}
