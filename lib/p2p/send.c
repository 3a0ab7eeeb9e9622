// SPDX-License-Identifier: MIT
/* The sender's half of the protocol in transport/endpoint.h. */
#include "p2p/profile.h"
#include "p2p/peer.h"

static struct zcoll_key rts_key(const struct zcoll_p2p_peer *peer, uint64_t id)
{
	return (struct zcoll_key){ .tag = (int64_t)id,
				   .rank = peer->rank,
				   .context = peer->rail_index };
}

static bool wants_exposing(const struct zcoll_p2p *p2p,
			   const struct zcoll_p2p_peer *peer,
			   const struct zcoll_transfer *send)
{
	return peer->ep->transport->expose &&
	       send->buf.len > (send->blocking ?
					zcoll_blocking_eager_max(p2p, peer) :
					ZCOLL_EAGER_BYTES);
}

static bool may_be_eager(struct zcoll_p2p_peer *peer,
			 const struct zcoll_transfer *send)
{
	return !zcoll_ref_direct(&send->ref) &&
	       send->buf.len <= peer->ep->max_payload &&
	       zcoll_peer_has_credit(peer, send->buf.len);
}

/* Sends a packet that carries the next part of a send's data. */
static int send_data(struct zcoll_ep *ep, struct zcoll_transfer *send,
		     const struct zcoll_packet *packet)
{
	int err;

	zcoll_p2p_profile(send, send, packet->bytes);
	err = ep->transport->send(ep, packet, &send->buf, send->moved);
	if (!err && unlikely(send->profile)) {
		zcoll_p2p_profile_send(send->profile, packet->bytes);
		zcoll_p2p_profile_sent(send->profile,
				       send->moved + packet->bytes);
	}
	return err;
}

static int send_part(struct zcoll_ep *ep, struct zcoll_transfer *send,
		     uint8_t flags)
{
	const struct zcoll_packet packet = {
		.kind = ZCOLL_PACKET_DATA,
		.flags = flags,
		.bytes = min_size(send->buf.len - send->moved, ep->max_payload),
		.offset = send->moved,
		.id = send->id,
	};
	int err = send_data(ep, send, &packet);

	if (err)
		return err;
	/* The receiver should work on this part while we copy the next. */
	ep->transport->flush(ep);
	send->moved += packet.bytes;
	return 0;
}

/* A profiler plugin is not told of data that may be sent twice. */
static void send_ahead(struct zcoll_p2p_peer *peer, struct zcoll_transfer *send)
{
	if (!(send->flags & ZCOLL_PACKET_ALONE) || !peer->ahead ||
	    send->profile || send->buf.len <= peer->ep->max_payload)
		return;
	while (send->moved < min_size(send->buf.len, peer->ep->max_ahead))
		if (send_part(peer->ep, send, peer->ahead))
			break;
}

static int send_rts(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
		    struct zcoll_transfer *send, struct zcoll_packet *packet)
{
	const struct zcoll_rts rts = { send->buf.len, send->ref };
	const struct zcoll_buf payload = zcoll_flat(&rts, sizeof(rts));
	int err;

	zcoll_p2p_profile(ready, send);
	send->id = p2p->next_id++;
	packet->kind = ZCOLL_PACKET_RTS;
	packet->flags = send->flags;
	packet->bytes = sizeof(rts);
	packet->id = send->id;
	err = peer->ep->transport->send(peer->ep, packet, &payload, 0);
	if (err)
		return err;
	list_del(&send->queue_node);
	zcoll_queues_add(&p2p->awaiting_reply, &send->entry,
			 rts_key(peer, send->id));
	send_ahead(peer, send);
	return 0;
}

static int start_send(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
		      struct zcoll_transfer *send)
{
	struct zcoll_ep *ep = peer->ep;
	struct zcoll_packet packet = {
		.kind = ZCOLL_PACKET_EAGER,
		.context = send->context,
		.type = send->type,
		.tag = send->tag,
	};
	int err;

