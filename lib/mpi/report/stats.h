/* SPDX-License-Identifier: MIT */
/* The counts and times of the calls that were taken, and of those that were not. */
#ifndef ZCOLL_MPI_REPORT_STATS_H
#define ZCOLL_MPI_REPORT_STATS_H

#include "mpi/call.h"

#define CALL_NAME_SIZE 32

/* What a comparison with the host's result has shown. */
enum verdict {
	VERDICT_SAME,
	VERDICT_UNSURE,
	VERDICT_WRONG,
	NR_VERDICTS,
};

extern HIDDEN bool stats_wanted;

/* The time, or 0 if nothing is counted. */
static inline uint64_t stats_clock(void)
{
	return unlikely(load_relaxed(&stats_wanted)) ? now_ns() : 0;
}

/* Adds @nr calls, and the time since @began, which is from stats_clock(). */
void stats_add(enum call call, enum form form, enum decision decision,
	       unsigned int nr, uint64_t began);

static inline void stats_count(const struct args *args, unsigned int nr,
			       uint64_t began)
{
	if (unlikely(load_relaxed(&stats_wanted)))
		stats_add(args->call, args->form, args->decision, nr, began);
}

void stats_add_verdict(enum verdict verdict);

/* As in the statistics: "bcast", "ibcast" or "bcast_init". */
const char *stats_name(enum call call, enum form form,
		       char name[CALL_NAME_SIZE]);

void stats_start(void);
void stats_set_rank(int rank);

/* Collective over the world: rank 0 prints the sums of all, in place of their own. */
void stats_print_summary(void);

/* Prints the counts, if there are any, and clears them. */
void stats_print(void);

#endif /* ZCOLL_MPI_REPORT_STATS_H */
