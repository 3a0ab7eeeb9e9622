// SPDX-License-Identifier: MIT
/* Data-loader identity and shards. Each test starts with no environment. */
#include <libgen.h>
#include <limits.h>

#include <kselftest_harness.h>

#include "identity.h"

#define EXPECT_MESSAGE(text) EXPECT_NE(NULL, strstr(zcoll_last_error(), text))

/* clang-format off */
FIXTURE(loader) {};
/* clang-format on */

FIXTURE_SETUP(loader)
{
	ASSERT_EQ(0, clearenv());
}

FIXTURE_TEARDOWN(loader)
{
}

/* The identity of a child, which is forked, and also runs worker.c if @spawn. */
static const char *child_identity(bool spawn, char *rank, char *size)
{
	static char text[80];
	char path[PATH_MAX] = "";
	int ends[2], status;
	ssize_t len;
	pid_t pid;

	if (pipe(ends) || readlink("/proc/self/exe", path, PATH_MAX - 1) < 0)
		return "no child";
	fflush(NULL);
	pid = fork();
	if (!pid) {
		dup2(ends[1], STDOUT_FILENO);
		if (spawn && !chdir(dirname(path)))
			execl("./worker", "worker", rank, size, NULL);
		if (spawn || (rank && zcoll_set_worker(atoi(rank), atoi(size))))
			_exit(1);
		_exit(dprintf(STDOUT_FILENO, "%s\n", identity()) < 0);
	}
	close(ends[1]);
	len = read(ends[0], text, sizeof(text));
	close(ends[0]);
	if (waitpid(pid, &status, 0) != pid || status || len < 1)
		return "the child failed";
	text[len - 1] = '\0';
	return text;
}

TEST_F(loader, nothing_set_up)
{
	size_t first, count;

	EXPECT_STREQ("0/1 0/1 0/1", identity());
	ASSERT_EQ(0, zcoll_shard(SIZE_MAX, &first, &count));
	EXPECT_EQ(0, first);
	EXPECT_EQ(SIZE_MAX, count);
}

