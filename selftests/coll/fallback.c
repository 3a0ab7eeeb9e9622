// SPDX-License-Identifier: MIT
/* A path that is missing or forbidden costs speed only, unless it is required. */
#include <sys/mount.h>

#include "../harness/host.h"
#include "../harness/selftest.h"
#include "../harness/coll/trial.h"

#define DEVICE "/dev/zcoll"

static void large_call(struct rank *r, enum op op, enum placing placing,
		       unsigned int paths)
{
	struct trial trial = {
		.call = { op, 150001, ZCOLL_F32, ZCOLL_SUM, r->size - 1 },
		.seed = op * 8 + placing,
		.placing = placing,
		.paths = paths,
	};

	trial_run(r->comm, &trial);
}

static void every_op_by(struct rank *r, unsigned int paths)
{
	for (int op = 0; op < NR_DATA_OPS; op++)
		large_call(r, op, APART, paths);
}

#define SHM PATH_BIT(ZCOLL_PATH_SHM)
#define CMA PATH_BIT(ZCOLL_PATH_CMA)

static void deny_rank_1(struct rank *r)
{
	if (r->rank == 1)
		deny_cma(EPERM);
}

static void work_without_cma(struct rank *r)
{
	every_op_by(r, r->rank == 1 ? ~CMA : ANY_PATH);
}

TEST(cma_denied_before_init)
{
	struct job job = { .size = 3,
			   .before_init = deny_rank_1,
			   .body = work_without_cma };

	ASSERT_EQ(0, job_run(&job));
	EXPECT_GE(1, job_notices(&job, -1));
}

static void init_is_refused(struct rank *r)
{
	CHECK_EQ(zcoll_init(&r->comm, NULL), -EOPNOTSUPP);
	CHECK_MESSAGE("%s", (const char *)r->arg);
	r->comm = NULL;
}

TEST(cma_denied_but_required)
{
	struct job job = { .size = 3,
			   .paths = "cma",
			   .before_init = deny_rank_1,
			   .body = init_is_refused,
			   .arg = "cma",
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

/* The first call to meet the filter, which rank @denied gets. */
struct ambush {
	enum op op;
	enum placing placing;
	int denied;
	int error;
};

static void lose_cma(struct rank *r)
{
	const struct ambush *a = r->arg;

	large_call(r, OP_ALLREDUCE, APART, CMA);
	if (r->rank == a->denied)
		deny_cma(a->error);
	large_call(r, a->op, a->placing, SHM | CMA);
	large_call(r, OP_ALLGATHER, APART, SHM | CMA);

	/* The others may go on reading the denied rank's buffers. */
	large_call(r, OP_ALLREDUCE, APART,
		   r->rank == a->denied ? SHM : SHM | CMA);
}

TEST(cma_denied_in_mid_job_whatever_the_call)
{
	struct ambush a;
	struct job job = { .paths = "cma", .body = lose_cma, .arg = &a };

	for (int i = 0; i < 4 * ANY_PLACING * NR_DATA_OPS; i++) {
		job.size = 2 + i % 2;
		a.denied = i & 2 ? job.size - 1 : 0;
		a.placing = i / 4 % ANY_PLACING;
		a.op = i / 4 / ANY_PLACING;
		a.error = i % 5 ? EPERM : ENOSYS;
		ASSERT_EQ(0, job_run(&job));
		ASSERT_EQ(1, job_notices(&job, a.denied));
		ASSERT_EQ(1, job_notices(&job, -1));
	}
}

static void probe_cma(struct rank *r)
{
	struct zcoll_path_info info = { .size = sizeof(info) };

	CHECK_OK(zcoll_probe_path(ZCOLL_PATH_CMA, &info));
	CHECK(info.usable && info.detail[0] && !info.remedy[0]);
	deny_cma(EPERM);
	CHECK_OK(zcoll_probe_path(ZCOLL_PATH_CMA, &info));
	CHECK(!info.usable && info.detail[0] && info.remedy[0]);
}

TEST(probe_sees_that_cma_is_denied)
{
	struct job job = { .size = 1, .body = probe_cma, .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

/* clang-format off */
FIXTURE(no_module) {};
/* clang-format on */

FIXTURE_SETUP(no_module)
{
	if (access(DEVICE, F_OK))
		return;
	if (!enter_namespaces() || mount("none", "/dev", "tmpfs", 0, NULL))
		SKIP(return, "the kernel has the module, and cannot hide it");
}

FIXTURE_TEARDOWN(no_module)
{
}

static void work_without_pin(struct rank *r)
{
	every_op_by(r, SHM | CMA);
}

TEST_F(no_module, jobs_work_and_say_nothing)
{
	struct job job = { .size = 3, .body = work_without_pin };

	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(0, job_notices(&job, -1));
}

static void require_pin_on_rank_2(struct rank *r)
{
	if (r->rank == 2)
		setenv("ZCOLL_PATHS", "map,pin", 1);
}

TEST_F(no_module, requiring_it_fails_init_on_every_rank)
{
	struct job job = { .paths = "pin",
			   .body = init_is_refused,
			   .arg = DEVICE,
			   .no_init = true };

	for (job.size = 1; job.size <= 2; job.size++)
		ASSERT_EQ(0, job_run(&job));
	job.paths = NULL;
	job.before_init = require_pin_on_rank_2;
	ASSERT_EQ(0, job_run(&job));
}

TEST_F(no_module, dma_needs_it_too)
{
	struct zcoll_path_info info = { .size = sizeof(info) };
	struct job job = { .size = 2,
			   .paths = "dma",
			   .body = init_is_refused,
			   .arg = DEVICE,
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
	ASSERT_EQ(0, zcoll_probe_path(ZCOLL_PATH_DMA, &info));
	EXPECT_FALSE(info.usable);
	EXPECT_NE(NULL, strstr(info.detail, DEVICE));
}

TEST_F(no_module, probe_gives_the_reason_and_the_remedy)
{
	struct zcoll_path_info info = { .size = sizeof(info) };

	ASSERT_EQ(0, zcoll_probe_path(ZCOLL_PATH_PIN, &info));
	EXPECT_FALSE(info.usable);
	EXPECT_NE(NULL, strstr(info.detail, DEVICE));
	EXPECT_STRNE("", info.remedy);
}

TEST(probe_answers_for_every_path)
{
	struct zcoll_path_info info = { .size = sizeof(info) };
	int path;

	for (path = 0; zcoll_path_name(path); path++) {
		ASSERT_EQ(0, zcoll_probe_path(path, &info));
		EXPECT_STRNE("", info.detail);
		EXPECT_EQ(!info.usable, !!info.remedy[0]);
		if (path == ZCOLL_PATH_SHM || path == ZCOLL_PATH_MAP)
			EXPECT_TRUE(info.usable);
	}
	EXPECT_EQ(-EINVAL, zcoll_probe_path(path, &info));
	EXPECT_EQ(-EINVAL, zcoll_probe_path(-1, &info));
}

static void stage_ordinary_memory(struct rank *r)
{
	every_op_by(r, SHM);
}

TEST(path_map_alone_stages_ordinary_memory)
{
	struct job job = { .size = 3,
			   .paths = "map",
			   .body = stage_ordinary_memory };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
