// SPDX-License-Identifier: MIT
/* The other processes: finding one, and what follows when one cannot be reached. */
#include <stdlib.h>

#include "base/clock.h"
#include "transport/ofi/ofi.h"

/* A stopped peer is as silent as one that the fabric does not reach: no error. */
#define SILENCE_NS (20 * NSEC_PER_SEC)
/* We ask for an ACK after so long without one, and then ever more rarely. */
#define FIRST_ASK_NS NSEC_PER_SEC
#define LAST_ASK_NS (64 * NSEC_PER_SEC)
/* A message counts as lost once ASKs have been overtaking it for so long. */
#define GAP_NS (5 * NSEC_PER_SEC)

static struct zcoll_ofi_peer *add(uint64_t id, uint32_t tag)
{
	struct zcoll_ofi_peer *peer = calloc(1, sizeof(*peer));
	struct zcoll_net_conn *conn;

	if (!peer)
		return NULL;
	zcoll_lock(&zcoll_net.lock);
	conn = zcoll_net_conn_get(id, tag);
	if (conn) {
		peer->attachment.conn = conn;
		peer->attachment.ops = &zcoll_ofi_net_ops;
		list_add_tail(&conn->attachments, &peer->attachment.link);
		peer->control = conn;
		peer->losses = conn->losses;
	}
	zcoll_unlock(&zcoll_net.lock);
	if (!conn) {
		free(peer);
		return NULL;
	}
	list_init(&peer->due_link);
	list_init(&peer->eps);
	list_init(&peer->backlog);
	list_init(&peer->early);
	peer->address = FI_ADDR_NOTAVAIL;
	peer->source = FI_ADDR_NOTAVAIL;
	list_add_tail(&zcoll_ofi.peers, &peer->link);
	return peer;
}

struct zcoll_ofi_peer *zcoll_ofi_peer_get(uint64_t id, uint32_t tag)
{
	const struct zcoll_key key = { .tag = (int64_t)id, .context = tag };
	struct zcoll_entry *entry =
		zcoll_queues_oldest(&zcoll_ofi.peers_by_id, key);
	struct zcoll_ofi_peer *peer;

	if (likely(entry))
		return container_of(entry, struct zcoll_ofi_peer, entry);
	peer = add(id, tag);
	if (peer)
		zcoll_queues_add(&zcoll_ofi.peers_by_id, &peer->entry, key);
	return peer;
}

/* For these, what arrives by TCP soon after tells more: see ECONNRESET in status.c. */
static bool means_gone(int cause)
{
	return cause == FI_ENOTCONN || cause == FI_ECANCELED ||
	       cause == FI_ECONNREFUSED || cause == FI_ECONNABORTED ||
	       cause == FI_ESHUTDOWN || cause == EPIPE;
}

static void set_acked(struct zcoll_ofi_peer *peer, uint64_t acked)
{
	peer->acked = acked;
	peer->ask_at = peer->gap_at = peer->hello_at = 0;
}

static void begin_epoch(struct zcoll_ofi_peer *peer)
{
	struct zcoll_ofi_slot *slot, *next;

	list_for_each_safe(slot, next, &peer->backlog, link) {
		list_del(&slot->link);
		zcoll_ofi_slot_put(slot);
	}
	list_del(&peer->due_link);
	peer->ack_due = peer->ask_due = false;
	peer->sent = ((peer->sent >> ZCOLL_OFI_EPOCH_SHIFT) + 1)
		     << ZCOLL_OFI_EPOCH_SHIFT;
	set_acked(peer, peer->sent);
}

void zcoll_ofi_peer_fail(struct zcoll_ofi_peer *peer, int cause)
{
	struct zcoll_ofi_ep *ep;

	zcoll_lock(&zcoll_net.lock);
	list_for_each(ep, &peer->eps, link) {
		if (ep->failed || ep->sent <= peer->acked)
			continue;
		ep->failed = true;
		zcoll_net_context_set_transport_error(
			ep->net.net_context, ep->net.rank, &peer->attachment,
			means_gone(cause) ? ECONNRESET : cause);
	}
	zcoll_unlock(&zcoll_net.lock);
	begin_epoch(peer);
}

