// SPDX-License-Identifier: MIT
/*
 * Turning a call's arguments into blocks of bytes. Ranks may describe the same bytes by
 * different datatypes, so in a call that only copies no datatype may decide whether it
 * is taken.
 */
#include "mpi/calls/operation.h"

/* No buffer holds more, and no sum over ranks overflows with less. */
#define MAX_COUNT_BITS 44

static bool describe_one(struct blocks *blocks, const struct side *side,
			 int times)
{
	struct layout layout;
	int64_t count;

	return layout_of(side->type, &layout) &&
	       !__builtin_mul_overflow(side->count, times, &count) &&
	       data_describe(blocks->data, side->buffer, 0, count, &layout);
}

static bool describe_many(const struct operation *op, struct blocks *blocks,
			  const struct side *side)
{
	enum binding binding = op->args.binding;
	struct layout layout = { 0 };

	if (!operation_has(op, UNEVEN))
		return describe_one(blocks, side, op->comm->size);
	if (!side->counts || !side->displacements ||
	    (!side->types && !layout_of(side->type, &layout)))
		return false;
	for (int rank = 0; rank < op->comm->size; rank++) {
		int64_t count = number_at(side->counts, rank, binding);
		int64_t offset = number_at(side->displacements, rank, binding);

		blocks->nr = rank + 1;
		data_none(&blocks->data[rank]);
		if (!count)
			continue;
		if (!side->types)
			offset *= layout.extent;
		else if (!layout_of(type_at(side, rank, binding), &layout))
			return false;
		if (!data_describe(&blocks->data[rank], side->buffer, offset,
				   count, &layout))
			return false;
	}
	return true;
}

static bool describe_own_block(const struct operation *op, struct blocks *own,
			       const struct blocks *all, int64_t count)
{
	const struct data *data = all->data;
	int rank = op->comm->rank;

	if (!operation_has(op, UNEVEN))
		return data_describe(own->data, data->user,
				     rank * count * data->layout.extent, count,
				     &data->layout);
	*own->data = data[rank];
	return true;
}

/*
 * @many is the side with a block for each rank, which in a rooted call only the root
 * has. @other is the side that may be MPI_IN_PLACE.
 */
static bool describe_copy(struct operation *op)
{
	const struct args *args = &op->args;
	bool scatters = operation_has(op, ROOT_GIVES);
	const struct side *many = scatters ? &args->send : &args->recv;
	const struct side *other = scatters ? &args->recv : &args->send;
	struct blocks *all = scatters ? &op->in : &op->out;
	struct blocks *own = scatters ? &op->out : &op->in;

	if (operation_has(op, ROOTED) && op->comm->rank != args->root)
		return describe_one(own, other, 1);
	op->in_place = other->buffer == ABI_IN_PLACE;
	if (!describe_many(op, all, many))
		return false;
	if (!scatters && operation_has(op, SEND_BLOCKS))
		return describe_many(op, own, op->in_place ? many : other);
	return op->in_place ? describe_own_block(op, own, all, many->count) :
			      describe_one(own, other, 1);
}

static bool describe_operand(struct data *data, const void *buffer,
			     size_t count, const struct reducer *reducer)
{
	const struct layout bytes = { host.byte, true, 1, 1 };

	if (reducer->kind < KIND_PAIR || !count)
		return data_describe(data, buffer, 0, (int64_t)count,
				     &reducer->layout);
	return data_describe(data, buffer, 0,
			     (int64_t)(count * reducer->unit - reducer->tail),
			     &bytes);
}

static bool describe_counts(struct operation *op)
{
	const struct args *args = &op->args;

	op->total = 0;
	if (operation_has(op, UNEVEN) && !args->recv.counts)
		return false;
	for (int rank = 0; rank < op->comm->size; rank++) {
		op->counts[rank] = args->recv.counts ?
					   number_at(args->recv.counts, rank,
						     args->binding) :
					   args->recv.count;
		op->total += op->counts[rank];
		if (op->counts[rank] >> MAX_COUNT_BITS)
			return false;
	}
	op->count = op->counts[op->comm->rank];
	return true;
}

static bool describe_reduction(struct operation *op)
{
	const struct args *args = &op->args;
	const void *send = args->send.buffer;

	op->count = op->total = args->recv.count;
	if (op->count >> MAX_COUNT_BITS || (op->counts && !describe_counts(op)))
		return false;
	op->in_place = send == ABI_IN_PLACE &&
		       (args->call != CALL_REDUCE || operation_takes(op));
	return describe_operand(op->in.data,
				op->in_place ? args->recv.buffer : send,
				op->total, &op->reducer) &&
	       (!operation_takes(op) ||
		describe_operand(op->out.data, args->recv.buffer, op->count,
				 &op->reducer));
}

bool operation_describe(struct operation *op)
{
	const struct args *args = &op->args;

	if (!comm_has_rank(op->comm, args->root) ||
	    (args->form != BLOCKING && !args->request))
		return false;
	if (operation_has(op, REDUCES))
		return describe_reduction(op);
	if (args->call == CALL_BCAST)
		return describe_one(operation_gives(op) ? &op->in : &op->out,
				    &args->recv, 1);
	return args->call == CALL_BARRIER || describe_copy(op);
}

/* Blocks that have one datatype lie in one buffer, so the first speaks for all. */
static bool find_on_device(struct blocks *blocks, bool separate)
{
	bool asked = false, holds = false, any = false;

	for (struct data *data = blocks->data; data < blocks->data + blocks->nr;
	     data++) {
		int64_t start, end;

		if (!data->bytes)
			continue;
		if (!asked || separate) {
			layout_bounds(&data->layout, data->count, &start, &end);
			holds = device_holds(
				(char *)((uintptr_t)data->user + start));
		}
		asked = true;
		any |= holds;
		data->layout.dense &= !holds;
	}
	return any;
}

bool operation_find_devices(struct operation *op)
{
	bool separate = op->args.call == CALL_ALLTOALLW, any;

	if (likely(!comm_may_have_devices(op->comm, op->args.send.buffer,
					  op->args.recv.buffer)))
		return false;
	any = find_on_device(&op->in, separate);
	return find_on_device(&op->out, separate) || any;
}
