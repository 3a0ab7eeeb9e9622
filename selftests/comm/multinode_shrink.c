// SPDX-License-Identifier: MIT
/* Survivors on several nodes agree, wherever in a shrink one dies or stops. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../harness/coll/trial.h"
#include "../harness/selftest.h"
#include "../harness/net/cluster.h"

enum event {
	DONE,
	STOPPED,
	LEFT
};

struct fate {
	int victim;
	int sends;
	bool stops;
};

/* Once it is positive, the send that brings it to 0 is this process's last. */
static int sends_left;
static int last_signal = SIGKILL;

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);

	if (__atomic_load_n(&sends_left, __ATOMIC_RELAXED) &&
	    !__atomic_sub_fetch(&sends_left, 1, __ATOMIC_RELAXED))
		raise(last_signal);
	return sent;
}

/* A survivor may be through with one shrink before it hears of the death. */
static void shrink_to_survivors(struct rank *r, uint64_t timeout_ms)
{
	struct zcoll_comm *smaller;
	struct path_mark mark;

	do {
		CHECK_OK(zcoll_shrink(r->comm, &smaller,
				      ZCOLL_INIT_OPTS(.timeout_ms =
							      timeout_ms)));
		CHECK_OK(zcoll_destroy(r->comm));
		r->comm = smaller;
	} while (zcoll_size(r->comm) == r->size);
	CHECK_EQ(zcoll_size(r->comm), r->size - 1);
	mark = path_mark(r->comm);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 1000, 1);
	/* The second rank of a node gets small results from the first. */
	if (r->rank != 2)
		CHECK_TCP(&mark, 1);
}

static void die_in_shrink(struct rank *r)
{
	const struct fate *fate = r->arg;
	struct zcoll_comm *smaller;

	/* This makes the connections, so that messages leave one by one. */
	job_barrier(r);
	CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
	job_barrier(r);
	if (r->rank == fate->victim) {
		last_signal = fate->stops ? SIGSTOP : SIGKILL;
		__atomic_store_n(&sends_left, fate->sends, __ATOMIC_RELAXED);
		zcoll_shrink(smaller, &smaller, NULL);
		raise(SIGKILL);
	}
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = smaller;
	shrink_to_survivors(r, fate->stops ? 200 + 100 * test_slowdown() : 0);
	job_post(r->job, DONE);
}

TEST(a_death_after_each_message)
{
	CLUSTER();
	/* Rank 2 follows rank 1, and sends less. */
	for (int victim = 0; victim < 3; victim++) {
		for (int sends = 1; sends <= (victim < 2 ? 14 : 4); sends++) {
			const struct fate fate = { victim, sends };

			RUN_ON("0112", .before_init = cluster_say_spread,
			       .body = die_in_shrink, .arg = &fate,
			       .killed = RANK_BIT(victim));
		}
	}
}

/* Rank 1 leads its node. It may have answered rank 2, and not yet spoken for it. */
TEST(a_stop_in_the_midst)
{
	struct fate fate = { .victim = 1, .stops = true };

	CLUSTER();
	for (fate.sends = 1; fate.sends <= 10;
	     fate.sends += fate.sends < 4 ? 1 : 3) {
		struct job job = { .before_init = cluster_say_spread,
				   .body = die_in_shrink,
				   .arg = &fate,
				   .killed = RANK_BIT(fate.victim) };

		cluster_start(&job, "0112");
		job_await(&job, DONE, job.size - 1);
		kill(job.pids[fate.victim], SIGKILL);
		ASSERT_EQ(0, job_wait(&job));
	}
}

/* Ranks may be handed a communicator with a victim in it, and then shrink again. */
static void die_together(struct rank *r)
{
	const int *sends = r->arg;
	int left = r->size - __builtin_popcountll(r->job->killed);
	struct zcoll_comm *smaller;

	job_barrier(r);
	CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
	job_barrier(r);
	__atomic_store_n(&sends_left, sends[r->rank], __ATOMIC_RELAXED);
	do {
		CHECK_OK(zcoll_destroy(r->comm));
		r->comm = smaller;
		CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
		if (sends[r->rank])
			raise(SIGKILL);
	} while (zcoll_size(smaller) > left);
	CHECK_EQ(zcoll_size(smaller), left);
	CHECK_ALLREDUCE(smaller, MEM_MALLOC, 1, 1);
	CHECK_OK(zcoll_destroy(smaller));
}