/* A provider may lose a message after its completion, as when a connection breaks. */
void zcoll_ofi_peer_take_ack(struct zcoll_ofi_peer *peer,
			     const struct zcoll_ofi_header *header)
{
	if (header->ack > peer->acked && header->ack <= peer->sent) {
		set_acked(peer, header->ack);
	} else if (header->kind == ZCOLL_OFI_ACK &&
		   header->ack == peer->acked &&
		   header->sequence > peer->acked) {
		peer->gap_at = peer->gap_at ?: awake_ns();
		if (awake_ns() - peer->gap_at > GAP_NS)
			zcoll_ofi_peer_fail(peer, ECOMM);
	}
}

static void ask(struct zcoll_ofi_peer *peer)
{
	peer->asked = peer->sent;
	peer->ask_due = true;
	zcoll_ofi_set_due(peer);
}

/* This makes up for a lost ACK, and finds a lost message. */
static void ask_if_due(struct zcoll_ofi_peer *peer, uint64_t now)
{
	if (peer->ask_at && now < peer->ask_at)
		return;
	if (peer->ask_at)
		ask(peer);
	peer->ask_ns = peer->ask_at ? min_size(2 * peer->ask_ns, LAST_ASK_NS) :
				      FIRST_ASK_NS;
	peer->ask_at = now + peer->ask_ns;
}

/* Whether its TCP connection has ended since we last acted on that. */
static bool is_gone(struct zcoll_ofi_peer *peer, uint64_t *since)
{
	const struct zcoll_net_conn *conn = peer->control;

	if (conn->state == ZCOLL_NET_CONN_OPEN)
		peer->losses = conn->losses;
	*since = conn->closed_at;
	return conn->losses != peer->losses;
}

/* Many providers retry for ever, so it is TCP that tells of a peer's death. */
static void tick(struct zcoll_ofi_peer *peer, uint64_t now)
{
	uint64_t since;
	bool gone, silent = peer->hello_at && now > peer->hello_at + SILENCE_NS;

	zcoll_lock(&zcoll_net.lock);
	gone = is_gone(peer, &since) && now > since + ZCOLL_SKEW_NS;
	if (gone)
		peer->losses = peer->control->losses;
	else if (silent)
		zcoll_notice(
			"a rank on %s does not answer over provider %s of libfabric; if that does not reach it, leave ofi out of ZCOLL_PATHS",
			peer->control->host,
			zcoll_ofi.info->fabric_attr->prov_name);
	zcoll_unlock(&zcoll_net.lock);
	if (gone) {
		store_release(&peer->attachment.flags, 0);
		zcoll_ofi_peer_fail(peer, ECONNRESET);
	} else if (silent) {
		/* No packet follows a HELLO unanswered, so the next send can try again. */
		begin_epoch(peer);
	} else if (peer->acked != peer->sent && !peer->hello_at) {
		ask_if_due(peer, now);
	}
}

void zcoll_ofi_peers_tick(uint64_t now)
{
	struct zcoll_ofi_peer *peer;

	list_for_each(peer, &zcoll_ofi.peers, link)
		if (peer->acked != peer->sent || !list_empty(&peer->due_link))
			tick(peer, now);
}

/*
 * A send's completion does not mean that closing the endpoint would spare the
 * message. Only the peer's word does.
 */
bool zcoll_ofi_peers_ask(void)
{
	struct zcoll_ofi_peer *peer;
	bool waiting = false;
	uint64_t since;

	if (!zcoll_lock_at_exit(&zcoll_net.lock))
		return false;
	list_for_each(peer, &zcoll_ofi.peers, link) {
		if (peer->acked == peer->sent || peer->hello_at ||
		    is_gone(peer, &since))
			continue;
		waiting = true;
		if (peer->asked != peer->sent)
			ask(peer);
	}
	zcoll_unlock(&zcoll_net.lock);
	return waiting;
}

void zcoll_ofi_peers_free(void)
{
	struct zcoll_ofi_peer *peer, *next;

	zcoll_lock(&zcoll_net.lock);
	list_for_each_safe(peer, next, &zcoll_ofi.peers, link) {
		zcoll_ofi_receives_drop(peer);
		list_del(&peer->attachment.link);
		free(peer);
	}
	zcoll_unlock(&zcoll_net.lock);
	zcoll_queues_reset(&zcoll_ofi.peers_by_id);
}
