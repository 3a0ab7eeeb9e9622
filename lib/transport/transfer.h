/* SPDX-License-Identifier: MIT */
/* One send or receive, as its caller, the p2p layer and a transport share it. */
#ifndef ZCOLL_TRANSPORT_TRANSFER_H
#define ZCOLL_TRANSPORT_TRANSFER_H

#include "base/ds/keyed_queue.h"
#include "zerocopy/import.h"

struct zcoll_p2p_profile;
struct zcoll_transfer;
struct zcoll_ways;

/* Messages of one context never match receives of another. */
enum zcoll_context {
	ZCOLL_CONTEXT_USER,
	ZCOLL_CONTEXT_PLAN,
	ZCOLL_CONTEXT_AGREEMENT,
	ZCOLL_NR_CONTEXTS
};

/*
 * Consumes the @len bytes at @offset in a message. Parts come in order, and hold
 * whole, aligned elements. @data may point into the sender's own buffer.
 */
typedef void (*zcoll_sink_fn)(struct zcoll_transfer *transfer, size_t offset,
			      const void *data, size_t len);

/**
 * struct zcoll_transfer - a send or a receive
 * @direction: send, receive, or receive of an exact length
 * @context: keeps the library's own messages apart from the user's
 * @type: the element type, on which both sides must agree
 * @peer: the other rank, which may be this one; for a receive, ZCOLL_ANY_SOURCE
 *        is allowed too
 * @rail_index: see p2p/p2p.h; 0 unless @peer is on another node
 * @tag: 0 or more; for a receive, ZCOLL_ANY_TAG is allowed too
 * @buf: the data to send, or the space to receive into
 * @sink: if set, a receive passes its data to this, and @buf is only a length
 * @done: called once, from within a call on the p2p context, into which it must
 *        not call back; @err is 0 or what zcoll_p2p_cancel() was given
 * @blocking: the thread that posts it then waits for it, and for nothing else
 * @profile: NULL unless a profiler plugin is listening
 * @from: a receive's sender; ZCOLL_ANY_SOURCE until it is matched
 * @from_tag: the tag of the matched message
 * @len: the length of the matched message, in bytes
 * @moved: bytes transferred so far; callers watch it to detect progress
 * @p2p_node: in the p2p context's list of all transfers
 * @queue_node: in the one queue of its peer in which it is waiting, if any
 * @entry: in the posted receives, or in the sends that await a reply
 * @id: the age of a posted receive; for a matched receive and for a send, the
 *      id of the RTS
 * @ref: where the sender's buffer is
 * @rndv: the transport's state while the peer may read a send's buffer
 * @from_type: the element type of the matched message
 * @reply: the kind of packet that a receive has yet to send, FIN or CTS
 * @flags: the &zcoll_packet.flags of the next packet that it sends
 * @ways: where to report a receive's time, or NULL; see p2p/choice.h
 * @began: with @ways, when the receive was matched
 *
 * The caller fills in the fields down to @profile. The p2p context owns the transfer
 * from zcoll_p2p_post() until @done is called.
 */
struct zcoll_transfer {
	enum zcoll_direction direction;
	enum zcoll_context context;
	enum zcoll_type type;
	int peer;
	int rail_index;
	int64_t tag;
	struct zcoll_buf buf;
	zcoll_sink_fn sink;
	void (*done)(struct zcoll_transfer *transfer, int err);
	bool blocking;
	struct zcoll_p2p_profile *profile;

	int from;
	int64_t from_tag;
	size_t len;
	size_t moved;

	/* private: */
	struct list p2p_node;
	struct list queue_node;
	struct zcoll_entry entry;
	uint64_t id;
	struct zcoll_ref ref;
	void *rndv;
	uint8_t from_type;
	uint8_t reply;
	uint8_t flags;
	struct zcoll_ways *ways;
	uint64_t began;
};

/* Gives a receive its next @len bytes. @stream, if set, copies past the cache. */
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

#endif /* ZCOLL_TRANSPORT_TRANSFER_H */
