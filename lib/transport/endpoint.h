/* SPDX-License-Identifier: MIT */
/*
 * A link carries packets to and from one peer, reliably and in order. It may
 * also let the peer read a buffer where it is. No call waits.
 *
 *	sender			receiver
 *	EAGER, with the data
 * or
 *	OFFER			fetches the data, with a FETCHING now and then
 *				FETCHED
 * or
 *	OFFER			STREAM, from where it could not fetch
 *	DATA ...
 *
 * Streams are sent whole and in the order in which they were asked for.
 */
#ifndef ZCOLL_TRANSPORT_ENDPOINT_H
#define ZCOLL_TRANSPORT_ENDPOINT_H

#include "p2p/p2p.h"

/* Every link's packets hold this much, and such a buffer is never lent. */
#define ZCOLL_EAGER_BYTES (2 * KIB)

enum zcoll_packet_kind {
	ZCOLL_PACKET_EAGER,
	ZCOLL_PACKET_OFFER,
	ZCOLL_PACKET_FETCHING,
	ZCOLL_PACKET_FETCHED,
	ZCOLL_PACKET_STREAM,
	ZCOLL_PACKET_DATA,
};

/**
 * struct zcoll_packet
 * @kind: see &enum zcoll_packet_kind
 * @context: like @type and @tag, the message's, in EAGER and OFFER
 * @type: see @context
 * @bytes: of payload
 * @tag: see @context
 * @offset: in the other kinds, how much of the message has gone before
 * @id: the sender's number for an offer, in all kinds but EAGER
 */
struct zcoll_packet {
	uint8_t kind;
	uint8_t context;
	uint16_t type;
	uint32_t bytes;
	union {
		int64_t tag;
		uint64_t offset;
	};
	uint64_t id;
};

/* The payload of an OFFER. */
struct zcoll_tender {
	uint64_t len;
	struct zcoll_ref ref;
};

enum zcoll_fetch_result {
	ZCOLL_FETCH_MOVED,
	ZCOLL_FETCH_PENDING, /* a device is at work; our bell rings when it is done */
	ZCOLL_FETCH_UNABLE, /* the sender must stream the rest */
	ZCOLL_FETCH_LOST, /* it has withdrawn or gone: trust none of the data */
};

/**
 * struct zcoll_conduit - what carries a link to another node
 * @rail: which
 * @number: the socket, or our number for the RDMA connection; -1 if none is open
 * @reading: bytes in the oldest RDMA read that has not been taken, or 0
 */
struct zcoll_conduit {
	int rail;
	int number;
	size_t reading;
};

struct zcoll_link;

/**
 * struct zcoll_link_ops - -EAGAIN is "not now"; other errors have a message
 * @put: sends @packet, with its payload from @offset in @buf
 * @peek: gives the oldest packet and its aligned payload, valid until @pop
 * @pop: drops that packet
 * @flush: ends a series of calls: tells the peer of them, and of @link->freed
 * @credit: the peer's @link->freed, as last heard
 * @lend: if the peer should fetch the send's buffer, sets its @ref, and its
 *        @loan if there is something to @reclaim; ZCOLL_REF_NONE is "not now"
 * @reclaim: the peer has replied, or we have withdrawn
 * @fetch: reads a bounded part of what the receive's @ref names, and advances
 *         its @moved
 * @withdraw: from now on the peer's fetches are lost, and ours write nothing;
 *            but if an RDMA read is still writing for a receive, returns that
 *            receive, and must be called again
 * @prepare: see zcoll_p2p_prepare()
 * @connect: see zcoll_p2p_connect()
 * @conduit: for a link to another node
 * @destroy: frees a link to another node; the hub keeps its own
 */
struct zcoll_link_ops {
	int (*put)(struct zcoll_link *link, const struct zcoll_packet *packet,
		   const struct zcoll_buf *buf, size_t offset);
	int (*peek)(struct zcoll_link *link, const struct zcoll_packet **packet,
		    const void **payload);
	void (*pop)(struct zcoll_link *link);
	void (*flush)(struct zcoll_link *link);
	uint64_t (*credit)(struct zcoll_link *link);

	void (*lend)(struct zcoll_link *link, struct zcoll_transfer *send);
	void (*reclaim)(struct zcoll_link *link, struct zcoll_transfer *send);
	enum zcoll_fetch_result (*fetch)(struct zcoll_link *link,
					 struct zcoll_transfer *receive,
					 zcoll_copy_fn stream);
	struct zcoll_transfer *(*withdraw)(struct zcoll_link *link);

	int (*prepare)(struct zcoll_link *link);
	int (*connect)(struct zcoll_link *link);
	struct zcoll_conduit (*conduit)(struct zcoll_link *link);
	void (*destroy)(struct zcoll_link *link);
};

/**
 * struct zcoll_link
 * @ops: its kind's
 * @max_payload: of a packet; a multiple of every element's size
 * @window: the most that either side keeps of the other's eager messages
 * @freed: the charges for those that we have had and keep no more; it only grows
 * @path: that packets take
 * @bytes: counts the payload taken from the peer, by path
 */
struct zcoll_link {
	const struct zcoll_link_ops *ops;
	size_t max_payload;
	size_t window;
	uint64_t freed;
	enum zcoll_path path;
	uint64_t *bytes;
};

/* Gives a receive its next @len bytes. */
static inline void zcoll_transfer_fill(struct zcoll_transfer *receive,
				       const void *data, size_t len,
				       zcoll_copy_fn stream)
{
	if (!receive->sink)
		zcoll_buf_write(&receive->buf, receive->moved, data, len,
				stream);
	else if (len)
		receive->sink(receive, receive->moved, data, len);
	receive->moved += len;
}

#endif /* ZCOLL_TRANSPORT_ENDPOINT_H */
