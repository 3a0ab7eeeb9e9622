// SPDX-License-Identifier: MIT
/* Jobs in what containers and shared nodes give them. */
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "../harness/host.h"
#include "../harness/selftest.h"
#include "../harness/guest.h"
#include "sums.h"

#define SHM "/dev/shm"
#define MEETING "/run/zcoll-selftest"

static void mount_small_shm(void)
{
	CHECK(enter_namespaces());
	CHECK_OK(mount("none", SHM, "tmpfs", 0, "size=64m"));
}

static void sum_256_mib(struct rank *r)
{
	void *data = malloc(256 * MIB);
	struct statvfs shm;

	CHECK(data);
	CHECK_SUM_BY(r->comm, data, data, 256 * MIB, 0, ZCOLL_PATH_SHM);
	free(data);
	CHECK_OK(statvfs(SHM, &shm));
	CHECK_EQ(shm.f_bfree, shm.f_blocks);
}

TEST(small_dev_shm_does_not_limit_a_staged_message)
{
	struct job job = {
		.size = 4, .paths = "shm", .body = sum_256_mib, .seconds = 40
	};

	mount_small_shm();
	ASSERT_EQ(0, job_run(&job));
}

static void sum_on_path(struct rank *r)
{
	CHECK_NEW_SUM_BY(r->comm, mem_for_path(r->job->paths), 2 * MIB,
			 path_by_name(r->job->paths ?: "pin"));
}

static int run_each_path(void)
{
	static const char *const paths[] = { "shm", "cma", "map", "pin" };
	struct job job = { .size = 4, .body = sum_on_path };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		job.paths = paths[i];
		if (job_run(&job))
			return -1;
	}
	return 0;
}

TEST(every_path_works_with_dev_shm_full)
{
	int fd;

	mount_small_shm();
	fd = creat(SHM "/filler", 0600);
	ASSERT_EQ(0, posix_fallocate(fd, 0, 64 * MIB));
	ASSERT_EQ(ENOSPC, posix_fallocate(fd, 64 * MIB, 1));
	ASSERT_EQ(0, run_each_path());
}

TEST(every_path_works_with_no_dev_shm)
{
	private_dev(0666);
	ASSERT_NE(0, access(SHM, F_OK));
	ASSERT_EQ(0, run_each_path());
}

enum event {
	STARTED,
	SUMMED,
};

static void be_some_user(struct rank *r)
{
	become_user(SOME_USER);
	job_post(r->job, STARTED);
}

static void be_other_user(struct rank *r)
{
	become_user(OTHER_USER);
}

static void sum_for_ever(struct rank *r)
{
	for (;;) {
		CHECK_NEW_SUM_BY(r->comm, MEM_MALLOC, MIB, ZCOLL_PATH_PIN);
		CHECK_NEW_SUM_BY(r->comm, MEM_ZCOLL, MIB, ZCOLL_PATH_MAP);
		job_post(r->job, SUMMED);
	}
}

static int sysv_lines(void)
{
	return count_lines("/proc/sysvipc/shm") +
	       count_lines("/proc/sysvipc/sem") +
	       count_lines("/proc/sysvipc/msg");
}

TEST(killed_jobs_leave_nothing_and_another_user_takes_the_name)
{
	struct job job = { .size = 3,
			   .before_init = be_some_user,
			   .body = sum_for_ever,
			   .killed = ALL_RANKS,
			   .root = "localhost:29500" };
	int sysv, sockets = count_lines("/proc/net/unix");

	mount_small_shm();
	/* The build folder may be under /tmp. */
	open_build();
	ASSERT_EQ(0, mount("none", "/tmp", "tmpfs", 0, NULL));
	sysv = sysv_lines();
	for (int i = 0; i < 50; i++) {
		job_start(&job);
		/* Most die in or near init; some are sure to hold pins. */
		EXPECT_TRUE(job_await(&job, i % 10 ? STARTED : SUMMED, 1));
		sleep_ms(mix64(now_ms()) % (i + 1));
		job_kill(&job);
		ASSERT_EQ(0, job_wait(&job));
	}
	EXPECT_EQ(0, count_entries(SHM));
	EXPECT_EQ(0, count_entries("/tmp"));
	EXPECT_EQ(sysv, sysv_lines());
	EXPECT_EQ(sockets, count_lines("/proc/net/unix"));
	check_module_idle();

	job.before_init = be_other_user;
	job.body = sum_on_path;
	job.killed = 0;
	ASSERT_EQ(0, job_run(&job));
}

