// SPDX-License-Identifier: MIT
/*
 * Calls that move blocks of one size. Ranks may describe the same bytes by
 * different datatypes, so no datatype may decide whether a call is taken.
 */
#include <errno.h>
#include <string.h>

#include "mpi/calls/data.h"
#include "mpi/calls/take.h"

static int barrier_by_nodes(const struct comm *comm)
{
	int err = zcoll_barrier(comm->zcoll, NULL);

	if (!err && comm->leaders)
		err = host.Barrier(comm->leaders);
	return err ?: zcoll_barrier(comm->zcoll, NULL);
}

int take_barrier(handle key)
{
	struct comm *comm = comm_find(key);

	if (likely(comm_takes_whole(comm, CALL_BARRIER)))
		return comm_finish(comm, CALL_BARRIER, 0,
				   zcoll_barrier(comm->whole, NULL));
	if (comm->zcoll)
		return comm_finish(comm, CALL_BARRIER, 0,
				   barrier_by_nodes(comm));
	return report(CALL_BARRIER, comm->decision);
}

static ALWAYS_INLINE bool describe(struct data *data, const void *buffer,
				   int64_t count, handle type, int blocks)
{
	struct layout layout;

	return layout_of(type, &layout) &&
	       !__builtin_mul_overflow(count, blocks, &count) &&
	       data_describe(data, buffer, 0, count, &layout);
}

static ALWAYS_INLINE bool describe_own_block(struct data *block,
					     const struct data *all,
					     int64_t count, int rank)
{
	return data_describe(block, all->user,
			     rank * count * all->layout.extent, count,
			     &all->layout);
}

static ALWAYS_INLINE bool overlap(const struct data *a, const struct data *b)
{
	return (uintptr_t)a->ptr < (uintptr_t)b->ptr + b->bytes &&
	       (uintptr_t)b->ptr < (uintptr_t)a->ptr + a->bytes;
}

static ALWAYS_INLINE int run(enum call call, const struct comm *comm,
			     const void *in, void *out, size_t block, int root,
			     const struct zcoll_opts *opts)
{
	struct zcoll_comm *zcoll = comm->whole;

	switch (call) {
	case CALL_BCAST:
		return zcoll_broadcast(zcoll, in, out, block, ZCOLL_U8, root,
				       opts);
	case CALL_GATHER:
		return zcoll_gather(zcoll, in, out, block, ZCOLL_U8, root,
				    opts);
	case CALL_SCATTER:
		return zcoll_scatter(zcoll, in, out, block, ZCOLL_U8, root,
				     opts);
	case CALL_ALLGATHER:
		return zcoll_allgather(zcoll, in, out, block, ZCOLL_U8, opts);
	default:
		return zcoll_alltoall(zcoll, in, out, block, ZCOLL_U8, opts);
	}
}

/* A giver may fill only the start of its block, and all of @out will be unpacked. */
static int run_staged(enum call call, const struct comm *comm, const void *in,
		      struct data *out, size_t block, int root)
{
	int nr = call == CALL_GATHER ? comm->size : 1;
	size_t *taken = data_new_counts(nr);
	int err;

	if (!taken)
		return -ENOMEM;
	err = run(call, comm, in, out->ptr, block, root, ZCOLL_OPTS(.taken = taken)) ?:
		      data_keep_rest(out, taken, nr, comm->handle);
	free(taken);
	return err;
}

int take_bcast(void *buffer, int64_t count, handle type, int root, handle key)
{
	struct comm *comm = comm_find(key);
	bool gives = comm->rank == root;
	struct data data;
	int err;

	if (unlikely(!comm_takes_early(comm, CALL_BCAST)))
		return report(CALL_BCAST, comm->decision);
	if (unlikely(!comm_has_rank(comm, root) ||
		     !describe(&data, buffer, count, type, 1)))
		return report(CALL_BCAST, PASS_ARGUMENT);
	/* Hosts skip a rooted call of no bytes. In zcoll a taker would wait for a length. */
	if (unlikely(!data.bytes))
		return report(CALL_BCAST, TAKEN);
	err = data_open(&data, gives, key);
	if (likely(!err && !data.staged))
		err = run(CALL_BCAST, comm, data.ptr, data.ptr, data.bytes,
			  root, NULL);
	else if (!err)
		err = run_staged(CALL_BCAST, comm, data.ptr, &data, data.bytes,
				 root);
	return comm_finish(comm, CALL_BCAST, root + 1,
			   data_close(&data, !gives, key, err));
}

/*
 * The root's own two blocks differ in length. It makes the call in place, and moves
 * as much as fits itself. Both sides start with their contents, so the rest stays.
 */
static int move_unequal_at_root(enum call call, struct comm *comm,
				struct data *all, struct data *own)
{
	size_t block = all->bytes / comm->size;
	bool gathers = call == CALL_GATHER;
	handle key = comm->handle;
	int err = data_open(all, true, key) ?: data_open(own, true, key);
	char *ours = (char *)all->ptr + comm->rank * block;
	size_t len = min_size(block, own->bytes);
	int result;

