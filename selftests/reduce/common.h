/* SPDX-License-Identifier: MIT */
/* What the arithmetic's tests share. */
#ifndef SELFTESTS_REDUCE_COMMON_H
#define SELFTESTS_REDUCE_COMMON_H

#include "reduce/reduce.h"

#define MAX_INPUTS 1024

#define for_each_type(type) \
	for (enum zcoll_type type = 0; (type) < ZCOLL_NR_TYPES; (type)++)

/* The reductions that suit @type. */
#define for_each_reduction(op, type)                                       \
	for (enum zcoll_reduction op = 0;                                  \
	     (op) <= ((type) >= ZCOLL_F64 ? ZCOLL_PREMUL_SUM : ZCOLL_XOR); \
	     (op)++)

/* A floating type's layout, and the results that the manual promises. */
struct layout {
	int exponent_bits;
	int fraction_bits;
	uint64_t one;
	uint64_t largest;
	uint64_t nan;
};

extern const struct layout layouts[ZCOLL_NR_TYPES];

static inline size_t size_of(enum zcoll_type type)
{
	return (size_t)1 << zcoll_type_shift(type);
}

static inline uint64_t sign_of(enum zcoll_type type)
{
	return 1ULL << (8 * size_of(type) - 1);
}

uint64_t get_element(enum zcoll_type type, const void *array, size_t i);
void set_element(enum zcoll_type type, void *array, size_t i, uint64_t bits);

/* The same sequence in every test. */
uint64_t random_bits(void);

#endif /* SELFTESTS_REDUCE_COMMON_H */