/* Leaders, their successors and whole nodes die, each after a few messages. */
TEST(several_deaths_at_random_points)
{
	uint64_t seed = test_seed();

	CLUSTER();
	for (int run = 0; run < 15; run++) {
		uint64_t killed = 0;
		int sends[9] = { 0 };

		for (int i = 0; i < 4; i++) {
			int rank = (int)(mix64(seed++) % 8);

			sends[rank] = 1 + (int)(mix64(seed++) % 24);
			killed |= RANK_BIT(rank);
		}
		RUN_ON("000112223", .before_init = cluster_say_spread,
		       .body = die_together, .arg = sends, .killed = killed);
	}
}

/* The ranks in the mask come only when the others have gone on, and left. */
static void leave_behind(struct rank *r)
{
	uint64_t late = *(const uint64_t *)r->arg;
	int left = r->size - __builtin_popcountll(late);
	const struct zcoll_init_opts *opts =
		ZCOLL_INIT_OPTS(.timeout_ms = 300 + 200 * test_slowdown());
	struct zcoll_comm *smaller;

	job_barrier(r);
	if (late & RANK_BIT(r->rank)) {
		CHECK(job_await(r->job, LEFT, left));
		CHECK_EQ(zcoll_shrink(r->comm, &smaller, opts), -ETIMEDOUT);
		CHECK_MESSAGE("went on without it");
		return;
	}
	CHECK_OK(zcoll_shrink(r->comm, &smaller, opts));
	CHECK_EQ(zcoll_size(smaller), left);
	CHECK_ALLREDUCE(smaller, MEM_MALLOC, 1, 1);
	CHECK_OK(zcoll_destroy(smaller));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	job_post(r->job, LEFT);
}

TEST(silent_leaders_cost_no_other_rank)
{
	static const uint64_t late[] = {
		RANK_BIT(0) | RANK_BIT(3) | RANK_BIT(6), /* every leader */
		RANK_BIT(0) | RANK_BIT(1) | RANK_BIT(2) |
			RANK_BIT(3), /* a node too */
	};

	CLUSTER();
	for (size_t i = 0; i < ARRAY_SIZE(late); i++)
		RUN_ON("000111222", .before_init = cluster_say_spread,
		       .body = leave_behind, .arg = &late[i]);
}

/* Shrinks until that fails, or leaves a rank out. */
static int shrink_by_one(struct rank *r)
{
	const struct zcoll_init_opts *opts =
		ZCOLL_INIT_OPTS(.timeout_ms = 200 + 100 * test_slowdown());
	struct zcoll_comm *smaller;
	int err;

	do {
		err = zcoll_shrink(r->comm, &smaller, opts);
		if (err)
			return err;
		CHECK_OK(zcoll_destroy(r->comm));
		r->comm = smaller;
	} while (zcoll_size(r->comm) == r->size);
	return 0;
}

/* With no sends, the victim stops before anyone has begun to shrink. */
static void stop_until_all_have_left(struct rank *r)
{
	const struct fate *fate = r->arg;

	job_barrier(r);
	if (r->rank == fate->victim) {
		last_signal = SIGSTOP;
		/* Its first message is a proposal if it has heard the others. */
		if (fate->sends)
			usleep(50000);
		else
			raise(SIGSTOP);
		__atomic_store_n(&sends_left, fate->sends, __ATOMIC_RELAXED);
		CHECK_EQ(shrink_by_one(r), -ETIMEDOUT);
		CHECK_MESSAGE("went on without it");
		return;
	}
	CHECK(fate->sends || job_await(r->job, STOPPED, 1));
	CHECK_OK(shrink_by_one(r));
	CHECK_EQ(zcoll_size(r->comm), r->size - 1);
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	job_post(r->job, LEFT);
}

static int stop_and_continue(const char *nodes, int victim, int sends)
{
	const struct fate fate = { victim, sends, true };
	struct job job = { .before_init = cluster_say_spread,
			   .body = stop_until_all_have_left,
			   .arg = &fate };
	siginfo_t info;

	cluster_start(&job, nodes);
	waitid(P_PID, job.pids[victim], &info, WSTOPPED | WEXITED | WNOWAIT);
	job_post(&job, STOPPED);
	job_await(&job, LEFT, job.size - 1);
	kill(job.pids[victim], SIGCONT);
	return job_wait(&job);
}

/* Rank 2 follows rank 1, so it has had no use for a connection. */
TEST(a_stopped_rank_learns_that_it_is_late)
{
	CLUSTER();
	EXPECT_EQ(0, stop_and_continue("0112", 2, 0));
	EXPECT_EQ(0, stop_and_continue("0112", 1, 0));
}

TEST(a_leader_that_stops_after_proposing_does_not_go_on_alone)
{
	CLUSTER();
	for (int sends = 1; sends <= 3; sends++)
		EXPECT_EQ(0, stop_and_continue("01", 1, sends));
}

TEST_HARNESS_MAIN
