/* SPDX-License-Identifier: MIT */
/* Starting zcoll on an MPI communicator's ranks: on all of them, or on none. */
#ifndef ZCOLL_MPI_SETUP_START_H
#define ZCOLL_MPI_SETUP_START_H

#include "mpi/comm.h"

/* What each rank tells the others about itself. */
struct rank_info {
	uint64_t process;
	uint64_t node;
	uint64_t algorithm;
	uint64_t nonce;
	uint64_t decision;
	struct terms terms;
};

/* The idle callback of the struct comm at @arg. */
int drive_host(void *arg);

/* Collective: whether all ranks gave the same @value, and it is not 0. */
bool all_agree(const struct comm *comm, uint64_t value);

/* Collective. Each returns NULL on all ranks, or on none. */

/* Among the ranks of each node, if @ranks is given; else among all. */
struct zcoll_comm *start_zcoll(struct comm *comm,
			       const struct rank_info *ranks);

/* Among all ranks, if RDMA joins their nodes. */
struct zcoll_comm *start_zcoll_on_rdma(struct comm *comm);

/* A duplicate of one of those, for the calls of @comm. */
struct zcoll_comm *duplicate_zcoll(struct comm *comm,
				   struct zcoll_comm *original,
				   const char *name);

#endif /* ZCOLL_MPI_SETUP_START_H */
