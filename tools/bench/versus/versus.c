// SPDX-License-Identifier: MIT
/*
 * Pairs zcoll with the MPI that this is compiled against. compare.py runs it.
 *
 *   versus mpi|api|net SECONDS WARM-UP OPERATION,... DATA,... SIDE,... BYTES...
 *   versus probe
 *
 * With "mpi" the adapter is preloaded, and MPI_X meets PMPI_X; with "api" we
 * call the library, and with "net" we do so across nodes. DATA is "fresh" or
 * "unchanged", and "rewrite" has the rewriting of fresh data timed too. It prints
 * a JSON line for each side, against the host MPI on malloc memory:
 *
 *   zcoll_alloc  zcoll on library memory
 *   malloc       zcoll on the host's buffers
 *   control      the host itself
 *   baseline     each bare loop of baseline.h
 *
 * "probe" leaves zcoll out, makes one call, and prints the host's version.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../common/timing.h"
#include "baseline.h"
#include "calls.h"

/*
 * A large size warms up with this many bytes, or with this many calls if more.
 * take_turns() makes at least two more before it counts any.
 */
#define WARM_UP_BYTES (640 << 20)
#define MIN_WARM_UP_CALLS 10
#define MIN_ROUNDS 10
#define MIN_UNCACHED_ROUNDS 6
/* A path with less of the bytes than 1 in this many was only being tried. */
#define PATH_SHARE 32

_Static_assert(MAX_SIDES >= 4 + MAX_BASELINES, "a cell has too many sides");

static struct {
	bool direct;
	bool across_nodes;
	double seconds;
	size_t warm_up;
	const char *operations;
	const char *data;
	const char *sides;
} options;

static struct zcoll_comm *world;

/*
 * The library chooses its paths from a communicator's first calls. So each side
 * of each cell has a new one, like a program that makes only such calls.
 */
static struct side zcoll_side(const char *name, struct side side)
{
	side.name = name;
	if (options.direct) {
		side.call = call_library;
		check(zcoll_dup(world, &side.comm, NULL));
	} else {
		side.call = call_adapter;
		MPI_Comm_dup(MPI_COMM_WORLD, &side.mpi);
		side.comm = adapters_comm(side.mpi);
	}
	return side;
}

static void close_zcoll_side(struct side *side)
{
	if (options.direct)
		zcoll_destroy(side->comm);
	else
		MPI_Comm_free(&side->mpi);
}

static void warm_up(struct side *side)
{
	size_t affordable = WARM_UP_BYTES / MAX(side->workload->bytes, 1);
	size_t calls = MIN(options.warm_up, MAX(affordable, MIN_WARM_UP_CALLS));

	run_batch(side, (long)MAX(calls, 1));
	side->calls = 0;
	side->barriers = 0;
}

static uint64_t calls_made(const struct side *side)
{
	if (side->workload->operation == SEND_RECV)
		return partner_of(side->workload) < 0 ? 0 : 2 * side->calls;
	/* The adapter keeps this communicator for requests, and makes another. */
	if (side->workload->operation == IALLREDUCE && !options.direct)
		return side->calls;
	return side->calls + side->barriers;
}

/* Checks that zcoll has done the side's work. Returns a bit for each main path. */
static unsigned int check_paths(const struct side *side,
				const struct zcoll_stats *before)
{
	uint64_t least = side->calls * side->workload->count * sizeof(float);
	uint64_t own[ZCOLL_MAX_PATHS], bytes[ZCOLL_MAX_PATHS], total = 0;
	struct zcoll_stats after = stats_of(side->comm);
	unsigned int paths = 0;

	if (after.calls - before->calls != calls_made(side))
		die(side->name, "zcoll counted other calls than were made");
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		own[path] = after.bytes[path] - before->bytes[path];
	PMPI_Allreduce(own, bytes, ZCOLL_MAX_PATHS, MPI_UINT64_T, MPI_SUM,
		       MPI_COMM_WORLD);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		total += bytes[path];
	if (total < least)
		die(side->name, "zcoll moved less than a block a call");
	if (options.across_nodes &&
	    bytes[ZCOLL_PATH_TCP] + bytes[ZCOLL_PATH_RDMA] +
			    bytes[ZCOLL_PATH_OFI] + bytes[ZCOLL_PATH_VERBS] <
		    least)
		die(side->name, "less than a block a call crossed the network");
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		if (bytes[path] >
		    (options.across_nodes ? 0 : total / PATH_SHARE))
			paths |= 1U << path;
	return paths;
}

static void print_pairing(const struct side *side, const struct pairing *p,
			  unsigned int paths)
{
	const struct workload *w = side->workload;
	const char *comma = "";

	printf("{\"op\": \"%s\", \"size\": %zu, \"data\": \"%s\", \"side\": \"%s\", ",
	       operation_name(w->operation), w->size,
	       w->unchanged ? "unchanged" : "fresh", side->name);
	printf("\"seconds\": %.6g, \"peer_seconds\": %.6g, ", p->seconds[0],
	       p->seconds[1]);
	printf("\"ratio\": %.5g, \"ratio_low\": %.5g, \"ratio_high\": %.5g, \"pairs\": %d, \"paths\": [",
	       p->ratio, p->ratio_low, p->ratio_high, p->pairs);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++) {
		if (!(paths & 1U << path))
			continue;
		printf("%s\"%s\"", comma, zcoll_path_name(path));
		comma = ", ";
	}
	printf("]}\n");
	fflush(stdout);
}