FIXTURE(isolated)
{
	struct job job;
};

FIXTURE_VARIANT(isolated)
{
	int network;
	const char *root;
};

FIXTURE_VARIANT_ADD(isolated, one_network){ 0, "" };

FIXTURE_VARIANT_ADD(isolated, one_folder){ CLONE_NEWNET, MEETING "/root" };

/* Returns in process 1 of new namespaces. The rank's first process waits for it. */
static void isolate(struct rank *r)
{
	const FIXTURE_VARIANT(isolated) *isolated = r->arg;
	pid_t child;
	int status;

	become_user(SOME_USER);
	CHECK_OK(unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC |
			 isolated->network));
	write_text("/proc/self/uid_map", "0 %d 1", SOME_USER);
	child = fork();
	if (child) {
		CHECK_EQ(waitpid(child, &status, 0), child);
		CHECK_EQ(status, 0);
		_exit(0);
	}
	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	CHECK_EQ(getpid(), 1);
}

FIXTURE_SETUP(isolated)
{
	ASSERT_EQ(0, mkdir(MEETING, 0700));
	ASSERT_EQ(0, chown(MEETING, SOME_USER, SOME_USER));
	self->job = (struct job){ .size = 2,
				  .before_init = isolate,
				  .arg = variant };
	snprintf(self->job.root, sizeof(self->job.root), "%s", variant->root);
}

FIXTURE_TEARDOWN(isolated)
{
	/* This fails if the socket was left. */
	EXPECT_EQ(0, rmdir(MEETING));
	check_module_idle();
}

TEST_F(isolated, results_are_right)
{
	static const char *const paths[] = { NULL, "map", "shm" };

	self->job.body = sum_on_path;
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		self->job.paths = paths[i];
		ASSERT_EQ(0, job_run(&self->job));
	}
}

static void init_is_refused(struct rank *r)
{
	struct zcoll_comm *comm;

	CHECK_EQ(zcoll_init(&comm, NULL), -EOPNOTSUPP);
	CHECK_MESSAGE("PID namespace");
}

/* By its number, each would read itself. */
TEST_F(isolated, cma_is_refused)
{
	self->job.paths = "cma";
	self->job.no_init = true;
	self->job.body = init_is_refused;
	ASSERT_EQ(0, job_run(&self->job));
}

static void outlive_the_peer(struct rank *r)
{
	_Atomic int64_t *death = r->shared;
	int err;

	sum_on_path(r);
	job_post(r->job, SUMMED);
	while (r->job->killed & RANK_BIT(r->rank))
		pause();
	err = zcoll_barrier(r->comm, NULL);
	CHECK_EQ(err, -ECONNRESET);
	CHECK(*death);
	CHECK_WITHIN(*death, 1000);
	CHECK_MESSAGE("rank %d", !r->rank);
}

TEST_F(isolated, death_is_seen_and_life_is_not_mistaken_for_it)
{
	struct job *job = &self->job;

	job->body = outlive_the_peer;
	for (int victim = 0; victim < 2; victim++) {
		job->killed = RANK_BIT(victim);
		job_start(job);
		EXPECT_TRUE(job_await(job, SUMMED, 2));
		sleep_ms(250);
		*(_Atomic int64_t *)job->shared = now_ms();
		EXPECT_EQ(0, kill(job->pids[victim], SIGKILL));
		ASSERT_EQ(0, job_wait(job));
	}
}

TEST_HARNESS_MAIN
