/* SPDX-License-Identifier: MIT */
/*
 * A virtual connection (VC) is one communicator's use of the RDMA connection to
 * a rank on a rail. If the connection ends, packets may have been lost. All its
 * VCs then fail permanently and tell their net contexts; later VCs get a new
 * connection.
 *
 * Calls on one VC must not overlap. After -EAGAIN, the process is woken when it
 * is worth trying again. No error has a message.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_VC_H
#define ZCOLL_TRANSPORT_RDMA_VC_H

#include "transport/net/context.h"
#include "transport/rdma/wire.h"

struct zcoll_route;
struct zcoll_lien;

/* @port is that of the rank's listener. Returns NULL without memory. */
struct zcoll_route *zcoll_route_open(struct zcoll_net_context *net_context,
				     int rank, int rail, uint16_t port,
				     bool may_fall_back);

/* The VC must have been cancelled, and its exports released. */
void zcoll_route_close(struct zcoll_route *vc);

/* Begins to connect, if that is needed. */
void zcoll_route_connect(struct zcoll_route *vc);

/* Returns whether no connection could be made. The VC then never sends anything. */
bool zcoll_route_fell_back(const struct zcoll_route *vc);

/* The name by which a receiver knows an export. */
struct zcoll_claim {
	uint64_t serial;
	uint32_t rndv_id;
};

/*
 * As zcoll_net_context_send(), for a packet. @handle is NULL, or an export to
 * send with it.
 */
int zcoll_route_send(struct zcoll_route *vc, struct zcoll_frame *frame,
		     const struct zcoll_buf *buf, size_t offset,
		     const struct zcoll_claim *handle);

/* Starts what has been sent, which may wait for this call. */
void zcoll_route_flush(struct zcoll_route *vc);

/*
 * Makes @buf readable by the peer. @export is NULL at first, and is kept for the
 * next call after -EAGAIN. After another error there is no export, and @buf
 * should be streamed.
 */
int zcoll_route_lend(struct zcoll_route *vc, const struct zcoll_buf *buf,
		     struct zcoll_lien **export, struct zcoll_claim *handle);

/*
 * Ends an export, once the receiver has replied or the VC is cancelled. The
 * receiver trusts no later read.
 */
void zcoll_route_reclaim(struct zcoll_route *vc, struct zcoll_lien *export);

/**
 * struct zcoll_rndv_request - a request to read the peer's export
 * @handle: as it came from the network, unchecked
 * @len: the export's length, also unchecked
 * @buf: the destination; NULL to be handed the bytes in chunks
 * @unit: a chunk's length is a multiple of this
 */
struct zcoll_wish {
	struct zcoll_claim handle;
	size_t len;
	const struct zcoll_buf *buf;
	size_t unit;
};

/*
 * Returns how many more bytes have arrived that were read while the export was
 * valid. With no buffer they are at @chunk, until the next call on @vc. -ENOMEM,
 * with nothing read, asks for a stream instead. After -ESTALE no export can be
 * read.
 */
ssize_t zcoll_route_fetch(struct zcoll_route *vc,
			  const struct zcoll_wish *request, const void **chunk);

/* Must follow the call that brought an export's last bytes. */
void zcoll_route_fetched(struct zcoll_route *vc);

/*
 * Returns our number for the connection, or -1 unless it is open. Sets @reading
 * to the length of the oldest read that has not been handed over, if there is
 * one.
 */
int zcoll_route_describe(const struct zcoll_route *vc, size_t *reading);

/*
 * Stops reading, and returns whether the device has stopped writing to the
 * buffer. If not, call it again after each wakeup, and periodically without one.
 */
bool zcoll_route_withdraw(struct zcoll_route *vc);

#endif /* ZCOLL_TRANSPORT_RDMA_VC_H */
