/* SPDX-License-Identifier: MIT */
/* Every collective in turn, on random arguments, across nodes and bit for bit. */
#ifndef SELFTESTS_HARNESS_COLL_MEDLEY_H
#define SELFTESTS_HARNESS_COLL_MEDLEY_H

#include "scene.h"

/**
 * struct medley - the same in all ranks
 * @seed: decides all that is random
 * @rounds: of every collective
 * @bytes: the most in a block
 * @halvings: each call halves that up to so many times
 * @paths: PATH_BIT()s of those that may carry data, with ACROSS_NODES
 */
struct medley {
	uint64_t seed;
	int rounds;
	size_t bytes;
	unsigned int halvings;
	unsigned int paths;
};

void medley_run(struct rank *r, const struct medley *medley);

#endif /* SELFTESTS_HARNESS_COLL_MEDLEY_H */
