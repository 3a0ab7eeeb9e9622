// SPDX-License-Identifier: MIT
/* A dead, departed, late or aborting rank becomes an error that names it. */
#include <pthread.h>
#include <stdatomic.h>

#include "../harness/coll/call.h"
#include "../harness/each_path.h"

#define BIG (4 * MIB) /* floats */

enum event {
	LOOPING,
	RETURNED
};

/* In job->shared. */
struct board {
	_Atomic int64_t since;
};

static void note_time(struct job *job)
{
	((struct board *)job->shared)->since = now_ms();
}

static int64_t noted_time(struct rank *r)
{
	return ((struct board *)r->shared)->since;
}

static int sum(struct rank *r, struct buffer *in, struct buffer *out,
	       const struct zcoll_opts *opts)
{
	return zcoll_allreduce(r->comm, in->data, out->data,
			       in->bytes / sizeof(float), ZCOLL_F32, ZCOLL_SUM,
			       opts);
}

static void regroup_without(struct rank *r, int victim)
{
	char text[128];

	CHECK_OK(zcoll_destroy(r->comm));
	sprintf(text, "%d", r->rank - (r->rank > victim));
	setenv("ZCOLL_RANK", text, 1);
	sprintf(text, "%d", r->size - 1);
	setenv("ZCOLL_SIZE", text, 1);
	CHECK_OK(zcoll_init(&r->comm, NULL));
	allreduce_on_path(r, 0);
}

/* The victim is killed from outside if job->killed says so; else it exits. */
static void loop_until_death(struct rank *r)
{
	struct buffer in = floats_for(r, BIG), out = floats_for(r, BIG);
	struct path_mark mark = path_mark(r->comm);
	int victim = *(const int *)r->arg;
	int err;

	values_fill(in.data, BIG, r->rank, 0);
	CHECK_OK(sum(r, &in, &out, NULL));
	CHECK_SUMS(out.data, BIG, r->size, 0);
	CHECK_PATH(&mark, path_by_name(r->job->paths));
	job_post(r->job, LOOPING);
	if (r->rank == victim && !r->job->killed) {
		note_time(r->job);
		exit(0);
	}

	/* Little is checked here, so that death is likely to come in a call. */
	while (!(err = sum(r, &in, &out, NULL))) {
		CHECK_SUMS(out.data, 64, r->size, 0);
		memset(out.data, 0, 64 * sizeof(float));
	}
	CHECK_EQ(err, -ECONNRESET);
	CHECK_WITHIN(noted_time(r), 2000);
	CHECK_MESSAGE("rank %d", victim);
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECONNRESET);
	CHECK_MESSAGE("rank %d", victim);
	buffer_free(&out);
	buffer_free(&in);
	regroup_without(r, victim);
}

TEST_F(path, survivors_name_a_killed_rank_and_regroup)
{
	for (int victim = 0; victim < 3; victim++) {
		struct job job = { .size = 3,
				   .paths = variant->name,
				   .body = loop_until_death,
				   .arg = &victim,
				   .killed = RANK_BIT(victim) };

		job_start(&job);
		EXPECT_TRUE(job_await(&job, LOOPING, 3));
		sleep_ms(mix64(now_ms()) % 50);
		note_time(&job);
		kill(job.pids[victim], SIGKILL);
		ASSERT_EQ(0, job_wait(&job));
	}
}

TEST_F(path, survivors_name_a_rank_that_exits)
{
	int victim = 1;
	struct job job = { .size = 3,
			   .paths = variant->name,
			   .body = loop_until_death,
			   .arg = &victim };

	ASSERT_EQ(0, job_run(&job));
}

enum departure {
	DIES,
	DESTROYS,
	EXECS
};

struct leaving {
	enum departure how;
	enum op op;
};

static void depart(struct rank *r, enum departure how)
{
	sleep_ms(20);
	note_time(r->job);
	if (how == DIES)
		raise(SIGKILL);
	if (how == EXECS) {
		execlp("sleep", "sleep", "600", NULL);
		FAIL_RANK("cannot run sleep");
	}
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	CHECK(job_await(r->job, RETURNED, r->size - 1));
}

static void wait_for_rank_1(struct rank *r)
{
	const struct leaving *leaving = r->arg;
	struct call call = { .op = leaving->op, .count = 1, .type = ZCOLL_F32 };
	float in[3] = {}, out[3];

	CHECK_OK(zcoll_barrier(r->comm, NULL));
	if (r->rank == 1) {
		depart(r, leaving->how);
		return;
	}
	CHECK_EQ(call_run(r->comm, &call, in, out, NULL), -ECONNRESET);
	CHECK_WITHIN(noted_time(r), 1000);
	CHECK_MESSAGE("rank 1");
	job_post(r->job, RETURNED);
}

TEST(every_operation_sees_a_death_within_a_second)
{
	struct leaving leaving = { .how = DIES };
	struct job job = { .size = 3,
			   .body = wait_for_rank_1,
			   .arg = &leaving,
			   .killed = RANK_BIT(1) };

	for (leaving.op = 0; leaving.op < NR_OPS; leaving.op++)
		ASSERT_EQ(0, job_run(&job));
}

