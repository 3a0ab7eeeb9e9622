// SPDX-License-Identifier: MIT
/* Sending and receiving an RDMA connection's messages, and their credits. */
#include <errno.h>

#include "base/clock.h"
#include "transport/rdma/internal.h"

/* Only a message that goes unanswered shows that the peer's node is down. */
#define KEEPALIVE_NS (30 * NSEC_PER_SEC)

/* What precedes a frame's payload. */
struct head {
	struct zcoll_rdma_message message;
	struct zcoll_frame frame;
};

_Static_assert(sizeof(struct head) + ZCOLL_SLOT_PAYLOAD <= ZCOLL_SLOT_BYTES,
	       "a slot holds a packet");
_Static_assert(ZCOLL_MAX_SPANS * sizeof(struct zcoll_rdma_span) + CACHE_LINE <=
		       ZCOLL_SLOT_PAYLOAD,
	       "a slot holds an RTS");

/*
 * Returns where to write a message of @len bytes, or NULL. A caller of the VC tries
 * again by itself; for any other message, @retry asks for that.
 */
static struct zcoll_rdma_message *begin(struct zcoll_rdma_conn *conn,
					enum zcoll_message_kind kind,
					size_t len, bool retry)
{
	unsigned int reserve = kind != ZCOLL_MESSAGE_CREDIT;
	unsigned int index = __builtin_ctz(~conn->sending);
	struct zcoll_rdma_message *message = (void *)conn->inlined;

	if (zcoll_rdma_conn_failed(conn) || conn->credits <= reserve ||
	    index >= conn->qp.max_sends)
		return NULL;
	if (len > conn->qp.max_inline) {
		if (!zcoll_pool_take(conn->pool, conn->nr_slots,
				     &conn->slots[index])) {
			if (retry)
				store_release(&zcoll_rdma_domain.must_retry,
					      true);
			return NULL;
		}
		conn->nr_slots++;
		message = conn->slots[index].ptr;
	}
	*message = (struct zcoll_rdma_message){ .kind = kind };
	return message;
}

/*
 * The receives whose credits it returns were posted earlier, so they start
 * earlier.
 */
static void finish(struct zcoll_rdma_conn *conn,
		   struct zcoll_rdma_message *message, size_t len)
{
	unsigned int index = __builtin_ctz(~conn->sending);
	const struct zcoll_block *slot = &conn->slots[index];
	const struct zcoll_local local = { slot->slab ? slot->mr : NULL,
					   (char *)message, len };
	int err;

	message->credits = conn->owed;
	conn->owed = 0;
	conn->credits--;
	conn->keepalive_at = 0;
	store_relaxed(&conn->sending, conn->sending | BIT(index));
	err = zcoll_rdma_domain.provider->send(&conn->qp, index, &local);
	if (err)
		zcoll_rdma_conn_fail(conn, -err);
	zcoll_rdma_posted();
}

void zcoll_rdma_conn_sent(struct zcoll_rdma_conn *conn, unsigned int index)
{
	store_relaxed(&conn->sending, conn->sending & ~BIT(index));
	if (!conn->slots[index].slab)
		return;
	zcoll_pool_return(conn->pool, &conn->slots[index]);
	conn->nr_slots--;
}

bool zcoll_rdma_conn_send_short(struct zcoll_rdma_conn *conn,
				enum zcoll_message_kind kind,
				unsigned int rndv_id)
{
	struct zcoll_rdma_message *message =
		begin(conn, kind, sizeof(*message), true);

	if (message) {
		message->rndv_id = rndv_id;
		finish(conn, message, sizeof(*message));
	}
	return message;
}

static void greet(struct zcoll_rdma_conn *conn)
{
	struct zcoll_guards *own = zcoll_rdma_conn_guards(conn);
	const struct zcoll_local guards = { conn->own_guards.mr,
					    (char *)own->words,
					    sizeof(own->words) };
	struct zcoll_rdma_greeting greeting = {
		.version = ZCOLL_RDMA_VERSION,
		.tag = conn->peer->attachment.conn->tag,
		.attempt = conn->peer->attempt,
	};
	int err = zcoll_rdma_domain.provider->expose(&conn->qp, &guards,
						     &greeting.guards);
	struct zcoll_rdma_message *message;
	size_t len = sizeof(*message) + sizeof(greeting);

	zcoll_rdma_posted();
	if (err && err != -EAGAIN)
		zcoll_rdma_conn_fail(conn, -err);
	message = err ? NULL : begin(conn, ZCOLL_MESSAGE_GREETING, len, true);
	if (!message)
		return;
	memcpy(message + 1, &greeting, sizeof(greeting));
	finish(conn, message, len);
	conn->greeting_sent = true;
	store_release(&conn->peer->attachment.flags, ZCOLL_ATTACHMENT_OPEN);
}

static void drop_unsent(struct zcoll_rdma_peer *peer,
			struct zcoll_rx_buffer *rx)
{
	list_del(&rx->link);
	zcoll_rx_buffer_free(rx);
	if (list_empty(&peer->unsent))
		store_relaxed(&peer->unsent_since, 0);
}

