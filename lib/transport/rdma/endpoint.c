// SPDX-License-Identifier: MIT
/*
 * The RDMA transport's table and endpoints. An endpoint sends, exposes and gets
 * through a virtual connection (VC). Its incoming packets are queued at the net
 * context.
 */
#include <stdlib.h>

#include "base/error.h"
#include "transport/net_endpoint.h"
#include "transport/rdma/domain.h"
#include "transport/rdma/probe.h"
#include "transport/rdma/vc.h"

/* The path in the ref of an exposed buffer, whichever providers the ends use. */
#define REF_EXPOSED ZCOLL_PATH_RDMA

/**
 * struct rdma_ep - an endpoint of the RDMA transport
 * @net: the receiving side
 * @vc: this communicator's use of the connection to the peer
 * @reader: the receive that any read in flight is for
 * @staged: counts the payload that arrives in packets, and so is copied
 */
struct rdma_ep {
	struct zcoll_net_ep net;
	struct zcoll_rdma_vc *vc;
	struct zcoll_transfer *reader;
	uint64_t *staged;
};

extern const struct zcoll_transport zcoll_rdma_transport;

/* Our address is the port that we listen at on every rail. */
static uint16_t port_of(const struct zcoll_record *record)
{
	uint16_t port;

	memcpy(&port, zcoll_transport_addr(&zcoll_rdma_transport, record),
	       sizeof(port));
	return port;
}

static struct rdma_ep *rdma_of(struct zcoll_ep *ep)
{
	return container_of(ep, struct rdma_ep, net.ep);
}

/* Begins to connect on first use. Returns 0 or ZCOLL_EP_UNREACHABLE. */
static int rdma_ep_connect(struct zcoll_ep *ep)
{
	struct rdma_ep *rdma = rdma_of(ep);

	if (!rdma->net.connecting)
		zcoll_rdma_vc_connect(rdma->vc);
	rdma->net.connecting = true;
	if (unlikely(zcoll_rdma_vc_fell_back(rdma->vc)))
		return ZCOLL_EP_UNREACHABLE;
	return 0;
}

static struct zcoll_rndv_handle handle_of(const struct zcoll_ref *ref)
{
	return (struct zcoll_rndv_handle){ ref->where, ref->index };
}

static int rdma_send(struct zcoll_ep *ep, const struct zcoll_packet *packet,
		     const struct zcoll_buf *buf, size_t offset)
{
	struct rdma_ep *rdma = rdma_of(ep);
	struct zcoll_frame frame = zcoll_net_ep_frame(ep, packet);
	struct zcoll_rts rts = { 0 };
	struct zcoll_rndv_handle handle;
	int err = rdma_ep_connect(ep);

	if (err)
		return err;
	if (packet->kind == ZCOLL_PACKET_RTS)
		zcoll_buf_read(buf, offset, &rts, sizeof(rts));
	handle = handle_of(&rts.ref);
	err = zcoll_rdma_vc_send(rdma->vc, &frame, buf, offset,
				 rts.ref.path == REF_EXPOSED ? &handle : NULL);
	if (!err)
		rdma->net.credit_sent = ep->freed;
	return err;
}

static int rdma_peek(struct zcoll_ep *ep, const struct zcoll_packet **packet,
		     const void **payload)
{
	return rdma_ep_connect(ep) ?: zcoll_net_ep_peek(ep, packet, payload);
}

static void rdma_pop(struct zcoll_ep *ep)
{
	struct rdma_ep *rdma = rdma_of(ep);
	const struct zcoll_packet *packet = &rdma->net.packet;

	if (packet->kind != ZCOLL_PACKET_RTS)
		*rdma->staged += packet->bytes;
	zcoll_net_ep_pop(ep);
}

static void rdma_flush(struct zcoll_ep *ep)
{
	struct rdma_ep *rdma = rdma_of(ep);
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_CREDIT,
				     .word = ep->freed };
	const struct zcoll_buf nothing = { 0 };

	/* A sender that lacks credit sends an RTS, and our reply then brings it. */
	if (zcoll_net_ep_owes_credit(ep) &&
	    !zcoll_rdma_vc_send(rdma->vc, &frame, &nothing, 0, NULL))
		rdma->net.credit_sent = ep->freed;
	zcoll_rdma_flush();
}

static void rdma_expose(struct zcoll_ep *ep, struct zcoll_transfer *send)
{
	struct zcoll_rndv_export *rndv = send->rndv;
	struct zcoll_rndv_handle handle;
	int err;

	if (rdma_ep_connect(ep))
		return;
	err = zcoll_rdma_vc_expose(rdma_of(ep)->vc, &send->buf, &rndv, &handle);
	send->rndv = rndv;
	if (!err)
		send->ref = (struct zcoll_ref){ handle.serial, handle.rndv_id,
						REF_EXPOSED };
	else if (err == -EAGAIN)
		send->ref.path = ZCOLL_REF_NONE;
}

