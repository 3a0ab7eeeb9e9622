// SPDX-License-Identifier: MIT
/* Nodes of more than 16 ranks, whose rounds go by a tree of eight to a leader. */
#include <signal.h>

#include "../harness/coll/reference.h"
#include "../harness/selftest.h"
#include "../harness/coll/trial.h"

#define SECONDS 120
/* Two leaders below rank 0, and the second has a rank below it. */
#define RANKS 18

static uint64_t seed;

static void small_calls(struct rank *r)
{
	static const size_t sizes[] = { 8, 32, 200, SMALL_BYTES };
	uint64_t random = seed + r->size;

	for (int i = 0; i < NR_TYPES * NR_REDUCTIONS; i++) {
		struct trial trial = { .paths = PATH_BIT(ZCOLL_PATH_SHM) };
		struct call *call = &trial.call;

		call->type = i % NR_TYPES;
		call->reduction = i / NR_TYPES;
		if (!ref_suits(call->type, call->reduction))
			continue;
		for (int turn = 0; turn < 2; turn++) {
			size_t bytes =
				sizes[random_below(&random, ARRAY_SIZE(sizes))];

			call->op = turn ? random_below(&random, NR_DATA_OPS) :
					  OP_ALLREDUCE;
			call->count =
				bytes / ref_size(call->type) /
				(op_shapes[call->op].wide_in ? r->size : 1);
			call->root = random_below(&random, r->size);
			trial.placing = random_below(&random, ANY_PLACING + 1);
			trial.seed = random_below(&random, UINT64_MAX);
			trial_run(r->comm, &trial);
		}
	}
}

/* A leader alone, a short group, and a second level with one leader and with two. */
TEST(folded_results_have_the_bits_of_the_reference)
{
	static const int sizes[] = { 17, 29, 65, 75 };

	seed = test_seed();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct job job = { .size = sizes[i],
				   .body = small_calls,
				   .seconds = SECONDS };

		ASSERT_EQ(0, job_run(&job));
		job_release(&job);
	}
}

/* The root, a rank below it, a leader, and a rank below that. */
static const int places[] = { 0, 3, 16, 17 };

static int run_places(struct job job, bool kills)
{
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		job.size = RANKS;
		job.arg = &places[i];
		job.killed = kills ? RANK_BIT(places[i]) : 0;
		if (job_run(&job))
			return -1;
	}
	job_release(&job);
	return 0;
}

static int place_of(const struct rank *r)
{
	return *(const int *)r->arg;
}

static int sum(struct rank *r, size_t count, const struct zcoll_opts *opts)
{
	float data[2] = {};

	return zcoll_allreduce(r->comm, data, data, count, ZCOLL_F32, ZCOLL_SUM,
			       opts);
}

static void check_names(const char *before, int rank, const char *after)
{
	char text[64];

	snprintf(text, sizeof(text), "%srank %d%s", before, rank, after);
	CHECK_MESSAGE(text);
}

static void one_disagrees(struct rank *r)
{
	CHECK_EQ(sum(r, 1 + (r->rank == place_of(r)), NULL), -EPROTO);
	check_names("", place_of(r), " has 2");
}

TEST(any_rank_that_disagrees_is_named)
{
	ASSERT_EQ(0, run_places((struct job){ .body = one_disagrees }, false));
}

static void one_is_late(struct rank *r)
{
	job_barrier(r);
	if (r->rank == place_of(r))
		job_barrier(r);
	/* A long enough deadline for the others to have come. */
	CHECK_EQ(sum(r, 1, ZCOLL_OPTS(.timeout_ms = 500ULL * test_slowdown())),
		 -ETIMEDOUT);
	check_names("waiting for ", place_of(r), ":");
	if (r->rank != place_of(r))
		job_barrier(r);
}

TEST(a_late_rank_is_named_and_fails_too)
{
	ASSERT_EQ(0, run_places((struct job){ .body = one_is_late }, false));
}

static void one_dies(struct rank *r)
{
	CHECK_OK(sum(r, 1, NULL));
	job_barrier(r);
	if (r->rank == place_of(r))
		raise(SIGKILL);
	CHECK_EQ(sum(r, 1, NULL), -ECONNRESET);
	check_names("", place_of(r), " (pid");
}

TEST(a_dead_rank_is_named)
{
	ASSERT_EQ(0, run_places((struct job){ .body = one_dies }, true));
}

/* Without a bell each level would take a probe's 100 ms to hear of the last rank. */
static void one_dawdles(struct rank *r)
{
	int64_t start = now_ms();

	for (int i = 0; i < 40; i++) {
		if (r->rank == place_of(r))
			sleep_ms(3);
		CHECK_OK(sum(r, 1, NULL));
	}
	CHECK_WITHIN(start, 3000);
}

TEST(sleepers_are_woken_up_and_down_the_tree)
{
	ASSERT_EQ(0, run_places((struct job){ .body = one_dawdles }, false));
}

TEST_HARNESS_MAIN
