/* SPDX-License-Identifier: MIT */
/* The messages and the state of the protocol in protocol.c. */
#ifndef ZCOLL_COMM_SHRINK_PROTOCOL_H
#define ZCOLL_COMM_SHRINK_PROTOCOL_H

#include "comm/multinode.h"
#include "core/waiter.h"

/* Lengths of time, each as the number that an epoch is divided by. */
enum {
	GRACE = 8, /* a silent leader is passed over, and a deputy reports */
	SEARCH = 8, /* its successor writes to all ranks of the silent nodes */
	FIRM = 2, /* a leader may leave out ranks that it has not heard of */
};

enum stage {
	ABSENT,
	FOLLOWING,
	REPORTING,
	PROPOSED,
	DECIDED
};

/* How to reach a rank's next communicator. */
struct addr {
	uint64_t net_context;
	struct zcoll_shm_addr shm_addr;
};

/* What a leader or a deputy says of a rank of its node. See &struct rank_state. */
struct report {
	struct addr addr;
	uint32_t heard;
	uint16_t gone;
	uint16_t follows;
};

/**
 * struct msg - a rank's state
 * @stage: an &enum stage. A leader or a deputy says FOLLOWING to those that need no
 *         more.
 * @too_late: others have gone on, so the ranks on the list will all fail
 * @firm: the sender could decide on its list
 * @epoch: from 0
 * @leader: the rank that the sender follows, or its own
 * @addr: the sender's
 *
 * With REPORTING and PROPOSED, a &struct report for each rank of its node follows;
 * with DECIDED, a &struct addr for each rank. PROPOSED and DECIDED end with the
 * list: a byte for each rank, 1 if that rank is on it.
 */
struct msg {
	uint16_t stage;
	uint16_t too_late;
	uint32_t firm;
	uint32_t epoch;
	uint32_t leader;
	struct addr addr;
};

/**
 * struct contact - a rank that we exchange messages with
 * @link: in the list of all
 * @rank: its rank
 * @latest: its latest message, or NULL
 * @losses: see zcoll_net_context_reconnect()
 * @gone: that function has returned false
 * @sent: a digest of our last message to it, or 0 if that may have been lost
 * @sent_head: a digest of the part of it that is never held back
 * @sent_at: when it was sent
 */
struct contact {
	struct list link;
	int rank;
	struct zcoll_rx_buffer *latest;
	unsigned int losses;
	bool gone;
	uint64_t sent, sent_head, sent_at;
};

/**
 * struct rank_state - what we know of a rank
 * @addr: valid once it has been heard of
 * @contact: NULL unless it is one
 * @heard: one more than the last epoch that it is known to have joined, or 0
 * @gone: it has died or left, as we or a leader of its node have seen
 * @dropped: it is left off our list permanently
 */
struct rank_state {
	struct addr addr;
	struct contact *contact;
	uint32_t heard;
	bool gone, dropped;
};

/**
 * struct shrink - our state in the protocol
 * @waiter: its deadline ends the epoch
 * @timeout_ns: the length of an epoch
 * @comm: the old communicator
 * @msg: our state, which may be ahead of what we have sent
 * @epoch_at: when we joined this epoch
 * @leading_at: when we last became a leader
 * @ranks: by rank
 * @contacts: the ranks of our node, and for a leader about one of each other node
 * @reports: a leader's or a deputy's, on the ranks of our node
 * @settled: none of those is still waited for
 * @list: the ranks that we propose
 * @covered: scratch, with a byte for each rank
 * @nr_without_us: the size of the largest list that was decided without us
 * @error: -ENOMEM, once there has been no memory for a contact
 */
struct shrink {
	struct zcoll_waiter waiter;
	uint64_t timeout_ns;
	struct zcoll_comm *comm;
	struct msg msg;
	uint64_t epoch_at, leading_at;
	struct rank_state *ranks;
	struct list contacts;
	struct report *reports;
	bool settled;
	char *list;
	char *covered;
	int nr_without_us;
	int error;
};

static inline const struct zcoll_topology *
topology_of(const struct shrink *shrink)
{
	return &shrink->comm->multinode->topology;
}

static inline int node_of(const struct shrink *shrink, int rank)
{
	return topology_of(shrink)->node[rank];
}

static inline int nr_ranks_of(const struct shrink *shrink, int node)
{
	return topology_of(shrink)->first[node + 1] -
	       topology_of(shrink)->first[node];
}

/* Returns the rank at @index among those of @node, in rank order, or -1. */
static inline int rank_of(const struct shrink *shrink, int node, int index)
{
	const struct zcoll_topology *topology = topology_of(shrink);

	return index < nr_ranks_of(shrink, node) ?
		       topology->order[topology->first[node] + index] :
		       -1;
}

#define for_each_rank_of(shrink, node, rank) \
	for (int index = 0, rank;            \
	     ((rank) = rank_of(shrink, node, index)) >= 0; index++)

static inline bool leads(const struct shrink *shrink)
{
	return (int)shrink->msg.leader == shrink->comm->rank;
}

static inline bool has_passed(const struct shrink *shrink, uint64_t since,
			      unsigned int part)
{
	return shrink->waiter.now >= time_add(since, shrink->timeout_ns / part);
}

/* Returns NULL if there is no contact, or no message from it. */
static inline const struct msg *msg_of(const struct contact *contact)
{
	return contact && contact->latest ?
		       (const void *)contact->latest->payload :
		       NULL;
}

static inline const struct report *reports_of(const struct msg *msg)
{
	return (const void *)(msg + 1);
}

static inline const struct addr *addrs_of(const struct msg *msg)
{
	return (const void *)(msg + 1);
}

static inline const char *list_of(const struct shrink *shrink,
				  const struct msg *msg)
{
	if (msg->stage == DECIDED)
		return (const char *)(addrs_of(msg) + shrink->comm->size);
	return (const char *)(reports_of(msg) +
			      nr_ranks_of(shrink,
					  node_of(shrink, (int)msg->leader)));
}

/* messages.c */

/* Finds or adds a contact. Returns NULL for our own rank, or without memory. */
struct contact *zcoll_shrink_contact(struct shrink *shrink, int rank);
void zcoll_shrink_free_contacts(struct shrink *shrink);

/* Connects again where necessary. Returns whether any is newly lost or gone. */
bool zcoll_shrink_check_contacts(struct shrink *shrink);

/* Takes the next well-formed message, and returns its sender, or NULL. */
const struct contact *zcoll_shrink_receive(struct shrink *shrink);

/* Sends our state to the ranks that need it, and do not have it. */
void zcoll_shrink_send(struct shrink *shrink);

/* Sends our decision, and leaves it with the net context. May return -ENOMEM. */
int zcoll_shrink_announce(struct shrink *shrink);

#endif /* ZCOLL_COMM_SHRINK_PROTOCOL_H */
