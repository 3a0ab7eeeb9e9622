/* SPDX-License-Identifier: MIT */
/* One collective call, with its arguments checked and in-place forms resolved. */
#ifndef ZCOLL_CORE_CALL_H
#define ZCOLL_CORE_CALL_H

#include "mem/buf.h"
#include "reduce/partial.h"

enum zcoll_opcode {
	ZCOLL_OP_INIT,
	ZCOLL_OP_BARRIER,
	ZCOLL_OP_ALLREDUCE,
	ZCOLL_OP_REDUCE,
	ZCOLL_OP_REDUCE_SCATTER,
	ZCOLL_OP_BROADCAST,
	ZCOLL_OP_ALLGATHER,
	ZCOLL_OP_GATHER,
	ZCOLL_OP_SCATTER,
	ZCOLL_OP_ALLTOALL,
	ZCOLL_OP_SCAN,
	ZCOLL_OP_EXSCAN,
	ZCOLL_OP_ALLGATHERV,
	ZCOLL_OP_GATHERV,
	ZCOLL_OP_SCATTERV,
	ZCOLL_OP_ALLTOALLV,
	ZCOLL_OP_REDUCE_SCATTERV,
	ZCOLL_OP_ALLREDUCE_COALESCED,
	ZCOLL_OP_ALLGATHER_COALESCED,
	ZCOLL_OP_REDUCE_SCATTER_COALESCED,
	ZCOLL_OP_SPLIT,
	ZCOLL_OP_WARM_UP,
	ZCOLL_OP_SHUTDOWN,
	ZCOLL_OP_PLAN,
	ZCOLL_NR_OPCODES,
};

/* The shape of an operation. */
enum {
	ZCOLL_REDUCES = BIT(0),
	ZCOLL_ROOT_GIVES = BIT(1), /* only the root has an input */
	ZCOLL_ROOT_TAKES = BIT(2), /* only the root has an output */
	ZCOLL_IN_BLOCKS = BIT(3), /* the input has a block for each taker */
	ZCOLL_OUT_BLOCKS = BIT(4), /* the output has a block from each giver */
	ZCOLL_UNEVEN = BIT(5), /* the signature's count, and @block, are 0 */
	ZCOLL_PREFIX = BIT(6), /* a taker reduces the ranks up to itself */
	ZCOLL_EXCLUSIVE =
		BIT(7), /* the prefix omits the taker; rank 0 takes nothing */
	ZCOLL_COALESCED = BIT(8), /* the signature has a digest, and no root */
};

static const struct {
	const char *name;
	unsigned int shape;
} zcoll_operations[ZCOLL_NR_OPCODES] = {
	[ZCOLL_OP_INIT] = { "init", 0 },
	[ZCOLL_OP_BARRIER] = { "barrier", 0 },
	[ZCOLL_OP_ALLREDUCE] = { "allreduce", ZCOLL_REDUCES },
	[ZCOLL_OP_REDUCE] = { "reduce", ZCOLL_REDUCES | ZCOLL_ROOT_TAKES },
	[ZCOLL_OP_REDUCE_SCATTER] = { "reduce_scatter",
				      ZCOLL_REDUCES | ZCOLL_IN_BLOCKS },
	[ZCOLL_OP_BROADCAST] = { "broadcast", ZCOLL_ROOT_GIVES },
	[ZCOLL_OP_ALLGATHER] = { "allgather", ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_GATHER] = { "gather", ZCOLL_ROOT_TAKES | ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_SCATTER] = { "scatter", ZCOLL_ROOT_GIVES | ZCOLL_IN_BLOCKS },
	[ZCOLL_OP_ALLTOALL] = { "alltoall",
				ZCOLL_IN_BLOCKS | ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_SCAN] = { "scan", ZCOLL_REDUCES | ZCOLL_PREFIX },
	[ZCOLL_OP_EXSCAN] = { "exscan",
			      ZCOLL_REDUCES | ZCOLL_PREFIX | ZCOLL_EXCLUSIVE },
	[ZCOLL_OP_ALLGATHERV] = { "allgatherv",
				  ZCOLL_UNEVEN | ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_GATHERV] = { "gatherv", ZCOLL_UNEVEN | ZCOLL_ROOT_TAKES |
						  ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_SCATTERV] = { "scatterv", ZCOLL_UNEVEN | ZCOLL_ROOT_GIVES |
						    ZCOLL_IN_BLOCKS },
	[ZCOLL_OP_ALLTOALLV] = { "alltoallv", ZCOLL_UNEVEN | ZCOLL_IN_BLOCKS |
						      ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_REDUCE_SCATTERV] = { "reduce_scatterv",
				       ZCOLL_UNEVEN | ZCOLL_REDUCES |
					       ZCOLL_IN_BLOCKS },
	[ZCOLL_OP_ALLREDUCE_COALESCED] = { "allreduce_coalesced",
					   ZCOLL_COALESCED | ZCOLL_REDUCES },
	[ZCOLL_OP_ALLGATHER_COALESCED] = { "allgather_coalesced",
					   ZCOLL_COALESCED | ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_REDUCE_SCATTER_COALESCED] = { "reduce_scatter_coalesced",
						ZCOLL_COALESCED |
							ZCOLL_REDUCES |
							ZCOLL_IN_BLOCKS },
	[ZCOLL_OP_SPLIT] = { "split", ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_WARM_UP] = { "warm_up", 0 },
	[ZCOLL_OP_SHUTDOWN] = { "shutdown", 0 },
	[ZCOLL_OP_PLAN] = { "plan", 0 },
};

