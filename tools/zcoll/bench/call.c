// SPDX-License-Identifier: MIT
/* zcoll bench: the shape of each operation, and how to call it. */
#include <errno.h>

#include "bench.h"

const struct operation_shape shapes[NR_OPERATIONS] = {
	[OP_ALLREDUCE] = { "allreduce", .reduces = true },
	[OP_BROADCAST] = { "broadcast", .root_sends = true },
	[OP_REDUCE] = { "reduce", .reduces = true, .root_receives = true },
	[OP_ALLGATHER] = { "allgather", .wide_out = true },
	[OP_REDUCE_SCATTER] = { "reduce_scatter", .reduces = true,
				.wide_in = true },
	[OP_ALLTOALL] = { "alltoall", .wide_in = true, .wide_out = true },
	[OP_GATHER] = { "gather", .root_receives = true, .wide_out = true },
	[OP_SCATTER] = { "scatter", .root_sends = true, .wide_in = true },
	[OP_BARRIER] = { .name = "barrier" },
};

/* Blocks in the larger buffer. */
size_t call_blocks(const struct call *call)
{
	const struct operation_shape *shape = &shapes[call->operation];

	return shape->wide_in || shape->wide_out ? call->ranks : 1;
}

/* The "size" of nccl-tests: that of the larger buffer. */
size_t call_bytes(const struct call *call)
{
	return call_blocks(call) * call->count * zcoll_type_size(call->type);
}

/* Bus bandwidth over algorithm bandwidth, as nccl-tests defines it. */
double bus_factor(const struct call *call)
{
	double others = (double)(call->ranks - 1) / call->ranks;

	switch (call->operation) {
	case OP_ALLREDUCE:
		return 2 * others;
	case OP_BROADCAST:
	case OP_REDUCE:
		return 1;
	default:
		return others;
	}
}

/* In place, the smaller buffer is this rank's block of the larger. */
void place_buffers(struct call *call, char *first, char *second, bool in_place)
{
	const struct operation_shape *shape = &shapes[call->operation];
	size_t own = call->rank * call->count * zcoll_type_size(call->type);

	call->in = first;
	call->out = in_place ? first : second;
	if (in_place && shape->wide_out && !shape->wide_in)
		call->in += own;
	if (in_place && shape->wide_in && !shape->wide_out)
		call->out += own;
	if (shape->root_sends && call->rank != call->root)
		call->in = NULL;
	if (shape->root_receives && call->rank != call->root)
		call->out = NULL;
}

static int call_once(const struct call *c, const struct zcoll_opts *opts)
{
	switch (c->operation) {
	case OP_ALLREDUCE:
		return zcoll_allreduce(c->comm, c->in, c->out, c->count,
				       c->type, c->reduction, opts);
	case OP_BROADCAST:
		return zcoll_broadcast(c->comm, c->in, c->out, c->count,
				       c->type, c->root, opts);
	case OP_REDUCE:
		return zcoll_reduce(c->comm, c->in, c->out, c->count, c->type,
				    c->reduction, c->root, opts);
	case OP_ALLGATHER:
		return zcoll_allgather(c->comm, c->in, c->out, c->count,
				       c->type, opts);
	case OP_REDUCE_SCATTER:
		return zcoll_reduce_scatter(c->comm, c->in, c->out, c->count,
					    c->type, c->reduction, opts);
	case OP_ALLTOALL:
		return zcoll_alltoall(c->comm, c->in, c->out, c->count, c->type,
				      opts);
	case OP_GATHER:
		return zcoll_gather(c->comm, c->in, c->out, c->count, c->type,
				    c->root, opts);
	case OP_SCATTER:
		return zcoll_scatter(c->comm, c->in, c->out, c->count, c->type,
				     c->root, opts);
	case OP_BARRIER:
		return zcoll_barrier(c->comm, opts);
	default:
		return -EINVAL;
	}
}

int repeat_call(const struct call *call, uint64_t times)
{
	const struct zcoll_opts *opts = ZCOLL_OPTS(.scale = &call->scale);
	int err = 0;

	if (call->reduction != ZCOLL_PREMUL_SUM)
		opts = NULL;
	while (times-- && !err)
		err = call_once(call, opts);
	return err;
}
