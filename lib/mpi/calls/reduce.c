// SPDX-License-Identifier: MIT
/*
 * Reductions. The operation, the datatype and the count decide whether one is
 * taken, since MPI makes them the same on all ranks. A buffer never does.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/setup/presence.h"
#include "mpi/calls/take.h"

/* With more, a host that has every rank use the network might be faster. */
#define MAX_PARTIAL_BYTES (64 * KIB)
/* Up to this, a program may count on a rooted reduction or a scan to return early. */
#define MAX_EARLY_BYTES (16 * KIB)
/* The same between nodes, where hosts queue more. */
#define MAX_EAGER_BYTES (64 * KIB)
#define RANKS_ON_STACK 256
/* No buffer holds more, and no size overflows with less. */
#define MAX_COUNT_BITS 44

/* @count and @counts are in parts of elements. */
struct job {
	enum call call;
	const struct comm *comm;
	const struct predefined *type;
	const struct predefined *op;
	size_t count;
	const size_t *counts;
	int root;
};

static bool is_floating(const struct predefined *type)
{
	return type->type == ZCOLL_F32 || type->type == ZCOLL_F64;
}

static int allreduce_by_nodes(const struct comm *comm,
			      const struct predefined *type,
			      const struct predefined *op, const void *in,
			      void *out, size_t parts)
{
	size_t count = parts / type->parts;
	int err;

	/* Once the first step has run, the call cannot be tried again. */
	if (count && !out)
		return -EINVAL;
	err = zcoll_reduce(comm->zcoll, in, out, parts, type->type,
			   op->reduction, 0, NULL);
	if (!err && comm->leaders && count)
		err = host.Allreduce(ABI_IN_PLACE, out, count, type->handle,
				     op->handle, comm->leaders);
	return err   ?:
		       zcoll_broadcast(comm->zcoll, out, out,
				       count * type->size, ZCOLL_U8, 0, NULL);
}

static ALWAYS_INLINE int run(const struct job *job, const void *in, void *out)
{
	enum zcoll_reduction reduction = job->op->reduction;
	struct zcoll_comm *zcoll = job->comm->whole;
	enum zcoll_type type = job->type->type;
	size_t count = job->count;

	switch (job->call) {
	case CALL_ALLREDUCE:
		if (unlikely(!zcoll))
			return allreduce_by_nodes(job->comm, job->type, job->op,
						  in, out, count);
		return zcoll_allreduce(zcoll, in, out, count, type, reduction,
				       NULL);
	case CALL_REDUCE:
		return zcoll_reduce(zcoll, in, out, count, type, reduction,
				    job->root, NULL);
	case CALL_SCAN:
		return zcoll_scan(zcoll, in, out, count, type, reduction, NULL);
	case CALL_EXSCAN:
		return zcoll_exscan(zcoll, in, out, count, type, reduction,
				    NULL);
	case CALL_REDUCE_SCATTER_BLOCK:
		return zcoll_reduce_scatter(zcoll, in, out, count, type,
					    reduction, NULL);
	default:
		return zcoll_reduce_scatterv(zcoll, in, out, job->counts, type,
					     reduction, NULL);
	}
}

static ALWAYS_INLINE bool has_output(const struct job *job)
{
	if (job->call == CALL_REDUCE)
		return job->comm->rank == job->root;
	return job->call != CALL_EXSCAN || job->comm->rank;
}

static size_t input_count(const struct job *job)
{
	size_t total = 0;

	if (job->call == CALL_REDUCE_SCATTER_BLOCK)
		return job->count * job->comm->size;
	if (!job->counts)
		return job->count;
	for (int rank = 0; rank < job->comm->size; rank++)
		// NOLINTNEXTLINE(clang-analyzer-core.*): the size is constant
		total += job->counts[rank];
	return total;
}

/* Hashes what hosts need to be equal. They tolerate differences of sign. */
static uint64_t args_hash_of(const struct job *job)
{
	uint64_t args_hash = hash_mix(job->op->op, job->root);

	if (job->counts)
		return 0;
	args_hash = hash_mix(args_hash, job->count);
	args_hash = hash_mix(args_hash, zcoll_type_size(job->type->type));
	return hash_mix(args_hash, is_floating(job->type));
}

static ALWAYS_INLINE int finish(struct comm *comm, const struct job *job,
				int err)
{
	return likely(!err) ?
		       report(job->call, TAKEN) :
		       comm_fail(comm, job->call, args_hash_of(job), err);
}

