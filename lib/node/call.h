/* SPDX-License-Identifier: MIT */
/* One collective call, with its arguments checked and in-place forms resolved. */
#ifndef ZCOLL_NODE_CALL_H
#define ZCOLL_NODE_CALL_H

#include "mem/buf.h"
#include "reduce/reduce.h"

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
	[ZCOLL_OP_SPLIT] = { "split", ZCOLL_OUT_BLOCKS },
	[ZCOLL_OP_WARM_UP] = { "warm_up", 0 },
	[ZCOLL_OP_SHUTDOWN] = { "shutdown", 0 },
	[ZCOLL_OP_PLAN] = { "plan", 0 },
};

/* What all ranks must agree on. Fields that an operation lacks are 0. */
struct zcoll_signature {
	uint64_t count;
	int32_t root;
	uint8_t opcode;
	uint8_t type;
	uint8_t reduction;
	uint8_t algorithm;
};

/* What the caller says about any operation, beyond its data. */
struct zcoll_terms {
	uint64_t timeout_ns;
	const char *label;
	const struct zcoll_meta *meta;
	size_t nr_meta;
};

struct zcoll_plan;

/**
 * struct zcoll_call
 * @signature: also the only copy of those arguments
 * @shape: of the operation
 * @block: bytes in @signature.count elements
 * @in: empty on a rank that gives nothing
 * @out: empty on a rank that takes nothing
 * @in_bounds: if the input has uneven blocks, where each starts, and the end
 * @out_bounds: likewise
 * @final: unless empty, where the output is copied once the call has succeeded
 * @overwrites: @out covers input that other ranks need
 * @reduce: the kernel, if the operation reduces
 * @scale: for ZCOLL_PREMUL_SUM
 * @combine: for ZCOLL_USER
 * @combine_arg: for it
 * @plan: for ZCOLL_OP_PLAN
 * @terms: the timeout is for each wait
 */
struct zcoll_call {
	struct zcoll_signature signature;
	unsigned int shape;
	size_t block;
	struct zcoll_buf in;
	struct zcoll_buf out;
	const size_t *in_bounds;
	const size_t *out_bounds;
	struct zcoll_buf final;
	bool overwrites;
	zcoll_reduce_fn reduce;
	union zcoll_scale scale;
	zcoll_combine_fn combine;
	void *combine_arg;
	struct zcoll_plan *plan;
	struct zcoll_terms terms;
};

static inline bool zcoll_gives(const struct zcoll_call *call, int rank)
{
	return !(call->shape & ZCOLL_ROOT_GIVES) ||
	       rank == call->signature.root;
}

static inline bool zcoll_takes(const struct zcoll_call *call, int rank)
{
	return !(call->shape & ZCOLL_ROOT_TAKES) ||
	       rank == call->signature.root;
}

/* Where the block for @taker starts in a giver's input. */
static inline size_t zcoll_in_offset(const struct zcoll_call *call, int taker)
{
	return call->shape & ZCOLL_IN_BLOCKS ? taker * call->block : 0;
}

/* Where the block from @giver starts in a taker's output. */
static inline size_t zcoll_out_offset(const struct zcoll_call *call, int giver)
{
	return call->shape & ZCOLL_OUT_BLOCKS ? giver * call->block : 0;
}

#endif /* ZCOLL_NODE_CALL_H */
