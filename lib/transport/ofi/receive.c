// SPDX-License-Identifier: MIT
/* Receiving: messages are put in order, joined into frames, and delivered. */
#include <stdlib.h>

#include "transport/ofi/ofi.h"

#define MAX_RECEIVES 64
/* More would only take turns in the cache. */
#define RECEIVE_BYTES MIB

/* A copy of a message that has overtaken another. */
struct early {
	struct list link;
	size_t len;
	struct zcoll_ofi_header header;
	char body[];
};

static struct list unposted;

void zcoll_ofi_receives_drop(struct zcoll_ofi_peer *peer)
{
	struct early *early, *next;

	list_for_each_safe(early, next, &peer->early, link)
		free(early);
	list_init(&peer->early);
	zcoll_rx_buffer_free(peer->incoming);
	peer->incoming = NULL;
}

/* The next four return 0 or an errno. */

static int take_hello(struct zcoll_ofi_peer *peer,
		      const struct zcoll_ofi_hello *hello, size_t len)
{
	if (len != sizeof(*hello))
		return EPROTO;
	if (peer->address == FI_ADDR_NOTAVAIL) {
		peer->address = zcoll_ofi_port_insert(zcoll_ofi.messages,
						      hello->name.bytes);
		peer->key = hello->key;
	}
	peer->ack_due = true;
	zcoll_ofi_set_due(peer);
	store_release(&peer->attachment.flags, ZCOLL_ATTACHMENT_OPEN);
	return 0;
}

static int take_fragment(struct zcoll_ofi_peer *peer, const void *data,
			 size_t len)
{
	struct zcoll_rx_buffer *rx = peer->incoming;

	if (!rx || len > rx->frame.bytes - peer->got)
		return EPROTO;
	memcpy(rx->payload + peer->got, data, len);
	peer->got += len;
	if (peer->got < rx->frame.bytes)
		return 0;
	peer->incoming = NULL;
	if (!zcoll_net_conn_deliver(rx))
		zcoll_net_conn_run_deferred(peer->attachment.conn);
	return 0;
}

static int take_frame(struct zcoll_ofi_peer *peer,
		      const struct zcoll_ofi_frame *head, size_t len)
{
	struct zcoll_rx_buffer *rx;

	if (peer->incoming || len < sizeof(*head) ||
	    head->packet.bytes > ZCOLL_OFI_MAX_PAYLOAD)
		return EPROTO;
	rx = zcoll_rx_buffer_new(head->packet.bytes);
	if (!rx)
		return ENOMEM;
	rx->conn = peer->attachment.conn;
	rx->frame = (struct zcoll_frame){
		.net_context = head->net_context,
		.word = head->credit,
		.kind = head->is_packet ? ZCOLL_FRAME_PACKET :
					  ZCOLL_FRAME_CREDIT,
		.bytes = head->packet.bytes,
		.from = head->from,
	};
	memcpy(rx->frame.packet, &head->packet, sizeof(head->packet));
	peer->incoming = rx;
	peer->got = 0;
	return take_fragment(peer, head + 1, len - sizeof(*head));
}

/* @len counts what follows the header. */
static int take_next(struct zcoll_ofi_peer *peer,
		     const struct zcoll_ofi_header *header, size_t len)
{
	int cause;

	if (header->kind == ZCOLL_OFI_FRAME)
		cause = take_frame(peer, (const void *)(header + 1), len);
	else if (header->kind == ZCOLL_OFI_FRAGMENT)
		cause = take_fragment(peer, header + 1, len);
	else
		cause = take_hello(peer, (const void *)(header + 1), len);
	peer->expected += !cause;
	return cause;
}

static int keep_early(struct zcoll_ofi_peer *peer,
		      const struct zcoll_ofi_header *header, size_t len)
{
	struct list *after = peer->early.prev;
	struct early *early;

	if (header->sequence - peer->expected >= ZCOLL_OFI_WINDOW)
		return EPROTO;
	while (after != &peer->early &&
	       container_of(after, struct early, link)->header.sequence >
		       header->sequence)
		after = after->prev;
	early = malloc(sizeof(*early) + len);
	if (!early)
		return ENOMEM;
	early->len = len;
	early->header = *header;
	memcpy(early->body, header + 1, len);
	list_add(after, &early->link);
	return 0;
}