/* What all ranks must agree on. Fields that an operation lacks are 0. */
struct zcoll_signature {
	uint64_t count;
	union {
		int32_t root;
		uint32_t digest; /* of the counts of a coalesced call's items */
	};
	uint8_t opcode;
	uint8_t type;
	uint8_t reduction;
	uint8_t algorithm;
};

/* The caller's options that apply to any operation. */
struct zcoll_op_options {
	uint64_t timeout_ns;
	const char *label;
	const struct zcoll_meta *meta;
	size_t nr_meta;
	size_t *taken;
};

struct zcoll_plan;

/**
 * struct zcoll_call
 * @signature: the arguments that all ranks must agree on; there is no other
 *             copy
 * @shape: that of the operation in zcoll_operations[]
 * @block: bytes in @signature.count elements
 * @in: empty on a rank that gives nothing
 * @out: empty on a rank that takes nothing
 * @in_bounds: if the input has uneven blocks, the offset of each, and then the
 *             end
 * @out_bounds: the same for the output
 * @overwrites: @out covers input that other ranks need
 * @lengths_checked: takers already know the givers' lengths, and @out has been
 *             cut to fit
 * @partial: @out takes a partial result (reduce/partial.h), for the nodes to go on
 *           with. Only for a reduce_scatter, even or not, that is not in place.
 * @reduce: the kernel, if the operation reduces; NULL for ZCOLL_USER
 * @scale: the factor for ZCOLL_PREMUL_SUM
 * @combine: the function for ZCOLL_USER
 * @plan: the user's plan, for ZCOLL_OP_PLAN
 * @options: the timeout in it applies to each wait separately
 */
struct zcoll_call {
	struct zcoll_signature signature;
	unsigned int shape;
	size_t block;
	struct zcoll_buf in;
	struct zcoll_buf out;
	const size_t *in_bounds;
	const size_t *out_bounds;
	bool overwrites;
	bool lengths_checked;
	bool partial;
	zcoll_reduce_fn reduce;
	union zcoll_scale scale;
	zcoll_combine_fn combine;
	void *combine_arg;
	struct zcoll_plan *plan;
	struct zcoll_op_options options;
};

/* How zcoll_join() reduces for @call, if its tree has @leaves inputs. */
static inline struct zcoll_arithmetic
zcoll_call_arithmetic(const struct zcoll_call *call,
		      const struct zcoll_kernels *kernels, unsigned int leaves)
{
	return (struct zcoll_arithmetic){
		.kernels = kernels,
		.stages = zcoll_stages_of(kernels),
		.type = call->signature.type,
		.reduction = call->signature.reduction,
		.leaves = leaves,
		.combine = call->combine,
		.combine_arg = call->combine_arg,
	};
}

/* Log2 of how much wider a partial result of @call is than its input. */
static inline unsigned int zcoll_widening(const struct zcoll_call *call)
{
	enum zcoll_type type = call->signature.type;

	if (!(call->shape & ZCOLL_REDUCES) || call->combine)
		return 0;
	return zcoll_type_shift(zcoll_partial_type(type)) -
	       zcoll_type_shift(type);
}

/* The same for its output. */
static inline unsigned int zcoll_out_widening(const struct zcoll_call *call)
{
	return unlikely(call->partial) ? zcoll_widening(call) : 0;
}

static inline bool zcoll_gives(const struct zcoll_call *call, int rank)
{
	return !(call->shape & ZCOLL_ROOT_GIVES) ||
	       rank == call->signature.root;
}

static inline bool zcoll_takes(const struct zcoll_call *call, int rank)
{
	if (call->shape & ZCOLL_EXCLUSIVE)
		return rank > 0;
	return !(call->shape & ZCOLL_ROOT_TAKES) ||
	       rank == call->signature.root;
}

/* The result of @taker is the reduction of this many inputs, from rank 0 on. */
static inline int zcoll_nr_inputs(const struct zcoll_call *call, int taker,
				  int size)
{
	if (!(call->shape & ZCOLL_PREFIX))
		return size;
	return taker + !(call->shape & ZCOLL_EXCLUSIVE);
}

/*
 * Where the block for @taker starts in our input. Unless the call is uneven,
 * the offset is the same in every giver's input.
 */
static inline size_t zcoll_in_offset(const struct zcoll_call *call, int taker)
{
	if (!(call->shape & ZCOLL_IN_BLOCKS))
		return 0;
	return call->in_bounds ? call->in_bounds[taker] : taker * call->block;
}

/* The bytes that we have for @taker; 0 if we give nothing. */
static inline size_t zcoll_in_length(const struct zcoll_call *call, int taker)
{
	if (!(call->shape & ZCOLL_IN_BLOCKS) || !call->in.len)
		return call->in.len;
	return zcoll_in_offset(call, taker + 1) - zcoll_in_offset(call, taker);
}

/* Where the block from @giver starts in our output. */
static inline size_t zcoll_out_offset(const struct zcoll_call *call, int giver)
{
	if (!(call->shape & ZCOLL_OUT_BLOCKS))
		return 0;
	return call->out_bounds ? call->out_bounds[giver] : giver * call->block;
}

/* The bytes that we expect of @giver; 0 if we take nothing. */
static inline size_t zcoll_out_length(const struct zcoll_call *call, int giver)
{
	if (!(call->shape & ZCOLL_OUT_BLOCKS) || !call->out.len)
		return call->out.len;
	return zcoll_out_offset(call, giver + 1) -
	       zcoll_out_offset(call, giver);
}

#endif /* ZCOLL_CORE_CALL_H */
