/* SPDX-License-Identifier: MIT */
/* Starting zcoll on an MPI communicator's ranks: on all of them, or on none. */
#ifndef ZCOLL_MPI_START_H
#define ZCOLL_MPI_START_H

#include "comm.h"

/* What each rank tells the others about itself. */
struct introduction {
	uint64_t process;
	uint64_t node;
	uint64_t algorithm;
	uint64_t nonce;
	uint32_t verdict;
	uint32_t serial_calls;
};

/* A zcoll_idle_fn, whose argument is a struct comm. */
int drive_host(void *comm);

/* Collective: whether all ranks gave the same @value, and it is not 0. */
bool all_agree(const struct comm *comm, uint64_t value);

/* Collective. Each returns NULL on all ranks, or on none. */

/* Among the ranks of each node, if @ranks is given; else among all. */
struct zcoll_comm *start_zcoll(const struct comm *comm,
			       const struct introduction *ranks);

/* Among all ranks, if RDMA joins their nodes. */
struct zcoll_comm *start_zcoll_on_rdma(const struct comm *comm);

#endif /* ZCOLL_MPI_START_H */
