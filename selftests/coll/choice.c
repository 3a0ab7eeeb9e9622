// SPDX-License-Identifier: MIT
/* Calls whose options are on trial: their bits, what is tried, and what is fixed. */
#include <sys/mman.h>
#include <unistd.h>

#include "../harness/coll/reference.h"
#include "../harness/coll/trial.h"
#include "../harness/selftest.h"
#undef KIB
#undef MIB
#undef ARRAY_SIZE
#include "core/comm.h"

/* @tuning is the body of a tuning file, and the others are values of settings. */
struct setup {
	const char *tuning, *autotune, *machine;
};

static uint64_t seed;

static void configure(struct rank *r)
{
	const struct setup *setup = r->arg;
	int fd = memfd_create("tuning", 0);
	char path[32];

	CHECK(dprintf(fd, "zcoll-tuning 1\n%s", setup->tuning ?: "") > 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	CHECK_OK(setenv("ZCOLL_TUNING", path, 1));
	CHECK_OK(setenv("ZCOLL_AUTOTUNE", setup->autotune ?: "on", 1));
	if (setup->machine)
		CHECK_OK(setenv("HWLOC_SYNTHETIC", setup->machine, 1));
}

static int run(struct job *job, int size, const struct setup *setup,
	       void (*body)(struct rank *r))
{
	*job = (struct job){ .size = size,
			     .paths = job->paths,
			     .before_init = configure,
			     .body = body,
			     .arg = setup,
			     .seconds = 120 };
	return job_run(job);
}

/* The record of the last kind of call that was new. */
static const struct zcoll_choice_record *last_record(const struct rank *r,
						     bool in_library)
{
	const struct zcoll_node *node = r->comm->node;
	const struct zcoll_choice_record *records = (const void *)node->choices;

	CHECK(records);
	return &records[node->mine->comm_record.nr_choices - 2 + in_library];
}

static unsigned int tried(const struct zcoll_choice_record *record)
{
	unsigned int options = record->options;

	for (int option = 0; option < ZCOLL_NR_OPTIONS; option++)
		options |= record->costs[option] ? BIT(option) : 0;
	return options;
}

/* Each rank draws its memory and placing anew for each call, so guesses go wrong. */
static void mixed_calls(struct rank *r)
{
	uint64_t random = seed;
	int losers = 0;

	for (enum op op = 0; op < NR_DATA_OPS; op++) {
		const struct op_shape *shape = &op_shapes[op];
		const struct zcoll_choice_record *record;
		size_t bytes = shape->wide_in || shape->wide_out ? 17 * KIB :
								   64 * KIB;

		for (int i = 0; i < 70; i++) {
			const struct trial trial = {
				.call = { op,
					  bytes / 8 + random_below(&random, 99),
					  ZCOLL_F64, ZCOLL_SUM,
					  (int)random_below(&random, r->size) },
				.seed = random_below(&random, UINT64_MAX),
				.placing = ANY_PLACING,
				.kind = op % 2 ? MEM_ZCOLL : MEM_MALLOC,
				.any_kind = i % 8 == 7,
				.paths = ANY_PATH | ACROSS_NODES,
			};

			trial_run(r->comm, &trial);
		}
		record = last_record(r, op % 2);
		losers += __builtin_popcount(tried(record) & ~record->options);
	}
	CHECK_GE(losers, NR_DATA_OPS);
}

TEST(every_option_gives_the_bits_of_the_reference)
{
	struct job job = { 0 };

	seed = test_seed();
	ASSERT_EQ(0, run(&job, 2, &(struct setup){ 0 }, mixed_calls));
	ASSERT_EQ(0, run(&job, 3, &(struct setup){ 0 }, mixed_calls));
	ASSERT_EQ(0, run(&job, 4,
			 &(struct setup){ .machine = "package:2 core:2 pu:1" },
			 mixed_calls));
}

/* Makes a whole pass, and returns the bytes that came by each path. */
static struct zcoll_stats one_pass(struct rank *r, enum mem_kind kind,
				   size_t bytes)
{
	const struct path_mark mark = path_mark(r->comm);

	for (unsigned int i = 0; i < 150; i++) {
		CHECK_ALLREDUCE(r->comm, kind, bytes / sizeof(float), i);
		if (r->comm->node->choices &&
		    last_record(r, kind == MEM_ZCOLL)->passes)
			break;
	}
	return path_delta(&mark);
}

static void tries_all(struct rank *r)
{
	unsigned int always = ZCOLL_INPUT_OPTIONS | ZCOLL_OUTPUT_OPTIONS |
			      ZCOLL_REDUCE_OPTIONS;
	struct zcoll_stats stats = one_pass(r, MEM_MALLOC, 4 * MIB + 4);
	unsigned int ours = last_record(r, false)->options, all[2];

	CHECK(stats.bytes[ZCOLL_PATH_SHM] && stats.bytes[ZCOLL_PATH_CMA]);
	CHECK_EQ(tried(last_record(r, false)) & always, always);
	CHECK_OK(zcoll_allgather(r->comm, &ours, all, 1, ZCOLL_U32, NULL));
	CHECK_EQ(all[0], all[1]);
	stats = one_pass(r, MEM_ZCOLL, 128 * KIB);
	CHECK(stats.bytes[ZCOLL_PATH_SHM] && stats.bytes[ZCOLL_PATH_MAP]);
}

TEST(a_pass_tries_each_path_and_the_ranks_agree)
{
	struct job job = { 0 };

	ASSERT_EQ(0, run(&job, 2, &(struct setup){ .autotune = " Show" },
			 tries_all));
	EXPECT_NE(NULL,
		  strstr(job_stderr(&job, 0),
			 "2 ranks: allreduce from 4M in ordinary memory, "));
	EXPECT_NE(NULL, strstr(job_stderr(&job, 0), "1 passes: input="));
	EXPECT_EQ(0, job_notices(&job, 1));
}

static void keeps_to_the_file(struct rank *r)
{
	struct zcoll_stats stats = one_pass(r, MEM_ZCOLL, 128 * KIB);

	CHECK(stats.bytes[ZCOLL_PATH_MAP] && !stats.bytes[ZCOLL_PATH_SHM]);
	CHECK(!(tried(last_record(r, true)) & BIT(ZCOLL_REDUCE_SLICED)));
	/* The file says nothing of ordinary memory. */
	CHECK(one_pass(r, MEM_MALLOC, 128 * KIB).bytes[ZCOLL_PATH_CMA]);
}

static void stays_staged(struct rank *r)
{
	CHECK_EQ(one_pass(r, MEM_MALLOC, 128 * KIB).bytes[ZCOLL_PATH_CMA], 0);
}

static void stays_on_cma(struct rank *r)
{
	CHECK_EQ(one_pass(r, MEM_MALLOC, 128 * KIB).bytes[ZCOLL_PATH_SHM], 0);
}

TEST(files_and_settings_fix_what_they_name)
{
	struct job job = { 0 };

	EXPECT_EQ(0, run(&job, 2,
			 &(struct setup){
				 .tuning = "map_min = 4K\nreduce_all = 32K\n" },
			 keeps_to_the_file));
	EXPECT_EQ(0, run(&job, 2, &(struct setup){ .tuning = "cma_min = 1G\n" },
			 stays_staged));
	EXPECT_EQ(0, run(&job, 2, &(struct setup){ .autotune = "off" },
			 stays_staged));
	job.paths = "cma";
	EXPECT_EQ(0, run(&job, 2, &(struct setup){ 0 }, stays_on_cma));
}

/* More kinds than the table holds. */
static void many_kinds(struct rank *r)
{
	char *in = calloc(2, 8 * MIB), *out = calloc(2, 8 * MIB);

	for (size_t bytes = 4 * KIB; bytes <= 8 * MIB; bytes *= 2) {
		for (enum op op = 0; op < NR_DATA_OPS; op++)
			CHECK_OK(call_run(r->comm,
					  &(struct call){ op, bytes, ZCOLL_U8 },
					  in, out, NULL));
		CHECK_OK(zcoll_scan(r->comm, in, out, bytes, ZCOLL_U8,
				    ZCOLL_SUM, NULL));
	}
	CHECK_EQ(r->comm->node->mine->comm_record.nr_choices,
		 ZCOLL_MAX_CHOICES);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 4 * MIB, 0);
	free(in);
	free(out);
}

TEST(calls_go_on_when_the_table_is_full)
{
	struct job job = { 0 };

	ASSERT_EQ(0, run(&job, 2, &(struct setup){ 0 }, many_kinds));
}

TEST_HARNESS_MAIN
