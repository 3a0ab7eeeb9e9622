// SPDX-License-Identifier: MIT
/* What a proof does not show: growth, scratch, the choice, names and errors. */
#include <errno.h>

#include <kselftest_harness.h>
#include <zcoll/zcoll.h>

#undef ARRAY_SIZE
#include "plan/problem.h"

/* Under ThreadSanitizer, the largest plans take most of a minute. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 200

#define MAX_RANKS 16384
#define ALL_TRANSFORMS (ZCOLL_BY_NODES | ZCOLL_PIPELINED | ZCOLL_STRIPED)

static struct zcoll_topology topology;
/* Tables are all that planners make besides steps, and they fill each once. */
static size_t table_bytes;
static int callocs_until_failure = -1;

void *__real_calloc(size_t nr, size_t size);

void *__wrap_calloc(size_t nr, size_t size)
{
	if (callocs_until_failure >= 0 && !callocs_until_failure--)
		return NULL;
	table_bytes += nr * size;
	return __real_calloc(nr, size);
}

static void cluster(int ranks, int width, int rails, bool interleaved)
{
	static int labels[MAX_RANKS];
	int nodes = (ranks + width - 1) / width;

	for (int rank = 0; rank < ranks; rank++)
		labels[rank] = interleaved ? rank % nodes : rank / width;
	zcoll_topology_free(&topology);
	if (zcoll_topology_init(&topology, ranks, labels, rails))
		abort();
}

static struct zcoll_problem call(enum zcoll_pattern pattern, size_t count)
{
	return (struct zcoll_problem){ .topology = &topology,
				       .pattern = pattern,
				       .count = count,
				       .size = 2,
				       .acc_size = 4 };
}

/* The plan without its steps. */
static struct zcoll_steps measure(int algorithm,
				  const struct zcoll_problem *problem)
{
	struct zcoll_steps plan = {};

	table_bytes = 0;
	if (zcoll_steps_make(&plan, algorithm, problem))
		abort();
	free(plan.step);
	plan.step = NULL;
	return plan;
}

TEST(nodes_are_ordered_by_lowest_rank)
{
	const int order[] = { 0, 2, 5, 1, 4, 3 }, first[] = { 0, 3, 5, 6 };

	ASSERT_EQ(0, zcoll_topology_init(&topology, 6,
					 (int[]){ 5, 2, 5, 0, 2, 5 }, 1));
	ASSERT_EQ(3, topology.nr_nodes);
	EXPECT_EQ(3, topology.widest);
	EXPECT_TRUE(topology.interleaved);
	EXPECT_EQ(0, memcmp(order, topology.order, sizeof(order)));
	EXPECT_EQ(0, memcmp(first, topology.first, sizeof(first)));
	EXPECT_EQ(-EINVAL,
		  zcoll_topology_init(&topology, 2, (int[]){ 0, 2 }, 1));
	EXPECT_EQ(-EINVAL, zcoll_topology_init(&topology, 2, NULL, 0));
}

TEST(memory_grows_with_own_steps)
{
	const int ranks[] = { 0, 1, 8191, 12345, MAX_RANKS - 4 };

	cluster(MAX_RANKS - 3, 8, 2, false);
	for (int i = 0; i < ZCOLL_NR_PATTERNS * ZCOLL_ALGORITHM_LIMIT; i++) {
		struct zcoll_problem problem =
			call(i / ZCOLL_ALGORITHM_LIMIT, 4 * MAX_RANKS);
		int algorithm = i % ZCOLL_ALGORITHM_LIMIT;

		problem.slice = problem.count / 2;
		if (zcoll_algorithm_refusal(algorithm, &problem))
			continue;
		for (size_t j = 0; j < ARRAY_SIZE(ranks); j++) {
			struct zcoll_steps plan;

			problem.rank = ranks[j];
			plan = measure(algorithm, &problem);
			ASSERT_LE(plan.capacity, 2 * plan.nr + 8);
			ASSERT_LE(table_bytes,
				  (plan.nr + 1) * sizeof(struct zcoll_step))
			TH_LOG("%s by %#x", traits_of(&problem)->name,
			       algorithm);
		}
	}
}

