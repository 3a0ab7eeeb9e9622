/* SPDX-License-Identifier: MIT */
/* The wire format over TCP. It is little-endian, like every supported machine. */
#ifndef ZCOLL_TRANSPORT_NET_WIRE_H
#define ZCOLL_TRANSPORT_NET_WIRE_H

#include "base/ds/list.h"

#define ZCOLL_WIRE_MAGIC UINT64_C(0x657269776c6f637a)
#define ZCOLL_MAX_FRAME_BYTES (256 * KIB)
#define ZCOLL_MAX_SHRINK_BYTES MIB

/*
 * The connecting side sends this first. The answer is one of the bytes below.
 *
 * With @nr_survivors it is an exclusion, which opens no connection and gets no answer:
 * that many ranks have ended a shrink without the owner of @net_context.
 */
struct zcoll_greeting {
	uint64_t magic;
	uint64_t version;
	uint64_t key[2];
	uint64_t caller;
	uint64_t tag; /* see &struct zcoll_net_conn */
	uint64_t net_context;
	uint64_t nr_survivors;
};

enum {
	ZCOLL_GREETING_ACCEPTED = 'W',
	ZCOLL_GREETING_CROSSED =
		'C', /* both sides connected; the other's socket stays */
	ZCOLL_GREETING_REJECTED =
		'S', /* wrong key or version: not the process wanted */
};

/*
 * Packets and credits use their endpoint's rail; the rest use any that works. The
 * kinds down to ZCOLL_FRAME_LEFT may also come by another transport.
 */
enum zcoll_frame_kind {
	ZCOLL_FRAME_PACKET, /* of an endpoint; @word is its credit */
	ZCOLL_FRAME_CREDIT, /* only the credit */
	ZCOLL_FRAME_SUBSCRIBE, /* tell context @word if you fail or leave */
	ZCOLL_FRAME_FAILED, /* @word is the errno, and the payload a message */
	ZCOLL_FRAME_LEFT, /* @word counts the packets sent, on all rails */
	ZCOLL_FRAME_SHRINK, /* between survivors; @word counts them from 1 */
	ZCOLL_FRAME_SHRUNK, /* the same, but the last: it gets no answer */
	ZCOLL_FRAME_TRANSPORT, /* for no context, but the transport of path @word */
	ZCOLL_FRAME_PROBE, /* shows that its rail works */
	ZCOLL_FRAME_REPORT, /* @word says which rails do not */
	ZCOLL_NR_FRAME_KINDS,
};

/**
 * struct zcoll_frame - the header that precedes each payload
 * @net_context: the id of the receiving context
 * @word: its meaning depends on @kind
 * @kind: an &enum zcoll_frame_kind
 * @bytes: the length of the payload, at most ZCOLL_MAX_FRAME_BYTES but in shrink
 * @from: the sender's rank in the communicator
 * @to: the receiver's rank
 * @packet: the header of an endpoint's packet. In ZCOLL_FRAME_LEFT, the first word
 *          counts the ranks that have ended a shrink without the receiver.
 */
struct zcoll_frame {
	uint64_t net_context;
	uint64_t word;
	uint32_t kind;
	uint32_t bytes;
	uint32_t from;
	uint32_t to;
	uint64_t packet[4];
};

/* A frame that has been received from @conn. @room is the size of @payload. */
struct zcoll_rx_buffer {
	struct list link;
	struct zcoll_net_conn *conn;
	size_t room;
	struct zcoll_frame frame;
	char payload[] ALIGNED(CACHE_LINE);
};

#endif /* ZCOLL_TRANSPORT_NET_WIRE_H */
