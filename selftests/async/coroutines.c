// SPDX-License-Identifier: MIT
/* Blocking calls on coroutines: they suspend, interleave, change threads and fail. */
#include <pthread.h>
#include <stdlib.h>

#include <zcoll/coroutine.h>

#include "../harness/job.h"
#include "../harness/selftest.h"

#define COUNT 300000

struct task {
	struct zcoll_comm *comm;
	struct zcoll_coroutine *coroutine;
	double *values;
	int err;
};

/* A small call, and a large one of many rounds. @kept lives in a register. */
static void sum_twice(void *arg)
{
	struct task *task = arg;
	double kept = task->values[1];

	task->err = zcoll_barrier(task->comm, NULL) ?:
			    zcoll_allreduce(task->comm, task->values,
					    task->values, COUNT, ZCOLL_F64,
					    ZCOLL_SUM, NULL);
	CHECK(task->err || task->values[1] == kept * zcoll_size(task->comm));
}

static int begin(struct task *task, struct zcoll_comm *comm)
{
	*task = (struct task){ comm, NULL, calloc(COUNT, sizeof(double)), 1 };
	CHECK(task->values);
	for (int i = 0; i < COUNT; i++)
		task->values[i] = i;
	CHECK_OK(zcoll_coroutine_create(&task->coroutine));
	return zcoll_coroutine_start(task->coroutine, sum_twice, task);
}

static void end(struct task *task, int err)
{
	CHECK_EQ(task->err, err);
	for (int i = 0; !err && i < COUNT; i++)
		CHECK(task->values[i] == i * zcoll_size(task->comm));
	CHECK_OK(zcoll_coroutine_destroy(task->coroutine));
	free(task->values);
}

static int resume(struct task *task)
{
	int state =
		zcoll_coroutine_resume(task->coroutine, ZCOLL_COROUTINE_IDLE);

	CHECK(state >= 0);
	return state;
}

static void *resume_once(void *task)
{
	return resume(task) ? task : NULL;
}

/* Rank 0 starts while no other has, and then resumes on ever new threads. */
static void move(struct rank *r)
{
	struct zcoll_stats stats = { .size = sizeof(stats) };
	struct task task;
	void *busy = &task;
	pthread_t thread;

	if (r->rank) {
		job_barrier(r);
		begin(&task, r->comm);
	} else {
		CHECK_EQ(begin(&task, r->comm), ZCOLL_COROUTINE_MOVED);
		CHECK_EQ(resume(&task), ZCOLL_COROUTINE_STALLED);
		CHECK_EQ(zcoll_coroutine_destroy(task.coroutine), -EBUSY);
		CHECK_EQ(zcoll_coroutine_start(task.coroutine, sum_twice, NULL),
			 -EBUSY);
		job_barrier(r);
	}
	while (busy) {
		CHECK_OK(pthread_create(&thread, NULL, resume_once, &task));
		CHECK_OK(pthread_join(thread, &busy));
	}
	end(&task, 0);
	CHECK_OK(zcoll_get_stats(r->comm, &stats));
	CHECK(stats.bytes[ZCOLL_PATH_SHM] >= COUNT * sizeof(double));
}

TEST(a_wait_suspends_and_any_thread_resumes)
{
	struct job job = { .size = 3, .paths = "shm", .body = move };

	ASSERT_EQ(0, job_run(&job));
}

/* Blocking calls in these orders would wait for each other. */
static void cross(struct rank *r)
{
	struct zcoll_comm *comms[2] = { r->comm };
	struct task tasks[2];

	CHECK_OK(zcoll_dup(r->comm, &comms[1], NULL));
	begin(&tasks[0], comms[r->rank]);
	begin(&tasks[1], comms[!r->rank]);
	while (resume(&tasks[0]) + resume(&tasks[1]))
		continue;
	end(&tasks[0], 0);
	end(&tasks[1], 0);
	CHECK_OK(zcoll_destroy(comms[1]));
}

TEST(two_run_side_by_side)
{
	struct job job = { .size = 2, .body = cross };

	ASSERT_EQ(0, job_run(&job));
}

static void lose_peer(struct rank *r)
{
	struct task task;

	if (r->rank) {
		job_barrier(r);
		job_die(r);
	}
	begin(&task, r->comm);
	job_barrier(r);
	while (resume(&task))
		continue;
	end(&task, -ECONNRESET);
}

TEST(a_death_ends_the_wait)
{
	struct job job = { .size = 2,
			   .body = lose_peer,
			   .killed = RANK_BIT(1) };

	ASSERT_EQ(0, job_run(&job));
}

static void yield_twice(void *arg)
{
	struct task *task = arg;

	task->err = zcoll_coroutine_resume(task->coroutine, 0);
	zcoll_coroutine_yield();
	task->err = zcoll_coroutine_yield();
}

TEST(yields_and_misuse)
{
	struct task task;

	ASSERT_EQ(-EINVAL, zcoll_coroutine_yield());
	ASSERT_EQ(-EINVAL, zcoll_coroutine_create(NULL));
	ASSERT_EQ(-EINVAL, zcoll_coroutine_resume(NULL, 0));
	ASSERT_EQ(0, zcoll_coroutine_create(&task.coroutine));
	ASSERT_EQ(-EINVAL, zcoll_coroutine_start(task.coroutine, NULL, NULL));
	ASSERT_EQ(ZCOLL_COROUTINE_MOVED,
		  zcoll_coroutine_start(task.coroutine, yield_twice, &task));
	ASSERT_EQ(-EDEADLK, task.err);
	ASSERT_EQ(-EINVAL, zcoll_coroutine_resume(task.coroutine, 2));
	ASSERT_EQ(ZCOLL_COROUTINE_STALLED,
		  zcoll_coroutine_resume(task.coroutine, 0));
	ASSERT_EQ(ZCOLL_COROUTINE_DONE,
		  zcoll_coroutine_resume(task.coroutine, 0));
	ASSERT_EQ(0, task.err);
	ASSERT_EQ(0, zcoll_coroutine_destroy(task.coroutine));
}

TEST_HARNESS_MAIN
