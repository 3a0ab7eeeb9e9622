/* SPDX-License-Identifier: MIT */
/* What the stress tests share: seeded dice, their lengths, and a last check. */
#ifndef SELFTESTS_KMOD_STRESS_STRESS_H
#define SELFTESTS_KMOD_STRESS_STRESS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Their length is the caller's choice, so the runner's limit is the only one. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 86400

/* Seeds this thread with TEST_SEED, or else anew. Prints the seed. */
void dice_start(void);
void dice_seed(uint64_t seed);
uint64_t dice_next(void);

static inline uint64_t below(uint64_t bound)
{
	return dice_next() % bound;
}

static inline bool one_in(uint64_t n)
{
	return !below(n);
}

#define any_of(array) ((array)[below(sizeof(array) / sizeof(*(array)))])

/* The number in the environment variable @name, or @usual. */
long amount(const char *name, long usual);

/* Whether every task of the machine is out of uninterruptible sleep, or soon will be. */
bool nobody_stuck(void);

#endif /* SELFTESTS_KMOD_STRESS_STRESS_H */
