/* SPDX-License-Identifier: MIT */
/*
 * The inside of a mailbox, for its two halves: send.c and receive.c. Steps of
 * progress return 1 if they did something, 0 if not, or a fatal error.
 */
#ifndef ZCOLL_P2P_PEER_H
#define ZCOLL_P2P_PEER_H

#include "base/error.h"
#include "p2p/match.h"

/* The most packets that one step of progress handles. */
#define ZCOLL_BURST 32

/**
 * struct zcoll_partner - our business with one rank, on one track
 * @link: to it; NULL on the later tracks of a rank of our node
 * @rank: its
 * @track: which
 * @pending: transfers that name it, or have matched a message of its
 * @charged: for all the eager messages that we have sent it
 * @credit: how much of that it is known to have freed
 * @unsent: sends that it has yet to hear of, oldest first
 * @streaming: sends that it has asked us to stream
 * @fetching: receives that read its buffers
 * @replying: receives that owe it a packet
 * @streamed: receives that have asked it to stream
 */
struct zcoll_partner {
	struct zcoll_link *link;
	int rank;
	int track;
	size_t pending;
	uint64_t charged;
	uint64_t credit;
	struct list unsent;
	struct list streaming;
	struct list fetching;
	struct list replying;
	struct list streamed;
};

/**
 * struct zcoll_p2p
 * @rank: ours
 * @size: ranks
 * @nr_partners: that many for each track
 * @error: what it was cancelled with
 * @first: the partner at which progress starts; it moves, so that none starves
 * @unaddressed: receives from any source that have no message yet
 * @transfers: all that have not ended
 * @draining: after a cancellation, the receives that a read still writes for
 * @misfit: a receive that cannot take its message, for progress to report
 * @next_id: for an offer
 * @stream: see &struct zcoll_p2p_setup
 * @stream_min: from its tuning
 * @hub: the links over shared memory
 * @partners: by track, and then by rank
 * @bytes: taken from other ranks, by path
 * @staged: see &struct zcoll_stats
 * @matcher: receives and messages that have yet to meet
 * @offers: sends that await a reply, by partner and id
 */
struct zcoll_p2p {
	int rank;
	int size;
	int nr_partners;
	int error;
	int first;
	size_t unaddressed;
	struct list transfers;
	struct list draining;
	struct zcoll_transfer *misfit;
	uint64_t next_id;
	zcoll_copy_fn stream;
	size_t stream_min;
	struct zcoll_hub *hub;
	struct zcoll_partner *partners;
	uint64_t *bytes;
	uint64_t staged;
	struct zcoll_matcher matcher;
	struct zcoll_queues offers;
};

static inline struct zcoll_partner *
zcoll_partner_at(const struct zcoll_p2p *p2p, int rank, int track)
{
	return &p2p->partners[track * p2p->size + rank];
}

/* Whether any transfer may be waiting for its packets. */
static inline bool zcoll_has_business(const struct zcoll_p2p *p2p,
				      const struct zcoll_partner *partner)
{
	return partner->pending || (p2p->unaddressed && !partner->track);
}

/* What an eager message costs of the window: all that keeping it would take. */
static inline size_t zcoll_charge(size_t bytes)
{
	return sizeof(struct zcoll_arrival) + bytes;
}

static inline struct zcoll_transfer *zcoll_next_in(const struct list *list)
{
	return list_first(list, struct zcoll_transfer, turn);
}

static inline void zcoll_move_to(struct list *list,
				 struct zcoll_transfer *transfer)
{
	list_del(&transfer->turn);
	list_add_tail(list, &transfer->turn);
}

static inline void zcoll_succeed(struct zcoll_partner *partner,
				 struct zcoll_transfer *transfer)
{
	partner->pending--;
	list_del(&transfer->turn);
	list_del(&transfer->link);
	transfer->done(transfer, 0);
}

static inline int zcoll_bad_packet(const struct zcoll_p2p *p2p,
				   const struct zcoll_partner *partner)
{
	return zcoll_error(-EPROTO, "rank %d sent rank %d a malformed packet",
			   partner->rank, p2p->rank);
}

void zcoll_send_post(struct zcoll_p2p *p2p, struct zcoll_transfer *send);

/* Takes a FETCHING, FETCHED or STREAM. Returns 0 or an error. */
int zcoll_send_hear(struct zcoll_p2p *p2p, struct zcoll_partner *partner,
		    const struct zcoll_packet *packet);
int zcoll_send_progress(struct zcoll_p2p *p2p, struct zcoll_partner *partner);

void zcoll_receive_post(struct zcoll_p2p *p2p, struct zcoll_transfer *receive);

/* Reads the partner's packets. */
int zcoll_receive_listen(struct zcoll_p2p *p2p, struct zcoll_partner *partner);

/* Fetches, and replies. */
int zcoll_receive_progress(struct zcoll_p2p *p2p,
			   struct zcoll_partner *partner);

/* The error, with its message, of the mailbox's misfit. */
int zcoll_receive_complain(const struct zcoll_p2p *p2p);

#endif /* ZCOLL_P2P_PEER_H */
