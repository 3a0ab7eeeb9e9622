// SPDX-License-Identifier: MIT
/*
 * A net context's control frames: subscribing, telling subscribers that we fail
 * or leave, and acting on the frames that arrive.
 */
#include "base/lock.h"
#include "transport/net/context_internal.h"

/* News that we fail or leave opens no socket if another transport can take it. */
static void send_on(struct zcoll_net_conn *conn,
		    const struct zcoll_frame *frame,
		    const struct zcoll_buf *buf)
{
	struct zcoll_attachment *attachment;

	if (conn->state != ZCOLL_NET_CONN_OPEN &&
	    (frame->kind == ZCOLL_FRAME_FAILED ||
	     frame->kind == ZCOLL_FRAME_LEFT))
		list_for_each(attachment, &conn->attachments, link)
			if ((load_acquire(&attachment->flags) &
			     ZCOLL_ATTACHMENT_OPEN) &&
			    attachment->ops->send_status(attachment, frame,
							 buf))
				return;
	zcoll_net_conn_send(conn, frame, buf, 0);
}

void zcoll_net_peer_send(struct net_peer *peer, unsigned int rails,
			 struct zcoll_frame *frame, const struct zcoll_buf *buf)
{
	zcoll_net_context_address(peer->context, peer->rank, frame);
	for (int rail = -1; next_rail(rails, &rail);)
		send_on(peer->rails[rail].conn, frame, buf);
}

/*
 * Returns the rails on which to tell @peer that we fail or leave. A subscriber
 * has an open connection. Using every open one costs little, and gets round a
 * lost rail.
 */
static unsigned int subscriber_rails(const struct net_peer *peer)
{
	unsigned int rails = peer->subscribed ? control_rails(peer) : 0;

	if (peer->left)
		return 0;
	for (int rail = -1; next_rail(peer->context->rails, &rail);) {
		const struct zcoll_net_conn *conn = peer->rails[rail].conn;

		if (conn->state == ZCOLL_NET_CONN_OPEN ||
		    zcoll_net_conn_has(conn, ZCOLL_ATTACHMENT_OPEN))
			rails |= BIT(rail);
	}
	return rails;
}

void zcoll_net_peer_send_failure(struct net_peer *peer, unsigned int rails)
{
	const struct failure *ours = &peer->context->ours;
	const struct zcoll_buf text =
		zcoll_flat(ours->message, strlen(ours->message));
	struct zcoll_frame frame = {
		.kind = ZCOLL_FRAME_FAILED,
		.word = -ours->error,
		.bytes = text.len,
	};

	if (ours->error)
		zcoll_net_peer_send(peer, rails, &frame, &text);
}

void zcoll_failure_record(struct failure *failure, int err, const char *text,
			  size_t len)
{
	if (failure->error)
		return;
	memcpy(failure->message, text,
	       min_size(len, sizeof(failure->message) - 1));
	store_release(&failure->error, err);
}

void zcoll_net_context_fail(struct zcoll_net_context *net_context, int err,
			    const char *message)
{
	struct net_peer *peer;

	zcoll_lock(&zcoll_net.lock);
	if (!net_context->ours.error) {
		zcoll_failure_record(&net_context->ours, err, message,
				     strlen(message));
		zcoll_net_peers_add_known(net_context);
		list_for_each(peer, &net_context->added, link)
			zcoll_net_peer_send_failure(peer,
						    subscriber_rails(peer));
	}
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_net_context_peer_failure(struct zcoll_net_context *net_context,
				   const char **message)
{
	*message = net_context->theirs.message;
	return load_acquire(&net_context->theirs.error);
}

void zcoll_net_peer_send_left(struct net_peer *peer)
{
	struct zcoll_frame left = { .kind = ZCOLL_FRAME_LEFT,
				    .word = load_relaxed(&peer->sent) };

	/* The decision may never arrive, if this goes by another transport. */
	if (is_excluded(peer))
		left.packet[0] = peer->context->nr_survivors;
	zcoll_net_peer_send(peer, subscriber_rails(peer), &left, NULL);
}

void zcoll_net_peer_subscribe(struct net_peer *peer)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_SUBSCRIBE,
				     .word = peer->context->id };

	if (peer->subscribed)
		return;
	store_relaxed(&peer->subscribed, true);
	zcoll_net_peer_send(peer, control_rails(peer), &frame, NULL);
}

