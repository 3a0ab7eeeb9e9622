// SPDX-License-Identifier: MIT
/* Ranks that die or stop while peers read their pages, and rmmod under a job. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "../harness/selftest.h"
#include "../harness/guest.h"
#include "sums.h"

#define RANKS 3

enum event {
	LOOPING,
	CHILD_READY,
	RELEASE_CHILD,
};

/* In job->shared. */
struct board {
	_Atomic int64_t death;
	atomic_bool stop;
};

/* The victim exits by itself unless job->killed says that it is killed. */
struct plot {
	int victim;
	size_t bytes;
};

static void regroup_without(struct rank *r, int victim)
{
	char text[16];

	CHECK_OK(zcoll_destroy(r->comm));
	snprintf(text, sizeof(text), "%d", r->rank - (r->rank > victim));
	CHECK_OK(setenv("ZCOLL_RANK", text, 1));
	snprintf(text, sizeof(text), "%d", r->size - 1);
	CHECK_OK(setenv("ZCOLL_SIZE", text, 1));
	CHECK_OK(zcoll_init(&r->comm, NULL));
	CHECK_NEW_SUM_BY(r->comm, MEM_MALLOC, MIB, ZCOLL_PATH_PIN);
}

static void loop_until_death(struct rank *r)
{
	const struct plot *plot = r->arg;
	struct buffer in = buffer_alloc(MEM_MALLOC, plot->bytes, 0);
	struct buffer out = buffer_alloc(MEM_MALLOC, plot->bytes, 0);
	struct board *board = r->shared;
	int err;

	CHECK_SUM_BY(r->comm, in.data, out.data, in.bytes, 0, ZCOLL_PATH_PIN);
	job_post(r->job, LOOPING);
	if (r->rank == plot->victim && !r->job->killed) {
		job_barrier(r);
		board->death = now_ms();
		exit(0);
	}
	job_barrier(r);
	/* A dead rank's pages read as zeros, which must not pass for a result. */
	while (!(err = words_sum(r->comm, in.data, out.data, in.bytes)))
		CHECK_WORDS(out.data, out.bytes, 0, r->size, 0);
	CHECK_EQ(err, -ECONNRESET);
	CHECK_WITHIN(board->death, 2000);
	CHECK_MESSAGE("rank %d", plot->victim);
	buffer_free(&out);
	buffer_free(&in);
	regroup_without(r, plot->victim);
}

TEST(survivors_name_a_killed_rank_and_regroup)
{
	for (int victim = 0; victim < RANKS; victim++) {
		struct plot plot = { victim, victim ? 2 * MIB : 16 * MIB };
		struct job job = { .size = RANKS,
				   .body = loop_until_death,
				   .arg = &plot,
				   .killed = RANK_BIT(victim) };

		job_start(&job);
		EXPECT_TRUE(job_await(&job, LOOPING, RANKS));
		sleep_ms(10 + mix64(now_ms()) % 50);
		((struct board *)job.shared)->death = now_ms();
		EXPECT_EQ(0, kill(job.pids[victim], SIGKILL));
		ASSERT_EQ(0, job_wait(&job));
		check_module_idle();
	}
}

TEST(survivors_name_a_rank_that_exits)
{
	struct plot plot = { 1, MIB };
	struct job job = { .size = RANKS,
			   .body = loop_until_death,
			   .arg = &plot };

	ASSERT_EQ(0, job_run(&job));
	check_module_idle();
}

static void loop_until_told(struct rank *r)
{
	struct buffer buf = buffer_alloc(MEM_MALLOC, MIB, 0);
	struct board *board = r->shared;
	uint8_t stop = 0;

	for (unsigned int round = 0; !stop; round++) {
		stop = board->stop;
		CHECK_SUM_BY(r->comm, buf.data, buf.data, MIB, round,
			     ZCOLL_PATH_PIN);
		CHECK_OK(zcoll_allreduce(r->comm, &stop, &stop, 1, ZCOLL_U8,
					 ZCOLL_MIN, NULL));
		if (!round)
			job_post(r->job, LOOPING);
	}
	buffer_free(&buf);
}