TEST(rank_destroys_its_communicator_and_lives_on)
{
	struct leaving leaving = { DESTROYS, OP_ALLREDUCE };
	struct job job = { .size = 3,
			   .body = wait_for_rank_1,
			   .arg = &leaving };

	ASSERT_EQ(0, job_run(&job));
}

TEST(rank_execs_another_program)
{
	struct leaving leaving = { EXECS, OP_ALLREDUCE };
	struct job job = { .size = 3,
			   .body = wait_for_rank_1,
			   .arg = &leaving,
			   .killed = RANK_BIT(1) };

	job_start(&job);
	EXPECT_TRUE(job_await(&job, RETURNED, 2));
	kill(job.pids[1], SIGKILL);
	ASSERT_EQ(0, job_wait(&job));
}

static void one_call_and_leave(struct rank *r)
{
	const struct call *call = r->arg;
	struct buffer in = floats_for(r, call->count * r->size);
	struct buffer out = floats_for(r, call->count * r->size);

	values_fill(in.data, call->count * r->size, r->rank, 0);
	CHECK_OK(call_run(r->comm, call, in.data, out.data, NULL));
	if (call->op == OP_BROADCAST)
		CHECK_VALUES(out.data, call->count, 0, 0);
	if (r->rank % 2)
		_exit(0);
	buffer_free(&in);
	buffer_free(&out);
}

TEST_F(path, leaving_after_the_last_call_fails_nobody)
{
	struct call call = { .type = ZCOLL_F32 };
	struct job job = { .size = 4,
			   .paths = variant->name,
			   .body = one_call_and_leave,
			   .arg = &call };

	for (int i = 0; i < 2 * NR_OPS; i++) {
		call.op = i / 2;
		call.count = i % 2 ? 100000 : 3;
		ASSERT_EQ(0, job_run(&job));
	}
}

static void loop_until_resumed(struct rank *r)
{
	struct buffer in = floats_for(r, BIG), out = floats_for(r, BIG);
	int32_t done = 0;

	job_post(r->job, LOOPING);
	for (unsigned int iter = 0; !done; iter++) {
		values_fill(in.data, BIG, r->rank, iter);
		CHECK_OK(sum(r, &in, &out, NULL));
		CHECK_SUMS(out.data, BIG, r->size, iter);
		done = !!noted_time(r);
		CHECK_OK(zcoll_allreduce(r->comm, &done, &done, 1, ZCOLL_I32,
					 ZCOLL_MIN, NULL));
	}
	allreduce_on_path(r, 0);
	buffer_free(&out);
	buffer_free(&in);
}

/* A job for each path, side by side, since they mostly sleep. */
TEST(stopped_rank_is_waited_for)
{
	struct job jobs[] = {
		{ .size = 3, .paths = "shm", .body = loop_until_resumed },
		{ .size = 3, .paths = "cma", .body = loop_until_resumed },
		{ .size = 3, .paths = "map", .body = loop_until_resumed },
	};

	for (int i = 0; i < 3; i++) {
		job_start(&jobs[i]);
		EXPECT_TRUE(job_await(&jobs[i], LOOPING, 3));
		sleep_ms(30);
		kill(jobs[i].pids[i], SIGSTOP);
	}
	sleep_ms(3000);
	for (int i = 0; i < 3; i++) {
		note_time(&jobs[i]);
		kill(jobs[i].pids[i], SIGCONT);
		EXPECT_EQ(0, job_wait(&jobs[i]));
	}
}

/**
 * struct vigil - how rank 0's wait for rank 1, which does not call, ends
 * @count: floats in the call
 * @init_ms: the communicator's timeout, or 0
 * @call_ms: the call's, or 0
 * @after_ms: when it should end
 * @abort: a second thread aborts then
 */
struct vigil {
	size_t count;
	uint64_t init_ms, call_ms;
	unsigned int after_ms;
	bool abort;
};

static void *abort_later(void *arg)
{
	struct rank *r = arg;

	sleep_ms(((const struct vigil *)r->arg)->after_ms);
	CHECK_OK(zcoll_abort(r->comm));
	return NULL;
}

static void keep_vigil(struct rank *r, struct buffer *in, struct buffer *out)
{
	const struct vigil *v = r->arg;
	int64_t start = now_ms();
	pthread_t thread;

	if (v->abort)
		CHECK_OK(pthread_create(&thread, NULL, abort_later, r));
	CHECK_EQ(sum(r, in, out, ZCOLL_OPTS(.timeout_ms = v->call_ms)),
		 v->abort ? -ECANCELED : -ETIMEDOUT);
	CHECK_GE(now_ms() - start, v->after_ms - 20);
	CHECK_WITHIN(start + v->after_ms, 1000);
	CHECK_MESSAGE("rank %d", v->abort ? 0 : 1);
	if (v->abort)
		CHECK_OK(pthread_join(thread, NULL));
}

