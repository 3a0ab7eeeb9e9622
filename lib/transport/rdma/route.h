/* SPDX-License-Identifier: MIT */
/*
 * A route is one communicator's use of the connection to a rank on a rail. If
 * the connection ends, packets may have been lost: all its routes are severed
 * for good, which their docks are told, and later ones get a new connection.
 *
 * One call at a time on each. -EAGAIN is "not now", and our bell will ring.
 * No error has a message.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_ROUTE_H
#define ZCOLL_TRANSPORT_RDMA_ROUTE_H

#include "transport/net/context.h"
#include "transport/rdma/wire.h"

struct zcoll_route;
struct zcoll_lien;

/* @port is the rank's. NULL if there is no memory. */
struct zcoll_route *zcoll_route_open(struct zcoll_net_context *net_context,
				     int rank, int rail, uint16_t port,
				     bool may_fall_back);

/* It must have been withdrawn, and its liens ended. */
void zcoll_route_close(struct zcoll_route *route);

/* Begins to connect, if that is needed. */
void zcoll_route_connect(struct zcoll_route *route);

/* No connection could be made, so it has sent nothing, and never will. */
bool zcoll_route_fell_back(const struct zcoll_route *route);

/* How a reader names a loan. */
struct zcoll_claim {
	uint64_t serial;
	uint32_t loan;
};

/* As zcoll_net_context_send(), for a packet. The loan of @claim, if any, goes along. */
int zcoll_route_send(struct zcoll_route *route, struct zcoll_frame *frame,
		     const struct zcoll_buf *buf, size_t offset,
		     const struct zcoll_claim *claim);

/* What has been sent may wait for this. */
void zcoll_route_flush(struct zcoll_route *route);

/*
 * Makes @buf readable. @lien is NULL at first, and is kept for the next call
 * after -EAGAIN. After another error there is none, and @buf should be streamed.
 */
int zcoll_route_lend(struct zcoll_route *route, const struct zcoll_buf *buf,
		     struct zcoll_lien **lien, struct zcoll_claim *claim);

/* The reader has replied, or the route is withdrawn. No later read is trusted. */
void zcoll_route_reclaim(struct zcoll_route *route, struct zcoll_lien *lien);

/**
 * struct zcoll_wish - a loan that is to be read
 * @claim: from the network
 * @len: likewise
 * @buf: where it belongs; NULL to be handed it in chunks
 * @unit: a chunk is a multiple of this
 */
struct zcoll_wish {
	struct zcoll_claim claim;
	size_t len;
	const struct zcoll_buf *buf;
	size_t unit;
};

/*
 * Returns how many more bytes have come, and were read while the loan stood.
 * With no buffer they are at @chunk, until the next call on @route. -ENOMEM, with
 * nothing read, asks for a stream instead. After -ESTALE no loan can be read.
 */
ssize_t zcoll_route_fetch(struct zcoll_route *route,
			  const struct zcoll_wish *wish, const void **chunk);

/* Follows the call that brought a loan's last bytes. */
void zcoll_route_fetched(struct zcoll_route *route);

/*
 * Our number for the connection, or -1 unless it is open. Sets @reading to the
 * bytes of the oldest read that has yet to be fetched, if there is one.
 */
int zcoll_route_describe(const struct zcoll_route *route, size_t *reading);

/*
 * Stops fetching, and returns whether nothing writes to the buffer any more. If
 * not, call it again when our bell rings, and now and then without that.
 */
bool zcoll_route_withdraw(struct zcoll_route *route);

#endif /* ZCOLL_TRANSPORT_RDMA_ROUTE_H */