TEST_F(loader, each_launcher_on_many_nodes)
{
	static const char *const names[][2] = {
		{ "ZCOLL_RANK", "ZCOLL_SIZE" },
		{ "RANK", "WORLD_SIZE" },
		{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
		{ "PMI_RANK", "PMI_SIZE" },
		{ "SLURM_PROCID", "SLURM_STEP_NUM_TASKS" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		clearenv();
		setenv("LOCAL_WORLD_SIZE", "8", 1);
		setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "8", 1);
		setenv("MPI_LOCALNRANKS", "8", 1);
		setenv("SLURM_STEP_NUM_NODES", "512", 1);
		setenv(names[i][0], "3000", 1);
		setenv(names[i][1], "4096", 1);
		EXPECT_STREQ("3000/4096 0/1 3000/4096", identity());
	}
}

TEST_F(loader, set_job_overrides_the_launcher_but_not_for_init)
{
	struct zcoll_comm *comm;

	setenv("RANK", "0", 1);
	setenv("WORLD_SIZE", "1", 1);
	ASSERT_EQ(0, zcoll_set_job(2, 3));
	ASSERT_EQ(0, zcoll_set_worker(1, 4));
	EXPECT_STREQ("2/3 1/4 9/12", identity());
	ASSERT_EQ(0, zcoll_init(&comm, NULL));
	EXPECT_EQ(1, zcoll_size(comm));
	zcoll_destroy(comm);
}

TEST_F(loader, forked_and_spawned_workers)
{
	for (int spawn = 0; spawn < 2; spawn++) {
		clearenv();
		setenv("RANK", "5", 1);
		setenv("WORLD_SIZE", "8", 1);
		EXPECT_STREQ("5/8 2/3 17/24", child_identity(spawn, "2", "3"));
		EXPECT_STREQ("5/8 0/1 5/8", identity());

		ASSERT_EQ(0, zcoll_set_job(1, 2));
		EXPECT_STREQ("1/2 0/3 3/6", child_identity(spawn, "0", "3"));

		setenv("ZCOLL_WORKER_RANK", "3", 1);
		setenv("ZCOLL_WORKER_SIZE", "4", 1);
		EXPECT_STREQ("1/2 3/4 7/8", child_identity(spawn, NULL, NULL));
	}
}

TEST_F(loader, a_launched_job_has_its_own_identity)
{
	static const char *const names[][3] = {
		{ "ZCOLL_RANK", "ZCOLL_SIZE", "ZCOLL_LAUNCH" },
		{ "RANK", "WORLD_SIZE", "TORCHELASTIC_ERROR_FILE" },
		{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
		  "PMIX_NAMESPACE" },
		{ "PMI_RANK", "PMI_SIZE", "PMI_FD" },
		{ "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		clearenv();
		ASSERT_EQ(0, zcoll_set_job(1, 2));
		ASSERT_EQ(0, zcoll_set_worker(1, 3));
		/* A program may set these two for itself. */
		setenv(names[i][0], "5", 1);
		setenv(names[i][1], "8", 1);
		EXPECT_STREQ("1/2 1/3 4/6", identity());
		setenv(names[i][2], "7", 1);
		EXPECT_STREQ("5/8 0/1 5/8", child_identity(true, NULL, NULL));

		/* What is chosen for the new job holds. */
		setenv("ZCOLL_JOB_SIZE", "4", 1);
		ASSERT_EQ(0, zcoll_set_worker(1, 3));
		EXPECT_STREQ("1/4 1/3 4/12", child_identity(true, NULL, NULL));
	}
}

TEST_F(loader, so_has_one_from_zcoll_run)
{
	char path[PATH_MAX] = "", first[80], second[80];
	FILE *ranks;

	ASSERT_LT(0, readlink("/proc/self/exe", path, PATH_MAX - 1));
	ASSERT_EQ(0, chdir(dirname(path)));
	ASSERT_EQ(0, zcoll_set_job(2, 3));
	/* NOLINTNEXTLINE(cert-env33-c) */
	ranks = popen("../../../bin/zcoll run -n 2 -- ./worker | /usr/bin/sort",
		      "r");
	ASSERT_NE(NULL, ranks);
	EXPECT_STREQ("0/2 0/1 0/2\n", fgets(first, sizeof(first), ranks) ?: "");
	EXPECT_STREQ("1/2 0/1 1/2\n",
		     fgets(second, sizeof(second), ranks) ?: "");
	EXPECT_EQ(0, pclose(ranks));
}

TEST_F(loader, bad_arguments_change_nothing)
{
	size_t first = 1, count = 1;

	ASSERT_EQ(0, zcoll_set_job(1, 2));
	EXPECT_EQ(-EINVAL, zcoll_set_job(0, 0));
	EXPECT_MESSAGE("set_job: size 0");
	EXPECT_EQ(-EINVAL, zcoll_set_job(-1, 4));
	EXPECT_EQ(-EINVAL, zcoll_set_worker(4, 4));
	EXPECT_MESSAGE("set_worker: rank 4 is not from 0 to 3");
	EXPECT_STREQ("1/2 0/1 1/2", identity());
	EXPECT_EQ(-EINVAL, zcoll_shard(5, NULL, &count));
	EXPECT_EQ(-EINVAL, zcoll_shard(5, &first, NULL));
	count = 1;
	EXPECT_EQ(-EINVAL, zcoll_shard_of(5, 0, 0, &first, &count));
	EXPECT_EQ(0, count);
}

TEST_F(loader, bad_variables_are_named)
{
	static const char *const ranks[] = { "4", "-1", "1x", "4294967297" };
	size_t first, count;

	setenv("ZCOLL_WORKER_SIZE", "4", 1);
	EXPECT_EQ(-EINVAL, zcoll_worker_size());
	EXPECT_MESSAGE("ZCOLL_WORKER_RANK is not set");
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++) {
		setenv("ZCOLL_WORKER_RANK", ranks[i], 1);
		EXPECT_STREQ("0/1 -22/-22 -22/-22", identity());
		EXPECT_EQ(-EINVAL, zcoll_shard(5, &first, &count));
		EXPECT_MESSAGE("ZCOLL_WORKER_RANK=");
	}
	clearenv();
	setenv("RANK", "0", 1);
	setenv("WORLD_SIZE", "0", 1);
	EXPECT_STREQ("-22/-22 0/1 -22/-22", identity());
	EXPECT_MESSAGE("WORLD_SIZE=0");
	setenv("ZCOLL_JOB_RANK", "0", 1);
	EXPECT_EQ(-EINVAL, zcoll_job_rank());
	EXPECT_MESSAGE("ZCOLL_JOB_SIZE is not set");
}

TEST_F(loader, overflow)
{
	size_t first, count;

	ASSERT_EQ(0, zcoll_set_job(INT_MAX - 1, INT_MAX));
	EXPECT_EQ(INT_MAX - 1, zcoll_global_rank());
	ASSERT_EQ(0, zcoll_set_worker(1, 2));
	EXPECT_EQ(-EOVERFLOW, zcoll_global_rank());
	EXPECT_EQ(-EOVERFLOW, zcoll_global_size());
	EXPECT_MESSAGE("2147483647 ranks of 2 workers");
	ASSERT_EQ(0, zcoll_shard(SIZE_MAX, &first, &count));
	EXPECT_EQ(SIZE_MAX - count, first);
	EXPECT_LE(count - SIZE_MAX / INT_MAX / 2, 1);
}

/* With @uneven, each rank has one worker more than the last. */
static void check_tiling(struct __test_metadata *_metadata, size_t items,
			 int ranks, int workers, bool uneven)
{
	size_t next = 0, first, count;

	for (int rank = 0; rank < ranks; rank++, workers += uneven) {
		size_t start = next;

		ASSERT_EQ(0, zcoll_set_job(rank, ranks));
		for (int worker = 0; worker < workers; worker++) {
			ASSERT_EQ(0, zcoll_set_worker(worker, workers));
			ASSERT_EQ(0, zcoll_shard(items, &first, &count));
			ASSERT_EQ(next, first);
			ASSERT_LE(count - items / ranks / workers, 1);
			next += count;
		}
		ASSERT_EQ(0,
			  zcoll_shard_of(items, rank, ranks, &first, &count));
		ASSERT_EQ(start, first);
		ASSERT_EQ(next - start, count);
		ASSERT_EQ(items / ranks + ((size_t)rank < items % ranks),
			  count);
	}
	ASSERT_EQ(items, next);
}

TEST_F(loader, shards_lose_and_repeat_nothing)
{
	for (size_t n = 0; n < 100; n++) {
		size_t items = n < 70 ? n : SIZE_MAX - (n - 70);

		for (int ranks = 1; ranks <= 7; ranks++)
			for (int workers = 1; workers <= 5; workers++) {
				check_tiling(_metadata, items, ranks, workers,
					     false);
				check_tiling(_metadata, items, ranks, workers,
					     true);
			}
	}
}

TEST_HARNESS_MAIN
