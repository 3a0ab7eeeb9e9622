// SPDX-License-Identifier: MIT
/* The other processes: finding one, and what follows when one cannot be reached. */
#include <stdlib.h>

#include "base/clock.h"
#include "transport/ofi/ofi.h"

/* A stopped peer is as silent as one that the fabric does not reach: no error. */
#define SILENCE_NS (20 * NSEC_PER_SEC)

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

void zcoll_ofi_peer_fail(struct zcoll_ofi_peer *peer, int cause)
{
	struct zcoll_ofi_slot *slot, *next;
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
	list_for_each_safe(slot, next, &peer->backlog, link) {
		list_del(&slot->link);
		zcoll_ofi_slot_put(slot);
	}
	list_del(&peer->due_link);
	peer->ack_due = peer->ask_due = false;
	peer->sent = ((peer->sent >> ZCOLL_OFI_EPOCH_SHIFT) + 1)
		     << ZCOLL_OFI_EPOCH_SHIFT;
	peer->acked = peer->sent;
	peer->hello_at = 0;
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
	bool gone;

	zcoll_lock(&zcoll_net.lock);
	gone = is_gone(peer, &since) && now > since + ZCOLL_SKEW_NS;
	if (gone)
		peer->losses = peer->control->losses;
	else if (peer->hello_at && now > peer->hello_at + SILENCE_NS)
		zcoll_notice(
			"a rank on %s does not answer over provider %s of libfabric; if that does not reach it, leave ofi out of ZCOLL_PATHS",
			peer->control->host,
			zcoll_ofi.info->fabric_attr->prov_name);
	zcoll_unlock(&zcoll_net.lock);
	if (gone) {
		store_release(&peer->attachment.flags, 0);
		zcoll_ofi_peer_fail(peer, ECONNRESET);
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
		if (peer->asked == peer->sent)
			continue;
		peer->asked = peer->sent;
		peer->ask_due = true;
		zcoll_ofi_set_due(peer);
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
