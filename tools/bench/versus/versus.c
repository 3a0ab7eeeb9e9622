// SPDX-License-Identifier: MIT
/*
 * Pairs zcoll with the MPI that this is compiled against. compare.py runs it.
 *
 *   versus mpi|api|net call|rewrite SECONDS OPERATION,... SIDE,... BYTES...
 *
 * With "mpi" the interposer is preloaded, and MPI_X meets PMPI_X; with "api" we
 * call the library, and with "net" we do so across nodes. It prints a JSON line
 * for each operation, size and side:
 *
 *   zcoll_alloc  zcoll on library memory, against MPI on malloc memory
 *   malloc       both on the same malloc memory
 *   control      MPI against itself
 *   baseline     zcoll on library memory, against each bare loop of baseline.h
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
/* From this size up, two ranks must read library memory in place, except in a broadcast. */
#define ZERO_COPY_BYTES (256 << 10)

static struct zcoll_comm *interposers_comm;
static bool across_nodes;

/* Interposes the library's function, to learn the MPI adapter's communicator. */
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
	const struct workload *w = side->workload;
	float *in = side->in, *out = result_of(side);

	switch (w->operation) {
	case ALLREDUCE:
		check(zcoll_allreduce(w->comm, in, out, w->count, ZCOLL_F32,
				      ZCOLL_SUM, NULL));
		break;
	case BROADCAST:
		check(zcoll_broadcast(w->comm, out, out, w->count, ZCOLL_F32, 0,
				      NULL));
		break;
	case ALLGATHER:
		check(zcoll_allgather(w->comm, in, out, w->count, ZCOLL_F32,
				      NULL));
		break;
	case REDUCE_SCATTER:
		check(zcoll_reduce_scatter(w->comm, in, out, w->count,
					   ZCOLL_F32, ZCOLL_SUM, NULL));
		break;
	case ALLTOALL:
		check(zcoll_alltoall(w->comm, in, out, w->count, ZCOLL_F32,
				     NULL));
		break;
	}
}

/* MPI's default error handler ends the job. */
#define DEFINE_CALL(name, mpi)                                               \
	static void name(struct side *side)                                  \
	{                                                                    \
		const struct workload *w = side->workload;                   \
		float *in = side->in, *out = result_of(side);                \
		MPI_Comm world = MPI_COMM_WORLD;                             \
		int n = w->count;                                            \
                                                                             \
		switch (w->operation) {                                      \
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
	uint64_t own[ZCOLL_MAX_PATHS], total = 0, network;

	check(zcoll_get_stats(side->workload->comm, &after));
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		own[path] = after.bytes[path] - before->bytes[path];
	PMPI_Allreduce(own, bytes, ZCOLL_MAX_PATHS, MPI_UINT64_T, MPI_SUM,
		       MPI_COMM_WORLD);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		total += bytes[path];
	network = bytes[ZCOLL_PATH_TCP] + bytes[ZCOLL_PATH_RDMA] +
		  bytes[ZCOLL_PATH_VERBS];

	if (after.calls - before->calls != (is_zcoll ? side->calls : 0))
		die(side->name, "zcoll counted other calls than were made");
	if (is_zcoll && !total)
		die(side->name, "no path carried any data");
	if (is_zcoll && across_nodes &&
	    network < side->calls * side->workload->count * sizeof(float))
		die(side->name, "less than a block a call crossed the network");
	if (!library_memory && !across_nodes && bytes[ZCOLL_PATH_MAP])
		die(side->name, "path map ran on malloc memory");
	if (library_memory && side->workload->operation != BROADCAST &&
	    side->workload->ranks == 2 && !across_nodes &&
	    side->workload->bytes >= ZERO_COPY_BYTES &&
	    bytes[ZCOLL_PATH_MAP] != total)
		die(side->name, "not all of the data took path map");
}

static void print_pairing(const struct side *side, const struct side *other,
			  const struct pairing *p, const uint64_t *bytes)
{
	const struct workload *w = side->workload;
	const char *comma = "";

	printf("{\"op\": \"%s\", \"ranks\": %d, \"size\": %zu, \"side\": \"%s\", \"against\": \"%s\", ",
	       operation_name(w->operation), w->ranks, w->size, side->name,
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

	check(zcoll_get_stats(side->workload->comm, &before));
	side->calls = 0;
	pairing = pair_sides(run_batch, side, other, side->workload->seconds);
	check_each_element(side);
	check_each_element(other);
	check_paths(side, &before, bytes);
	if (!side->workload->rank)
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

static void compare_baselines(struct side *library)
{
	for (int kind = 0; kind < NR_BASELINES; kind++) {
		struct side baseline = { .workload = library->workload };

		if (!baseline_open(&baseline, kind))
			continue;
		compare(library, &baseline);
		baseline_close(&baseline);
	}
}

static void run_workload(struct workload *w, const char *sides)
{
	struct side peer = { "MPI", w, call_mpi, .in = heap_alloc(w->in_count),
			     .out = heap_alloc(w->out_count) };
	struct side library = { "zcoll_alloc", w, call_zcoll,
				.in = library_alloc(w->in_count),
				.out = library_alloc(w->out_count) };
	struct side heap = { "malloc", w, call_zcoll, .in = peer.in,
			     .out = peer.out };
	struct side control = { "control", w, call_mpi, .in = peer.in,
				.out = peer.out };

	if (strstr(sides, library.name))
		compare(&library, &peer);
	if (strstr(sides, heap.name))
		compare(&heap, &peer);
	if (strstr(sides, control.name) && w->operation == ALLREDUCE)
		compare(&control, &peer);
	if (strstr(sides, "baseline") && !across_nodes)
		compare_baselines(&library);

	library_free(library.in);
	library_free(library.out);
	free(peer.in);
	free(peer.out);
}

static void join(struct workload *w, const char *route)
{
	call_zcoll = strcmp(route, "mpi") ? call_api : call_interposer;
	across_nodes = !strcmp(route, "net");
	if (call_zcoll == call_api) {
		check(zcoll_init(&w->comm, NULL));
	} else {
		MPI_Barrier(MPI_COMM_WORLD);
		w->comm = interposers_comm;
	}
	if (!w->comm)
		die("MPI", "no interposer has taken the first collective");
	if (zcoll_rank(w->comm) != w->rank || zcoll_size(w->comm) != w->ranks)
		die("zcoll", "rank or size is not MPI's");
}

int main(int argc, char **argv)
{
	struct workload workload = { 0 };
	const char *operation;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &workload.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &workload.ranks);
	if (argc < 7)
		die("usage",
		    "mpi|api|net call|rewrite SECONDS OPERATION,... SIDE,... BYTES...");
	if (workload.ranks < 2)
		die("mpirun", "start at least 2 ranks");
	join(&workload, argv[1]);
	workload.time_rewrite = !strcmp(argv[2], "rewrite");
	workload.seconds = strtod(argv[3], NULL);

	for (char *rest = argv[4]; (operation = strsep(&rest, ","));) {
		workload.operation = find_operation(operation);
		for (int i = 6; i < argc; i++) {
			workload_set_size(&workload, argv[i]);
			run_workload(&workload, argv[5]);
		}
	}
	if (call_zcoll == call_api)
		zcoll_destroy(workload.comm);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
