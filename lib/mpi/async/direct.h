/* SPDX-License-Identifier: MIT */
/*
 * Non-blocking calls by the fast path. One that has the communicator to itself starts on a
 * coroutine before anything is prepared for it. If its peers are there it ends at once,
 * and the program gets the one request that is always complete.
 */
#ifndef ZCOLL_MPI_ASYNC_DIRECT_H
#define ZCOLL_MPI_ASYNC_DIRECT_H

#include "mpi/comm.h"

/* For a call that fast_admit() accepts. Returns as fast_nonblocking() does. */
int direct_start(struct comm *comm, const struct args *args);

/* After the host has ended. */
void direct_forget(void);

#endif /* ZCOLL_MPI_ASYNC_DIRECT_H */
