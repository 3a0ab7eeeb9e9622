/* SPDX-License-Identifier: MIT */
/* Which of a job's rails a new communicator uses. */
#ifndef ZCOLL_COMM_RAIL_CHECK_H
#define ZCOLL_COMM_RAIL_CHECK_H

#include "comm/lifecycle.h"

/*
 * Collective, and must precede any transfer. All ranks pass the same bits in
 * @rails, which are narrowed to the rails that work. An error fails the
 * communicator.
 */
int zcoll_check_rails(struct zcoll_comm *comm, unsigned int *rails);

#endif /* ZCOLL_COMM_RAIL_CHECK_H */
