/* SPDX-License-Identifier: MIT */
/* Predefined datatypes and operations, by handle, with no call to the host. */
#ifndef ZCOLL_MPI_TYPES_H
#define ZCOLL_MPI_TYPES_H

#include <zcoll/zcoll.h>

#include "mpi/host.h"

#define PREDEFINED_BITS 8

enum kind {
	KIND_NONE,
	KIND_OPAQUE,
	KIND_BYTE,
	KIND_SIGNED,
	KIND_UNSIGNED,
	KIND_INTEGER, /* signed, and MPI gives it no logical operations */
	KIND_BOOLEAN,
	KIND_HALF,
	KIND_BFLOAT, /* if its name says so */
	KIND_REAL,
	KIND_COMPLEX,
	KIND_LONG_DOUBLE,
	KIND_LONG_COMPLEX,
	KIND_PAIR,
	KIND_LONG_PAIR,
};

/**
 * struct predefined - a datatype or an operation; all zeroes if it is neither
 * @handle: the host's
 * @ops: bits of the operations that zcoll does on this datatype as it is
 * @truth_ops: and of those that need each element turned into 0 or 1 first
 * @host_ops: and of those that only the host can do
 * @op: an operation's bit
 * @reduction: and its enum zcoll_reduction
 * @kind: of a datatype
 * @extent: the distance between its elements
 * @span: the bytes of an element, up to the end of its data
 * @size: @extent, or 0 if it has gaps
 * @type: the enum zcoll_type of its parts
 * @parts: 2 if it is complex, else 1
 *
 * A host may lack a datatype, and asking about it would be an error. So @extent,
 * @size and @ops are 0 until a program uses it; each is stored, with release, after
 * the fields that it guards.
 */
struct predefined {
	handle handle;
	uint16_t ops, truth_ops, host_ops, op;
	uint8_t reduction, kind, extent, span, size, type, parts;
};

extern HIDDEN struct predefined predefined[1 << PREDEFINED_BITS];

static inline size_t handle_hash(handle key, unsigned int bits)
{
	return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

static inline struct predefined *predefined_find(handle key)
{
	size_t slot = handle_hash(key, PREDEFINED_BITS);

	while (unlikely(predefined[slot].handle != key) &&
	       predefined[slot].handle)
		slot = (slot + 1) % ARRAY_SIZE(predefined);
	return &predefined[slot];
}

void types_bind(void);

/* Completes @type, if it is a datatype and that has not been done. */
void predefined_learn(struct predefined *type);

#endif /* ZCOLL_MPI_TYPES_H */
