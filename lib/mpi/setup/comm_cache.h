/* SPDX-License-Identifier: MIT */
/* Giving each MPI communicator a zcoll communicator that no other shares. */
#ifndef ZCOLL_MPI_SETUP_COMM_CACHE_H
#define ZCOLL_MPI_SETUP_COMM_CACHE_H

#include "mpi/comm.h"

/*
 * Collective. Gives @comm a zcoll communicator or a reason to pass calls
 * through, alike on all its ranks.
 */
void comm_cache_attach(struct comm *comm, const char *name);

/* Undoes comm_cache_attach(). */
void comm_cache_detach(struct comm *comm);

/* Empties the cache, after the host has been finalized. */
void comm_cache_clear(void);

#endif /* ZCOLL_MPI_SETUP_COMM_CACHE_H */
