// SPDX-License-Identifier: MIT
/*
 * Packets arrive at the dock whichever way they came, so this is a TCP link that
 * sends by a route instead, and can lend and fetch.
 */
#include <errno.h>
#include <stdlib.h>

#include "transport/rdma/endpoint.h"
#include "transport/tcp/endpoint.h"
#include "transport/rdma/domain.h"
#include "transport/rdma/route.h"

/* The one path on the wire, whichever drivers the two ends have. */
#define REF_LOAN ZCOLL_PATH_RDMA

/* @reader is the receive that any read in flight is for. */
struct rdma_link {
	struct zcoll_tcp_link tcp;
	struct zcoll_route *route;
	struct zcoll_transfer *reader;
	bool connecting;
	uint64_t *staged;
};

static struct rdma_link *rdma_of(struct zcoll_link *link)
{
	return container_of(link, struct rdma_link, tcp.link);
}

/* Connects on first use. Returns whether packets go by the route. */
static bool is_routed(struct rdma_link *rdma)
{
	if (!rdma->connecting)
		zcoll_route_connect(rdma->route);
	rdma->connecting = true;
	if (likely(!zcoll_route_fell_back(rdma->route)))
		return true;
	if (rdma->tcp.link.path != ZCOLL_PATH_TCP) {
		rdma->tcp.link.path = ZCOLL_PATH_TCP;
		rdma->tcp.link.max_payload = ZCOLL_MAX_FRAME_BYTES;
		zcoll_net_context_connect(rdma->tcp.net_context, rdma->tcp.rank,
					  rdma->tcp.rail);
	}
	return false;
}

static struct zcoll_claim claim_of(const struct zcoll_ref *ref)
{
	return (struct zcoll_claim){ ref->where, ref->index };
}

static int rdma_put(struct zcoll_link *link, const struct zcoll_packet *packet,
		    const struct zcoll_buf *buf, size_t offset)
{
	struct rdma_link *rdma = rdma_of(link);
	struct zcoll_frame frame = zcoll_tcp_frame(link, packet);
	struct zcoll_tender tender = { 0 };
	struct zcoll_claim claim;
	int err;

	if (!is_routed(rdma))
		return zcoll_tcp_put(link, packet, buf, offset);
	if (packet->kind == ZCOLL_PACKET_OFFER)
		zcoll_buf_read(buf, offset, &tender, sizeof(tender));
	claim = claim_of(&tender.ref);
	err = zcoll_route_send(rdma->route, &frame, buf, offset,
			       tender.ref.path == REF_LOAN ? &claim : NULL);
	if (!err)
		rdma->tcp.told = link->freed;
	return err;
}

static int rdma_peek(struct zcoll_link *link,
		     const struct zcoll_packet **packet, const void **payload)
{
	is_routed(rdma_of(link));
	return zcoll_tcp_peek(link, packet, payload);
}

static void rdma_pop(struct zcoll_link *link)
{
	struct rdma_link *rdma = rdma_of(link);
	const struct zcoll_packet *packet = &rdma->tcp.packet;

	if (link->path != ZCOLL_PATH_TCP && packet->kind != ZCOLL_PACKET_OFFER)
		*rdma->staged += packet->bytes;
	zcoll_tcp_pop(link);
}

static void rdma_flush(struct zcoll_link *link)
{
	zcoll_route_flush(rdma_of(link)->route);
	zcoll_tcp_flush(link);
}

static void rdma_lend(struct zcoll_link *link, struct zcoll_transfer *send)
{
	struct rdma_link *rdma = rdma_of(link);
	struct zcoll_lien *lien = (struct zcoll_lien *)send->loan;
	struct zcoll_claim claim;
	int err;

	if (!is_routed(rdma))
		return;
	err = zcoll_route_lend(rdma->route, &send->buf, &lien, &claim);
	send->loan = (struct zcoll_loan *)lien;
	if (!err)
		send->ref = (struct zcoll_ref){ claim.serial, claim.loan,
						REF_LOAN };
	else if (err == -EAGAIN)
		send->ref.path = ZCOLL_REF_NONE;
}

