// SPDX-License-Identifier: MIT
/* The receiver's half of the protocol in transport/endpoint.h. */
#include <inttypes.h>
#include <stdio.h>

#include "p2p/profile.h"
#include "p2p/peer.h"
#include "reduce/reduce.h"

/*
 * We send PROGRESS this often, so that the sender does not time out while we
 * read.
 */
#define REPORT_BYTES (32 * MIB)

/* For a shorter message, a sender that has fallen asleep is not asked to stream. */
#define WORTH_WAKING_BYTES (4 * MIB)

static bool fits(const struct zcoll_transfer *receive)
{
	if (receive->from_type != receive->type)
		return false;
	return receive->direction == ZCOLL_RECV_EXACT ?
		       receive->len == receive->buf.len :
		       receive->len <= receive->buf.len;
}

int zcoll_receive_mismatch_error(const struct zcoll_p2p *p2p)
{
	const struct zcoll_transfer *receive = p2p->mismatch;
	bool planned = receive->context == ZCOLL_CONTEXT_PLAN;
	char sent[96];

	if (receive->from_type != receive->type)
		return zcoll_error(
			-EPROTO,
			"ranks disagree on type: rank %d sent %s with tag %" PRId64
			", but rank %d expects %s",
			receive->from, zcoll_type_name(receive->from_type),
			receive->from_tag, p2p->rank,
			zcoll_type_name(receive->type));
	snprintf(sent, sizeof(sent), "rank %d sent %zu bytes with tag %" PRId64,
		 receive->from, receive->len, receive->from_tag);
	if (receive->len < receive->buf.len ||
	    (planned && receive->direction == ZCOLL_RECV_EXACT))
		return zcoll_error(
			-EPROTO,
			"ranks disagree on count: %s, but rank %d expects %zu bytes",
			sent, p2p->rank, receive->buf.len);
	return zcoll_error(
		-EMSGSIZE,
		"message too long: %s, but rank %d has room for %zu bytes",
		sent, p2p->rank, receive->buf.len);
}

static zcoll_copy_fn copy_for(const struct zcoll_p2p *p2p,
			      const struct zcoll_transfer *receive)
{
	return receive->len >= p2p->stream_min ? p2p->stream : NULL;
}

/* A sender that is still waiting probably has the data in its cache. */
static zcoll_copy_fn copy_for_get(const struct zcoll_p2p *p2p,
				  const struct zcoll_transfer *receive)
{
	zcoll_copy_fn copy = copy_for(p2p, receive);

	return !copy && receive->ways ? p2p->setup.fetch : copy;
}

/* Gives a receive the data of a packet. */
static void fill(struct zcoll_transfer *receive, const void *data, size_t len,
		 zcoll_copy_fn stream)
{
	zcoll_p2p_profile(arrived, receive, len);
	zcoll_transfer_fill(receive, data, len, stream);
	zcoll_p2p_profile(taken, receive);
}

static int send_reply(struct zcoll_p2p_peer *peer,
		      const struct zcoll_transfer *receive,
		      enum zcoll_packet_kind kind)
{
	const struct zcoll_packet packet = {
		.kind = kind,
		.flags = receive->flags,
		.offset = receive->moved,
		.id = receive->id,
	};

	return peer->ep->transport->send(peer->ep, &packet, NULL, 0);
}

static void queue_reply(struct zcoll_p2p_peer *peer,
			struct zcoll_transfer *receive)
{
	receive->reply = receive->moved == receive->len ? ZCOLL_PACKET_FIN :
							  ZCOLL_PACKET_CTS;
	zcoll_queue_move(&peer->replying, receive);
}

