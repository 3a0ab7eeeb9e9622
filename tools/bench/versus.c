// SPDX-License-Identifier: MIT
/*
 * Pairs zcoll with the MPI that this is compiled against, on fp32 data.
 *
 *   versus OPERATION SECONDS call|rewrite BYTES...
 *
 * For each size it prints a JSON line for each of three pairings with MPI on
 * malloc memory: zcoll on zcoll_alloc() memory, zcoll on the same malloc
 * memory, and MPI itself as a control. BYTES is the size of the larger buffer.
 *
 * Both sides run the same loop: rewrite the input, call, read the whole output.
 * The last two steps are timed; with "rewrite", all three. compare.py runs this.
 */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>
#include <zcoll/zcoll.h>

#include "pair.h"
#include "ramp.h"

/* Ramp offsets: each rank and each call has its own. */
#define RANK_STEP 7
#define STAMPS 1000
#define MAX_RANKS 1024 /* sums stay below 2^24 */

/* That of zcoll_alloc(), so that the loops cost the same on both memories. */
#define ALIGNMENT 64
/* From this size up, zcoll_alloc() memory must be read in place. */
#define ZERO_COPY_BYTES (256 << 10)
/* From this size up a call outgrows the caches, so a lead-in warms nothing. */
#define UNCACHED_BYTES (32 << 20)

enum operation {
	ALLREDUCE,
	BROADCAST,
	ALLGATHER,
	REDUCE_SCATTER,
	ALLTOALL
};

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

/* What all sides of one size share. */
struct cell {
	struct zcoll_comm *comm;
	int rank;
	int ranks;
	enum operation operation;
	double seconds; /* for each pairing */
	bool time_rewrite;
	size_t bytes;
	int count; /* elements in a block */
	size_t in_count;
	size_t out_count;
	int stamp;
	uint32_t base_sum; /* of the right output, at stamp 0 */
};

struct side {
	const char *name;
	struct cell *cell;
	void (*call)(const struct side *side);
	bool library_memory;
	float *in;
	float *out;
	uint64_t calls;
};

static _Noreturn void die(const char *who, const char *why)
{
	fprintf(stderr, "versus: %s: %s\n", who, why);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	exit(EXIT_FAILURE);
}

static void check(int err)
{
	if (err)
		die("zcoll", zcoll_last_error());
}

/* MPI broadcasts in place, so both sides do: the root's result is its input. */
static float *result_of(const struct side *side)
{
	const struct cell *c = side->cell;

	return c->operation == BROADCAST && !c->rank ? side->in : side->out;
}

static void call_zcoll(const struct side *side)
{
	const struct cell *c = side->cell;
	float *in = side->in, *out = result_of(side);

	switch (c->operation) {
	case ALLREDUCE:
		check(zcoll_allreduce(c->comm, in, out, c->count, ZCOLL_F32,
				      ZCOLL_SUM, NULL));
		break;
	case BROADCAST:
		check(zcoll_broadcast(c->comm, out, out, c->count, ZCOLL_F32, 0,
				      NULL));
		break;
	case ALLGATHER:
		check(zcoll_allgather(c->comm, in, out, c->count, ZCOLL_F32,
				      NULL));
		break;
	case REDUCE_SCATTER:
		check(zcoll_reduce_scatter(c->comm, in, out, c->count,
					   ZCOLL_F32, ZCOLL_SUM, NULL));
		break;
	case ALLTOALL:
		check(zcoll_alltoall(c->comm, in, out, c->count, ZCOLL_F32,
				     NULL));
		break;
	}
}

