// SPDX-License-Identifier: MIT
/*
 * Two nodes: an RDMA peer costs no socket, a warm transfer no allocation, and threads
 * share the provider.
 */
#include <pthread.h>

#include "../../harness/allocations.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"
#include "../../harness/net/sockets.h"

#define EACH 3

static int nr_rails;

static void meet_everyone(struct rank *r, struct zcoll_comm *comm)
{
	struct path_mark mark = path_mark(comm);

	for (int step = 1; step < r->size; step++) {
		int from = (r->rank + r->size - step) % r->size, got;
		const struct zcoll_message both[] = {
			{ ZCOLL_SEND, (r->rank + step) % r->size, 0, ZCOLL_I32,
			  &r->rank, 1 },
			{ ZCOLL_RECV, from, 0, ZCOLL_I32, &got, 1 },
		};

		CHECK_OK(zcoll_batch(comm, both, ARRAY_SIZE(both), NULL));
		CHECK_EQ(got, from);
	}
	CHECK_GE(path_delta(&mark).bytes[site_path()], EACH * sizeof(int));
}

/* Rank 0 ends a communicator each way, while a rank of the other node waits for it. */
static void use_no_socket(struct rank *r)
{
	char word;

	meet_everyone(r, r->comm);
	for (int aborts = 0; aborts < 2; aborts++) {
		struct zcoll_comm *copy = dup_of(r->comm);

		CHECK_OK(zcoll_barrier(r->comm, NULL));
		if (!r->rank && aborts)
			CHECK_OK(zcoll_abort(copy));
		if (r->rank == r->size - 1) {
			CHECK_EQ(zcoll_recv(copy, &word, 1, ZCOLL_U8, 0, 0,
					    NULL, NULL),
				 aborts ? -ECANCELED : -ECONNRESET);
			CHECK_MESSAGE("%s", aborts ? "rank 0 aborted" :
						     "has destroyed");
		}
		CHECK_OK(zcoll_destroy(copy));
	}
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	/* The first ranks of the nodes check the rails, if there are several. */
	CHECK_EQ(count_connections(),
		 r->rank % EACH || nr_rails == 1 ? 0 : nr_rails);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

TEST(peers_and_their_failures_need_no_socket)
{
	for (nr_rails = 1; nr_rails <= 2; nr_rails++)
		RUN_SITE(.paths = { "rdma,map", "verbs,map" },
			 .ranks_each = EACH, .all_rails = nr_rails > 1,
			 .body = use_no_socket);
}

/* Packets, a stream and a rendezvous. */
static void transfer_warm(struct rank *r)
{
	static const size_t sizes[] = { 4, 4 * KIB, 20 * KIB, MIB };
	struct buffer buf = buffer_alloc(MEM_ZCOLL, MIB, 0);

	for (unsigned int pass = 0; pass < 3; pass++) {
		long before = nr_allocations;

		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
			for (int iter = 0; iter < 4; iter++)
				site_transfer(r->comm, buf.data, sizes[i],
					      pass);
		CHECK_OK(zcoll_barrier(r->comm, NULL));
		if (pass)
			CHECK_EQ(nr_allocations - before, 0);
	}
	CHECK(SANITIZED || nr_allocations);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	buffer_free(&buf);
}

TEST(a_warm_transfer_allocates_nothing)
{
	RUN_SITE(.paths = { "rdma", "verbs" }, .body = transfer_warm);
	RUN_SITE(.paths = { "verbs", "rdma" }, .body = transfer_warm);
}

#define NR_THREADS 3

static void *sum_often(void *comm)
{
	struct path_mark mark = path_mark(comm);

	for (int iter = 0; iter < 6; iter++)
		CHECK_ALLREDUCE(comm, iter % 2 ? MEM_ZCOLL : MEM_MALLOC,
				iter % 3 ? 256 * KIB : 100, iter);
	CHECK_GE(path_delta(&mark).bytes[site_path()], MIB);
	return NULL;
}

/* Copies of a communicator start on different rails, so two threads share one. */
static void sum_in_threads(struct rank *r)
{
	struct zcoll_comm *copies[NR_THREADS];
	pthread_t threads[NR_THREADS];

	for (int i = 0; i < NR_THREADS; i++) {
		copies[i] = dup_of(r->comm);
		CHECK_EQ(pthread_create(&threads[i], NULL, sum_often,
					copies[i]),
			 0);
	}
	for (int i = 0; i < NR_THREADS; i++) {
		pthread_join(threads[i], NULL);
		CHECK_OK(zcoll_destroy(copies[i]));
	}
}

TEST(threads_post_poll_and_register_at_once)
{
	RUN_SITE(.paths = { "rdma", "verbs" }, .all_rails = true,
		 .body = sum_in_threads);
}

TEST_HARNESS_MAIN
