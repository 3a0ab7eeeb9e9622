/* SPDX-License-Identifier: MIT */
/*
 * What goes over an RDMA connection, whichever driver is at either end. Of two
 * processes, the one with the lower id calls, with a struct zcoll_hello.
 *
 * Each side keeps ZCOLL_NR_SLOTS receives posted, and empties them at once,
 * whether or not a communicator wants what came. A message spends a credit, and
 * hands back those for the receives that have been posted again. The last
 * credit is kept for ZCOLL_MESSAGE_CREDIT, so that neither side can be stuck.
 *
 * A loan lets the other side read a buffer. The lender has a guard word for
 * each, which holds the loan's serial number for as long as the buffer is
 * intact. The reader reads it after the data. A loan ends with the link's reply
 * to its offer, or with RECALL and RELEASE. Its keys stay valid until then,
 * since a refused read would end the connection for all communicators.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_WIRE_H
#define ZCOLL_TRANSPORT_RDMA_WIRE_H

#include "transport/net/wire.h"

#define ZCOLL_RDMA_VERSION 1
#define ZCOLL_NR_SLOTS 16
#define ZCOLL_SLOT_PAYLOAD (8 * KIB)
#define ZCOLL_SLOT_BYTES (ZCOLL_SLOT_PAYLOAD + 2 * CACHE_LINE)
#define ZCOLL_NR_LOANS 128
#define ZCOLL_MAX_SPANS 500

enum zcoll_message_kind {
	ZCOLL_MESSAGE_GREETING, /* the caller's first, and the answer to it */
	ZCOLL_MESSAGE_CREDIT,
	ZCOLL_MESSAGE_FRAME, /* a packet's frame, its payload, and any spans */
	ZCOLL_MESSAGE_RECALL,
	ZCOLL_MESSAGE_RELEASE, /* no read of the loan is in flight, or will be */
};

/**
 * struct zcoll_rdma_message - the start of each
 * @kind: see &enum zcoll_message_kind
 * @credits: that it hands back
 * @loan: which of the lender's guard words
 * @nr_spans: if not 0, the frame comes with a loan of these
 * @serial: of that loan; never 0
 */
struct zcoll_rdma_message {
	uint16_t kind;
	uint16_t credits;
	uint16_t loan;
	uint16_t nr_spans;
	uint64_t serial;
};

/* Bytes that the other side can read with one key. */
struct zcoll_rdma_span {
	uint64_t address;
	uint32_t key;
	uint32_t len;
};

/* @attempt counts the caller's calls on this @rail, from 1. */
struct zcoll_rdma_greeting {
	uint32_t version;
	uint32_t rail;
	uint64_t attempt;
	struct zcoll_rdma_span guards;
};

enum zcoll_advice_kind {
	ZCOLL_ADVICE_CALL, /* to the side that calls: please do */
	ZCOLL_ADVICE_ENDED,
	ZCOLL_ADVICE_REFUSED, /* it has ended, and another would fare no better */
};

/* Goes by TCP, in place of a packet's head. @cause is an errno. */
struct zcoll_advice {
	uint32_t kind;
	uint32_t rail;
	uint64_t attempt;
	uint64_t cause;
};

#endif /* ZCOLL_TRANSPORT_RDMA_WIRE_H */
