/* SPDX-License-Identifier: MIT */
/* The stages of a proof. Each gives an error, and a message, for a flaw. */
#ifndef ZCOLL_PLAN_VERIFY_PROOF_H
#define ZCOLL_PLAN_VERIFY_PROOF_H

#include "plan/problem.h"

/* The input and the output are one buffer, and start at these elements of it. */
struct zcoll_overlay {
	size_t in;
	size_t out;
};

/*
 * Checks that a valid plan has no race with its buffers overlaid like this, and
 * reads no input that it has overwritten. It then gives the same result as out
 * of place.
 */
int zcoll_steps_check_overlay(const struct zcoll_steps *plan,
			      const struct zcoll_overlay *overlay);

/*
 * For valid plans, sets @partners[rank][step] of a transfer to the peer's step.
 */
int zcoll_steps_pair(const struct zcoll_steps *plans, int nr_ranks,
		     uint32_t *const *partners);

enum zcoll_form {
	ZCOLL_UNSET,
	ZCOLL_RAW,
	ZCOLL_PARTIAL,
	ZCOLL_FINAL
};

#define ZCOLL_COLUMN_BITS 30

/**
 * struct zcoll_symbol - an element of a symbolic run
 * @shape: fingerprints the expression, of ranks' inputs, that it stands for
 * @ranks: fingerprints those ranks, in any order
 * @column: which element of their inputs
 */
struct zcoll_symbol {
	uint64_t shape;
	uint64_t ranks;
	uint32_t column : ZCOLL_COLUMN_BITS;
	uint32_t form : 2;
} __attribute__((packed, aligned(4)));

static inline struct zcoll_symbol input_symbol(int rank, size_t column)
{
	uint64_t hash = hash_mix(0, rank + 1);

	return (struct zcoll_symbol){ hash, hash, column, ZCOLL_RAW };
}

static inline struct zcoll_symbol join_symbols(struct zcoll_symbol left,
					       struct zcoll_symbol right)
{
	left.shape = hash_mix(hash_mix(left.shape, 1), right.shape);
	left.ranks += right.ranks;
	return left;
}

/* Compares @rank's output with the definition of the operation. */
int zcoll_verify_output(const struct zcoll_problem *problems, int rank,
			enum zcoll_order order, unsigned int divisor,
			const struct zcoll_symbol *out);

#endif /* ZCOLL_PLAN_VERIFY_PROOF_H */
