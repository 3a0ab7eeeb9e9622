// SPDX-License-Identifier: MIT
/* A connection's messages, and the credits for them. */
#include <errno.h>

#include "base/lock.h"
#include "transport/rdma/internal.h"

#define ALL_SLOTS (BIT(ZCOLL_NR_SLOTS) - 1)

/* What precedes a packet's payload. */
struct head {
	struct zcoll_rdma_message message;
	struct zcoll_frame frame;
};

_Static_assert(sizeof(struct head) + ZCOLL_SLOT_PAYLOAD <= ZCOLL_SLOT_BYTES,
	       "a slot holds a packet");
_Static_assert(ZCOLL_MAX_SPANS * sizeof(struct zcoll_rdma_span) + CACHE_LINE <=
		       ZCOLL_SLOT_PAYLOAD,
	       "a slot holds an offer");

/* A slot to write a message in, or NULL. */
static struct zcoll_rdma_message *begin(struct zcoll_conn *conn,
					enum zcoll_message_kind kind)
{
	unsigned int reserve = kind != ZCOLL_MESSAGE_CREDIT;
	struct zcoll_rdma_message *message;

	if (conn->cause || conn->credits <= reserve ||
	    conn->sending == ALL_SLOTS)
		return NULL;
	message = (void *)conn->area->outbox[__builtin_ctz(~conn->sending)];
	*message = (struct zcoll_rdma_message){ .kind = kind };
	return message;
}

/* The receives that it hands back were posted earlier, so they start earlier. */
static void finish(struct zcoll_conn *conn, struct zcoll_rdma_message *message,
		   size_t len)
{
	const struct zcoll_local local = { conn->memory, (char *)message, len };
	unsigned int index = __builtin_ctz(~conn->sending);
	int err;

	message->credits = conn->owed;
	conn->owed = 0;
	conn->credits--;
	conn->sending |= BIT(index);
	err = zcoll_fabric.driver->send(&conn->endpoint, index, &local);
	if (err)
		zcoll_conn_fail(conn, -err);
	zcoll_fabric_posted();
}

bool zcoll_conn_tell(struct zcoll_conn *conn, enum zcoll_message_kind kind,
		     unsigned int loan)
{
	struct zcoll_rdma_message *message = begin(conn, kind);

	if (message) {
		message->loan = loan;
		finish(conn, message, sizeof(*message));
	}
	return message;
}

static void greet(struct zcoll_conn *conn)
{
	const struct zcoll_local guards = { conn->memory,
					    (char *)conn->area->guards,
					    sizeof(conn->area->guards) };
	struct zcoll_rdma_greeting greeting = {
		.version = ZCOLL_RDMA_VERSION,
		.rail = conn->pair->remote->rail,
		.attempt = conn->pair->attempt,
	};
	int err = zcoll_fabric.driver->expose(&conn->endpoint, &guards,
					      &greeting.guards);
	struct zcoll_rdma_message *message;

	zcoll_fabric_posted();
	if (err && err != -EAGAIN)
		zcoll_conn_fail(conn, -err);
	message = err ? NULL : begin(conn, ZCOLL_MESSAGE_GREETING);
	if (!message)
		return;
	memcpy(message + 1, &greeting, sizeof(greeting));
	finish(conn, message, sizeof(*message) + sizeof(greeting));
	conn->greeted = true;
	conn->pair->remote->carried = true;
	conn->pair->remote->carrier_refused = false;
}

void zcoll_conn_serve(struct zcoll_conn *conn)
{
	if (conn->cause || !conn->pair)
		return;
	if (conn->established && !conn->greeted)
		greet(conn);
	if (conn->cause || !zcoll_conn_is_open(conn))
		return;
	conn->pair->refusal = 0;
	if (conn->errands)
		conn->errands = !zcoll_debts_release(conn) ||
				!zcoll_liens_recall(conn);
	if (conn->owed >= ZCOLL_NR_SLOTS / 2)
		zcoll_conn_tell(conn, ZCOLL_MESSAGE_CREDIT, 0);
}

int zcoll_route_send(struct zcoll_route *route, struct zcoll_frame *frame,
		     const struct zcoll_buf *buf, size_t offset,
		     const struct zcoll_claim *claim)
{
	struct zcoll_conn *conn;
	struct head *head;
	char *end;

	zcoll_lock(&zcoll_net.lock);
	conn = zcoll_route_conn(route);
	head = conn ? (void *)begin(conn, ZCOLL_MESSAGE_FRAME) : NULL;
	if (!head) {
		zcoll_unlock(&zcoll_net.lock);
		return -EAGAIN;
	}
	zcoll_net_context_consign(route->net_context, route->rank, frame);
	head->frame = *frame;
	zcoll_buf_read(buf, offset, head + 1, frame->bytes);
	end = (char *)(head + 1) + frame->bytes;
	if (claim)
		zcoll_lien_offer(conn, claim, &head->message, end);
	end += head->message.nr_spans * sizeof(struct zcoll_rdma_span);
	finish(conn, &head->message, end - (char *)head);
	if (conn->cause)
		zcoll_fabric_unlock();
	else
		zcoll_unlock(&zcoll_net.lock);
	return 0;
}

