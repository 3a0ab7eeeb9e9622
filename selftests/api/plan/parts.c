// SPDX-License-Identifier: MIT
/* Partitions: along an axis, by a user's function, and in a plan. */
#include "common.h"

static const size_t shape[] = { 5, 2, 7, 1500 };

#define ELEMENTS ((size_t)5 * 2 * 7 * 1500)

/* Whether element @i of the array is in part @part of @lengths along @axis. */
static bool belongs(size_t i, size_t axis, const size_t *lengths, int part)
{
	size_t start = 0;

	for (size_t inner = ARRAY_SIZE(shape) - 1; inner > axis; inner--)
		i /= shape[inner];
	for (int before = 0; before < part; before++)
		start += lengths[before];
	return i % shape[axis] - start < lengths[part];
}

static void there_and_back(struct rank *r, size_t axis, const size_t *lengths,
			   bool even, const char *algorithm)
{
	struct buffer whole = buffer_alloc(MEM_ZCOLL, ELEMENTS * 4, 0);
	struct buffer part = buffer_alloc(MEM_ZCOLL, ELEMENTS * 4, 0);
	const struct zcoll_opts *opts = ZCOLL_OPTS(.algorithm = algorithm);
	uint32_t *all = whole.data, *mine = part.data;
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_partition *partition;
	size_t count, seen = 0;

	check_context("axis %zu, by %s", axis, algorithm ?: "the node");
	for (size_t i = 0; r->rank == 1 && i < ELEMENTS; i++)
		all[i] = i;
	CHECK_OK(zcoll_partition_axis(shape, ARRAY_SIZE(shape), axis, r->size,
				      even ? NULL : lengths, &partition));
	CHECK_OK(zcoll_partition_count(partition, r->rank, &count));
	CHECK_OK(zcoll_scatter_parts(r->comm, all, partition, mine, count,
				     ZCOLL_U32, 1, opts));
	for (size_t i = 0; i < ELEMENTS; i++)
		if (belongs(i, axis, lengths, r->rank))
			CHECK_EQ(mine[seen++], i);
	CHECK_EQ(seen, count);
	if (count && r->rank != 1)
		CHECK_PATH(&mark, ZCOLL_PATH_MAP);

	CHECK_OK(zcoll_gather_parts(r->comm, mine, count, all,
				    r->rank ? NULL : partition, ZCOLL_U32, 0,
				    opts));
	for (size_t i = 0; !r->rank && i < ELEMENTS; i++)
		CHECK_EQ(all[i], i);
	zcoll_partition_destroy(partition);
	buffer_free(&whole);
	buffer_free(&part);
}

static void axes(struct rank *r)
{
	static const size_t even[][3] = {
		{ 2, 2, 1 }, { 1, 1, 0 }, { 3, 2, 2 }, { 500, 500, 500 }
	};

	for (int planned = 0; planned < 2; planned++) {
		const char *algorithm = planned ? "direct" : NULL;

		for (size_t axis = 0; axis < ARRAY_SIZE(shape); axis++)
			there_and_back(r, axis, even[axis], true, algorithm);
		there_and_back(r, 2, (size_t[]){ 1, 0, 6 }, false, algorithm);
	}
}
JOB_TEST(axes, 3, .paths = "map")

/* Deals out 12 elements in turn to 3 parts, each interval being @arg long. */
static int cyclic(int part, size_t index, struct zcoll_interval *interval,
		  void *arg)
{
	*interval = (struct zcoll_interval){ index * 3 + part, *(size_t *)arg };
	return index < 4;
}

static void functions(struct rank *r)
{
	int32_t all[13], mine[8];
	struct zcoll_partition *partition;
	struct zcoll_request *request;
	size_t width = 2;

	for (int i = 0; i < 13; i++)
		all[i] = 100 + i;
	CHECK_EQ(zcoll_partition_create(12, 3, cyclic, &width, &partition),
		 -EINVAL);
	CHECK_MESSAGE("interval 3 of part 2 is out of bounds");
	CHECK_OK(zcoll_partition_create(13, 3, cyclic, &width, &partition));
	CHECK_EQ(zcoll_gather_parts(r->comm, mine, 8, all, partition, ZCOLL_I32,
				    r->rank, NULL),
		 -EINVAL);
	CHECK_MESSAGE("intervals overlap");
	CHECK_OK(zcoll_scatter_parts(r->comm, all, partition, mine, 8,
				     ZCOLL_I32, 0,
				     ZCOLL_OPTS(.request = &request)));
	zcoll_partition_destroy(partition);
	CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
	zcoll_request_free(request);
	for (int i = 0; i < 8; i++)
		CHECK_EQ(mine[i], 100 + i / 2 * 3 + r->rank + i % 2);

	CHECK_EQ(zcoll_partition_axis(shape, 4, 4, 3, NULL, &partition),
		 -EINVAL);
	CHECK_EQ(zcoll_partition_axis(shape, 4, 0, 2, (size_t[]){ 2, 2 },
				      &partition),
		 -EINVAL);
	CHECK_OK(zcoll_partition_axis(shape, 1, 0, 3, NULL, &partition));
	CHECK_EQ(zcoll_scatter_parts(r->comm, all, partition, mine, 2,
				     ZCOLL_I32, 0, NULL),
		 -EPROTO);
	zcoll_partition_destroy(partition);
}
JOB_TEST(functions, 3)

/* A reduce_scatter whose blocks are cyclic. */
static void in_a_plan(struct rank *r)
{
	const struct zcoll_plan_place sum = { ZCOLL_PLAN_OUT, .packed = 1 };
	struct zcoll_plan *plan = new_plan(r);
	struct zcoll_partition *partition;
	int32_t in[12], out[4];
	size_t width = 1;

	CHECK_OK(zcoll_partition_create(12, 3, cyclic, &width, &partition));
	zcoll_plan_add_part(plan,
			    ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_COPY,
					    .to = sum, .left = IN(0)),
			    partition, r->rank);
	for (int hop = 1; hop < 3; hop++) {
		int to = (r->rank + hop) % 3, from = (r->rank + 3 - hop) % 3;

		zcoll_plan_add_part(plan,
				    ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_SEND,
						    .flags = ZCOLL_PLAN_FENCE,
						    .peer = to, .left = IN(0)),
				    partition, to);
		zcoll_plan_add_part(
			plan,
			ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_RECV_REDUCE,
					.peer = from, .to = sum, .left = sum),
			partition, r->rank);
	}
	zcoll_partition_destroy(partition);
	CHECK_OK(zcoll_plan_commit(plan));
	for (int i = 0; i < 12; i++)
		in[i] = i << (4 * r->rank);
	CHECK_OK(zcoll_plan_run(r->comm, plan, in, 12, out, 4, NULL));
	for (int i = 0; i < 4; i++)
		CHECK_EQ(out[i], (3 * i + r->rank) * 0x111L);
	zcoll_plan_destroy(plan);
}
JOB_TEST(in_a_plan, 3)

TEST_HARNESS_MAIN