static void rdma_release(struct zcoll_ep *ep, struct zcoll_transfer *send)
{
	zcoll_rdma_vc_release(rdma_of(ep)->vc, send->rndv);
	send->rndv = NULL;
}

static enum zcoll_get_result rdma_get(struct zcoll_ep *ep,
				      struct zcoll_transfer *receive,
				      zcoll_copy_fn stream)
{
	struct zcoll_rdma_vc *vc = rdma_of(ep)->vc;
	const struct zcoll_rndv_request get = {
		.handle = handle_of(&receive->ref),
		.len = receive->len,
		.buf = receive->sink ? NULL : &receive->buf,
		.unit = zcoll_type_size(receive->type),
	};
	const void *chunk = NULL;
	ssize_t len;

	if (receive->ref.path != REF_EXPOSED)
		return ZCOLL_GET_UNABLE;
	len = zcoll_rdma_vc_get(vc, &get, &chunk);
	if (len != -ESTALE)
		rdma_of(ep)->reader = receive;
	if (len == -EAGAIN)
		return ZCOLL_GET_PENDING;
	if (len < 0)
		return len == -ENOMEM ? ZCOLL_GET_UNABLE : ZCOLL_GET_LOST;
	if (chunk)
		zcoll_transfer_fill(receive, chunk, len, stream);
	else
		receive->moved += len;
	ep->bytes[ep->path] += len;
	if (receive->moved == receive->len)
		zcoll_rdma_vc_get_done(vc);
	return ZCOLL_GET_MOVED;
}

/* The peer's gets are stopped by rdma_release(), which follows for each send. */
static struct zcoll_transfer *rdma_cancel(struct zcoll_ep *ep)
{
	struct rdma_ep *rdma = rdma_of(ep);

	return zcoll_rdma_vc_cancel(rdma->vc) ? NULL : rdma->reader;
}

static int rdma_ep_create(const struct zcoll_ep_params *params,
			  struct zcoll_ep **ep)
{
	const struct zcoll_transport_setup *setup = params->setup;
	struct rdma_ep *rdma = calloc(1, sizeof(*rdma));

	if (!rdma)
		return zcoll_no_memory();
	rdma->vc = zcoll_rdma_vc_open(
		setup->net_context, params->rank, params->rail,
		port_of(zcoll_av_record(setup->av, params->rank)),
		params->has_fallback);
	if (!rdma->vc) {
		free(rdma);
		return zcoll_no_memory();
	}
	zcoll_net_ep_init(&rdma->net, params, zcoll_rdma_domain_path(),
			  ZCOLL_SLOT_PAYLOAD);
	rdma->staged = setup->staged;
	*ep = &rdma->net.ep;
	return 0;
}

static void rdma_ep_destroy(struct zcoll_ep *ep)
{
	zcoll_rdma_vc_close(rdma_of(ep)->vc);
	free(rdma_of(ep));
}

static struct zcoll_ep_info rdma_describe(struct zcoll_ep *ep)
{
	struct rdma_ep *rdma = rdma_of(ep);
	struct zcoll_ep_info info = { .rail = rdma->net.rail };

	info.number = zcoll_rdma_vc_describe(rdma->vc, &info.reading);
	return info;
}

static int rdma_open(unsigned int listed, struct zcoll_record *record,
		     void *addr)
{
	uint16_t port;
	int err = zcoll_rdma_domain_open(listed, &port);

	memcpy(addr, &port, sizeof(port));
	record->net_addr.uses_rdma_ports |= !!port;
	return err;
}

static bool rdma_enabled(const struct zcoll_record *record)
{
	return port_of(record);
}

const struct zcoll_transport zcoll_rdma_transport = {
	.name = "RDMA",
	.paths = BIT(ZCOLL_PATH_RDMA) | BIT(ZCOLL_PATH_VERBS),
	.addr_bytes = sizeof(uint16_t),
	.subscribes = true,

	.probe = zcoll_rdma_probe_path,
	.check = zcoll_rdma_domain_check,
	.open = rdma_open,
	.enabled = rdma_enabled,

	.mem_register = zcoll_rdma_domain_pin,
	.mem_deregister = zcoll_rdma_domain_unpin,

	.ep_create = rdma_ep_create,
	.ep_destroy = rdma_ep_destroy,
	.prepare = rdma_ep_connect,
	.connect = rdma_ep_connect,
	.describe = rdma_describe,

	.send = rdma_send,
	.peek = rdma_peek,
	.pop = rdma_pop,
	.flush = rdma_flush,
	.credit = zcoll_net_ep_credit,

	.expose = rdma_expose,
	.release = rdma_release,
	.get = rdma_get,
	.cancel = rdma_cancel,
};
