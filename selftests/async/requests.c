// SPDX-License-Identifier: MIT
/* Non-blocking and persistent operations, and the idle callback. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "../harness/each_path.h"
#include "../harness/sum.h"

enum event {
	GO,
	CALLED
};

static void many_in_reverse(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	struct sum sums[16];

	for (size_t i = 0; i < ARRAY_SIZE(sums); i++) {
		sums[i] = sum_make(r, r->comm, SUM_COUNT + i, i);
		sum_start(&sums[i]);
	}
	/* A blocking call takes its place behind them. */
	allreduce_on_path(r, 99);
	for (size_t i = ARRAY_SIZE(sums); i--;)
		sum_finish(&sums[i]);
	CHECK_PATH(&mark, path_by_name(r->job->paths));
}

TEST_F(path, sixteen_at_once_waited_in_reverse)
{
	RUN(.size = 3, .paths = variant->name, .body = many_in_reverse);
}

static void post_called(int err, void *arg)
{
	CHECK_OK(err);
	job_post(arg, CALLED);
}

static void finish_unattended(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, 16 * SUM_COUNT, 1);

	CHECK_OK(sum_call(&sum,
			  ZCOLL_OPTS(.done = post_called, .done_arg = r->job)));
	CHECK(job_await(r->job, CALLED, r->size));
	/* Only to tell ThreadSanitizer what the event has shown. */
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	sum_finish(&sum);
}

TEST_F(path, finishes_while_the_caller_sleeps)
{
	RUN(.size = 2, .paths = variant->name, .body = finish_unattended);
}

static void note_thread(int err, void *arg)
{
	CHECK_OK(err);
	*(pthread_t *)arg = pthread_self();
}

/* Returns whether the callback ran on this thread. Rank 1 comes late if @held. */
static bool sum_from_here(struct rank *r, bool held)
{
	struct sum sum = sum_make(r, r->comm, SUM_COUNT, 1);
	pthread_t finisher;

	if (held && r->rank)
		CHECK(job_await(r->job, GO, 1));
	CHECK_OK(sum_call(&sum, ZCOLL_OPTS(.flags = ZCOLL_START_HERE,
					   .request = &sum.request,
					   .done = note_thread,
					   .done_arg = &finisher)));
	if (held && !r->rank)
		job_post(r->job, GO);
	sum_finish(&sum);
	return pthread_equal(finisher, pthread_self());
}

static void start_here(struct rank *r)
{
	struct zcoll_comm *side = dup_of(r->comm);
	struct path_mark mark = path_mark(r->comm);
	bool here = sum_from_here(r, true);
	int any = 0;

	CHECK(r->rank || !here);
	/* Either rank may lose its CPU, but not every time. */
	while (!any) {
		any = sum_from_here(r, false);
		CHECK_OK(zcoll_allreduce(side, &any, &any, 1, ZCOLL_I32,
					 ZCOLL_MAX, NULL));
	}
	zcoll_destroy(side);
	CHECK_PATH(&mark, path_by_name(r->job->paths));
}

TEST_F(path, starts_on_the_caller_and_moves_if_a_peer_is_late)
{
	RUN(.size = 2, .paths = variant->name, .body = start_here);
}

static bool readable(int fd, int ms)
{
	struct pollfd watched = { .fd = fd, .events = POLLIN };

	return poll(&watched, 1, ms) == 1;
}

static void test_and_poll(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, SUM_COUNT, 1);
	int64_t start;
	int fd;

	if (r->rank)
		CHECK(job_await(r->job, GO, 1));
	sum_start(&sum);
	fd = zcoll_request_fd(sum.request);
	CHECK_GE(fd, 0);
	if (!r->rank) {
		CHECK_EQ(zcoll_test(sum.request), -EINPROGRESS);
		start = now_ms();
		CHECK_EQ(zcoll_wait(sum.request, 50), -EINPROGRESS);
		CHECK_GE(now_ms() - start, 49);
		CHECK(!readable(fd, 0));
		CHECK_EQ(zcoll_start(sum.request), -EINVAL);
		job_post(r->job, GO);
	}
	CHECK(readable(fd, 10000));
	CHECK_OK(zcoll_test(sum.request));
	CHECK(readable(fd, 0));
	sum_finish(&sum);
}

