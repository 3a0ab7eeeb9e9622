/* SPDX-License-Identifier: MIT */
/*
 * The list of sheets on this process's board, and the process's place in its
 * job. Callers hold the process's lock.
 */
#ifndef ZCOLL_COMM_LISTING_H
#define ZCOLL_COMM_LISTING_H

#include "comm/lifecycle.h"

/* While @place is not all zeroes, the board is kept in being. */
int zcoll_listing_set_place(const struct zcoll_job_place *place);
const struct zcoll_job_place *zcoll_listing_place(void);

/* @comm is no group, and its @trace is filled in. This puts that in our job. */
void zcoll_listing_add(struct zcoll_comm *comm);

/* Does nothing unless @comm was added. */
void zcoll_listing_remove(struct zcoll_comm *comm);

/* In a forked child, whose board will be a new one. */
void zcoll_listing_forget(void);

#endif /* ZCOLL_COMM_LISTING_H */
