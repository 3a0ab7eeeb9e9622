/* SPDX-License-Identifier: MIT */
/* One collective on random data, compared with the reference bit for bit. */
#ifndef SELFTESTS_HARNESS_COLL_TRIAL_H
#define SELFTESTS_HARNESS_COLL_TRIAL_H

#include "../buffer.h"
#include "call.h"

/* A rank's input of up to this many bytes always goes by shm. */
#define SMALL_BYTES (2 * KIB)

#define PATH_BIT(path) (1u << (path))
#define ANY_PATH (~ACROSS_NODES)
/* With this, bytes are relayed, so only their paths are checked and not their sum. */
#define ACROSS_NODES (PATH_BIT(ZCOLL_PATH_TCP) | PATH_BIT(ZCOLL_PATH_OFI))

enum placing {
	APART,
	SAME_POINTER,
	OWN_BLOCK, /* the smaller buffer is the rank's block of the larger */
	ANY_PLACING, /* each rank picks one of those */
};

/**
 * struct trial - all ranks give the same one, but for @odd_fp_mode
 * @call: what to run
 * @seed: decides the data, each rank's alignment and each rank's picks
 * @placing: how input and output lie
 * @kind: the memory of both
 * @any_kind: each rank picks a kind for each buffer instead
 * @paths: PATH_BIT()s of the paths that may carry a message that is not small
 * @odd_fp_mode: make the call with FP_MODE_ODD in force
 */
struct trial {
	struct call call;
	uint64_t seed;
	enum placing placing;
	enum mem_kind kind;
	bool any_kind;
	unsigned int paths;
	bool odd_fp_mode;
};

/*
 * Checks the output, that the input and canaries are intact, and which paths
 * carried how many bytes.
 */
void trial_run(struct zcoll_comm *comm, const struct trial *trial);

/* TEST_SEED, or else a new seed. Prints it. */
uint64_t test_seed(void);

/* The next number below @bound from the generator @state. */
static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
	*state = mix64(*state);
	return *state % bound;
}

#endif /* SELFTESTS_HARNESS_COLL_TRIAL_H */
