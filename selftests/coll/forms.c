// SPDX-License-Identifier: MIT
/*
 * Seeded comparisons of the uneven, list, coalesced and prefix forms with the
 * reference; TEST_SEED repeats a run. With ON_MODULE a few use path pin.
 */
#include "../harness/each_path.h"
#include "../harness/host.h"
#include "../harness/coll/scene.h"

#define SECONDS 120

static uint64_t seed;

/* From 1 to 2^@bits, with each power of two as likely as another. */
static size_t draw_size(uint64_t *random, int bits)
{
	return 1 +
	       random_below(random, (size_t)2 << random_below(random, bits));
}

static struct script draw_script(const struct rank *r, uint64_t *random,
				 enum form form, enum zcoll_type type)
{
	const char *path = r->job->paths;
	struct script script = {
		.form = form,
		.type = type,
		.kind = mem_for_path(path),
		.paths = path ? PATH_BIT(path_by_name(path)) : ANY_PATH,
		.any_kind = !path,
	};

	do
		script.reduction = random_below(random, ZCOLL_USER + 1);
	while (script.reduction != ZCOLL_USER &&
	       !ref_suits(type, script.reduction));
	if (form >= ALLREDUCE)
		script.reduction = ZCOLL_USER;
	script.bytes = draw_size(random, 16);
	script.items = draw_size(random, 5) - !random_below(random, 8);
	script.seed = random_below(random, UINT64_MAX);
	return script;
}

static int run_sizes(struct job job, int least, int most)
{
	job.seconds = SECONDS;
	for (job.size = least; job.size <= most; job.size++)
		if (job_run(&job))
			return -1;
	job_release(&job);
	return 0;
}

static int run_on(const char *path, void (*body)(struct rank *r), int least,
		  int most)
{
	return run_sizes((struct job){ .paths = path, .body = body }, least,
			 most);
}

/* Each form @times, with blocks of up to @bytes more than usual. */
static void run_forms(struct rank *r, int times, size_t bytes)
{
	uint64_t random = mix64(seed + r->size) + bytes;

	for (int i = 0; i < times * NR_FORMS; i++) {
		struct script script =
			draw_script(r, &random, i % NR_FORMS,
				    (seed + r->size + i / NR_FORMS) % NR_TYPES);

		script.bytes += bytes;
		script_run(r, &script);
	}
}

static void several_windows(struct rank *r)
{
	run_forms(r, 2, (r->size > 3 ? 280 : 600) * KIB);
}

#ifdef ON_MODULE
static void some_cases(struct rank *r)
{
	run_forms(r, 3, 0);
}

TEST_F(path, every_form)
{
	ASSERT_EQ(0, run_on(variant->name, some_cases, 2, 4));
	ASSERT_EQ(0, run_on(variant->name, several_windows, 3, 3));
}
#else
static void every_type(struct rank *r)
{
	run_forms(r, NR_TYPES, 0);
}

TEST_F(path, every_form_and_type)
{
	ASSERT_EQ(0, run_on(variant->name, every_type, 1, 8));
}

TEST_F(path, several_windows)
{
	ASSERT_EQ(0, run_on(variant->name, several_windows, 2, 3));
	ASSERT_EQ(0, run_on(variant->name, several_windows, 5, 5));
}

static void every_reduction(struct rank *r)
{
	uint64_t random = seed;

	for (int i = 0; i < NR_FORMS * (ZCOLL_USER + 1); i++) {
		struct script script =
			draw_script(r, &random, i % NR_FORMS, ZCOLL_I32);

		script.reduction = i / NR_FORMS;
		if (form_reduces(script.form))
			script_run(r, &script);
	}
}

TEST_F(path, every_reduction)
{
	ASSERT_EQ(0, run_on(variant->name, every_reduction, 3, 3));
}

/* More than the pieces that fit on the stack, or in one system call. */
static void many_items(struct rank *r)
{
	uint64_t random = seed + r->size;

	for (int i = 0; i < 6; i++) {
		struct script script = draw_script(
			r, &random, ALLREDUCE_COALESCED + i % 3, ZCOLL_F32);

		script.items = i < 3 ? 256 : MAX_ITEMS;
		script.bytes = 400 * KIB;
		script_run(r, &script);
	}
}

TEST_F(path, many_items)
{
	ASSERT_EQ(0, run_on(variant->name, many_items, 2, 3));
}

static void once_each(struct rank *r)
{
	run_forms(r, 1, 0);
}

TEST_F(path, many_ranks)
{
	ASSERT_EQ(0, run_on(variant->name, once_each, 13, 13));
}

static void choose_paths(struct rank *r)
{
	static const char *const lists[] = { "shm", "map,cma", "map", "",
					     "cma" };

	setenv("ZCOLL_PATHS",
	       lists[(seed + r->size + r->rank) % ARRAY_SIZE(lists)], 1);
}

static void small_and_large(struct rank *r)
{
	run_forms(r, 4, 0);
	run_forms(r, 1, 600 * KIB);
}

TEST(ranks_differ_in_paths_and_memory)
{
	struct job job = { .before_init = choose_paths,
			   .body = small_and_large };

	ASSERT_EQ(0, run_sizes(job, 2, 5));
}

TEST(automatic_paths)
{
	ASSERT_EQ(0, run_on(NULL, small_and_large, 2, 4));
}

static void map_and_cma(struct rank *r)
{
	setenv("ZCOLL_PATHS", "map,cma", 1);
}

static void mix_kinds(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	uint64_t random = seed;

	for (int i = 0; i < 8 * SCAN; i++) {
		struct script script =
			draw_script(r, &random, i % SCAN, ZCOLL_BF16);

		script.bytes += 16 * KIB;
		script.paths = PATH_BIT(ZCOLL_PATH_MAP) |
			       PATH_BIT(ZCOLL_PATH_CMA);
		script_run(r, &script);
	}
	CHECK(path_delta(&mark).bytes[ZCOLL_PATH_MAP]);
	CHECK(path_delta(&mark).bytes[ZCOLL_PATH_CMA]);
}

TEST(lists_of_mixed_memory_are_not_staged)
{
	struct job job = { .before_init = map_and_cma, .body = mix_kinds };

	ASSERT_EQ(0, run_sizes(job, 4, 4));
}

/* The call that meets the filter has offered cma, and cannot start again. */
static void lose_cma(struct rank *r)
{
	enum form form = *(const enum form *)r->arg;
	uint64_t random = seed + form;
	struct path_mark mark = path_mark(r->comm);

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 4 * KIB, 0);
	CHECK_PATH(&mark, ZCOLL_PATH_CMA);
	deny_cma(EPERM);
	for (int i = 0; i < 3; i++) {
		struct script script = draw_script(r, &random, form, ZCOLL_I16);

		script.bytes += 200 * KIB;
		script.paths = PATH_BIT(ZCOLL_PATH_SHM);
		script_run(r, &script);
	}
}

TEST(cma_denied_in_mid_job)
{
	enum form form;
	struct job job = { .paths = "cma", .body = lose_cma, .arg = &form };

	for (form = 0; form < NR_FORMS; form++)
		ASSERT_EQ(0, run_sizes(job, 3, 3));
}
#endif

int main(int argc, char **argv)
{
	seed = test_seed();
	return test_harness_run(argc, argv);
}
