// SPDX-License-Identifier: MIT
/*
 * The arithmetic of a reduction. Where zcoll has no kernel, MPI_Reduce_local does it.
 * That serves a user's operation of any language, and gives the host's own answer for
 * each pair of operands.
 */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "mpi/calls/reducer.h"

/* The limit of zcoll_reduce_local(). */
#define MAX_OPERANDS 1024

static enum decision find_users(struct reducer *reducer, handle type, handle op)
{
	int commutes;

	if (!op || op == host.op_null || host.Op_commutative(op, &commutes))
		return PASS_OP;
	if (!layout_of(type, &reducer->layout))
		return PASS_ARGUMENT;
	reducer->kind = KIND_NONE;
	reducer->commutes = commutes;
	reducer->packed = !reducer->layout.dense;
	reducer->unit = reducer->layout.size;
	return TAKEN;
}

enum decision reducer_find(struct reducer *reducer, enum call call, handle type,
			   handle op)
{
	const struct predefined *known_op = predefined_find(op);
	struct predefined *known = predefined_find(type);

	*reducer = (struct reducer){ .op = op, .parts = 1, .commutes = true };
	if (!known_op->op)
		return find_users(reducer, type, op);
	if (unlikely(!load_acquire(&known->extent)))
		predefined_learn(known);
	if (!((known->ops | known->truth_ops | known->host_ops) & known_op->op))
		return PASS_TYPE;
	/* A prefix of one rank is its input as it was, and not 0 or 1. */
	reducer->to_boolean = (known->truth_ops & known_op->op) &&
			      !call_has(call, PREFIX);
	reducer->native = (known->ops & known_op->op) || reducer->to_boolean;
	reducer->kind = known->kind;
	reducer->type = known->type;
	reducer->reduction = known_op->reduction;
	reducer->parts = known->parts;
	/* A pair has the same gaps on all ranks, so they travel with it. */
	reducer->unit = known->extent;
	reducer->tail = known->extent - known->span;
	reducer->layout =
		(struct layout){ type, true, known->extent, known->extent };
	return TAKEN;
}

bool reducer_rounds(const struct reducer *reducer)
{
	return reducer->kind == KIND_NONE ||
	       (reducer->kind >= KIND_HALF &&
		reducer->kind <= KIND_LONG_COMPLEX);
}

/* Spreads the packed @data out in memory of its own, which the caller frees. */
static int unpack(struct data *data, char **memory, handle comm)
{
	int64_t start, end;

	layout_bounds(&data->layout, data->count, &start, &end);
	start &= -(int64_t)CACHE_LINE;
	*memory = aligned_alloc(CACHE_LINE,
				round_up(end - start + DATA_SLACK, CACHE_LINE));
	if (!*memory)
		return -ENOMEM;
	data->user = (char *)((uintptr_t)*memory - start);
	return data_unpack(data, comm);
}

static int apply_packed(const struct reducer *reducer, const void *left,
			void *right, int count, handle comm)
{
	struct data first = { .ptr = (void *)left,
			      .bytes = count * reducer->unit,
			      .count = count,
			      .layout = reducer->layout };
	struct data second = first;
	char *memory[2] = { NULL };
	int err;

	second.ptr = right;
	err = unpack(&first, &memory[0], comm) ?:
		      unpack(&second, &memory[1], comm);
	if (!err)
		err = host.Reduce_local(first.user, second.user, count,
					reducer->layout.type, reducer->op);
	if (!err)
		err = data_pack(&second, comm);
	free(memory[0]);
	free(memory[1]);
	return err;
}

int reducer_apply(const struct reducer *reducer, const void *left, void *right,
		  size_t count, handle comm)
{
	int err = 0;

	if (reducer->native)
		return zcoll_reduce_local((const void *[]){ left, right }, 2,
					  right, count * reducer->parts,
					  reducer->type, reducer->reduction);
	for (size_t done = 0, step; !err && done < count; done += step) {
		const char *from = (const char *)left + done * reducer->unit;
		char *to = (char *)right + done * reducer->unit;

		step = min_size(count - done, INT_MAX);
		err = reducer->packed ?
			      apply_packed(reducer, from, to, (int)step, comm) :
			      host.Reduce_local(from, to, (int)step,
						reducer->layout.type,
						reducer->op);
	}
	return err;
}

static int fold_natively(const struct reducer *reducer, const char *operands,
			 size_t stride, int nr, void *out, size_t count)
{
	const void *ins[nr];

	for (int i = 0; i < nr; i++)
		ins[i] = operands + i * stride;
	return zcoll_reduce_local(ins, nr, out, count * reducer->parts,
				  reducer->type, reducer->reduction);
}

/* The result of each subtree replaces its last operand. */
int reducer_fold(const struct reducer *reducer, char *operands, size_t stride,
		 int nr, void *out, size_t count, handle comm)
{
	int err = 0;

	if (!count || nr < 1)
		return 0;
	if (reducer->native && nr <= MAX_OPERANDS)
		return fold_natively(reducer, operands, stride, nr, out, count);
	for (int half = 1; half < nr; half *= 2)
		for (int right = half; !err && right < nr; right += 2 * half)
			err = reducer_apply(
				reducer, operands + (right - 1) * stride,
				operands + (min_size(right + half, nr) - 1) *
						   stride,
				count, comm);
	if (!err)
		memcpy(out, operands + (nr - 1) * stride,
		       count * reducer->unit);
	return err;
}
