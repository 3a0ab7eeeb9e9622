// SPDX-License-Identifier: MIT
/* A rank may fork: its child is no member, and neither helps nor harms. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "../harness/coll/call.h"
#include "../harness/each_path.h"

#define COUNT (256 * KIB)

enum event {
	REWRITTEN,
	CHILD_READY,
	NOTICED
};

/* A child abandons what it has inherited, which a lock may have been guarding. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __lsan_is_turned_off(void)
{
	return 1;
}

static void expect_clean_exit(pid_t child)
{
	int status;

	CHECK(child > 0);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

static void sum_round(struct rank *r, struct buffer *in, struct buffer *out,
		      unsigned int iter)
{
	struct path_mark mark = path_mark(r->comm);

	values_fill(in->data, COUNT, r->rank, iter);
	CHECK_OK(zcoll_allreduce(r->comm, in->data, out->data, COUNT, ZCOLL_F32,
				 ZCOLL_SUM, NULL));
	CHECK_SUMS(out->data, COUNT, r->size, iter);
	CHECK_PATH(&mark, path_by_name(r->job->paths));
}

static void rewrite_after_fork(struct rank *r)
{
	struct buffer in = floats_for(r, COUNT), out = floats_for(r, COUNT);
	pid_t child;

	sum_round(r, &in, &out, 1);
	child = fork();
	if (!child) {
		unsigned int seen = in.kind == MEM_ZCOLL ? 2 : 1;

		CHECK(job_await(r->job, REWRITTEN, r->size));
		CHECK_VALUES(in.data, COUNT, r->rank, seen);
		CHECK_SUMS(out.data, COUNT, r->size, seen);
		exit(0);
	}
	sum_round(r, &in, &out, 2);
	job_post(r->job, REWRITTEN);
	expect_clean_exit(child);
	sum_round(r, &in, &out, 3);
	buffer_free(&out);
	buffer_free(&in);
}

TEST_F(path, child_keeps_its_copy_and_peers_see_new_data)
{
	struct job job = { .size = 3,
			   .paths = variant->name,
			   .body = rewrite_after_fork };

	ASSERT_EQ(0, job_run(&job));
}

static void misuse_in_child(struct rank *r, struct buffer *inherited)
{
	struct call call = { .count = 1, .type = ZCOLL_F32 };
	float in[2] = {}, out[2];
	struct buffer own;

	for (call.op = 0; call.op < NR_OPS; call.op++) {
		CHECK_EQ(call_run(r->comm, &call, in, out, NULL), -EINVAL);
		CHECK_MESSAGE("fork");
	}
	CHECK_EQ(zcoll_abort(r->comm), -EINVAL);
	CHECK_EQ(zcoll_register(r->comm, in, sizeof(in)), -EINVAL);
	CHECK_OK(zcoll_destroy(r->comm));

	/* Neither of these may disturb the parent's memory. */
	buffer_free(inherited);
	own = buffer_alloc(MEM_ZCOLL, 4 * MIB, 0);
	memset(own.data, 0xff, own.bytes);
	exit(0);
}

static void fork_and_misuse(struct rank *r)
{
	struct buffer kept = buffer_alloc(MEM_ZCOLL, 4 * MIB, 0);
	pid_t child;

	allreduce_on_path(r, 0);
	child = fork();
	if (!child)
		misuse_in_child(r, &kept);
	expect_clean_exit(child);
	CHECK(buffer_untouched(&kept));

	/* Long enough for a waiting peer to ask whether this rank lives. */
	job_barrier(r);
	if (r->rank)
		sleep_ms(300);
	allreduce_on_path(r, 1);
	buffer_free(&kept);
}

TEST_F(path, child_is_refused_and_its_clean_up_is_harmless)
{
	struct job job = { .size = 2,
			   .paths = variant->name,
			   .body = fork_and_misuse };

	ASSERT_EQ(0, job_run(&job));
}

static void children_form_a_job(struct rank *r)
{
	pid_t child = fork();

	if (!child) {
		CHECK_OK(zcoll_init(&r->comm, NULL));
		allreduce_on_path(r, 1);
		CHECK_OK(zcoll_destroy(r->comm));
		exit(0);
	}
	allreduce_on_path(r, 2);
	expect_clean_exit(child);
	allreduce_on_path(r, 3);
}

TEST_F(path, children_may_make_a_communicator_of_their_own)
{
	struct job job = { .size = 2,
			   .paths = variant->name,
			   .body = children_form_a_job };

	ASSERT_EQ(0, job_run(&job));
}

static void die_before_the_child(struct rank *r)
{
	_Atomic int64_t *death = r->shared;

	allreduce_on_path(r, 0);
	job_barrier(r);
	if (r->rank == 1) {
		if (!fork()) {
			job_post(r->job, CHILD_READY);
			_exit(!job_await(r->job, NOTICED, r->size - 1));
		}
		CHECK(job_await(r->job, CHILD_READY, 1));
		*death = now_ms();
		raise(SIGKILL);
	}
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECONNRESET);
	CHECK_WITHIN(*death, 1000);
	CHECK_MESSAGE("rank 1");
	job_post(r->job, NOTICED);
}

TEST_F(path, living_child_does_not_hide_its_parents_death)
{
	struct job job = { .size = 3,
			   .paths = variant->name,
			   .body = die_before_the_child,
			   .killed = RANK_BIT(1) };
	int status;

	ASSERT_EQ(0, prctl(PR_SET_CHILD_SUBREAPER, 1));
	ASSERT_EQ(0, job_run(&job));
	ASSERT_LT(0, wait(&status));
	EXPECT_EQ(0, status);
}

/* Forks while rank 0 is listening for rank 1. */
static void *fork_a_lasting_child(void *arg)
{
	struct rank *r = arg;
	pid_t child;

	sleep_ms(200);
	child = fork();
	if (!child) {
		job_post(r->job, CHILD_READY);
		_exit(!job_await(r->job, NOTICED, 1));
	}
	expect_clean_exit(child);
	return NULL;
}

static void init_twice_around_a_fork(struct rank *r)
{
	bool forks = r->rank == 0;
	pthread_t forker = 0;

	if (forks)
		CHECK_OK(
			pthread_create(&forker, NULL, fork_a_lasting_child, r));
	else
		CHECK(job_await(r->job, CHILD_READY, 1));
	for (int i = 0; i < 2; i++) {
		struct zcoll_comm *comm;

		CHECK_OK(zcoll_init(&comm, NULL));
		CHECK_ALLREDUCE(comm, MEM_MALLOC, 8, i);
		CHECK_OK(zcoll_destroy(comm));
	}
	if (forks) {
		job_post(r->job, NOTICED);
		CHECK_OK(pthread_join(forker, NULL));
	}
}

TEST(fork_during_init_does_not_keep_the_name)
{
	struct job job = { .size = 2,
			   .no_init = true,
			   .body = init_twice_around_a_fork };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
