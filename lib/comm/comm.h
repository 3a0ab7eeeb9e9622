/* SPDX-License-Identifier: MIT */
/* Communicators, and what this process keeps about all of them. */
#ifndef ZCOLL_COMM_COMM_H
#define ZCOLL_COMM_COMM_H

#include "async/backlog.h"
#include "coll/exec/scratch.h"
#include "p2p/p2p.h"
#include "core/node.h"
#include "trace/trace.h"

struct zcoll_multinode;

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
 * @roster: what its sheet points to, or NULL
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
	void *roster;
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

/* comm.c */

/* Takes over @node and @multinode, which may be NULL, even on failure. */
int zcoll_comm_adopt(struct zcoll_node *node, struct zcoll_multinode *multinode,
		     struct zcoll_comm **comm);
int zcoll_comm_group(struct zcoll_comm *const *members, size_t nr,
		     struct zcoll_comm **comm);
void zcoll_comm_destroy(struct zcoll_comm *comm);
struct zcoll_comm *zcoll_comm_get(struct zcoll_comm *comm);
void zcoll_comm_put(struct zcoll_comm *comm);

/* After a change to anything that @plain depends on. */
void zcoll_comm_review(struct zcoll_comm *comm);

/* Returns @err. If it is one that has failed a group's member, fails the rest. */
int zcoll_comm_share_failure(const struct zcoll_comm *comm, int err);

/* Why no operation can start, with the message set; or 0. */
int zcoll_comm_refusal(const struct zcoll_comm *comm, const char *operation);

/* Also looks for trouble on other ranks, which no call has met yet. */
int zcoll_comm_async_error(struct zcoll_comm *comm);

/* Adds to @stats; not for a group. */
void zcoll_comm_count(struct zcoll_comm *comm, struct zcoll_stats *stats);

/* The same for exit(), which may come from a handler that interrupted the holder. */
void zcoll_comm_count_unlocked(const struct zcoll_comm *comm,
			       struct zcoll_stats *stats);

/* @observation needs no size. */
void zcoll_comm_observe(const struct zcoll_comm *comm,
			struct zcoll_observation *observation);

/* register.c: @owner tells whose registration it is; NULL is the caller's. */

int zcoll_comm_register(struct zcoll_comm *comm, const void *owner,
			const void *ptr, size_t len);
int zcoll_comm_deregister(struct zcoll_comm *comm, const void *ptr);
void zcoll_comm_deregister_owner(struct zcoll_comm *comm, const void *owner);
void zcoll_comm_deregister_all(struct zcoll_comm *comm);

/* derive.c: @settings and @name are for the new communicator. */

struct zcoll_derive_args {
	bool shrink;
	int color;
	int key;
	struct zcoll_settings settings;
	const char *name;
};

int zcoll_comm_derive(struct zcoll_comm *comm,
		      const struct zcoll_derive_args *args,
		      struct zcoll_comm **result);

/* ceremony.c */

int zcoll_comm_warm_up(struct zcoll_comm *comm,
		       const struct zcoll_op_options *options);
int zcoll_comm_shutdown(struct zcoll_comm *comm,
			const struct zcoll_op_options *options);

/* process.c */

/* Must precede anything that a forked child would have to let go of. */
void zcoll_process_init(void);
void zcoll_process_add(struct zcoll_comm *comm);

/* See zcoll_set_identity(). */
int zcoll_process_identify(const struct zcoll_job_place *place);

/* Shows tools a communicator that has been added, once its @trace is set. */
void zcoll_process_list(struct zcoll_comm *comm);
void zcoll_process_remove(struct zcoll_comm *comm);

#endif /* ZCOLL_COMM_COMM_H */
