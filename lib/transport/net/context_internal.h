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
 * @conn: the connection to the peer's process
 * @losses: the value of @conn->losses when the context was bound. Once that has
 *          changed, packets may be missing, so no later connection may carry more
 *          of them.
 * @peer: the peer that it belongs to
 * @link: in @conn->peer_rails, while the context is bound
 * @credit: the greatest that the peer has sent
 * @packets: receive buffers, oldest first
 *
 * @conn->lock guards the last three. The others are constant once it is bound.
 */
struct peer_rail {
	struct zcoll_net_conn *conn;
	unsigned int losses;
	struct net_peer *peer;
	struct list link;
	uint64_t credit;
	struct list packets;
};

/**
 * struct net_peer - another rank of the communicator
 * @context: the context that it belongs to
 * @rank: its rank
 * @link: in @context->added
 * @rails: indexed by rail
 * @net_context: the id of the rank's own context
 * @ref_rails: mask of the rails whose connections count this peer in nr_peers
 * @extra_rails: mask of further rails for control frames, once those have been
 *               stuck
 * @subscribed: we have asked it, by TCP, to tell us if it fails or leaves
 * @left: it has closed its context
 * @sent: packets sent to it, on all rails
 * @received: packets received from it, on all rails
 * @due: how many packets it had sent when it left; ZCOLL_FRAME_LEFT may overtake
 *       them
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
	struct zcoll_net_context *context;
	int rank;
	struct list link;
	struct peer_rail rails[ZCOLL_MAX_RAILS];
	uint64_t net_context;
	unsigned int ref_rails, extra_rails;
	bool subscribed, left;
	uint64_t sent, received, due;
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

/**
 * struct zcoll_net_context - one rank's end of a communicator
 * @id: random
 * @link: in zcoll_net.contexts
 * @rank: ours
 * @size: the number of ranks
 * @av: how to reach each
 * @bound_at: when it was bound
 * @nr_rails: of the job
 * @rails: mask of the rails in use; also read without the lock
 * @control: the lowest of them, which carries control frames
 * @by_tcp: it counts in zcoll_net.nr_tcp_contexts
 * @visible: the readers of its connections can find it
 * @peers: by rank, or NULL until it is bound. An entry is NULL until one of the two
 *         ranks uses the other, and is then stored with release order.
 * @added: the entries that are set
 * @early: receive buffers that came before it was bound
 * @shrink_msgs: receive buffers, oldest first
 * @decision: our last shrink message, once there is one
 * @survivors: its list, with a byte for each rank
 * @nr_survivors: the number of ranks on that list
 * @nr_without_us: the largest such number that an exclusion or a rank that has left
 *                 has given, for a list that we are not on
 * @ours: what we tell subscribers
 * @theirs: the first failure that we were told of
 */
struct zcoll_net_context {
	uint64_t id;
	struct list link;
	int rank, size;
	const struct zcoll_av *av;
	uint64_t bound_at;
	int nr_rails;
	unsigned int rails;
	int control;
	bool by_tcp, visible;
	struct net_peer **peers;
	struct list added;
	struct list early;
	struct list shrink_msgs;
	struct zcoll_buf decision;
	const char *survivors;
	int nr_survivors, nr_without_us;
	struct failure ours, theirs;
};

/* Returns NULL unless @rank has been added. Needs no lock. */
static inline struct net_peer *
peer_at(const struct zcoll_net_context *net_context, int rank)
{
	return load_acquire(&net_context->peers[rank]);
}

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
static inline unsigned int control_rails(const struct net_peer *peer)
{
	return BIT(peer->context->control) | peer->extra_rails;
}

static inline bool is_excluded(const struct net_peer *peer)
{
	return peer->context->survivors &&
	       !peer->context->survivors[peer->rank];
}

/* context.c */

/* Finds or adds a peer. Without memory it fails the context, and returns NULL. */
struct net_peer *zcoll_net_peer_get(struct zcoll_net_context *net_context,
				    int rank);

/* Adds the ranks that this process has connections to, for whatever context. */
void zcoll_net_peers_add_known(struct zcoll_net_context *net_context);

/* Returns the rail on which @peer uses @conn, or -1. */
int zcoll_net_peer_rail_of(const struct net_peer *peer,
			   const struct zcoll_net_conn *conn);

/* Sets @peer->ref_rails. Only those rails retry after a failure to connect. */
void zcoll_net_peer_ref_rails(struct net_peer *peer, unsigned int rails);

/* control.c */

void zcoll_failure_record(struct failure *failure, int err, const char *text,
			  size_t len);

/* Sends a copy of @frame on each of @rails. */
void zcoll_net_peer_send(struct net_peer *peer, unsigned int rails,
			 struct zcoll_frame *frame,
			 const struct zcoll_buf *buf);

/* Does nothing unless we have failed. */
void zcoll_net_peer_send_failure(struct net_peer *peer, unsigned int rails);
void zcoll_net_peer_send_left(struct net_peer *peer);
void zcoll_net_peer_subscribe(struct net_peer *peer);

/* failover.c */

/* Returns whether it has taken ownership of the shrink message. */
bool zcoll_net_peer_take_shrink(struct net_peer *peer,
				struct zcoll_rx_buffer *rx);

/* packets.c */

/* Takes ownership of a packet or a credit. Needs only the connection's lock. */
void zcoll_peer_rail_take(struct peer_rail *peer_rail,
			  struct zcoll_rx_buffer *rx);

/* sweep.c */

/* Does nothing unless there are many more connections than after the last one. */
void zcoll_net_sweep(void);

#endif /* ZCOLL_TRANSPORT_NET_CONTEXT_INTERNAL_H */