	if (!err && len)
		memmove(gathers ? ours : own->ptr, gathers ? own->ptr : ours,
			len);
	if (!err && block)
		err = run(call, comm, all->ptr, all->ptr, block, comm->rank,
			  NULL);
	err = data_close(own, !gathers, key, err);
	err = data_close(all, gathers, key, err);
	result = comm_finish(comm, call, comm->rank + 1, err);
	if (!result && len < (gathers ? own->bytes : block))
		return comm_truncate(comm);
	return result;
}

/*
 * Without a root, the effect of unequal blocks depends on the host's algorithm,
 * so the host must do the call. The barrier makes ranks whose own blocks are
 * equal fail with a disagreement.
 */
static int pass_unequal(enum call call, struct comm *comm)
{
	int err = zcoll_barrier(comm->whole, NULL);

	return err ? comm_fail(comm, call, 1, err) : report(call, PASS_LENGTH);
}

/*
 * @many is the side with a block for each rank, which in a rooted call only the
 * root has. @other is the side that may be MPI_IN_PLACE.
 */
static ALWAYS_INLINE int move(enum call call, const struct side *many,
			      const struct side *other, int root, handle key)
{
	struct comm *comm = comm_find(key);
	bool rooted = call == CALL_GATHER || call == CALL_SCATTER;
	bool has_many = !rooted || comm->rank == root;
	bool in_place = has_many && other->buffer == ABI_IN_PLACE;
	struct data all, own;
	struct data *in = call == CALL_SCATTER ? &all : &own;
	struct data *out = call == CALL_SCATTER ? &own : &all;
	bool valid = true;
	size_t block;
	int err;

	if (unlikely(rooted ? !comm_takes_early(comm, call) :
			      !comm_takes_whole(comm, call)))
		return report(call, comm->decision);
	if (has_many)
		valid = describe(&all, many->buffer, many->count, many->type,
				 comm->size);
	else
		data_none(&all);
	if (valid && !in_place)
		valid = describe(&own, other->buffer, other->count, other->type,
				 call == CALL_ALLTOALL ? comm->size : 1);
	else if (valid && call == CALL_ALLTOALL)
		own = all;
	else if (valid)
		valid = describe_own_block(&own, &all, many->count, comm->rank);
	if (unlikely(!valid || !comm_has_rank(comm, root)))
		return report(call, PASS_ARGUMENT);
	block = has_many ? (size_t)many->count * all.layout.size : own.bytes;
	if (unlikely(own.bytes != (call == CALL_ALLTOALL ? all.bytes : block)))
		return rooted ? move_unequal_at_root(call, comm, &all, &own) :
				pass_unequal(call, comm);
	/* As in take_bcast(). */
	if (unlikely(rooted && !block))
		return report(call, TAKEN);

	err = data_open(in, true, key) ?: data_open(out, false, key);
	/* MPI forbids overlap, but hosts often tolerate it. */
	if (unlikely(!err && !in_place && overlap(in, out)))
		err = data_stage(in, true, key);
	if (likely(!err && !(rooted && out->staged)))
		err = run(call, comm, in->ptr, out->ptr, block, root, NULL);
	else if (!err)
		err = run_staged(call, comm, in->ptr, out, block, root);
	err = data_close(in, false, key, err);
	err = data_close(out, !(in_place && call == CALL_SCATTER), key, err);
	return comm_finish(comm, call, root + 1, err);
}

int take_gather(const void *send, int64_t send_count, handle send_type,
		void *recv, int64_t recv_count, handle recv_type, int root,
		handle key)
{
	return move(CALL_GATHER, ONE_BLOCK(recv, recv_count, recv_type),
		    ONE_BLOCK(send, send_count, send_type), root, key);
}

int take_scatter(const void *send, int64_t send_count, handle send_type,
		 void *recv, int64_t recv_count, handle recv_type, int root,
		 handle key)
{
	return move(CALL_SCATTER, ONE_BLOCK(send, send_count, send_type),
		    ONE_BLOCK(recv, recv_count, recv_type), root, key);
}

int take_allgather(const void *send, int64_t send_count, handle send_type,
		   void *recv, int64_t recv_count, handle recv_type, handle key)
{
	return move(CALL_ALLGATHER, ONE_BLOCK(recv, recv_count, recv_type),
		    ONE_BLOCK(send, send_count, send_type), 0, key);
}

int take_alltoall(const void *send, int64_t send_count, handle send_type,
		  void *recv, int64_t recv_count, handle recv_type, handle key)
{
	return move(CALL_ALLTOALL, ONE_BLOCK(recv, recv_count, recv_type),
		    ONE_BLOCK(send, send_count, send_type), 0, key);
}
