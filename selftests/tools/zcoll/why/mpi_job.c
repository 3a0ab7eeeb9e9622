// SPDX-License-Identifier: MIT
/*
 * An MPI job of three ranks, whose last one is late three times: until a file
 * named 1, 2 and then 3 appears in the folder that is its argument.
 */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <mpi.h>

#define LATE 2
#define POLL_US 10000

static const char *folder;

static void await_file(int number)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%d", folder, number);
	while (access(path, F_OK))
		usleep(POLL_US);
}

static void sum(MPI_Comm comm)
{
	int value = 1;

	MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
}

int main(int argc, char **argv)
{
	MPI_Comm copy, pair;
	int rank, word = 0;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	MPI_Init(&argc, &argv);
	folder = argv[1];
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_dup(MPI_COMM_WORLD, &copy);
	MPI_Comm_set_name(copy, "copy");
	MPI_Comm_split(MPI_COMM_WORLD, rank ? 0 : MPI_UNDEFINED, -rank, &pair);

	/* In the host, before any collective. */
	if (rank)
		await_file(1);
	if (rank == LATE)
		MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
	else if (!rank)
		MPI_Recv(&word, 1, MPI_INT, LATE, 0, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
	sum(MPI_COMM_WORLD);

	/* In a communicator's first collective. */
	if (rank == LATE)
		await_file(2);
	sum(copy);

	/* In a later one, where the ranks are in another order. */
	if (rank) {
		sum(pair);
		MPI_Comm_set_name(pair, "pair");
	}
	if (rank != 1)
		await_file(3);
	if (rank)
		sum(pair);
	return MPI_Finalize();
}
