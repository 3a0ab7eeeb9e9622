// SPDX-License-Identifier: MIT
/* Runs, times and validates the calls of one workload. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <mpi.h>

#include "../common/pattern.h"
#include "../common/timing.h"
#include "workload.h"

/* Each rank and each call has its own offset into the pattern. */
#define RANK_STEP 7
#define STAMPS 1000
/* Sums of this many patterns stay below 2^24, and so are exact in any order. */
#define MAX_TERMS 1024
/* From this size up a call outgrows the caches, so a warm-up call is useless. */
#define UNCACHED_BYTES (32 << 20)

static const struct shape {
	const char *name;
	bool reduces;
	bool wide_in; /* the input holds a block for each rank */
	bool wide_out;
} shapes[] = {
	[ALLREDUCE] = { "allreduce", .reduces = true },
	[BROADCAST] = { .name = "broadcast" },
	[ALLGATHER] = { "allgather", .wide_out = true },
	[REDUCE_SCATTER] = { "reduce_scatter", .reduces = true,
			     .wide_in = true },
	[ALLTOALL] = { "alltoall", .wide_in = true, .wide_out = true },
};

_Noreturn void die(const char *who, const char *why)
{
	int unread;

	fprintf(stderr, "versus: %s: %s\n", who, why);
	/* On an abort, Hydra drops what it has not yet read from the pipe. */
	for (int ms = 0; ms < 1000; ms++) {
		if (ioctl(STDERR_FILENO, FIONREAD, &unread) || !unread)
			break;
		usleep(1000);
	}
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	exit(EXIT_FAILURE);
}

/* Every rank has the pattern, or in a large reduction every nth. The rest have zeros. */
static int stride(const struct workload *w)
{
	return shapes[w->operation].reduces ? howmany(w->ranks, MAX_TERMS) : 1;
}

/* How many patterns each output element is the sum of. */
static int terms(const struct workload *w)
{
	return shapes[w->operation].reduces ? howmany(w->ranks, stride(w)) : 1;
}

static void write_input(const struct side *side)
{
	const struct workload *w = side->workload;

	if (w->rank % stride(w))
		memset(side->in, 0, w->in_count * sizeof(float));
	else
		pattern_write(side->in, w->in_count,
			      RANK_STEP * (w->rank / stride(w)) + w->stamp);
}

static int expected(const struct workload *w, int block, size_t index)
{
	const struct shape *shape = &shapes[w->operation];
	int rank_sum = shape->reduces ? terms(w) * (terms(w) - 1) / 2 : block;

	if (shape->wide_in)
		index += (size_t)w->rank * w->count;
	return terms(w) * (pattern_at(index) + w->stamp) + RANK_STEP * rank_sum;
}

static int out_blocks(const struct workload *w)
{
	return shapes[w->operation].wide_out ? w->ranks : 1;
}

static double timed_call(struct side *side)
{
	struct workload *w = side->workload;
	double start = 0, seconds;
	uint32_t sum;

	w->stamp = (w->stamp + 1) % STAMPS;
	if (w->time_rewrite)
		start = now_seconds();
	write_input(side);
	if (!w->time_rewrite)
		start = now_seconds();
	side->call(side);
	sum = pattern_sum(result_of(side), w->out_count);
	seconds = now_seconds() - start;

	side->calls++;
	if (sum != w->base_sum + (uint32_t)(w->out_count * terms(w) * w->stamp))
		die(side->name, "wrong sum of the result");
	return seconds;
}

double run_batch(void *arg, long calls)
{
	struct side *side = arg;
	double seconds = 0, slowest;

	/* An uncounted call refills the caches after the other side ran. */
	if (side->workload->bytes < UNCACHED_BYTES)
		timed_call(side);
	else
		PMPI_Barrier(MPI_COMM_WORLD);
	for (long i = 0; i < calls; i++)
		seconds += timed_call(side);
	PMPI_Allreduce(&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX,
		       MPI_COMM_WORLD);
	return slowest / (double)calls;
}

void check_each_element(struct side *side)
{
	const struct workload *w = side->workload;
	const float *out = result_of(side);

	timed_call(side);
	for (int block = 0; block < out_blocks(w); block++)
		for (int i = 0; i < w->count; i++)
			if (*out++ != (float)expected(w, block, i))
				die(side->name, "wrong element in the result");
}

void workload_set_size(struct workload *w, const char *text)
{
	const struct shape *shape = &shapes[w->operation];
	size_t blocks = shape->wide_in || shape->wide_out ? w->ranks : 1;
	size_t size = strtoull(text, NULL, 10);
	size_t count = MAX(size / sizeof(float) / blocks, 1);

	if (count > INT_MAX)
		die(text, "a block may hold at most INT_MAX elements");
	w->size = size;
	w->count = (int)count;
	w->bytes = count * blocks * sizeof(float);
	w->in_count = count * (shape->wide_in ? w->ranks : 1);
	w->out_count = count * out_blocks(w);
	w->stamp = 0;
	w->base_sum = 0;
	for (int block = 0; block < out_blocks(w); block++)
		for (size_t i = 0; i < count; i++)
			w->base_sum += expected(w, block, i);
}

enum operation find_operation(const char *name)
{
	for (size_t i = 0; i < sizeof(shapes) / sizeof(shapes[0]); i++)
		if (!strcmp(name, shapes[i].name))
			return i;
	die(name, "unknown operation");
}

const char *operation_name(enum operation operation)
{
	return shapes[operation].name;
}
