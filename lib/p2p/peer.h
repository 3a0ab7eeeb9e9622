/* SPDX-License-Identifier: MIT */
/*
 * The internals of a p2p context, which the files of this folder share. A
 * function that makes progress returns 1 if it did something, 0 if not, or an
 * error.
 */
#ifndef ZCOLL_P2P_PEER_H
#define ZCOLL_P2P_PEER_H

#include "base/error.h"
#include "p2p/choice.h"
#include "p2p/match.h"
#include "p2p/p2p.h"

/* The most packets that one step of progress handles. */
#define ZCOLL_BURST 32

/**
 * struct zcoll_p2p_peer - the state for one rank and one rail index
 * @ep: the endpoint in use
 * @preferred: the first endpoint, from which &zcoll_ep.fallback leads to the rest
 * @link: in the list of all peers
 * @active_link: in the list of active peers, or empty
 * @rank: the peer's rank
 * @rail_index: see p2p.h
 * @pending: transfers that name this peer, or have matched a message from it
 * @credit_used: the total cost of the eager messages that we have sent it
 * @credit: how much of that it is known to have freed
 * @unsent: sends whose EAGER or RTS has yet to go, oldest first
 * @streaming: sends for which it has sent a CTS
 * @getting: receives that are reading its buffers
 * @replying: receives whose FIN or CTS has yet to go
 * @streamed: receives that have sent a CTS, and await DATA
 * @ahead: if it asked for our last lone send to be streamed, the flags with which we
 *         send data ahead of the next CTS; otherwise 0
 * @sleepers: as in &struct zcoll_local_peer; NULL if it is on another node
 * @choices: for its long messages to us; there is one if it is on this node
 */
struct zcoll_p2p_peer {
	struct zcoll_ep *ep;
	struct zcoll_ep *preferred;
	struct list link, active_link;
	int rank;
	int rail_index;
	size_t pending;
	uint64_t credit_used;
	uint64_t credit;
	struct list unsent;
	struct list streaming;
	struct list getting;
	struct list replying;
	struct list streamed;
	uint8_t ahead;
	const uint32_t *sleepers;
	struct zcoll_p2p_choices choices[];
};

/**
 * struct zcoll_p2p - a p2p context
 * @rank: our rank
 * @size: the number of ranks
 * @nr_peers: @size for each rail index
 * @error: what zcoll_p2p_cancel() was given, or 0
 * @first: the rank at which a search for any source starts; it rotates, so that
 *         none starves
 * @has_all_sources: every rank has a peer at rail index 0
 * @post_error: why a transfer could not be given a peer, for progress to report
 * @nr_any_source: unmatched receives from ZCOLL_ANY_SOURCE
 * @transfers: all transfers that have not ended
 * @draining: after a cancellation, the receives that a read is still writing for
 * @mismatch: a receive that cannot take its message, for progress to report
 * @next_id: the id of the next RTS
 * @stream: a copy that goes past the cache
 * @stream_min: the shortest message for which @stream is used
 * @peers: ordered by rail index, and then by rank. A rank of this node has only
 *         index 0. The others are NULL until they are used.
 * @all: the peers that exist
 * @active: those with transfers pending, and some that have had since the last
 *          progress
 * @bytes: counters of the payload taken from other ranks, indexed by path
 * @staged: the counter behind &zcoll_stats.staged
 * @messages: the one behind &zcoll_stats.messages
 * @matcher: posted receives and unexpected messages
 * @awaiting_reply: sends whose RTS has gone, keyed by peer and id
 * @ifaces: each transport's interface or NULL, in the order of zcoll_transports
 * @setup: for later endpoints
 */
struct zcoll_p2p {
	int rank;
	int size;
	int nr_peers;
	int error;
	int first;
	bool has_all_sources;
	int post_error;
	size_t nr_any_source;
	struct list transfers;
	struct list draining;
	struct zcoll_transfer *mismatch;
	uint64_t next_id;
	zcoll_copy_fn stream;
	size_t stream_min;
	struct zcoll_p2p_peer **peers;
	struct list all, active;
	uint64_t *bytes;
	uint64_t staged;
	uint64_t messages;
	struct zcoll_matcher matcher;
	struct zcoll_queues awaiting_reply;
	void *ifaces[ZCOLL_MAX_TRANSPORTS];
	struct zcoll_transport_setup setup;
};

static inline struct zcoll_p2p_peer *
zcoll_p2p_peer_at(const struct zcoll_p2p *p2p, int rank, int rail_index)
{
	return p2p->peers[rail_index * p2p->size + rank];
}

/* Counts one more transfer that names @peer, or has matched a message from it. */
static inline void zcoll_peer_hold(struct zcoll_p2p *p2p,
				   struct zcoll_p2p_peer *peer)
{
	peer->pending++;
	if (list_empty(&peer->active_link))
		list_add_tail(&p2p->active, &peer->active_link);
}