TEST(stopped_rank_is_not_taken_for_dead)
{
	struct job job = { .size = RANKS, .body = loop_until_told };

	job_start(&job);
	EXPECT_TRUE(job_await(&job, LOOPING, RANKS));
	EXPECT_EQ(0, kill(job.pids[1], SIGSTOP));
	sleep_ms(3000);
	((struct board *)job.shared)->stop = true;
	EXPECT_EQ(0, kill(job.pids[1], SIGCONT));
	ASSERT_EQ(0, job_wait(&job));
}

static void die_before_the_child(struct rank *r)
{
	struct board *board = r->shared;
	void *data = map_pages(MIB);

	CHECK_SUM_BY(r->comm, data, data, MIB, 0, ZCOLL_PATH_PIN);
	job_barrier(r);
	if (r->rank == 1) {
		if (!fork()) {
			job_post(r->job, CHILD_READY);
			_exit(!job_await(r->job, RELEASE_CHILD, 1));
		}
		CHECK(job_await(r->job, CHILD_READY, 1));
		board->death = now_ms();
		raise(SIGKILL);
	}
	CHECK_EQ(words_sum(r->comm, data, data, MIB), -ECONNRESET);
	CHECK_WITHIN(board->death, 1000);
	CHECK_MESSAGE("rank 1");
}

TEST(living_child_neither_hides_a_death_nor_holds_the_module)
{
	struct job job = { .size = RANKS,
			   .body = die_before_the_child,
			   .killed = RANK_BIT(1) };
	int status;

	ASSERT_EQ(0, prctl(PR_SET_CHILD_SUBREAPER, 1));
	ASSERT_EQ(0, job_run(&job));
	check_module_idle();
	job_post(&job, RELEASE_CHILD);
	ASSERT_LT(0, wait(&status));
	EXPECT_EQ(0, status);
}

static int unload(void)
{
	/* An earlier test may have left this one loaded. */
	syscall(SYS_delete_module, "zcoll_rdma", O_NONBLOCK);
	return syscall(SYS_delete_module, "zcoll", O_NONBLOCK) ? errno : 0;
}

static void load(void)
{
	int fd = open(getenv("MODULE_PATH") ?: "", O_RDONLY | O_CLOEXEC);

	CHECK(fd >= 0);
	CHECK_OK(syscall(SYS_finit_module, fd, "", 0));
	CHECK_OK(chmod(DEVICE, 0666));
	close(fd);
}

TEST(rmmod_is_refused_and_the_job_is_unharmed)
{
	struct job job = { .size = RANKS, .body = loop_until_told };

	job_start(&job);
	EXPECT_TRUE(job_await(&job, LOOPING, RANKS));
	for (int i = 0; i < 10; i++) {
		EXPECT_EQ(EWOULDBLOCK, unload());
		sleep_ms(10);
	}
	((struct board *)job.shared)->stop = true;
	ASSERT_EQ(0, job_wait(&job));
}

static void sum_by_path(struct rank *r)
{
	CHECK_NEW_SUM_BY(r->comm, MEM_MALLOC, MIB, path_by_name(r->arg));
}

static void sum_without_the_module(struct rank *r)
{
	sum_by_path(r);
	if (r->rank == 0)
		check_info("pin", "no", "No such file", "insmod");
}

TEST(rmmod_works_after_a_kill_and_jobs_follow_the_module)
{
	struct job job = { .size = RANKS,
			   .body = loop_until_told,
			   .killed = ALL_RANKS };
	struct job without = { .size = 2,
			       .body = sum_without_the_module,
			       .arg = "shm" };
	struct job with = { .size = 2, .body = sum_by_path, .arg = "pin" };
	int64_t start;
	int err;

	job_start(&job);
	EXPECT_TRUE(job_await(&job, LOOPING, RANKS));
	job_kill(&job);
	ASSERT_EQ(0, job_wait(&job));
	for (start = now_ms(); (err = unload()) == EWOULDBLOCK; sleep_ms(5))
		CHECK_WITHIN(start, 1000);
	ASSERT_EQ(0, err);
	EXPECT_EQ(0, job_run(&without));
	load();
	EXPECT_EQ(0, job_run(&with));
}

TEST_HARNESS_MAIN
