// SPDX-License-Identifier: MIT
/* Another profiling tool, to preload after the adapter. */
#include <stdio.h>

#include <mpi.h>

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type,
		  MPI_Op op, MPI_Comm comm)
{
	fputs("the other tool saw an allreduce\n", stderr);
	return PMPI_Allreduce(in, out, count, type, op, comm);
}
