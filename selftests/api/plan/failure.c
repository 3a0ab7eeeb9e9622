// SPDX-License-Identifier: MIT
/* Ranks that disagree, die or stall, and plans that are wrong. */
#include <signal.h>

#include "common.h"

#define COUNT 100000

static int32_t in[COUNT], out[COUNT];

static int allreduce(struct rank *r, const struct zcoll_opts *opts)
{
	return zcoll_allreduce(r->comm, in, out, COUNT, ZCOLL_I32, ZCOLL_SUM,
			       opts);
}

static void other_algorithm(struct rank *r)
{
	CHECK_EQ(allreduce(r, ZCOLL_OPTS(.algorithm = r->rank == 2 ? "ring" :
								     "tree")),
		 -EPROTO);
	CHECK_MESSAGE("algorithm: rank 0 has tree, rank 2 has ring");
}
JOB_TEST(other_algorithm, 3)

static void no_algorithm(struct rank *r)
{
	CHECK_EQ(allreduce(r, ZCOLL_OPTS(.algorithm = r->rank ? "tree" : NULL)),
		 -EPROTO);
	CHECK_MESSAGE("algorithm: rank 0 has none, rank 1 has tree");
}
JOB_TEST(no_algorithm, 2)

static void bad_algorithm(struct rank *r)
{
	CHECK_EQ(allreduce(r, ZCOLL_OPTS(.algorithm = "magic")), -EINVAL);
	CHECK_MESSAGE("magic");
	CHECK_EQ(allreduce(r, ZCOLL_OPTS(.algorithm = "bruck")), -EINVAL);
	CHECK_MESSAGE("cannot use bruck");
	CHECK_OK(allreduce(r, NULL));
}
JOB_TEST(bad_algorithm, 2)

static void count_steps(const struct zcoll_observation *seen, void *arg)
{
	*(size_t *)arg += seen->moment == ZCOLL_STEP;
}

/* The variable is for the operations that it suits. */
static void environment(struct rank *r)
{
	struct zcoll_comm *half;
	size_t steps = 0;

	setenv("ZCOLL_ALGORITHM", "magic", 1);
	CHECK_EQ(zcoll_init(&r->comm, NULL), -EINVAL);
	CHECK_MESSAGE("ZCOLL_ALGORITHM");
	setenv("ZCOLL_ALGORITHM", "bruck", 1);
	CHECK_OK(zcoll_init(&r->comm, NULL));
	CHECK_OK(zcoll_set_observer(r->comm, count_steps, &steps));
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, COUNT, 0);
	CHECK_OK(zcoll_split(r->comm, r->rank % 2, 0, &half, NULL));
	CHECK_EQ(steps, 0);
	in[0] = r->rank + 5;
	CHECK_OK(zcoll_allgather(r->comm, in, out, 1, ZCOLL_I32, NULL));
	CHECK(steps && out[0] == 5 && out[1] == 6 && out[2] == 7);
	zcoll_destroy(half);
}
JOB_TEST(environment, 3, .no_init = true)

/* Every rank learns of it, also one whose own blocks are right. */
static void other_block(struct rank *r)
{
	size_t gives[] = { 5, 5, 5 }, takes[] = { 5, r->rank == 2 ? 7 : 5, 5 };

	CHECK_EQ(zcoll_alltoallv(r->comm, in, gives, NULL, out, takes, NULL,
				 ZCOLL_I32, ZCOLL_OPTS(.algorithm = "direct")),
		 -EPROTO);
	CHECK_MESSAGE("rank 1 gives 5 elements, rank 2 expects 7");
}
JOB_TEST(other_block, 3)

static void other_bounds(struct rank *r)
{
	size_t counts[] = { r->rank == 1 ? 4 : 3, 2, r->rank == 1 ? 3 : 4 };

	CHECK_EQ(zcoll_allgatherv(r->comm, in, counts[r->rank], out, counts,
				  NULL, ZCOLL_I32,
				  ZCOLL_OPTS(.algorithm = "direct")),
		 -EPROTO);
	CHECK_MESSAGE("rank 0 gives 3 elements, rank 1 expects 4");
}
JOB_TEST(other_bounds, 3)

static void die_in_step(const struct zcoll_observation *seen, void *arg)
{
	if (seen->moment == ZCOLL_STEP)
		raise(SIGKILL);
}

static void death(struct rank *r)
{
	struct zcoll_request *request;
	int64_t start = now_ms();

	if (r->rank == 1)
		CHECK_OK(zcoll_set_observer(r->comm, die_in_step, NULL));
	if (r->rank == 2) {
		CHECK_OK(allreduce(r, ZCOLL_OPTS(.algorithm = "ring",
						 .request = &request)));
		CHECK_EQ(zcoll_wait(request, ZCOLL_FOREVER), -ECONNRESET);
		CHECK_MESSAGE("rank 1");
		zcoll_request_free(request);
	} else {
		CHECK_EQ(allreduce(r, ZCOLL_OPTS(.algorithm = "ring")),
			 -ECONNRESET);
		CHECK_MESSAGE("rank 1");
	}
	CHECK_WITHIN(start, 3000);
}
JOB_TEST(death, 4, .killed = RANK_BIT(1))

static void stall_in_step(const struct zcoll_observation *seen, void *arg)
{
	if (seen->moment == ZCOLL_STEP)
		CHECK(job_await(arg, 0, 1));
}

