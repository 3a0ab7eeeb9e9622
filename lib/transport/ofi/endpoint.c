// SPDX-License-Identifier: MIT
/* The table and the endpoints of path ofi. Their packets are queued at the net context. */
#include <stdlib.h>

#include "boot/rails/fabric.h"
#include "transport/ofi/ofi.h"

extern const struct zcoll_transport zcoll_ofi_transport;

static struct zcoll_ofi_addr addr_of(const struct zcoll_record *record)
{
	struct zcoll_ofi_addr addr;

	memcpy(&addr, zcoll_transport_addr(&zcoll_ofi_transport, record),
	       sizeof(addr));
	return addr;
}

static struct zcoll_ofi_ep *ofi_of(struct zcoll_ep *ep)
{
	return container_of(ep, struct zcoll_ofi_ep, net.ep);
}

/* Both ranks see that their providers differ, so both fall back. */
static int mismatch(const struct zcoll_ofi_ep *ofi)
{
	if (ofi->has_fallback)
		return ZCOLL_EP_UNREACHABLE;
	return zcoll_error(
		-EOPNOTSUPP,
		"rank %d has another provider of libfabric than %s, or another kind of address; FI_PROVIDER chooses one",
		ofi->net.rank, zcoll_ofi.info->fabric_attr->prov_name);
}

static int ofi_connect(struct zcoll_ep *ep)
{
	struct zcoll_ofi_ep *ofi = ofi_of(ep);

	if (!ofi->peer)
		return mismatch(ofi);
	zcoll_lock(&zcoll_ofi_lock);
	zcoll_ofi_connect(ofi);
	zcoll_unlock(&zcoll_ofi_lock);
	return 0;
}

/* A provider that has connections still makes those of these ports on first use. */
static int ofi_prepare(struct zcoll_ep *ep)
{
	if (ofi_of(ep)->peer) {
		zcoll_lock(&zcoll_ofi_lock);
		zcoll_ofi_port_need(&zcoll_ofi.source);
		zcoll_ofi_port_need(&zcoll_ofi.reader);
		zcoll_unlock(&zcoll_ofi_lock);
	}
	return ofi_connect(ep);
}

static int ofi_send(struct zcoll_ep *ep, const struct zcoll_packet *packet,
		    const struct zcoll_buf *buf, size_t offset)
{
	struct zcoll_ofi_ep *ofi = ofi_of(ep);
	bool exports = packet->kind == ZCOLL_PACKET_RTS && ofi->exposed;
	struct zcoll_packet longer;
	struct zcoll_buf payload;
	int err;

	if (unlikely(!ofi->peer))
		return mismatch(ofi);
	if (exports) {
		struct zcoll_rts rts;

		zcoll_buf_read(buf, offset, &rts, sizeof(rts));
		payload = zcoll_ofi_export_payload(ofi, &rts);
		longer = *packet;
		longer.bytes = payload.len;
	}
	zcoll_lock(&zcoll_ofi_lock);
	err = exports ? zcoll_ofi_send(ofi, &longer, &payload, 0) :
			zcoll_ofi_send(ofi, packet, buf, offset);
	zcoll_unlock(&zcoll_ofi_lock);
	if (exports && !err)
		ofi->exposed = NULL;
	return err;
}

/* The p2p layer sees only its own part of an RTS. */
static int ofi_peek(struct zcoll_ep *ep, const struct zcoll_packet **packet,
		    const void **payload)
{
	struct zcoll_ofi_ep *ofi = ofi_of(ep);
	struct zcoll_packet *head = &ofi->net.packet;
	int err = likely(ofi->peer) ? zcoll_net_ep_peek(ep, packet, payload) :
				      mismatch(ofi);

	if (!err && head->kind == ZCOLL_PACKET_RTS)
		head->bytes = min_size(head->bytes, sizeof(struct zcoll_rts));
	return err;
}

