// SPDX-License-Identifier: MIT
/* The receiver's half of the protocol in link.h. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "p2p/profile.h"
#include "p2p/peer.h"
#include "reduce/reduce.h"

/* A sender's deadline must not pass while we read: it hears from us this often. */
#define REPORT_BYTES (32 * MIB)

static bool fits(const struct zcoll_transfer *receive)
{
	if (receive->from_type != receive->type)
		return false;
	return receive->direction == ZCOLL_RECV_EXACT ?
		       receive->len == receive->buf.len :
		       receive->len <= receive->buf.len;
}

int zcoll_receive_complain(const struct zcoll_p2p *p2p)
{
	const struct zcoll_transfer *receive = p2p->misfit;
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

/* Gives a receive the data of a packet. */
static void fill(struct zcoll_transfer *receive, const void *data, size_t len,
		 zcoll_copy_fn stream)
{
	zcoll_flow(arrived, receive, len);
	zcoll_transfer_fill(receive, data, len, stream);
	zcoll_flow(taken, receive);
}

static void owe_reply(struct zcoll_partner *partner,
		      struct zcoll_transfer *receive)
{
	receive->reply = receive->moved == receive->len ? ZCOLL_PACKET_FETCHED :
							  ZCOLL_PACKET_STREAM;
	zcoll_move_to(&partner->replying, receive);
}

/* @receive has met its message. */
static void deliver(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
		    struct zcoll_transfer *receive,
		    const struct zcoll_packet *packet, const void *payload)
{
	const struct zcoll_tender *tender = payload;
	bool eager = packet->kind == ZCOLL_PACKET_EAGER;
	struct zcoll_link *link = partner->link;

	if (receive->peer == ZCOLL_ANY_SOURCE) {
		zcoll_flow(meet, receive, link, partner->rank);
		p2p->unaddressed--;
		partner->pending++;
	}
	receive->from = partner->rank;
	receive->from_tag = packet->tag;
	receive->from_type = packet->type;
	receive->len = eager ? packet->bytes : tender->len;
	if (unlikely(!fits(receive))) {
		if (!p2p->misfit)
			p2p->misfit = receive;
	} else if (eager) {
		fill(receive, payload, receive->len, NULL);
		link->bytes[link->path] += receive->len;
		link->freed += zcoll_charge(receive->len);
		zcoll_succeed(partner, receive);
	} else {
		receive->id = packet->id;
		receive->ref = tender->ref;
		if (zcoll_ref_direct(&receive->ref))
			list_add_tail(&partner->fetching, &receive->turn);
		else
			owe_reply(partner, receive);
	}
}

void zcoll_receive_post(struct zcoll_p2p *p2p, struct zcoll_transfer *receive)
{
	struct zcoll_partner *partner;
	struct zcoll_arrival *arrival;

	if (receive->peer == ZCOLL_ANY_SOURCE) {
		p2p->unaddressed++;
	} else {
		partner = zcoll_partner_at(p2p, receive->peer, receive->track);
		zcoll_flow(meet, receive, partner->link, partner->rank);
		partner->pending++;
	}
	receive->from = ZCOLL_ANY_SOURCE;
	arrival = zcoll_match_receive(&p2p->matcher, receive);
	if (!arrival)
		return;
	partner = zcoll_partner_at(p2p, arrival->from, arrival->track);
	deliver(p2p, partner, receive, &arrival->packet, arrival->payload);
	free(arrival);
	partner->link->ops->flush(partner->link);
}

void zcoll_p2p_cancel_receive(struct zcoll_p2p *p2p,
			      struct zcoll_transfer *receive)
{
	if (receive->from != ZCOLL_ANY_SOURCE)
		return;
	zcoll_match_remove(&p2p->matcher, receive);
	if (receive->peer == ZCOLL_ANY_SOURCE)
		p2p->unaddressed--;
	else
		zcoll_partner_at(p2p, receive->peer, receive->track)->pending--;
	list_del(&receive->link);
	receive->done(receive, -ECANCELED);
}

static bool is_message(const struct zcoll_packet *packet)
{
	return packet->context < ZCOLL_NR_CONTEXTS && packet->tag >= 0 &&
	       packet->type < ZCOLL_NR_TYPES &&
	       (packet->kind == ZCOLL_PACKET_EAGER ||
		packet->bytes == sizeof(struct zcoll_tender));
}

/*
 * Once a receive has been @served, the caller may be about to post the next. So
 * a message that has none stays in the link this time, which saves a copy.
 */
static int take_message(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
			const struct zcoll_packet *packet, const void *payload,
			bool *served)
{
	struct zcoll_matcher *matcher = &p2p->matcher;
	struct zcoll_transfer *receive;

	if (!is_message(packet))
		return zcoll_bad_packet(p2p, partner);
	receive = zcoll_match_message(matcher, partner->rank, partner->track,
				      packet);
	if (!receive)
		return *served ? -EAGAIN :
				 zcoll_match_keep(matcher, partner->rank,
						  partner->track, packet,
						  payload);
	*served = true;
	p2p->first = (int)(partner - p2p->partners) + 1;
	deliver(p2p, partner, receive, packet, payload);
	return 0;
}

static int take_data(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
		     const struct zcoll_packet *packet, const void *payload)
{
	struct zcoll_transfer *receive = zcoll_next_in(&partner->streamed);

	if (!receive || packet->id != receive->id ||
	    packet->bytes % zcoll_type_size(receive->type) ||
	    packet->offset != receive->moved ||
	    packet->bytes > receive->len - receive->moved)
		return zcoll_bad_packet(p2p, partner);
	fill(receive, payload, packet->bytes, copy_for(p2p, receive));
	partner->link->bytes[partner->link->path] += packet->bytes;
	if (receive->moved == receive->len)
		zcoll_succeed(partner, receive);
	return 0;
}

static int take_packet(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
		       bool *served)
{
	struct zcoll_link *link = partner->link;
	const struct zcoll_packet *packet;
	const void *payload;
	int err = link->ops->peek(link, &packet, &payload);

	if (err)
		return err;
	switch (packet->kind) {
	case ZCOLL_PACKET_EAGER:
	case ZCOLL_PACKET_OFFER:
		err = take_message(p2p, partner, packet, payload, served);
		break;
	case ZCOLL_PACKET_FETCHING:
	case ZCOLL_PACKET_FETCHED:
	case ZCOLL_PACKET_STREAM:
		err = zcoll_send_hear(p2p, partner, packet);
		break;
	case ZCOLL_PACKET_DATA:
		err = take_data(p2p, partner, packet, payload);
		break;
	default:
		err = zcoll_bad_packet(p2p, partner);
	}
	if (!err)
		link->ops->pop(link);
	return err;
}

int zcoll_receive_listen(struct zcoll_p2p *p2p, struct zcoll_partner *partner)
{
	bool served = false;
	int taken = 0;

	while (taken < ZCOLL_BURST && zcoll_has_business(p2p, partner)) {
		int err = take_packet(p2p, partner, &served);

		if (err == -EAGAIN)
			break;
		if (err)
			return err;
		taken++;
	}
	return taken > 0;
}

static int tell(struct zcoll_partner *partner,
		const struct zcoll_transfer *receive,
		enum zcoll_packet_kind kind)
{
	const struct zcoll_packet packet = {
		.kind = kind,
		.offset = receive->moved,
		.id = receive->id,
	};

	return partner->link->ops->put(partner->link, &packet, NULL, 0);
}

/* Returns whether anything happened. */
static bool fetch(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
		  struct zcoll_transfer *receive)
{
	struct zcoll_link *link = partner->link;
	size_t before = receive->moved;
	enum zcoll_fetch_result result =
		link->ops->fetch(link, receive, copy_for(p2p, receive));

	zcoll_flow(fetched, receive, receive->moved - before);
	/* A lost one stays pending, until the layer above finds out why. */
	if (result == ZCOLL_FETCH_LOST)
		list_del(&receive->turn);
	else if (result == ZCOLL_FETCH_UNABLE || receive->moved == receive->len)
		owe_reply(partner, receive);
	else if (before / REPORT_BYTES != receive->moved / REPORT_BYTES)
		tell(partner, receive, ZCOLL_PACKET_FETCHING);
	return result != ZCOLL_FETCH_PENDING;
}

/*
 * A receive ends only once its reply is in the link, for nobody may be left to
 * send it later. Room comes: the sender listens while it has a send pending.
 */
int zcoll_receive_progress(struct zcoll_p2p *p2p, struct zcoll_partner *partner)
{
	struct zcoll_transfer *receive = zcoll_next_in(&partner->fetching);
	bool moved = receive && fetch(p2p, partner, receive);

	while ((receive = zcoll_next_in(&partner->replying))) {
		int err = tell(partner, receive, receive->reply);

		if (err)
			return err == -EAGAIN ? moved : err;
		moved = true;
		if (receive->reply == ZCOLL_PACKET_FETCHED)
			zcoll_succeed(partner, receive);
		else
			zcoll_move_to(&partner->streamed, receive);
	}
	return moved;
}