static void stall(struct rank *r)
{
	job_barrier(r);
	if (r->rank == 1)
		CHECK_OK(zcoll_set_observer(r->comm, stall_in_step, r->job));
	CHECK_EQ(allreduce(r, ZCOLL_OPTS(.algorithm = "ring",
					 .timeout_ms = 300 * test_slowdown())),
		 -ETIMEDOUT);
	CHECK_MESSAGE("timed out waiting for rank 1 to");
	job_post(r->job, 0);
}
JOB_TEST(stall, 2)

static int run(struct rank *r, struct zcoll_plan *plan, uint64_t timeout_ms)
{
	int err;

	CHECK_OK(zcoll_plan_commit(plan));
	err = zcoll_plan_run(r->comm, plan, in, COUNT, out, COUNT,
			     ZCOLL_OPTS(.timeout_ms = timeout_ms));
	zcoll_plan_destroy(plan);
	return err;
}

/* Rank 0 sends 8 and then 4 elements to rank 1, which gets it wrong. */
static void misfit(struct rank *r)
{
	static const struct {
		size_t first, second;
		uint32_t tag;
		const char *message;
	} cases[] = {
		{ 12, 0, 0, "rank 0 has 2 sends to rank 1, which has 1 rec" },
		{ 8, 5, 0, "sends 12 elements to rank 1, which expects 13" },
		{ 8, 4, 9, "differ in tag" },
		{ 4, 8, 0, "rank 0 sent 32 bytes" },
	};
	struct zcoll_comm *world = r->comm;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct zcoll_plan *plan = new_plan(r);
		int err;

		CHECK_OK(zcoll_dup(world, &r->comm, NULL));
		for (size_t count = 8; !r->rank && count > 2; count /= 2)
			ADD(plan, .action = ZCOLL_PLAN_SEND, .peer = 1,
			    .count = count, .left = IN(0));
		if (r->rank == 1)
			ADD(plan, .action = ZCOLL_PLAN_RECV,
			    .count = cases[i].first, .to = OUT(0));
		if (r->rank == 1 && cases[i].second)
			ADD(plan, .action = ZCOLL_PLAN_RECV,
			    .tag = cases[i].tag, .count = cases[i].second,
			    .to = OUT(20));
		err = run(r, plan, 0);
		/* Only the receiver can tell that the order is wrong. */
		if (!err && r->rank != 1 && cases[i].first == 4)
			err = zcoll_barrier(r->comm, NULL);
		CHECK_EQ(err, -EPROTO);
		CHECK_MESSAGE("%s", cases[i].message);
		zcoll_destroy(r->comm);
		r->comm = world;
	}
}
JOB_TEST(misfit, 3)

static void deadlock(struct rank *r)
{
	struct zcoll_plan *plan = new_plan(r);

	ADD(plan, .action = ZCOLL_PLAN_RECV, .peer = !r->rank, .count = 1,
	    .to = OUT(0));
	ADD(plan, .action = ZCOLL_PLAN_SEND, .flags = ZCOLL_PLAN_FENCE,
	    .peer = !r->rank, .count = 1, .left = IN(0));
	job_barrier(r);
	CHECK_EQ(run(r, plan, 300 * test_slowdown()), -ETIMEDOUT);
	CHECK_MESSAGE("to send");
}
JOB_TEST(deadlock, 2)

static void malformed(struct rank *r)
{
	const struct zcoll_plan_step *steps[] = {
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_SEND, .peer = 2,
				.left = IN(0)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_SEND, .peer = -1,
				.left = IN(0)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_SEND, .count = 1),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_RECV, .count = 1,
				.to = IN(0)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_RECV_REDUCE, .count = 1,
				.to = OUT(9), .left = IN(0), .right = IN(1)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_REDUCE, .count = 1,
				.to = OUT(9)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_REDUCE, .count = 1,
				.to = OUT(9), .right = IN(0)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_COPY, .count = 1,
				.to = ACC(0), .left = IN(0)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_COPY, .count = 2,
				.to = OUT(9), .left = OUT(10)),
		/* The next three race with the receive. */
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_SEND, .count = 1,
				.left = OUT(3)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_COPY, .lane = 1,
				.count = 1, .to = OUT(3), .left = IN(0)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_RECV, .lane = 1,
				.count = 1, .to = OUT(9)),
		ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_SEND, .count = 1,
				.left = ACC(0)),
		ZCOLL_PLAN_STEP(.action = 5),
		ZCOLL_PLAN_STEP(.flags = 4, .left = IN(0)),
		ZCOLL_PLAN_STEP(.rail = 1, .left = IN(0)),
		ZCOLL_PLAN_STEP(.left = { .buffer = 5 }),
		ZCOLL_PLAN_STEP(.count = 2, .left = IN(SIZE_MAX)),
		ZCOLL_PLAN_STEP(.left = IN(0), .nr_meta = 1),
		NULL,
	};
	struct zcoll_plan *plan;

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		check_context("step %zu", i);
		plan = new_plan(r);
		ADD(plan, .action = ZCOLL_PLAN_RECV, .count = 4, .to = OUT(0));
		zcoll_plan_add(plan, steps[i]);
		CHECK_EQ(zcoll_plan_commit(plan), -EINVAL);
		CHECK_EQ(zcoll_plan_run(r->comm, plan, in, 99, out, 99, NULL),
			 -EINVAL);
		CHECK_MESSAGE("not committed");
		zcoll_plan_destroy(plan);
	}
	plan = new_plan(r);
	ADD(plan, .action = ZCOLL_PLAN_COPY, .count = 2, .to = OUT(COUNT - 1),
	    .left = IN(0));
	CHECK_EQ(run(r, plan, 0), -EINVAL);
	CHECK_MESSAGE("reach %d elements into an output of %d", COUNT + 1,
		      COUNT);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}
JOB_TEST(malformed, 2)

TEST_HARNESS_MAIN