void zcoll_rdma_drop_status(struct zcoll_rdma_peer *peer)
{
	struct zcoll_rx_buffer *rx, *next;

	zcoll_lock(&peer->lock);
	list_for_each_safe(rx, next, &peer->unsent, link)
		drop_unsent(peer, rx);
	zcoll_unlock(&peer->lock);
}

static void send_unsent(struct zcoll_rdma_conn *conn)
{
	struct zcoll_rx_buffer *rx, *next;

	list_for_each_safe(rx, next, &conn->peer->unsent, link) {
		size_t len = sizeof(struct head) + rx->frame.bytes;
		struct head *head =
			(void *)begin(conn, ZCOLL_MESSAGE_FRAME, len, true);

		if (!head)
			return;
		head->frame = rx->frame;
		memcpy(head + 1, rx->payload, rx->frame.bytes);
		finish(conn, &head->message, len);
		drop_unsent(conn->peer, rx);
	}
}

bool zcoll_rdma_send_status(struct zcoll_attachment *attachment,
			    const struct zcoll_frame *frame,
			    const struct zcoll_buf *buf)
{
	struct zcoll_rdma_peer *peer =
		container_of(attachment, struct zcoll_rdma_peer, attachment);
	struct zcoll_rx_buffer *rx;

	zcoll_lock(&peer->lock);
	rx = zcoll_rx_buffer_new(frame->bytes);
	if (rx) {
		rx->frame = *frame;
		if (frame->bytes)
			zcoll_buf_read(buf, 0, rx->payload, frame->bytes);
		if (list_empty(&peer->unsent))
			store_relaxed(&peer->unsent_since, awake_ns());
		list_add_tail(&peer->unsent, &rx->link);
		if (peer->conn && zcoll_rdma_conn_is_open(peer->conn))
			send_unsent(peer->conn);
	}
	zcoll_unlock(&peer->lock);
	zcoll_rdma_submit();
	return rx;
}

/* A peer that is stopped returns no credit, but its kernel takes what TCP sends. */
void zcoll_rdma_conn_tick(struct zcoll_rdma_conn *conn, uint64_t now)
{
	struct zcoll_rx_buffer *rx, *next;

	zcoll_lock(&conn->peer->lock);
	list_for_each_safe(rx, next, &conn->peer->unsent, link) {
		const struct zcoll_buf buf =
			zcoll_flat(rx->payload, rx->frame.bytes);

		if (now < conn->peer->unsent_since + ZCOLL_SKEW_NS ||
		    !conn->peer->attachment.conn->known)
			break;
		zcoll_net_conn_send(conn->peer->attachment.conn, &rx->frame,
				    &buf, 0);
		drop_unsent(conn->peer, rx);
	}
	if (!conn->keepalive_at)
		conn->keepalive_at = now + KEEPALIVE_NS;
	else if (now >= conn->keepalive_at && conn->credits > 1)
		zcoll_rdma_conn_send_short(conn, ZCOLL_MESSAGE_CREDIT, 0);
	zcoll_unlock(&conn->peer->lock);
}

void zcoll_rdma_conn_progress(struct zcoll_rdma_conn *conn)
{
	if (zcoll_rdma_conn_failed(conn) || !conn->peer)
		return;
	if (conn->established && !conn->greeting_sent)
		greet(conn);
	if (zcoll_rdma_conn_failed(conn) || !zcoll_rdma_conn_is_open(conn))
		return;
	send_unsent(conn);
	if (conn->rndv_due)
		conn->rndv_due = !zcoll_rndv_imports_release(conn) ||
				 !zcoll_rndv_exports_recall(conn);
	if (conn->owed >= ZCOLL_NR_SLOTS / 2)
		zcoll_rdma_conn_send_short(conn, ZCOLL_MESSAGE_CREDIT, 0);
}

int zcoll_rdma_vc_send(struct zcoll_rdma_vc *vc, struct zcoll_frame *frame,
		       const struct zcoll_buf *buf, size_t offset,
		       const struct zcoll_rndv_handle *handle)
{
	size_t len = sizeof(struct head) + frame->bytes;
	struct zcoll_rdma_conn *conn;
	struct head *head;

	zcoll_lock(&vc->peer->lock);
	conn = zcoll_rdma_vc_conn(vc);
	if (conn && handle)
		len += zcoll_rndv_export_nr_spans(conn, handle) *
		       sizeof(struct zcoll_rdma_span);
	head = conn ? (void *)begin(conn, ZCOLL_MESSAGE_FRAME, len, false) :
		      NULL;
	if (!head) {
		zcoll_unlock(&vc->peer->lock);
		return -EAGAIN;
	}
	zcoll_net_context_address(vc->net_context, vc->rank, frame);
	head->frame = *frame;
	zcoll_buf_read(buf, offset, head + 1, frame->bytes);
	if (handle)
		zcoll_rndv_export_publish(conn, handle, &head->message,
					  (char *)(head + 1) + frame->bytes);
	finish(conn, &head->message, len);
	zcoll_unlock(&vc->peer->lock);
	return 0;
}

