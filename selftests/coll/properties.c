// SPDX-License-Identifier: MIT
/*
 * Seeded comparisons of every collective with the reference; TEST_SEED repeats
 * a run. With ON_MODULE they use path pin and, as guests are emulated, run a
 * random share of the cases.
 */
#include "../harness/each_path.h"
#include "../harness/coll/reference.h"
#include "../harness/coll/trial.h"

#ifdef ON_MODULE
#define ONE_CASE_IN 16
#define MOST_RANKS 4
#else
#define ONE_CASE_IN 1
#define MOST_RANKS 8
#endif

#define SECONDS 120

static uint64_t seed;

/* The cases of one job. Every rank draws the same numbers from @random. */
struct cases {
	struct rank *r;
	uint64_t random;
	struct trial base;
};

static struct cases cases_for(struct rank *r)
{
	const char *path = r->job->paths;

	return (struct cases){
		.r = r,
		.random = seed + r->size,
		.base.kind = mem_for_path(path),
		.base.paths = path ? PATH_BIT(path_by_name(path)) : ANY_PATH,
	};
}

static uint64_t draw(struct cases *c, uint64_t bound)
{
	return random_below(&c->random, bound);
}

/* From 1 to 2^@bits, with each power of two as likely as another. */
static size_t draw_bytes(struct cases *c, int bits)
{
	return 1 + draw(c, (size_t)2 << draw(c, bits));
}

static struct trial draw_trial(struct cases *c, enum op op)
{
	struct trial trial = c->base;
	struct call *call = &trial.call;

	call->op = op;
	call->type = draw(c, NR_TYPES);
	do
		call->reduction = draw(c, NR_REDUCTIONS);
	while (!ref_suits(call->type, call->reduction));
	call->root = draw(c, c->r->size);
	trial.placing = draw(c, ANY_PLACING + 1);
	trial.seed = draw(c, UINT64_MAX);
	return trial;
}

/* The largest count for which a rank's whole input is at most @bytes. */
static size_t count_for(struct cases *c, const struct trial *trial,
			size_t bytes)
{
	bool wide = op_shapes[trial->call.op].wide_in;

	return bytes / ref_size(trial->call.type) / (wide ? c->r->size : 1);
}

static void run_count(struct cases *c, struct trial *trial, size_t count)
{
	trial->call.count = count;
	trial->seed = draw(c, UINT64_MAX);
	trial_run(c->r->comm, trial);
}

static void maybe_run_count(struct cases *c, struct trial *trial, size_t count)
{
	if (!draw(c, ONE_CASE_IN))
		run_count(c, trial, count);
}

static void every_kind_of_element(struct cases *c, enum op op)
{
	int reductions = op_shapes[op].reduces ? NR_REDUCTIONS : 1;

	for (int i = 0; i < NR_TYPES * reductions; i++) {
		struct trial trial = draw_trial(c, op);
		size_t small, more;

		trial.call.type = i % NR_TYPES;
		trial.call.reduction = i / NR_TYPES;
		if (!ref_suits(trial.call.type, trial.call.reduction))
			continue;
		small = count_for(c, &trial, SMALL_BYTES);
		more = count_for(c, &trial, draw_bytes(c, 16));
		maybe_run_count(c, &trial, 1 + draw(c, small));
		maybe_run_count(c, &trial, small + 1 + more);
	}
}

static void every_combination(struct rank *r)
{
	struct cases c = cases_for(r);

	for (int op = 0; op < NR_DATA_OPS; op++)
		every_kind_of_element(&c, op);
}

static void around_thresholds(struct rank *r)
{
	static const size_t thresholds[] = {
		32,	  SMALL_BYTES, 16 * KIB,  32 * KIB,
		64 * KIB, 128 * KIB,   256 * KIB,
	};
	struct cases c = cases_for(r);

	for (size_t i = 0; i < NR_DATA_OPS * ARRAY_SIZE(thresholds); i++) {
		size_t bytes = thresholds[i / NR_DATA_OPS];

		for (int step = -1; step <= 1; step++) {
			struct trial trial = draw_trial(&c, i % NR_DATA_OPS);
			size_t count = count_for(&c, &trial, bytes);

			/* A chunk may be of the input, or of a rank's share. */
			if (bytes > SMALL_BYTES && !draw(&c, 4))
				count *= r->size;
			if (count || step >= 0)
				maybe_run_count(&c, &trial, count + step);
		}
	}
}

static void few_elements(struct rank *r)
{
	struct cases c = cases_for(r);

	for (int op = 0; op < NR_DATA_OPS; op++) {
		for (int count = 0; count <= r->size + 1; count++) {
			struct trial trial = draw_trial(&c, op);

			run_count(&c, &trial, count);
		}
	}
}

static void every_placing(struct rank *r)
{
	static const size_t sizes[] = { 24, 1000, 9000, 600 * KIB };
	struct cases c = cases_for(r);

	for (size_t i = 0; i < NR_DATA_OPS * ARRAY_SIZE(sizes); i++) {
		for (int placing = APART; placing <= ANY_PLACING; placing++) {
			struct trial trial = draw_trial(&c, i % NR_DATA_OPS);
			size_t bytes = sizes[i / NR_DATA_OPS];

			trial.placing = placing;
			maybe_run_count(&c, &trial,
					1 + count_for(&c, &trial, bytes));
		}
	}
}