static void compare(struct side *sides, int count, int host)
{
	const struct workload *w = sides->workload;
	struct turns turns = {
		.batch = run_batch,
		.count = count,
		.reference = host,
		.seconds = options.seconds * count,
		.min_rounds = w->bytes < UNCACHED_BYTES ? MIN_ROUNDS :
							  MIN_UNCACHED_ROUNDS,
	};
	struct zcoll_stats before[MAX_SIDES] = { 0 };
	struct pairing pairings[MAX_SIDES];

	for (int i = 0; i < count; i++) {
		turns.sides[i] = &sides[i];
		write_input(&sides[i]);
		if (!sides[i].comm)
			continue;
		warm_up(&sides[i]);
		before[i] = stats_of(sides[i].comm);
	}
	take_turns(&turns, pairings);
	for (int i = 0; i < count; i++)
		check_each_element(&sides[i]);
	for (int i = 0; i < count; i++) {
		unsigned int paths =
			sides[i].comm ? check_paths(&sides[i], &before[i]) : 0;

		if (i != host && !w->rank)
			print_pairing(&sides[i], &pairings[i], paths);
	}
}

/* The host runs between zcoll's two sides, so that each is next to it in time. */
static void run_cell(const struct side *heap, const struct side *library,
		     struct baseline *baseline)
{
	const struct workload *w = heap->workload;
	struct side sides[MAX_SIDES];
	int count = 0, host;

	if (listed(options.sides, "zcoll_alloc"))
		sides[count++] = zcoll_side("zcoll_alloc", *library);
	host = count++;
	sides[host] = *heap;
	if (listed(options.sides, "malloc"))
		sides[count++] = zcoll_side("malloc", *heap);
	if (listed(options.sides, "control") && w->operation == ALLREDUCE &&
	    !w->unchanged) {
		sides[count] = *heap;
		sides[count++].name = "control";
	}
	if (baseline)
		count += baseline_sides(baseline, sides + count);
	compare(sides, count, host);
	for (int i = 0; i < count; i++)
		if (sides[i].comm)
			close_zcoll_side(&sides[i]);
}

static float *library_alloc(size_t bytes)
{
	void *buf;

	if (options.direct)
		check(zcoll_alloc(&buf, bytes));
	else
		MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &buf);
	memset(buf, 0, bytes);
	return buf;
}

static void library_free(float *buf)
{
	if (options.direct)
		check(zcoll_free(buf));
	else
		MPI_Free_mem(buf);
}

/* Size 0 is the barrier's, and the barrier has no other. */
static void run_size(struct workload *w, size_t size)
{
	size_t bytes = MAX(size, w->ranks * sizeof(float));
	struct side heap = { "MPI",
			     w,
			     call_host,
			     heap_alloc(bytes),
			     heap_alloc(bytes),
			     .mpi = MPI_COMM_WORLD };
	struct side library = { .workload = w,
				.in = library_alloc(bytes),
				.out = library_alloc(bytes) };
	struct baseline *baseline = NULL;

	if (listed(options.sides, "baseline") && w->ranks == 2 &&
	    !options.across_nodes)
		baseline = baseline_open(&heap, bytes);
	for (w->operation = 0; w->operation < NR_OPERATIONS; w->operation++) {
		if (!listed(options.operations, operation_name(w->operation)) ||
		    (w->operation == BARRIER) != !size)
			continue;
		for (int unchanged = 0; unchanged < 2; unchanged++) {
			if (!listed(options.data,
				    unchanged ? "unchanged" : "fresh"))
				continue;
			w->unchanged = unchanged;
			workload_set_size(w, size);
			run_cell(&heap, &library, baseline);
		}
	}
	if (baseline)
		baseline_close(baseline);
	library_free(library.in);
	library_free(library.out);
	free(heap.in);
	free(heap.out);
}

static void run(struct workload *w, int argc, char **argv)
{
	options.direct = strcmp(argv[1], "mpi") != 0;
	options.across_nodes = !strcmp(argv[1], "net");
	options.seconds = strtod(argv[2], NULL);
	options.warm_up = strtoul(argv[3], NULL, 10);
	options.operations = argv[4];
	options.data = argv[5];
	options.sides = argv[6];
	w->time_rewrite = listed(options.data, "rewrite");

	if (options.direct)
		check(zcoll_init(&world, NULL));
	else
		world = adapters_comm(MPI_COMM_WORLD);
	if (zcoll_rank(world) != w->rank || zcoll_size(world) != w->ranks)
		die("zcoll", "rank or size is not MPI's");
	run_size(w, 0);
	for (int i = 7; i < argc; i++)
		run_size(w, strtoull(argv[i], NULL, 10));
	if (options.direct)
		zcoll_destroy(world);
}

static void probe(const struct workload *w)
{
	char version[MPI_MAX_LIBRARY_VERSION_STRING];
	float one = 1, sum;
	int len;

	PMPI_Allreduce(&one, &sum, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
	if (sum != (float)w->ranks)
		die("MPI", "wrong sum");
	MPI_Get_library_version(version, &len);
	if (!w->rank)
		printf("version %.*s\n", (int)strcspn(version, ",\n"), version);
}

int main(int argc, char **argv)
{
	struct workload workload = { 0 };

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &workload.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &workload.ranks);
	if (workload.ranks < 2)
		die("mpirun", "start at least 2 ranks");
	if (argc == 2 && !strcmp(argv[1], "probe"))
		probe(&workload);
	else if (argc >= 8)
		run(&workload, argc, argv);
	else
		die("usage",
		    "mpi|api|net SECONDS WARM-UP OPERATION,... DATA,... SIDE,... BYTES...");
	MPI_Finalize();
	return EXIT_SUCCESS;
}
