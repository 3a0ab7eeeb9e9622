// SPDX-License-Identifier: MIT
/* Creating, progressing, cancelling and closing a p2p context. */
#include <stdlib.h>

#include "p2p/peer.h"
#include "p2p/profile.h"

static void reset_queues(struct zcoll_p2p *p2p)
{
	zcoll_match_reset(&p2p->matcher);
	zcoll_queues_reset(&p2p->awaiting_reply);
}

int zcoll_p2p_create(const struct zcoll_transport_setup *setup,
		     struct zcoll_p2p **result)
{
	struct zcoll_p2p *p2p = calloc(1, sizeof(*p2p));
	int err;

	if (!p2p)
		return zcoll_no_memory();
	p2p->rank = setup->rank;
	p2p->size = setup->size;
	p2p->bytes = setup->bytes;
	p2p->stream = setup->stream;
	p2p->stream_min = setup->tuning.stream_min;
	list_init(&p2p->transfers);
	list_init(&p2p->draining);
	list_init(&p2p->all);
	list_init(&p2p->active);
	reset_queues(p2p);

	p2p->setup = *setup;
	p2p->setup.staged = &p2p->staged;
	p2p->setup.dma_begin = zcoll_p2p_profile_dma_begin;
	p2p->setup.dma_end = zcoll_p2p_profile_dma_end;
	err = zcoll_p2p_peers_create(p2p);
	p2p->setup.local_peers = NULL;
	p2p->setup.local = NULL;
	if (err) {
		zcoll_p2p_peers_close(p2p);
		/* Peers may already be reading what an interface has published. */
		zcoll_p2p_release(p2p, true);
		return err;
	}
	*result = p2p;
	return 0;
}

/* If this fails, the transfer stays pending until it is cancelled. */
static bool has_peers(struct zcoll_p2p *p2p, struct zcoll_transfer *transfer)
{
	int err;

	if (likely(transfer->peer == ZCOLL_ANY_SOURCE ?
			   p2p->has_all_sources :
			   !!zcoll_p2p_peer_at(p2p, transfer->peer,
					       transfer->rail_index)))
		return true;
	err = zcoll_p2p_peers_add(p2p, transfer);
	if (err) {
		p2p->post_error = err;
		/* So that zcoll_p2p_cancel_receive() leaves it alone. */
		transfer->from = p2p->rank;
	}
	return !err;
}

void zcoll_p2p_post(struct zcoll_p2p *p2p, struct zcoll_transfer *transfer)
{
	if (unlikely(p2p->error)) {
		transfer->done(transfer, p2p->error);
		return;
	}
	zcoll_counter_add(&p2p->messages, 1);
	transfer->moved = 0;
	transfer->rndv = NULL;
	list_init(&transfer->queue_node);
	list_add_tail(&p2p->transfers, &transfer->p2p_node);
	if (!has_peers(p2p, transfer))
		return;
	if (transfer->direction == ZCOLL_SEND)
		zcoll_send_post(p2p, transfer);
	else
		zcoll_receive_post(p2p, transfer);
}

bool zcoll_p2p_awaits(const struct zcoll_p2p *p2p, int rank)
{
	if (p2p->error)
		return false;
	if (rank == ZCOLL_ANY_SOURCE)
		return p2p->nr_any_source;
	for (int i = rank; i < p2p->nr_peers; i += p2p->size)
		if (p2p->peers[i] && p2p->peers[i]->pending)
			return true;
	return false;
}

/* Sends go out before a long get, so that the peer has work in the meantime. */
static int progress_peer(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer)
{
	int polled, sent, received;

	polled = zcoll_receive_poll(p2p, peer);
	if (polled < 0)
		return polled;
	sent = zcoll_send_progress(p2p, peer);
	if (sent < 0)
		return sent;
	if (polled || sent)
		peer->ep->transport->flush(peer->ep);
	received = zcoll_receive_progress(p2p, peer);
	if (received > 0)
		peer->ep->transport->flush(peer->ep);
	return received ?: polled || sent;
}

