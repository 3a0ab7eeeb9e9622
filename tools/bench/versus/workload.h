/* SPDX-License-Identifier: MIT */
/*
 * A workload is one operation at one size, on fp32 data. Every side runs the
 * same loop. On fresh data that is: rewrite the input, call, read the whole
 * output; the last two steps are timed. On unchanged buffers it is the loop of
 * the OSU and Intel benchmarks: a barrier, and the call, which alone is timed.
 */
#ifndef ZCOLL_BENCH_WORKLOAD_H
#define ZCOLL_BENCH_WORKLOAD_H

#include <stddef.h>
#include <stdint.h>

#include "job.h"

/* From this size up a call outgrows the caches, and takes many milliseconds. */
#define UNCACHED_BYTES (32 << 20)

/* Rank 0 is the root. */
enum operation {
	ALLREDUCE,
	BROADCAST,
	ALLGATHER,
	REDUCE_SCATTER,
	ALLTOALL,
	REDUCE,
	GATHER,
	SCATTER,
	BARRIER,
	IALLREDUCE, /* and its wait */
	SEND_RECV, /* a round trip with partner_of() */
	NR_OPERATIONS
};

struct workload {
	int rank;
	int ranks;
	enum operation operation;
	bool unchanged;
	bool time_rewrite; /* on fresh data, time the first step too */
	size_t size; /* as it was asked for */
	size_t bytes; /* in the larger buffer: whole elements, at least one a block */
	int count; /* elements in a block */
	size_t in_count;
	size_t out_count;
	int stamp;
	uint32_t base_sum; /* of the right output, at stamp 0 */
};

struct side {
	const char *name;
	struct workload *workload;
	void (*call)(struct side *side, enum operation operation);
	float *in;
	float *out;
	MPI_Comm mpi;
	struct zcoll_comm *comm; /* NULL unless the side is zcoll */
	struct baseline *baseline;
	uint64_t calls; /* of the workload's operation */
	uint64_t barriers; /* between them */
};

const char *operation_name(enum operation operation);
/* Call it after setting the operation. */
void workload_set_size(struct workload *workload, size_t size);

/* A rank in the other half of the job; negative for the last of an odd number. */
static inline int partner_of(const struct workload *w)
{
	int half = w->ranks / 2;

	return w->rank < 2 * half ? (w->rank + half) % (2 * half) : -1;
}

/* MPI broadcasts in place, so all sides do: the root's result is its input. */
static inline float *result_of(const struct side *side)
{
	const struct workload *w = side->workload;

	return w->operation == BROADCAST && !w->rank ? side->in : side->out;
}

/* Before the side's first call. */
void write_input(const struct side *side);

/* A batch_fn of a side. On fresh data, each call's output is checked by its sum. */
double run_batch(void *side, long calls);

/* One more call, checked in full: a sum cannot see elements change places. */
void check_each_element(struct side *side);

#endif /* ZCOLL_BENCH_WORKLOAD_H */
