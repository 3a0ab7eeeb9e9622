// SPDX-License-Identifier: MIT
/* Entry points: the collectives of flat buffers and even blocks. */
#include "api/coll/call.h"
#include "api/coll/fast_path.h"

struct args {
	enum zcoll_opcode opcode;
	const void *in;
	void *out;
	size_t count;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	int root;
	const struct zcoll_opts *opts;
};

static int take_count(const struct zcoll_comm *comm, const struct args *args,
		      struct zcoll_call *call)
{
	size_t blocks = call->shape & (ZCOLL_IN_BLOCKS | ZCOLL_OUT_BLOCKS) ?
				comm->size :
				1;
	size_t elements;

	if (unlikely(__builtin_mul_overflow(args->count, blocks, &elements) ||
		     elements > ZCOLL_MAX_BUFFER_BYTES >>
			     zcoll_type_shift(args->type)))
		return zcoll_count_too_large(zcoll_call_name(call),
					     args->count);
	call->signature.count = args->count;
	call->block = args->count << zcoll_type_shift(args->type);
	return 0;
}

static int check_buffer(const struct zcoll_call *call, const char *which,
			const struct zcoll_buf *buf)
{
	enum zcoll_type type = call->signature.type;

	return zcoll_check_buffer(zcoll_call_name(call), which, buf->ptr,
				  buf->len >> zcoll_type_shift(type), type);
}

/*
 * With in == out, a side of one block is our own block of the other side. But the
 * result of a reduce_scatter replaces the first block, which rank 0 needs.
 */
static int resolve_overlap(struct zcoll_call *call, int rank)
{
	struct zcoll_buf *in = &call->in, *out = &call->out;
	size_t own = rank * call->block;

	if (!in->len || !out->len ||
	    (uintptr_t)in->ptr + in->len <= (uintptr_t)out->ptr ||
	    (uintptr_t)out->ptr + out->len <= (uintptr_t)in->ptr)
		return 0;
	if (in->ptr == out->ptr) {
		if (in->len < out->len)
			in->ptr += own;
		else if (out->len < in->len && (call->shape & ZCOLL_REDUCES))
			call->overwrites = rank != 0;
		else if (out->len < in->len)
			out->ptr += own;
		else
			call->overwrites = !(call->shape & ZCOLL_ROOT_GIVES);
		return 0;
	}
	if ((in->len < out->len && in->ptr == out->ptr + own) ||
	    (out->len < in->len && out->ptr == in->ptr + own))
		return 0;
	return zcoll_error(
		-EINVAL,
		"%s: the input (%p, %zu bytes) and the output (%p, %zu bytes) partly overlap",
		zcoll_call_name(call), in->ptr, in->len, out->ptr, out->len);
}

static int take_buffers(const struct zcoll_comm *comm, const struct args *args,
			struct zcoll_call *call)
{
	size_t in_blocks = call->shape & ZCOLL_IN_BLOCKS ? comm->size : 1;
	size_t out_blocks = call->shape & ZCOLL_OUT_BLOCKS ? comm->size : 1;

	if (zcoll_gives(call, comm->rank))
		call->in = zcoll_flat(args->in, in_blocks * call->block);
	if (zcoll_takes(call, comm->rank))
		call->out = zcoll_flat(args->out, out_blocks * call->block);
	return check_buffer(call, "input", &call->in)		?:
		       check_buffer(call, "output", &call->out) ?:
		       resolve_overlap(call, comm->rank);
}

static __attribute__((noinline)) int general(struct zcoll_comm *comm,
					     const struct args *args)
{
	struct zcoll_call call;
	int err =
		zcoll_call_init(&call, comm, args->opcode, args->type, args->reduction, args->root) ?:
			take_count(comm, args, &call) ?:
			take_buffers(comm, args, &call);

	if (unlikely(err))
		return err;
	if (args->opts || args->reduction == ZCOLL_PREMUL_SUM ||
	    args->reduction == ZCOLL_USER || !zcoll_plain_turn_take(comm))
		return zcoll_call_submit(comm, &call, args->opts);
	call.options.timeout_ns = comm->node->settings.timeout_ns;
	zcoll_record_begin(comm->node, &call);
	return zcoll_plain_turn_end(comm, zcoll_node_run(comm->node, &call));
}

