// SPDX-License-Identifier: MIT
#include "call.h"

const struct op_shape op_shapes[NR_OPS] = {
	[OP_ALLREDUCE] = { "allreduce", .reduces = true },
	[OP_REDUCE] = { "reduce", .reduces = true, .root_out = true },
	[OP_REDUCE_SCATTER] = { "reduce_scatter", .reduces = true,
				.wide_in = true },
	[OP_BROADCAST] = { "broadcast", .root_in = true },
	[OP_ALLGATHER] = { "allgather", .wide_out = true },
	[OP_GATHER] = { "gather", .wide_out = true, .root_out = true },
	[OP_SCATTER] = { "scatter", .wide_in = true, .root_in = true },
	[OP_ALLTOALL] = { "alltoall", .wide_in = true, .wide_out = true },
	[OP_BARRIER] = { .name = "barrier" },
};

int call_run(struct zcoll_comm *comm, const struct call *call, const void *in,
	     void *out, const struct zcoll_opts *opts)
{
	enum zcoll_reduction reduction = call->reduction;
	enum zcoll_type type = call->type;
	size_t count = call->count;
	int root = call->root;

	switch (call->op) {
	case OP_ALLREDUCE:
		return zcoll_allreduce(comm, in, out, count, type, reduction,
				       opts);
	case OP_REDUCE:
		return zcoll_reduce(comm, in, out, count, type, reduction, root,
				    opts);
	case OP_REDUCE_SCATTER:
		return zcoll_reduce_scatter(comm, in, out, count, type,
					    reduction, opts);
	case OP_BROADCAST:
		return zcoll_broadcast(comm, in, out, count, type, root, opts);
	case OP_ALLGATHER:
		return zcoll_allgather(comm, in, out, count, type, opts);
	case OP_GATHER:
		return zcoll_gather(comm, in, out, count, type, root, opts);
	case OP_SCATTER:
		return zcoll_scatter(comm, in, out, count, type, root, opts);
	case OP_ALLTOALL:
		return zcoll_alltoall(comm, in, out, count, type, opts);
	default:
		return zcoll_barrier(comm, opts);
	}
}