void zcoll_net_context_subscribe(struct zcoll_net_context *net_context,
				 int rank)
{
	struct net_peer *peer = peer_at(net_context, rank);

	if (peer && load_relaxed(&peer->subscribed))
		return;
	zcoll_lock(&zcoll_net.lock);
	peer = zcoll_net_peer_get(net_context, rank);
	if (peer)
		zcoll_net_peer_subscribe(peer);
	zcoll_unlock(&zcoll_net.lock);
}

static struct zcoll_net_context *find_context(uint64_t id)
{
	struct zcoll_net_context *net_context;

	list_for_each(net_context, &zcoll_net.contexts, link) {
		if (net_context->id == id) {
			list_del(&net_context->link);
			list_add(&zcoll_net.contexts, &net_context->link);
			break;
		}
	}
	return net_context;
}

static void note_survivors(struct zcoll_net_context *net_context, uint64_t nr)
{
	if (nr <= ZCOLL_MAX_RANKS && (int)nr > net_context->nr_without_us)
		net_context->nr_without_us = (int)nr;
}

void zcoll_net_context_take_exclusion(const struct zcoll_greeting *exclusion)
{
	struct zcoll_net_context *net_context =
		find_context(exclusion->net_context);

	if (net_context)
		note_survivors(net_context, exclusion->nr_survivors);
}

static void answer_for_closed_context(const struct zcoll_rx_buffer *rx)
{
	const struct zcoll_frame left = {
		.net_context = rx->frame.word,
		.kind = ZCOLL_FRAME_LEFT,
		.from = rx->frame.to,
		.to = rx->frame.from,
	};

	if (rx->frame.kind == ZCOLL_FRAME_SUBSCRIBE)
		send_on(rx->conn, &left, NULL);
}

/* Returns whether it has taken ownership of the buffer. */
static bool deliver(struct zcoll_net_context *net_context,
		    struct zcoll_rx_buffer *rx)
{
	const struct zcoll_frame *frame = &rx->frame;
	struct zcoll_net_conn *conn = rx->conn;
	struct net_peer *peer = NULL;
	int rail = -1;

	if (frame->from < (uint32_t)net_context->size &&
	    frame->from != (uint32_t)net_context->rank) {
		peer = zcoll_net_peer_get(net_context, (int)frame->from);
		if (!peer) {
			zcoll_net_conn_abort(conn, ENOMEM);
			return false;
		}
		rail = zcoll_net_peer_rail_of(peer, conn);
	}
	if (rail < 0 || (frame->kind == ZCOLL_FRAME_FAILED &&
			 frame->word - 1 >= ZCOLL_MAX_ERRNO)) {
		zcoll_net_conn_abort(conn, EPROTO);
		return false;
	}
	switch (frame->kind) {
	case ZCOLL_FRAME_SUBSCRIBE:
		zcoll_net_peer_send_failure(peer, BIT(rail));
		return false;
	case ZCOLL_FRAME_PROBE:
		peer->status.probed |= BIT(rail);
		zcoll_net_peer_send_failure(peer, BIT(rail));
		return false;
	case ZCOLL_FRAME_REPORT:
		peer->status.reported = true;
		peer->status.report = (uint32_t)frame->word;
		return false;
	case ZCOLL_FRAME_SHRINK:
	case ZCOLL_FRAME_SHRUNK:
		return zcoll_net_peer_take_shrink(peer, rx);
	case ZCOLL_FRAME_FAILED:
		zcoll_failure_record(&net_context->theirs, -(int)frame->word,
				     rx->payload, frame->bytes);
		return false;
	case ZCOLL_FRAME_LEFT:
		/* A closed context answers too, and no longer knows the count. */
		if (!peer->left)
			peer->due = frame->word;
		note_survivors(net_context, frame->packet[0]);
		store_relaxed(&peer->left, true);
		return false;
	default:
		zcoll_lock(&conn->lock);
		zcoll_peer_rail_take(&peer->rails[rail], rx);
		zcoll_unlock(&conn->lock);
		return true;
	}
}

void zcoll_net_context_dispatch(struct zcoll_rx_buffer *rx)
{
	struct zcoll_net_context *net_context =
		find_context(rx->frame.net_context);

	if (rx->frame.kind == ZCOLL_FRAME_TRANSPORT) {
		zcoll_net_on_control(rx);
	} else if (net_context && !net_context->peers) {
		list_add_tail(&net_context->early, &rx->link);
	} else if (!net_context || !deliver(net_context, rx)) {
		if (!net_context)
			answer_for_closed_context(rx);
		zcoll_rx_buffer_free(rx);
	}
}