/* Turns each little-endian integer of @size bytes into 0 or 1. */
static void to_boolean(char *data, size_t bytes, size_t size)
{
	for (char *at = data; at < data + bytes; at += size) {
		char any = 0;

		for (size_t i = 0; i < size; i++) {
			any |= at[i];
			at[i] = 0;
		}
		*at = !!any;
	}
}

/* For buffers that are misaligned or overlap, and for C's logical operations. */
static int run_on_copy(struct comm *comm, struct job job, const void *in,
		       void *out)
{
	size_t size = job.type->size / job.type->parts;
	size_t in_bytes = input_count(&job) * size;
	size_t out_bytes = has_output(&job) ? job.count * size : 0;
	char *copy;
	int err;

	if ((in_bytes && !in) || (out_bytes && !out))
		return report(job.call, PASS_ARGUMENT);
	copy = malloc(in_bytes + out_bytes + 1);
	if (!copy)
		return finish(comm, &job, -ENOMEM);
	if (in_bytes)
		memcpy(copy, in, in_bytes);
	if (job.type->truth_ops & job.op->op)
		to_boolean(copy, in_bytes, size);
	err = run(&job, copy, copy + in_bytes);
	if (!err && out_bytes)
		memcpy(out, copy + in_bytes, out_bytes);
	free(copy);
	return finish(comm, &job, err);
}

static enum decision check_op(enum call call, struct predefined *type,
			      const struct predefined *op)
{
	if (!op->op)
		return PASS_OP;
	predefined_learn(type);
	if (type->ops & op->op)
		return TAKEN;
	/* A prefix of one rank is its input as it was, and not 0 or 1. */
	if (call == CALL_SCAN || call == CALL_EXSCAN)
		return PASS_TYPE;
	return type->truth_ops & op->op ? TAKEN : PASS_TYPE;
}

/*
 * Each block goes straight to the root, so a giver returns as early as from the host's
 * reduction. MPI_Gather would join blocks into messages too long to be queued, and
 * MPICH's MPI_Gatherv sends synchronously when there are many ranks.
 */
static int gather_directly(const struct job *job, const void *in, void *all,
			   int bytes)
{
	const struct comm *comm = job->comm;
	size_t size = comm->size;
	int *counts = host_must_alloc(comm->handle, 4 * size * sizeof(*counts));
	int *offsets = counts + size, *given = offsets + size;
	int *zeros = given + size, err;

	for (int rank = 0; rank < comm->size; rank++) {
		counts[rank] = has_output(job) ? bytes : 0;
		offsets[rank] = rank * counts[rank];
		given[rank] = rank == job->root ? bytes : 0;
		zeros[rank] = 0;
	}
	err = PICK(host.Gatherv(in, bytes, host.byte, all, counts, offsets,
				host.byte, job->root, comm->handle),
		   host.Alltoallv(in, given, zeros, host.byte, all, counts,
				  offsets, host.byte, comm->handle));
	free(counts);
	return err;
}

/*
 * A floating-point result must not depend on whether a rank was late for the
 * communicator's first call. So the host only gathers, and the root reduces as zcoll
 * would have. The result goes through the host, as it may be meant for a device.
 */
static int reduce_by_gather(const struct job *job, const void *in, void *out)
{
	const struct comm *comm = job->comm;
	int bytes = (int)(job->count * zcoll_type_size(job->type->type));
	size_t nr = has_output(job) ? comm->size : 0;
	const void **inputs = host_must_alloc(
		comm->handle, nr * (sizeof(*inputs) + bytes) + 1);
	char *all = (char *)(inputs + nr);
	int err = gather_directly(job, in, all, bytes);

	for (size_t rank = 0; rank < nr; rank++)
		inputs[rank] = all + rank * bytes;
	if (!err && nr && bytes) {
		zcoll_reduce_local(inputs, nr, all, job->count, job->type->type,
				   job->op->reduction);
		err = host.Unpack(all, bytes, &(int){ 0 }, out, bytes,
				  host.byte, comm->handle);
	}
	free(inputs);
	report(CALL_REDUCE, PASS_LATE);
	return err;
}

/* For a call that the communicator is not known to take. @bytes are in its count. */
static enum decision set_up_for(enum call call, struct comm *comm, size_t bytes)
{
	bool early = call == CALL_REDUCE || call == CALL_SCAN ||
		     call == CALL_EXSCAN;

