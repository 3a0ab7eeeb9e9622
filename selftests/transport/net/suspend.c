// SPDX-License-Identifier: MIT
/* The time for which a whole job is stopped counts towards no deadline. */
#include "../../harness/sum.h"
#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"

#define TIMEOUT_MS (1000 + 250 * test_slowdown())
#define NR_JOBS (2 * ARRAY_SIZE(bodies))

enum event {
	READY,
	RESUMED
};

/* The last rank comes only after the stop, and the others wait from before it. */
static void take_places(struct rank *r)
{
	job_post(r->job, READY);
	if (r->rank == r->size - 1)
		CHECK(job_await(r->job, RESUMED, 1));
}

static void init(struct rank *r)
{
	CHECK_OK(zcoll_init(&r->comm, NULL));
}

static void in_init(struct rank *r)
{
	take_places(r);
	CHECK_OK(zcoll_init(&r->comm,
			    ZCOLL_INIT_OPTS(.timeout_ms = TIMEOUT_MS)));
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 8, 0);
}

static void in_a_collective(struct rank *r)
{
	init(r);
	take_places(r);
	CHECK_OK(zcoll_barrier(r->comm, ZCOLL_OPTS(.timeout_ms = TIMEOUT_MS)));
}

static void in_a_request(struct rank *r)
{
	struct zcoll_request *request;
	int word = r->rank;

	init(r);
	take_places(r);
	if (r->rank == r->size - 1)
		CHECK_OK(zcoll_send(r->comm, &word, 1, ZCOLL_I32, 0, 0, NULL));
	if (r->rank)
		return;
	CHECK_OK(zcoll_recv(r->comm, &word, 1, ZCOLL_I32, r->size - 1, 0, NULL,
			    ZCOLL_OPTS(.request = &request,
				       .timeout_ms = TIMEOUT_MS)));
	CHECK_OK(zcoll_wait(request, TIMEOUT_MS));
	CHECK_EQ(word, r->size - 1);
	zcoll_request_free(request);
}

static void in_a_shrink(struct rank *r)
{
	struct zcoll_comm *same;

	init(r);
	job_barrier(r);
	take_places(r);
	CHECK_OK(zcoll_shrink(r->comm, &same,
			      ZCOLL_INIT_OPTS(.timeout_ms = TIMEOUT_MS)));
	CHECK_EQ(zcoll_size(same), r->size);
	CHECK_OK(zcoll_destroy(same));
}

/* The deadline is put off, not forgotten. */
static void in_vain(struct rank *r)
{
	init(r);
	take_places(r);
	if (!r->rank)
		CHECK_EQ(zcoll_barrier(r->comm,
				       ZCOLL_OPTS(.timeout_ms = TIMEOUT_MS)),
			 -ETIMEDOUT);
	job_barrier(r);
}

static void (*const bodies[])(struct rank *r) = {
	in_init, in_a_collective, in_a_request, in_a_shrink, in_vain,
};

static void signal_all(const struct job *job, int number)
{
	for (int rank = 0; rank < job->size; rank++)
		kill(job->pids[rank], number);
}

/* Each body runs on one node and across two, and all are stopped together. */
TEST(a_stop_longer_than_the_timeout_fails_nothing)
{
	static struct job jobs[NR_JOBS];

	CLUSTER();
	for (size_t i = 0; i < NR_JOBS; i++) {
		struct job *job = &jobs[i];

		*job = (struct job){ .body = bodies[i / 2], .no_init = true };
		snprintf(job->root, sizeof(job->root), "10.77.0.1:%zu",
			 CLUSTER_PORT + i);
		cluster_start(job, i % 2 ? "01" : "00");
		job_await(job, READY, job->size);
		sleep_ms(30);
		signal_all(job, SIGSTOP);
	}
	sleep_ms(TIMEOUT_MS + 300);
	for (size_t i = 0; i < NR_JOBS; i++) {
		signal_all(&jobs[i], SIGCONT);
		sleep_ms(30);
		job_post(&jobs[i], RESUMED);
	}
	for (size_t i = 0; i < NR_JOBS; i++) {
		EXPECT_EQ(0, job_wait(&jobs[i]))
		{
			TH_LOG("in job %zu", i);
		}
	}
}

TEST_HARNESS_MAIN
