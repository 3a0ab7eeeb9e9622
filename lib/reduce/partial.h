/* SPDX-License-Identifier: MIT */
/*
 * A reduction taken one node of its tree at a time. Following the tree of
 * struct zcoll_inputs gives the bits of the one-pass kernels.
 *
 * A partial result is an array, in element order, of f32 for the 8- and 16-bit
 * floats and of the type itself otherwise. It is scaled, but not yet divided or
 * rounded, and its NaN is canonical: the same bytes on every instruction set.
 */
#ifndef ZCOLL_REDUCE_PARTIAL_H
#define ZCOLL_REDUCE_PARTIAL_H

#include "reduce/reduce.h"

static inline enum zcoll_type zcoll_partial_type(enum zcoll_type type)
{
	return type >= ZCOLL_F16 ? ZCOLL_F32 : type;
}

/**
 * struct zcoll_stages - steps that the one-pass kernels do not offer separately
 * @widen: converts an 8- or 16-bit float to f32
 * @narrow: converts back, with rounding
 * @divide: divides a type that is its own partial type by @nr; @out may be @in
 *
 * They need the default floating-point mode.
 */
struct zcoll_stages {
	void (*widen)(enum zcoll_type type, void *out, const void *in,
		      size_t count);
	void (*narrow)(enum zcoll_type type, void *out, const void *in,
		       size_t count);
	void (*divide)(enum zcoll_type type, void *out, const void *in,
		       size_t count, unsigned int nr);
};

#pragma GCC visibility push(hidden)
extern const struct zcoll_stages zcoll_stages_scalar;
extern const struct zcoll_stages zcoll_stages_avx2;
extern const struct zcoll_stages zcoll_stages_avx512;
extern const struct zcoll_stages zcoll_stages_neon;
#pragma GCC visibility pop

/* Returns the stages of the same instruction set as @kernels. */
const struct zcoll_stages *zcoll_stages_of(const struct zcoll_kernels *kernels);

/* zcoll_join() covers a subtree of at most 2 to this power leaves. */
#define ZCOLL_MAX_HEIGHT 10

/*
 * A @reduction that suits @type, over a tree of @leaves inputs. If @combine is
 * set, that function does the work, and partial results have @type too.
 */
struct zcoll_arithmetic {
	const struct zcoll_kernels *kernels;
	const struct zcoll_stages *stages;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	unsigned int leaves;
	zcoll_combine_fn combine;
	void *combine_arg;
};

/**
 * struct zcoll_term - an operand of zcoll_join()
 * @partial: @data is a partial result, and not a rank's raw input
 * @scale: a raw input's factor for ZCOLL_PREMUL_SUM
 * @height: log2 of the leaves that it stands for, rounded up. Terms that all have
 *          0 combine in the order of a one-pass kernel.
 */
struct zcoll_term {
	const void *data;
	bool partial;
	union zcoll_scale scale;
	unsigned int height;
};

/* Log2 of the size of an element in a raw input, or in a @partial result. */
unsigned int zcoll_term_shift(const struct zcoll_arithmetic *arithmetic,
			      bool partial);

/*
 * Combines @nr terms, which in that order make up one subtree, into a partial
 * result or the @final one. @out overlaps no term, or is one whose elements are
 * at least as wide.
 */
void zcoll_join(const struct zcoll_arithmetic *arithmetic, void *out,
		bool final, const struct zcoll_term *terms, unsigned int nr,
		size_t count);

#endif /* ZCOLL_REDUCE_PARTIAL_H */
