// SPDX-License-Identifier: MIT
/* Communicators in several threads at once. */
#include <pthread.h>

#include "../harness/each_path.h"
#include "../harness/sum.h"

#define NR_THREADS 4

struct worker {
	struct rank *r;
	struct zcoll_comm *comm;
	const struct zcoll_id *id;
	int index;
	pthread_t thread;
};

static void run_workers(struct worker *workers, bool backwards,
			void *(*work)(void *))
{
	for (int i = 0; i < NR_THREADS; i++) {
		struct worker *worker =
			&workers[backwards ? NR_THREADS - 1 - i : i];

		CHECK_OK(pthread_create(&worker->thread, NULL, work, worker));
	}
	for (int i = 0; i < NR_THREADS; i++)
		CHECK_OK(pthread_join(workers[i].thread, NULL));
}

static void *sum_both_ways(void *arg)
{
	const struct worker *worker = arg;
	struct path_mark mark = path_mark(worker->comm);

	for (int i = 0; i < 12; i++) {
		struct sum sum =
			sum_make(worker->r, worker->comm, SUM_COUNT, i);

		if (i % 3)
			CHECK_OK(sum_call(&sum, NULL));
		else
			sum_start(&sum);
		sum_finish(&sum);
	}
	CHECK_PATH(&mark, path_by_name(worker->r->job->paths));
	CHECK_OK(zcoll_destroy(dup_of(worker->comm)));
	CHECK_OK(zcoll_destroy(worker->comm));
	return NULL;
}

static void one_each(struct rank *r)
{
	struct worker workers[NR_THREADS];

	for (int i = 0; i < NR_THREADS; i++)
		workers[i] = (struct worker){ .r = r, .comm = dup_of(r->comm) };
	run_workers(workers, r->rank, sum_both_ways);
}

TEST_F(path, one_communicator_each_in_opposite_orders)
{
	RUN(.size = 2, .paths = variant->name, .body = one_each);
}

/* All threads make the same call, so it does not matter whose calls meet. */
static void *sum_the_same(void *arg)
{
	const struct worker *worker = arg;

	for (int i = 0; i < 50; i++) {
		struct sum sum = sum_make(worker->r, worker->comm, 2 * KIB, 7);

		CHECK_OK(sum_call(&sum, NULL));
		sum_finish(&sum);
	}
	return NULL;
}

static void all_on_one(struct rank *r)
{
	struct worker workers[NR_THREADS];

	for (int i = 0; i < NR_THREADS; i++)
		workers[i] = (struct worker){ .r = r, .comm = r->comm };
	run_workers(workers, false, sum_the_same);
	CHECK_EQ(calls_of(r->comm), 50L * NR_THREADS);
}

TEST(calls_on_one_communicator_take_turns)
{
	RUN(.size = 2, .body = all_on_one);
}

static void *be_a_rank(void *arg)
{
	struct worker *worker = arg;

	CHECK_OK(zcoll_init(&worker->comm,
			    ZCOLL_INIT_OPTS(.id = worker->id,
					    .rank = worker->index,
					    .nr_ranks = NR_THREADS)));
	return sum_both_ways(worker);
}

static void threads_as_ranks(struct rank *r)
{
	struct worker workers[NR_THREADS];
	struct zcoll_id id;

	CHECK_OK(zcoll_id_create(&id));
	for (int i = 0; i < NR_THREADS; i++)
		workers[i] = (struct worker){ .r = r, .id = &id, .index = i };
	run_workers(workers, true, be_a_rank);
}

TEST_F(path, threads_of_one_process_are_ranks)
{
	RUN(.size = 1, .paths = variant->name, .no_init = true,
	    .body = threads_as_ranks);
}

TEST_HARNESS_MAIN
