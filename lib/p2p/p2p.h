/* SPDX-License-Identifier: MIT */
/*
 * A rank's messages in one communicator: matching, over a link to each peer.
 * Nothing here waits, and the caller makes one call on a mailbox at a time.
 *
 * A peer on another node has a link on each rail. The two number these alike, as
 * tracks, with the rail that they prefer first. Each track keeps its own order,
 * and its messages match only its receives.
 */
#ifndef ZCOLL_P2P_P2P_H
#define ZCOLL_P2P_P2P_H

#include "base/tuning.h"
#include "base/ds/keyed_queue.h"
#include "zerocopy/import.h"

struct zcoll_loan;
struct zcoll_net_context;
struct zcoll_flow;
struct zcoll_p2p;
struct zcoll_record;
struct zcoll_transfer;

/* Messages of one context never match receives of another. */
enum zcoll_context {
	ZCOLL_CONTEXT_USER,
	ZCOLL_CONTEXT_PLAN,
	ZCOLL_CONTEXT_AGREEMENT,
	ZCOLL_NR_CONTEXTS
};

/*
 * Takes @len bytes of a message, at @offset in it. Parts come in order, and are
 * whole, aligned elements. @data may be the sender's own buffer.
 */
typedef void (*zcoll_sink_fn)(struct zcoll_transfer *transfer, size_t offset,
			      const void *data, size_t len);

/**
 * struct zcoll_transfer - a send or a receive; the mailbox's until @done
 * @direction: which
 * @context: see &enum zcoll_context
 * @type: of the elements; both sides must agree
 * @peer: may be this rank, or for a receive ZCOLL_ANY_SOURCE
 * @track: 0, unless @peer is a rank on another node
 * @tag: 0 or more, or for a receive ZCOLL_ANY_TAG
 * @buf: the data, or the room for it
 * @sink: if set, a receive gives the data to this, and @buf is only a length
 * @done: called once, from within a call on the mailbox, which it must not
 *        call; @err is 0 or what zcoll_p2p_cancel() was given
 * @flow: NULL, unless a plugin listens
 * @from: a receive's sender; ZCOLL_ANY_SOURCE until it is matched
 * @from_tag: its tag
 * @len: its bytes
 * @moved: grows as long as the transfer is getting somewhere
 * @link: among all of the mailbox's transfers
 * @turn: in the one of its partner's lists that it waits in, if any
 * @entry: a receive's among the posted; a send's among those that await a reply
 * @id: a posted receive's age; then, and for a send, the number of the offer
 * @ref: where the sender's buffer is
 * @loan: the link's, while the peer may read a send's buffer
 * @from_type: the sender's
 * @reply: the kind of packet that a receive owes its sender
 */
struct zcoll_transfer {
	enum zcoll_direction direction;
	enum zcoll_context context;
	enum zcoll_type type;
	int peer;
	int track;
	int64_t tag;
	struct zcoll_buf buf;
	zcoll_sink_fn sink;
	void (*done)(struct zcoll_transfer *transfer, int err);
	struct zcoll_flow *flow;

	int from;
	int64_t from_tag;
	size_t len;
	size_t moved;

	/* private: */
	struct list link;
	struct list turn;
	struct zcoll_entry entry;
	uint64_t id;
	struct zcoll_ref ref;
	struct zcoll_loan *loan;
	uint8_t from_type;
	uint8_t reply;
};

/**
 * struct zcoll_neighbour - a rank that shares memory with us, or this one
 * @peer: its process
 * @view: its context in the domain, or NULL
 * @iface_addr: a word of its control block, 0 at first, for its mailbox to publish an
 *        arena address in; ours is writable
 * @sleepers: if non-zero after a store and a full fence, ring its bell
 */
struct zcoll_neighbour {
	struct zcoll_peer *peer;
	struct zcoll_peer_context *view;
	uint64_t *iface_addr;
	const uint32_t *sleepers;
};

/**
 * struct zcoll_p2p_setup - copied, with @neighbours
 * @rank: ours
 * @size: ranks
 * @neighbours: by rank, or with a @net_context by their order in our node
 * @net_context: for ranks on other nodes; NULL if there are none
 * @local: with a @net_context, each rank's place among @neighbours, or -1
 * @records: with a @net_context, by rank
 * @nr_rails: 1 or more
 * @rails: with a @net_context, the rail of each track, at rank * @nr_rails + track
 * @bytes: where to count the payload taken from other ranks, by path
 * @paths: the direct paths that all ranks could read by at init
 * @listed: @paths are the user's list, to be used wherever they can serve
 * @domain: for path pin
 * @stream: a copy that goes past the cache
 * @tuning: the node's
 */
struct zcoll_p2p_setup {
	int rank;
	int size;
	const struct zcoll_neighbour *neighbours;
	struct zcoll_net_context *net_context;
	const int *local;
	const struct zcoll_record *records;
	int nr_rails;
	const uint8_t *rails;
	uint64_t *bytes;
	unsigned int paths;
	bool listed;
	struct zcoll_domain *domain;
	zcoll_copy_fn stream;
	struct zcoll_tuning tuning;
};

/* Local: ranks make theirs at different times, or never. */
int zcoll_p2p_create(const struct zcoll_p2p_setup *setup,
		     struct zcoll_p2p **p2p);

/* Allocates and touches all that a first message to any peer would. */
int zcoll_p2p_prepare(struct zcoll_p2p *p2p);

/* Once every rank has prepared: the same for a first message from any peer. */
int zcoll_p2p_connect(struct zcoll_p2p *p2p);

/* Queues the transfer; only zcoll_p2p_progress() is sure to move it. */
void zcoll_p2p_post(struct zcoll_p2p *p2p, struct zcoll_transfer *transfer);

/* Ends a pending receive with -ECANCELED, unless it has met its message. */
void zcoll_p2p_cancel_receive(struct zcoll_p2p *p2p,
			      struct zcoll_transfer *receive);

/* Whether a transfer is pending with @rank, which may be ZCOLL_ANY_SOURCE. */
bool zcoll_p2p_awaits(const struct zcoll_p2p *p2p, int rank);

/*
 * Does a bounded amount of what can be done. Returns 0 only if nothing more can
 * happen until a peer acts, which then rings our bell; else 1. An error, with a
 * message that names the ranks, is fatal: the caller must cancel.
 */
int zcoll_p2p_progress(struct zcoll_p2p *p2p);

/*
 * Withdraws what we have offered, so that no reader trusts it from now on, and
 * ends every transfer with @err, later ones too. A receive that an RDMA read is
 * still writing for ends in a later call, so repeat this while any is pending.
 * Returns whether it has done anything.
 */
bool zcoll_p2p_cancel(struct zcoll_p2p *p2p, int err);

/* Adds the payload taken from other ranks to @stats. */
void zcoll_p2p_count(const struct zcoll_p2p *p2p, struct zcoll_stats *stats);

/*
 * Closing, with no transfer left, lets go of views, regions and private memory.
 * What we have sent stays readable until the release, when no peer reads any
 * more; @with_arena says that the arena is about to go, and must be left as it
 * is for those who still do.
 */
void zcoll_p2p_close(struct zcoll_p2p *p2p);
void zcoll_p2p_release(struct zcoll_p2p *p2p, bool with_arena);

#endif /* ZCOLL_P2P_P2P_H */