	comm_set_up(comm, call, call != CALL_REDUCE || bytes > MAX_EARLY_BYTES);
	if (comm->local || (comm->whole && (!early || bytes > MAX_EAGER_BYTES)))
		return TAKEN;
	if (call == CALL_ALLREDUCE && comm->zcoll && bytes <= MAX_PARTIAL_BYTES)
		return TAKEN;
	return comm->decision;
}

/* @counts, if any, are in elements, and are changed. */
static ALWAYS_INLINE int reduce(enum call call, struct comm *comm,
				const void *send, void *recv, int64_t count,
				size_t *counts, handle type_key, handle op_key,
				int root)
{
	struct predefined *type, *op;
	enum decision decision = TAKEN;
	int size = comm->size, err;
	struct job job;

	if (unlikely(!comm->zcoll) && comm->decision != PASS_LATE)
		return report(call, comm->decision);
	type = predefined_find(type_key);
	op = predefined_find(op_key);
	if (unlikely(!(load_acquire(&type->ops) & op->op))) {
		decision = check_op(call, type, op);
		if (decision)
			return report(call, decision);
	}
	if (unlikely(!comm->local)) {
		predefined_learn(type);
		decision = set_up_for(call, comm, (size_t)count * type->size);
		if (decision && !(decision == PASS_LATE && is_floating(type) &&
				  presence_is_local(comm->handle, comm->size)))
			return report(call, decision);
	}
	job = (struct job){ call,   comm, type, op, count * type->parts,
			    counts, root };
	for (int rank = 0; counts && rank < size; rank++)
		counts[rank] *= type->parts;
	if (send == ABI_IN_PLACE && (call != CALL_REDUCE || has_output(&job)))
		send = recv;
	if (unlikely((uint64_t)count >> MAX_COUNT_BITS ||
		     send == ABI_IN_PLACE ||
		     (recv == ABI_IN_PLACE && has_output(&job)) ||
		     (call == CALL_REDUCE && !comm_has_rank(comm, root))))
		return report(call, PASS_ARGUMENT);
	if (unlikely(decision))
		return reduce_by_gather(&job, send, recv);
	if (likely(!(type->truth_ops & op->op))) {
		err = run(&job, send, recv);
		if (likely(err != -EINVAL))
			return finish(comm, &job, err);
	}
	/* Another thread may have stored @ops, and not yet @size. */
	predefined_learn(type);
	return run_on_copy(comm, job, send, recv);
}

int take_allreduce(const void *send, void *recv, int64_t count, handle type,
		   handle op, handle key)
{
	return reduce(CALL_ALLREDUCE, comm_find(key), send, recv, count, NULL,
		      type, op, 0);
}

int take_reduce(const void *send, void *recv, int64_t count, handle type,
		handle op, int root, handle key)
{
	return reduce(CALL_REDUCE, comm_find(key), send, recv, count, NULL,
		      type, op, root);
}

int take_scan(const void *send, void *recv, int64_t count, handle type,
	      handle op, handle key)
{
	return reduce(CALL_SCAN, comm_find(key), send, recv, count, NULL, type,
		      op, 0);
}

int take_exscan(const void *send, void *recv, int64_t count, handle type,
		handle op, handle key)
{
	return reduce(CALL_EXSCAN, comm_find(key), send, recv, count, NULL,
		      type, op, 0);
}

int take_reduce_scatter_block(const void *send, void *recv, int64_t count,
			      handle type, handle op, handle key)
{
	return reduce(CALL_REDUCE_SCATTER_BLOCK, comm_find(key), send, recv,
		      count, NULL, type, op, 0);
}

int take_reduce_scatter(const void *send, void *recv, const void *counts,
			enum binding binding, handle type, handle op,
			handle key)
{
	size_t few[RANKS_ON_STACK], *ours = few;
	struct comm *comm = comm_find(key);
	bool valid = counts;

	if (!comm_takes_whole(comm, CALL_REDUCE_SCATTER))
		return report(CALL_REDUCE_SCATTER, comm->decision);
	if (comm->size > RANKS_ON_STACK)
		ours = comm_tables(comm, comm->size * sizeof(*ours));
	if (!ours)
		return comm_finish(comm, CALL_REDUCE_SCATTER, 0, -ENOMEM);
	for (int rank = 0; valid && rank < comm->size; rank++) {
		ours[rank] = number_at(counts, rank, binding);
		valid = !(ours[rank] >> MAX_COUNT_BITS);
	}
	return valid ? reduce(CALL_REDUCE_SCATTER, comm, send, recv,
			      number_at(counts, comm->rank, binding), ours,
			      type, op, 0) :
		       report(CALL_REDUCE_SCATTER, PASS_ARGUMENT);
}
