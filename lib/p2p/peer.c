// SPDX-License-Identifier: MIT
/* Which transport reaches each peer, and falling back from one to the next. */
#include <stdlib.h>

#include "p2p/peer.h"
#include "transport/net/context.h"

/* Gives @peer an endpoint of @transport, which it prefers to those it has. */
static int add_endpoint(struct zcoll_p2p_peer *peer,
			const struct zcoll_transport *transport,
			const struct zcoll_transport_setup *setup, void *iface)
{
	struct zcoll_ep_params params = {
		.setup = setup,
		.iface = iface,
		.rank = peer->rank,
		.has_fallback = peer->preferred,
	};
	struct zcoll_ep *ep;
	int err;

	if (!transport->intra_node)
		params.rail = setup->rails[peer->rank * setup->nr_rails +
					   peer->rail_index];
	err = transport->ep_create(&params, &ep);
	if (err)
		return err;
	if (!transport->intra_node && !transport->subscribes)
		zcoll_net_context_subscribe(setup->net_context, peer->rank);
	ep->transport = transport;
	ep->fallback = peer->preferred;
	peer->preferred = ep;
	peer->ep = ep;
	return 0;
}

static void destroy_peer(struct zcoll_p2p_peer *peer)
{
	for (struct zcoll_ep *ep = peer->preferred, *next; ep; ep = next) {
		next = ep->fallback;
		if (ep->transport->ep_destroy)
			ep->transport->ep_destroy(ep);
	}
	free(peer);
}

static int add_endpoints(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
			 bool is_local)
{
	const struct zcoll_transport_setup *setup = &p2p->setup;
	int err = is_local ? 0 :
			     zcoll_net_context_add_peer(setup->net_context,
							peer->rank);

	/* Backwards, so that each endpoint knows whether it has a fallback. */
	for (int i = zcoll_nr_transports - 1; !err && i >= 0; i--) {
		const struct zcoll_transport *transport = zcoll_transports[i];

		if (!zcoll_transport_reaches(transport, setup, peer->rank,
					     is_local))
			continue;
		if (transport->iface_create && !p2p->ifaces[i])
			err = transport->iface_create(setup, &p2p->ifaces[i]);
		if (!err)
			err = add_endpoint(peer, transport, setup,
					   p2p->ifaces[i]);
	}
	if (!err && !peer->ep)
		err = zcoll_error(-EOPNOTSUPP, "rank %d has no path to rank %d",
				  p2p->rank, peer->rank);
	return err;
}

static int add_peer(struct zcoll_p2p *p2p, int rank, int rail_index,
		    bool is_local)
{
	const struct zcoll_transport_setup *setup = &p2p->setup;
	struct zcoll_p2p_peer *peer;
	int err;

	if (zcoll_p2p_peer_at(p2p, rank, rail_index))
		return 0;
	peer = calloc(1, sizeof(*peer) + is_local * sizeof(*peer->choices));
	if (!peer)
		return zcoll_no_memory();
	peer->rank = rank;
	peer->rail_index = rail_index;
	if (is_local)
		peer->sleepers =
			setup->local_peers[zcoll_setup_local_rank(setup, rank)]
				.sleepers;
	list_init(&peer->active_link);
	list_init(&peer->unsent);
	list_init(&peer->streaming);
	list_init(&peer->getting);
	list_init(&peer->replying);
	list_init(&peer->streamed);
	err = add_endpoints(p2p, peer, is_local);
	if (err) {
		destroy_peer(peer);
		return err;
	}
	list_add_tail(&p2p->all, &peer->link);
	p2p->peers[rail_index * p2p->size + rank] = peer;
	return 0;
}

int zcoll_p2p_peers_create(struct zcoll_p2p *p2p)
{
	const struct zcoll_transport_setup *setup = &p2p->setup;
	int nr = setup->size * setup->nr_rails, err = 0;

	p2p->peers = calloc(nr, sizeof(void *));
	if (!p2p->peers)
		return zcoll_no_memory();
	p2p->nr_peers = nr;
	for (int rank = 0; !err && rank < p2p->size; rank++)
		if (!setup->net_context || setup->local[rank] >= 0)
			err = add_peer(p2p, rank, 0, true);
	return err;
}

