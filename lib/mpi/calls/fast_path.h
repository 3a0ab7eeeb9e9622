/* SPDX-License-Identifier: MIT */
/*
 * The commonest calls go straight to the library: on one node, of even blocks,
 * and of predefined datatypes without gaps. Peers cannot tell them from those that take
 * the general path. The code is inline and each entry point
 * keeps only its own part. In a blocking one the arguments stay in registers.
 */
#ifndef ZCOLL_MPI_CALLS_FAST_PATH_H
#define ZCOLL_MPI_CALLS_FAST_PATH_H

#include "mpi/async/direct.h"
#include "mpi/calls/take.h"
#include "mpi/comm.h"

/* No sum or product overflows with less. */
#define FAST_COUNT_BITS 32

/* 0 unless there are some, and they lie together. */
static ALWAYS_INLINE size_t fast_bytes(struct side side)
{
	if ((uint64_t)side.count >> FAST_COUNT_BITS ||
	    side.buffer == ABI_IN_PLACE)
		return 0;
	return side.count * load_acquire(&predefined_find(side.type)->size);
}

static ALWAYS_INLINE int fast_reduce(const struct comm *comm,
				     const struct args *args)
{
	const struct predefined *type = predefined_find(args->recv.type);
	const struct predefined *op = predefined_find(args->op);
	void *out = (void *)args->recv.buffer;
	const void *in = args->send.buffer == ABI_IN_PLACE ? out :
							     args->send.buffer;
	size_t count;

	if (!(load_acquire(&type->ops) & op->op) || out == ABI_IN_PLACE ||
	    (uint64_t)args->recv.count >> FAST_COUNT_BITS ||
	    (args->call == CALL_REDUCE && args->send.buffer == ABI_IN_PLACE &&
	     comm->rank != args->root))
		return NOT_TRIED;
	count = args->recv.count * type->parts;
	if (args->call == CALL_REDUCE)
		return zcoll_reduce(comm->local, in, out, count, type->type,
				    op->reduction, args->root, NULL);
	return (args->call == CALL_ALLREDUCE ? zcoll_allreduce :
		args->call == CALL_SCAN	     ? zcoll_scan :
		args->call == CALL_EXSCAN    ? zcoll_exscan :
					       zcoll_reduce_scatter)(
		comm->local, in, out, count, type->type, op->reduction, NULL);
}

/* To the library, the same pointer twice means in place. */
static ALWAYS_INLINE int fast_copy(const struct comm *comm,
				   const struct args *args)
{
	bool scatters = args->call == CALL_SCATTER;
	const struct side many = scatters ? args->send : args->recv;
	const struct side other = scatters ? args->recv : args->send;
	const void *all = many.buffer, *own = other.buffer;
	size_t block;

	if (call_has(args->call, ROOTED) && comm->rank != args->root) {
		block = fast_bytes(other);
	} else {
		block = fast_bytes(many);
		if (own == ABI_IN_PLACE)
			own = all;
		else if (own == all || fast_bytes(other) != block)
			return NOT_TRIED;
	}
	if (!block)
		return NOT_TRIED;
	if (scatters)
		return zcoll_scatter(comm->local, all, (void *)own, block,
				     ZCOLL_U8, args->root, NULL);
	if (args->call == CALL_GATHER)
		return zcoll_gather(comm->local, own, (void *)all, block,
				    ZCOLL_U8, args->root, NULL);
	return (args->call == CALL_ALLGATHER ? zcoll_allgather :
					       zcoll_alltoall)(
		comm->local, own, (void *)all, block, ZCOLL_U8, NULL);
}

static ALWAYS_INLINE bool fast_admit(struct comm *comm, const struct args *args)
{
	return !call_has(args->call, UNEVEN | NEIGHBOURS) &&
	       (comm->plain & call_bit(args->call, args->form)) &&
	       (args->form == BLOCKING || !load_acquire(&comm->queued)) &&
	       (args->call == CALL_BARRIER ||
		!comm_may_have_devices(comm, args->send.buffer,
				       args->recv.buffer));
}

/* It has read all of @args by the time that it may wait. */
static ALWAYS_INLINE int fast_run(const struct comm *comm,
				  const struct args *args)
{
	size_t bytes;

	if (args->call == CALL_BARRIER)
		return zcoll_barrier(comm->local, NULL);
	if (call_has(args->call, REDUCES))
		return fast_reduce(comm, args);
	if (args->call != CALL_BCAST)
		return fast_copy(comm, args);
	bytes = fast_bytes(args->recv);
	return bytes ? zcoll_broadcast(comm->local, args->recv.buffer,
				       (void *)args->recv.buffer, bytes,
				       ZCOLL_U8, args->root, NULL) :
		       NOT_TRIED;
}

/*
 * These return 0, NOT_TRIED or the library's error. After -EINVAL, nothing has been sent.
 * They are apart because the address of @args escapes from the second.
 */
static ALWAYS_INLINE int fast_blocking(const struct args *args)
{
	struct comm *comm = comm_find(args->comm);

	return likely(fast_admit(comm, args)) ? fast_run(comm, args) :
						NOT_TRIED;
}

static ALWAYS_INLINE int fast_nonblocking(const struct args *args)
{
	struct comm *comm = comm_find(args->comm)->nonblocking;

	return comm && fast_admit(comm, args) && args->request ?
		       direct_start(comm, args) :
		       NOT_TRIED;
}

#endif /* ZCOLL_MPI_CALLS_FAST_PATH_H */
