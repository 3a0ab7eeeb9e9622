// SPDX-License-Identifier: MIT
/*
 * Small and large calls on nodes of odd sizes give the bits of the serial
 * reference; TEST_SEED repeats a run.
 */
#include "../../harness/coll/medley.h"
#include "../../harness/net/cluster.h"
#include "../../harness/selftest.h"

#define ALL_PATHS (ACROSS_NODES | ANY_PATH)

static uint64_t seed;

/* The types whose partial results are wider, and one of each other kind. */
static const enum zcoll_type types[] = { ZCOLL_F8_E4M3, ZCOLL_BF16, ZCOLL_F16,
					 ZCOLL_F32,	ZCOLL_F64,  ZCOLL_I16 };
static const enum zcoll_reduction reductions[] = { ZCOLL_SUM, ZCOLL_AVG,
						   ZCOLL_PREMUL_SUM };

/* Runs @op on an input, or for an allgather an output, of about @bytes. */
static void try(struct rank *r, uint64_t *random, enum op op,
		enum zcoll_type type, size_t bytes)
{
	const struct op_shape *shape = &op_shapes[op];
	struct trial trial = {
		.call = { .op = op, .type = type },
		.seed = random_below(random, UINT64_MAX),
		.placing = ANY_PLACING,
		.any_kind = true,
		.paths = ALL_PATHS,
	};

	if (shape->wide_in || shape->wide_out)
		bytes /= r->size;
	trial.call.count = bytes / ref_size(type) ?: 1;
	trial.call.root = (int)random_below(random, r->size);
	do
		trial.call.reduction =
			reductions[random_below(random, ARRAY_SIZE(reductions))];
	while (!ref_suits(type, trial.call.reduction));
	trial_run(r->comm, &trial);
}

/* In a slot's head, in a slot, in a stage, just too long for that, and in chunks. */
static void run_sizes(struct rank *r)
{
	const size_t limit = 64 * KIB / r->size;
	const size_t sizes[] = { 24, 2 * KIB, limit,
				 limit + 8 * (size_t)r->size, 70 * KIB };
	uint64_t random = seed;

	for (enum op op = 0; op <= OP_ALLGATHER; op++) {
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
			for (size_t t = 0; t < ARRAY_SIZE(types); t++)
				if (!t || (op_shapes[op].reduces &&
					   (r->size < 9 ||
					    !random_below(&random, 3))))
					try(r, &random, op, types[t], sizes[i]);
		try(r, &random, op, types[random_below(&random, 4)],
		    (r->size > 12 ? 1 : 5) * MIB + random_below(&random, KIB));
	}
}

static void run_all(struct rank *r)
{
	const struct medley medley = { .seed = seed,
				       .rounds = r->size < 9 ? 2 : 1,
				       .bytes = r->size > 5 ? 8 * KIB : MIB,
				       .halvings = 10,
				       .paths = ALL_PATHS };

	run_sizes(r);
	medley_run(r, &medley);
}

static void describe_two_sockets(struct rank *r)
{
	CHECK_OK(setenv("HWLOC_SYNTHETIC", "package:2 core:3 pu:1", 1));
}

#define TEST_LAYOUT(name, layout, ...)                                        \
	TEST(name)                                                            \
	{                                                                     \
		CLUSTER();                                                    \
		seed = test_seed();                                           \
		RUN_ON(layout, .body = run_all, .seconds = 120, __VA_ARGS__); \
	}

TEST_LAYOUT(three_nodes_of_three, "000111222", .paths = NULL)
TEST_LAYOUT(five_uneven_nodes, "01112334", .paths = NULL)
TEST_LAYOUT(interleaved_uneven_nodes, "01010", .paths = "shm,tcp")
TEST_LAYOUT(nodes_of_two_sockets, "00000011111",
	    .before_init = describe_two_sockets)
TEST_LAYOUT(a_node_in_tree_mode, "0111111111111111111", .paths = NULL)

/* Local phases are rooted calls too, and must still wait. */
static void run_early(struct rank *r)
{
	struct zcoll_comm *comm;

	CHECK_OK(zcoll_dup(r->comm, &comm,
			   ZCOLL_INIT_OPTS(.flags = ZCOLL_RETURN_EARLY)));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = comm;
	run_sizes(r);
}

TEST(returning_early_changes_nothing)
{
	CLUSTER();
	seed = test_seed();
	RUN_ON("00011", .body = run_early, .seconds = 120);
}

TEST_HARNESS_MAIN
