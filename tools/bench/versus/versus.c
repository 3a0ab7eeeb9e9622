// SPDX-License-Identifier: MIT
/*
 * Pairs zcoll with the MPI that this is compiled against. compare.py runs it.
 *
 *   versus mpi|api call|rewrite SECONDS OPERATION,... SIDE,... BYTES...
 *
 * With "mpi" the interposer is preloaded, and MPI_X meets PMPI_X; with "api" we
 * call the library. It prints a JSON line for each operation, size and side:
 *
 *   zcoll_alloc  zcoll on library memory, against MPI on malloc memory
 *   malloc       both on the same malloc memory
 *   control      MPI against itself
 *   floor        zcoll on library memory, against each bare loop of floor.h
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>

#include "../common/timing.h"
#include "baseline.h"
#include "workload.h"

/* That of zcoll_alloc(), so that the loops cost the same on both memories. */
#define ALIGNMENT 64
/* From this size up, library memory must be read in place, but to broadcast. */
#define ZERO_COPY_BYTES (256 << 10)

static struct zcoll_comm *interposers_comm;

/* Stands in front of the library's, to learn the interposer's communicator. */
int zcoll_barrier(struct zcoll_comm *comm, const struct zcoll_opts *opts)
{
	typeof(zcoll_barrier) *barrier = dlsym(RTLD_NEXT, "zcoll_barrier");

	interposers_comm = comm;
	return barrier(comm, opts);
}

static void check(int err)
{
	if (err)
		die("zcoll", zcoll_last_error());
}

static void call_api(struct side *side)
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
#define DEFINE_CALL(name, mpi)                                               \
	static void name(struct side *side)                                  \
	{                                                                    \
		const struct cell *c = side->cell;                           \
		float *in = side->in, *out = result_of(side);                \
		MPI_Comm world = MPI_COMM_WORLD;                             \
		int n = c->count;                                            \
                                                                             \
		switch (c->operation) {                                      \
		case ALLREDUCE:                                              \
			mpi##_Allreduce(in, out, n, MPI_FLOAT, MPI_SUM,      \
					world);                              \
			break;                                               \
		case BROADCAST:                                              \
			mpi##_Bcast(out, n, MPI_FLOAT, 0, world);            \
			break;                                               \
		case ALLGATHER:                                              \
			mpi##_Allgather(in, n, MPI_FLOAT, out, n, MPI_FLOAT, \
					world);                              \
			break;                                               \
		case REDUCE_SCATTER:                                         \
			mpi##_Reduce_scatter_block(in, out, n, MPI_FLOAT,    \
						   MPI_SUM, world);          \
			break;                                               \
		case ALLTOALL:                                               \
			mpi##_Alltoall(in, n, MPI_FLOAT, out, n, MPI_FLOAT,  \
				       world);                               \
			break;                                               \
		}                                                            \
	}

DEFINE_CALL(call_interposer, MPI)
DEFINE_CALL(call_mpi, PMPI)

static void (*call_zcoll)(struct side *side);

/* Fills @bytes, by path and over all ranks, and checks that they fit @side. */
static void check_paths(const struct side *side,
			const struct zcoll_stats *before, uint64_t *bytes)
{
	struct zcoll_stats after = { .size = sizeof(after) };
	bool library_memory = !strcmp(side->name, "zcoll_alloc");
	bool is_zcoll = side->call == call_zcoll;
	uint64_t own[ZCOLL_MAX_PATHS], total = 0;

	check(zcoll_get_stats(side->cell->comm, &after));
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		own[path] = after.bytes[path] - before->bytes[path];
	PMPI_Allreduce(own, bytes, ZCOLL_MAX_PATHS, MPI_UINT64_T, MPI_SUM,
		       MPI_COMM_WORLD);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		total += bytes[path];

	if (after.calls - before->calls != (is_zcoll ? side->calls : 0))
		die(side->name, "zcoll counted other calls than were made");
	if (is_zcoll && !total)
		die(side->name, "no path carried any data");
	if (!library_memory && bytes[ZCOLL_PATH_MAP])
		die(side->name, "path map ran on malloc memory");
	if (library_memory && side->cell->operation != BROADCAST &&
	    side->cell->bytes >= ZERO_COPY_BYTES &&
	    bytes[ZCOLL_PATH_MAP] + bytes[ZCOLL_PATH_TCP] != total)
		die(side->name, "not all of the data took path map, or tcp");
}