/* MPI's default error handler ends the job. */
static void call_mpi(const struct side *side)
{
	const struct cell *c = side->cell;
	float *in = side->in, *out = result_of(side);

	switch (c->operation) {
	case ALLREDUCE:
		MPI_Allreduce(in, out, c->count, MPI_FLOAT, MPI_SUM,
			      MPI_COMM_WORLD);
		break;
	case BROADCAST:
		MPI_Bcast(out, c->count, MPI_FLOAT, 0, MPI_COMM_WORLD);
		break;
	case ALLGATHER:
		MPI_Allgather(in, c->count, MPI_FLOAT, out, c->count, MPI_FLOAT,
			      MPI_COMM_WORLD);
		break;
	case REDUCE_SCATTER:
		MPI_Reduce_scatter_block(in, out, c->count, MPI_FLOAT, MPI_SUM,
					 MPI_COMM_WORLD);
		break;
	case ALLTOALL:
		MPI_Alltoall(in, c->count, MPI_FLOAT, out, c->count, MPI_FLOAT,
			     MPI_COMM_WORLD);
		break;
	}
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

/* A sum cannot see elements that have changed places. */
static void check_each_element(const struct side *side)
{
	const struct cell *c = side->cell;
	const float *out = result_of(side);

	for (int block = 0; block < out_blocks(c); block++)
		for (int i = 0; i < c->count; i++)
			if (*out++ != (float)expected(c, block, i))
				die(side->name, "wrong element in the result");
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

static double run_batch(void *arg, long calls)
{
	struct side *side = arg;
	double seconds = 0, slowest;

	/* The lead-in takes over the caches from the other side. */
	if (side->cell->bytes < UNCACHED_BYTES)
		timed_call(side);
	else
		MPI_Barrier(MPI_COMM_WORLD);
	for (long i = 0; i < calls; i++)
		seconds += timed_call(side);
	MPI_Allreduce(&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX,
		      MPI_COMM_WORLD);
	return slowest / (double)calls;
}

/* Fills @bytes, by path and over all ranks, and checks that they fit @side. */
static void check_paths(const struct side *side,
			const struct zcoll_stats *before, uint64_t *bytes)
{
	struct zcoll_stats after = { .size = sizeof(after) };
	bool is_zcoll = side->call == call_zcoll;
	uint64_t own[ZCOLL_MAX_PATHS], total = 0;

	check(zcoll_get_stats(side->cell->comm, &after));
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		own[path] = after.bytes[path] - before->bytes[path];
	MPI_Allreduce(own, bytes, ZCOLL_MAX_PATHS, MPI_UINT64_T, MPI_SUM,
		      MPI_COMM_WORLD);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		total += bytes[path];

	if (after.calls - before->calls != (is_zcoll ? side->calls : 0))
		die(side->name, "zcoll counted other calls than were made");
	if (is_zcoll && !total)
		die(side->name, "no path carried any data");
	if (!side->library_memory && bytes[ZCOLL_PATH_MAP])
		die(side->name, "path map ran on malloc memory");
	if (side->library_memory && side->cell->bytes >= ZERO_COPY_BYTES &&
	    bytes[ZCOLL_PATH_MAP] + bytes[ZCOLL_PATH_TCP] != total)
		die(side->name, "not all of the data took path map, or tcp");
}

static void print_pairing(const struct side *side, const struct pairing *p,
			  const uint64_t *bytes)
{
	const char *comma = "";

	printf("{\"side\": \"%s\", \"size\": %zu, \"seconds\": %.6g, \"peer_seconds\": %.6g, ",
	       side->name, side->cell->bytes, p->seconds[0], p->seconds[1]);
	printf("\"ratio\": %.5g, \"ratio_low\": %.5g, \"ratio_high\": %.5g, \"pairs\": %d, \"paths\": [",
	       p->ratio, p->ratio_low, p->ratio_high, p->pairs);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++) {
		if (!bytes[path])
			continue;
		printf("%s\"%s\"", comma, zcoll_path_name(path));
		comma = ", ";
	}
	printf("]}\n");
	fflush(stdout);
}

static void compare(struct side *side, struct side *peer)
{
	struct zcoll_stats before = { .size = sizeof(before) };
	uint64_t bytes[ZCOLL_MAX_PATHS];
	struct pairing pairing;

	check(zcoll_get_stats(side->cell->comm, &before));
	pairing = pair_sides(run_batch, side, peer, side->cell->seconds);
	timed_call(side);
	check_each_element(side);
	timed_call(peer);
	check_each_element(peer);
	check_paths(side, &before, bytes);
	if (!side->cell->rank)
		print_pairing(side, &pairing, bytes);
}

static float *allocate(size_t count, bool library_memory)
{
	void *buf;

	if (library_memory)
		check(zcoll_alloc(&buf, count * sizeof(float)));
	else if (posix_memalign(&buf, ALIGNMENT, count * sizeof(float)))
		die("malloc", "out of memory");
	return memset(buf, 0, count * sizeof(float));
}

static void set_size(struct cell *c, const char *text)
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

static void run_cell(struct cell *c)
{
	struct side peer = { "MPI", c, call_mpi,
			     .in = allocate(c->in_count, false),
			     .out = allocate(c->out_count, false) };
	struct side library = { "zcoll_alloc",
				c,
				call_zcoll,
				.library_memory = true,
				.in = allocate(c->in_count, true),
				.out = allocate(c->out_count, true) };
	struct side heap = { "malloc", c, call_zcoll, .in = peer.in,
			     .out = peer.out };
	struct side control = { "control", c, call_mpi, .in = peer.in,
				.out = peer.out };

	compare(&library, &peer);
	compare(&heap, &peer);
	compare(&control, &peer);

	check(zcoll_free(library.in));
	check(zcoll_free(library.out));
	free(peer.in);
	free(peer.out);
}

static enum operation find_operation(const char *name)
{
	for (size_t i = 0; i < sizeof(shapes) / sizeof(shapes[0]); i++)
		if (!strcmp(name, shapes[i].name))
			return i;
	die(name, "unknown operation");
}

int main(int argc, char **argv)
{
	struct cell cell = { 0 };

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &cell.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &cell.ranks);
	if (argc < 5)
		die("usage", "OPERATION SECONDS call|rewrite BYTES...");
	if (cell.ranks < 2 || cell.ranks > MAX_RANKS)
		die("mpirun", "start from 2 to 1024 ranks");
	cell.operation = find_operation(argv[1]);
	cell.seconds = strtod(argv[2], NULL);
	cell.time_rewrite = !strcmp(argv[3], "rewrite");

	check(zcoll_init(&cell.comm, NULL));
	if (zcoll_rank(cell.comm) != cell.rank ||
	    zcoll_size(cell.comm) != cell.ranks)
		die("zcoll", "rank or size is not MPI's");
	for (int i = 4; i < argc; i++) {
		set_size(&cell, argv[i]);
		run_cell(&cell);
	}
	zcoll_destroy(cell.comm);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