static int take_in_order(struct zcoll_ofi_peer *peer,
			 const struct zcoll_ofi_header *header, size_t len)
{
	uint64_t first = header->sequence >> ZCOLL_OFI_EPOCH_SHIFT
						     << ZCOLL_OFI_EPOCH_SHIFT;
	struct early *early, *next;
	int cause;

	if (unlikely(first > peer->expected)) {
		zcoll_ofi_receives_drop(peer);
		peer->expected = peer->told = first;
	}
	if (header->sequence < peer->expected)
		return 0;
	if (header->sequence > peer->expected)
		return keep_early(peer, header, len);
	cause = take_next(peer, header, len);
	list_for_each_safe(early, next, &peer->early, link) {
		if (cause || early->header.sequence > peer->expected)
			break;
		if (early->header.sequence == peer->expected)
			cause = take_next(peer, &early->header, early->len);
		list_del(&early->link);
		free(early);
	}
	return cause;
}

/* A message that cannot be taken leaves a gap, so the peer counts as lost. */
static void give_up(struct zcoll_ofi_peer *peer, int cause)
{
	zcoll_lock(&zcoll_net.lock);
	zcoll_net_conn_abort(peer->attachment.conn, cause);
	zcoll_unlock(&zcoll_net.lock);
}

static void take(const struct zcoll_ofi_header *header, size_t len)
{
	struct zcoll_ofi_peer *peer;
	int cause = 0;

	if (len < sizeof(*header) || header->key != zcoll_net.self.key[0] ||
	    header->kind > ZCOLL_OFI_ASK)
		return;
	peer = zcoll_ofi_peer_get(header->from, header->tag);
	if (!peer) {
		zcoll_notice("path ofi has no memory for a peer");
		return;
	}
	zcoll_ofi_peer_take_ack(peer, header);
	if (header->generation > peer->generation)
		peer->generation = header->generation;
	if (header->kind < ZCOLL_OFI_ACK)
		cause = take_in_order(peer, header, len - sizeof(*header));
	else if (header->kind == ZCOLL_OFI_ASK)
		peer->wanted = header->sequence;
	if (cause)
		give_up(peer, cause);
	/* An ASK may overtake the messages that it is about, and is then answered twice. */
	if (header->kind == ZCOLL_OFI_ASK ||
	    peer->expected - peer->told >= ZCOLL_OFI_WINDOW / 4 ||
	    (peer->told < peer->wanted && peer->wanted <= peer->expected)) {
		peer->ack_due = true;
		zcoll_ofi_set_due(peer);
	}
}

/* A failed receive does not say whose it was. Its sender will find the gap. */
static void on_received(struct zcoll_ofi_op *op, size_t len, int cause)
{
	struct zcoll_ofi_slot *slot =
		container_of(op, struct zcoll_ofi_slot, op);

	if (!cause && len <= zcoll_ofi.slot_bytes)
		take(slot->header, len);
	list_add_tail(&unposted, &slot->link);
}

void zcoll_ofi_receives_post(void)
{
	struct zcoll_ofi_slot *slot, *next;

	list_for_each_safe(slot, next, &unposted, link) {
		slot->op.done = on_received;
		if (fi_recv(zcoll_ofi.messages->ep, slot->header,
			    zcoll_ofi.slot_bytes, slot->desc, FI_ADDR_UNSPEC,
			    &slot->op)) {
			zcoll_ofi.stalled = true;
			break;
		}
		list_del(&slot->link);
	}
}

int zcoll_ofi_receives_start(void)
{
	size_t nr = min_size(zcoll_ofi.info->rx_attr->size, MAX_RECEIVES);
	int err;

	list_init(&unposted);
	err = zcoll_ofi_slots_add(
		&unposted, min_size(nr, RECEIVE_BYTES / zcoll_ofi.slot_bytes),
		FI_RECV);
	if (err)
		return zcoll_ofi_error("fi_mr_reg (see ulimit -l)", err);
	zcoll_ofi_receives_post();
	return 0;
}
