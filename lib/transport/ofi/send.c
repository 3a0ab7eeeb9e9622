// SPDX-License-Identifier: MIT
/*
 * Sending. A frame is copied to slots, all at once or not at all, and each slot is
 * a message. Every message has a completion, even one that is injected, since that
 * is what says whose an error is.
 */
#include "base/clock.h"
#include "transport/ofi/ofi.h"

static bool is_first(uint64_t sequence)
{
	return !(sequence << (64 - ZCOLL_OFI_EPOCH_SHIFT));
}

static void on_sent(struct zcoll_ofi_op *op, size_t len, int cause)
{
	struct zcoll_ofi_slot *slot =
		container_of(op, struct zcoll_ofi_slot, op);
	const struct zcoll_ofi_header *header = slot->header;

	(void)len;
	zcoll_ofi.nr_sending--;
	if (unlikely(cause) && header->kind < ZCOLL_OFI_ACK &&
	    header->sequence >= slot->peer->acked)
		zcoll_ofi_peer_fail(slot->peer, cause);
	zcoll_ofi_slot_put(slot);
}

/* Adds a message of @len bytes after its header to the backlog. */
static void *begin(struct zcoll_ofi_peer *peer, enum zcoll_ofi_kind kind,
		   size_t len)
{
	struct zcoll_ofi_slot *slot = zcoll_ofi_slot_take();

	*slot->header = (struct zcoll_ofi_header){
		.key = peer->key,
		.from = zcoll_net.self.id,
		.sequence = kind == ZCOLL_OFI_ACK ? peer->wanted : peer->sent,
		.ack = peer->expected,
		.tag = peer->attachment.conn->tag,
		.generation = zcoll_ofi.generation,
		.kind = kind,
	};
	peer->sent += kind < ZCOLL_OFI_ACK;
	peer->told = peer->expected;
	peer->ack_due = false;
	slot->op.done = on_sent;
	slot->peer = peer;
	slot->len = sizeof(*slot->header) + len;
	list_add_tail(&peer->backlog, &slot->link);
	return slot->header + 1;
}

static ssize_t post_slot(struct zcoll_ofi_slot *slot)
{
	const struct iovec iov = { slot->header, slot->len };
	const struct fi_msg message = {
		.msg_iov = &iov,
		.desc = &slot->desc,
		.iov_count = 1,
		.addr = slot->peer->address,
		.context = &slot->op,
	};
	bool injects = slot->len <= zcoll_ofi.info->tx_attr->inject_size;

	return fi_sendmsg(zcoll_ofi.messages->ep, &message,
			  FI_COMPLETION | (injects ? FI_INJECT : 0));
}

void zcoll_ofi_set_due(struct zcoll_ofi_peer *peer)
{
	if (list_empty(&peer->due_link))
		list_add_tail(&zcoll_ofi.due, &peer->due_link);
}

/* Returns whether anything was posted, or the peer has failed. */
static bool post(struct zcoll_ofi_peer *peer)
{
	struct zcoll_ofi_slot *slot, *next;
	bool moved = false;

	if (unlikely(peer->address == FI_ADDR_NOTAVAIL)) {
		zcoll_ofi_peer_fail(peer, FI_EADDRNOTAVAIL);
		return true;
	}
	list_for_each_safe(slot, next, &peer->backlog, link) {
		ssize_t err = post_slot(slot);

		if (err == -FI_EAGAIN) {
			zcoll_ofi_set_due(peer);
			zcoll_ofi_progress_soon();
			break;
		}
		if (err) {
			zcoll_ofi_peer_fail(peer, (int)-err);
			return true;
		}
		list_del(&slot->link);
		zcoll_ofi.nr_sending++;
		moved = true;
	}
	return moved;
}

bool zcoll_ofi_post_due(void)
{
	struct zcoll_ofi_peer *peer, *next;
	bool moved = false;

	list_for_each_safe(peer, next, &zcoll_ofi.due, due_link) {
		if ((peer->ack_due || peer->ask_due) &&
		    list_empty(&peer->backlog) && zcoll_ofi_slots_reserve(1)) {
			begin(peer,
			      peer->ask_due ? ZCOLL_OFI_ASK : ZCOLL_OFI_ACK, 0);
			peer->ask_due = false;
		}
		moved |= post(peer);
		if (!peer->ack_due && !peer->ask_due &&
		    list_empty(&peer->backlog))
			list_del(&peer->due_link);
	}
	return moved;
}

/* A packet waits for the answer, so that none is accepted that cannot leave. */
bool zcoll_ofi_connect(struct zcoll_ofi_ep *ep)
{
	struct zcoll_ofi_peer *peer = ep->peer;
	struct zcoll_ofi_hello *hello;

	if (unlikely(ep->failed || zcoll_ofi.exiting))
		return false;
	if (likely(!is_first(peer->acked)))
		return true;
	if (!is_first(peer->sent)) {
		ep->sent = peer->sent;
		return false;
	}
	if (!zcoll_ofi_slots_reserve(1))
		return false;
	hello = begin(peer, ZCOLL_OFI_HELLO, sizeof(*hello));
	hello->name = zcoll_ofi.messages->name;
	hello->key = zcoll_net.self.key[0];
	peer->hello_at = awake_ns();
	ep->sent = peer->sent;
	post(peer);
	return false;
}

int zcoll_ofi_send(struct zcoll_ofi_ep *ep, const struct zcoll_packet *packet,
		   const struct zcoll_buf *buf, size_t offset)
{
	const size_t room =
		zcoll_ofi.slot_bytes - sizeof(struct zcoll_ofi_header);
	struct zcoll_ofi_peer *peer = ep->peer;
	struct zcoll_ofi_frame *head;
	size_t bytes = packet ? packet->bytes : 0;
	size_t done = min_size(bytes, room - sizeof(*head));
	size_t nr = 1 + (bytes - done + room - 1) / room;
	struct zcoll_frame frame = { .kind = packet ? ZCOLL_FRAME_PACKET :
						      ZCOLL_FRAME_CREDIT };

	if (!zcoll_ofi_connect(ep) || !list_empty(&peer->backlog) ||
	    peer->sent - peer->acked + nr > ZCOLL_OFI_WINDOW ||
	    !zcoll_ofi_slots_reserve(nr))
		return -EAGAIN;
	zcoll_net_context_address(ep->net.net_context, ep->net.rank, &frame);
	head = begin(peer, ZCOLL_OFI_FRAME, sizeof(*head) + done);
	*head = (struct zcoll_ofi_frame){
		.net_context = frame.net_context,
		.credit = ep->net.ep.freed,
		.from = frame.from,
		.is_packet = !!packet,
	};
	if (packet)
		head->packet = *packet;
	if (done)
		zcoll_buf_read(buf, offset, head + 1, done);
	for (size_t len; done < bytes; done += len) {
		len = min_size(bytes - done, room);
		zcoll_buf_read(buf, offset + done,
			       begin(peer, ZCOLL_OFI_FRAGMENT, len), len);
	}
	ep->sent = peer->sent;
	ep->net.credit_sent = ep->net.ep.freed;
	post(peer);
	/* The provider may need us for a longer one, and our caller may now compute. */
	if (bytes > ZCOLL_EAGER_BYTES)
		zcoll_ofi_progress_soon();
	return 0;
}
