/* SPDX-License-Identifier: MIT */
/*
 * The intercepted calls, for any language binding. Each returns an MPI result,
 * or PASS if the host must do the call.
 */
#ifndef ZCOLL_MPI_CALLS_TAKE_H
#define ZCOLL_MPI_CALLS_TAKE_H

#include "mpi/comm.h"

enum binding {
	BINDING_C,
	BINDING_LARGE, /* counts and displacements have 64 bits */
	BINDING_FORTRAN, /* datatypes in arrays are Fortran's */
};

/*
 * One side of an uneven call: @count elements, or a block for each rank. With
 * @types, displacements are in bytes.
 */
struct side {
	const void *buffer;
	handle type;
	int64_t count;
	const void *counts;
	const void *displacements;
	const void *types;
};

#define ONE_BLOCK(buffer, count, type) \
	(&(struct side){ buffer, type, count, NULL, NULL, NULL })
#define BLOCKS(buffer, counts, displacements, type) \
	(&(struct side){ buffer, type, 0, counts, displacements, NULL })
#define TYPED_BLOCKS(buffer, counts, displacements, types) \
	(&(struct side){ buffer, 0, 0, counts, displacements, types })

static inline int64_t number_at(const void *array, int index,
				enum binding binding)
{
	return binding == BINDING_LARGE ? ((const int64_t *)array)[index] :
					  ((const int *)array)[index];
}

/* even.c */
int take_barrier(handle key);
int take_bcast(void *buffer, int64_t count, handle type, int root, handle key);
int take_gather(const void *send, int64_t send_count, handle send_type,
		void *recv, int64_t recv_count, handle recv_type, int root,
		handle key);
int take_scatter(const void *send, int64_t send_count, handle send_type,
		 void *recv, int64_t recv_count, handle recv_type, int root,
		 handle key);
int take_allgather(const void *send, int64_t send_count, handle send_type,
		   void *recv, int64_t recv_count, handle recv_type,
		   handle key);
int take_alltoall(const void *send, int64_t send_count, handle send_type,
		  void *recv, int64_t recv_count, handle recv_type, handle key);

/* uneven.c; @root is 0 if the call has none. */
int take_uneven(enum call call, enum binding binding, const struct side *send,
		const struct side *recv, int root, handle key);

/* reduce.c */
int take_allreduce(const void *send, void *recv, int64_t count, handle type,
		   handle op, handle key);
int take_reduce(const void *send, void *recv, int64_t count, handle type,
		handle op, int root, handle key);
int take_scan(const void *send, void *recv, int64_t count, handle type,
	      handle op, handle key);
int take_exscan(const void *send, void *recv, int64_t count, handle type,
		handle op, handle key);
int take_reduce_scatter_block(const void *send, void *recv, int64_t count,
			      handle type, handle op, handle key);
int take_reduce_scatter(const void *send, void *recv, const void *counts,
			enum binding binding, handle type, handle op,
			handle key);

/* memory.c */
int take_alloc_mem(intptr_t bytes, handle info, void *result);
int take_free_mem(void *ptr);

/* fortran.c */
handle type_from_fortran(int type);

#endif /* ZCOLL_MPI_CALLS_TAKE_H */
