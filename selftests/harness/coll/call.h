/* SPDX-License-Identifier: MIT */
/* A collective call as data, so that tests can loop over operations. */
#ifndef SELFTESTS_HARNESS_COLL_CALL_H
#define SELFTESTS_HARNESS_COLL_CALL_H

#include <stdbool.h>

#include <zcoll/zcoll.h>

enum op {
	OP_ALLREDUCE,
	OP_REDUCE,
	OP_REDUCE_SCATTER,
	OP_BROADCAST,
	OP_ALLGATHER,
	OP_GATHER,
	OP_SCATTER,
	OP_ALLTOALL,
	OP_BARRIER,
};

/* The operations that move data come first. */
#define NR_DATA_OPS OP_BARRIER
#define NR_OPS (OP_BARRIER + 1)

/**
 * struct op_shape - the buffers of an operation
 * @name: as the library's messages spell it
 * @reduces: it takes a reduction
 * @wide_in: the input holds a block for each rank
 * @wide_out: the output does
 * @root_in: only the root has an input
 * @root_out: only the root has an output
 */
struct op_shape {
	const char *name;
	bool reduces;
	bool wide_in, wide_out;
	bool root_in, root_out;
};

extern const struct op_shape op_shapes[NR_OPS];

struct call {
	enum op op;
	size_t count;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	int root;
};

int call_run(struct zcoll_comm *comm, const struct call *call, const void *in,
	     void *out, const struct zcoll_opts *opts);

#endif /* SELFTESTS_HARNESS_COLL_CALL_H */
