// SPDX-License-Identifier: MIT
/* Three nodes: the last is lost in mid-collective, and the others go on. */
#include <sys/wait.h>

#include "../../harness/guest.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#define VICTIM 2

enum event {
	READY,
	STOPPED,
	LEFT
};

/* Long enough for a healthy call, which the first one measures. */
static uint64_t deadline_ms;

static int work_until_failure(struct rank *r, bool timed)
{
	struct sum sum = sum_make(r, r->comm, 96 * KIB, 0);
	struct path_mark mark = path_mark(r->comm);
	int64_t start = now_ms();
	int err;

	CHECK_OK(sum_call(&sum, NULL));
	CHECK_PATH(&mark, site_path());
	deadline_ms = 2000 + 2 * (now_ms() - start);
	CHECK_OK(zcoll_allreduce(r->comm, &deadline_ms, &deadline_ms, 1,
				 ZCOLL_U64, ZCOLL_MAX, NULL));
	CHECK_OK(sum_call(&sum, NULL));
	job_post(r->job, READY);
	do {
		CHECK_SUMS(sum.out.data, sum.count, r->size, 0);
		start = now_ms();
		err = sum_call(&sum,
			       ZCOLL_OPTS(.timeout_ms = timed ? deadline_ms :
								0));
	} while (!err);
	CHECK(err == -ETIMEDOUT || err == -ECONNRESET);
	CHECK_WITHIN(start + deadline_ms, 2000);
	sum_free(&sum);
	return err;
}

static void go_on(struct rank *r)
{
	struct zcoll_comm *smaller;
	struct path_mark mark;

	CHECK_OK(zcoll_shrink(r->comm, &smaller,
			      ZCOLL_INIT_OPTS(.timeout_ms = deadline_ms)));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = smaller;
	CHECK_EQ(zcoll_size(smaller), 2);
	mark = path_mark(smaller);
	CHECK_ALLREDUCE(smaller, MEM_MALLOC, SUM_COUNT, 1);
	CHECK_PATH(&mark, site_path());
}

static void survive_a_death(struct rank *r)
{
	CHECK_EQ(work_until_failure(r, false), -ECONNRESET);
	CHECK_MESSAGE("rank 2 on node2");
	CHECK_MESSAGE("died");
	go_on(r);
}

/* The rank that is named may be one that was itself waiting for the victim. */
static void survive_silence(struct rank *r)
{
	work_until_failure(r, true);
	CHECK(strstr(zcoll_last_error(), " on node"));
	if (r->rank != VICTIM)
		go_on(r);
}

TEST(survivors_of_a_killed_process_shrink_and_go_on)
{
	struct site site = { .paths = { "rdma", "verbs", "rdma" },
			     .body = survive_a_death,
			     .job.killed = site_node == VICTIM };

	site_start(&site);
	EXPECT_TRUE(job_await(&site.job, READY, 1));
	site_control("sync");
	if (site_node == VICTIM)
		kill(site.job.pids[0], SIGKILL);
	ASSERT_EQ(0, job_wait(&site.job));
}

static void leave_the_stopped_behind(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_comm *smaller;

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 1);
	CHECK_PATH(&mark, site_path());
	job_post(r->job, READY);
	CHECK(job_await(r->job, STOPPED, 1));
	if (r->rank == VICTIM) {
		CHECK_EQ(zcoll_shrink(r->comm, &smaller, NULL), -ETIMEDOUT);
		CHECK_MESSAGE("went on without it");
		return;
	}
	deadline_ms = 2000;
	go_on(r);
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	job_post(r->job, LEFT);
}

/* It has no socket to the others, and cannot answer when they connect. */
TEST(a_stopped_process_learns_that_it_is_late)
{
	struct site site = { .paths = { "rdma", "verbs", "rdma" },
			     .body = leave_the_stopped_behind };
	siginfo_t info;

	site_start(&site);
	EXPECT_TRUE(job_await(&site.job, READY, 1));
	site_control("sync");
	if (site_node == VICTIM) {
		kill(site.job.pids[0], SIGSTOP);
		waitid(P_PID, site.job.pids[0], &info,
		       WSTOPPED | WEXITED | WNOWAIT);
	}
	site_control("sync");
	job_post(&site.job, STOPPED);
	if (site_node != VICTIM)
		EXPECT_TRUE(job_await(&site.job, LEFT, 1));
	site_control("sync");
	if (site_node == VICTIM)
		kill(site.job.pids[0], SIGCONT);
	ASSERT_EQ(0, job_wait(&site.job));
}

static int lose_the_victim(const char *how)
{
	struct site site = { .paths = { "rdma", "verbs", "rdma" },
			     .body = survive_silence };
	int err;

	site_start(&site);
	job_await(&site.job, READY, 1);
	site_control("sync");
	if (site_node == VICTIM)
		site_control(how);
	err = job_wait(&site.job);
	site_control("sync");
	site_control("mend");
	check_module_idle();
	return err;
}

TEST(survivors_of_a_cut_link_shrink_and_go_on)
{
	ASSERT_EQ(0, lose_the_victim("cut"));
}

TEST(survivors_of_a_killed_node_shrink_and_go_on)
{
	ASSERT_EQ(0, lose_the_victim("kill"));
}

TEST_HARNESS_MAIN