void zcoll_route_flush(struct zcoll_route *route)
{
	(void)route;
	if (!load_relaxed(&zcoll_fabric.unsubmitted))
		return;
	zcoll_lock(&zcoll_net.lock);
	zcoll_fabric_unlock();
}

/* It can wait for a doorbell: no credit for it is out before the next message. */
void zcoll_conn_listen(struct zcoll_conn *conn, unsigned int index)
{
	struct zcoll_local local = { conn->memory, NULL, ZCOLL_SLOT_BYTES };
	int err;

	if (conn->cause)
		return;
	local.ptr = conn->area->inbox[index];
	err = zcoll_fabric.driver->receive(&conn->endpoint, index, &local);
	if (err)
		zcoll_conn_fail(conn, -err);
}

/* These three return 0 or an errno. */

static int take_greeting(struct zcoll_conn *conn,
			 const struct zcoll_rdma_message *message, size_t len)
{
	const struct zcoll_rdma_greeting *greeting = (void *)(message + 1);

	if (message->kind != ZCOLL_MESSAGE_GREETING ||
	    len < sizeof(*message) + sizeof(*greeting))
		return EPROTO;
	if (greeting->version != ZCOLL_RDMA_VERSION)
		return EPROTONOSUPPORT;
	if (greeting->guards.len != sizeof(conn->area->guards))
		return EPROTO;
	conn->guards = greeting->guards;
	conn->heard = true;
	/* A callee's packets may follow, even if we have heard of its end. */
	if (!conn->caller)
		return 0;
	return conn->cause ?: zcoll_pair_adopt(conn, greeting);
}

static int take_frame(struct zcoll_conn *conn, const struct head *head,
		      size_t len)
{
	const char *payload = (const char *)(head + 1);
	size_t nr_spans = head->message.nr_spans;
	struct zcoll_rx_buffer *delivery;
	int err;

	if (len < sizeof(*head) || head->frame.kind != ZCOLL_FRAME_PACKET ||
	    len - sizeof(*head) !=
		    head->frame.bytes +
			    nr_spans * sizeof(struct zcoll_rdma_span))
		return EPROTO;
	err = nr_spans ? zcoll_debt_incur(conn, &head->message,
					  payload + head->frame.bytes) :
			 0;
	if (err)
		return err;
	delivery = zcoll_rx_buffer_new(head->frame.bytes);
	if (!delivery)
		return ENOMEM;
	delivery->remote = conn->pair->remote;
	delivery->frame = head->frame;
	memcpy(delivery->payload, payload, head->frame.bytes);
	zcoll_net_context_dispatch(delivery);
	return 0;
}

static int take(struct zcoll_conn *conn,
		const struct zcoll_rdma_message *message, size_t len)
{
	if (len < sizeof(*message) || len > ZCOLL_SLOT_BYTES ||
	    message->loan >= ZCOLL_NR_LOANS ||
	    message->credits > ZCOLL_NR_SLOTS - conn->credits)
		return EPROTO;
	conn->credits += message->credits;
	if (!conn->heard)
		return take_greeting(conn, message, len);
	if (!conn->greeted)
		return EPROTO;
	switch (message->kind) {
	case ZCOLL_MESSAGE_CREDIT:
		return 0;
	case ZCOLL_MESSAGE_FRAME:
		return take_frame(conn, (const struct head *)message, len);
	case ZCOLL_MESSAGE_RECALL:
		conn->debts[message->loan].recalled = true;
		conn->errands = true;
		return 0;
	case ZCOLL_MESSAGE_RELEASE:
		return zcoll_lien_released(conn, message->loan);
	default:
		return EPROTO;
	}
}

/* A message that cannot be taken leaves a gap, which those after it never pass. */
void zcoll_conn_receive(struct zcoll_conn *conn)
{
	while (conn->arrived[conn->next_slot]) {
		unsigned int index = conn->next_slot;
		int cause = take(conn, (void *)conn->area->inbox[index],
				 conn->arrived[index] - 1);

		conn->arrived[index] = 0;
		if (cause) {
			zcoll_conn_fail(conn, cause);
			return;
		}
		conn->next_slot = (index + 1) % ZCOLL_NR_SLOTS;
		zcoll_conn_listen(conn, index);
		conn->owed++;
	}
}
