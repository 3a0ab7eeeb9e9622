/* SPDX-License-Identifier: MIT */
/*
 * A workload is one operation at one size, on fp32 data. Every side runs the
 * same loop: rewrite the input, call, read the whole output. The last two steps
 * are timed.
 */
#ifndef ZCOLL_BENCH_WORKLOAD_H
#define ZCOLL_BENCH_WORKLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <zcoll/zcoll.h>

enum operation {
	ALLREDUCE,
	BROADCAST,
	ALLGATHER,
	REDUCE_SCATTER,
	ALLTOALL
};

struct workload {
	struct zcoll_comm *comm;
	int rank;
	int ranks;
	enum operation operation;
	double seconds; /* for each pairing */
	bool time_rewrite; /* time the first step too */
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
	void (*call)(struct side *side);
	float *in;
	float *out;
	void *state;
	uint64_t calls;
};

_Noreturn void die(const char *who, const char *why);

enum operation find_operation(const char *name);
const char *operation_name(enum operation operation);
void workload_set_size(struct workload *workload, const char *text);

/* MPI broadcasts in place, so all sides do: the root's result is its input. */
static inline float *result_of(const struct side *side)
{
	const struct workload *w = side->workload;

	return w->operation == BROADCAST && !w->rank ? side->in : side->out;
}

/* A batch_fn of a side. Each call's output is checked by its sum. */
double run_batch(void *side, long calls);

/* One more call, checked in full: a sum cannot see elements change places. */
void check_each_element(struct side *side);

#endif /* ZCOLL_BENCH_WORKLOAD_H */
