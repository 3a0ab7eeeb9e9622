/* SPDX-License-Identifier: MIT */
/* What goes over a connection. Little-endian, like every supported machine. */
#ifndef ZCOLL_TRANSPORT_NET_WIRE_H
#define ZCOLL_TRANSPORT_NET_WIRE_H

#include "base/ds/list.h"

#define ZCOLL_WIRE_MAGIC UINT64_C(0x657269776c6f637a)
#define ZCOLL_MAX_FRAME_BYTES (256 * KIB)

/* The caller's first words. The other answers with one of the bytes below. */
struct zcoll_greeting {
	uint64_t magic;
	uint64_t version;
	uint64_t key[2];
	uint64_t caller;
	uint64_t rail;
};

enum {
	ZCOLL_WELCOME = 'W',
	ZCOLL_CROSSED = 'C', /* both have called, and the other call stands */
	ZCOLL_STRANGER = 'S', /* wrong key or version: not the process wanted */
};

/* A link's two kinds go over its rail, and the rest over any that works. */
enum zcoll_frame_kind {
	ZCOLL_FRAME_PACKET, /* of a link; @word is its credit */
	ZCOLL_FRAME_CREDIT, /* that alone */
	ZCOLL_FRAME_ATTEND, /* tell dock @word if you fail or leave */
	ZCOLL_FRAME_FAILED, /* @word is the errno, and the payload a message */
	ZCOLL_FRAME_LEFT, /* @word counts the packets sent, on all rails */
	ZCOLL_FRAME_NOTE, /* between survivors; @word counts them from 1 */
	ZCOLL_FRAME_ADVICE, /* for no dock, but for the process's carrier */
	ZCOLL_FRAME_PROBE, /* shows that its rail works */
	ZCOLL_FRAME_REPORT, /* @word says which rails do not */
	ZCOLL_NR_FRAME_KINDS,
};

/**
 * struct zcoll_frame - followed by @bytes of payload
 * @net_context: whom it is for
 * @word: see &enum zcoll_frame_kind
 * @kind: likewise
 * @bytes: at most ZCOLL_MAX_FRAME_BYTES
 * @from: the sender's rank in the dock's communicator
 * @to: the receiver's
 * @packet: the head of a link's packet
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

/* A frame that has been received, from @remote. @room is that of @payload. */
struct zcoll_rx_buffer {
	struct list link;
	struct zcoll_remote *remote;
	size_t room;
	struct zcoll_frame frame;
	char payload[] ALIGNED(CACHE_LINE);
};

#endif /* ZCOLL_TRANSPORT_NET_WIRE_H */
