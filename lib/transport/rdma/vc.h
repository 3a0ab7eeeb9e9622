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

struct zcoll_rdma_vc;
struct zcoll_rndv_export;

/* @port is that of the rank's listener. Returns NULL without memory. */
struct zcoll_rdma_vc *zcoll_rdma_vc_open(struct zcoll_net_context *net_context,
					 int rank, int rail, uint16_t port,
					 bool may_fall_back);

/* The VC must have been cancelled, and its exports released. */
void zcoll_rdma_vc_close(struct zcoll_rdma_vc *vc);

/* Subscribes, and begins to connect if that is needed. */
void zcoll_rdma_vc_connect(struct zcoll_rdma_vc *vc);

/* Returns whether no connection could be made. The VC then never sends anything. */
bool zcoll_rdma_vc_fell_back(const struct zcoll_rdma_vc *vc);

/* The name by which a receiver knows an export. */
struct zcoll_rndv_handle {
	uint64_t serial;
	uint32_t rndv_id;
};

/*
 * As zcoll_net_context_send(), for a packet or a credit. @handle is NULL, or an export to
 * send with it.
 */
int zcoll_rdma_vc_send(struct zcoll_rdma_vc *vc, struct zcoll_frame *frame,
		       const struct zcoll_buf *buf, size_t offset,
		       const struct zcoll_rndv_handle *handle);

/* Starts what all VCs have sent, which may wait for this call. */
void zcoll_rdma_flush(void);

/*
 * Makes @buf readable by the peer. @export is NULL at first, and is kept for the
 * next call after -EAGAIN. After another error there is no export, and @buf
 * should be streamed.
 */
int zcoll_rdma_vc_expose(struct zcoll_rdma_vc *vc, const struct zcoll_buf *buf,
			 struct zcoll_rndv_export **export,
			 struct zcoll_rndv_handle *handle);

/*
 * Ends an export, once the receiver has replied or the VC is cancelled. The
 * receiver trusts no later read.
 */
void zcoll_rdma_vc_release(struct zcoll_rdma_vc *vc,
			   struct zcoll_rndv_export *export);

/**
 * struct zcoll_rndv_request - a request to read the peer's export
 * @handle: as it came from the network, unchecked
 * @len: the export's length, also unchecked
 * @buf: the destination; NULL to be handed the bytes in chunks
 * @unit: a chunk's length is a multiple of this
 */
struct zcoll_rndv_request {
	struct zcoll_rndv_handle handle;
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
ssize_t zcoll_rdma_vc_get(struct zcoll_rdma_vc *vc,
			  const struct zcoll_rndv_request *request,
			  const void **chunk);

/* Must follow the call that brought an export's last bytes. */
void zcoll_rdma_vc_get_done(struct zcoll_rdma_vc *vc);

/*
 * Returns our number for the connection, or -1 unless it is open. Sets @reading
 * to the length of the oldest read that has not been handed over, if there is
 * one.
 */
int zcoll_rdma_vc_describe(const struct zcoll_rdma_vc *vc, size_t *reading);

/*
 * Stops reading, and returns whether the device has stopped writing to the
 * buffer. If not, call it again after each wakeup, and periodically without one.
 */
bool zcoll_rdma_vc_cancel(struct zcoll_rdma_vc *vc);

#endif /* ZCOLL_TRANSPORT_RDMA_VC_H */
