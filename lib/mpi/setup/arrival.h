/* SPDX-License-Identifier: MIT */
/*
 * Setting a communicator up makes its ranks wait for each other. But a program may
 * count on its first call returning early, and its other ranks may not come until it
 * has. So the ranks first find out whether all are there, and none waits for long.
 */
#ifndef ZCOLL_MPI_SETUP_ARRIVAL_H
#define ZCOLL_MPI_SETUP_ARRIVAL_H

#include "mpi/comm.h"

/*
 * Collective, with the same result on all ranks. If true, all are in this call.
 * @waits: the program's call would wait for all ranks anyway.
 * @hurries: it is non-blocking, so the wait must be short.
 */
bool all_arrive(const struct comm *comm, bool waits, bool hurries);

/* Before the host ends: completes the requests that all_arrive() has left. */
void arrival_finish(void);

#endif /* ZCOLL_MPI_SETUP_ARRIVAL_H */
