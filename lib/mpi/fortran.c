// SPDX-License-Identifier: MIT
/*
 * The Fortran entry points that would otherwise go straight to PMPI_ functions:
 * all of Open MPI's, and those of MPICH's mpi_f08 that have no buffer. MPICH's
 * others call the C entry points. In mpi_f08 a handle is a structure of one
 * integer, and the error argument may be absent.
 */
#include <pthread.h>

#include "mpi/setup/presence.h"
#include "mpi/calls/take.h"

static struct {
	bool usable;
	handle (*comm)(int);
	handle (*type)(int);
	handle (*op)(int);
	handle (*info)(int);
	const void *in_place;
	const void *bottom;
} fortran;

#ifndef FAMILY_MPICH
static void bind_fortran(void)
{
	int64_t size = 0;

	if (!host_usable())
		return;
	fortran.comm = host_symbol("PMPI_Barrier", "PMPI_Comm_f2c");
	fortran.type = host_symbol("PMPI_Barrier", "PMPI_Type_f2c");
	fortran.op = host_symbol("PMPI_Barrier", "PMPI_Op_f2c");
	fortran.info = host_symbol("PMPI_Barrier", "PMPI_Info_f2c");
	fortran.in_place =
		host_symbol("pmpi_barrier_", "mpi_fortran_in_place_");
	fortran.bottom = host_symbol("pmpi_barrier_", "mpi_fortran_bottom_");
	host.Type_size_x(host.integer, &size);
	fortran.usable = size == sizeof(int) && fortran.comm && fortran.type &&
			 fortran.op && fortran.info && fortran.in_place &&
			 fortran.bottom;
}

static void *c_buffer(void *buffer)
{
	if (buffer == fortran.in_place)
		return ABI_IN_PLACE;
	return buffer == fortran.bottom ? NULL : buffer;
}
#else
static void bind_fortran(void)
{
	fortran.usable = host_usable();
}
#endif

static bool usable(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, bind_fortran);
	return fortran.usable;
}

#define TO_C(kind, value) PICK(fortran.kind(value), (handle)(value))

handle type_from_fortran(int type)
{
	return TO_C(type, type);
}

/* clang-format off */
#define LIST(...) __VA_ARGS__

#ifdef FAMILY_MPICH
#define BINDINGS(DEFINE, name, ...) DEFINE(mpi_##name##_f08_, __VA_ARGS__)
#else
#define BINDINGS(DEFINE, name, ...) \
	DEFINE(mpi_##name##_, __VA_ARGS__) \
	DEFINE(mpi_##name##_f08_, __VA_ARGS__)
#endif

#define ATTEMPT(name, parameters, arguments, attempt) \
	EXPORT void name(LIST parameters, int *error); \
	void name(LIST parameters, int *error) \
	{ \
		int result = usable() ? attempt : PASS; \
 \
		if (result == PASS) \
			NEXT(name)(LIST arguments, error); \
		else if (error) \
			*error = result; \
	}

#define FREE_COMM(name, ...) \
	EXPORT void name(int *comm, int *error); \
	void name(int *comm, int *error) \
	{ \
		struct free_guard guard; \
 \
		comm_begin_free(&guard, usable() ? TO_C(comm, *comm) : 0); \
		NEXT(name)(comm, error); \
		comm_end_free(&guard); \
	}

/* Here each parameter and argument brings its own comma. */
#define NOTE(name, parameters, arguments, before, after) \
	EXPORT void name(LIST parameters int *error); \
	void name(LIST parameters int *error) \
	{ \
		int absent = 0; \
 \
		error = error ?: &absent; \
		before; \
		NEXT(name)(LIST arguments error); \
		if (!*error) \
			after; \
	}

#define SET_NAME(name, ...) \
	EXPORT void name(int *comm, const char *text, int *error, size_t len); \
	void name(int *comm, const char *text, int *error, size_t len) \
	{ \
		NEXT(name)(comm, text, error, len); \
		if (usable() && !(error && *error)) \
			comm_note_name(TO_C(comm, *comm)); \
	}

#define ENTRY(...) BINDINGS(ATTEMPT, __VA_ARGS__)
#define COMM TO_C(comm, *comm)

ENTRY(barrier, (int *comm), (comm), take_barrier(COMM))
ENTRY(alloc_mem, (intptr_t *bytes, int *info, void *pointer),
      (bytes, info, pointer), take_alloc_mem(*bytes, TO_C(info, *info), pointer))
BINDINGS(FREE_COMM, comm_free, )
BINDINGS(FREE_COMM, comm_disconnect, )
BINDINGS(SET_NAME, comm_set_name, )
BINDINGS(NOTE, init, (), (), presence_begin_init(), presence_end_init(true))
BINDINGS(NOTE, init_thread, (int *wanted, int *given,), (wanted, given,),
	 presence_begin_init(), presence_end_init(true))
BINDINGS(NOTE, finalize, (), (), comm_begin_finalize(false),
	 comm_note_finalize(false))
BINDINGS(NOTE, session_init, (int *info, int *handler, int *session,),
	 (info, handler, session,), comm_begin_session(), comm_note_session())
BINDINGS(NOTE, session_finalize, (int *session,), (session,),
	 comm_begin_finalize(true), comm_note_finalize(true))

#ifndef FAMILY_MPICH
#define SEND c_buffer(send)
#define RECV c_buffer(recv)
#define TYPE(type) type_from_fortran(*type)
#define OP TO_C(op, *op)

#define EVEN(name, root_parameter, root_argument, root_value) \
	ENTRY(name, (void *send, int *send_count, int *send_type, void *recv, \
		     int *recv_count, int *recv_type, \
		     LIST root_parameter int *comm), \
	      (send, send_count, send_type, recv, recv_count, recv_type, \
	       LIST root_argument comm), \
	      take_##name(SEND, *send_count, TYPE(send_type), RECV, \
			  *recv_count, TYPE(recv_type), LIST root_value COMM))

#define REDUCTION(name, root_parameter, root_argument, root_value) \
	ENTRY(name, (void *send, void *recv, int *count, int *type, int *op, \
		     LIST root_parameter int *comm), \
	      (send, recv, count, type, op, LIST root_argument comm), \
	      take_##name(SEND, RECV, *count, TYPE(type), OP, \
			  LIST root_value COMM))

