/* SPDX-License-Identifier: MIT */
/* Making one call in its blocking, non-blocking or persistent form. */
#ifndef SELFTESTS_MPI_FORMS_H
#define SELFTESTS_MPI_FORMS_H

#include "cases.h"

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#else
#define INIT(name) MPI_##name##_init
#endif

enum mode {
	BLOCKING,
	NONBLOCKING,
	PERSISTENT,
	NR_MODES
};

/* clang-format off */
#define ISSUE(mode, request, name, lower, ...) \
	((mode) == BLOCKING ? MPI_##name(__VA_ARGS__) : \
	 (mode) == NONBLOCKING ? MPI_I##lower(__VA_ARGS__, request) : \
	 INIT(name)(__VA_ARGS__, MPI_INFO_NULL, request))
/* clang-format on */

/* Runs what ISSUE() has begun. It is due in the statistics, under @name and @reason. */
void complete(enum mode mode, MPI_Request *request, const char *name,
	      const char *reason);

/* The communicator that the sweeps use, our rank in it, and the node of each rank. */
extern MPI_Comm sweep_comm;
extern int sweep_rank, sweep_nodes[MAX_RANKS];

/* A persistent call would pass through if some rank were still checking the last one. */
static inline void sweep_meet(enum mode mode)
{
	if (mode == PERSISTENT)
		PMPI_Barrier(sweep_comm);
}

/* Why calls of @mode are due to pass through, such as ".network"; or "". */
const char *sweep_reason(enum mode mode);

/* Each makes all calls of its kind once, in @mode, with blocks of about @count elements. */
void sweep_copies(enum mode mode, int count);
void sweep_reductions(enum mode mode, int count);

#endif /* SELFTESTS_MPI_FORMS_H */
