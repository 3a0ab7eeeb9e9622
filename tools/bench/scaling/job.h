/* SPDX-License-Identifier: MIT */
/* Jobs of forked ranks, for programs that compare several sizes of job. */
#ifndef ZCOLL_BENCH_JOB_H
#define ZCOLL_BENCH_JOB_H

#include <stddef.h>
#include <sys/types.h>

#define JOB_MAX_RANKS 1024

/* Returns zeroed memory that the ranks of later jobs share with their parent. */
void *job_share(size_t bytes);

/* Runs @body in each rank, with the environment that zcoll_init() needs. */
void job_start(int ranks, void (*body)(int rank), pid_t *pids);

/* Waits for the ranks, and ends the program unless all succeed. */
void job_wait(int ranks);

/* A barrier for the ranks that sleeps and does not use the library. */
void job_barrier(void);

/* The program's arguments as sizes of jobs, or else @usual. Both end with 0. */
const int *job_sizes(int argc, char **argv, const int *usual);

/* Sorts @values, and returns their median. */
long median_of(long *values, size_t nr);

#endif /* ZCOLL_BENCH_JOB_H */
