/* SPDX-License-Identifier: MIT */
/* An intercepted call, as any language binding describes it. */
#ifndef ZCOLL_MPI_CALL_H
#define ZCOLL_MPI_CALL_H

#include <string.h>

#include "mpi/host.h"

/* In place of an MPI result: nothing was done, and the host must do the call. */
#define PASS (-1)

enum {
	REDUCES = BIT(0),
	ROOT_GIVES = BIT(1),
	ROOT_TAKES = BIT(2),
	SEND_BLOCKS = BIT(3), /* the input has a block for each rank */
	RECV_BLOCKS = BIT(4), /* the output has */
	UNEVEN = BIT(5),
	PREFIX = BIT(6),
	NEIGHBOURS = BIT(7),
	ROOTED = ROOT_GIVES | ROOT_TAKES,
	BOTH_BLOCKS = SEND_BLOCKS | RECV_BLOCKS,
};

/*
 * The collectives, as X(constant, name, name in lower case, parameters, shape). The
 * fourth names a macro of entry/signatures.h.
 */
/* clang-format off */
#define COLLECTIVES(X) \
	X(BARRIER, Barrier, barrier, BARRIER, 0) \
	COLLECTIVES_WITH_DATA(X)

#define COLLECTIVES_WITH_DATA(X) \
	X(BCAST, Bcast, bcast, BCAST, ROOT_GIVES) \
	X(GATHER, Gather, gather, EVEN_ROOTED, ROOT_TAKES | RECV_BLOCKS) \
	X(GATHERV, Gatherv, gatherv, GATHERV, ROOT_TAKES | RECV_BLOCKS | UNEVEN) \
	X(SCATTER, Scatter, scatter, EVEN_ROOTED, ROOT_GIVES | SEND_BLOCKS) \
	X(SCATTERV, Scatterv, scatterv, SCATTERV, ROOT_GIVES | SEND_BLOCKS | UNEVEN) \
	X(ALLGATHER, Allgather, allgather, EVEN, RECV_BLOCKS) \
	X(ALLGATHERV, Allgatherv, allgatherv, ALLGATHERV, RECV_BLOCKS | UNEVEN) \
	X(ALLTOALL, Alltoall, alltoall, EVEN, BOTH_BLOCKS) \
	X(ALLTOALLV, Alltoallv, alltoallv, ALLTOALLV, BOTH_BLOCKS | UNEVEN) \
	X(ALLTOALLW, Alltoallw, alltoallw, ALLTOALLW, BOTH_BLOCKS | UNEVEN) \
	X(REDUCE, Reduce, reduce, REDUCE, REDUCES | ROOT_TAKES) \
	X(ALLREDUCE, Allreduce, allreduce, REDUCTION, REDUCES) \
	X(REDUCE_SCATTER, Reduce_scatter, reduce_scatter, REDUCE_SCATTER, \
	  REDUCES | SEND_BLOCKS | UNEVEN) \
	X(REDUCE_SCATTER_BLOCK, Reduce_scatter_block, reduce_scatter_block, \
	  REDUCTION, REDUCES | SEND_BLOCKS) \
	X(SCAN, Scan, scan, REDUCTION, REDUCES | PREFIX) \
	X(EXSCAN, Exscan, exscan, REDUCTION, REDUCES | PREFIX) \
	X(NEIGHBOR_ALLGATHER, Neighbor_allgather, neighbor_allgather, EVEN, NEIGHBOURS) \
	X(NEIGHBOR_ALLGATHERV, Neighbor_allgatherv, neighbor_allgatherv, ALLGATHERV, \
	  NEIGHBOURS) \
	X(NEIGHBOR_ALLTOALL, Neighbor_alltoall, neighbor_alltoall, EVEN, NEIGHBOURS) \
	X(NEIGHBOR_ALLTOALLV, Neighbor_alltoallv, neighbor_alltoallv, ALLTOALLV, \
	  NEIGHBOURS) \
	X(NEIGHBOR_ALLTOALLW, Neighbor_alltoallw, neighbor_alltoallw, ALLTOALLW, \
	  NEIGHBOURS)

#define CALL_CONSTANT(constant, ...) CALL_##constant,
#define CALL_ROW(constant, name, lower, parameters, shape) { #name, #lower, shape },

enum call {
	COLLECTIVES(CALL_CONSTANT)
	CALL_ALLOC_MEM,
	NR_CALLS,
};

static const struct {
	const char *name, *lower;
	unsigned int shape;
} calls[NR_CALLS] = {
	COLLECTIVES(CALL_ROW)
	{ "Alloc_mem", "alloc_mem", 0 },
};
/* clang-format on */

enum form {
	BLOCKING,
	NONBLOCKING,
	PERSISTENT,
	NR_FORMS,
};

enum binding {
	BINDING_C,
	BINDING_LARGE, /* counts and displacements have 64 bits */
	BINDING_FORTRAN, /* datatypes in arrays are Fortran's */
};

/*
 * Whether a call is taken, or why it passes through to the host.
 * Documentation/user/mpi-trial.md explains the reasons.
 */
enum decision {
	TAKEN,
	PASS_OP,
	PASS_TYPE,
	PASS_ARGUMENT,
	PASS_INTERCOMM,
	PASS_ALONE,
	PASS_NETWORK,
	PASS_FAILED,
	PASS_GPU,
	PASS_OFF,
	PASS_ABSENT,
	PASS_ULFM,
	PASS_LATE,
	PASS_LENGTH,
	PASS_TOPOLOGY,
	NR_DECISIONS,
};

/*
 * What a call sends or receives: @count elements, or a block for each rank. With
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

/**
 * struct args - a collective call
 * @send: of a reduction, only the buffer
 * @recv: a broadcast has its buffer here
 * @root: 0 if the call has none
 * @request: where the handle goes, unless the call is blocking
 * @began: from stats_clock()
 * @decision: set when it has been made
 */
struct args {
	enum call call;
	enum form form;
	enum binding binding;
	int root;
	struct side send, recv;
	handle op;
	handle comm;
	handle *request;
	uint64_t began;
	enum decision decision;
};

/* In short steps, or the compiler would use a string instruction that is slow to start. */
static ALWAYS_INLINE void args_clear(struct args *args)
{
#pragma GCC unroll 16
	for (size_t done = 0; done < sizeof(*args); done += 32)
		memset((char *)args + done, 0,
		       min_size(sizeof(*args) - done, 32));
}

static inline bool call_has(enum call call, unsigned int shape)
{
	return calls[call].shape & shape;
}

/* One bit for each form of each call that can be taken. */
static inline uint64_t call_bit(enum call call, enum form form)
{
	return call <= CALL_EXSCAN ? UINT64_C(1) << (call * NR_FORMS + form) :
				     0;
}

static inline int64_t number_at(const void *array, int index,
				enum binding binding)
{
	return binding == BINDING_LARGE ? ((const int64_t *)array)[index] :
					  ((const int *)array)[index];
}

/* In entry/fortran.c. */
handle type_from_fortran(int type);

static inline handle type_at(const struct side *side, int rank,
			     enum binding binding)
{
	return binding == BINDING_FORTRAN ?
		       type_from_fortran(((const int *)side->types)[rank]) :
		       ((const handle *)side->types)[rank];
}

#endif /* ZCOLL_MPI_CALL_H */
