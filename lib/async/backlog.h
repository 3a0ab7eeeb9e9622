/* SPDX-License-Identifier: MIT */
/*
 * Decides which unfinished batches the progress thread polls, so that its work
 * is in proportion to what arrives and not to what is posted. Polling any batch
 * moves the messages of all batches on its communicator, so each pass polls
 * only the oldest few. The others are dormant until their last message ends,
 * their deadline needs checking, a peer has gone, or they become one of the
 * oldest.
 *
 * Only the progress thread calls these functions. @tasks is its list of the ops
 * to poll, which holds every batch that is not dormant.
 */
#ifndef ZCOLL_ASYNC_BACKLOG_H
#define ZCOLL_ASYNC_BACKLOG_H

#include "base/ds/list.h"

struct zcoll_op;

enum zcoll_backlog_state {
	ZCOLL_BACKLOG_NONE, /* a collective, or a batch before or after its wait */
	ZCOLL_BACKLOG_POLLED,
	ZCOLL_BACKLOG_WOKEN, /* dormant again after one poll */
	ZCOLL_BACKLOG_DORMANT,
};

/* Called for a batch that has just been added to the tasks. */
void zcoll_backlog_add(struct zcoll_op *op);

/* Called for a batch whose wait is over, and that has left the tasks. */
void zcoll_backlog_remove(struct zcoll_op *op, struct list *tasks);

/*
 * Called after a poll that did not end the wait. Returns whether it woke an op.
 */
bool zcoll_backlog_review(struct zcoll_op *op, struct list *tasks);

/* Does nothing unless @op is dormant. */
void zcoll_backlog_wake(struct zcoll_op *op, struct list *tasks);

/* Wakes the ops of all communicators that are due by @now. */
void zcoll_backlog_wake_due(uint64_t now, struct list *tasks);

/* When the next one is due, or UINT64_MAX. */
uint64_t zcoll_backlog_due(void);

/*
 * Called before a new thread starts, as a forked child has its parent's timers.
 */
void zcoll_backlog_reset(void);

#endif /* ZCOLL_ASYNC_BACKLOG_H */
