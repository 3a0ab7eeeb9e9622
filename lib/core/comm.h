/* SPDX-License-Identifier: MIT */
/* The state of a communicator. lib/comm creates and destroys it. */
#ifndef ZCOLL__COMM_H
#define ZCOLL__COMM_H

#include "base/ds/interval.h"
#include "boot/tcp_bootstrap.h"
#include "core/node.h"
#include "core/scratch.h"
#include "plan/plan.h"
#include "trace/trace.h"

struct zcoll_p2p;

/**
 * struct zcoll_multinode
 * @net_context: our end on the network; the node's too, for it to report a failure
 * @records: by rank
 * @topology: of the ranks
 * @rail_offset: how far it moves each pair of ranks on from the rail that they prefer
 * @nr_copies: communicators of all its ranks that have been made from it
 * @rails_in_use: a bit for each of the job's rails; @topology counts only these
 * @rails: for each rank, the rail of each track to it; see p2p/p2p.h
 * @flat_tree: the reduction tree is that of one node with the ranks in its order
 * @shrunk: it has had its census
 * @agreement_buf: scratch of the roll call, made when it is first needed
 */
struct zcoll_multinode {
	struct zcoll_net_context *net_context;
	struct zcoll_record *records;
	struct zcoll_topology topology;
	unsigned int rail_offset;
	unsigned int nr_copies;
	unsigned int rails_in_use;
	uint8_t *rails;
	bool flat_tree;
	bool shrunk;
	char *agreement_buf;
};

/**
 * struct zcoll_backlog - a communicator's batches; zeroes if it has had none
 * @nr_polled: if 0, there are no others either
 * @unpolled: the runs that are dormant or woken, oldest first
 * @next_probe: when to ask whether their partners are still there
 */
struct zcoll_backlog {
	size_t nr_polled;
	struct list unpolled;
	uint64_t next_probe;
};

/**
 * struct zcoll_comm - a communicator, or a round-robin group of them
 * @node: its ranks, or those of a group's first member; NULL once destroyed,
 *        and in a forked child
 * @multinode: NULL unless its ranks are on several nodes
 * @rank: ours
 * @size: ranks
 * @turns: collectives that run or are queued; see schedule.c
 * @plain: a blocking collective needs nothing but the node
 * @shut: zcoll_shutdown() has been called
 * @shrunk: zcoll_shrink() has succeeded
 * @successor: what a failed shrink has made so far, or NULL; see derive.c
 * @members: of a group; any other communicator is its own only member
 * @nr_members: how many
 * @rotation: collectives that a group has handed out
 * @self: stands in for the array of one member
 * @handles: the caller's and those of groups; the last one destroys
 * @refs: keep this structure: one for all @handles, one for each request, and
 *        one for each group
 * @link: in the process's list
 * @listing: among those on the board, or empty; under the process's lock
 * @host_table: what its sheet points to, or NULL
 * @trace: how sinks see it; all zeroes in a group, and while it is being made
 * @observer: the caller's, or NULL
 * @observer_arg: for it
 * @messages: point-to-point operations begun
 * @polled_at: the pass of the progress thread that last polled @p2p
 * @backlog: the batches that wait on that thread
 * @scratch: belongs to the collective whose turn it is
 * @queue: runs that have a turn or wait for one; under the schedule's lock
 * @active: runs that have not ended; likewise
 * @closing: it is being destroyed, so no run may start; likewise
 * @lock: guards what follows, and calls on the mailbox; never held in a wait
 * @p2p: made when it is first needed
 * @registrations: explicit ones, and those of persistent requests
 */
struct zcoll_comm {
	struct zcoll_node *node;
	int rank;
	int size;
	unsigned int turns;
	bool plain;
	bool shut;
	bool shrunk;
	struct zcoll_multinode *multinode;
	struct zcoll_comm *successor;

	struct zcoll_comm **members;
	size_t nr_members;
	size_t rotation;
	struct zcoll_comm *self;
	size_t handles;
	size_t refs;
	struct list link;
	struct list listing;
	void *host_table;
	struct zcoll_trace_comm trace;
	zcoll_observer_fn observer;
	void *observer_arg;
	uint64_t messages;
	uint64_t polled_at;
	struct zcoll_backlog backlog;
	struct zcoll_scratch scratch;

	struct list queue;
	size_t active;
	bool closing;

	pthread_mutex_t lock;
	struct zcoll_p2p *p2p;
	struct zcoll_interval_tree registrations;
};

static inline bool zcoll_is_group(const struct zcoll_comm *comm)
{
	return comm->members != &comm->self;
}

#define for_each_member(member, comm)                                       \
	for (struct zcoll_comm **at_ = (comm)->members, *member;            \
	     at_ < (comm)->members + (comm)->nr_members && (member = *at_); \
	     at_++)

/* The number of @rank in our node, or -1 if it is on another. */
static inline int zcoll_local_rank(const struct zcoll_comm *comm, int rank)
{
	const struct zcoll_topology *topology;

	if (!comm->multinode)
		return rank;
	topology = &comm->multinode->topology;
	if (topology->node[rank] != topology->node[comm->rank])
		return -1;
	return topology->position[rank] - topology->first[topology->node[rank]];
}

static inline int zcoll_nr_rails(const struct zcoll_comm *comm)
{
	return comm->multinode ? comm->multinode->topology.nr_rails : 1;
}

/* The track to @peer for a step on @rail, of a plan for any number of rails. */
int zcoll_multinode_rail_index(const struct zcoll_comm *comm, int peer, int rail);

struct zcoll_comm *zcoll_comm_get(struct zcoll_comm *comm);
void zcoll_comm_put(struct zcoll_comm *comm);

/* After a change to anything that @plain depends on. */
void zcoll_comm_update_plain(struct zcoll_comm *comm);

/* Returns @err. If it is one that has failed a group's member, fails the rest. */
int zcoll_comm_share_failure(const struct zcoll_comm *comm, int err);

/* Why no operation can start, with the message set; or 0. */
int zcoll_comm_refusal(const struct zcoll_comm *comm, const char *operation);

/* @observation needs no size. */
void zcoll_comm_observe(const struct zcoll_comm *comm,
			struct zcoll_observation *observation);

/* One operation between zcoll_instrument_begin() and zcoll_instrument_end(). */
struct zcoll_op_event {
	struct zcoll_comm *comm;
	struct zcoll_observation observation;
	struct zcoll_trace_event trace;
};

#endif /* ZCOLL__COMM_H */
