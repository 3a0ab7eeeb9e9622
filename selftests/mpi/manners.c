// SPDX-License-Identifier: MIT
/* Progress, memory and errors, by MPI's rules. */
#include "cases.h"

static void barrier(void)
{
	MPI_Barrier(WORLD);
	expect("barrier");
}

/* Rank 1 reaches each barrier only if rank 0's host works while it is in there. */
void case_progress(void)
{
	static char message[1 << 20];
	/* MPICH 4.0 on UCX misplaces a window that is not aligned. */
	static _Alignas(4096) int cell;
	int value = 42;
	MPI_Request request;
	MPI_Win window;

	barrier();
	if (rank == 0) {
		/* With this waiting, a probe for its tag makes no progress. */
		MPI_Request own;

		MPI_Isend(&value, 1, MPI_INT, 0, 32767, WORLD, &own);
		MPI_Irecv(message, sizeof(message), MPI_BYTE, 1, 0, WORLD,
			  &request);
		MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
		barrier();
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		MPI_Recv(&cell, 1, MPI_INT, 0, 32767, WORLD, MPI_STATUS_IGNORE);
		MPI_Wait(&own, MPI_STATUS_IGNORE);
		CHECK(message[sizeof(message) - 1] == 1);
		cell = 0;
	} else {
		memset(message, 1, sizeof(message));
		if (rank == 1) {
			MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD,
				 MPI_STATUS_IGNORE);
			MPI_Ssend(message, sizeof(message), MPI_BYTE, 0, 0,
				  WORLD);
		}
		barrier();
	}
	MPI_Win_create(&cell, sizeof(cell), 1, MPI_INFO_NULL, WORLD, &window);
	if (rank == 1) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
		MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
		MPI_Win_unlock(0, window);
	}
	barrier();
	MPI_Win_free(&window);
	CHECK(rank || cell == value);
}

void case_memory(void)
{
	const int count = 1 << 16;
	void *foreign, *nothing;
	int *ours, got = 0;
	MPI_Win window;

	MPI_Alloc_mem(2 * count * sizeof(int), MPI_INFO_NULL, &ours);
	expect("alloc_mem");
	for (int i = 0; i < count; i++)
		ours[i] = i;
	MPI_Allreduce(ours, ours + count, count, MPI_INT, MPI_SUM, WORLD);
	expect("allreduce");
	CHECK(ours[2 * count - 1] == (count - 1) * size);
	MPI_Win_create(ours, count * sizeof(int), sizeof(int), MPI_INFO_NULL,
		       WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_Get(&got, 1, MPI_INT, (rank + 1) % size, 77, 1, MPI_INT, window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
	CHECK(got == 77);
	CHECK(!MPI_Free_mem(ours));
	CHECK(!PMPI_Alloc_mem(100, MPI_INFO_NULL, &foreign));
	CHECK(!MPI_Free_mem(foreign));
	CHECK(!MPI_Alloc_mem(0, MPI_INFO_NULL, &nothing));
	expect("alloc_mem.argument");
	CHECK(!MPI_Free_mem(nothing));
}

static int handled;

static void handle_error(MPI_Comm *comm, int *code, ...)
{
	(void)comm;
	handled = *code;
}

static void check_error(int code, int class, const char *words)
{
	char text[MPI_MAX_ERROR_STRING];
	int its_class, len;

	/* MPICH 5 returns success from an error of its own that was handled. */
	CHECK(handled && (!*words || code));
	MPI_Error_class(handled, &its_class);
	CHECK(its_class == class);
	handled = 0;
	MPI_Error_string(code, text, &len);
	snprintf(context, sizeof(context), "%.100s", text);
	/* Under MPICH the words are in a notice. */
#ifdef OPEN_MPI
	CHECK(strstr(text, words));
#endif
}

void case_errors(void)
{
	int in[MAX_RANKS] = { 0 }, out[MAX_RANKS];
	MPI_Errhandler handler;
	MPI_Comm comm;

	MPI_Comm_split(WORLD, 0, -rank, &comm);
	MPI_Comm_create_errhandler(handle_error, &handler);
	MPI_Comm_set_errhandler(comm, handler);
	MPI_Errhandler_free(&handler);
	check_error(MPI_Bcast(in, 1, MPI_INT, size, comm), MPI_ERR_ROOT, "");
	expect("bcast.argument");
	check_error(MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, comm),
		    MPI_ERR_OP, "");
	expect("allreduce.op");
	check_sum(comm, "allreduce");
	check_error(MPI_Allreduce(in, out, rank + 1, MPI_INT, MPI_SUM, comm),
		    MPI_ERR_NOT_SAME, "disagree");
	expect("allreduce");
	check_sum(comm, "allreduce.failed");
	MPI_Comm_free(&comm);
}

/* Rank 1 never comes to the second barrier. */
void case_late(void)
{
	barrier();
	if (rank == 1)
		MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
	barrier();
}
