/* SPDX-License-Identifier: MIT */
/*
 * The state of a net context, for the files of this folder. Everything here needs
 * zcoll_net.lock, unless it says otherwise. connection.h has the lock order.
 */
#ifndef ZCOLL_TRANSPORT_NET_CONTEXT_INTERNAL_H
#define ZCOLL_TRANSPORT_NET_CONTEXT_INTERNAL_H

#include "base/error.h"
#include "transport/net/attachment.h"
#include "transport/net/context.h"

/*
 * The delay before a transport's reset is reported, since its cause may still arrive
 * by TCP. Also the time that a process has to accept a new connection after its
 * end of the old one was closed.
 */
#define GRACE_NS NSEC_PER_SEC

/**
 * struct peer_rail - the state of a peer on one rail
 * @conn: the connection to the peer's process; NULL for our own rank
 * @losses: the value of @conn->losses when the context was bound. Once that has
 *          grown, packets may be missing, so no later connection may carry more
 *          of them.
 * @net_context: the context that it belongs to
 * @rank: the peer's
 * @link: in @conn->peer_rails, while the context is bound
 * @credit: the greatest that the peer has sent
 * @packets: receive buffers, oldest first
 *
 * @conn->lock guards the last three. The others are constant once it is bound.
 */
struct peer_rail {
	struct zcoll_net_conn *conn;
	unsigned int losses;
	struct zcoll_net_context *net_context;
	uint32_t rank;
	struct list link;
	uint64_t credit;
	struct list packets;
};

/**
 * struct net_peer - a rank of the communicator
 * @rails: indexed by rail
 * @net_context: the id of the rank's own context
 * @ref_rails: mask of the rails whose connections count this peer in nr_peers
 * @extra_rails: mask of further rails for control frames, once those have been
 *               stuck
 * @subscribed: we have asked it to tell us if it fails or leaves
 * @left: it has closed its context
 * @sent: packets sent to it, on all rails
 * @received: packets received from it, on all rails
 * @due: how many packets it had sent when it left; ZCOLL_FRAME_LEFT may overtake
 *       them
 * @shrink_msgs: receive buffers, oldest first
 * @shrink_sent: the number of our last shrink message
 * @shrink_received: the number of its last; @extra_rails bring copies, and older
 *                   ones
 * @shrink_check_at: when to check that a shrink message has been acknowledged,
 *                   or 0
 * @status: what it has sent during the rail check
 * @error: the errno with which an attachment to it has failed, or 0
 * @error_ops: those of that attachment
 * @error_rail: the rail on which that happened
 * @error_at: when @error is reported; a better cause may arrive until
 *                 then
 *
 * @sent and @received are atomic. @subscribed, @left and @error are also read
 * without the lock, to find out whether it is needed.
 */
struct net_peer {
	struct peer_rail rails[ZCOLL_MAX_RAILS];
	uint64_t net_context;
	unsigned int ref_rails, extra_rails;
	bool subscribed, left;
	uint64_t sent, received, due;
	struct list shrink_msgs;
	uint64_t shrink_sent, shrink_received, shrink_check_at;
	struct zcoll_rail_status status;
	int error, error_rail;
	const struct zcoll_net_ops *error_ops;
	uint64_t error_at;
};

/* It is set once. The store to @error releases @message. */
struct failure {
	int error;
	char message[ZCOLL_MESSAGE_SIZE];
};

/*
 * @early holds receive buffers until the context is bound and has @peers. Of the
 * job's @nr_rails, it uses those in the mask @rails. The lowest of them,
 * @control, carries control frames. @rails is also read without the lock.
 */
struct zcoll_net_context {
	uint64_t id;
	struct list link;
	int rank, size, nr_rails;
	unsigned int rails;
	int control;
	bool by_tcp;
	struct net_peer *peers;
	struct list early;
	struct failure ours, theirs;
};

/* Needs zcoll_net.lock or the connection's. */
static inline bool is_lost(const struct peer_rail *peer_rail)
{
	return peer_rail->conn->state == ZCOLL_NET_CONN_CLOSED ||
	       peer_rail->conn->losses != peer_rail->losses;
}

/* Advances @rail to the next bit of @rails. Returns false if there is none. */
static inline bool next_rail(unsigned int rails, int *rail)
{
	while (++*rail < ZCOLL_MAX_RAILS)
		if (rails & BIT(*rail))
			return true;
	return false;
}

/* Returns the mask of the rails that carry all frames but packets and credits. */
static inline unsigned int
control_rails(const struct zcoll_net_context *net_context, int rank)
{
	return BIT(net_context->control) | net_context->peers[rank].extra_rails;
}

/* Sends a copy of @frame on each of @rails. */
void zcoll_net_peer_send(struct zcoll_net_context *net_context, int rank,
			 unsigned int rails, struct zcoll_frame *frame,
			 const struct zcoll_buf *buf, size_t offset);

/* Does nothing unless we have failed. */
void zcoll_net_peer_send_failure(struct zcoll_net_context *net_context,
				 int rank, unsigned int rails);

void zcoll_net_peer_send_left(struct zcoll_net_context *net_context, int rank);

/* Returns the rail on which @peer uses @conn, or -1. */
int zcoll_net_peer_rail_of(const struct net_peer *peer,
			   const struct zcoll_net_conn *conn);

/* Takes ownership of a packet or a credit. Needs only the connection's lock. */
void zcoll_peer_rail_take(struct peer_rail *peer_rail,
			  struct zcoll_rx_buffer *rx);

void zcoll_net_peer_subscribe(struct zcoll_net_context *net_context, int rank);

/* Sets @peer->ref_rails. Only those rails retry after a failure to connect. */
void zcoll_net_peer_ref_rails(struct net_peer *peer, unsigned int rails);

#endif /* ZCOLL_TRANSPORT_NET_CONTEXT_INTERNAL_H */