static void print_pairing(const struct side *side, const struct side *other,
			  const struct pairing *p, const uint64_t *bytes)
{
	const struct cell *c = side->cell;
	const char *comma = "";

	printf("{\"op\": \"%s\", \"ranks\": %d, \"size\": %zu, \"side\": \"%s\", \"against\": \"%s\", ",
	       operation_name(c->operation), c->ranks, c->bytes, side->name,
	       other->name);
	printf("\"seconds\": %.6g, \"peer_seconds\": %.6g, ", p->seconds[0],
	       p->seconds[1]);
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

static void compare(struct side *side, struct side *other)
{
	struct zcoll_stats before = { .size = sizeof(before) };
	uint64_t bytes[ZCOLL_MAX_PATHS];
	struct pairing pairing;

	check(zcoll_get_stats(side->cell->comm, &before));
	side->calls = 0;
	pairing = pair_sides(run_batch, side, other, side->cell->seconds);
	check_each_element(side);
	check_each_element(other);
	check_paths(side, &before, bytes);
	if (!side->cell->rank)
		print_pairing(side, other, &pairing, bytes);
}

static float *heap_alloc(size_t count)
{
	void *buf;

	if (posix_memalign(&buf, ALIGNMENT, count * sizeof(float)))
		die("malloc", "out of memory");
	return memset(buf, 0, count * sizeof(float));
}

static float *library_alloc(size_t count)
{
	size_t bytes = count * sizeof(float);
	void *buf;

	if (call_zcoll == call_api)
		check(zcoll_alloc(&buf, bytes));
	else
		MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &buf);
	memset(buf, 0, bytes);
	return buf;
}

static void library_free(float *buf)
{
	if (call_zcoll == call_api)
		check(zcoll_free(buf));
	else
		MPI_Free_mem(buf);
}

static void compare_floors(struct side *library)
{
	for (int kind = 0; kind < NR_FLOORS; kind++) {
		struct side floor = { .cell = library->cell };

		if (!floor_open(&floor, kind))
			continue;
		compare(library, &floor);
		floor_close(&floor);
	}
}

static void run_cell(struct cell *c, const char *sides)
{
	struct side peer = { "MPI", c, call_mpi, .in = heap_alloc(c->in_count),
			     .out = heap_alloc(c->out_count) };
	struct side library = { "zcoll_alloc", c, call_zcoll,
				.in = library_alloc(c->in_count),
				.out = library_alloc(c->out_count) };
	struct side heap = { "malloc", c, call_zcoll, .in = peer.in,
			     .out = peer.out };
	struct side control = { "control", c, call_mpi, .in = peer.in,
				.out = peer.out };

	if (strstr(sides, library.name))
		compare(&library, &peer);
	if (strstr(sides, heap.name))
		compare(&heap, &peer);
	if (strstr(sides, control.name) && c->operation == ALLREDUCE)
		compare(&control, &peer);
	if (strstr(sides, "floor"))
		compare_floors(&library);

	library_free(library.in);
	library_free(library.out);
	free(peer.in);
	free(peer.out);
}

static void join(struct cell *c, const char *route)
{
	call_zcoll = strcmp(route, "api") ? call_interposer : call_api;
	if (call_zcoll == call_api) {
		check(zcoll_init(&c->comm, NULL));
	} else {
		MPI_Barrier(MPI_COMM_WORLD);
		c->comm = interposers_comm;
	}
	if (!c->comm)
		die("MPI", "no interposer has taken the first collective");
	if (zcoll_rank(c->comm) != c->rank || zcoll_size(c->comm) != c->ranks)
		die("zcoll", "rank or size is not MPI's");
}

int main(int argc, char **argv)
{
	struct cell cell = { 0 };
	const char *operation;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &cell.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &cell.ranks);
	if (argc < 7)
		die("usage",
		    "mpi|api call|rewrite SECONDS OPERATION,... SIDE,... BYTES...");
	if (cell.ranks < 2 || cell.ranks > MAX_RANKS)
		die("mpirun", "start from 2 to 1024 ranks");
	join(&cell, argv[1]);
	cell.time_rewrite = !strcmp(argv[2], "rewrite");
	cell.seconds = strtod(argv[3], NULL);

	for (char *rest = argv[4]; (operation = strsep(&rest, ","));) {
		cell.operation = find_operation(operation);
		for (int i = 6; i < argc; i++) {
			cell_set_size(&cell, argv[i]);
			run_cell(&cell, argv[5]);
		}
	}
	if (call_zcoll == call_api)
		zcoll_destroy(cell.comm);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
