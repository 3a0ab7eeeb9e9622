/* SPDX-License-Identifier: MIT */
/* The one thread that runs the non-blocking operations of all communicators. */
#ifndef ZCOLL_ASYNC_PROGRESS_H
#define ZCOLL_ASYNC_PROGRESS_H

#include "base/util.h"

struct zcoll_op;

/* Starts the thread, unless it runs. The caller has a communicator. */
int zcoll_progress_start(void);

/* Starts the thread, and allocates what its first collective would. */
int zcoll_progress_prepare(void);

/*
 * Ends the thread, if there is one. No op may be left, and none may be added.
 */
void zcoll_progress_stop(void);

/* Gives the thread an op that is ready to start. */
void zcoll_progress_add(struct zcoll_op *op);

/* Posts a batch's messages on the calling thread, and then hands it over. */
void zcoll_progress_begin_batch(struct zcoll_op *op);

/* Runs a collective on the calling thread, and hands it over if it would sleep. */
void zcoll_progress_begin_collective(struct zcoll_op *op);

/*
 * Makes the thread poll an unfinished batch, and apply its @new_timeout_ns and
 * @cancel. The caller may hold the scheduler's lock, or a communicator's.
 */
void zcoll_progress_notify(struct zcoll_op *op);

/* Whether the caller is that thread, or runs an op in its place. */
bool zcoll_progress_is_caller(void);

void zcoll_progress_before_fork(void);
void zcoll_progress_after_fork(bool in_child);

#endif /* ZCOLL_ASYNC_PROGRESS_H */
