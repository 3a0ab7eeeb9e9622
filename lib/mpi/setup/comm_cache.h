/* SPDX-License-Identifier: MIT */
/* The zcoll communicators behind those of MPI: one for each, shared with no other. */
#ifndef ZCOLL_MPI_SETUP_COMM_CACHE_H
#define ZCOLL_MPI_SETUP_COMM_CACHE_H

#include "mpi/comm.h"

/* Collective. Gives @comm a zcoll communicator or a verdict, alike on all its ranks. */
void team_join(struct comm *comm, const char *name);

/* Takes that away again. */
void team_leave(struct comm *comm, bool host_alive);

/* The host has been finalized. */
void team_drop_all(void);

#endif /* ZCOLL_MPI_SETUP_COMM_CACHE_H */
