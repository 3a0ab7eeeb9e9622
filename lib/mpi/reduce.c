// SPDX-License-Identifier: MIT
/*
 * Reductions. The operation, the datatype and the count decide whether one is
 * taken, since MPI makes them the same on all ranks. A buffer never does.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "take.h"
#include "team.h"

/* With more, a host that has every rank use the network might be faster. */
#define MAX_PARTIAL_BYTES (64 * KIB)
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

static int allreduce_by_nodes(const struct team *team,
			      const struct predefined *type,
			      const struct predefined *op, const void *in,
			      void *out, size_t parts)
{
	size_t count = parts / type->parts;
	int err;

	/* Once the first step has run, the call cannot be tried again. */
	if (count && !out)
		return -EINVAL;
	err = zcoll_reduce(team->zcoll, in, out, parts, type->type,
			   op->reduction, 0, NULL);
	if (!err && team->leaders && count)
		err = host.Allreduce(ABI_IN_PLACE, out, count, type->handle,
				     op->handle, team->leaders);
	return err   ?:
		       zcoll_broadcast(team->zcoll, out, out,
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
			return allreduce_by_nodes(job->comm->team, job->type,
						  job->op, in, out, count);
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
		total += job->counts[rank];
	return total;
}

/* For little-endian integers of @size bytes. */
static void keep_truth(char *data, size_t bytes, size_t size)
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
		return comm_finish(comm, job.call, -ENOMEM);
	if (in_bytes)
		memcpy(copy, in, in_bytes);
	if (job.type->truth_ops & job.op->op)
		keep_truth(copy, in_bytes, size);
	err = run(&job, copy, copy + in_bytes);
	if (!err && out_bytes)
		memcpy(out, copy + in_bytes, out_bytes);
	free(copy);
	return comm_finish(comm, job.call, err);
}

static enum verdict judge(enum call call, struct predefined *type,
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

/* @counts, if any, are in elements, and are changed. */
static ALWAYS_INLINE int reduce(enum call call, struct comm *comm,
				const void *send, void *recv, int64_t count,
				size_t *counts, handle type_key, handle op_key,
				int root)
{
	struct predefined *type, *op;
	enum verdict verdict;
	struct job job;
	int err;

	if (unlikely(!comm->whole) &&
	    !(call == CALL_ALLREDUCE && comm->team && comm->team->partial))
		return report(call, comm->verdict);
	type = predefined_find(type_key);
	op = predefined_find(op_key);
	if (unlikely(!(load_acquire(&type->ops) & op->op))) {
		verdict = judge(call, type, op);
		if (verdict)
			return report(call, verdict);
	}
	if (unlikely(!comm->whole)) {
		predefined_learn(type);
		if ((size_t)count > MAX_PARTIAL_BYTES / type->size)
			return report(call, PASS_NETWORK);
	}
	job = (struct job){ call,   comm, type, op, count * type->parts,
			    counts, root };
	for (int rank = 0; counts && rank < comm->size; rank++)
		counts[rank] *= type->parts;
	if (send == ABI_IN_PLACE && (call != CALL_REDUCE || has_output(&job)))
		send = recv;
	if (unlikely((uint64_t)count >> MAX_COUNT_BITS ||
		     send == ABI_IN_PLACE ||
		     (recv == ABI_IN_PLACE && has_output(&job)) ||
		     (call == CALL_REDUCE && !comm_has_rank(comm, root))))
		return report(call, PASS_ARGUMENT);
	if (likely(!(type->truth_ops & op->op))) {
		err = run(&job, send, recv);
		if (likely(err != -EINVAL))
			return comm_finish(comm, call, err);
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
	int result;

	if (!comm->whole)
		return report(CALL_REDUCE_SCATTER, comm->verdict);
	if (comm->size > RANKS_ON_STACK)
		ours = malloc(comm->size * sizeof(*ours));
	if (!ours)
		return comm_finish(comm, CALL_REDUCE_SCATTER, -ENOMEM);
	for (int rank = 0; valid && rank < comm->size; rank++) {
		ours[rank] = number_at(counts, rank, binding);
		valid = !(ours[rank] >> MAX_COUNT_BITS);
	}
	result = valid ? reduce(CALL_REDUCE_SCATTER, comm, send, recv,
				number_at(counts, comm->rank, binding), ours,
				type, op, 0) :
			 report(CALL_REDUCE_SCATTER, PASS_ARGUMENT);
	if (ours != few)
		free(ours);
	return result;
}
