/* SPDX-License-Identifier: MIT */
/* What path ofi sends. It is little-endian, like every supported machine. */
#ifndef ZCOLL_TRANSPORT_OFI_WIRE_H
#define ZCOLL_TRANSPORT_OFI_WIRE_H

#include "transport/endpoint.h"

#define ZCOLL_OFI_NAME_BYTES 48
#define ZCOLL_OFI_MAX_SPANS 64
#define ZCOLL_OFI_MAX_PAYLOAD (128 * KIB)
/* The most messages to one peer that it has not acknowledged. */
#define ZCOLL_OFI_WINDOW 64
/* A sequence number has its epoch above this many bits. */
#define ZCOLL_OFI_EPOCH_SHIFT 44

/* What fi_getname() gave. */
struct zcoll_ofi_name {
	uint64_t len;
	uint8_t bytes[ZCOLL_OFI_NAME_BYTES];
};

/* In a rank's record. Two ranks can talk if @provider is equal, and is not 0. */
struct zcoll_ofi_addr {
	uint32_t provider;
	uint32_t len;
	uint8_t bytes[ZCOLL_OFI_NAME_BYTES];
};

enum zcoll_ofi_kind {
	ZCOLL_OFI_HELLO, /* the first of an epoch */
	ZCOLL_OFI_FRAME, /* a struct zcoll_ofi_frame, and its first fragment */
	ZCOLL_OFI_FRAGMENT,
	ZCOLL_OFI_ACK, /* only the header; it uses up no sequence number */
	ZCOLL_OFI_ASK, /* the same; wants an ACK for all before @sequence */
};

/**
 * struct zcoll_ofi_header - begins every message
 * @key: shows that the sender has the receiver's record
 * @from: the id of the sending process
 * @sequence: providers complete receives in any order, and this restores it. An ACK
 *            has that of the latest ASK instead.
 * @ack: the sequence number that the sender expects next
 * @tag: that of the TCP connection for the same rail
 * @generation: the sender's source endpoints before this one have been closed
 * @kind: an &enum zcoll_ofi_kind
 */
struct zcoll_ofi_header {
	uint64_t key;
	uint64_t from;
	uint64_t sequence;
	uint64_t ack;
	uint32_t tag;
	uint32_t generation : 24, kind : 8;
};

/* How to answer, for a receiver that has not yet looked at the sender's record. */
struct zcoll_ofi_hello {
	struct zcoll_ofi_name name;
	uint64_t key;
};

/* The fields of a struct zcoll_frame that a packet or a credit uses. */
struct zcoll_ofi_frame {
	uint64_t net_context;
	uint64_t credit;
	uint32_t from;
	uint32_t is_packet;
	struct zcoll_packet packet;
};

/* @end is the offset in the message just past it. */
struct zcoll_ofi_span {
	uint64_t end;
	uint64_t address;
	uint64_t key;
};

/**
 * struct zcoll_ofi_rts - the payload of an RTS for a buffer that may be read
 * @rts: the p2p layer's part; its ref has a serial number
 * @source: the endpoint to read from
 * @generation: of that endpoint
 * @nr_spans: only so many of @spans are sent
 * @spans: the buffer
 */
struct zcoll_ofi_rts {
	struct zcoll_rts rts;
	struct zcoll_ofi_name source;
	uint32_t generation;
	uint32_t nr_spans;
	struct zcoll_ofi_span spans[ZCOLL_OFI_MAX_SPANS];
};

static inline size_t zcoll_ofi_rts_bytes(size_t nr_spans)
{
	return offsetof(struct zcoll_ofi_rts, spans) +
	       nr_spans * sizeof(struct zcoll_ofi_span);
}

#endif /* ZCOLL_TRANSPORT_OFI_WIRE_H */
