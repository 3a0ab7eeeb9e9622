/* SPDX-License-Identifier: MIT */
/*
 * Small MPI programs, each with the arithmetic and the communication of a real
 * one near its limit of strong scaling. They use malloc memory and know nothing
 * of zcoll: the driver decides whether a collective goes to the adapter.
 */
#ifndef ZCOLL_BENCH_APP_H
#define ZCOLL_BENCH_APP_H

#include <stdint.h>

#include "../common/vectors.h"
#include "../versus/job.h"

struct app {
	const char *name;
	/* Returns NULL, or why the program cannot run on this many ranks. */
	const char *(*set_up)(int rank, int ranks);
	void (*run)(void); /* timed */
	bool (*is_right)(void); /* after each run */
};

extern const struct app cg_app, fft_app, decode_app;

/* On MPI_COMM_WORLD. */
void app_allreduce_sum(const void *in, void *out, int count, MPI_Datatype type);
void app_allgather(const void *in, void *out, int count, MPI_Datatype type);
void app_alltoall(const void *in, void *out, int count, MPI_Datatype type);

/* A number in [-1, 1) that depends on @key alone, so any rank can know it. */
static inline double noise(uint64_t key)
{
	for (int round = 0; round < 3; round++)
		key = (key ^ (key >> 29)) * 0x9e3779b97f4a7c15 + 1;
	return (double)(key >> 11) * 0x1p-52 - 1;
}

#endif /* ZCOLL_BENCH_APP_H */
