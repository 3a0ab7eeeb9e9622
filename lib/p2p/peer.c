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

static int add_transport(struct zcoll_p2p *p2p, int index,
			 const struct zcoll_transport_setup *setup)
{
	const struct zcoll_transport *transport = zcoll_transports[index];
	/* Within a node there is only rail index 0. */
	int nr = transport->intra_node ? p2p->size : p2p->nr_peers;
	void **iface = &p2p->ifaces[index];
	int err = 0;

	for (int i = 0; !err && i < nr; i++) {
		struct zcoll_p2p_peer *peer = &p2p->peers[i];

		if (!zcoll_transport_reaches(transport, setup, peer->rank))
			continue;
		if (transport->iface_create && !*iface)
			err = transport->iface_create(setup, iface);
		if (!err)
			err = add_endpoint(peer, transport, setup, *iface);
	}
	return err;
}

int zcoll_p2p_peers_create(struct zcoll_p2p *p2p,
			   const struct zcoll_transport_setup *setup)
{
	int nr = setup->size * setup->nr_rails, err = 0;

	p2p->peers = calloc(nr, sizeof(*p2p->peers));
	if (!p2p->peers)
		return zcoll_no_memory();
	p2p->nr_peers = nr;
	for (int i = 0; i < nr; i++) {
		struct zcoll_p2p_peer *peer = &p2p->peers[i];

		peer->rank = i % setup->size;
		peer->rail_index = i / setup->size;
		list_init(&peer->unsent);
		list_init(&peer->streaming);
		list_init(&peer->getting);
		list_init(&peer->replying);
		list_init(&peer->streamed);
	}
	/* Backwards, so that each endpoint knows whether it has a fallback. */
	for (int i = zcoll_nr_transports - 1; !err && i >= 0; i--)
		err = add_transport(p2p, i, setup);
	for (int rank = 0; !err && rank < p2p->size; rank++)
		if (!p2p->peers[rank].ep)
			err = zcoll_error(-EOPNOTSUPP,
					  "rank %d has no path to rank %d",
					  p2p->rank, rank);
	return err;
}

void zcoll_p2p_peers_close(struct zcoll_p2p *p2p)
{
	for (int i = 0; i < p2p->nr_peers; i++) {
		struct zcoll_ep *ep, *next;

		for (ep = p2p->peers[i].preferred; ep; ep = next) {
			next = ep->fallback;
			if (ep->transport->ep_destroy)
				ep->transport->ep_destroy(ep);
		}
	}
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
	int err = 0;

	for (int i = 0; !err && i < p2p->nr_peers; i++) {
		struct zcoll_p2p_peer *peer = &p2p->peers[i];

		if (peer->ep)
			err = zcoll_p2p_peer_fall_back(peer, prepare(peer->ep));
	}
	return err;
}

int zcoll_p2p_connect(struct zcoll_p2p *p2p)
{
	int err = 0;

	for (int i = 0; !err && i < p2p->nr_peers; i++) {
		struct zcoll_p2p_peer *peer = &p2p->peers[i];
		struct zcoll_ep *ep = peer->ep;

		if (ep && ep->transport->connect)
			err = zcoll_p2p_peer_fall_back(
				peer, ep->transport->connect(ep));
	}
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
