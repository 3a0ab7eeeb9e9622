/* SPDX-License-Identifier: MIT */
/*
 * An endpoint carries packets to and from one peer, reliably and in order. It may
 * also let the peer read a buffer in place. The p2p layer runs this protocol over
 * it:
 *
 *			sender			receiver
 *	eager		EAGER, with the data
 *
 *	zero copy	RTS			gets the data, and sends
 *						PROGRESS now and then
 *						FIN
 *
 *	streamed	RTS			CTS, with the offset from which
 *						it could not get the data
 *			DATA ...
 *
 * Streamed messages are sent one at a time, in the order of their CTS packets.
 *
 * A sender that is alone may send DATA ahead, right after its RTS. If the receive is
 * waiting, and wants to be streamed to, its CTS says that the sender is to go on from
 * there. Otherwise that data is dropped, so it never takes the receiver's memory.
 */
#ifndef ZCOLL_TRANSPORT_ENDPOINT_H
#define ZCOLL_TRANSPORT_ENDPOINT_H

#include "transport/transfer.h"

/* Every endpoint's packets hold this much. No shorter buffer is ever exposed. */
#define ZCOLL_EAGER_BYTES (2 * KIB)

enum zcoll_packet_kind {
	ZCOLL_PACKET_EAGER,
	ZCOLL_PACKET_RTS, /* ready to send */
	ZCOLL_PACKET_PROGRESS,
	ZCOLL_PACKET_FIN,
	ZCOLL_PACKET_CTS, /* clear to send */
	ZCOLL_PACKET_DATA,
};

/* In an RTS: the sender does nothing but wait for this message. */
#define ZCOLL_PACKET_ALONE 1
/* In a CTS and its DATA: the sender writes the data past its cache. */
#define ZCOLL_PACKET_UNCACHED 2
/* In DATA: it was sent ahead of the CTS. In a CTS: such data is taken. */
#define ZCOLL_PACKET_AHEAD 4

/**
 * struct zcoll_packet - the header of a packet
 * @kind: an &enum zcoll_packet_kind
 * @context: in EAGER and RTS, the message's &enum zcoll_context
 * @type: in EAGER and RTS, the message's element type
 * @flags: see above
 * @bytes: the length of the payload
 * @tag: in EAGER and RTS, the message's tag
 * @offset: in the other kinds, how much of the message has been transferred
 * @id: in all kinds but EAGER, the number that the sender gave its RTS
 */
struct zcoll_packet {
	uint8_t kind;
	uint8_t context;
	uint8_t type;
	uint8_t flags;
	uint32_t bytes;
	union {
		int64_t tag;
		uint64_t offset;
	};
	uint64_t id;
};

/* The payload of an RTS: the message's length, and where the peer may get it. */
struct zcoll_rts {
	uint64_t len;
	struct zcoll_ref ref;
};

enum zcoll_get_result {
	ZCOLL_GET_MOVED,
	ZCOLL_GET_PENDING, /* a device is at work, and we are woken when it ends */
	ZCOLL_GET_UNABLE, /* the sender must stream the rest */
	ZCOLL_GET_LOST, /* the sender has cancelled or gone: trust none of the data */
};

/**
 * struct zcoll_ep_info - an endpoint's connection, as a profiler plugin sees it
 * @is_socket: otherwise it is reported as an InfiniBand queue pair
 * @rail: the rail that it runs over
 * @number: the socket, or our number for the connection; -1 if none is open
 * @reading: bytes in the oldest read that get() has yet to return, or 0
 */
struct zcoll_ep_info {
	bool is_socket;
	int rail;
	int number;
	size_t reading;
};

/**
 * struct zcoll_ep - an endpoint; each transport embeds it in a struct of its own
 * @transport: its operations
 * @max_payload: the most that a packet holds; at least ZCOLL_EAGER_BYTES, and a
 *               multiple of every element's size
 * @window: the most memory that either side spends on the other's unexpected
 *          eager messages
 * @max_ahead: how much of a message may be sent ahead of its CTS; it must not take
 *             the room that eager messages are promised
 * @freed: the total cost of the peer's eager messages that have been consumed;
 *         the p2p layer increases it, and the transport passes it to the peer
 * @path: the path under which the payload of packets is counted
 * @bytes: counters of the payload taken from the peer, indexed by path
 * @fallback: the endpoint to use if this one cannot connect, or NULL
 *
 * The transport sets the lengths, @path and @bytes, and zeroes the rest.
 */
struct zcoll_ep {
	const struct zcoll_transport *transport;
	size_t max_payload;
	size_t window;
	size_t max_ahead;
	uint64_t freed;
	enum zcoll_path path;
	uint64_t *bytes;
	struct zcoll_ep *fallback;
};

#endif /* ZCOLL_TRANSPORT_ENDPOINT_H */
