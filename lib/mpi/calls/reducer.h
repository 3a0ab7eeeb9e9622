/* SPDX-License-Identifier: MIT */
/* The arithmetic of a reduction: one of zcoll's kernels, or the host's own. */
#ifndef ZCOLL_MPI_CALLS_REDUCER_H
#define ZCOLL_MPI_CALLS_REDUCER_H

#include "mpi/call.h"
#include "mpi/calls/data.h"

/**
 * struct reducer - an operation on a datatype
 * @native: zcoll has a kernel for it, of @type and @reduction, on @parts an element
 * @to_boolean: with that, each input must first become 0 or 1
 * @commutes: operands may be taken in any order
 * @packed: elements travel packed, and the host's operation needs them unpacked
 * @kind: of the datatype
 * @unit: the bytes of an element as it travels
 * @tail: bytes at the end of the last one that the caller's buffer may lack
 * @op: the host's
 * @layout: of the datatype
 */
struct reducer {
	bool native;
	bool to_boolean;
	bool commutes;
	bool packed;
	enum kind kind;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	size_t parts;
	size_t unit;
	size_t tail;
	handle op;
	struct layout layout;
};

/* Returns TAKEN, or why the host must do the call. */
enum decision reducer_find(struct reducer *reducer, enum call call, handle type,
			   handle op);

static inline bool reducer_is_half(const struct reducer *reducer)
{
	return reducer->native &&
	       (reducer->type == ZCOLL_F16 || reducer->type == ZCOLL_BF16);
}

/* Whether the order of the operands can change the bits of a result. */
bool reducer_rounds(const struct reducer *reducer);

/* These return 0, -ENOMEM, or the host's error code. */

/* Combines @count elements into @right. @left stands for the earlier ranks. */
int reducer_apply(const struct reducer *reducer, const void *left, void *right,
		  size_t count, handle comm);

/*
 * Combines @nr operands of @count elements by zcoll's tree, into @out. They are @stride
 * bytes apart, and are overwritten.
 */
int reducer_fold(const struct reducer *reducer, char *operands, size_t stride,
		 int nr, void *out, size_t count, handle comm);

#endif /* ZCOLL_MPI_CALLS_REDUCER_H */