static void rdma_reclaim(struct zcoll_link *link, struct zcoll_transfer *send)
{
	zcoll_route_reclaim(rdma_of(link)->route,
			    (struct zcoll_lien *)send->loan);
	send->loan = NULL;
}

static enum zcoll_fetch_result rdma_fetch(struct zcoll_link *link,
					  struct zcoll_transfer *receive,
					  zcoll_copy_fn stream)
{
	struct zcoll_route *route = rdma_of(link)->route;
	const struct zcoll_wish wish = {
		.claim = claim_of(&receive->ref),
		.len = receive->len,
		.buf = receive->sink ? NULL : &receive->buf,
		.unit = zcoll_type_size(receive->type),
	};
	const void *chunk = NULL;
	ssize_t len;

	if (receive->ref.path != REF_LOAN)
		return ZCOLL_FETCH_UNABLE;
	len = zcoll_route_fetch(route, &wish, &chunk);
	if (len != -ESTALE)
		rdma_of(link)->reader = receive;
	if (len == -EAGAIN)
		return ZCOLL_FETCH_PENDING;
	if (len < 0)
		return len == -ENOMEM ? ZCOLL_FETCH_UNABLE : ZCOLL_FETCH_LOST;
	if (chunk)
		zcoll_transfer_fill(receive, chunk, len, stream);
	else
		receive->moved += len;
	link->bytes[link->path] += len;
	if (receive->moved == receive->len)
		zcoll_route_fetched(route);
	return ZCOLL_FETCH_MOVED;
}

/* Each loan is withdrawn as it is reclaimed, which follows. */
static struct zcoll_transfer *rdma_withdraw(struct zcoll_link *link)
{
	struct rdma_link *rdma = rdma_of(link);

	return zcoll_route_withdraw(rdma->route) ? NULL : rdma->reader;
}

static int rdma_prepare(struct zcoll_link *link)
{
	is_routed(rdma_of(link));
	return 0;
}

static struct zcoll_conduit rdma_conduit(struct zcoll_link *link)
{
	struct rdma_link *rdma = rdma_of(link);
	struct zcoll_conduit conduit = { .rail = rdma->tcp.rail };

	if (link->path == ZCOLL_PATH_TCP)
		return zcoll_tcp_conduit(link);
	conduit.number = zcoll_route_describe(rdma->route, &conduit.reading);
	return conduit;
}

static void rdma_destroy(struct zcoll_link *link)
{
	zcoll_route_close(rdma_of(link)->route);
	free(rdma_of(link));
}

static const struct zcoll_link_ops rdma_ops = {
	.put = rdma_put,
	.peek = rdma_peek,
	.pop = rdma_pop,
	.flush = rdma_flush,
	.credit = zcoll_tcp_credit,
	.lend = rdma_lend,
	.reclaim = rdma_reclaim,
	.fetch = rdma_fetch,
	.withdraw = rdma_withdraw,
	.prepare = rdma_prepare,
	.connect = rdma_prepare,
	.conduit = rdma_conduit,
	.destroy = rdma_destroy,
};

struct zcoll_link *zcoll_rdma_link(const struct zcoll_p2p_setup *setup,
				   int rank, int rail, uint64_t *bytes,
				   uint64_t *staged)
{
	const struct zcoll_record *theirs = &setup->records[rank];
	struct rdma_link *rdma = calloc(1, sizeof(*rdma));

	if (!rdma)
		return NULL;
	rdma->route = zcoll_route_open(
		setup->net_context, rank, rail, theirs->net_addr.rdma_port,
		zcoll_allows_tcp(theirs) &&
			zcoll_allows_tcp(&setup->records[setup->rank]));
	if (!rdma->route) {
		free(rdma);
		return NULL;
	}
	zcoll_tcp_init(&rdma->tcp, setup->net_context, rank, rail, bytes);
	rdma->tcp.link.ops = &rdma_ops;
	rdma->tcp.link.max_payload = ZCOLL_SLOT_PAYLOAD;
	rdma->tcp.link.path = zcoll_fabric_path();
	rdma->staged = staged;
	return &rdma->tcp.link;
}