/* After @err from progress_peer(), tries the peer's next endpoint if that helps. */
static int progress_fallback(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
			     int err)
{
	while (err == ZCOLL_EP_UNREACHABLE && peer->ep->fallback)
		err = zcoll_p2p_peer_fall_back(peer, err) ?:
			      progress_peer(p2p, peer);
	return err < 0 ? err : 1;
}

static int step(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer)
{
	int status = progress_peer(p2p, peer);

	return likely(status >= 0) ? status :
				     progress_fallback(p2p, peer, status);
}

static int progress_sources(struct zcoll_p2p *p2p)
{
	int at = p2p->first, moved = 0;

	for (int i = 0; moved >= 0 && i < p2p->size; i++, at++) {
		int status;

		if (at == p2p->size)
			at = 0;
		if (!zcoll_peer_is_active(p2p, p2p->peers[at]))
			continue;
		status = step(p2p, p2p->peers[at]);
		moved = status < 0 ? status : moved | status;
	}
	return moved;
}

/* A peer with which nothing is pending is not polled: its sends can wait. */
int zcoll_p2p_progress(struct zcoll_p2p *p2p)
{
	bool any_source = p2p->nr_any_source;
	struct zcoll_p2p_peer *peer, *next;
	int moved;

	if (unlikely(p2p->error))
		return 0;
	if (unlikely(p2p->post_error))
		return zcoll_error(p2p->post_error,
				   "rank %d cannot make an endpoint: %s",
				   p2p->rank, strerror(-p2p->post_error));
	moved = any_source ? progress_sources(p2p) : 0;
	if (moved < 0)
		return moved;
	list_for_each_safe(peer, next, &p2p->active, active_link) {
		int status = 0;

		if (!peer->pending)
			list_del(&peer->active_link);
		else if (!any_source || peer->rail_index)
			status = step(p2p, peer);
		if (status < 0)
			return status;
		moved |= status;
	}
	return p2p->mismatch ? zcoll_receive_mismatch_error(p2p) : moved;
}

/* Ends the cancelled receives whose reads have stopped. Returns whether any had. */
static bool drain(struct zcoll_p2p *p2p)
{
	struct zcoll_transfer *receive, *next;
	bool any = false;

	list_for_each_safe(receive, next, &p2p->draining, p2p_node) {
		struct zcoll_ep *ep = zcoll_p2p_peer_at(p2p, receive->from,
							receive->rail_index)
					      ->ep;

		if (ep->transport->cancel(ep))
			continue;
		list_del(&receive->p2p_node);
		receive->done(receive, p2p->error);
		any = true;
	}
	return any;
}

bool zcoll_p2p_cancel(struct zcoll_p2p *p2p, int err)
{
	struct zcoll_transfer *transfer, *next;
	struct zcoll_p2p_peer *peer;

	if (p2p->error)
		return drain(p2p);
	p2p->error = err;
	list_for_each(peer, &p2p->all, link) {
		transfer = zcoll_p2p_peer_cancel(peer);
		if (transfer) {
			list_del(&transfer->p2p_node);
			list_add(&p2p->draining, &transfer->p2p_node);
		}
	}
	/* The peers' queues are left dangling, because nothing reads them again. */
	reset_queues(p2p);
	list_for_each_safe(transfer, next, &p2p->transfers, p2p_node) {
		if (transfer->rndv) {
			struct zcoll_ep *ep =
				zcoll_p2p_peer_at(p2p, transfer->peer,
						  transfer->rail_index)
					->ep;

			ep->transport->release(ep, transfer);
		}
		transfer->done(transfer, err);
	}
	list_init(&p2p->transfers);
	return true;
}

void zcoll_p2p_count(const struct zcoll_p2p *p2p, struct zcoll_stats *stats)
{
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		stats->bytes[path] += load_relaxed(&p2p->bytes[path]);
	stats->staged += load_relaxed(&p2p->staged);
	stats->messages += load_relaxed(&p2p->messages);
}

void zcoll_p2p_close(struct zcoll_p2p *p2p)
{
	zcoll_p2p_cancel(p2p, -ESHUTDOWN);
	zcoll_p2p_peers_close(p2p);
}

void zcoll_p2p_release(struct zcoll_p2p *p2p, bool with_arena)
{
	zcoll_p2p_peers_release(p2p, with_arena);
	free(p2p);
}
