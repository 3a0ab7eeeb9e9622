// SPDX-License-Identifier: MIT
/* remote= counts the bytes that come from another socket, and no others. */
#include "../harness/each_path.h"

#define TWO_SOCKETS "package:2 core:2 pu:1"

struct setting {
	const char *machine, *placement, *order;
};

static void describe(struct rank *r)
{
	const struct setting *setting = r->arg;

	CHECK_OK(setenv("ZCOLL_STATS", "1", 1));
	CHECK_OK(setenv("HWLOC_SYNTHETIC", setting->machine, 1));
	CHECK_OK(setenv("ZCOLL_TEST_PLACEMENT", setting->placement ?: "", 1));
	CHECK_OK(setenv("ZCOLL_REDUCE_ORDER", setting->order ?: "", 1));
}

static uint64_t total(const struct zcoll_stats *stats)
{
	uint64_t sum = 0;

	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		sum += stats->bytes[path];
	return sum;
}

/* Since @mark, we took @blocks of @count floats, @remote of them from afar. */
static void check_taken(struct path_mark *mark, size_t count, int blocks,
			int remote)
{
	struct zcoll_stats before = mark->stats;

	*mark = path_mark(mark->comm);
	CHECK_EQ(total(&mark->stats) - total(&before),
		 blocks * count * sizeof(float));
	CHECK_EQ(mark->stats.remote - before.remote,
		 remote * count * sizeof(float));
}

/* Ranks 0 and 1 are on one socket, and 2 and 3 on the other. */
static void move_blocks(struct rank *r, struct zcoll_comm *comm, size_t count)
{
	struct buffer in = floats_for(r, 4 * count);
	struct buffer out = floats_for(r, 4 * count);
	struct path_mark mark = path_mark(comm);
	const struct zcoll_message ring[] = {
		{ ZCOLL_SEND, (r->rank + 1) % 4, 0, ZCOLL_F32, in.data, count },
		{ ZCOLL_RECV, (r->rank + 3) % 4, 0, ZCOLL_F32, out.data,
		  count },
	};

	check_context("%zu floats", count);
	values_fill(in.data, 4 * count, r->rank, 0);
	CHECK_OK(zcoll_alltoall(comm, in.data, out.data, count, ZCOLL_F32,
				NULL));
	check_taken(&mark, count, 3, 2);
	CHECK_OK(zcoll_gather(comm, in.data, out.data, count, ZCOLL_F32, 3,
			      NULL));
	check_taken(&mark, count, r->rank == 3 ? 3 : 0, r->rank == 3 ? 2 : 0);
	CHECK_OK(zcoll_scan(comm, in.data, out.data, count, ZCOLL_F32,
			    ZCOLL_SUM, NULL));
	check_taken(&mark, count, r->rank, r->rank & 2);
	CHECK_OK(zcoll_batch(comm, ring, ARRAY_SIZE(ring), NULL));
	check_taken(&mark, count, 1, r->rank % 2 == 0);
	buffer_free(&in);
	buffer_free(&out);
}

static void move_all_sizes(struct rank *r)
{
	struct zcoll_comm *early;

	move_blocks(r, r->comm, 2);
	move_blocks(r, r->comm, 100000);
	CHECK_OK(zcoll_dup(r->comm, &early,
			   ZCOLL_INIT_OPTS(.flags = ZCOLL_RETURN_EARLY)));
	move_blocks(r, early, 100);
	CHECK_OK(zcoll_destroy(early));
}

TEST_F(path, each_block_counts_by_its_giver)
{
	const struct setting setting = { TWO_SOCKETS };
	struct job job = { .size = 4,
			   .paths = variant->name,
			   .before_init = describe,
			   .body = move_all_sizes,
			   .arg = &setting };

	ASSERT_EQ(0, job_run(&job));
}

static void sum_two_floats(struct rank *r)
{
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 2, 0);
}

static const char *printed(struct job *job, int size, struct setting setting)
{
	job_release(job);
	*job = (struct job){ .size = size,
			     .before_init = describe,
			     .body = sum_two_floats,
			     .arg = &setting };
	return job_run(job) ? "failed: remote= ZCOLL_REDUCE_ORDER" :
			      job_stderr(job, 0);
}

TEST(the_line_has_the_key_whenever_there_are_sockets)
{
	struct job job = { 0 };

	EXPECT_TRUE(mentions(printed(&job, 2, (struct setting){ TWO_SOCKETS }),
			     " remote=8"));
	EXPECT_TRUE(mentions(printed(&job, 2,
				     (struct setting){ TWO_SOCKETS, "0,1" }),
			     " remote=0"));
	EXPECT_TRUE(mentions(
		printed(&job, 2, (struct setting){ TWO_SOCKETS, "unbound" }),
		" remote=0"));
	EXPECT_FALSE(strstr(
		printed(&job, 2, (struct setting){ "package:1 core:4 pu:1" }),
		"remote"));
}

TEST(cyclic_placement_points_to_the_setting_once)
{
	struct job job = { 0 };

	EXPECT_TRUE(strstr(printed(&job, 4,
				   (struct setting){ TWO_SOCKETS, "cyclic" }),
			   "ZCOLL_REDUCE_ORDER=placement"));
	EXPECT_EQ(4 + 1, job_notices(&job, -1));
	EXPECT_FALSE(strstr(printed(&job, 4, (struct setting){ TWO_SOCKETS }),
			    "ZCOLL_REDUCE_ORDER"));
	EXPECT_FALSE(strstr(
		printed(&job, 4,
			(struct setting){ TWO_SOCKETS, "cyclic", "placement" }),
		"ZCOLL_REDUCE_ORDER"));
}

TEST_HARNESS_MAIN
