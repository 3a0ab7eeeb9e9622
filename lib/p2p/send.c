// SPDX-License-Identifier: MIT
/* The sender's half of the protocol in link.h. */
#include "p2p/profile.h"
#include "p2p/peer.h"

static struct zcoll_key offer_key(const struct zcoll_partner *partner,
				  uint64_t id)
{
	return (struct zcoll_key){ .tag = (int64_t)id,
				   .rank = partner->rank,
				   .context = partner->track };
}

static bool may_be_eager(struct zcoll_partner *partner,
			 const struct zcoll_transfer *send)
{
	struct zcoll_link *link = partner->link;
	uint64_t charged = partner->charged + zcoll_charge(send->buf.len);

	if (zcoll_ref_direct(&send->ref) || send->buf.len > link->max_payload)
		return false;
	if (charged - partner->credit > link->window)
		partner->credit = link->ops->credit(link);
	return charged - partner->credit <= link->window;
}

/* Puts a packet that has the next of a send's data. */
static int put_data(struct zcoll_link *link, struct zcoll_transfer *send,
		    const struct zcoll_packet *packet)
{
	int err;

	zcoll_flow(put, send, packet->bytes);
	err = link->ops->put(link, packet, &send->buf, send->moved);
	if (!err && unlikely(send->flow)) {
		zcoll_flow_put(send->flow, packet->bytes);
		zcoll_flow_sent(send->flow, send->moved + packet->bytes);
	}
	return err;
}

static int put_offer(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
		     struct zcoll_transfer *send, struct zcoll_packet *packet)
{
	const struct zcoll_tender tender = { send->buf.len, send->ref };
	const struct zcoll_buf payload = zcoll_flat(&tender, sizeof(tender));
	int err;

	zcoll_flow(ready, send);
	send->id = p2p->next_id++;
	packet->kind = ZCOLL_PACKET_OFFER;
	packet->bytes = sizeof(tender);
	packet->id = send->id;
	err = partner->link->ops->put(partner->link, packet, &payload, 0);
	if (err)
		return err;
	list_del(&send->turn);
	zcoll_queues_add(&p2p->offers, &send->entry,
			 offer_key(partner, send->id));
	return 0;
}

static int announce(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
		    struct zcoll_transfer *send)
{
	struct zcoll_link *link = partner->link;
	struct zcoll_packet packet = {
		.kind = ZCOLL_PACKET_EAGER,
		.context = send->context,
		.type = send->type,
		.tag = send->tag,
	};
	int err;

	/* Only once, however often the link is full. */
	if (send->ref.path == ZCOLL_REF_NONE) {
		send->ref.path = ZCOLL_PATH_SHM;
		if (send->buf.len > ZCOLL_EAGER_BYTES)
			link->ops->lend(link, send);
		if (send->ref.path == ZCOLL_REF_NONE)
			return -EAGAIN;
	}
	if (!may_be_eager(partner, send))
		return put_offer(p2p, partner, send, &packet);
	packet.bytes = send->buf.len;
	err = put_data(link, send, &packet);
	if (err)
		return err;
	partner->charged += zcoll_charge(packet.bytes);
	zcoll_succeed(partner, send);
	return 0;
}

static int stream(struct zcoll_partner *partner, struct zcoll_transfer *send)
{
	struct zcoll_link *link = partner->link;
	const struct zcoll_packet packet = {
		.kind = ZCOLL_PACKET_DATA,
		.bytes = min_size(send->buf.len - send->moved,
				  link->max_payload),
		.offset = send->moved,
		.id = send->id,
	};
	int err = put_data(link, send, &packet);

	if (err)
		return err;
	/* The receiver should work on this part while we copy the next. */
	link->ops->flush(link);
	send->moved += packet.bytes;
	if (send->moved == send->buf.len)
		zcoll_succeed(partner, send);
	return 0;
}

void zcoll_send_post(struct zcoll_p2p *p2p, struct zcoll_transfer *send)
{
	struct zcoll_partner *partner =
		zcoll_partner_at(p2p, send->peer, send->track);
	bool first = list_empty(&partner->unsent);

	send->ref = (struct zcoll_ref){ .path = ZCOLL_REF_NONE };
	zcoll_flow(meet, send, partner->link, partner->rank);
	partner->pending++;
	list_add_tail(&partner->unsent, &send->turn);
	/* After an error it is still queued, and progress tries again. */
	if (first && !announce(p2p, partner, send))
		partner->link->ops->flush(partner->link);
}

int zcoll_send_hear(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
		    const struct zcoll_packet *packet)
{
	struct zcoll_entry *entry = zcoll_queues_oldest(
		&p2p->offers, offer_key(partner, packet->id));
	struct zcoll_transfer *send;

	if (!entry)
		return zcoll_bad_packet(p2p, partner);
	send = container_of(entry, struct zcoll_transfer, entry);
	if (packet->offset > send->buf.len)
		return zcoll_bad_packet(p2p, partner);
	if (packet->offset > send->moved)
		zcoll_flow(sent, send, packet->offset);
	send->moved = packet->offset;
	if (packet->kind == ZCOLL_PACKET_FETCHING)
		return 0;

	zcoll_queues_remove(&p2p->offers, entry);
	if (send->loan)
		partner->link->ops->reclaim(partner->link, send);
	if (packet->kind == ZCOLL_PACKET_FETCHED)
		zcoll_succeed(partner, send);
	else
		list_add_tail(&partner->streaming, &send->turn);
	return 0;
}

int zcoll_send_progress(struct zcoll_p2p *p2p, struct zcoll_partner *partner)
{
	for (int sent = 0; sent < ZCOLL_BURST; sent++) {
		struct zcoll_transfer *fresh = zcoll_next_in(&partner->unsent);
		struct zcoll_transfer *asked =
			zcoll_next_in(&partner->streaming);
		int err = -EAGAIN;

		if (fresh)
			err = announce(p2p, partner, fresh);
		else if (asked)
			err = stream(partner, asked);
		if (err)
			return err == -EAGAIN ? sent > 0 : err;
	}
	return 1;
}
