/* SPDX-License-Identifier: MIT */
/*
 * The state of a communicator, which lib/comm creates and destroys.
 *
 * Its collectives run one at a time, in the order of their calls. The one that
 * may run is said to have the turn.
 */
#ifndef ZCOLL_CORE_COMM_H
#define ZCOLL_CORE_COMM_H

#include "base/ds/interval.h"
#include "boot/av.h"
#include "core/node.h"
#include "core/scratch.h"
#include "plan/cache.h"
#include "trace/trace.h"

struct zcoll_chunked;
struct zcoll_p2p;

/**
 * struct zcoll_multinode - the extra state of a communicator that spans nodes
 * @net_context: our end on the network; the node points to it too, to report a
 *             failure
 * @av: how to reach each rank
 * @topology: which ranks are on which node
 * @rail_offset: rotates the rail order, so that copies of a communicator start
 *             on different rails
 * @nr_copies: how many communicators with all its ranks have been derived from
 *             it
 * @rails_in_use: a bit for each of the job's rails that it uses; @topology
 *             counts only these
 * @rails: for each rank, the rails to it in order of preference; see p2p/p2p.h
 * @shrunk: the shrink protocol has run on it, and cannot run again
 * @agreement_buf: scratch memory of a leader's exchange, allocated on first use
 * @chunked: the state of large calls, allocated likewise
 */
struct zcoll_multinode {
	struct zcoll_net_context *net_context;
	struct zcoll_av *av;
	struct zcoll_topology topology;
	unsigned int rail_offset;
	unsigned int nr_copies;
	unsigned int rails_in_use;
	uint8_t *rails;
	bool shrunk;
	char *agreement_buf;
	struct zcoll_chunked *chunked;
};

/**
 * struct zcoll_backlog - a communicator's batches; see async/backlog.h
 * @nr_polled: how many are polled in each pass. If 0, there are no others
 *             either, and @unpolled need not be initialised.
 * @unpolled: the ops that are dormant or woken, oldest first
 * @next_probe: when to check again that their peers are alive
 */
struct zcoll_backlog {
	size_t nr_polled;
	struct list unpolled;
	uint64_t next_probe;
};

/**
 * struct zcoll_comm - a communicator, or a round-robin group of them
 * @node: its ranks on this node, or those of a group's first member; NULL once
 *        it is destroyed, and in a forked child
 * @multinode: NULL unless its ranks are on several nodes
 * @turns: the number of collectives that are running or queued; see
 *         async/scheduler.c
 * @plain: a blocking collective can run directly on the node, with no schedule,
 *         observer or trace event
 * @serialized: it has the flag ZCOLL_SERIALIZED
 * @shut: zcoll_shutdown() has been called
 * @shrunk: zcoll_shrink() has succeeded
 * @successor: the communicator that a failed shrink has made so far, or NULL;
 *             see comm/derive.c
 * @members: those of a group; any other communicator is its own only member
 * @rotation: counts collectives, so that a group can pick its members in order
 * @self: serves as @members when there is no group
 * @handles: one for the caller and one for each group; dropping the last
 *           destroys the communicator
 * @refs: references to this structure: one for all @handles together, one for
 *        each request, and one for each group
 * @link: in the process's list of communicators
 * @listing: in the list of those that the flight recorder shows, or empty;
 *           under the process's lock
 * @host_table: the ranks' hosts, which its communicator record points to; or
 *             NULL
 * @trace: what trace sinks see; all zeroes in a group, and until
 *         zcoll_comm_publish()
 * @observer: the caller's callback, or NULL
 * @messages: the number of point-to-point operations begun
 * @remote_bytes: what they, and plans, have received from another socket
 * @polled_at: the time of the progress thread's last pass that polled @p2p
 * @backlog: belongs to the progress thread
 * @scratch: belongs to the collective whose turn it is
 * @tables: so do these
 * @queue: the ops that have the turn or wait for it; under the scheduler's lock
 * @active: the number of ops that have not ended; under the scheduler's lock
 * @closing: it is being destroyed, so no op may start; under the scheduler's
 *           lock
 * @lock: guards the fields below and all calls on @p2p; never held during a
 *        wait
 * @p2p: the p2p context, created on first use
 * @registrations: the buffers that the caller or a persistent request has
 *             registered
 * @plans: those of recent calls; a group uses its first member's
 * @lazy_topology: that of its nodes, or of its ranks if they are on one node;
 *             made on first use, and then constant
 */
struct zcoll_comm {
	struct zcoll_node *node;
	int rank;
	int size;
	unsigned int turns;
	bool plain;
	bool serialized;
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
	uint64_t remote_bytes;
	uint64_t polled_at;
	struct zcoll_backlog backlog;
	struct zcoll_scratch scratch;
	struct zcoll_tables tables;

	struct list queue;
	size_t active;
	bool closing;

	pthread_mutex_t lock;
	struct zcoll_p2p *p2p;
	struct zcoll_interval_tree registrations;
	struct zcoll_plan_cache plans;
	struct zcoll_topology lazy_topology;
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

/*
 * Turns the @rail of a plan's step into an index into our rails to @peer. The
 * plan may have been made for any number of rails.
 */
int zcoll_multinode_rail_index(const struct zcoll_comm *comm, int peer,
			       int rail);

struct zcoll_comm *zcoll_comm_get(struct zcoll_comm *comm);
void zcoll_comm_put(struct zcoll_comm *comm);

/* Must follow any change to what &zcoll_comm.plain depends on. */
void zcoll_comm_update_plain(struct zcoll_comm *comm);

/*
 * If @err has failed one member of a group, fails the others too. Returns the
 * error to report.
 */
int zcoll_comm_share_failure(const struct zcoll_comm *comm, int err);

/* Returns 0 if an operation may start; else the error, with the message set. */
int zcoll_comm_refusal(const struct zcoll_comm *comm, const char *operation);

/* Calls the observer, if there is one. Sets @observation->size. */
void zcoll_comm_observe(const struct zcoll_comm *comm,
			struct zcoll_observation *observation);

/* One operation between zcoll_instrument_begin() and zcoll_instrument_end(). */
struct zcoll_op_event {
	struct zcoll_comm *comm;
	struct zcoll_observation observation;
	struct zcoll_trace_event trace;
};

#endif /* ZCOLL_CORE_COMM_H */
