// SPDX-License-Identifier: MIT
/* Each rank's place: on described machines, on this one, and after a split. */
#include <dlfcn.h>
#include <link.h>

#include "../harness/host.h"
#include "../harness/selftest.h"
#undef KIB
#undef MIB
#undef ARRAY_SIZE
#include "core/comm.h"

/* Cores 0-3 and 4-7 are the sockets, and each pair has a cache. */
#define MACHINE "package:2 numa:1 l3:2 core:2 pu:2"

/**
 * struct scene
 * @placement: ZCOLL_TEST_PLACEMENT, or NULL
 * @caches: a digit for each rank, or '-' for none
 * @sockets: the same; each socket is a NUMA node
 */
struct scene {
	const char *placement, *caches, *sockets;
};

static void describe(struct rank *r)
{
	const struct scene *scene = r->arg;

	CHECK_OK(setenv("HWLOC_SYNTHETIC", MACHINE, 1));
	if (scene->placement)
		CHECK_OK(setenv("ZCOLL_TEST_PLACEMENT", scene->placement, 1));
	use_cpus(1);
}

static int digit(char c)
{
	return c == '-' ? -1 : c - '0';
}

static void check_member(const struct zcoll_member *member,
			 const struct scene *scene, int rank)
{
	const int16_t *ids = member->place.ids;

	check_context("the place of rank %d", rank);
	CHECK_EQ(ids[ZCOLL_LEVEL_CACHE], digit(scene->caches[rank]));
	CHECK_EQ(ids[ZCOLL_LEVEL_NUMA], digit(scene->sockets[rank]));
	CHECK_EQ(ids[ZCOLL_LEVEL_SOCKET], digit(scene->sockets[rank]));
}

/* The half has every other rank, backwards. */
static void check_places(struct rank *r)
{
	const struct zcoll_node *node = r->comm->node;
	int last = r->size - 1 - (r->size - 1 - r->rank) % 2;
	struct zcoll_comm *half;

	for (int rank = 0; rank < r->size; rank++)
		check_member(&node->members[rank], r->arg, rank);
	CHECK_EQ(node->nr_sockets, 2);
	CHECK(node->oversubscribed && !node->spins);

	CHECK_OK(zcoll_split(r->comm, r->rank % 2, -r->rank, &half, NULL));
	for (int rank = 0; rank < half->size; rank++)
		check_member(&half->node->members[rank], r->arg,
			     last - 2 * rank);
	CHECK_OK(zcoll_destroy(half));
}

static int play(const char *placement, const char *caches, const char *sockets)
{
	const struct scene scene = { placement, caches, sockets };
	struct job job = { .size = (int)strlen(caches),
			   .before_init = describe,
			   .body = check_places,
			   .arg = &scene };

	return job_run(&job) ?: job_notices(&job, -1);
}

TEST(ranks_are_spread_over_the_described_cores)
{
	EXPECT_EQ(0, play(NULL, "02", "01"));
	EXPECT_EQ(0, play(NULL, "001223", "000111"));
	EXPECT_EQ(0, play(NULL, "000111222333", "000000111111"));
}

TEST(tests_can_give_other_placements)
{
	EXPECT_EQ(0, play("cyclic", "02021313", "01010101"));
	EXPECT_EQ(0, play("unbound", "---", "---"));
	EXPECT_EQ(0, play("7,0-1,1-2,3-4,any", "30---3", "100--1"));
}

static void refuse_placement(struct rank *r)
{
	CHECK_EQ(zcoll_init(&r->comm, NULL), -EINVAL);
	CHECK_MESSAGE("ZCOLL_TEST_PLACEMENT=8");
}

TEST(a_core_that_does_not_exist_is_refused)
{
	const struct scene scene = { "8" };
	struct job job = { .size = 1,
			   .before_init = describe,
			   .body = refuse_placement,
			   .arg = &scene,
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

static void bind_to_one_cpu(struct rank *r)
{
	if (r->arg)
		CHECK_OK(setenv("HWLOC_SYNTHETIC", r->arg, 1));
	use_cpus(1);
}

static void have_a_whole_place(struct rank *r)
{
	const struct zcoll_node *node = r->comm->node;

	CHECK_GE(node->nr_sockets, 1);
	for (int rank = 0; rank < r->size; rank++) {
		CHECK_GE(node->members[rank].place.ids[ZCOLL_LEVEL_NUMA], 0);
		CHECK_GE(node->members[rank].place.ids[ZCOLL_LEVEL_SOCKET], 0);
		CHECK(!node->members[rank].remote);
	}
}

TEST(a_bad_description_is_named_and_the_real_machine_used)
{
	struct job job = { .size = 2,
			   .before_init = bind_to_one_cpu,
			   .body = have_a_whole_place,
			   .arg = "nonsense:3" };

	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(1, job_notices(&job, -1));
	EXPECT_TRUE(mentions(job_stderr(&job, 0), "HWLOC_SYNTHETIC=nonsense"));
}

static int read_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
	*(unsigned long long *)loads = info->dlpi_adds;
	return 1;
}

/* hwloc itself may need libm and libudev. Its plugins would bring a dozen more. */
static void count_libraries(struct rank *r)
{
	unsigned long long before, after;

	dl_iterate_phdr(read_loads, &before);
	CHECK_OK(zcoll_init(&r->comm, NULL));
	dl_iterate_phdr(read_loads, &after);
	have_a_whole_place(r);
	CHECK_LE(after - before, r->rank ? 0 : 4);
	CHECK(!dlopen("libhwloc.so.15", RTLD_NOW | RTLD_NOLOAD));
	CHECK(!getenv("HWLOC_PLUGINS_PATH"));
}

TEST(one_rank_loads_hwloc_without_plugins_and_unloads_it)
{
	struct job job = { .size = 3,
			   .before_init = bind_to_one_cpu,
			   .body = count_libraries,
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