static ALWAYS_INLINE int collective(struct zcoll_comm *comm,
				    const struct args *args)
{
	struct zcoll_fast_call call = {
		.opcode = args->opcode,
		.count = args->count,
		.type = args->type,
		.reduction = args->reduction,
		.root = args->root,
		.in = args->in,
		.out = args->out,
	};

	if (likely(!args->opts && zcoll_fast_admit(comm, &call)))
		return zcoll_plain_turn_end(
			comm, zcoll_fast_is_early(comm->node, args->opcode) ?
				      zcoll_fast_early_run(comm->node, &call) :
				      zcoll_fast_run(comm->node, &call));
	/* A copy, so that only this branch puts the arguments in memory. */
	return general(comm,
		       &(struct args){ args->opcode, args->in, args->out,
				       args->count, args->type, args->reduction,
				       args->root, args->opts });
}

int zcoll_barrier(struct zcoll_comm *comm, const struct zcoll_opts *opts)
{
	const struct args args = { .opcode = ZCOLL_OP_BARRIER, .opts = opts };

	return collective(comm, &args);
}

int zcoll_allreduce(struct zcoll_comm *comm, const void *in, void *out,
		    size_t count, enum zcoll_type type,
		    enum zcoll_reduction reduction,
		    const struct zcoll_opts *opts)
{
	return collective(comm,
			  &(struct args){ ZCOLL_OP_ALLREDUCE, in, out, count,
					  type, reduction, 0, opts });
}

int zcoll_reduce(struct zcoll_comm *comm, const void *in, void *out,
		 size_t count, enum zcoll_type type,
		 enum zcoll_reduction reduction, int root,
		 const struct zcoll_opts *opts)
{
	return collective(comm, &(struct args){ ZCOLL_OP_REDUCE, in, out, count,
						type, reduction, root, opts });
}

int zcoll_reduce_scatter(struct zcoll_comm *comm, const void *in, void *out,
			 size_t count, enum zcoll_type type,
			 enum zcoll_reduction reduction,
			 const struct zcoll_opts *opts)
{
	return collective(comm,
			  &(struct args){ ZCOLL_OP_REDUCE_SCATTER, in, out,
					  count, type, reduction, 0, opts });
}

int zcoll_broadcast(struct zcoll_comm *comm, const void *in, void *out,
		    size_t count, enum zcoll_type type, int root,
		    const struct zcoll_opts *opts)
{
	return collective(comm, &(struct args){ ZCOLL_OP_BROADCAST, in, out,
						count, type, 0, root, opts });
}

int zcoll_allgather(struct zcoll_comm *comm, const void *in, void *out,
		    size_t count, enum zcoll_type type,
		    const struct zcoll_opts *opts)
{
	return collective(comm, &(struct args){ ZCOLL_OP_ALLGATHER, in, out,
						count, type, 0, 0, opts });
}

int zcoll_gather(struct zcoll_comm *comm, const void *in, void *out,
		 size_t count, enum zcoll_type type, int root,
		 const struct zcoll_opts *opts)
{
	return collective(comm, &(struct args){ ZCOLL_OP_GATHER, in, out, count,
						type, 0, root, opts });
}

int zcoll_scatter(struct zcoll_comm *comm, const void *in, void *out,
		  size_t count, enum zcoll_type type, int root,
		  const struct zcoll_opts *opts)
{
	return collective(comm, &(struct args){ ZCOLL_OP_SCATTER, in, out,
						count, type, 0, root, opts });
}

int zcoll_alltoall(struct zcoll_comm *comm, const void *in, void *out,
		   size_t count, enum zcoll_type type,
		   const struct zcoll_opts *opts)
{
	return collective(comm, &(struct args){ ZCOLL_OP_ALLTOALL, in, out,
						count, type, 0, 0, opts });
}

int zcoll_scan(struct zcoll_comm *comm, const void *in, void *out, size_t count,
	       enum zcoll_type type, enum zcoll_reduction reduction,
	       const struct zcoll_opts *opts)
{
	return collective(comm, &(struct args){ ZCOLL_OP_SCAN, in, out, count,
						type, reduction, 0, opts });
}

int zcoll_exscan(struct zcoll_comm *comm, const void *in, void *out,
		 size_t count, enum zcoll_type type,
		 enum zcoll_reduction reduction, const struct zcoll_opts *opts)
{
	return collective(comm, &(struct args){ ZCOLL_OP_EXSCAN, in, out, count,
						type, reduction, 0, opts });
}