/* A sender that is alone offers path cma at any length. */
static enum zcoll_way by_threshold(const struct zcoll_p2p *p2p,
				   const struct zcoll_transfer *receive,
				   bool sender_alone)
{
	const struct zcoll_transport_setup *setup = &p2p->setup;

	if (sender_alone && receive->ref.path == ZCOLL_PATH_CMA &&
	    (setup->measured_paths & BIT(ZCOLL_PATH_CMA)) &&
	    receive->len < setup->tuning.cma_send_min)
		return ZCOLL_WAY_STREAMED;
	return zcoll_ref_direct(&receive->ref) ? ZCOLL_WAY_DIRECT :
						 ZCOLL_WAY_STREAMED;
}

static bool is_timed(const struct zcoll_p2p *p2p,
		     const struct zcoll_p2p_peer *peer,
		     const struct zcoll_transfer *receive)
{
	if (!zcoll_transfer_is_alone(p2p, peer, receive) ||
	    receive->len <= peer->ep->max_payload)
		return false;
	if (receive->len < WORTH_WAKING_BYTES && load_relaxed(peer->sleepers))
		return false;
	return !zcoll_ref_direct(&receive->ref) ||
	       (receive->ref.path < ZCOLL_MAX_PATHS &&
		(p2p->setup.measured_paths & BIT(receive->ref.path)));
}

static enum zcoll_way choose_way(const struct zcoll_p2p *p2p,
				 struct zcoll_p2p_peer *peer,
				 struct zcoll_transfer *receive,
				 bool sender_alone)
{
	struct zcoll_ways *ways;
	enum zcoll_way way;

	receive->ways = NULL;
	receive->flags = 0;
	if (!sender_alone || !is_timed(p2p, peer, receive))
		return by_threshold(p2p, receive, sender_alone);
	ways = &peer->choices->kinds[zcoll_length_class(receive->len)]
				    [receive->ref.path == ZCOLL_PATH_MAP];
	while ((way = zcoll_ways_next(ways)) == ZCOLL_WAY_DIRECT &&
	       !zcoll_ref_direct(&receive->ref))
		zcoll_ways_learn(ways, receive->len, UINT64_MAX);
	receive->ways = ways;
	receive->began = now_ns();
	if (way == ZCOLL_WAY_UNCACHED)
		receive->flags = ZCOLL_PACKET_UNCACHED;
	return way;
}

/* Ends a receive that began with an RTS. */
static void complete(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
		     struct zcoll_transfer *receive)
{
	if (receive->ways) {
		bool in_library = receive->ref.path == ZCOLL_PATH_MAP;
		uint64_t ns = now_ns() - receive->began;

		/* The sender pays as much again to write what we read in place. */
		if (receive->reply == ZCOLL_PACKET_FIN)
			ns *= 2;
		if (zcoll_ways_learn(receive->ways, receive->len, ns))
			zcoll_ways_publish(
				receive->ways, peer->rank,
				&p2p->setup.way_records[zcoll_length_class(
					receive->len)][in_library]);
	}
	zcoll_transfer_complete(peer, receive);
}

/* Starts a receive that has matched the EAGER or RTS in @packet. */
static void deliver(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
		    struct zcoll_transfer *receive,
		    const struct zcoll_packet *packet, const void *payload)
{
	const struct zcoll_rts *rts = payload;
	bool eager = packet->kind == ZCOLL_PACKET_EAGER;
	struct zcoll_ep *ep = peer->ep;

	if (receive->peer == ZCOLL_ANY_SOURCE) {
		zcoll_p2p_profile(set_peer, receive, peer);
		p2p->nr_any_source--;
		zcoll_peer_hold(p2p, peer);
	}
	receive->from = peer->rank;
	receive->from_tag = packet->tag;
	receive->from_type = packet->type;
	receive->len = eager ? packet->bytes : rts->len;
	if (unlikely(!fits(receive))) {
		if (!p2p->mismatch)
			p2p->mismatch = receive;
	} else if (eager) {
		fill(receive, payload, receive->len, NULL);
		ep->bytes[ep->path] += receive->len;
		ep->freed += zcoll_eager_cost(receive->len);
		zcoll_transfer_complete(peer, receive);
	} else {
		receive->id = packet->id;
		receive->ref = rts->ref;
		if (choose_way(p2p, peer, receive,
			       packet->flags & ZCOLL_PACKET_ALONE) ==
		    ZCOLL_WAY_DIRECT)
			list_add_tail(&peer->getting, &receive->queue_node);
		else
			queue_reply(peer, receive);
	}
}

