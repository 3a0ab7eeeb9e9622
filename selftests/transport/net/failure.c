// SPDX-License-Identifier: MIT
/* Trouble across nodes is named, with its host, and survivors go on. */
#include "../../harness/sum.h"
#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"

enum event {
	READY,
	GO
};

static void disagree(struct rank *r)
{
	size_t odd_count = *(const size_t *)r->arg;
	struct sum sum = sum_make(r, r->comm, r->rank == 3 ? odd_count : 8, 0);

	CHECK_EQ(sum_call(&sum, NULL), -EPROTO);
	CHECK_MESSAGE(
		"allreduce #1: ranks disagree on count: rank 0 on node0 (10.77.0.1) has 8");
	CHECK_MESSAGE("rank 3 on node1 (10.77.0.2) has %zu", odd_count);
	CHECK(buffer_untouched(&sum.out));
	sum_free(&sum);
}

TEST(a_mismatch_names_both_ranks)
{
	static const size_t counts[] = { 0, 9, MIB };

	CLUSTER();
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		RUN_ON("00112", .body = disagree, .arg = &counts[i]);
}

static void disagree_on_a_block(struct rank *r)
{
	const size_t counts[] = { 1, r->rank == 2 ? 2 : 1, 1 };
	int in = 0, out[4];

	CHECK_EQ(zcoll_allgatherv(r->comm, &in, 1, out, counts, NULL, ZCOLL_I32,
				  NULL),
		 -EPROTO);
	CHECK_MESSAGE("rank 1 gives 1 elements, rank 2 expects 2");
}

TEST(an_uneven_mismatch_names_both_ranks)
{
	CLUSTER();
	RUN_ON("001", .body = disagree_on_a_block);
}

static void be_late(struct rank *r)
{
	int late = *(const int *)r->arg;
	struct sum sum = sum_make(r, r->comm, 8, 0);

	job_barrier(r);
	if (r->rank == late) {
		CHECK(job_await(r->job, GO, r->size - 1));
		sleep_ms(200);
	}
	CHECK_EQ(sum_call(&sum, ZCOLL_OPTS(.timeout_ms = 200)), -ETIMEDOUT);
	CHECK_MESSAGE("waiting for rank %d on node%d", late, late / 2);
	job_post(r->job, GO);
	job_barrier(r);
	sum_free(&sum);
}

TEST(a_late_rank_is_named_and_fails_too)
{
	CLUSTER();
	for (int late = 2; late < 5; late++)
		RUN_ON("00112", .body = be_late, .arg = &late);
}

static void abort_one(struct rank *r)
{
	job_barrier(r);
	if (r->rank == 3)
		CHECK_OK(zcoll_abort(r->comm));
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECANCELED);
	CHECK_MESSAGE("rank 3 aborted");
	job_barrier(r);
}

TEST(an_abort_reaches_all_nodes)
{
	CLUSTER();
	RUN_ON("00112", .body = abort_one);
}

/* Large allreduces until one fails. The test strikes once all have done some. */
static int work_until_failure(struct rank *r, uint64_t timeout_ms)
{
	struct sum sum = sum_make(r, r->comm, 256 * KIB, 0);
	int err;

	CHECK_OK(sum_call(&sum, NULL));
	job_post(r->job, READY);
	while (!(err = sum_call(&sum, ZCOLL_OPTS(.timeout_ms = timeout_ms))))
		CHECK_SUMS(sum.out.data, sum.count, r->size, 0);
	sum_free(&sum);
	return err;
}

static void go_on(struct rank *r, int size, uint64_t timeout_ms)
{
	struct zcoll_comm *smaller;

	CHECK_OK(zcoll_shrink(r->comm, &smaller,
			      ZCOLL_INIT_OPTS(.timeout_ms = timeout_ms)));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = smaller;
	CHECK_EQ(zcoll_size(smaller), size);
	CHECK_ALLREDUCE(smaller, MEM_MALLOC, SUM_COUNT, 1);
}

static void survive_a_death(struct rank *r)
{
	int victim = *(const int *)r->arg;

	CHECK_EQ(work_until_failure(r, 0), -ECONNRESET);
	CHECK_MESSAGE("rank %d on node%d", victim, victim / 2);
	CHECK(job_await(r->job, GO, 1));
	CHECK_WITHIN(*(const int64_t *)r->shared, 1000);
	go_on(r, r->size - 1, 0);
	CHECK_EQ(zcoll_rank(r->comm), r->rank - (r->rank > victim));
}

TEST(survivors_of_a_death_shrink_and_go_on)
{
	CLUSTER();
	for (int victim = 0; victim < 5; victim++) {
		struct job job = { .body = survive_a_death,
				   .arg = &victim,
				   .killed = RANK_BIT(victim) };

		cluster_start(&job, "00112");
		EXPECT_TRUE(job_await(&job, READY, job.size));
		*(int64_t *)job.shared = now_ms();
		kill(job.pids[victim], SIGKILL);
		job_post(&job, GO);
		ASSERT_EQ(0, job_wait(&job));
	}
}

/* Rank 3, alone behind the cut, cannot tell which side is to blame. */
static void survive_a_cut(struct rank *r)
{
	int err = work_until_failure(r, 1000);

	CHECK(err == -ETIMEDOUT || err == -ECONNRESET);
	CHECK(strstr(zcoll_last_error(), " on node"));
	if (r->rank == 3)
		_exit(0);
	go_on(r, 3, 2000);
}

TEST(survivors_of_a_cut_link_shrink_and_go_on)
{
	struct job job = { .body = survive_a_cut };

	CLUSTER();
	cluster_start(&job, "0012");
	EXPECT_TRUE(job_await(&job, READY, job.size));
	cluster_shell(-1, "ip link set port2 nomaster");
	ASSERT_EQ(0, job_wait(&job));
}

/* Rank 0 forks a child that outlives it, and that must not keep it connected. */
static void die_with_a_child(struct rank *r)
{
	int64_t start;

	CHECK_OK(zcoll_barrier(r->comm, NULL));
	if (!r->rank) {
		if (!fork())
			_exit(!job_await(r->job, GO, 1));
		raise(SIGKILL);
	}
	start = now_ms();
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECONNRESET);
	CHECK_WITHIN(start, 1000);
	job_post(r->job, GO);
}

TEST(a_child_does_not_hide_a_death)
{
	CLUSTER();
	RUN_ON("01", .body = die_with_a_child, .killed = RANK_BIT(0));
}

TEST_HARNESS_MAIN
