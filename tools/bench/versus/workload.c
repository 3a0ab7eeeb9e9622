// SPDX-License-Identifier: MIT
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <mpi.h>

#include "../common/pattern.h"
#include "../common/timing.h"
#include "workload.h"

/* Ramp offsets: each rank and each call has its own. */
#define RANK_STEP 7
#define STAMPS 1000
/* From this size up a call outgrows the caches, so a lead-in warms nothing. */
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

/* How many inputs each output element is the sum of. */
static int terms(const struct cell *c)
{
	return shapes[c->operation].reduces ? c->ranks : 1;
}

static int expected(const struct cell *c, int block, size_t index)
{
	const struct shape *shape = &shapes[c->operation];
	int rank_sum = shape->reduces ? c->ranks * (c->ranks - 1) / 2 : block;

	if (shape->wide_in)
		index += (size_t)c->rank * c->count;
	return terms(c) * (ramp_at(index) + c->stamp) + RANK_STEP * rank_sum;
}

static int out_blocks(const struct cell *c)
{
	return shapes[c->operation].wide_out ? c->ranks : 1;
}

static double timed_call(struct side *side)
{
	struct cell *c = side->cell;
	double start = 0, seconds;
	uint32_t sum;

	c->stamp = (c->stamp + 1) % STAMPS;
	if (c->time_rewrite)
		start = now_seconds();
	ramp_write(side->in, c->in_count, RANK_STEP * c->rank + c->stamp);
	if (!c->time_rewrite)
		start = now_seconds();
	side->call(side);
	sum = ramp_sum(result_of(side), c->out_count);
	seconds = now_seconds() - start;

	side->calls++;
	if (sum != c->base_sum + (uint32_t)(c->out_count * terms(c) * c->stamp))
		die(side->name, "wrong sum of the result");
	return seconds;
}

double run_batch(void *arg, long calls)
{
	struct side *side = arg;
	double seconds = 0, slowest;

	/* The lead-in takes over the caches from the other side. */
	if (side->cell->bytes < UNCACHED_BYTES)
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
	const struct cell *c = side->cell;
	const float *out = result_of(side);

	timed_call(side);
	for (int block = 0; block < out_blocks(c); block++)
		for (int i = 0; i < c->count; i++)
			if (*out++ != (float)expected(c, block, i))
				die(side->name, "wrong element in the result");
}

void cell_set_size(struct cell *c, const char *text)
{
	const struct shape *shape = &shapes[c->operation];
	size_t blocks = shape->wide_in || shape->wide_out ? c->ranks : 1;
	size_t count = strtoull(text, NULL, 10) / sizeof(float) / blocks;

	if (!count || count > INT_MAX)
		die(text, "a block must hold from 1 to INT_MAX elements");
	c->count = (int)count;
	c->bytes = count * blocks * sizeof(float);
	c->in_count = count * (shape->wide_in ? c->ranks : 1);
	c->out_count = count * out_blocks(c);
	c->stamp = 0;
	c->base_sum = 0;
	for (int block = 0; block < out_blocks(c); block++)
		for (size_t i = 0; i < count; i++)
			c->base_sum += expected(c, block, i);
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
