/* SPDX-License-Identifier: MIT */
/* Jobs of forked ranks, for programs that compare several sizes of job. */
#ifndef ZCOLL_BENCH_JOB_H
#define ZCOLL_BENCH_JOB_H

#include <stddef.h>
#include <sys/types.h>

#define CROWD_MAX_RANKS 1024

/* Zeros that the ranks of later jobs share with their parent. */
void *crowd_share(size_t bytes);

/* Runs @body in each rank, with the environment that zcoll_init() needs. */
void crowd_start(int ranks, void (*body)(int rank), pid_t *pids);

/* Ends the program unless all succeed. */
void crowd_wait(int ranks);

/* In a rank: waits for the others, asleep and without the library. */
void crowd_barrier(void);

/* The program's arguments as sizes of jobs, or else @usual. Both end with 0. */
const int *crowd_sizes(int argc, char **argv, const int *usual);

/* Sorts @values. */
long median_of(long *values, size_t nr);

#endif /* ZCOLL_BENCH_JOB_H */