	/* Expose the buffer only once, however often the endpoint is full. */
	if (send->ref.path == ZCOLL_REF_NONE) {
		send->ref.path = ZCOLL_PATH_SHM;
		send->flags = zcoll_transfer_is_alone(p2p, peer, send) ?
				      ZCOLL_PACKET_ALONE :
				      0;
		if (wants_exposing(p2p, peer, send))
			ep->transport->expose(ep, send);
		if (send->ref.path == ZCOLL_REF_NONE)
			return -EAGAIN;
	}
	if (!may_be_eager(peer, send))
		return send_rts(p2p, peer, send, &packet);
	packet.bytes = send->buf.len;
	err = send_data(ep, send, &packet);
	if (err)
		return err;
	peer->credit_used += zcoll_eager_cost(packet.bytes);
	zcoll_transfer_complete(peer, send);
	return 0;
}

static int stream(struct zcoll_p2p_peer *peer, struct zcoll_transfer *send)
{
	int err = send_part(peer->ep, send, send->flags);

	if (!err && send->moved == send->buf.len)
		zcoll_transfer_complete(peer, send);
	return err;
}

void zcoll_send_post(struct zcoll_p2p *p2p, struct zcoll_transfer *send)
{
	struct zcoll_p2p_peer *peer =
		zcoll_p2p_peer_at(p2p, send->peer, send->rail_index);
	bool first = list_empty(&peer->unsent);

	send->ref = (struct zcoll_ref){ .path = ZCOLL_REF_NONE };
	zcoll_p2p_profile(set_peer, send, peer);
	zcoll_peer_hold(p2p, peer);
	list_add_tail(&peer->unsent, &send->queue_node);
	/* After an error the send stays queued, and progress tries again. */
	if (first && !start_send(p2p, peer, send))
		peer->ep->transport->flush(peer->ep);
}

int zcoll_send_handle_reply(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
			    const struct zcoll_packet *packet)
{
	struct zcoll_entry *entry = zcoll_queues_oldest(
		&p2p->awaiting_reply, rts_key(peer, packet->id));
	uint8_t uncached = packet->flags & ZCOLL_PACKET_UNCACHED;
	bool goes_on = packet->flags & ZCOLL_PACKET_AHEAD;
	struct zcoll_transfer *send;

	if (!entry)
		return zcoll_bad_packet(p2p, peer);
	send = container_of(entry, struct zcoll_transfer, entry);
	if (packet->offset > send->buf.len)
		return zcoll_bad_packet(p2p, peer);
	if (packet->offset > send->moved)
		zcoll_p2p_profile(sent, send, packet->offset);
	if (!goes_on)
		send->moved = packet->offset;
	if (packet->kind == ZCOLL_PACKET_PROGRESS)
		return 0;

	zcoll_queues_remove(&p2p->awaiting_reply, entry);
	if (send->rndv)
		peer->ep->transport->release(peer->ep, send);
	if (send->flags & ZCOLL_PACKET_ALONE)
		peer->ahead = packet->kind == ZCOLL_PACKET_CTS ?
				      ZCOLL_PACKET_AHEAD | uncached :
				      0;
	send->flags = uncached;
	if (packet->kind == ZCOLL_PACKET_FIN ||
	    (goes_on && send->moved == send->buf.len))
		zcoll_transfer_complete(peer, send);
	else
		list_add_tail(&peer->streaming, &send->queue_node);
	return 0;
}

int zcoll_send_progress(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer)
{
	for (int sent = 0; sent < ZCOLL_BURST; sent++) {
		struct zcoll_transfer *fresh = zcoll_queue_first(&peer->unsent);
		struct zcoll_transfer *asked =
			zcoll_queue_first(&peer->streaming);
		int err = -EAGAIN;

		if (fresh)
			err = start_send(p2p, peer, fresh);
		else if (asked)
			err = stream(peer, asked);
		if (err)
			return err == -EAGAIN ? sent > 0 : err;
	}
	return 1;
}
