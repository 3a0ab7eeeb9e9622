// SPDX-License-Identifier: MIT
/* Survivors on several nodes agree, wherever in a shrink one dies or stops. */
#include <sys/socket.h>
#include <sys/syscall.h>

#include "../harness/selftest.h"
#include "../harness/net/cluster.h"

enum event {
	DONE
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

	/* This connects all ranks, so that notes leave one by one. */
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

/* The launcher's word that the job is spread saves a wait. */
static void be_spread(struct rank *r)
{
	setenv("RANK", getenv("ZCOLL_RANK") ?: "", 1);
	setenv("WORLD_SIZE", "4", 1);
	setenv("LOCAL_WORLD_SIZE", "1", 1);
	unsetenv("ZCOLL_RANK");
	unsetenv("ZCOLL_SIZE");
}

TEST(a_death_after_each_message)
{
	struct fate fate = { 0 };

	CLUSTER();
	for (fate.victim = 0; fate.victim < 2; fate.victim++)
		for (fate.sends = 1; fate.sends <= 14; fate.sends++)
			RUN_ON("0112", .before_init = be_spread,
			       .body = die_in_shrink, .arg = &fate,
			       .killed = RANK_BIT(fate.victim));
}

/* Rank 1 stops early in the census, half-way and at its end. */
TEST(a_stop_in_the_midst)
{
	struct fate fate = { .victim = 1, .stops = true };

	CLUSTER();
	for (fate.sends = 2; fate.sends <= 10; fate.sends += 4) {
		struct job job = { .before_init = be_spread,
				   .body = die_in_shrink,
				   .arg = &fate,
				   .killed = RANK_BIT(fate.victim) };

		cluster_start(&job, "0112");
		job_await(&job, DONE, job.size - 1);
		kill(job.pids[fate.victim], SIGKILL);
		ASSERT_EQ(0, job_wait(&job));
	}
}

TEST_HARNESS_MAIN