static void ofi_pop(struct zcoll_ep *ep)
{
	struct zcoll_ofi_ep *ofi = ofi_of(ep);
	struct zcoll_net_ep *net = &ofi->net;

	if (net->packet.kind == ZCOLL_PACKET_RTS) {
		const struct zcoll_rx_buffer *rx = zcoll_net_context_peek(
			net->net_context, net->rank, net->rail);

		zcoll_ofi_import(ofi, rx->payload, rx->frame.bytes);
	} else {
		*ofi->staged += net->packet.bytes;
	}
	zcoll_net_ep_pop(ep);
}

/* A sender that lacks credit sends an RTS, and our reply then brings it. */
static void ofi_flush(struct zcoll_ep *ep)
{
	struct zcoll_ofi_ep *ofi = ofi_of(ep);

	if (!zcoll_net_ep_owes_credit(ep) || !ofi->peer)
		return;
	zcoll_lock(&zcoll_ofi_lock);
	zcoll_ofi_send(ofi, NULL, NULL, 0);
	zcoll_unlock(&zcoll_ofi_lock);
}

static void ofi_expose(struct zcoll_ep *ep, struct zcoll_transfer *send)
{
	if (ofi_of(ep)->peer)
		zcoll_ofi_expose(ofi_of(ep), send);
}

static void ofi_release(struct zcoll_ep *ep, struct zcoll_transfer *send)
{
	zcoll_ofi_release(ofi_of(ep), send);
}

static enum zcoll_get_result ofi_get(struct zcoll_ep *ep,
				     struct zcoll_transfer *receive,
				     zcoll_copy_fn stream)
{
	return zcoll_ofi_get(ofi_of(ep), receive, stream);
}

/* The peer's gets are stopped by ofi_release(), which follows for each send. */
static struct zcoll_transfer *ofi_cancel(struct zcoll_ep *ep)
{
	ofi_of(ep)->cancelled = true;
	zcoll_ofi_get_cancel(ofi_of(ep));
	return NULL;
}

static bool attach(struct zcoll_ofi_ep *ofi, const struct zcoll_record *record)
{
	const struct zcoll_net_ep *net = &ofi->net;
	const struct zcoll_net_conn *conn =
		zcoll_net_context_conn(net->net_context, net->rank, net->rail);
	struct zcoll_ofi_peer *peer = zcoll_ofi_peer_get(conn->id, conn->tag);
	const struct zcoll_ofi_addr addr = addr_of(record);
	struct zcoll_net_conn *control;

	if (!peer)
		return false;
	if (peer->address == FI_ADDR_NOTAVAIL)
		peer->address =
			zcoll_ofi_port_insert(zcoll_ofi.messages, addr.bytes);
	peer->key = record->net_addr.key[0];
	zcoll_lock(&zcoll_net.lock);
	control = zcoll_net_context_control(net->net_context, net->rank);
	if (control != peer->control || control->state != ZCOLL_NET_CONN_CLOSED)
		peer->losses = control->losses;
	peer->control = control;
	zcoll_unlock(&zcoll_net.lock);
	list_add_tail(&peer->eps, &ofi->link);
	ofi->peer = peer;
	return true;
}

static int ofi_ep_create(const struct zcoll_ep_params *params,
			 struct zcoll_ep **ep)
{
	const struct zcoll_transport_setup *setup = params->setup;
	const struct zcoll_record *theirs =
		zcoll_av_record(setup->av, params->rank);
	struct zcoll_ofi_ep *ofi = calloc(1, sizeof(*ofi));
	bool attached;