void zcoll_receive_post(struct zcoll_p2p *p2p, struct zcoll_transfer *receive)
{
	struct zcoll_p2p_peer *peer;
	struct zcoll_unexpected *message;

	if (receive->peer == ZCOLL_ANY_SOURCE) {
		p2p->nr_any_source++;
	} else {
		peer = zcoll_p2p_peer_at(p2p, receive->peer,
					 receive->rail_index);
		zcoll_p2p_profile(set_peer, receive, peer);
		zcoll_peer_hold(p2p, peer);
	}
	receive->from = ZCOLL_ANY_SOURCE;
	message = zcoll_match_receive(&p2p->matcher, receive);
	if (!message)
		return;
	peer = zcoll_p2p_peer_at(p2p, message->from, message->rail_index);
	deliver(p2p, peer, receive, &message->packet, message->payload);
	zcoll_match_free(&p2p->matcher, message);
	peer->ep->transport->flush(peer->ep);
}

void zcoll_p2p_cancel_receive(struct zcoll_p2p *p2p,
			      struct zcoll_transfer *receive)
{
	if (receive->from != ZCOLL_ANY_SOURCE)
		return;
	zcoll_match_remove(&p2p->matcher, receive);
	if (receive->peer == ZCOLL_ANY_SOURCE)
		p2p->nr_any_source--;
	else
		zcoll_p2p_peer_at(p2p, receive->peer, receive->rail_index)
			->pending--;
	list_del(&receive->p2p_node);
	receive->done(receive, -ECANCELED);
}

static bool is_message(const struct zcoll_packet *packet)
{
	return packet->context < ZCOLL_NR_CONTEXTS && packet->tag >= 0 &&
	       packet->type < ZCOLL_NR_TYPES &&
	       (packet->kind == ZCOLL_PACKET_EAGER ||
		packet->bytes == sizeof(struct zcoll_rts));
}

/*
 * Sends the CTS for an RTS that is still in the endpoint, so that none of the data that
 * follows it has been dropped. Its sender is alone, so we await no other.
 */
static void take_ahead(struct zcoll_p2p_peer *peer,
		       struct zcoll_transfer *receive)
{
	if (receive->reply != ZCOLL_PACKET_CTS)
		return;
	receive->flags |= ZCOLL_PACKET_AHEAD;
	if (send_reply(peer, receive, ZCOLL_PACKET_CTS)) {
		receive->flags &= ~ZCOLL_PACKET_AHEAD;
		return;
	}
	peer->ep->transport->flush(peer->ep);
	zcoll_queue_move(&peer->streamed, receive);
}

/*
 * Once a receive has been @served in this poll, its caller may be about to post
 * the next. So an unexpected message is then left in the endpoint, which saves
 * a copy.
 */
static int take_message(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
			const struct zcoll_packet *packet, const void *payload,
			bool *served)
{
	struct zcoll_matcher *matcher = &p2p->matcher;
	struct zcoll_transfer *receive;

	if (!is_message(packet))
		return zcoll_bad_packet(p2p, peer);
	receive = zcoll_match_message(matcher, peer->rank, peer->rail_index,
				      packet);
	if (!receive)
		return *served ? -EAGAIN :
				 zcoll_match_add_unexpected(matcher, peer->rank,
							    peer->rail_index,
							    packet, payload);
	*served = true;
	p2p->first = peer->rank + 1;
	deliver(p2p, peer, receive, packet, payload);
	if ((packet->flags & ZCOLL_PACKET_ALONE) && peer->sleepers &&
	    receive == zcoll_queue_first(&peer->replying))
		take_ahead(peer, receive);
	return 0;
}