/* Adds every rank of the other nodes, at the first @nr_rails rail indices. */
static int add_all(struct zcoll_p2p *p2p, int nr_rails)
{
	int err = 0;

	for (int i = 0; !err && i < nr_rails * p2p->size; i++) {
		const struct zcoll_p2p_peer *first = p2p->peers[i % p2p->size];

		if (!first || !first->ep->transport->intra_node)
			err = add_peer(p2p, i % p2p->size, i / p2p->size,
				       false);
	}
	p2p->has_all_sources |= !err;
	return err;
}

/* A receive from any source must hear of any rank's failure, so it uses all. */
int zcoll_p2p_peers_add(struct zcoll_p2p *p2p,
			const struct zcoll_transfer *transfer)
{
	if (transfer->peer == ZCOLL_ANY_SOURCE)
		return add_all(p2p, 1);
	return add_peer(p2p, transfer->peer, transfer->rail_index, false);
}

void zcoll_p2p_peers_close(struct zcoll_p2p *p2p)
{
	struct zcoll_p2p_peer *peer, *next;

	list_for_each_safe(peer, next, &p2p->all, link)
		destroy_peer(peer);
	free(p2p->peers);
	p2p->peers = NULL;
	for (int i = 0; i < zcoll_nr_transports; i++)
		if (p2p->ifaces[i])
			zcoll_transports[i]->iface_close(p2p->ifaces[i]);
}

void zcoll_p2p_peers_release(struct zcoll_p2p *p2p, bool with_arena)
{
	for (int i = 0; i < zcoll_nr_transports; i++)
		if (p2p->ifaces[i])
			zcoll_transports[i]->iface_release(p2p->ifaces[i],
							   with_arena);
}

static int prepare(struct zcoll_ep *ep)
{
	return ep->transport->prepare ? ep->transport->prepare(ep) : 0;
}

int zcoll_p2p_peer_fall_back(struct zcoll_p2p_peer *peer, int err)
{
	while (err == ZCOLL_EP_UNREACHABLE && peer->ep->fallback) {
		struct zcoll_transfer *send = zcoll_queue_first(&peer->unsent);
		struct zcoll_ep *ep = peer->ep;

		/* Nothing was sent, so only the oldest send can be exposed. */
		if (send && send->rndv)
			ep->transport->release(ep, send);
		if (send)
			send->ref =
				(struct zcoll_ref){ .path = ZCOLL_REF_NONE };
		/* A peer that fell back first may have sent us messages. */
		ep->fallback->freed = ep->freed;
		peer->ep = ep->fallback;
		err = prepare(peer->ep);
	}
	return err;
}

int zcoll_p2p_prepare(struct zcoll_p2p *p2p)
{
	int err = add_all(p2p, p2p->setup.nr_rails);
	struct zcoll_p2p_peer *peer;

	list_for_each(peer, &p2p->all, link)
		if (!err)
			err = zcoll_p2p_peer_fall_back(peer, prepare(peer->ep));
	return err;
}

int zcoll_p2p_connect(struct zcoll_p2p *p2p)
{
	struct zcoll_p2p_peer *peer;
	int err = 0;

	list_for_each(peer, &p2p->all, link)
		if (!err && peer->ep->transport->connect)
			err = zcoll_p2p_peer_fall_back(
				peer, peer->ep->transport->connect(peer->ep));
	return err;
}

struct zcoll_transfer *zcoll_p2p_peer_cancel(struct zcoll_p2p_peer *peer)
{
	struct zcoll_transfer *receive = NULL;

	for (struct zcoll_ep *ep = peer->preferred; ep; ep = ep->fallback)
		if (ep->transport->cancel)
			receive = ep->transport->cancel(ep) ?: receive;
	return receive;
}
