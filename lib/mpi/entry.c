// SPDX-License-Identifier: MIT
/*
 * The C entry points. Handles arrive in whole registers, so that those of either
 * family pass through intact.
 */
#include "mpi/setup/presence.h"
#include "mpi/calls/take.h"

typedef uintptr_t any_handle;

#define LIST(...) __VA_ARGS__

#define ENTRY(name, parameters, arguments, attempt) \
	EXPORT int name parameters;                 \
	int name parameters                         \
	{                                           \
		int result = attempt;               \
                                                    \
		if (likely(result != PASS))         \
			return result;              \
		return NEXT(name) arguments;        \
	}

/* clang-format off */
#define EVEN(name, count_t, take, root_parameter, root_argument) \
	ENTRY(name, (const void *send, count_t send_count, any_handle send_type, \
		     void *recv, count_t recv_count, any_handle recv_type, \
		     LIST root_parameter any_handle comm), \
	      (send, send_count, send_type, recv, recv_count, recv_type, \
	       LIST root_argument comm), \
	      take(send, send_count, send_type, recv, recv_count, recv_type, \
		   LIST root_argument comm))

#define REDUCTION(name, count_t, take, root_parameter, root_argument) \
	ENTRY(name, (const void *send, void *recv, count_t count, \
		     any_handle type, any_handle op, \
		     LIST root_parameter any_handle comm), \
	      (send, recv, count, type, op, LIST root_argument comm), \
	      take(send, recv, count, type, op, LIST root_argument comm))

#define COLLECTIVES(suffix, count_t, binding) \
	EVEN(MPI_Gather##suffix, count_t, take_gather, (int root,), (root,)) \
	EVEN(MPI_Scatter##suffix, count_t, take_scatter, (int root,), (root,)) \
	EVEN(MPI_Allgather##suffix, count_t, take_allgather, (), ()) \
	EVEN(MPI_Alltoall##suffix, count_t, take_alltoall, (), ()) \
	REDUCTION(MPI_Allreduce##suffix, count_t, take_allreduce, (), ()) \
	REDUCTION(MPI_Reduce##suffix, count_t, take_reduce, (int root,), (root,)) \
	REDUCTION(MPI_Scan##suffix, count_t, take_scan, (), ()) \
	REDUCTION(MPI_Exscan##suffix, count_t, take_exscan, (), ()) \
	REDUCTION(MPI_Reduce_scatter_block##suffix, count_t, \
		  take_reduce_scatter_block, (), ()) \
	ENTRY(MPI_Bcast##suffix, \
	      (void *buffer, count_t count, any_handle type, int root, \
	       any_handle comm), \
	      (buffer, count, type, root, comm), \
	      take_bcast(buffer, count, type, root, comm)) \
	ENTRY(MPI_Reduce_scatter##suffix, \
	      (const void *send, void *recv, const void *counts, \
	       any_handle type, any_handle op, any_handle comm), \
	      (send, recv, counts, type, op, comm), \
	      take_reduce_scatter(send, recv, counts, binding, type, op, comm)) \
	ENTRY(MPI_Gatherv##suffix, \
	      (const void *send, count_t count, any_handle send_type, \
	       void *recv, const void *counts, const void *places, \
	       any_handle recv_type, int root, any_handle comm), \
	      (send, count, send_type, recv, counts, places, recv_type, root, \
	       comm), \
	      take_uneven(CALL_GATHERV, binding, \
			  ONE_BLOCK(send, count, send_type), \
			  BLOCKS(recv, counts, places, recv_type), root, comm)) \
	ENTRY(MPI_Allgatherv##suffix, \
	      (const void *send, count_t count, any_handle send_type, \
	       void *recv, const void *counts, const void *places, \
	       any_handle recv_type, any_handle comm), \
	      (send, count, send_type, recv, counts, places, recv_type, comm), \
	      take_uneven(CALL_ALLGATHERV, binding, \
			  ONE_BLOCK(send, count, send_type), \
			  BLOCKS(recv, counts, places, recv_type), 0, comm)) \
	ENTRY(MPI_Scatterv##suffix, \
	      (const void *send, const void *counts, const void *places, \
	       any_handle send_type, void *recv, count_t count, \
	       any_handle recv_type, int root, any_handle comm), \
	      (send, counts, places, send_type, recv, count, recv_type, root, \
	       comm), \
	      take_uneven(CALL_SCATTERV, binding, \
			  BLOCKS(send, counts, places, send_type), \
			  ONE_BLOCK(recv, count, recv_type), root, comm)) \
	ALL_TO_ALL(MPI_Alltoallv##suffix, CALL_ALLTOALLV, binding, any_handle, \
		   BLOCKS) \
	ALL_TO_ALL(MPI_Alltoallw##suffix, CALL_ALLTOALLW, binding, \
		   const void *, TYPED_BLOCKS)

#define ALL_TO_ALL(name, call, binding, type_t, SIDE) \
	ENTRY(name, \
	      (const void *send, const void *send_counts, \
	       const void *send_places, type_t send_type, void *recv, \
	       const void *recv_counts, const void *recv_places, \
	       type_t recv_type, any_handle comm), \
	      (send, send_counts, send_places, send_type, recv, recv_counts, \
	       recv_places, recv_type, comm), \
	      take_uneven(call, binding, \
			  SIDE(send, send_counts, send_places, send_type), \
			  SIDE(recv, recv_counts, recv_places, recv_type), 0, \
			  comm))

COLLECTIVES(, int, BINDING_C)
#ifdef FAMILY_MPICH
COLLECTIVES(_c, int64_t, BINDING_LARGE)
#endif

ENTRY(MPI_Barrier, (any_handle comm), (comm), take_barrier(comm))
ENTRY(MPI_Alloc_mem, (intptr_t bytes, any_handle info, void *pointer),
      (bytes, info, pointer), take_alloc_mem(bytes, info, pointer))
ENTRY(MPI_Free_mem, (void *pointer), (pointer), take_free_mem(pointer))

EXPORT int MPI_Init(int *argc, char ***argv);
EXPORT int MPI_Init_thread(int *argc, char ***argv, int wanted, int *given);
EXPORT int MPI_Comm_set_name(any_handle comm, const char *name);
EXPORT int MPI_Comm_free(handle *comm);
EXPORT int MPI_Comm_disconnect(handle *comm);
EXPORT int MPI_Session_init(any_handle info, any_handle handler, void *session);
EXPORT int MPI_Session_finalize(void *session);
EXPORT int MPI_Finalize(void);
/* clang-format on */

int MPI_Init(int *argc, char ***argv)
{
	int err;

	presence_begin_init();
	err = NEXT(MPI_Init)(argc, argv);
	presence_end_init(!err);
	return err;
}

int MPI_Init_thread(int *argc, char ***argv, int wanted, int *given)
{
	int err;

	presence_begin_init();
	err = NEXT(MPI_Init_thread)(argc, argv, wanted, given);
	presence_end_init(!err);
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

	comm_begin_session();
	err = NEXT(MPI_Session_init)(info, handler, session);
	if (!err)
		comm_note_session();
	return err;
}

int MPI_Session_finalize(void *session)
{
	int err;

	comm_begin_finalize(true);
	err = NEXT(MPI_Session_finalize)(session);
	if (!err)
		comm_note_finalize(true);
	return err;
}

int MPI_Finalize(void)
{
	int err;

	comm_begin_finalize(false);
	err = NEXT(MPI_Finalize)();
	if (!err)
		comm_note_finalize(false);
	return err;
}
