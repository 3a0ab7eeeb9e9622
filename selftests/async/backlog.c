// SPDX-License-Identifier: MIT
/*
 * What the progress thread does for operations that wait. The linker's --wrap
 * lets these tests count its looks, and fail its system calls.
 */
#include <stdatomic.h>

#include "base/ds/pqueue.h"

#undef KIB
#undef MIB
#include <kselftest_harness.h>

#include "../harness/message.h"

#define MANY 2000
/* More than the thread polls of one communicator. */
#define SOME 40

enum event {
	GO
};

struct zcoll_waiter;
struct zcoll_wait_record;

/* Of the progress thread, which alone writes them. */
static struct {
	const struct zcoll_waiter *waiter;
	atomic_uint looks;
} waiters[4 * MANY];
static atomic_uint status_checks;
static atomic_bool deny_mprotect;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
bool zcoll_progress_is_caller(void);
int __real_zcoll_waiter_look(struct zcoll_waiter *waiter);
int __real_zcoll_peer_status(const struct zcoll_comm *comm, int rank);
int __real_mprotect(void *ptr, size_t len, int protection);

int __wrap_zcoll_waiter_look(struct zcoll_waiter *waiter)
{
	size_t at = hash_mix((uintptr_t)waiter, 0) % ARRAY_SIZE(waiters);

	if (zcoll_progress_is_caller()) {
		while (waiters[at].waiter && waiters[at].waiter != waiter)
			at = (at + 1) % ARRAY_SIZE(waiters);
		waiters[at].waiter = waiter;
		waiters[at].looks++;
	}
	return __real_zcoll_waiter_look(waiter);
}

int __wrap_zcoll_peer_status(const struct zcoll_comm *comm, int rank)
{
	status_checks++;
	return __real_zcoll_peer_status(comm, rank);
}

