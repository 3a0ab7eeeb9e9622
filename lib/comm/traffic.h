/* SPDX-License-Identifier: MIT */
/*
 * The transfers of one operation, and the wait for them. Any thread that waits
 * on a communicator's mailbox moves the transfers of all.
 */
#ifndef ZCOLL_COMM_TRAFFIC_H
#define ZCOLL_COMM_TRAFFIC_H

#include "comm/comm.h"
#include "node/waiter.h"

struct zcoll_run;

/**
 * struct zcoll_traffic
 * @waiter: ends when at most @target parcels are pending, or on failure
 * @comm: never a group
 * @caption: names the operation
 * @timeout_ns: the longest that nothing of it may move
 * @slack_ns: added to that, but not to what a message says
 * @parcels: those that are pending; under the communicator's lock
 * @pending: how many; a release store when one ends
 * @target: see @waiter
 * @moved: what had moved when the deadline was last set
 * @next_count: with many parcels, when to add up what they have moved
 * @run: NULL, or what is notified as the last parcel ends; under that lock
 * @shares_polls: only the progress thread looks at it
 * @cancelled: a parcel ended without its data
 */
struct zcoll_traffic {
	struct zcoll_waiter waiter;
	struct zcoll_comm *comm;
	struct zcoll_caption caption;
	uint64_t timeout_ns;
	uint64_t slack_ns;
	struct list parcels;
	size_t pending;
	size_t target;
	size_t moved;
	uint64_t next_count;
	struct zcoll_run *run;
	bool shares_polls;
	bool cancelled;
};

/* The caller fills in @transfer, but for its callback. Read @done with acquire. */
struct zcoll_parcel {
	struct zcoll_transfer transfer;
	struct zcoll_traffic *traffic;
	struct list link;
	bool done;
};

/* An error has failed the communicator. */
int zcoll_traffic_init(struct zcoll_traffic *traffic, struct zcoll_comm *comm,
		       const struct zcoll_caption *caption,
		       uint64_t timeout_ns);

/*
 * The parcel is the traffic's until it is done, or a wait has failed. @task is
 * what a plugin knows it to be part of, or NULL.
 */
void zcoll_traffic_post(struct zcoll_traffic *traffic,
			struct zcoll_parcel *parcel, struct zcoll_task *task);

/* Readies the waiter, for a caller that does its own looking. */
void zcoll_traffic_expect(struct zcoll_traffic *traffic, size_t target);

/*
 * Waits until at most @target parcels are pending. After an error, which has
 * failed the communicator, none is.
 */
int zcoll_traffic_wait(struct zcoll_traffic *traffic, size_t target);

/* For a caller that looks only now and then: has the end notify @run. */
void zcoll_traffic_notify(struct zcoll_traffic *traffic, struct zcoll_run *run);

/* When such a caller must look again, for the sake of the deadline. */
uint64_t zcoll_traffic_next_check(const struct zcoll_traffic *traffic);

/* Whether a rank has gone that any pending parcel of @comm is waiting for. */
bool zcoll_traffic_any_partner_lost(struct zcoll_comm *comm);

/* For whoever looks at the traffic. The new timeout runs from now. */
void zcoll_traffic_set_timeout(struct zcoll_traffic *traffic,
			       uint64_t timeout_ns);

/*
 * Its one parcel is a receive. Unless that has met its message, the wait ends
 * with -ECANCELED, and the communicator goes on.
 */
void zcoll_traffic_cancel_receive(struct zcoll_traffic *traffic);

/* Calls @step on the mailbox, which it makes if need be. */
int zcoll_traffic_warm(struct zcoll_comm *comm,
		       int (*step)(struct zcoll_mailbox *mailbox));

#endif /* ZCOLL_COMM_TRAFFIC_H */