#define ALL_TO_ALL(name, call, SIDE, TYPES) \
	ENTRY(name, (void *send, int *send_counts, int *send_places, \
		     int *send_type, void *recv, int *recv_counts, \
		     int *recv_places, int *recv_type, int *comm), \
	      (send, send_counts, send_places, send_type, recv, recv_counts, \
	       recv_places, recv_type, comm), \
	      take_uneven(call, BINDING_FORTRAN, \
			  SIDE(SEND, send_counts, send_places, TYPES(send_type)), \
			  SIDE(RECV, recv_counts, recv_places, TYPES(recv_type)), \
			  0, COMM))

EVEN(gather, (int *root,), (root,), (*root,))
EVEN(scatter, (int *root,), (root,), (*root,))
EVEN(allgather, (), (), ())
EVEN(alltoall, (), (), ())
REDUCTION(reduce, (int *root,), (root,), (*root,))
REDUCTION(allreduce, (), (), ())
REDUCTION(scan, (), (), ())
REDUCTION(exscan, (), (), ())
REDUCTION(reduce_scatter_block, (), (), ())
ALL_TO_ALL(alltoallv, CALL_ALLTOALLV, BLOCKS, TYPE)
ALL_TO_ALL(alltoallw, CALL_ALLTOALLW, TYPED_BLOCKS, LIST)
ENTRY(bcast, (void *recv, int *count, int *type, int *root, int *comm),
      (recv, count, type, root, comm),
      take_bcast(RECV, *count, TYPE(type), *root, COMM))
ENTRY(reduce_scatter,
      (void *send, void *recv, int *counts, int *type, int *op, int *comm),
      (send, recv, counts, type, op, comm),
      take_reduce_scatter(SEND, RECV, counts, BINDING_FORTRAN, TYPE(type), OP,
			  COMM))
ENTRY(gatherv,
      (void *send, int *count, int *send_type, void *recv, int *counts,
       int *places, int *recv_type, int *root, int *comm),
      (send, count, send_type, recv, counts, places, recv_type, root, comm),
      take_uneven(CALL_GATHERV, BINDING_FORTRAN,
		  ONE_BLOCK(SEND, *count, TYPE(send_type)),
		  BLOCKS(RECV, counts, places, TYPE(recv_type)), *root, COMM))
ENTRY(allgatherv,
      (void *send, int *count, int *send_type, void *recv, int *counts,
       int *places, int *recv_type, int *comm),
      (send, count, send_type, recv, counts, places, recv_type, comm),
      take_uneven(CALL_ALLGATHERV, BINDING_FORTRAN,
		  ONE_BLOCK(SEND, *count, TYPE(send_type)),
		  BLOCKS(RECV, counts, places, TYPE(recv_type)), 0, COMM))
ENTRY(scatterv,
      (void *send, int *counts, int *places, int *send_type, void *recv,
       int *count, int *recv_type, int *root, int *comm),
      (send, counts, places, send_type, recv, count, recv_type, root, comm),
      take_uneven(CALL_SCATTERV, BINDING_FORTRAN,
		  BLOCKS(SEND, counts, places, TYPE(send_type)),
		  ONE_BLOCK(RECV, *count, TYPE(recv_type)), *root, COMM))
ENTRY(free_mem, (void *pointer), (pointer), take_free_mem(pointer))
ATTEMPT(mpi_alloc_mem_cptr_, (intptr_t *bytes, int *info, void *pointer),
	(bytes, info, pointer), take_alloc_mem(*bytes, TO_C(info, *info), pointer))
#endif
/* clang-format on */
