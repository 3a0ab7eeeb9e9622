// SPDX-License-Identifier: MIT
/* The prover catches each kind of broken plan, and names it. */
#include <errno.h>

#include <kselftest_harness.h>
#include <zcoll/zcoll.h>

#include "plan/plan.h"

#define RANKS 4

static struct zcoll_topology topology;
static struct zcoll_problem problems[RANKS];
static struct zcoll_steps plans[RANKS];

/* Each test is a process of its own. */
static void plan_on(const int *nodes, enum zcoll_pattern pattern, int algorithm)
{
	zcoll_topology_free(&topology);
	if (zcoll_topology_init(&topology, RANKS, nodes, 1))
		abort();
	for (int rank = 0; rank < RANKS; rank++) {
		problems[rank] = (struct zcoll_problem){ .topology = &topology,
							 .pattern = pattern,
							 .rank = rank,
							 .count = 8,
							 .size = 2,
							 .acc_size = 4,
							 .slice = 4 };
		zcoll_steps_free(&plans[rank]);
		if (zcoll_steps_make(&plans[rank], algorithm, &problems[rank]))
			abort();
	}
	if (zcoll_steps_prove(plans, problems, ZCOLL_ORDER_ANY))
		abort();
}

#define PLAN(pattern, algorithm) \
	plan_on(NULL, ZCOLL_PATTERN_##pattern, algorithm)

#define EXPECT_FLAW(text)                                                \
	do {                                                             \
		ASSERT_EQ(-EPROTO, zcoll_steps_prove(plans, problems,    \
						     ZCOLL_ORDER_TREE)); \
		EXPECT_NE(NULL, strstr(zcoll_last_error(), text))        \
		TH_LOG("%s", zcoll_last_error());                        \
	} while (0)

/* @rank's @nth step of @kind, from 0. */
static struct zcoll_step *find(int rank, enum zcoll_step_kind kind, int nth)
{
	for (size_t i = 0; i < plans[rank].nr; i++)
		if (plans[rank].step[i].kind == kind && !nth--)
			return &plans[rank].step[i];
	abort();
}

static void drop(int rank, struct zcoll_step *step)
{
	struct zcoll_step *last = &plans[rank].step[--plans[rank].nr];

	if (step < last)
		step[1].fence |= step->fence;
	memmove(step, step + 1, (last - step) * sizeof(*step));
}

TEST(send_without_receive)
{
	PLAN(BROADCAST, ZCOLL_DIRECT);
	drop(2, find(2, ZCOLL_STEP_RECV, 0));
	EXPECT_FLAW("unpaired: rank 0 step 1 sends to rank 2");
}

TEST(receive_without_send)
{
	PLAN(BROADCAST, ZCOLL_DIRECT);
	drop(0, find(0, ZCOLL_STEP_SEND, 2));
	EXPECT_FLAW("unpaired: rank 3 step 0 receives from rank 0");
}

TEST(wrong_tag)
{
	PLAN(BROADCAST, ZCOLL_DIRECT);
	find(1, ZCOLL_STEP_RECV, 0)->tag = 7;
	EXPECT_FLAW("unpaired");
}

TEST(ends_disagree)
{
	PLAN(BROADCAST, ZCOLL_DIRECT);
	find(1, ZCOLL_STEP_RECV, 0)->count--;
	EXPECT_FLAW("sends 8 elements on rail 0, but rank 1 step 0 receives 7");
	PLAN(BROADCAST, ZCOLL_DIRECT);
	find(1, ZCOLL_STEP_RECV, 0)->rail = 1;
	EXPECT_FLAW("on rail 1");
	PLAN(REDUCE, ZCOLL_TREE);
	find(0, ZCOLL_STEP_RECV_REDUCE, 0)->partial = true;
	EXPECT_FLAW("receives 8 partials");
}

TEST(one_tag_in_two_lanes)
{
	PLAN(BROADCAST, ZCOLL_RING | ZCOLL_PIPELINED);
	find(0, ZCOLL_STEP_SEND, 1)->tag = 0;
	find(1, ZCOLL_STEP_RECV, 1)->tag = 0;
	EXPECT_FLAW("ambiguous");
}

/* It would work wherever sends are buffered. */
TEST(deadlock)
{
	PLAN(ALLGATHER, ZCOLL_RING);
	for (int rank = 0; rank < RANKS; rank++)
		find(rank, ZCOLL_STEP_RECV, 0)->fence = true;
	EXPECT_FLAW("deadlock: rank 0");
}

TEST(read_races_with_receive)
{
	PLAN(BROADCAST, ZCOLL_RING);
	find(1, ZCOLL_STEP_SEND, 0)->fence = false;
	EXPECT_FLAW("rank 1: steps 0 and 1 race");
}

TEST(write_races_with_send)
{
	struct zcoll_step again;

	PLAN(BROADCAST, ZCOLL_RING);
	again = *find(1, ZCOLL_STEP_RECV, 0);
	again.fence = false;
	again.count = 1;
	zcoll_steps_add(&plans[1], &again);
	EXPECT_FLAW("rank 1: steps 1 and 2 race");
}

TEST(receives_race)
{
	PLAN(GATHER, ZCOLL_DIRECT);
	find(0, ZCOLL_STEP_RECV, 0)->to.offset--;
	EXPECT_FLAW("rank 0: steps 0 and 1 race");
}

TEST(lanes_race)
{
	PLAN(BROADCAST, ZCOLL_RING | ZCOLL_PIPELINED);
	find(3, ZCOLL_STEP_RECV, 1)->to.offset = 0;
	EXPECT_FLAW("rank 3: steps 0 and 1 race");
}

/* Out of place, the same plan is right. */
TEST(wrong_only_in_place)
{
	struct zcoll_step *copy, right;

	PLAN(BROADCAST, ZCOLL_DIRECT);
	copy = find(0, ZCOLL_STEP_COPY, 0);
	right = *copy;
	copy->count = 1;
	copy->left.offset = 1;
	zcoll_steps_add(&plans[0], &right);
	EXPECT_FLAW("rank 0, in place: steps 2 and 3 race");
	find(0, ZCOLL_STEP_COPY, 0)->fence = true;
	EXPECT_FLAW("in place: step 4 reads input that step 3 has overwritten");
}

TEST(malformed)
{
	PLAN(BROADCAST, ZCOLL_DIRECT);
	find(1, ZCOLL_STEP_RECV, 0)->to.offset = 1;
	EXPECT_FLAW("out of bounds: 8 elements at 1, but the output has 8");
	find(1, ZCOLL_STEP_RECV, 0)->to.offset = SIZE_MAX;
	EXPECT_FLAW("out of bounds");
	find(1, ZCOLL_STEP_RECV, 0)->peer = RANKS;
	EXPECT_FLAW("not a rank");
	find(1, ZCOLL_STEP_RECV, 0)->to.buffer = ZCOLL_IN;
	EXPECT_FLAW("writes to the input");
	find(1, ZCOLL_STEP_RECV, 0)->to.buffer = ZCOLL_NOWHERE;
	EXPECT_FLAW("wrong operands");
}

TEST(output_missing)
{
	PLAN(ALLGATHER, ZCOLL_DIRECT);
	drop(2, find(2, ZCOLL_STEP_COPY, 0));
	EXPECT_FLAW("rank 2 output 16 is never written");
}

TEST(blocks_swapped)
{
	PLAN(GATHER, ZCOLL_DIRECT);
	find(0, ZCOLL_STEP_RECV, 0)->peer = 2;
	find(0, ZCOLL_STEP_RECV, 1)->peer = 3;
	EXPECT_FLAW("rank 0 output 16 holds the wrong ranks' inputs");
	PLAN(ALLTOALL, ZCOLL_DIRECT);
	find(0, ZCOLL_STEP_SEND, 0)->left.offset = 0;
	EXPECT_FLAW("rank 1 output 0 holds the wrong element");
}

TEST(operand_left_out_or_repeated)
{
	PLAN(REDUCE_SCATTER, ZCOLL_DIRECT);
	find(1, ZCOLL_STEP_REDUCE, 0)->right.buffer = ZCOLL_NOWHERE;
	EXPECT_FLAW("rank 1 output 0 holds the wrong ranks' inputs");
	PLAN(REDUCE_SCATTER, ZCOLL_DIRECT);
	find(1, ZCOLL_STEP_REDUCE, 0)->right =
		find(1, ZCOLL_STEP_REDUCE, 0)->left;
	EXPECT_FLAW("rank 1 output 0 holds the wrong ranks' inputs");
}

TEST(operands_misaligned)
{
	PLAN(REDUCE_SCATTER, ZCOLL_DIRECT);
	find(0, ZCOLL_STEP_SEND, 0)->left.offset++;
	EXPECT_FLAW("combines different elements");
}

TEST(scratch_never_written)
{
	PLAN(REDUCE_SCATTER, ZCOLL_DIRECT);
	drop(1, find(1, ZCOLL_STEP_REDUCE, 0));
	EXPECT_FLAW("reads what was never written");
}

TEST(operands_commuted)
{
	struct zcoll_step *step;

	PLAN(REDUCE, ZCOLL_TREE);
	step = find(2, ZCOLL_STEP_RECV_REDUCE, 0);
	step->right = step->left;
	step->left.buffer = ZCOLL_NOWHERE;
	EXPECT_FLAW("does not follow the reduction tree");
}

TEST(off_the_tree)
{
	PLAN(ALLREDUCE, ZCOLL_RING);
	EXPECT_FLAW("does not follow the reduction tree");
	plan_on((int[]){ 0, 1, 1, 1 }, ZCOLL_PATTERN_ALLREDUCE, ZCOLL_HALVING);
	EXPECT_FLAW("does not follow the reduction tree");
	plan_on((int[]){ 0, 1, 0, 1 }, ZCOLL_PATTERN_SCAN, ZCOLL_DOUBLING);
	EXPECT_FLAW("rank 2 output 0 does not follow the reduction tree");
}

TEST(rounded_twice)
{
	PLAN(REDUCE, ZCOLL_TREE);
	find(0, ZCOLL_STEP_RECV_REDUCE, 0)->to.buffer = ZCOLL_OUT;
	find(0, ZCOLL_STEP_RECV_REDUCE, 1)->left.buffer = ZCOLL_OUT;
	EXPECT_FLAW("rounded already");
}

TEST(never_made_final)
{
	PLAN(SCAN, ZCOLL_DIRECT);
	find(0, ZCOLL_STEP_REDUCE, 0)->kind = ZCOLL_STEP_COPY;
	EXPECT_FLAW("rank 0 output 0 is not made final");
}

TEST(wrong_divisor)
{
	PLAN(SCAN, ZCOLL_DOUBLING);
	plans[1].divisor = RANKS;
	EXPECT_FLAW("rank 1 would divide an average by 4, not 2");
}

TEST(scale_left_to_another_rank)
{
	PLAN(ALLREDUCE, ZCOLL_DOUBLING);
	for (int rank = 0; rank < RANKS; rank++)
		problems[rank].scaled = true;
	EXPECT_FLAW("not yet scaled");
}

TEST(leaky_barrier)
{
	PLAN(BARRIER, ZCOLL_BRUCK);
	find(2, ZCOLL_STEP_SEND, 1)->fence = false;
	EXPECT_FLAW("rank 0 may leave the barrier before rank 3");
}

TEST_HARNESS_MAIN
