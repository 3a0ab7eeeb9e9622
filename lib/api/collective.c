// SPDX-License-Identifier: MIT
/* Entry points: the collectives. */
#include "api/check.h"
#include "comm/collective.h"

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

static const char *name_of(const struct zcoll_call *call)
{
	return zcoll_operations[call->signature.opcode].name;
}

static int run_with_opts(struct zcoll_comm *comm, struct zcoll_call *call,
			 const struct zcoll_opts *user)
{
	struct zcoll_opts opts;
	int err =
		zcoll_take_opts(name_of(call), comm, user, &opts, &call->terms);

	if (err)
		return err;
	if (call->signature.reduction != ZCOLL_PREMUL_SUM)
		return zcoll_comm_submit(comm, call, &opts);
	if (!opts.scale)
		return zcoll_error(
			-EINVAL, "%s: premul_sum needs a scale in the options",
			name_of(call));
	memcpy(&call->scale, opts.scale,
	       zcoll_scale_size(call->signature.type));
	return zcoll_comm_submit(comm, call, &opts);
}

static ALWAYS_INLINE int check_values(const struct zcoll_comm *comm,
				      const struct args *args,
				      struct zcoll_call *call)
{
	const char *op = zcoll_operations[args->opcode].name;
	size_t blocks = call->shape & (ZCOLL_IN_BLOCKS | ZCOLL_OUT_BLOCKS) ?
				comm->size :
				1;
	size_t elements;

	if (unlikely((unsigned int)args->type >= ZCOLL_NR_TYPES))
		return zcoll_error(-EINVAL, "%s: %d is not a type", op,
				   args->type);
	if (unlikely((unsigned int)args->reduction >= ZCOLL_NR_REDUCTIONS))
		return zcoll_error(-EINVAL, "%s: %d is not a reduction", op,
				   args->reduction);
	if (unlikely(args->root < 0 || args->root >= comm->size))
		return zcoll_error(-EINVAL,
				   "%s: root %d is not a rank from 0 to %d", op,
				   args->root, comm->size - 1);
	if (unlikely(__builtin_mul_overflow(args->count, blocks, &elements) ||
		     elements > ZCOLL_MAX_BUFFER_BYTES >>
			     zcoll_type_shift(args->type)))
		return zcoll_error(
			-EINVAL, "%s: count %zu is more than any buffer holds",
			op, args->count);
	call->block = args->count << zcoll_type_shift(args->type);
	if (!(call->shape & ZCOLL_REDUCES))
		return 0;
	call->reduce = comm->node->kernels->reduce[args->type][args->reduction];
	if (unlikely(!call->reduce))
		return zcoll_error(-EINVAL,
				   "%s: reduction %s is for integers, not %s",
				   op, zcoll_reduction_name(args->reduction),
				   zcoll_type_name(args->type));
	return 0;
}

static ALWAYS_INLINE int check_buffer(const struct zcoll_call *call,
				      const char *which,
				      const struct zcoll_buf *buf)
{
	size_t align = (size_t)1 << zcoll_type_shift(call->signature.type);

	if (unlikely(buf->len && !buf->ptr))
		return zcoll_error(-EINVAL, "%s: the %s buffer is NULL",
				   name_of(call), which);
	if (unlikely(buf->len && ((uintptr_t)buf->ptr & (align - 1))))
		return zcoll_error(
			-EINVAL,
			"%s: the %s buffer %p is misaligned: %s needs a multiple of %zu",
			name_of(call), which, buf->ptr,
			zcoll_type_name(call->signature.type), align);
	return 0;
}

/* Leaves our own block of the input and of the output at the same address. */
static ALWAYS_INLINE int resolve_overlap(struct zcoll_call *call, int rank)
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
		name_of(call), in->ptr, in->len, out->ptr, out->len);
}

static ALWAYS_INLINE int take_buffers(const struct zcoll_comm *comm,
				      const struct args *args,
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

static ALWAYS_INLINE int collective(struct zcoll_comm *comm,
				    const struct args *args)
{
	struct zcoll_call call = {
		.signature = {
			.count = args->count,
			.root = args->root,
			.opcode = args->opcode,
			.type = args->type,
			.reduction = args->reduction,
		},
		.shape = zcoll_operations[args->opcode].shape,
	};
	int err = zcoll_check_comm(name_of(&call), comm)  ?:
			  check_values(comm, args, &call) ?:
			  take_buffers(comm, args, &call);

	if (unlikely(err))
		return err;
	/* Until the call is over, the others need the first block. */
	if (args->opcode == ZCOLL_OP_REDUCE_SCATTER &&
	    call.out.ptr != args->out)
		call.final = zcoll_flat(args->out, call.block);
	if (args->opts || args->reduction == ZCOLL_PREMUL_SUM)
		return run_with_opts(comm, &call, args->opts);
	call.terms.timeout_ns = comm->node->settings.timeout_ns;
	return zcoll_comm_collective(comm, &call, NULL);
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
