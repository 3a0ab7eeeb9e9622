/* SPDX-License-Identifier: MIT */
/* The reduction kernels. Every instruction set gives the same bits. */
#ifndef ZCOLL_REDUCE_REDUCE_H
#define ZCOLL_REDUCE_REDUCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <zcoll/zcoll.h>

#define ZCOLL_NR_TYPES (ZCOLL_F8_E5M2 + 1)
#define ZCOLL_NR_REDUCTIONS (ZCOLL_XOR + 1)

/* A factor of ZCOLL_PREMUL_SUM: zcoll_scale_size() bytes at its start. */
union zcoll_scale {
	uint64_t bits;
	double f64;
	float f32;
};

/**
 * struct zcoll_inputs - what a kernel combines
 * @data: @nr arrays, in rank order, aligned to an element
 * @scales: a factor for each; read for ZCOLL_PREMUL_SUM only
 * @nr: 1 or more; also the divisor of ZCOLL_AVG
 * @stream: write a result of 2 KiB or more past the cache, and fence it
 * @cached: for two inputs, a bit for one that is in our cache, and needs no prefetch
 * @continues: the last call has prefetched the start of the other
 * @more: the bytes of the other that follow, which are prefetched for the next call
 *
 * The order of combination is a tree: the first 2^k inputs, for the largest
 * 2^k below @nr, on the left and the rest on the right, recursively. So seven
 * inputs give ((0 1) (2 3)) ((4 5) 6).
 */
struct zcoll_inputs {
	const void *const *data;
	const union zcoll_scale *scales;
	unsigned int nr;
	bool stream;
	unsigned char cached;
	bool continues;
	size_t more;
};

/*
 * @out is one of the inputs or overlaps none. The result does not depend on the
 * thread's floating-point mode, which is the same afterwards.
 */
typedef void (*zcoll_reduce_fn)(void *out, const struct zcoll_inputs *in,
				size_t count);

/* Copies between ranges that do not overlap. */
typedef void (*zcoll_stream_fn)(void *out, const void *in, size_t bytes);

/**
 * struct zcoll_kernels - one instruction set's kernels
 * @reduce: NULL where the reduction does not suit the type
 * @stream: writes past the cache, and fences
 * @fetch: prefetches far ahead, for a source in a distant cache
 */
struct zcoll_kernels {
	const char *name;
	zcoll_reduce_fn reduce[ZCOLL_NR_TYPES][ZCOLL_NR_REDUCTIONS];
	zcoll_stream_fn stream;
	zcoll_stream_fn fetch;
};

/* The set of that name, or the best for NULL. NULL if this CPU cannot run it. */
const struct zcoll_kernels *zcoll_kernels_find(const char *name);

/* Log2 of the size of a valid type. */
static inline unsigned int zcoll_type_shift(enum zcoll_type type)
{
	static const unsigned char shifts[ZCOLL_NR_TYPES] = {
		[ZCOLL_I16] = 1,  [ZCOLL_U16] = 1, [ZCOLL_F16] = 1,
		[ZCOLL_BF16] = 1, [ZCOLL_I32] = 2, [ZCOLL_U32] = 2,
		[ZCOLL_F32] = 2,  [ZCOLL_I64] = 3, [ZCOLL_U64] = 3,
		[ZCOLL_F64] = 3,
	};

	return shifts[type];
}

static inline size_t zcoll_scale_size(enum zcoll_type type)
{
	return type >= ZCOLL_F16 ? sizeof(float) :
				   (size_t)1 << zcoll_type_shift(type);
}

#endif /* ZCOLL_REDUCE_REDUCE_H */
