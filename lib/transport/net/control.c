// SPDX-License-Identifier: MIT
/*
 * A net context's control frames: subscribing, telling subscribers that we fail
 * or leave, and acting on the frames that arrive.
 */
#include "base/lock.h"
#include "transport/net/context_internal.h"

void zcoll_net_peer_send(struct zcoll_net_context *net_context, int rank,
			 unsigned int rails, struct zcoll_frame *frame,
			 const struct zcoll_buf *buf, size_t offset)
{
	zcoll_net_context_address(net_context, rank, frame);
	for (int rail = -1; next_rail(rails, &rail);)
		zcoll_net_conn_send(zcoll_net_context_conn(net_context, rank,
							   rail),
				    frame, buf, offset);
}

/*
 * Returns the rails on which to tell @rank that we fail or leave. A subscriber
 * has an open connection. Using every open one costs little, and gets round a
 * lost rail.
 */
static unsigned int
subscriber_rails(const struct zcoll_net_context *net_context, int rank)
{
	const struct net_peer *peer = &net_context->peers[rank];
	unsigned int rails =
		peer->subscribed ? control_rails(net_context, rank) : 0;

	if (rank == net_context->rank || peer->left)
		return 0;
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (peer->rails[rail].conn->state == ZCOLL_NET_CONN_OPEN)
			rails |= BIT(rail);
	return rails;
}

void zcoll_net_peer_send_failure(struct zcoll_net_context *net_context,
				 int rank, unsigned int rails)
{
	const struct zcoll_buf text = zcoll_flat(
		net_context->ours.message, strlen(net_context->ours.message));
	struct zcoll_frame frame = {
		.kind = ZCOLL_FRAME_FAILED,
		.word = -net_context->ours.error,
		.bytes = text.len,
	};

	if (net_context->ours.error)
		zcoll_net_peer_send(net_context, rank, rails, &frame, &text, 0);
}

static void record(struct failure *failure, int err, const char *text,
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
	zcoll_lock(&zcoll_net.lock);
	if (!net_context->ours.error) {
		record(&net_context->ours, err, message, strlen(message));
		for (int rank = 0; rank < net_context->size; rank++)
			zcoll_net_peer_send_failure(
				net_context, rank,
				subscriber_rails(net_context, rank));
	}
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_net_context_peer_failure(struct zcoll_net_context *net_context,
				   const char **message)
{
	*message = net_context->theirs.message;
	return load_acquire(&net_context->theirs.error);
}

void zcoll_net_peer_send_left(struct zcoll_net_context *net_context, int rank)
{
	struct zcoll_frame left = {
		.kind = ZCOLL_FRAME_LEFT,
		.word = load_relaxed(&net_context->peers[rank].sent),
	};

	zcoll_net_peer_send(net_context, rank,
			    subscriber_rails(net_context, rank), &left, NULL,
			    0);
}

void zcoll_net_peer_subscribe(struct zcoll_net_context *net_context, int rank)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_SUBSCRIBE,
				     .word = net_context->id };

	if (net_context->peers[rank].subscribed)
		return;
	store_relaxed(&net_context->peers[rank].subscribed, true);
	zcoll_net_peer_send(net_context, rank, control_rails(net_context, rank),
			    &frame, NULL, 0);
}

void zcoll_net_context_subscribe(struct zcoll_net_context *net_context,
				 int rank)
{
	if (load_relaxed(&net_context->peers[rank].subscribed))
		return;
	zcoll_lock(&zcoll_net.lock);
	zcoll_net_peer_subscribe(net_context, rank);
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

static void answer_for_closed_context(const struct zcoll_rx_buffer *rx)
{
	const struct zcoll_frame left = {
		.net_context = rx->frame.word,
		.kind = ZCOLL_FRAME_LEFT,
		.from = rx->frame.to,
		.to = rx->frame.from,
	};

	if (rx->frame.kind == ZCOLL_FRAME_SUBSCRIBE)
		zcoll_net_conn_send(rx->conn, &left, NULL, 0);
}

/* Returns whether it has taken ownership of the buffer. */
static bool deliver(struct zcoll_net_context *net_context,
		    struct zcoll_rx_buffer *rx)
{
	const struct zcoll_frame *frame = &rx->frame;
	struct zcoll_net_conn *conn = rx->conn;
	struct net_peer *peer = NULL;
	int rail = -1;

	if (frame->from < (uint32_t)net_context->size) {
		peer = &net_context->peers[frame->from];
		rail = zcoll_net_peer_rail_of(peer, conn);
	}
	if (rail < 0 || (frame->kind == ZCOLL_FRAME_FAILED &&
			 frame->word - 1 >= ZCOLL_MAX_ERRNO)) {
		zcoll_net_conn_abort(conn, EPROTO);
		return false;
	}
	switch (frame->kind) {
	case ZCOLL_FRAME_SUBSCRIBE:
		zcoll_net_peer_send_failure(net_context, (int)frame->from,
					    BIT(rail));
		return false;
	case ZCOLL_FRAME_PROBE:
		peer->status.probed |= BIT(rail);
		zcoll_net_peer_send_failure(net_context, (int)frame->from,
					    BIT(rail));
		return false;
	case ZCOLL_FRAME_REPORT:
		peer->status.reported = true;
		peer->status.report = (uint32_t)frame->word;
		return false;
	case ZCOLL_FRAME_SHRINK:
		if (frame->word <= peer->shrink_received)
			return false;
		peer->shrink_received = frame->word;
		list_add_tail(&peer->shrink_msgs, &rx->link);
		return true;
	case ZCOLL_FRAME_FAILED:
		record(&net_context->theirs, -(int)frame->word, rx->payload,
		       frame->bytes);
		return false;
	case ZCOLL_FRAME_LEFT:
		/* A closed context answers too, and no longer knows the count. */
		if (!peer->left)
			peer->due = frame->word;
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
