// SPDX-License-Identifier: MIT
/* Every collective across nodes, bit for bit; TEST_SEED repeats a run. */
#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"
#include "../../harness/coll/medley.h"

static uint64_t seed;

/* Either side of what rides on the roll call, of a frame, and of a pipeline. */
static void everything(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	const struct medley medley = {
		.seed = seed,
		.rounds = r->size > 5 ? 3 : 5,
		.bytes = r->size > 5 ? 32 * KIB : MIB,
		.halvings = 15,
		.paths = ACROSS_NODES | PATH_BIT(ZCOLL_PATH_SHM) |
			 (r->job->paths ? 0 : ANY_PATH),
	};

	medley_run(r, &medley);
	CHECK_TCP(&mark, 1);
}

#define TEST_LAYOUT(name, layout, ...)                             \
	TEST(name)                                                 \
	{                                                          \
		CLUSTER();                                         \
		seed = test_seed();                                \
		RUN_ON(layout, .body = everything, .seconds = 120, \
		       __VA_ARGS__);                               \
	}

TEST_LAYOUT(two_nodes_of_one, "01", .paths = "tcp")
TEST_LAYOUT(three_nodes_of_one, "012", .paths = "tcp", .root = "[fd77::1]:7700")
TEST_LAYOUT(two_nodes_of_two, "0011", .paths = NULL)
TEST_LAYOUT(uneven_nodes, "00012", .paths = NULL)
TEST_LAYOUT(five_interleaved_nodes, "01234012", .paths = NULL)
TEST_LAYOUT(sixteen_ranks_on_four_nodes, "0000111122223333", .paths = "tcp")

/* In a node, peers' memory is read in place; each rank carries a share between. */
static void share_the_load(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	const size_t bytes = 8 * MIB;
	struct zcoll_stats delta;

	CHECK_ALLREDUCE(r->comm, MEM_ZCOLL, bytes / sizeof(float), 1);
	delta = path_delta(&mark);
	CHECK_GE(delta.bytes[cluster_path()], bytes / 2);
	CHECK_LE(delta.bytes[cluster_path()], bytes / 2 + KIB);
	CHECK_GE(delta.bytes[ZCOLL_PATH_MAP], bytes);
	CHECK_LE(delta.bytes[ZCOLL_PATH_SHM], KIB);
}

TEST(every_rank_carries_its_share)
{
	CLUSTER();
	RUN_ON("0011", .body = share_the_load);
}

TEST_HARNESS_MAIN
