/* SPDX-License-Identifier: MIT */
/*
 * The transfers of one operation, and the wait for them. Any thread that waits
 * on a communicator's p2p context makes progress on the transfers of all its
 * sets.
 */
#ifndef ZCOLL_P2P_TRANSFER_SET_H
#define ZCOLL_P2P_TRANSFER_SET_H

#include "core/comm.h"
#include "core/waiter.h"
#include "p2p/p2p.h"

struct zcoll_op;

/**
 * struct zcoll_transfer_set
 * @waiter: its wait ends when at most @target entries are pending, or on
 *          failure
 * @comm: never a group
 * @op_name: names the operation in messages
 * @timeout_ns: the longest time without progress
 * @slack_ns: added to the timeout, but not to the time that its message states
 * @entries: the pending ones; under the communicator's lock
 * @pending: their number, lowered by a release store when one ends
 * @moved: a measure of progress, taken when the deadline was last set
 * @next_count: with many entries, when to measure their progress again
 * @notify: if set, called with @op when the last entry ends, under the
 *          communicator's lock
 * @shares_polls: only the progress thread polls this set
 * @cancelled: an entry has ended without its data
 */
struct zcoll_transfer_set {
	struct zcoll_waiter waiter;
	struct zcoll_comm *comm;
	struct zcoll_op_name op_name;
	uint64_t timeout_ns;
	uint64_t slack_ns;
	struct list entries;
	size_t pending;
	size_t target;
	size_t moved;
	uint64_t next_count;
	void (*notify)(struct zcoll_op *op);
	struct zcoll_op *op;
	bool shares_polls;
	bool cancelled;
};

/*
 * The caller fills in @transfer, except for its callback. Read @done with an
 * acquire load.
 */
struct zcoll_transfer_entry {
	struct zcoll_transfer transfer;
	struct zcoll_transfer_set *transfers;
	struct list link;
	bool done;
};

/* If this fails, so has the communicator. */
int zcoll_transfer_set_init(struct zcoll_transfer_set *transfers,
			    struct zcoll_comm *comm,
			    const struct zcoll_op_name *op_name,
			    uint64_t timeout_ns);

/*
 * The entry belongs to the set until it is done, or a wait has failed. @task is
 * the profiler task that it is part of, or NULL.
 */
void zcoll_transfer_set_post(struct zcoll_transfer_set *transfers,
			     struct zcoll_transfer_entry *entry,
			     struct zcoll_task *task);

/* Prepares the waiter, for a caller that polls it itself. */
void zcoll_transfer_set_expect(struct zcoll_transfer_set *transfers,
			       size_t target);

/*
 * Waits until at most @target entries are pending. After an error the
 * communicator has failed, and none is pending.
 */
int zcoll_transfer_set_wait(struct zcoll_transfer_set *transfers,
			    size_t target);

/*
 * For a caller that seldom polls: calls @notify(@op) when the last entry ends.
 */
void zcoll_transfer_set_notify(struct zcoll_transfer_set *transfers,
			       void (*notify)(struct zcoll_op *op),
			       struct zcoll_op *op);

/* The time by which such a caller must poll again, to enforce the timeout. */
uint64_t
zcoll_transfer_set_next_check(const struct zcoll_transfer_set *transfers);

/* Whether any pending transfer of @comm waits for a rank that has gone. */
bool zcoll_transfer_set_any_peer_lost(struct zcoll_comm *comm);

/* Only the thread that polls the set may call this. The timeout starts now. */
void zcoll_transfer_set_set_timeout(struct zcoll_transfer_set *transfers,
				    uint64_t timeout_ns);

/*
 * The set's only entry must be a receive. Unless that has been matched, the
 * wait ends with -ECANCELED, and the communicator stays usable.
 */
void zcoll_transfer_set_cancel_receive(struct zcoll_transfer_set *transfers);

/* Calls @step on the p2p context, creating that first if necessary. */
int zcoll_transfer_set_warm(struct zcoll_comm *comm,
			    int (*step)(struct zcoll_p2p *p2p));

#endif /* ZCOLL_P2P_TRANSFER_SET_H */
