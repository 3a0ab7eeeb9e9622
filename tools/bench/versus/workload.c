// SPDX-License-Identifier: MIT
/* Runs, times and validates the calls of one workload. */
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "../common/pattern.h"
#include "../common/timing.h"
#include "workload.h"

/* Each rank and each call has its own offset into the pattern. */
#define RANK_STEP 7
#define STAMPS 1000
/* Sums of this many patterns stay below 2^24, and so are exact in any order. */
#define MAX_TERMS 1024

static const struct shape {
	const char *name;
	bool reduces;
	bool wide_in; /* the input holds a block for each rank */
	bool wide_out;
	bool to_root; /* no other rank has an output */
} shapes[NR_OPERATIONS] = {
	[ALLREDUCE] = { "allreduce", .reduces = true },
	[BROADCAST] = { .name = "broadcast" },
	[ALLGATHER] = { "allgather", .wide_out = true },
	[REDUCE_SCATTER] = { "reduce_scatter", .reduces = true,
			     .wide_in = true },
	[ALLTOALL] = { "alltoall", .wide_in = true, .wide_out = true },
	[REDUCE] = { "reduce", .reduces = true, .to_root = true },
	[GATHER] = { "gather", .wide_out = true, .to_root = true },
	[SCATTER] = { "scatter", .wide_in = true },
	[BARRIER] = { .name = "barrier" },
	[IALLREDUCE] = { "iallreduce", .reduces = true },
	[SEND_RECV] = { .name = "send_recv" },
};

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

void write_input(const struct side *side)
{
	const struct workload *w = side->workload;

	if (w->rank % stride(w))
		memset(side->in, 0, w->in_count * sizeof(float));
	else
		pattern_write(side->in, w->in_count,
			      RANK_STEP * (w->rank / stride(w)) + w->stamp);
}

static int out_blocks(const struct workload *w)
{
	if ((shapes[w->operation].to_root && w->rank) ||
	    (w->operation == SEND_RECV && partner_of(w) < 0))
		return 0;
	return shapes[w->operation].wide_out ? w->ranks : 1;
}

/* Element i of an output's block is terms * pattern_at(first + i) + offset. */
struct expectation {
	size_t first;
	int terms;
	int offset;
};

static struct expectation expect(const struct workload *w, int block)
{
	const struct shape *shape = &shapes[w->operation];
	int n = terms(w), rank_sum = shape->reduces ? n * (n - 1) / 2 : block;

	if (w->operation == SEND_RECV)
		rank_sum = partner_of(w);
	return (struct expectation){
		.first = shape->wide_in ? (size_t)w->rank * w->count : 0,
		.terms = n,
		.offset = n * w->stamp + RANK_STEP * rank_sum,
	};
}

/* Elements that rise in steps of @terms: what is left of a row of the pattern. */
struct ramp {
	int first;
	int len;
};

static struct ramp ramp_at(struct expectation e, size_t i, size_t count)
{
	size_t in_row = PATTERN_ROW - (e.first + i) % PATTERN_ROW;

	return (struct ramp){ e.terms * pattern_at(e.first + i) + e.offset,
			      (int)MIN(in_row, count - i) };
}

static double fresh_call(struct side *side)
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
	side->call(side, w->operation);
	sum = pattern_sum(result_of(side), w->out_count);
	seconds = now_seconds() - start;

	if (sum != w->base_sum + (uint32_t)(w->out_count * terms(w) * w->stamp))
		die(side->name, "wrong sum of the result");
	return seconds;
}

/* The barrier is the side's own, as it is in a benchmark that has zcoll preloaded. */
static double unchanged_call(struct side *side)
{
	enum operation operation = side->workload->operation;
	double start;

	if (operation != BARRIER && operation != SEND_RECV) {
		side->call(side, BARRIER);
		side->barriers++;
	}
	start = now_seconds();
	side->call(side, operation);
	return now_seconds() - start;
}

static double timed_call(struct side *side)
{
	side->calls++;
	return side->workload->unchanged ? unchanged_call(side) :
					   fresh_call(side);
}

double run_batch(void *arg, long calls)
{
	struct side *side = arg;
	double seconds = 0, slowest;

	/* An uncounted call refills the caches after another side ran. */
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
	size_t count = w->count;
	int wrong = 0;

	/* Another side may have left the right answer there. */
	if (w->unchanged)
		memset(side->out, 0xff, w->out_count * sizeof(float));
	timed_call(side);
	for (int block = 0; block < out_blocks(w); block++, out += count) {
		struct expectation e = expect(w, block);

		for (size_t i = 0; i < count;) {
			struct ramp r = ramp_at(e, i, count);

			for (int k = 0; k < r.len; k++)
				wrong |= out[i + k] !=
					 (float)(r.first + e.terms * k);
			i += r.len;
		}
	}
	if (wrong)
		die(side->name, "wrong element in the result");
}

void workload_set_size(struct workload *w, size_t size)
{
	const struct shape *shape = &shapes[w->operation];
	size_t blocks = shape->wide_in || shape->wide_out ? w->ranks : 1;
	size_t count = size ? MAX(size / sizeof(float) / blocks, 1) : 0;

	if (count > INT_MAX)
		die("size", "a block may hold at most INT_MAX elements");
	w->size = size;
	w->count = (int)count;
	w->bytes = count * blocks * sizeof(float);
	w->in_count = count * (shape->wide_in ? w->ranks : 1);
	w->out_count = count * out_blocks(w);
	w->stamp = 0;
	w->base_sum = 0;
	for (int block = 0; block < out_blocks(w); block++) {
		struct expectation e = expect(w, block);

		for (size_t i = 0; i < count;) {
			struct ramp r = ramp_at(e, i, count);

			for (int k = 0; k < r.len; k++)
				w->base_sum += r.first + e.terms * k;
			i += r.len;
		}
	}
}

const char *operation_name(enum operation operation)
{
	return shapes[operation].name;
}
