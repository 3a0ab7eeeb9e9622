/* SPDX-License-Identifier: MIT */
/* Which kernels exist, and the tables that each instruction set fills. */
#ifndef ZCOLL_REDUCE_TABLE_H
#define ZCOLL_REDUCE_TABLE_H

#include "reduce/reduce.h"

#pragma GCC visibility push(hidden)
extern const struct zcoll_kernels zcoll_kernels_scalar;
extern const struct zcoll_kernels zcoll_kernels_avx2;
extern const struct zcoll_kernels zcoll_kernels_avx512;
extern const struct zcoll_kernels zcoll_kernels_neon;
#pragma GCC visibility pop

#define IS_FLOAT(type) ((type) >= ZCOLL_F64)
#define IS_SIGNED(type)                                                      \
	((type) == ZCOLL_I8 || (type) == ZCOLL_I16 || (type) == ZCOLL_I32 || \
	 (type) == ZCOLL_I64)

/* clang-format off */
#define SIGN_AWARE(X, type) X(type, MIN) X(type, MAX) X(type, AVG)
#define ARITHMETIC(X, type) X(type, SUM) X(type, PROD) X(type, PREMUL_SUM)
#define BITWISE(X, type) X(type, AND) X(type, OR) X(type, XOR)

#define INTEGER_KERNELS(X, bits)					\
	SIGN_AWARE(X, I##bits) SIGN_AWARE(X, U##bits)			\
	ARITHMETIC(X, U##bits) BITWISE(X, U##bits)
#define FLOAT_KERNELS(X, type) SIGN_AWARE(X, type) ARITHMETIC(X, type)

/* X(type, reduction) for each distinct kernel. */
#define FOR_EACH_KERNEL(X)						\
	INTEGER_KERNELS(X, 8) INTEGER_KERNELS(X, 16)			\
	INTEGER_KERNELS(X, 32) INTEGER_KERNELS(X, 64)			\
	FLOAT_KERNELS(X, F64) FLOAT_KERNELS(X, F32)			\
	FLOAT_KERNELS(X, F16) FLOAT_KERNELS(X, BF16)			\
	FLOAT_KERNELS(X, F8_E4M3) FLOAT_KERNELS(X, F8_E5M2)

#define OWN_ENTRY(type, op) [ZCOLL_##type][ZCOLL_##op] = reduce_##type##_##op,
#define SHARED_ENTRY(bits, op) [ZCOLL_I##bits][ZCOLL_##op] = reduce_U##bits##_##op,
#define SHARED_ENTRIES(bits)						\
	ARITHMETIC(SHARED_ENTRY, bits) BITWISE(SHARED_ENTRY, bits)

/*
 * The table of a file's reduce_TYPE_REDUCTION() functions. Where the sign
 * makes no difference, a signed type uses the unsigned type's kernel.
 */
#define KERNEL_TABLE {							\
	FOR_EACH_KERNEL(OWN_ENTRY)					\
	SHARED_ENTRIES(8) SHARED_ENTRIES(16)				\
	SHARED_ENTRIES(32) SHARED_ENTRIES(64)				\
}
/* clang-format on */

#endif /* ZCOLL_REDUCE_TABLE_H */
