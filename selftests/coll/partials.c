// SPDX-License-Identifier: MIT
/* How a reduction is divided among groups, for every number of ranks. */
#include <kselftest_harness.h>

#include "../harness/buffer.h"
#undef KIB
#undef MIB
#undef ARRAY_SIZE
#include "coll/node/levels/partials.h"

#define MAX_RANKS 1024

static struct zcoll_cpu_place places[MAX_RANKS];
static struct zcoll_groups *groups;
static struct zcoll_partials partials;
static uint64_t memory[4 * MAX_RANKS];

static void divide(int size, bool ordered)
{
	free(groups);
	groups = zcoll_groups_create(places, size, 0);
	memset(memory, 0, sizeof(memory));
	if (ordered)
		zcoll_partials_in_rank_order(&partials, groups, memory);
	else
		zcoll_partials_in_any_order(&partials, groups, memory);
}

/* Two sockets of 16 caches each, with the ranks in blocks or dealt out in turn. */
static void place(int size, bool cyclic)
{
	for (int rank = 0; rank < size; rank++) {
		int cache = cyclic ? rank % 2 * 16 + rank * 16 / size :
				     rank * 32 / size;

		places[rank] =
			(struct zcoll_cpu_place){ { (int16_t)cache,
						    (int16_t)(cache / 4),
						    (int16_t)(cache / 16) } };
	}
}

/* Neither commutative nor associative, so equal hashes mean equal trees. */
static uint64_t join(uint64_t left, uint64_t right)
{
	return mix64(mix64(left) + right);
}

static uint64_t documented_tree(int first, int count)
{
	int left = 1;

	while (2 * left < count)
		left *= 2;
	return count == 1 ? (uint64_t)first :
			    join(documented_tree(first, left),
				 documented_tree(first + left, count - left));
}

/* Combines operands by their heights, as zcoll_join() does. */
static uint64_t tree_of(const struct zcoll_partial *partial)
{
	uint64_t stack[16] = { 0 };
	int heights[16], depth = 0;

	for (int i = 0; i < partial->nr; i++) {
		const struct zcoll_operand *operand =
			&partials.operands[partial->first + i];

		stack[depth] = operand->partial ?
				       tree_of(&partials.list[operand->index]) :
				       operand->index;
		heights[depth++] = operand->height;
		while (depth > 1 &&
		       (i + 1 == partial->nr ||
			heights[depth - 2] == heights[depth - 1])) {
			depth--;
			stack[depth - 1] = join(stack[depth - 1], stack[depth]);
			heights[depth - 1]++;
		}
	}
	return stack[0];
}

/* The share of a group's members that are on socket 1. */
static double on_second(int index)
{
	const struct zcoll_group *group = &groups->list[index];
	double count = 0;

	for (int i = 0; i < group->size; i++)
		count += places[group->members[i]].ids[ZCOLL_LEVEL_SOCKET];
	return count / group->size;
}

/* How often the size of the call crosses the sockets on the way up. */
static double crossings(void)
{
	double sum = 0;

	for (int i = 0; i < partials.nr; i++) {
		const struct zcoll_partial *partial = &partials.list[i];
		double to = on_second(partial->group);

		for (int j = 0; j < partial->nr; j++) {
			const struct zcoll_operand *operand =
				&partials.operands[partial->first + j];
			double from =
				operand->partial ?
					on_second(partials.list[operand->index]
							  .group) :
					places[operand->index]
						.ids[ZCOLL_LEVEL_SOCKET];

			sum += from * (1 - to) + to * (1 - from);
		}
	}
	return sum;
}

/* The fewest crossings with which any schedule gets a subtree to @socket. */
static int fewest(int first, int count, int socket)
{
	int left = 1, here, there;

	if (places[first].ids[ZCOLL_LEVEL_SOCKET] ==
	    places[first + count - 1].ids[ZCOLL_LEVEL_SOCKET])
		return places[first].ids[ZCOLL_LEVEL_SOCKET] != socket;
	while (2 * left < count)
		left *= 2;
	here = fewest(first, left, socket) +
	       fewest(first + left, count - left, socket);
	there = fewest(first, left, !socket) +
		fewest(first + left, count - left, !socket) + 1;
	return here < there ? here : there;
}

TEST(rank_order_is_the_documented_tree_on_any_placement)
{
	for (int size = 2; size <= MAX_RANKS; size += 1 + size / 200) {
		for (int way = 0; way < 3; way++) {
			place(size, way == 1);
			for (int rank = 0; way == 2 && rank < size; rank++)
				if (mix64(size + rank) % 4 == 0)
					places[rank] =
						places[mix64(rank) % size];
			divide(size, true);
			ASSERT_EQ(documented_tree(0, size),
				  tree_of(&partials.list[partials.nr - 1]))
			TH_LOG("%d ranks, placement %d", size, way);
		}
	}
}

/* One more crossing takes the result down. */
TEST(blocks_cross_three_times_or_as_seldom_as_the_tree_allows)
{
	for (int size = 4; size <= MAX_RANKS; size++) {
		int least;

		place(size, false);
		divide(size, true);
		least = fewest(0, size, 0) < fewest(0, size, 1) ?
				fewest(0, size, 0) :
				fewest(0, size, 1);
		ASSERT_TRUE(crossings() <= (least > 3 ? least : 3) + 1e-9)
		TH_LOG("%d ranks cross %g times", size, crossings());
	}
}

TEST(any_order_crosses_once_and_takes_each_input_once)
{
	for (int size = 4; size <= MAX_RANKS; size += 1 + size / 100) {
		int uses[MAX_RANKS] = { 0 };

		place(size, size % 3);
		divide(size, false);
		ASSERT_TRUE(crossings() <= 1 + 1e-9);
		for (int i = 0; i < partials.nr_operands; i++)
			if (!partials.operands[i].partial)
				uses[partials.operands[i].index]++;
		for (int rank = 0; rank < size; rank++)
			ASSERT_EQ(1, uses[rank]);
	}
}

TEST_HARNESS_MAIN