int __wrap_mprotect(void *ptr, size_t len, int protection)
{
	errno = ENOMEM;
	return deny_mprotect ? -1 : __real_mprotect(ptr, len, protection);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int looked_at_often(void)
{
	int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		count += waiters[i].looks > 6;
	return count;
}

static struct zcoll_request *post(const struct rank *r, int *word, int peer,
				  int tag, uint64_t timeout_ms)
{
	struct zcoll_request *request;

	*word = -1;
	CHECK_OK(zcoll_recv(r->comm, word, 1, ZCOLL_I32, peer, tag, NULL,
			    ZCOLL_OPTS(.request = &request,
				       .timeout_ms = timeout_ms)));
	return request;
}

static void send_tag(const struct rank *r, int peer, int tag)
{
	CHECK_OK(zcoll_send(r->comm, &tag, 1, ZCOLL_I32, peer, tag, NULL));
}

/* The youngest ends first, and the sender waits for each: so each takes a pass. */
static void idle_then_served(struct rank *r)
{
	static struct zcoll_request *requests[MANY];
	static int words[MANY];

	for (int tag = 0; r->rank && tag < MANY; tag++)
		requests[tag] = post(r, &words[tag], 0, tag, ZCOLL_FOREVER);
	if (r->rank) {
		sleep_ms(500);
		CHECK_LE(status_checks, MANY + 500 * test_slowdown());
		job_post(r->job, GO);
	}
	for (int tag = MANY - 1; tag >= 0; tag--) {
		bool in_step = tag >= MANY - 20;

		if (!r->rank) {
			CHECK(job_await(r->job, GO, in_step ? MANY - tag : 0));
			send_tag(r, 1, tag);
			continue;
		}
		CHECK_OK(zcoll_wait(requests[tag], ZCOLL_FOREVER));
		CHECK_EQ(words[tag], tag);
		job_post(r->job, GO);
	}
	CHECK_LE(looked_at_often(), SOME);
	for (int tag = 0; r->rank && tag < MANY; tag++)
		CHECK_OK(zcoll_request_free(requests[tag]));
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

TEST(idle_receives_are_not_polled)
{
	ASSERT_EQ(0, run_ranks(2, NULL, idle_then_served));
}

/* Here the caller's own receive takes the others' messages out of the ring. */
static void served_in_order(struct rank *r)
{
	static struct zcoll_request *requests[MANY];
	static int words[MANY];
	int last;

	for (int tag = 0; r->rank && tag < MANY; tag++)
		requests[tag] = post(r, &words[tag],
				     tag % 2 ? 0 : ZCOLL_ANY_SOURCE, tag, 0);
	job_barrier(r);
	for (int tag = 0; !r->rank && tag <= MANY; tag++)
		send_tag(r, 1, tag);
	if (r->rank)
		CHECK_OK(zcoll_recv(r->comm, &last, 1, ZCOLL_I32, 0, MANY, NULL,
				    NULL));
	for (int tag = 0; r->rank && tag < MANY; tag++) {
		letter_finish(requests[tag]);
		CHECK_EQ(words[tag], tag);
	}
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

TEST(many_receives_end_whichever_thread_serves_them)
{
	ASSERT_EQ(0, run_ranks(2, NULL, served_in_order));
}

enum ending {
	DEADLINE,
	NEW_TIMEOUT,
	DEATH,
	ABORT
};

/* Only the youngest receive has to do with rank 2. */
static void youngest_fails(struct rank *r)
{
	static const int errors[] = { -ETIMEDOUT, -ETIMEDOUT, -ECONNRESET,
				      -ECANCELED };
	enum ending ending = *(const enum ending *)r->arg;
	struct zcoll_request *requests[SOME + 1];
	int words[SOME + 1];
	int64_t start = now_ms();

	if (r->rank) {
		CHECK(job_await(r->job, GO, 1));
		if (r->rank == 2 && ending == DEATH)
			raise(SIGKILL);
		CHECK(job_await(r->job, GO, 2));
		return;
	}
	for (int tag = 0; tag < SOME; tag++)
		requests[tag] = post(r, &words[tag], 1, tag, 600000 + tag);
	requests[SOME] = post(r, &words[SOME], 2, 0,
			      ending == DEADLINE ? 250 : ZCOLL_FOREVER);
	sleep_ms(150);
	job_post(r->job, GO);
	if (ending == NEW_TIMEOUT) {
		CHECK_OK(zcoll_request_set_timeout(requests[SOME], 100));
	} else if (ending == ABORT) {
		CHECK_OK(zcoll_abort(r->comm));
	}
	for (int tag = SOME; tag >= 0; tag--) {
		CHECK_EQ(zcoll_wait(requests[tag], ZCOLL_FOREVER),
			 errors[ending]);
		CHECK_MESSAGE("rank %d", ending == ABORT ? 0 : 2);
		CHECK_OK(zcoll_request_free(requests[tag]));
	}
	CHECK_GE(now_ms() - start, ending <= NEW_TIMEOUT ? 249 : 0);
	job_post(r->job, GO);
}

TEST(a_receive_that_is_not_polled_still_fails)
{
	for (enum ending ending = DEADLINE; ending <= ABORT; ending++) {
		struct job job = { .size = 3,
				   .body = youngest_fails,
				   .arg = &ending,
				   .killed = ending == DEATH ? RANK_BIT(2) :
							       0 };

		ASSERT_EQ(0, job_run(&job));
	}
}

static void large_batch_fails(struct rank *r)
{
	static struct zcoll_message messages[MANY];
	static int words[MANY];
	bool dies = r->job->killed;

	if (r->rank) {
		if (dies)
			raise(SIGKILL);
		CHECK(job_await(r->job, GO, 1));
		return;
	}
	for (int tag = 0; tag < MANY; tag++)
		messages[tag] = (struct zcoll_message){ .direction = ZCOLL_RECV,
							.peer = 1,
							.tag = tag,
							.type = ZCOLL_I32,
							.ptr = &words[tag],
							.count = 1 };
	CHECK_EQ(zcoll_batch(r->comm, messages, MANY,
			     ZCOLL_OPTS(.timeout_ms = dies ? 0 : 150)),
		 dies ? -ECONNRESET : -ETIMEDOUT);
	CHECK_MESSAGE("rank 1");
	job_post(r->job, GO);
}

TEST(a_large_batch_still_fails)
{
	for (int dies = 0; dies < 2; dies++) {
		struct job job = { .size = 2,
				   .body = large_batch_fails,
				   .killed = dies ? RANK_BIT(1) : 0 };

		ASSERT_EQ(0, job_run(&job));
	}
}

static void lengthen(struct rank *r)
{
	struct zcoll_request *request;
	int word;

	if (r->rank) {
		CHECK(job_await(r->job, GO, 1));
		send_tag(r, 0, 7);
		return;
	}
	request = post(r, &word, 1, 7, 300 * test_slowdown());
	CHECK_OK(zcoll_request_set_timeout(request, 0));
	CHECK_EQ(zcoll_wait(request, 450 * test_slowdown()), -EINPROGRESS);
	job_post(r->job, GO);
	CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
	CHECK_OK(zcoll_request_set_timeout(request, 1));
	CHECK_OK(zcoll_request_cancel(request));
	letter_finish(request);
	CHECK_EQ(word, 7);
}

TEST(a_timeout_can_be_lengthened)
{
	ASSERT_EQ(0, run_ranks(2, NULL, lengthen));
}

static void cancel_the_odd(struct rank *r)
{
	struct zcoll_request *requests[SOME], *barrier;
	int words[SOME];

	for (int i = 0; r->rank && i < SOME; i++)
		requests[i] = post(r, &words[i], i % 3 ? 0 : ZCOLL_ANY_SOURCE,
				   ZCOLL_ANY_TAG, 0);
	for (int i = 1; r->rank && i < SOME; i += 2) {
		CHECK_OK(zcoll_request_cancel(requests[i]));
		CHECK_EQ(zcoll_wait(requests[i], ZCOLL_FOREVER), -ECANCELED);
		CHECK_MESSAGE("recv: the request was cancelled");
		CHECK_OK(zcoll_request_free(requests[i]));
	}
	CHECK_OK(zcoll_barrier(r->comm, ZCOLL_OPTS(.request = &barrier)));
	CHECK_EQ(zcoll_request_cancel(barrier), -EINVAL);
	CHECK_EQ(zcoll_request_set_timeout(barrier, 1), -EINVAL);
	CHECK_MESSAGE("for barrier, not for messages");
	letter_finish(barrier);
	for (int i = 0; i < SOME; i += 2) {
		if (!r->rank) {
			send_tag(r, 1, i);
			continue;
		}
		letter_finish(requests[i]);
		CHECK_EQ(words[i], i);
		CHECK_EQ(words[i + 1], -1);
	}
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

TEST(a_cancelled_receive_takes_no_message_and_harms_nothing)
{
	ASSERT_EQ(0, run_ranks(2, NULL, cancel_the_odd));
}

static void no_guard(struct rank *r)
{
	struct zcoll_request *request;

	deny_mprotect = true;
	CHECK_OK(zcoll_barrier(r->comm, ZCOLL_OPTS(.request = &request)));
	CHECK_EQ(zcoll_wait(request, ZCOLL_FOREVER), -ENOMEM);
	CHECK_OK(zcoll_request_free(request));
}

TEST(no_collective_runs_on_a_stack_without_a_guard)
{
	ASSERT_EQ(0, run_ranks(1, NULL, no_guard));
}

TEST(the_priority_queue_always_has_the_least_on_top)
{
	struct pqueue_node nodes[100];
	bool added[ARRAY_SIZE(nodes)] = { false };
	struct pqueue queue = { NULL };

	for (uint64_t step = 0; step < 20000; step++) {
		size_t at = hash_mix(step, 1) % ARRAY_SIZE(nodes);
		uint64_t least = UINT64_MAX;

		if (step % 5 == 0 && queue.least)
			at = queue.least - nodes;
		if (added[at])
			zcoll_pqueue_remove(&queue, &nodes[at]);
		else
			zcoll_pqueue_add(&queue, &nodes[at],
					 hash_mix(step, 2) % 300);
		added[at] = !added[at];
		for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
			if (added[i])
				least = min_size(least, nodes[i].key);
		ASSERT_EQ(least, queue.least ? queue.least->key : UINT64_MAX);
	}
}

TEST_HARNESS_MAIN