TEST(latency_plans_are_logarithmic)
{
	static const struct {
		enum zcoll_pattern pattern;
		int algorithm;
	} cases[] = {
		{ ZCOLL_PATTERN_BARRIER, ZCOLL_BRUCK },
		{ ZCOLL_PATTERN_ALLREDUCE, ZCOLL_DOUBLING },
		{ ZCOLL_PATTERN_ALLREDUCE, ZCOLL_DOUBLING | ZCOLL_BY_NODES },
		{ ZCOLL_PATTERN_REDUCE, ZCOLL_TREE },
		{ ZCOLL_PATTERN_BROADCAST, ZCOLL_TREE },
		{ ZCOLL_PATTERN_ALLGATHER, ZCOLL_BRUCK },
		{ ZCOLL_PATTERN_ALLGATHER, ZCOLL_DOUBLING },
		{ ZCOLL_PATTERN_GATHER, ZCOLL_TREE },
		{ ZCOLL_PATTERN_SCATTER, ZCOLL_TREE },
		{ ZCOLL_PATTERN_SCAN, ZCOLL_DOUBLING | ZCOLL_BY_NODES },
	};

	/* One past a power of two is the tree at its most lopsided. */
	cluster(8193, 4, 1, false);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct zcoll_problem problem = call(cases[i].pattern, 1);

		for (; problem.rank < topology.size; problem.rank++) {
			ASSERT_LE(measure(cases[i].algorithm, &problem).nr,
				  5 * 14);
			ASSERT_LE(table_bytes, 512);
		}
	}
}

TEST(a_direct_scan_grows_with_ranks_a_node_plus_nodes)
{
	for (int interleaved = 0; interleaved < 2; interleaved++) {
		struct zcoll_problem problem;

		cluster(32 * 32, 32, 1, interleaved);
		problem = call(ZCOLL_PATTERN_SCAN, 1);
		for (; problem.rank < topology.size; problem.rank++)
			ASSERT_LE(measure(ZCOLL_DIRECT | ZCOLL_BY_NODES,
					  &problem)
					  .nr,
				  3 * (32 + 32));
	}
}

TEST(chosen_scratch_is_bounded)
{
	for (int width = 3; width <= 12; width += 9) {
		cluster(12, width, 2, true);
		for (int pattern = 0; pattern < ZCOLL_NR_PATTERNS; pattern++) {
			struct zcoll_problem problem = call(pattern, 64 * MIB);
			int algorithm = zcoll_algorithm_choose(&problem);

			for (; problem.rank < 12; problem.rank += 11) {
				struct zcoll_steps plan =
					measure(algorithm, &problem);

				EXPECT_LE(2 * plan.extent[ZCOLL_TMP] +
						  4 * plan.extent[ZCOLL_ACC],
					  16 * MIB);
			}
		}
	}
}

TEST(choice_keeps_the_tree_and_is_the_same_on_all_ranks)
{
	for (int i = 0; i < 20000; i++) {
		uint64_t dice = hash_mix(1, i);
		struct zcoll_problem problem =
			call(i % ZCOLL_NR_PATTERNS, (size_t)1 << dice % 29);
		int algorithm, ranks = 1 + (dice >> 8) % 70;

		cluster(ranks, 1 + (dice >> 16) % 9, 1 + (dice >> 24) % 3,
			dice >> 32 & 1);
		problem.ordered = dice >> 33 & 1;
		algorithm = zcoll_algorithm_choose(&problem);
		ASSERT_EQ(NULL, zcoll_algorithm_refusal(algorithm, &problem));
		ASSERT_TRUE(zcoll_algorithm_follows_tree(algorithm, &problem));
		problem.rank = ranks - 1;
		ASSERT_EQ(algorithm, zcoll_algorithm_choose(&problem));
	}
}

static int remote_partners(int algorithm, const struct zcoll_problem *problem)
{
	static bool seen[MAX_RANKS];
	struct zcoll_steps plan = {};
	int nr = 0;

	memset(seen, 0, topology.size);
	if (zcoll_steps_make(&plan, algorithm, problem))
		abort();
	for (size_t i = 0; i < plan.nr; i++) {
		int peer = plan.step[i].peer;

		if (!zcoll_step_is_transfer(&plan.step[i]) || seen[peer])
			continue;
		seen[peer] = true;
		nr += topology.node[peer] != topology.node[problem->rank];
	}
	zcoll_steps_free(&plan);
	return nr;
}

TEST(chosen_plans_need_few_connections)
{
	static const int shapes[][2] = {
		{ 2048, 128 }, { 1024, 32 }, { 1000, 48 }, { 512, 4 }
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(shapes) * ZCOLL_NR_PATTERNS;
	     i++) {
		const int *shape = shapes[i / 2 % ARRAY_SIZE(shapes)];
		struct zcoll_problem problem =
			call(i / 2 / ARRAY_SIZE(shapes), 1);

		if (problem.pattern == ZCOLL_PATTERN_ALLTOALL)
			continue;
		cluster(shape[0], shape[1], 1, i % 2);
		for (; problem.count <= 256 * KIB; problem.count *= 64) {
			int algorithm = zcoll_algorithm_choose(&problem);

			/* All slices have the same partners, so one will do. */
			algorithm &= ~ZCOLL_PIPELINED;
			for (problem.rank = 0; problem.rank < topology.size;
			     problem.rank += topology.size / 7)
				ASSERT_LE(remote_partners(algorithm, &problem),
					  topology.widest +
						  2 * topology.nr_nodes)
			TH_LOG("%s by %#x", traits_of(&problem)->name,
			       algorithm);
		}
	}
}