static void rank_1_comes_late(struct rank *r)
{
	const struct vigil *v = r->arg;
	struct buffer in = floats_for(r, v->count);
	struct buffer out = floats_for(r, v->count);
	int err = v->abort ? -ECANCELED : -ETIMEDOUT;

	job_barrier(r);
	CHECK_OK(zcoll_init(&r->comm,
			    ZCOLL_INIT_OPTS(.timeout_ms = v->init_ms)));
	values_fill(in.data, v->count, r->rank, 0);
	if (r->rank == 0) {
		keep_vigil(r, &in, &out);
		memset(in.data, BUFFER_POISON, in.bytes);
		memset(out.data, BUFFER_POISON, out.bytes);
	}
	job_barrier(r);
	if (r->rank == 1) {
		CHECK_EQ(sum(r, &in, &out, NULL), err);
		CHECK_MESSAGE("rank %d", v->abort ? 0 : 1);
	}
	job_barrier(r);
	CHECK_EQ(zcoll_barrier(r->comm, NULL), err);
	if (r->rank == 0)
		CHECK(buffer_untouched(&in) && buffer_untouched(&out));
	buffer_free(&out);
	buffer_free(&in);
}

static int run_vigil(const char *path, const char *timeout, struct vigil v)
{
	struct job job = { .size = 2,
			   .paths = path,
			   .timeout = timeout,
			   .body = rank_1_comes_late,
			   .no_init = true,
			   .arg = &v };

	return job_run(&job);
}

static const size_t counts[] = { 2, 300, MIB };

TEST_F(path, timeout_names_the_late_rank_which_then_fails)
{
	struct vigil v = { .call_ms = 100, .after_ms = 100 };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		v.count = counts[i];
		ASSERT_EQ(0, run_vigil(variant->name, NULL, v));
	}
}

TEST_F(path, abort_from_another_thread_ends_a_wait)
{
	struct vigil v = { .after_ms = 50, .abort = true };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		v.count = counts[i];
		ASSERT_EQ(0, run_vigil(variant->name, "none", v));
	}
}

TEST(timeout_from_the_environment)
{
	struct vigil v = { .count = 2, .after_ms = 2000 };

	ASSERT_EQ(0, run_vigil(NULL, "2s", v));
}

TEST(timeout_of_init_overrides_the_environment)
{
	struct vigil v = { .count = 2, .init_ms = 700, .after_ms = 700 };

	ASSERT_EQ(0, run_vigil(NULL, "10m", v));
}

TEST(call_may_wait_forever_despite_a_timeout)
{
	struct vigil v = { 2, 700, ZCOLL_FOREVER, 1000, .abort = true };

	ASSERT_EQ(0, run_vigil(NULL, NULL, v));
}

static void all_wait_for_rank_3(struct rank *r)
{
	/* Only one rank has a deadline: it must release the others. */
	uint64_t timeout_ms = r->rank == 1 ? 100 : ZCOLL_FOREVER;

	if (r->rank == 3) {
		CHECK(job_await(r->job, RETURNED, r->size - 1));
		return;
	}
	if (r->rank == 1) {
		CHECK(job_await(r->job, LOOPING, r->size - 2));
		sleep_ms(300);
	} else {
		job_post(r->job, LOOPING);
	}
	CHECK_EQ(zcoll_barrier(r->comm, ZCOLL_OPTS(.timeout_ms = timeout_ms)),
		 -ETIMEDOUT);
	CHECK_MESSAGE("rank 3");
	job_post(r->job, RETURNED);
}

TEST(timeout_on_one_rank_releases_all)
{
	struct job job = { .size = 5, .body = all_wait_for_rank_3 };

	ASSERT_EQ(0, job_run(&job));
}

/*
 * Ranks scribble on their buffers as soon as a call fails, so a peer that went
 * on reading would return a wrong sum.
 */
static void loop_until_abort(struct rank *r)
{
	size_t count = ((const struct vigil *)r->arg)->count;
	struct buffer in = floats_for(r, count), out = floats_for(r, count);
	bool aborts = r->rank == 2;
	pthread_t thread;
	int err;

	values_fill(in.data, count, r->rank, 0);
	if (aborts)
		CHECK_OK(pthread_create(&thread, NULL, abort_later, r));
	while (!(err = sum(r, &in, &out, NULL))) {
		CHECK_SUMS(out.data, count, r->size, 0);
		memset(out.data, 0, out.bytes);
	}
	memset(in.data, BUFFER_POISON, in.bytes);
	memset(out.data, BUFFER_POISON, out.bytes);
	CHECK_EQ(err, -ECANCELED);
	CHECK_MESSAGE("rank 2");
	job_barrier(r);
	CHECK(buffer_untouched(&in) && buffer_untouched(&out));
	if (aborts)
		CHECK_OK(pthread_join(thread, NULL));
	buffer_free(&out);
	buffer_free(&in);
}

TEST_F(path, abort_in_mid_transfer_gives_no_wrong_result)
{
	struct vigil v;
	struct job job = { .size = 3,
			   .paths = variant->name,
			   .body = loop_until_abort,
			   .arg = &v };

	for (int i = 0; i < 20; i++) {
		v = (struct vigil){ .count = MIB >> i % 4 * 3, .after_ms = i };
		ASSERT_EQ(0, job_run(&job));
	}
}

TEST_HARNESS_MAIN
