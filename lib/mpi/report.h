/* SPDX-License-Identifier: MIT */
/* Notices, and the count of what was taken and what passed through. */
#ifndef ZCOLL_MPI_REPORT_H
#define ZCOLL_MPI_REPORT_H

#include "mpi/host.h"

/* In place of an MPI result: nothing was done, and the host must do the call. */
#define PASS (-1)

enum call {
	CALL_BARRIER,
	CALL_BCAST,
	CALL_GATHER,
	CALL_GATHERV,
	CALL_SCATTER,
	CALL_SCATTERV,
	CALL_ALLGATHER,
	CALL_ALLGATHERV,
	CALL_ALLTOALL,
	CALL_ALLTOALLV,
	CALL_ALLTOALLW,
	CALL_REDUCE,
	CALL_ALLREDUCE,
	CALL_REDUCE_SCATTER,
	CALL_REDUCE_SCATTER_BLOCK,
	CALL_SCAN,
	CALL_EXSCAN,
	CALL_ALLOC_MEM,
	NR_CALLS,
};

/*
 * Whether a call is taken, or why it passes through to the host.
 * Documentation/user/mpi.md explains the reasons.
 */
enum decision {
	TAKEN,
	PASS_OP,
	PASS_TYPE,
	PASS_ARGUMENT,
	PASS_INTERCOMM,
	PASS_ALONE,
	PASS_NETWORK,
	PASS_FAILED,
	PASS_GPU,
	PASS_OFF,
	PASS_ABSENT,
	PASS_ULFM,
	PASS_LATE,
	PASS_LENGTH,
	NR_DECISIONS,
};

extern HIDDEN bool report_wanted;
extern HIDDEN uint64_t report_counts[NR_CALLS][NR_DECISIONS];

/* Returns the result that goes with @decision: 0 or PASS. */
static inline int report(enum call call, enum decision decision)
{
	if (unlikely(load_relaxed(&report_wanted)))
		__atomic_fetch_add(&report_counts[call][decision], 1,
				   __ATOMIC_RELAXED);
	return decision == TAKEN ? 0 : PASS;
}

/* As in the statistics: "bcast" and so on. */
const char *report_name(enum call call);

void report_start(void);
void report_set_rank(int rank);

/* Prints the counts, if there are any, and clears them. */
void report_print(void);

void notice(const char *fmt, ...) PRINTF(1, 2);

/* The value of an environment variable; "" if it has none. */
const char *setting(const char *name);

/* That as a number of 0 or more; else -1. */
int setting_number(const char *name);

#endif /* ZCOLL_MPI_REPORT_H */