static int take_data(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
		     const struct zcoll_packet *packet, const void *payload)
{
	struct zcoll_transfer *receive = zcoll_queue_first(&peer->streamed);

	if ((packet->flags & ZCOLL_PACKET_AHEAD) &&
	    !(receive && receive->id == packet->id &&
	      (receive->flags & ZCOLL_PACKET_AHEAD)))
		return 0;
	if (!receive || packet->id != receive->id ||
	    packet->bytes % zcoll_type_size(receive->type) ||
	    packet->offset != receive->moved ||
	    packet->bytes > receive->len - receive->moved)
		return zcoll_bad_packet(p2p, peer);
	fill(receive, payload, packet->bytes, copy_for(p2p, receive));
	peer->ep->bytes[peer->ep->path] += packet->bytes;
	if (receive->moved == receive->len)
		complete(p2p, peer, receive);
	return 0;
}

static int take_packet(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
		       bool *served)
{
	struct zcoll_ep *ep = peer->ep;
	const struct zcoll_packet *packet;
	const void *payload;
	int err = ep->transport->peek(ep, &packet, &payload);

	if (err)
		return err;
	switch (packet->kind) {
	case ZCOLL_PACKET_EAGER:
	case ZCOLL_PACKET_RTS:
		err = take_message(p2p, peer, packet, payload, served);
		break;
	case ZCOLL_PACKET_PROGRESS:
	case ZCOLL_PACKET_FIN:
	case ZCOLL_PACKET_CTS:
		err = zcoll_send_handle_reply(p2p, peer, packet);
		break;
	case ZCOLL_PACKET_DATA:
		err = take_data(p2p, peer, packet, payload);
		break;
	default:
		err = zcoll_bad_packet(p2p, peer);
	}
	if (!err)
		ep->transport->pop(ep);
	return err;
}

int zcoll_receive_poll(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer)
{
	bool served = false;
	int taken = 0;

	while (taken < ZCOLL_BURST && zcoll_peer_is_active(p2p, peer)) {
		int err = take_packet(p2p, peer, &served);

		if (err == -EAGAIN)
			break;
		if (err)
			return err;
		taken++;
	}
	return taken > 0;
}

/* Returns whether anything happened. */
static bool get_data(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
		     struct zcoll_transfer *receive)
{
	struct zcoll_ep *ep = peer->ep;
	size_t before = receive->moved;
	enum zcoll_get_result result = ZCOLL_GET_UNABLE;

	/* Only a transport with zero copy follows a ref that a peer has sent. */
	if (ep->transport->get)
		result = ep->transport->get(ep, receive,
					    copy_for_get(p2p, receive));
	zcoll_p2p_profile(got, receive, receive->moved - before);
	/* A lost receive stays pending until the layer above finds out why. */
	if (result == ZCOLL_GET_LOST)
		list_del(&receive->queue_node);
	else if (result == ZCOLL_GET_UNABLE || receive->moved == receive->len)
		queue_reply(peer, receive);
	else if (before / REPORT_BYTES != receive->moved / REPORT_BYTES)
		send_reply(peer, receive, ZCOLL_PACKET_PROGRESS);
	return result != ZCOLL_GET_PENDING;
}

/*
 * A receive ends only once its reply is in the endpoint, because no thread may
 * be left to send it later. A full endpoint will drain: the sender polls for as
 * long as it has a send pending.
 */
int zcoll_receive_progress(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer)
{
	struct zcoll_transfer *receive = zcoll_queue_first(&peer->getting);
	bool moved = receive && get_data(p2p, peer, receive);

	while ((receive = zcoll_queue_first(&peer->replying))) {
		int err = send_reply(peer, receive, receive->reply);

		if (err)
			return err == -EAGAIN ? moved : err;
		moved = true;
		if (receive->reply == ZCOLL_PACKET_FIN)
			complete(p2p, peer, receive);
		else
			zcoll_queue_move(&peer->streamed, receive);
	}
	return moved;
}