TEST(choice_ignores_private_counts)
{
	struct zcoll_problem problem = call(ZCOLL_PATTERN_GATHER, 0);
	int algorithm;

	cluster(64, 8, 2, false);
	problem.uneven = true;
	problem.rank = 1;
	algorithm = zcoll_algorithm_choose(&problem);
	/* An empty block is still a message, for its length to be checked. */
	EXPECT_EQ(1, measure(algorithm, &problem).nr);
	problem.count = 1024 * MIB;
	EXPECT_EQ(algorithm, zcoll_algorithm_choose(&problem));
	EXPECT_EQ(1, measure(algorithm, &problem).nr);
}

TEST(user_reductions_stay_in_rank_order)
{
	struct zcoll_problem problem = call(ZCOLL_PATTERN_ALLREDUCE, MIB);

	problem.ordered = true;
	cluster(16, 4, 1, false);
	EXPECT_TRUE(zcoll_algorithm_choose(&problem) & ZCOLL_BY_NODES);
	EXPECT_NE(NULL, zcoll_algorithm_refusal(ZCOLL_RING, &problem));
	cluster(16, 4, 1, true);
	EXPECT_FALSE(zcoll_algorithm_choose(&problem) & ZCOLL_BY_NODES);
}

/* Every rank has its share of the traffic between nodes, on every rail alike. */
TEST(ranks_and_rails_share_the_network)
{
	struct zcoll_problem problem = call(ZCOLL_PATTERN_ALLREDUCE, 12 * MIB);

	cluster(16, 4, 3, true);
	problem.slice = 3 * MIB;
	for (; problem.rank < 16; problem.rank++) {
		struct zcoll_steps plan = {};
		size_t sent[3] = {};

		ASSERT_EQ(0, zcoll_steps_make(&plan,
					      ZCOLL_HALVING | ALL_TRANSFORMS,
					      &problem));
		EXPECT_EQ(ZCOLL_PIPELINE_LANES, plan.nr_lanes);
		for (size_t i = 0; i < plan.nr; i++)
			if (plan.step[i].kind == ZCOLL_STEP_SEND &&
			    plan.step[i].peer % 4 != problem.rank % 4)
				sent[plan.step[i].rail] += plan.step[i].count;
		/* Twice three quarters of a quarter, over three rails. */
		for (int rail = 0; rail < 3; rail++)
			EXPECT_EQ(problem.count / 8, sent[rail]);
		zcoll_steps_free(&plan);
	}
}

TEST(names_and_numbers)
{
	static const char *const bad[] = { "",	    "rin",    "rings",
					   "ring+", "+nodes", "ring+tree" };
	char name[ZCOLL_ALGORITHM_NAME_SIZE];

	EXPECT_EQ(0x01, zcoll_algorithm_parse("direct"));
	EXPECT_EQ(0x56, zcoll_algorithm_parse("ring+stripe+nodes"));
	EXPECT_STREQ("doubling+nodes+pipeline+stripe",
		     zcoll_algorithm_name(0x73, name));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-EINVAL, zcoll_algorithm_parse(bad[i]));
		EXPECT_NE(NULL, strstr(zcoll_last_error(), "halving, ring"));
	}
}

TEST(no_memory_at_any_point)
{
	cluster(7, 3, 2, true);
	for (int i = 0; i < ZCOLL_NR_PATTERNS * ZCOLL_ALGORITHM_LIMIT; i++) {
		struct zcoll_problem problem =
			call(i / ZCOLL_ALGORITHM_LIMIT, 20);
		int algorithm = i % ZCOLL_ALGORITHM_LIMIT, err = -ENOMEM;
		struct zcoll_steps plan = {};

		if (zcoll_algorithm_refusal(algorithm, &problem))
			continue;
		for (int allowed = 0; err; allowed++) {
			callocs_until_failure = allowed;
			err = zcoll_steps_make(&plan, algorithm, &problem);
			ASSERT_EQ(callocs_until_failure < 0 ? -ENOMEM : 0, err);
			ASSERT_TRUE(!err || !plan.step);
		}
		zcoll_steps_free(&plan);
	}
}

TEST_HARNESS_MAIN
