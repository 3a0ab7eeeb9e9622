// SPDX-License-Identifier: MIT
/* A link that comes back costs no rank. */
#include <sys/socket.h>

#include "../../harness/sum.h"
#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"

enum event {
	READY,
	DOWN,
	WAITING,
	UP
};

static uint64_t short_timeout_ms(void)
{
	return 200 + 100 * test_slowdown();
}

static void shrink(struct rank *r, uint64_t timeout_ms)
{
	struct zcoll_comm *next;

	CHECK_OK(zcoll_shrink(r->comm, &next,
			      ZCOLL_INIT_OPTS(.timeout_ms = timeout_ms)));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = next;
}

static void check_all_are_there(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_EQ(zcoll_size(r->comm), r->size);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 1);
	CHECK_TCP(&mark, 1);
}

static int post_once(void *arg)
{
	static bool posted;
	struct rank *r = arg;

	if (!posted)
		job_post(r->job, WAITING);
	posted = true;
	return 0;
}

static void await_outage(struct rank *r)
{
	job_post(r->job, READY);
	CHECK(job_await(r->job, DOWN, 1));
}

/* Node 1 has no route until @waiters ranks have said that they are waiting. */
static int run_with_outage(void (*body)(struct rank *r), unsigned int waiters)
{
	struct job job = { .body = body };

	cluster_start(&job, "0011");
	job_await(&job, READY, job.size);
	cluster_shell(1, "ip route del 10.77.0.0/24");
	job_post(&job, DOWN);
	job_await(&job, WAITING, waiters);
	cluster_shell(1, "ip route add 10.77.0.0/24 dev eth0");
	job_post(&job, UP);
	return job_wait(&job);
}

/* Ranks 1 and 3 lead no node, so they have not talked yet. */
static void send_first_message(struct rank *r)
{
	int word = r->rank;

	await_outage(r);
	if (r->rank == 3) {
		CHECK_OK(zcoll_set_idle(r->comm, post_once, r));
		CHECK_OK(zcoll_send(r->comm, &word, 1, ZCOLL_I32, 1, 0, NULL));
	} else if (r->rank == 1) {
		CHECK(job_await(r->job, UP, 1));
		CHECK_OK(zcoll_recv(r->comm, &word, 1, ZCOLL_I32, 3, 0, NULL,
				    NULL));
		CHECK_EQ(word, 3);
	}
	check_all_are_there(r);
}

TEST(a_failed_dial_is_repeated)
{
	CLUSTER();
	ASSERT_EQ(0, run_with_outage(send_first_message, 1));
}

static void time_out_and_shrink(struct rank *r)
{
	int word = 0;

	await_outage(r);
	if (r->rank == 3) {
		CHECK_EQ(zcoll_send(r->comm, &word, 1, ZCOLL_I32, 1, 0,
				    ZCOLL_OPTS(.timeout_ms = 100)),
			 -ETIMEDOUT);
		CHECK_MESSAGE("rank 1 on node0");
		CHECK_MESSAGE(
			"rank 3 cannot connect to it: Network is unreachable");
	}
	job_barrier(r);
	CHECK_OK(zcoll_set_idle(r->comm, post_once, r));
	shrink(r, 0);
	check_all_are_there(r);
}

TEST(a_shrink_that_begins_in_an_outage_keeps_all)
{
	CLUSTER();
	ASSERT_EQ(0, run_with_outage(time_out_and_shrink, 4));
}

/* To the library, as when TCP gives them up. */
static void break_connections(void)
{
	for (int fd = 3; fd < 256; fd++) {
		struct sockaddr_storage name = { 0 };
		socklen_t len = sizeof(name);

		if (!getpeername(fd, (struct sockaddr *)&name, &len) &&
		    name.ss_family != AF_UNIX)
			shutdown(fd, SHUT_RDWR);
	}
}

static void lose_connections(struct rank *r)
{
	struct zcoll_comm *copy = dup_of(r->comm);

	check_all_are_there(r);
	job_barrier(r);
	if (r->rank == 2)
		break_connections();
	job_barrier(r);
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECONNRESET);
	shrink(r, 0);
	check_all_are_there(r);
	/* Its packets may have been lost, so it must not use the new ones. */
	CHECK_EQ(zcoll_barrier(copy, NULL), -ECONNRESET);
	job_barrier(r);
	CHECK_OK(zcoll_destroy(copy));
}

TEST(a_shrink_replaces_lost_connections)
{
	CLUSTER();
	RUN_ON("0011", .body = lose_connections);
}

static int hold_up(void *arg)
{
	struct rank *r = arg;

	post_once(r);
	return !job_await(r->job, WAITING, 3);
}

/* Node 1 is heard after rank 0's timeout, but before rank 1 has answered that. */
static void come_back_late(struct rank *r)
{
	uint64_t timeout_ms = 2 * short_timeout_ms();

	/* This makes the connections, so that a message is sent at once. */
	job_barrier(r);
	shrink(r, 0);
	job_barrier(r);
	if (r->rank != 1)
		CHECK(job_await(r->job, WAITING, 1));
	/* Rank 2 speaks for its node. */
	if (r->rank == 2)
		sleep_ms(timeout_ms * 5 / 4);
	if (r->rank)
		CHECK_OK(zcoll_set_idle(r->comm,
					r->rank == 1 ? hold_up : post_once, r));
	shrink(r, r->rank ? 0 : timeout_ms);
	check_all_are_there(r);
}

TEST(a_node_that_is_heard_before_the_end_is_kept)
{
	CLUSTER();
	RUN_ON("0011", .body = come_back_late);
}

/* Rank 0 goes on with one of the others. The third is too late, or on its own. */
static void part_ways(struct rank *r)
{
	struct zcoll_comm *next;
	int err;

	await_outage(r);
	err = zcoll_shrink(r->comm, &next,
			   ZCOLL_INIT_OPTS(.timeout_ms = short_timeout_ms()));
	if (r->rank && err == -ETIMEDOUT) {
		CHECK_MESSAGE("went on without it");
		return;
	}
	CHECK_OK(err);
	if (!r->rank)
		CHECK_EQ(zcoll_size(next), 2);
	CHECK_ALLREDUCE(next, MEM_MALLOC, 1, 1);
	CHECK_OK(zcoll_destroy(next));
}

TEST(ranks_that_cannot_reach_each_other_are_parted)
{
	struct job job = { .body = part_ways };

	CLUSTER();
	cluster_start(&job, "012");
	EXPECT_TRUE(job_await(&job, READY, job.size));
	cluster_shell(1, "ip route add blackhole 10.77.0.3");
	job_post(&job, DOWN);
	ASSERT_EQ(0, job_wait(&job));
}

TEST_HARNESS_MAIN
