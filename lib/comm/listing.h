/* SPDX-License-Identifier: MIT */
/*
 * The flight recorder's list of communicator records, and the process's place
 * in its job. Callers hold the process's lock.
 */
#ifndef ZCOLL_COMM_LISTING_H
#define ZCOLL_COMM_LISTING_H

#include "comm/lifecycle.h"

/* While @place is not all zeroes, the flight recorder is kept alive. */
int zcoll_listing_set_place(const struct zcoll_job_place *place);
const struct zcoll_job_place *zcoll_listing_place(void);

/*
 * @comm is not a group, and its @trace is filled in. If the process has a place
 * in a job, that replaces the one in @trace.
 */
void zcoll_listing_add(struct zcoll_comm *comm);

/* Does nothing unless @comm was added. */
void zcoll_listing_remove(struct zcoll_comm *comm);

/* Called in a forked child, which will have a new flight recorder. */
void zcoll_listing_forget(void);

#endif /* ZCOLL_COMM_LISTING_H */
