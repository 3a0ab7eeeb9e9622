// SPDX-License-Identifier: MIT
/* A warm call allocates nothing and plans nothing, and the plan cache is right. */
#include "../harness/coll/warm.h"
#include "../harness/each_path.h"
#include "../harness/net/cluster.h"
#include "../harness/sum.h"

static void on_one_node(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	uint64_t plans = warm_passes(r, mem_for_path(r->job->paths), r->arg);

	CHECK_EQ(plans > 0, r->arg != NULL);
	CHECK_GE(path_delta(&mark).bytes[path_by_name(r->job->paths)], MIB);
}

TEST_F(path, on_one_node)
{
	RUN(.size = 3, .paths = variant->name, .body = on_one_node);
}

TEST_F(path, by_a_named_algorithm)
{
	RUN(.size = 3, .paths = variant->name, .body = on_one_node,
	    .arg = "direct");
}

static void across_nodes(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_GE(warm_passes(r, MEM_MALLOC, NULL), 1);
	CHECK_TCP(&mark, MIB);
}

#define TEST_NODES(name, layout)                                     \
	TEST(name)                                                   \
	{                                                            \
		CLUSTER();                                           \
		RUN_ON(layout, .body = across_nodes, .seconds = 60); \
	}

TEST_NODES(nodes_of_one, "012")
TEST_NODES(interleaved_nodes_of_three, "010101")
TEST_NODES(nodes_of_six, "000000111111")

#define IN_FLIGHT (ZCOLL_CACHED_PLANS + 40)
#define COUNT 400

/*
 * Calls 2n and 2n + 1 share a plan but not their buffers, and the first plans
 * are evicted before their calls run: rank 0 comes late.
 */
static void in_flight(struct rank *r)
{
	static struct zcoll_request *requests[2 * IN_FLIGHT];
	static float data[2 * IN_FLIGHT][COUNT];
	struct zcoll_comm *members[2] = { r->comm }, *group;

	CHECK_OK(zcoll_dup(r->comm, &members[1], NULL));
	CHECK_OK(zcoll_round_robin(members, 2, &group));
	if (!r->rank)
		CHECK(job_await(r->job, 0, r->size - 1));
	for (int i = 0; i < 2 * IN_FLIGHT; i++) {
		values_fill(data[i], COUNT, r->rank, i);
		CHECK_OK(zcoll_allreduce(group, data[i], data[i], COUNT - i / 2,
					 ZCOLL_F32, ZCOLL_SUM,
					 ZCOLL_OPTS(.algorithm = "halving",
						    .request = &requests[i])));
	}
	job_post(r->job, 0);
	CHECK_EQ(r->comm->plans.nr_added, IN_FLIGHT);
	CHECK_EQ(r->comm->plans.nr, ZCOLL_CACHED_PLANS);
	for (int i = 0; i < 2 * IN_FLIGHT; i++) {
		CHECK_OK(zcoll_wait(requests[i], ZCOLL_FOREVER));
		CHECK_OK(zcoll_request_free(requests[i]));
		CHECK_SUMS(data[i], COUNT - i / 2, r->size, i);
	}
	CHECK_OK(zcoll_destroy(group));
	CHECK_OK(zcoll_destroy(members[1]));
}

TEST(plans_outlast_their_eviction)
{
	RUN(.size = 3, .body = in_flight);
}

/* Rank 0 sees the same count and the same total each time. */
static void other_bounds(struct rank *r)
{
	static const size_t counts[][3] = { { 5, 2, 9 }, { 5, 9, 2 } };
	float in[9], out[16];

	for (int i = 0; i < 4; i++) {
		const size_t *now = counts[i % 2];

		values_fill(in, now[r->rank], r->rank, i);
		CHECK_OK(zcoll_allgatherv(r->comm, in, now[r->rank], out, now,
					  NULL, ZCOLL_F32,
					  ZCOLL_OPTS(.algorithm = "ring")));
		for (size_t rank = 0, at = 0; rank < 3; at += now[rank++])
			CHECK_VALUES(out + at, now[rank], rank, i);
	}
	CHECK_EQ(r->comm->plans.nr_added, 2);
}

TEST(bounds_are_part_of_the_key)
{
	RUN(.size = 3, .body = other_bounds);
}

TEST(the_cache_has_a_limit_in_bytes)
{
	struct zcoll_problem problem = { .pattern = ZCOLL_PATTERN_ALLREDUCE,
					 .size = 4,
					 .acc_size = 4 };
	struct zcoll_topology topology;
	struct zcoll_plan_cache cache;

	ASSERT_EQ(0, zcoll_topology_init(&topology, 1024, NULL, 1));
	problem.topology = &topology;
	zcoll_plan_cache_init(&cache);
	for (problem.count = MIB; problem.count < MIB + 30; problem.count++) {
		struct zcoll_cached_plan *plan;

		ASSERT_EQ(0, zcoll_cached_plan_make(ZCOLL_DIRECT, &problem,
						    &plan));
		zcoll_plan_cache_add(&cache, plan);
		zcoll_cached_plan_put(plan);
		EXPECT_LE(cache.bytes, ZCOLL_CACHED_PLAN_BYTES);
	}
	EXPECT_GT(cache.bytes, ZCOLL_CACHED_PLAN_BYTES / 2);
	EXPECT_LT(cache.nr, 30);
	zcoll_plan_cache_empty(&cache);
	zcoll_topology_free(&topology);
}

static void huge_scratch(struct rank *r)
{
	struct buffer buf =
		buffer_alloc(MEM_MALLOC, ZCOLL_SCRATCH_KEPT + MIB, 0);
	const struct zcoll_opts *opts = ZCOLL_OPTS(.algorithm = "direct");

	for (int i = 0; i < 2; i++) {
		CHECK_OK(zcoll_alltoall(r->comm, buf.data, buf.data,
					buf.bytes / 2, ZCOLL_U8, opts));
		CHECK_EQ(r->comm->scratch.len >= buf.bytes, i);
	}
	for (int i = 0; i < ZCOLL_SCRATCH_PATIENCE; i++)
		CHECK_OK(zcoll_barrier(r->comm, opts));
	CHECK_LE(r->comm->scratch.len, ZCOLL_SCRATCH_KEPT);
	buffer_free(&buf);
}

TEST(huge_scratch_stays_only_while_it_is_reused)
{
	RUN(.size = 2, .body = huge_scratch);
}

TEST_HARNESS_MAIN
