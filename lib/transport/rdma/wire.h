/* SPDX-License-Identifier: MIT */
/*
 * The wire format over RDMA, which is the same for both providers. A
 * process connects with a struct zcoll_hello.
 *
 * Each side starts with ZCOLL_NR_SLOTS credits, and empties its receives at once,
 * whether or not a communicator wants what came. A message spends a credit, and
 * returns those for the messages that have been taken. The last credit is kept for
 * ZCOLL_MESSAGE_CREDIT, so that neither side can be stuck.
 *
 * A side may share its receives among connections. A credit then limits what one
 * peer takes of them, but promises none: the sender's device retries without end.
 *
 * In a rendezvous, the sender exports a buffer and the receiver reads it. The
 * sender has a guard word for each export, which holds the export's serial
 * number for as long as the buffer is intact. The receiver reads the guard after
 * the data. An export ends with the endpoint's reply to its RTS, or with RECALL
 * and RELEASE. Its keys stay valid until then, since a refused read would end
 * the connection for all communicators.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_WIRE_H
#define ZCOLL_TRANSPORT_RDMA_WIRE_H

#include "transport/net/wire.h"

#define ZCOLL_RDMA_VERSION 1
#define ZCOLL_NR_SLOTS 16
#define ZCOLL_SLOT_PAYLOAD (8 * KIB)
#define ZCOLL_SLOT_BYTES (ZCOLL_SLOT_PAYLOAD + 2 * CACHE_LINE)
#define ZCOLL_NR_EXPORTS 128
#define ZCOLL_MAX_SPANS 500

enum zcoll_message_kind {
	ZCOLL_MESSAGE_GREETING, /* the initiator's first, and the answer to it */
	ZCOLL_MESSAGE_CREDIT,
	ZCOLL_MESSAGE_FRAME, /* a frame, its payload, and any spans */
	ZCOLL_MESSAGE_RECALL,
	ZCOLL_MESSAGE_RELEASE, /* no read of the export is in flight, or will be */
};

/**
 * struct zcoll_rdma_message - the header of each message
 * @kind: an &enum zcoll_message_kind
 * @credits: how many it returns
 * @rndv_id: the index of an export, and of its guard word
 * @nr_spans: if not 0, the frame comes with an export of so many spans
 * @serial: the serial number of that export; never 0
 */
struct zcoll_rdma_message {
	uint16_t kind;
	uint16_t credits;
	uint16_t rndv_id;
	uint16_t nr_spans;
	uint64_t serial;
};

/* Bytes that the other side can read with one key. */
struct zcoll_rdma_span {
	uint64_t address;
	uint32_t key;
	uint32_t len;
};

/*
 * @tag names the rail: see &struct zcoll_net_conn. @attempt counts the connections
 * there, from 1.
 */
struct zcoll_rdma_greeting {
	uint32_t version;
	uint32_t tag;
	uint64_t attempt;
	struct zcoll_rdma_span guards;
};

enum zcoll_rdma_control_kind {
	ZCOLL_RDMA_CONTROL_ENDED,
	ZCOLL_RDMA_CONTROL_REFUSED, /* it has ended, and another would fare no better */
};

/* A control message. It goes by TCP, in frame.packet. @cause is an errno. */
struct zcoll_rdma_control {
	uint32_t kind;
	uint32_t tag;
	uint64_t attempt;
	uint64_t cause;
};

#endif /* ZCOLL_TRANSPORT_RDMA_WIRE_H */
