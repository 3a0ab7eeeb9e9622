// SPDX-License-Identifier: MIT
/* An MPI program that checks the results of collectives on large blocks. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Integers in a block: 256 KiB, so that even its share of a rail is not staged. */
#define COUNT 65536

static int rank, size;
static int *in, *out;

static int value(int owner, int index)
{
	return 1000003 * (owner + 1) + index;
}

/* Of the first @ranks. */
static int sum(int ranks, int index)
{
	return 1000003 * ranks * (ranks + 1) / 2 + ranks * index;
}

static void expect(const char *call, int index, int wanted)
{
	if (out[index] == wanted)
		return;
	fprintf(stderr, "rank %d: %s: [%d] is %d, not %d\n", rank, call, index,
		out[index], wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void fill(void)
{
	for (int i = 0; i < size * COUNT; i++) {
		in[i] = value(rank, i);
		out[i] = -1;
	}
}

static void allreduce(MPI_Comm comm, int count)
{
	fill();
	MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, comm);
	for (int i = 0; i < count; i++)
		expect("allreduce", i, sum(size, i));
}

static void reduce(MPI_Comm comm)
{
	fill();
	MPI_Reduce(in, out, COUNT, MPI_INT, MPI_SUM, size - 1, comm);
	for (int i = 0; rank == size - 1 && i < COUNT; i++)
		expect("reduce", i, sum(size, i));
	fill();
	MPI_Reduce_scatter_block(in, out, COUNT, MPI_INT, MPI_SUM, comm);
	for (int i = 0; i < COUNT; i++)
		expect("reduce_scatter", i, sum(size, rank * COUNT + i));
	fill();
	MPI_Scan(in, out, COUNT, MPI_INT, MPI_SUM, comm);
	for (int i = 0; i < COUNT; i++)
		expect("scan", i, sum(rank + 1, i));
}

static void copy(MPI_Comm comm)
{
	fill();
	MPI_Bcast(rank ? out : in, COUNT, MPI_INT, 0, comm);
	for (int i = 0; rank && i < COUNT; i++)
		expect("bcast", i, value(0, i));
	fill();
	MPI_Scatter(in, COUNT, MPI_INT, out, COUNT, MPI_INT, 0, comm);
	for (int i = 0; i < COUNT; i++)
		expect("scatter", i, value(0, rank * COUNT + i));
	fill();
	MPI_Gather(in, COUNT, MPI_INT, out, COUNT, MPI_INT, 0, comm);
	for (int i = 0; !rank && i < size * COUNT; i++)
		expect("gather", i, value(i / COUNT, i % COUNT));
	fill();
	MPI_Allgather(in, COUNT, MPI_INT, out, COUNT, MPI_INT, comm);
	for (int i = 0; i < size * COUNT; i++)
		expect("allgather", i, value(i / COUNT, i % COUNT));
	fill();
	MPI_Alltoall(in, COUNT, MPI_INT, out, COUNT, MPI_INT, comm);
	for (int i = 0; i < size * COUNT; i++)
		expect("alltoall", i,
		       value(i / COUNT, rank * COUNT + i % COUNT));
}

/* The root gives a few bytes and runs ahead of the others. */
static void copy_little(MPI_Comm comm)
{
	for (int i = 0; i < 4; i++) {
		*out = rank ? -1 : i;
		MPI_Bcast(out, 1, MPI_INT, 0, comm);
		expect("small bcast", 0, i);
	}
}

int main(int argc, char **argv)
{
	MPI_Comm twin;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	in = calloc(size, COUNT * sizeof(*in));
	MPI_Alloc_mem((MPI_Aint)(size * sizeof(*out)) * COUNT, MPI_INFO_NULL,
		      &out);
	allreduce(MPI_COMM_WORLD, 1);
	allreduce(MPI_COMM_WORLD, COUNT);
	reduce(MPI_COMM_WORLD);
	copy_little(MPI_COMM_WORLD);
	MPI_Comm_dup(MPI_COMM_WORLD, &twin);
	copy(twin);
	MPI_Comm_free(&twin);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Free_mem(out);
	free(in);
	MPI_Finalize();
	return 0;
}