static void several_mebibytes(struct rank *r)
{
	struct cases c = cases_for(r);

	for (int op = 0; op < NR_DATA_OPS; op++) {
		struct trial trial = draw_trial(&c, op);
		size_t bytes = (8 * MIB + draw(&c, 16 * MIB)) / r->size;

		if (ONE_CASE_IN > 1)
			bytes /= 4;
		if (op_shapes[op].wide_out && !op_shapes[op].wide_in)
			bytes /= r->size;
		run_count(&c, &trial, count_for(&c, &trial, bytes));
	}
}

static void run_random(struct cases *c, int trials, int bits)
{
	for (int i = 0; i < trials; i++) {
		struct trial trial = draw_trial(c, i % NR_DATA_OPS);
		size_t bytes = draw_bytes(c, bits);

		if (draw(c, 2))
			bytes += SMALL_BYTES;
		maybe_run_count(c, &trial, count_for(c, &trial, bytes));
		if (!draw(c, 8 * ONE_CASE_IN))
			CHECK_OK(zcoll_barrier(c->r->comm, NULL));
	}
}

static int run_sizes(struct job job, int least, int most)
{
	for (job.size = least; job.size <= most; job.size++)
		if (job_run(&job))
			return -1;
	job_release(&job);
	return 0;
}

static int run_on(const char *path, void (*body)(struct rank *r), int least,
		  int most)
{
	struct job job = { .paths = path, .body = body, .seconds = SECONDS };

	return run_sizes(job, least, most);
}

TEST_F(path, every_operation_type_and_reduction)
{
	ASSERT_EQ(0, run_on(variant->name, every_combination, 1, MOST_RANKS));
}

TEST_F(path, counts_around_thresholds)
{
	ASSERT_EQ(0, run_on(variant->name, around_thresholds, 1, MOST_RANKS));
}

TEST_F(path, no_more_elements_than_ranks)
{
	ASSERT_EQ(0, run_on(variant->name, few_elements, 1, MOST_RANKS));
}

TEST_F(path, every_in_place_form)
{
	ASSERT_EQ(0, run_on(variant->name, every_placing, 1, MOST_RANKS));
}

TEST_F(path, several_mebibytes)
{
	ASSERT_EQ(0, run_on(variant->name, several_mebibytes, 2, 3));
	ASSERT_EQ(0, run_on(variant->name, several_mebibytes, 8, 8));
}

static void some_cases(struct rank *r)
{
	struct cases c = cases_for(r);

	run_random(&c, 5 * NR_DATA_OPS, 18);
}

#ifndef ON_MODULE
TEST_F(path, many_ranks)
{
	ASSERT_EQ(0, run_on(variant->name, some_cases, 13, 13));
	ASSERT_EQ(0, run_on(variant->name, some_cases, 33, 33));
}

TEST(automatic_paths)
{
	ASSERT_EQ(0, run_on(NULL, some_cases, 1, MOST_RANKS));
}
#else
TEST_F(path, five_to_eight_ranks)
{
	ASSERT_EQ(0, run_on(variant->name, some_cases, 5, 8));
}
#endif

static void choose_paths(struct rank *r)
{
	static const char *const lists[] = {
#ifdef ON_MODULE
		"pin", "map,pin", "pin,cma", "pin",
#endif
		"shm", "cma",	  "map",     "map,cma", "",
	};
	uint64_t start = seed + *(const int *)r->arg + r->size;

	/* Neighbours in the list, so that ranks always differ. */
	setenv("ZCOLL_PATHS", lists[(start + r->rank) % ARRAY_SIZE(lists)], 1);
}

static void mixed_cases(struct rank *r)
{
	struct cases c = cases_for(r);

	c.random += *(const int *)r->arg << 8;
	c.base.any_kind = true;
	run_random(&c, 12 * NR_DATA_OPS, 20);
}

TEST(ranks_differ_in_paths_and_memory)
{
	int round;
	struct job job = { .before_init = choose_paths,
			   .body = mixed_cases,
			   .arg = &round,
			   .seconds = SECONDS };

	for (round = 0; round < 5; round++)
		ASSERT_EQ(0, run_sizes(job, 2, MOST_RANKS));
}

#ifndef ON_MODULE
/* The instruction sets that this CPU has, found without the library. */
static const char *simd_set(unsigned int index)
{
	const char *sets[3] = { "scalar" };
	unsigned int count = 1;

#if defined(__x86_64__)
	if (__builtin_cpu_supports("avx2"))
		sets[count++] = "avx2";
	if (__builtin_cpu_supports("avx512bw") &&
	    __builtin_cpu_supports("avx512dq") &&
	    __builtin_cpu_supports("avx512vl"))
		sets[count++] = "avx512";
#elif defined(__aarch64__)
	sets[count++] = "neon";
#endif
	return sets[index % count];
}

static void choose_simd(struct rank *r)
{
	setenv("ZCOLL_SIMD", simd_set(r->rank + *(const int *)r->arg), 1);
}

static void every_reduction(struct rank *r)
{
	struct cases c = cases_for(r);

	CHECK(!strcmp(zcoll_simd_name(), getenv("ZCOLL_SIMD")));
	every_kind_of_element(&c, OP_ALLREDUCE);
	c.base.odd_fp_mode = true;
	every_kind_of_element(&c, OP_ALLREDUCE);
}

TEST(same_bits_for_any_simd_and_fp_mode)
{
	int first;
	struct job job = { .before_init = choose_simd,
			   .body = every_reduction,
			   .arg = &first,
			   .seconds = SECONDS };

	for (first = 0; first < 3; first++) {
		ASSERT_EQ(0, run_sizes(job, 1, 3));
		ASSERT_EQ(0, run_sizes(job, 5 + first, 5 + first));
	}
}
#endif

int main(int argc, char **argv)
{
	seed = test_seed();
	return test_harness_run(argc, argv);
}