TEST(deadline_and_descriptor)
{
	RUN(.size = 2, .body = test_and_poll);
}

static void start_again_and_again(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, SUM_COUNT, 0);
	struct path_mark mark = path_mark(r->comm);
	int fd;

	CHECK_EQ(sum_call(&sum, ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT)),
		 -EINVAL);
	CHECK_OK(sum_call(&sum, ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT,
					   .request = &sum.request)));
	fd = zcoll_request_fd(sum.request);
	CHECK_OK(zcoll_test(sum.request));
	CHECK(buffer_untouched(&sum.out));
	for (sum.iter = 1; sum.iter <= 20; sum.iter++) {
		values_fill(sum.in.data, sum.count, r->rank, sum.iter);
		if (r->rank)
			CHECK(job_await(r->job, GO, sum.iter));
		CHECK_OK(zcoll_start(sum.request));
		if (!r->rank) {
			CHECK_EQ(zcoll_start(sum.request), -EBUSY);
			CHECK(!readable(fd, 0));
			job_post(r->job, GO);
		}
		CHECK_OK(zcoll_wait(sum.request, ZCOLL_FOREVER));
		CHECK(readable(fd, 10000));
		CHECK_SUMS(sum.out.data, sum.count, r->size, sum.iter);
	}
	CHECK_EQ(path_delta(&mark).calls, 20);
	CHECK_PATH(&mark, path_by_name(r->job->paths));

	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	CHECK_EQ(zcoll_start(sum.request), -EINVAL);
	sum_free(&sum);
}

TEST_F(path, persistent_request_repeats)
{
	RUN(.size = 2, .paths = variant->name, .body = start_again_and_again);
}

struct chain {
	struct rank *r;
	struct zcoll_request *request;
	atomic_int left;
};

static void restart(int err, void *arg)
{
	struct chain *chain = arg;

	CHECK_OK(err);
	CHECK_EQ(zcoll_wait(chain->request, ZCOLL_FOREVER), -EDEADLK);
	CHECK_EQ(zcoll_destroy(chain->r->comm), -EDEADLK);
	if (--chain->left)
		CHECK_OK(zcoll_start(chain->request));
}

static void chain_by_callback(struct rank *r)
{
	struct chain chain = { .r = r, .left = 50 };

	CHECK_OK(zcoll_barrier(r->comm, ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT,
						   .request = &chain.request,
						   .done = restart,
						   .done_arg = &chain)));
	CHECK_OK(zcoll_start(chain.request));
	while (chain.left)
		CHECK_OK(zcoll_wait(chain.request, ZCOLL_FOREVER));
	CHECK_OK(zcoll_wait(chain.request, ZCOLL_FOREVER));
	CHECK_EQ(calls_of(r->comm), 50);
	CHECK_OK(zcoll_request_free(chain.request));
}

TEST(callback_may_start_but_not_wait)
{
	RUN(.size = 3, .body = chain_by_callback);
}

static void note_error(int err, void *arg)
{
	CHECK_MESSAGE("rank 1 has 9");
	*(int *)arg = err;
}

static void disagree(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, 8 + r->rank, 0);
	char label[] = "grads";
	int told = 0;

	CHECK_OK(sum_call(&sum,
			  ZCOLL_OPTS(.request = &sum.request, .label = label,
				     .done = note_error, .done_arg = &told)));
	label[0] = 'X';
	CHECK_EQ(zcoll_wait(sum.request, ZCOLL_FOREVER), -EPROTO);
	CHECK_MESSAGE("allreduce #1 (grads): ranks disagree on count");
	CHECK_EQ(told, -EPROTO);
	CHECK_EQ(zcoll_async_error(r->comm), -EPROTO);
	sum_free(&sum);
}

TEST(error_reaches_wait_and_callback)
{
	RUN(.size = 2, .body = disagree);
}

enum ending {
	TIME_OUT,
	DIE,
	ABORT,
	DESTROY
};