static char *receive_slot(const struct zcoll_rdma_conn *conn,
			  unsigned int index)
{
	return conn->receives.ptr + index * ZCOLL_SLOT_BYTES;
}

/* The receive needs no doorbell: its credit goes out only with a later message. */
void zcoll_rdma_conn_post_recv(struct zcoll_rdma_conn *conn, unsigned int index)
{
	struct zcoll_local local = { conn->receives.mr, NULL,
				     ZCOLL_SLOT_BYTES };
	int err;

	if (zcoll_rdma_conn_failed(conn))
		return;
	local.ptr = receive_slot(conn, index);
	err = zcoll_rdma_domain.provider->receive(&conn->qp, index, &local);
	if (err)
		zcoll_rdma_conn_fail(conn, -err);
}

/* These three return 0 or an errno. */

static int take_greeting(struct zcoll_rdma_conn *conn,
			 const struct zcoll_rdma_message *message, size_t len)
{
	const struct zcoll_rdma_greeting *greeting = (void *)(message + 1);

	if (message->kind != ZCOLL_MESSAGE_GREETING ||
	    len < sizeof(*message) + sizeof(*greeting))
		return EPROTO;
	if (greeting->version != ZCOLL_RDMA_VERSION)
		return EPROTONOSUPPORT;
	if (greeting->guards.len != ZCOLL_NR_EXPORTS * sizeof(uint64_t))
		return EPROTO;
	conn->guards = greeting->guards;
	conn->greeting_received = true;
	/* The accepting side's packets may follow, even if we know of its end. */
	if (!conn->caller)
		return conn->peer ? 0 : EPROTO;
	return zcoll_rdma_conn_failed(conn) ?:
		       zcoll_rdma_peer_attach(conn, greeting);
}

static int take_frame(struct zcoll_rdma_conn *conn, const struct head *head,
		      size_t len)
{
	const char *payload = (const char *)(head + 1);
	size_t nr_spans = head->message.nr_spans;
	struct zcoll_rx_buffer *rx;
	int err;

	if (len < sizeof(*head) ||
	    head->frame.kind >
		    (nr_spans ? ZCOLL_FRAME_PACKET : ZCOLL_FRAME_LEFT) ||
	    len - sizeof(*head) !=
		    head->frame.bytes +
			    nr_spans * sizeof(struct zcoll_rdma_span))
		return EPROTO;
	err = nr_spans ? zcoll_rndv_import_add(conn, &head->message,
					       payload + head->frame.bytes) :
			 0;
	if (err)
		return err;
	rx = zcoll_rx_buffer_new(head->frame.bytes);
	if (!rx)
		return ENOMEM;
	rx->conn = conn->peer->attachment.conn;
	rx->frame = head->frame;
	memcpy(rx->payload, payload, head->frame.bytes);
	conn->deferred |= !zcoll_net_conn_deliver(rx);
	return 0;
}

static int take(struct zcoll_rdma_conn *conn,
		const struct zcoll_rdma_message *message, size_t len)
{
	if (len < sizeof(*message) || len > ZCOLL_SLOT_BYTES ||
	    message->rndv_id >= ZCOLL_NR_EXPORTS ||
	    message->credits > ZCOLL_NR_SLOTS - conn->credits)
		return EPROTO;
	conn->credits += message->credits;
	if (!conn->greeting_received)
		return take_greeting(conn, message, len);
	if (!conn->greeting_sent || !conn->peer)
		return EPROTO;
	switch (message->kind) {
	case ZCOLL_MESSAGE_CREDIT:
		return 0;
	case ZCOLL_MESSAGE_FRAME:
		return take_frame(conn, (const struct head *)message, len);
	case ZCOLL_MESSAGE_RECALL:
		conn->imports[message->rndv_id].recalled = true;
		conn->rndv_due = true;
		return 0;
	case ZCOLL_MESSAGE_RELEASE:
		return zcoll_rndv_export_released(conn, message->rndv_id);
	default:
		return EPROTO;
	}
}

void zcoll_rdma_conn_take(struct zcoll_rdma_conn *conn, const void *message,
			  size_t len)
{
	int cause;

	if (conn->gap)
		return;
	cause = take(conn, message, len);
	conn->gap = cause;
	if (cause)
		zcoll_rdma_conn_fail(conn, cause);
	else
		conn->owed++;
}

void zcoll_rdma_conn_receive(struct zcoll_rdma_conn *conn)
{
	while (conn->arrived[conn->next_slot]) {
		unsigned int index = conn->next_slot;

		zcoll_rdma_conn_take(conn, receive_slot(conn, index),
				     conn->arrived[index] - 1);
		conn->arrived[index] = 0;
		conn->next_slot = (index + 1) % ZCOLL_NR_SLOTS;
		zcoll_rdma_conn_post_recv(conn, index);
	}
}
