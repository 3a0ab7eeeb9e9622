// SPDX-License-Identifier: MIT
/* Survivors go on after a failure. */
#include <sys/time.h>

#include "../harness/each_path.h"
#include "../harness/sum.h"

enum event {
	SHRUNK,
	WAITING
};

static void shrink(struct rank *r, uint64_t timeout_ms)
{
	struct zcoll_comm *smaller;

	CHECK_OK(zcoll_shrink(r->comm, &smaller,
			      ZCOLL_INIT_OPTS(.timeout_ms = timeout_ms)));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = smaller;
}

/* Rank 0 dies, then rank 2, each with operations under way. */
static void lose_two(struct rank *r)
{
	for (int victim = 0; victim <= 2; victim += 2) {
		struct sum sum = sum_make(r, r->comm, SUM_COUNT, victim);
		int err;

		job_post(r->job, SHRUNK);
		if (r->rank == victim) {
			CHECK(job_await(r->job, SHRUNK, victim ? 9 : 5));
			raise(SIGKILL);
		}
		err = sum_call(&sum, ZCOLL_OPTS(.request = &sum.request));
		CHECK_EQ(err ?: zcoll_wait(sum.request, ZCOLL_FOREVER),
			 -ECONNRESET);
		sum_free(&sum);
		shrink(r, 0);
		CHECK_EQ(zcoll_size(r->comm), victim ? 3 : 4);
		CHECK_EQ(zcoll_rank(r->comm),
			 r->rank - 1 - (victim && r->rank > victim));
		allreduce_on_path(r, victim);
	}
}

TEST_F(path, survivors_keep_their_order)
{
	RUN(.size = 5, .paths = variant->name, .body = lose_two,
	    .killed = RANK_BIT(0) | RANK_BIT(2));
}

static void lose_a_sleeper(struct rank *r)
{
	struct zcoll_comm *smaller;

	if (r->rank == 1) {
		CHECK(job_await(r->job, SHRUNK, 2));
		CHECK_EQ(zcoll_shrink(r->comm, &smaller, NULL), -ETIMEDOUT);
		CHECK_MESSAGE("rank 1 came too late");
		CHECK(!smaller);
		CHECK_EQ(zcoll_shrink(r->comm, &smaller, NULL), -ETIMEDOUT);
		CHECK_MESSAGE("rank 1 came too late");
		return;
	}
	CHECK_EQ(zcoll_barrier(r->comm, ZCOLL_OPTS(.timeout_ms = 50)),
		 -ETIMEDOUT);
	shrink(r, r->rank ? 0 : 1000);
	CHECK_EQ(zcoll_size(r->comm), 2);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 1);
	job_post(r->job, SHRUNK);
}

TEST(a_stuck_rank_is_left_out)
{
	RUN(.size = 3, .body = lose_a_sleeper);
}

/* The idle callback runs only once its rank is waiting for the others. */
static int stop_when_idle(void *arg)
{
	static bool stopped;

	/* Nobody would continue it a second time. */
	if (stopped)
		return 0;
	stopped = true;
	job_post(arg, WAITING);
	raise(SIGSTOP);
	return 0;
}

static void lose_a_stopped_rank(struct rank *r)
{
	struct zcoll_comm *smaller;

	if (r->rank == 0) {
		CHECK_OK(zcoll_set_idle(r->comm, stop_when_idle, r->job));
		CHECK_EQ(zcoll_shrink(r->comm, &smaller, NULL), -ETIMEDOUT);
		CHECK_MESSAGE("rank 0 came too late");
		return;
	}
	CHECK(job_await(r->job, WAITING, 1));
	shrink(r, 100 * test_slowdown() + 200);
	CHECK_EQ(zcoll_size(r->comm), r->size - 1);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 1000, 1);
	job_post(r->job, SHRUNK);
}

TEST(a_rank_that_stops_in_the_shrink_is_left_out)
{
	struct job job = { .size = 4, .body = lose_a_stopped_rank };

	job_start(&job);
	EXPECT_TRUE(job_await(&job, SHRUNK, job.size - 1));
	kill(job.pids[0], SIGCONT);
	ASSERT_EQ(0, job_wait(&job));
}

static void lose_nobody(struct rank *r)
{
	struct zcoll_comm *same, *again;

	CHECK_OK(zcoll_shrink(r->comm, &same, NULL));
	CHECK_EQ(zcoll_size(same), r->size);
	CHECK_ALLREDUCE(same, MEM_MALLOC, SUM_COUNT, 1);
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECANCELED);
	CHECK_EQ(zcoll_shrink(r->comm, &again, NULL), -EINVAL);
	CHECK_OK(zcoll_destroy(same));
}

TEST(a_healthy_communicator_is_replaced)
{
	RUN(.size = 3, .body = lose_nobody);
}

static int abort_if_asked(void *asked)
{
	return *(bool *)asked;
}

/* A group's shrink goes on to copy its first member, which can be aborted. */
static void fail_and_retry(struct rank *r)
{
	struct zcoll_comm *members[8], *group, *smaller;
	bool asked = false;

	CHECK_OK(zcoll_set_idle(r->comm, abort_if_asked, &asked));
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		members[i] = dup_of(r->comm);
	CHECK_OK(zcoll_round_robin(members, ARRAY_SIZE(members), &group));
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		CHECK_OK(zcoll_destroy(members[i]));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = group;
	job_barrier(r);
	asked = true;
	CHECK_EQ(zcoll_shrink(group, &smaller, NULL), -ECANCELED);
	asked = false;
	shrink(r, 0);
	CHECK_EQ(zcoll_size(r->comm), r->size);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 1000, 1);
	CHECK_OK(zcoll_set_idle(r->comm, NULL, NULL));
}

TEST(a_failed_shrink_can_be_tried_again)
{
	RUN(.size = 4, .body = fail_and_retry);
}

static void die(int signal)
{
	raise(SIGKILL);
}

/* The odd ranks die by a timer, in whatever they are doing: shrinking too. */
static void lose_at_random(struct rank *r)
{
	uint64_t seed = *(const uint64_t *)r->arg;
	struct itimerval fuse = {
		.it_value.tv_usec =
			1 + (long)(mix64(seed * 8 + r->rank) % 4000),
	};
	int sum = 0;

	if (seed % 2) {
		struct zcoll_comm *members[] = { r->comm, dup_of(r->comm) };

		CHECK_OK(zcoll_round_robin(members, 2, &r->comm));
		CHECK_OK(zcoll_destroy(members[0]));
		CHECK_OK(zcoll_destroy(members[1]));
	}
	job_barrier(r);
	if (r->rank % 2) {
		signal(SIGALRM, die);
		setitimer(ITIMER_REAL, &fuse, NULL);
	}
	while (zcoll_size(r->comm) > 3)
		shrink(r, 0);
	CHECK_OK(zcoll_allreduce(r->comm, &r->rank, &sum, 1, ZCOLL_I32,
				 ZCOLL_SUM, NULL));
	CHECK_EQ(sum, 0 + 2 + 4);
}

TEST(deaths_during_the_shrink)
{
	for (uint64_t seed = 0; seed < 15; seed++)
		RUN(.size = 6, .body = lose_at_random, .arg = &seed,
		    .killed = RANK_BIT(1) | RANK_BIT(3) | RANK_BIT(5));
}

TEST_HARNESS_MAIN
