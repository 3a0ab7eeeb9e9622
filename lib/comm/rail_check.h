/* SPDX-License-Identifier: MIT */
/* Which of a job's rails a new communicator uses. */
#ifndef ZCOLL_COMM_RAIL_CHECK_H
#define ZCOLL_COMM_RAIL_CHECK_H

#include "comm/lifecycle.h"

/*
 * Collective, before any other traffic. Narrows the bits of @rails, which all
 * ranks start with alike, to those that work. An error fails the communicator.
 */
int zcoll_check_rails(struct zcoll_comm *comm, unsigned int *rails);

#endif /* ZCOLL_COMM_RAIL_CHECK_H */
