// SPDX-License-Identifier: MIT
/* Packets on an open TCP connection need that connection's lock and no other. */
#include "../../harness/sum.h"
#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"

#undef ARRAY_SIZE
#include "transport/net/connection.h"

#define NR_THREADS 3

/* The last is several windows, so it needs credits and fills the socket. */
static const size_t counts[] = { 1, 1000, 64 * KIB, 2 * MIB };

static void pass_round(struct rank *r, struct zcoll_comm *comm, int iter)
{
	int next = (r->rank + 1) % r->size;
	int before = (r->rank + r->size - 1) % r->size;
	struct sum sum =
		sum_make(r, comm, counts[iter % ARRAY_SIZE(counts)], iter);
	const struct zcoll_message both[] = {
		{ ZCOLL_SEND, next, iter, ZCOLL_F32, sum.in.data, sum.count },
		{ ZCOLL_RECV, before, iter, ZCOLL_F32, sum.out.data,
		  sum.count },
	};

	CHECK_OK(zcoll_batch(comm, both, ARRAY_SIZE(both), NULL));
	CHECK_VALUES(sum.out.data, sum.count, before, iter);
	sum_free(&sum);
}

static void *hold_the_lock(void *barrier)
{
	pthread_mutex_lock(&zcoll_net.lock);
	pthread_barrier_wait(barrier);
	pthread_barrier_wait(barrier);
	pthread_mutex_unlock(&zcoll_net.lock);
	return NULL;
}

/* If a call took the lock it would hang, and the watchdog would fail the job. */
static void talk_under_the_lock(struct rank *r)
{
	struct zcoll_comm *comm;
	struct path_mark mark;
	pthread_barrier_t barrier;
	pthread_t holder;
	float word = 0;

	/* A sleeper needs the network thread, whose tick does take the lock. */
	CHECK_OK(zcoll_dup(r->comm, &comm,
			   ZCOLL_INIT_OPTS(.flags = ZCOLL_NEVER_SLEEP)));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = comm;
	/* A message from each peer comes behind that peer's last control frame. */
	for (int step = 1; step < r->size; step++) {
		float got;
		const struct zcoll_message both[] = {
			{ ZCOLL_SEND, (r->rank + step) % r->size, 0, ZCOLL_F32,
			  &word, 1 },
			{ ZCOLL_RECV, (r->rank + r->size - step) % r->size, 0,
			  ZCOLL_F32, &got, 1 },
		};

		CHECK_OK(zcoll_batch(comm, both, ARRAY_SIZE(both), NULL));
	}
	mark = path_mark(comm);

	pthread_barrier_init(&barrier, NULL, 2);
	CHECK_EQ(pthread_create(&holder, NULL, hold_the_lock, &barrier), 0);
	pthread_barrier_wait(&barrier);
	for (int iter = 0; iter < 12; iter++)
		pass_round(r, r->comm, iter);
	/* The others wait for long enough to check the status of their peers. */
	if (!r->rank)
		sleep_ms(300);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 1);
	/* A rank that left now would send a control frame. */
	job_barrier(r);
	pthread_barrier_wait(&barrier);
	pthread_join(holder, NULL);
	CHECK_TCP(&mark, 24 * MIB);
}

TEST(one_connection_works_while_the_process_lock_is_held)
{
	CLUSTER();
	RUN_ON("01", .body = talk_under_the_lock);
}

TEST(several_connections_work_while_the_process_lock_is_held)
{
	CLUSTER();
	RUN_ON("012", .body = talk_under_the_lock);
}

struct talker {
	pthread_t thread;
	struct rank *r;
	struct zcoll_comm *comm;
};

static void *talk(void *arg)
{
	const struct talker *talker = arg;

	for (int iter = 0; iter < 24; iter++)
		pass_round(talker->r, talker->comm, iter);
	return NULL;
}

/* New communicators put control frames and early packets among the threads' own. */
static void talk_in_threads(struct rank *r)
{
	struct talker talkers[NR_THREADS];

	for (int i = 0; i < NR_THREADS; i++) {
		talkers[i] = (struct talker){ .r = r, .comm = dup_of(r->comm) };
		CHECK_EQ(pthread_create(&talkers[i].thread, NULL, talk,
					&talkers[i]),
			 0);
	}
	for (int iter = 0; iter < 20; iter++) {
		struct zcoll_comm *comm = dup_of(r->comm);

		pass_round(r, comm, iter % 3);
		CHECK_OK(zcoll_destroy(comm));
	}
	for (int i = 0; i < NR_THREADS; i++) {
		pthread_join(talkers[i].thread, NULL);
		CHECK_OK(zcoll_destroy(talkers[i].comm));
	}
}

TEST(threads_share_connections_while_communicators_come_and_go)
{
	CLUSTER();
	RUN_ON("01", .body = talk_in_threads);
	RUN_ON("012", .body = talk_in_threads);
}

TEST_HARNESS_MAIN