/* Whether any transfer may be waiting for packets from @peer. */
static inline bool zcoll_peer_is_active(const struct zcoll_p2p *p2p,
					const struct zcoll_p2p_peer *peer)
{
	return peer->pending || (p2p->nr_any_source && !peer->rail_index);
}

/* How much of the window an eager message uses: its size if it is unexpected. */
static inline size_t zcoll_eager_cost(size_t bytes)
{
	return sizeof(struct zcoll_unexpected) + bytes;
}

/* Whether the window has room for an eager message of @bytes to @peer. */
static inline bool zcoll_peer_has_credit(struct zcoll_p2p_peer *peer,
					 size_t bytes)
{
	uint64_t credit_used = peer->credit_used + zcoll_eager_cost(bytes);
	struct zcoll_ep *ep = peer->ep;

	if (credit_used - peer->credit > ep->window)
		peer->credit = ep->transport->credit(ep);
	return credit_used - peer->credit <= ep->window;
}

/* Up to this length, the buffer of a blocking send to @peer is not exposed. */
static inline size_t zcoll_blocking_eager_max(const struct zcoll_p2p *p2p,
					      const struct zcoll_p2p_peer *peer)
{
	return p2p->setup.prefers_eager && peer->sleepers ?
		       peer->ep->max_payload :
		       ZCOLL_EAGER_BYTES;
}

/* Whether @transfer suits p2p/choice.h: its caller waits, and we have no other. */
static inline bool
zcoll_transfer_is_alone(const struct zcoll_p2p *p2p,
			const struct zcoll_p2p_peer *peer,
			const struct zcoll_transfer *transfer)
{
	return transfer->blocking && !transfer->buf.iovs &&
	       p2p->setup.measures && peer->sleepers &&
	       p2p->transfers.next == p2p->transfers.prev;
}

static inline struct zcoll_transfer *zcoll_queue_first(const struct list *list)
{
	return list_first(list, struct zcoll_transfer, queue_node);
}

static inline void zcoll_queue_move(struct list *list,
				    struct zcoll_transfer *transfer)
{
	list_del(&transfer->queue_node);
	list_add_tail(list, &transfer->queue_node);
}

static inline void zcoll_transfer_complete(struct zcoll_p2p_peer *peer,
					   struct zcoll_transfer *transfer)
{
	peer->pending--;
	list_del(&transfer->queue_node);
	list_del(&transfer->p2p_node);
	transfer->done(transfer, 0);
}

static inline int zcoll_bad_packet(const struct zcoll_p2p *p2p,
				   const struct zcoll_p2p_peer *peer)
{
	return zcoll_error(-EPROTO, "rank %d sent rank %d a malformed packet",
			   peer->rank, p2p->rank);
}

/* peer.c */

/* Creates the peers of this node. Close even on failure. */
int zcoll_p2p_peers_create(struct zcoll_p2p *p2p);

/* Creates the missing peers among those that @transfer may need. */
int zcoll_p2p_peers_add(struct zcoll_p2p *p2p,
			const struct zcoll_transfer *transfer);
void zcoll_p2p_peers_close(struct zcoll_p2p *p2p);
void zcoll_p2p_peers_release(struct zcoll_p2p *p2p, bool with_arena);

/*
 * If @err, from the peer's endpoint, is ZCOLL_EP_UNREACHABLE, moves to the next
 * endpoint, and returns the result of preparing that. Otherwise returns @err.
 */
int zcoll_p2p_peer_fall_back(struct zcoll_p2p_peer *peer, int err);

/* Calls the cancel operation of all the peer's endpoints, and returns as it does. */
struct zcoll_transfer *zcoll_p2p_peer_cancel(struct zcoll_p2p_peer *peer);

/* send.c */

void zcoll_send_post(struct zcoll_p2p *p2p, struct zcoll_transfer *send);

/* Handles a PROGRESS, FIN or CTS. Returns 0 or an error. */
int zcoll_send_handle_reply(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer,
			    const struct zcoll_packet *packet);
int zcoll_send_progress(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer);

/* receive.c */

void zcoll_receive_post(struct zcoll_p2p *p2p, struct zcoll_transfer *receive);

/* Reads and handles the packets that have come from @peer. */
int zcoll_receive_poll(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer);

/* Gets data for the oldest receive that needs to, and sends pending replies. */
int zcoll_receive_progress(struct zcoll_p2p *p2p, struct zcoll_p2p_peer *peer);

/* Returns the error for @p2p->mismatch, and sets its message. */
int zcoll_receive_mismatch_error(const struct zcoll_p2p *p2p);

#endif /* ZCOLL_P2P_PEER_H */
