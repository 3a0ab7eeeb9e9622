/* SPDX-License-Identifier: MIT */
/* Runs one collective or one batch, between its begin and end events. */
#ifndef ZCOLL_COLL_EXECUTE_H
#define ZCOLL_COLL_EXECUTE_H

#include "coll/schedule.h"
#include "p2p/batch.h"

/* Runs a collective whose turn it is. @task may be NULL. */
int zcoll_comm_execute(struct zcoll_comm *comm, const struct zcoll_call *call,
		       const struct zcoll_schedule *schedule,
		       struct zcoll_task *task);

/* Posts the messages and prepares the batch's waiter. @comm is not a group. */
int zcoll_batch_begin(struct zcoll_batch *batch, struct zcoll_comm *comm);

/* Must follow the wait, or a zcoll_batch_begin() that failed. Returns @err. */
int zcoll_batch_end(struct zcoll_batch *batch, int err);

#endif /* ZCOLL_COLL_EXECUTE_H */
