// SPDX-License-Identifier: MIT
/*
 * Yama forbids path cma between ranks, and has no say over the module. Its last
 * level holds until reboot, so this program gets a guest of its own.
 */
#include "../harness/selftest.h"
#include "../harness/guest.h"
#include "sums.h"

#define SCOPE "/proc/sys/kernel/yama/ptrace_scope"

static void be_user(struct rank *r)
{
	become_user(SOME_USER);
}

static void be_user_without_module(struct rank *r)
{
	private_dev(0);
	become_user(SOME_USER);
}

static void gather_by(struct rank *r, enum zcoll_path path)
{
	struct buffer out = buffer_alloc(MEM_MALLOC, r->size * MIB, 0);
	struct path_mark mark = path_mark(r->comm);
	void *in = out.data + r->rank * MIB;

	words_fill(in, MIB, r->rank, path);
	CHECK_OK(zcoll_allgather(r->comm, in, out.data, MIB, ZCOLL_U8, NULL));
	for (int rank = 0; rank < r->size; rank++)
		CHECK_WORDS(out.data + rank * MIB, MIB, rank, 1, path);
	CHECK_PATH(&mark, path);
	buffer_free(&out);
}

static void gather_by_pin(struct rank *r)
{
	gather_by(r, ZCOLL_PATH_PIN);
}

static void gather_by_shm(struct rank *r)
{
	gather_by(r, ZCOLL_PATH_SHM);
	if (r->rank == 0)
		check_info("cma", "no", "ptrace_scope", "ptrace_scope=0");
}

static void gather_by_cma(struct rank *r)
{
	gather_by(r, ZCOLL_PATH_CMA);
	if (r->rank == 0)
		check_info("cma", "yes", "one copy", NULL);
}

static void init_is_refused(struct rank *r)
{
	struct zcoll_comm *comm;

	CHECK_EQ(zcoll_init(&comm, NULL), -EOPNOTSUPP);
	CHECK_MESSAGE("cma");
	CHECK_MESSAGE("%s", strerror(EPERM));
}

TEST(scope_0_allows_cma)
{
	struct job job = { .size = 3,
			   .before_init = be_user_without_module,
			   .body = gather_by_cma };

	write_text(SCOPE, "0");
	ASSERT_EQ(0, job_run(&job));
}

enum event {
	GATHERED,
	RAISED,
};

static void lose_cma(struct rank *r)
{
	void *data = map_pages(MIB);

	gather_by(r, ZCOLL_PATH_CMA);
	job_post(r->job, GATHERED);
	CHECK(job_await(r->job, RAISED, 1));
	CHECK_SUM_BY(r->comm, data, data, MIB, 0, ZCOLL_PATH_SHM);
	gather_by(r, ZCOLL_PATH_SHM);
}

TEST(scope_raised_in_mid_job_costs_one_notice_a_rank_at_most)
{
	struct job job = { .size = 3,
			   .paths = "cma",
			   .before_init = be_user,
			   .body = lose_cma };

	write_text(SCOPE, "0");
	job_start(&job);
	EXPECT_TRUE(job_await(&job, GATHERED, job.size));
	write_text(SCOPE, "1");
	job_post(&job, RAISED);
	ASSERT_EQ(0, job_wait(&job));
	EXPECT_LE(1, job_notices(&job, -1));
	for (int rank = 0; rank < job.size; rank++)
		EXPECT_GE(1, job_notices(&job, rank));
}

TEST(scopes_1_to_3_leave_pin_and_shm)
{
	struct job jobs[] = {
		{ .size = 3, .before_init = be_user, .body = gather_by_pin },
		{ .size = 3,
		  .before_init = be_user_without_module,
		  .body = gather_by_shm },
		{ .size = 3,
		  .before_init = be_user,
		  .body = init_is_refused,
		  .paths = "cma",
		  .no_init = true },
	};

	for (int scope = 1; scope <= 3; scope++) {
		TH_LOG("scope %d", scope);
		write_text(SCOPE, "%d", scope);
		for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
			ASSERT_EQ(0, job_run(&jobs[i]));
			EXPECT_GE(1, job_notices(&jobs[i], -1));
		}
	}
}

TEST_HARNESS_MAIN
