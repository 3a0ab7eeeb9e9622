/* SPDX-License-Identifier: MIT */
/*
 * Which unfinished batches the progress thread looks at, so that its work follows
 * what arrives and not what is posted. A look at any batch moves the messages of
 * all on its communicator, so each pass polls only the oldest few. The others are
 * dormant until their last message ends, their deadline needs checking, a partner
 * has gone, or their turn to be polled comes.
 *
 * All of this belongs to the progress thread. @tasks is its list of the runs to
 * look at, which holds every batch that is not dormant.
 */
#ifndef ZCOLL_ASYNC_BACKLOG_H
#define ZCOLL_ASYNC_BACKLOG_H

#include "base/ds/list.h"

struct zcoll_op;

enum zcoll_backlog_state {
	ZCOLL_BACKLOG_NONE, /* a collective, or a batch before or after its wait */
	ZCOLL_BACKLOG_POLLED,
	ZCOLL_BACKLOG_WOKEN, /* dormant again after one look */
	ZCOLL_BACKLOG_DORMANT,
};

/* For a batch that has just become a task. */
void zcoll_backlog_add(struct zcoll_op *op);

/* For one whose wait is over, and that is no task any more. */
void zcoll_backlog_remove(struct zcoll_op *op, struct list *tasks);

/* Follows a look that has not ended the wait. Returns whether it woke any run. */
bool zcoll_backlog_review(struct zcoll_op *op, struct list *tasks);

/* Does nothing unless @op is dormant. */
void zcoll_backlog_wake(struct zcoll_op *op, struct list *tasks);

/* Wakes the runs of all communicators that are due by @now. */
void zcoll_backlog_wake_due(uint64_t now, struct list *tasks);

/* When the next one is due, or UINT64_MAX. */
uint64_t zcoll_backlog_due(void);

/* For a new thread: in a forked child, the parent's runs are still listed. */
void zcoll_backlog_reset(void);

#endif /* ZCOLL_ASYNC_BACKLOG_H */
