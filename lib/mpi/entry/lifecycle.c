// SPDX-License-Identifier: MIT
/*
 * The C entry points for starting and ending MPI, for communicators and for memory.
 * Handles arrive in whole registers, so that those of any family pass through intact.
 */
#include "mpi/calls/take.h"
#include "mpi/comm.h"
#include "mpi/lifetime.h"
#include "mpi/setup/presence.h"

typedef uintptr_t any_handle;

/* clang-format off */
EXPORT int MPI_Alloc_mem(intptr_t bytes, any_handle info, void *pointer);
EXPORT int MPI_Free_mem(void *pointer);
EXPORT int MPI_Init(int *argc, char ***argv);
EXPORT int MPI_Init_thread(int *argc, char ***argv, int wanted, int *given);
EXPORT int MPI_Comm_set_name(any_handle comm, const char *name);
EXPORT int MPI_Comm_free(handle *comm);
EXPORT int MPI_Comm_disconnect(handle *comm);
EXPORT int MPI_Session_init(any_handle info, any_handle handler, void *session);
EXPORT int MPI_Session_finalize(void *session);
EXPORT int MPI_Finalize(void);
/* clang-format on */

int MPI_Alloc_mem(intptr_t bytes, any_handle info, void *pointer)
{
	return take_alloc_mem(bytes, info, pointer) ?
		       NEXT(MPI_Alloc_mem)(bytes, info, pointer) :
		       0;
}

int MPI_Free_mem(void *pointer)
{
	return take_free_mem(pointer) ? NEXT(MPI_Free_mem)(pointer) : 0;
}

int MPI_Init(int *argc, char ***argv)
{
	int err;

	presence_begin_init();
	err = NEXT(MPI_Init)(argc, argv);
	note_init(!err);
	return err;
}

int MPI_Init_thread(int *argc, char ***argv, int wanted, int *given)
{
	int err;

	presence_begin_init();
	err = NEXT(MPI_Init_thread)(argc, argv, wanted, given);
	note_init(!err);
	return err;
}

int MPI_Comm_set_name(any_handle comm, const char *name)
{
	int err = NEXT(MPI_Comm_set_name)(comm, name);

	if (!err)
		comm_note_name(comm);
	return err;
}

static int free_comm(int (*next)(handle *), handle *comm)
{
	struct free_guard guard;
	int err;

	comm_begin_free(&guard, host_usable() && comm ? *comm : 0);
	err = next(comm);
	comm_end_free(&guard);
	return err;
}

int MPI_Comm_free(handle *comm)
{
	return free_comm(NEXT(MPI_Comm_free), comm);
}

int MPI_Comm_disconnect(handle *comm)
{
	return free_comm(NEXT(MPI_Comm_disconnect), comm);
}

int MPI_Session_init(any_handle info, any_handle handler, void *session)
{
	int err;

	begin_session();
	err = NEXT(MPI_Session_init)(info, handler, session);
	if (!err)
		note_session();
	return err;
}

int MPI_Session_finalize(void *session)
{
	int err;

	begin_finalize(true);
	err = NEXT(MPI_Session_finalize)(session);
	if (!err)
		note_finalize(true);
	return err;
}

int MPI_Finalize(void)
{
	int err;

	begin_finalize(false);
	err = NEXT(MPI_Finalize)();
	if (!err)
		note_finalize(false);
	return err;
}
