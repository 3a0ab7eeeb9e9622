/* SPDX-License-Identifier: MIT */
/* One checked call of each collective, in time and memory linear in the ranks. */
#ifndef SELFTESTS_SCALE_CALLS_H
#define SELFTESTS_SCALE_CALLS_H

#include "../harness/check.h"

/* The larger buffer of a large call, at any number of ranks. */
#define LARGE_BYTES (512 * KIB)

enum collective {
	ALLREDUCE,
	REDUCE,
	BROADCAST,
	SCAN,
	EXSCAN,
	ALLGATHER,
	GATHER,
	SCATTER,
	REDUCE_SCATTER,
	ALLTOALL,
	ALLGATHERV,
	GATHERV,
	SCATTERV,
	REDUCE_SCATTERV,
	ALLTOALLV,
	NR_COLLECTIVES
};

extern const char *const collective_names[NR_COLLECTIVES];

/* Touches the buffers, so that no later figure of memory includes them. */
void calls_prepare(void);

/*
 * Returns the call's error; a wrong element ends the rank. A small call has
 * blocks of one element, and an uneven one blocks of 0, 1 and 2 times the usual.
 */
int call_and_check(struct zcoll_comm *comm, enum collective collective,
		   bool large);

#endif /* SELFTESTS_SCALE_CALLS_H */
