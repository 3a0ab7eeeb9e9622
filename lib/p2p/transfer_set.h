/* SPDX-License-Identifier: MIT */
/*
 * The transfers of one operation, and the wait for them. Any thread that waits
 * on a communicator's mailbox moves the transfers of all.
 */
#ifndef ZCOLL_P2P_TRANSFER_SET_H
#define ZCOLL_P2P_TRANSFER_SET_H

#include "core/comm.h"
#include "core/waiter.h"
#include "p2p/p2p.h"

struct zcoll_op;

/**
 * struct zcoll_transfer_set
 * @waiter: ends when at most @target parcels are pending, or on failure
 * @comm: never a group
 * @op_name: names the operation
 * @timeout_ns: the longest that nothing of it may move
 * @slack_ns: added to that, but not to what a message says
 * @entries: those that are pending; under the communicator's lock
 * @pending: how many; a release store when one ends
 * @target: see @waiter
 * @moved: what had moved when the deadline was last set
 * @next_count: with many parcels, when to add up what they have moved
 * @notify: if set, called with @op when the last entry ends, under that lock
 * @op: see @notify
 * @shares_polls: only the progress thread looks at it
 * @cancelled: a parcel ended without its data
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

/* The caller fills in @transfer, but for its callback. Read @done with acquire. */
struct zcoll_transfer_entry {
	struct zcoll_transfer transfer;
	struct zcoll_transfer_set *transfers;
	struct list link;
	bool done;
};

/* An error has failed the communicator. */
int zcoll_transfer_set_init(struct zcoll_transfer_set *transfers,
			    struct zcoll_comm *comm,
			    const struct zcoll_op_name *op_name,
			    uint64_t timeout_ns);

/*
 * The parcel is the traffic's until it is done, or a wait has failed. @task is
 * what a plugin knows it to be part of, or NULL.
 */
void zcoll_transfer_set_post(struct zcoll_transfer_set *transfers,
			     struct zcoll_transfer_entry *entry,
			     struct zcoll_task *task);

/* Readies the waiter, for a caller that does its own looking. */
void zcoll_transfer_set_expect(struct zcoll_transfer_set *transfers,
			       size_t target);

/*
 * Waits until at most @target parcels are pending. After an error, which has
 * failed the communicator, none is.
 */
int zcoll_transfer_set_wait(struct zcoll_transfer_set *transfers,
			    size_t target);

/* For a caller that looks only now and then: has the end notify @run. */
void zcoll_transfer_set_notify(struct zcoll_transfer_set *transfers,
			       void (*notify)(struct zcoll_op *op), struct zcoll_op *op);

/* When such a caller must look again, for the sake of the deadline. */
uint64_t
zcoll_transfer_set_next_check(const struct zcoll_transfer_set *transfers);

/* Whether a rank has gone that any pending parcel of @comm is waiting for. */
bool zcoll_transfer_set_any_peer_lost(struct zcoll_comm *comm);

/* For whoever looks at the traffic. The new timeout runs from now. */
void zcoll_transfer_set_set_timeout(struct zcoll_transfer_set *transfers,
				    uint64_t timeout_ns);

/*
 * Its one parcel is a receive. Unless that has met its message, the wait ends
 * with -ECANCELED, and the communicator goes on.
 */
void zcoll_transfer_set_cancel_receive(struct zcoll_transfer_set *transfers);

/* Calls @step on the mailbox, which it makes if need be. */
int zcoll_transfer_set_warm(struct zcoll_comm *comm,
			    int (*step)(struct zcoll_p2p *p2p));

#endif /* ZCOLL_P2P_TRANSFER_SET_H */
