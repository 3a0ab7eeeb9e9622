/* SPDX-License-Identifier: MIT */
/*
 * Which ranks have the adapter. One that lacks it would take a collective or a message
 * of ours for the program's, so this is learnt outside MPI.
 *
 * Before MPI starts, each rank binds an abstract socket that is named after its job and
 * rank. Its node's other ranks can test for that. A job on several nodes also learns,
 * from the launcher's store, whether all its ranks have the adapter. Both tests give
 * the same answer on every rank that passes them.
 */
#ifndef ZCOLL_MPI_SETUP_PRESENCE_H
#define ZCOLL_MPI_SETUP_PRESENCE_H

#include "mpi/call.h"

/* Binds the socket, if that has not been done. */
void presence_announce(void);

/* These surround the host's MPI_Init. */
void presence_begin_init(void);
void presence_end_init(bool succeeded);

/* TAKEN if we may start collectives of our own on the intra-communicator @comm. */
enum decision presence_of(handle comm, int size);

/* Whether all ranks of @comm have the adapter, and are on our node. */
bool presence_is_local(handle comm, int size);

/* Right after MPI_Init: whether all ranks of the world have ZCOLL_MPI_SUMMARY. */
bool presence_all_want_summary(void);

#endif /* ZCOLL_MPI_SETUP_PRESENCE_H */
