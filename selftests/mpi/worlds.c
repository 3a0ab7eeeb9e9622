// SPDX-License-Identifier: MIT
/* Ranks that come and go: spawned ones, and those of a job that tolerates faults. */
#include <signal.h>
#include <unistd.h>

#include "cases.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

/* The spawned rank runs this too, without the adapter. */
void case_spawn(void)
{
	char *argv[] = { "-u", "LD_PRELOAD", program, "spawn", NULL };
	MPI_Comm parent, inter, all;

	MPI_Comm_get_parent(&parent);
	inter = parent;
	if (parent == MPI_COMM_NULL) {
		MPI_Comm_spawn("env", argv, 1, MPI_INFO_NULL, 0, WORLD, &inter,
			       MPI_ERRCODES_IGNORE);
		check_sum(WORLD, "allreduce");
	}
	MPI_Intercomm_merge(inter, parent != MPI_COMM_NULL, &all);
	check_sum(all, "allreduce.absent");
	MPI_Comm_free(&all);
	MPI_Comm_disconnect(&inter);
	if (parent != MPI_COMM_NULL)
		exit(MPI_Finalize());
}

/* The last rank has no adapter. */
void case_absent(void)
{
	MPI_Comm part;

	check_sum(WORLD, "allreduce.absent");
	MPI_Comm_split(WORLD, rank < 2, 0, &part);
	check_sum(part, rank < 2 ? "allreduce" : "allreduce.absent");
	MPI_Comm_free(&part);
}

/* The last rank dies, or revokes the communicator, while the others wait. */
static void tolerate(bool dies)
{
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
	int value = 1, class;
	MPI_Comm comm, rest;

	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_dup(WORLD, &comm);
	check_sum(comm, "allreduce.ulfm");
	usleep(rank == size - 1 ? 600000 : 300000);
	if (rank < size - 1) {
		MPI_Error_class(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT,
					      MPI_SUM, comm),
				&class);
		CHECK(class == MPIX_ERR_REVOKED ||
		      (dies && class == MPIX_ERR_PROC_FAILED));
		expect("allreduce.ulfm");
	} else if (dies) {
		raise(SIGKILL);
	}
	MPIX_Comm_revoke(comm);
	/* After a death, Open MPI 5 itself sometimes hangs in what follows. */
	if (dies)
		exit(puts("survived") < 0);
	MPIX_Comm_shrink(comm, &rest);
	check_sum(rest, "allreduce.ulfm");
#else
	fail(__FILE__, __LINE__, dies ? "survivable" : "revocable");
#endif
}

void case_revoked(void)
{
	tolerate(false);
}

void case_killed(void)
{
	tolerate(true);
}