	if (!ofi)
		return zcoll_no_memory();
	zcoll_net_ep_init(&ofi->net, params, ZCOLL_PATH_OFI,
			  zcoll_ofi_max_payload());
	list_init(&ofi->link);
	list_init(&ofi->imports);
	ofi->has_fallback = params->has_fallback;
	ofi->staged = setup->staged;
	*ep = &ofi->net.ep;
	if (addr_of(theirs).provider !=
	    addr_of(zcoll_av_record(setup->av, setup->rank)).provider)
		return 0;
	zcoll_lock(&zcoll_ofi_lock);
	attached = attach(ofi, theirs);
	zcoll_unlock(&zcoll_ofi_lock);
	if (attached)
		return 0;
	free(ofi);
	return zcoll_no_memory();
}

static void ofi_ep_destroy(struct zcoll_ep *ep)
{
	struct zcoll_ofi_ep *ofi = ofi_of(ep);

	zcoll_ofi_get_cancel(ofi);
	zcoll_lock(&zcoll_ofi_lock);
	list_del(&ofi->link);
	zcoll_unlock(&zcoll_ofi_lock);
	free(ofi);
}

/* There is no connection to number, so the peer's rank stands for one. */
static struct zcoll_ep_info ofi_describe(struct zcoll_ep *ep)
{
	struct zcoll_ofi_ep *ofi = ofi_of(ep);

	return (struct zcoll_ep_info){ .rail = ofi->net.rail,
				       .number = ofi->net.rank,
				       .reading = zcoll_ofi_get_reading(ofi) };
}

static bool ofi_mem_register(struct zcoll_registration *hold, const void *ptr,
			     size_t len)
{
	bool held;

	zcoll_lock(&zcoll_ofi_lock);
	held = len && zcoll_ofi.offloaded &&
	       zcoll_mr_hold(zcoll_ofi.mr_cache, hold, ptr, len);
	zcoll_unlock(&zcoll_ofi_lock);
	return held;
}

static void ofi_mem_deregister(struct zcoll_registration *hold)
{
	zcoll_lock(&zcoll_ofi_lock);
	zcoll_mr_release(zcoll_ofi.mr_cache, hold);
	zcoll_unlock(&zcoll_ofi_lock);
}

/*
 * Unless it is listed, libfabric is loaded only for a fabric that needs it. There is
 * no check operation, since a job on one node is to load nothing.
 */
static int ofi_open(unsigned int listed, struct zcoll_record *record,
		    void *where)
{
	struct zcoll_ofi_addr addr = { 0 };
	int err;

	if (listed ? !(listed & BIT(ZCOLL_PATH_OFI)) :
		     record->net_addr.uses_rdma_ports ||
			     !zcoll_has_fabric_device())
		return 0;
	err = zcoll_ofi_open(!listed, &addr);
	memcpy(where, &addr, sizeof(addr));
	if (err && listed)
		return zcoll_error(
			-EOPNOTSUPP,
			"ZCOLL_PATHS lists ofi, which cannot be used: %s",
			zcoll_last_error());
	if (err)
		zcoll_notice("using TCP, since path ofi cannot be used: %s",
			     zcoll_last_error());
	return 0;
}

static bool ofi_enabled(const struct zcoll_record *record)
{
	return addr_of(record).provider;
}

const struct zcoll_transport zcoll_ofi_transport = {
	.name = "ofi",
	.paths = BIT(ZCOLL_PATH_OFI),
	.addr_bytes = sizeof(struct zcoll_ofi_addr),

	.probe = zcoll_ofi_probe,
	.open = ofi_open,
	.enabled = ofi_enabled,

	.mem_register = ofi_mem_register,
	.mem_deregister = ofi_mem_deregister,

	.ep_create = ofi_ep_create,
	.ep_destroy = ofi_ep_destroy,
	.prepare = ofi_prepare,
	.connect = ofi_connect,
	.describe = ofi_describe,

	.send = ofi_send,
	.peek = ofi_peek,
	.pop = ofi_pop,
	.flush = ofi_flush,
	.credit = zcoll_net_ep_credit,

	.expose = ofi_expose,
	.release = ofi_release,
	.get = ofi_get,
	.cancel = ofi_cancel,
};