static void left_waiting(struct rank *r)
{
	static const int errors[] = { -ETIMEDOUT, -ECONNRESET, -ECANCELED,
				      -ECANCELED };
	enum ending ending = *(const enum ending *)r->arg;
	struct sum sums[3];
	int64_t start = now_ms();

	if (r->rank) {
		if (ending == DIE)
			raise(SIGKILL);
		CHECK(job_await(r->job, GO, 1));
		CHECK_EQ(zcoll_barrier(r->comm, NULL), errors[ending]);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(sums); i++) {
		sums[i] = sum_make(r, r->comm, SUM_COUNT, i);
		CHECK_OK(sum_call(&sums[i],
				  ZCOLL_OPTS(.request = &sums[i].request,
					     .timeout_ms = ending ? 0 : 100)));
	}
	if (ending == ABORT)
		CHECK_OK(zcoll_abort(r->comm));
	if (ending == DESTROY) {
		CHECK_OK(zcoll_destroy(r->comm));
		r->comm = NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(sums); i++) {
		CHECK_EQ(zcoll_wait(sums[i].request,
				    ending == DESTROY ? 0 : ZCOLL_FOREVER),
			 errors[ending]);
		CHECK_MESSAGE("rank %d", ending <= DIE);
		CHECK(buffer_untouched(&sums[i].out));
		sum_free(&sums[i]);
	}
	CHECK_WITHIN(start, 1000);
	job_post(r->job, GO);
}

TEST(queued_operations_end_with_a_named_error)
{
	for (enum ending ending = TIME_OUT; ending <= DESTROY; ending++)
		RUN(.size = 2, .body = left_waiting, .arg = &ending,
		    .killed = ending == DIE ? RANK_BIT(1) : 0);
}

struct host {
	struct rank *r;
	pthread_t thread;
	int calls;
	int abort_at;
};

/* The other rank comes only once the host has made some progress. */
static int host_progress(void *arg)
{
	struct host *host = arg;

	CHECK(pthread_equal(host->thread, pthread_self()));
	if (++host->calls == 3000)
		job_post(host->r->job, GO);
	return host->calls == host->abort_at;
}

static void idle_runs(struct rank *r)
{
	struct host host = { .r = r, .thread = pthread_self() };
	struct zcoll_request *request;

	if (r->rank) {
		for (int i = 1; i <= 2; i++) {
			CHECK(job_await(r->job, GO, i));
			CHECK_OK(zcoll_barrier(r->comm, NULL));
		}
		CHECK(job_await(r->job, GO, 3));
		return;
	}
	CHECK_OK(zcoll_set_idle(r->comm, host_progress, &host));
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	host.calls = 2900;
	CHECK_OK(zcoll_barrier(r->comm, ZCOLL_OPTS(.request = &request)));
	CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
	CHECK_OK(zcoll_request_free(request));
	host.abort_at = host.calls + 10;
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECANCELED);
	CHECK_MESSAGE("idle callback of rank 0");
	job_post(r->job, GO);
}

TEST(idle_callback_runs_on_the_waiting_thread)
{
	RUN(.size = 2, .body = idle_runs);
}

static void observe(const struct zcoll_observation *seen, void *arg)
{
	int *count = arg;

	CHECK_EQ(seen->moment, *count % 2 ? ZCOLL_END : ZCOLL_BEGIN);
	CHECK(!strcmp(seen->operation, "allreduce"));
	CHECK_EQ(seen->sequence, *count / 2 + 1);
	CHECK_EQ(seen->bytes, 8 * sizeof(float));
	CHECK_EQ(seen->nr_meta, 1);
	CHECK(!strcmp(seen->meta->key, "layer"));
	CHECK(!strcmp(seen->meta->value, "7"));
	++*count;
}

static void carry_meta(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, 8, 0);
	char value[] = "7";
	struct zcoll_meta meta = { "layer", value };
	int count = 0;

	CHECK_OK(zcoll_set_observer(r->comm, observe, &count));
	CHECK_OK(sum_call(&sum, ZCOLL_OPTS(.meta = &meta, .nr_meta = 1)));
	CHECK_OK(sum_call(&sum, ZCOLL_OPTS(.meta = &meta, .nr_meta = 1,
					   .request = &sum.request)));
	value[0] = 'X';
	meta.key = NULL;
	CHECK_EQ(sum_call(&sum, ZCOLL_OPTS(.meta = &meta, .nr_meta = 1)),
		 -EINVAL);
	sum_finish(&sum);
	CHECK_EQ(count, 4);
}

TEST(metadata_reaches_the_observer)
{
	RUN(.size = 2, .body = carry_meta);
}

TEST_HARNESS_MAIN
