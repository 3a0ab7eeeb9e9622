// SPDX-License-Identifier: MIT
/* Survivors go on after a failure. */
#include <sys/time.h>

#include "../lib/each_path.h"
#include "sum.h"

enum event {
	SHRUNK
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
