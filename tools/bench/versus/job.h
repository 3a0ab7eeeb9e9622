/* SPDX-License-Identifier: MIT */
/* What the MPI programs share: ending the job, and finding zcoll under MPI. */
#ifndef ZCOLL_BENCH_JOB_H
#define ZCOLL_BENCH_JOB_H

#include <stdbool.h>

#include <mpi.h>
#include <zcoll/zcoll.h>

_Noreturn void die(const char *who, const char *why);

/* Dies if zcoll has returned an error. */
static inline void check(int err)
{
	if (err)
		die("zcoll", zcoll_last_error());
}

/* Collective: the communicator with which the MPI adapter serves @comm. */
struct zcoll_comm *adapters_comm(MPI_Comm comm);

struct zcoll_stats stats_of(const struct zcoll_comm *comm);

/* Zeroed, and aligned as zcoll_alloc() aligns. For free(). */
void *heap_alloc(size_t bytes);

/* Whether @word is one of those in @list, which has commas between them. */
bool listed(const char *list, const char *word);

#endif /* ZCOLL_BENCH_JOB_H */
