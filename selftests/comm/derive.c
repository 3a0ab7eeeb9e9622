// SPDX-License-Identifier: MIT
/* Communicators from root ids, from the caller's allgather, and from others. */
#include "../harness/each_path.h"
#include "../harness/host.h"
#include "../harness/sum.h"

static void sum_on(struct rank *r, struct zcoll_comm *comm, int rank, int size)
{
	struct path_mark mark = path_mark(comm);

	CHECK_EQ(zcoll_rank(comm), rank);
	CHECK_EQ(zcoll_size(comm), size);
	CHECK_ALLREDUCE(comm, mem_for_path(r->job->paths), SUM_COUNT, size);
	if (size > 1 && r->job->paths)
		CHECK_PATH(&mark, path_by_name(r->job->paths));
}

/* The last rank makes the id, and the ranks are numbered backwards. */
static struct zcoll_comm *init_by_id(struct rank *r)
{
	struct zcoll_id *id = r->shared;
	struct zcoll_comm *comm;

	if (r->rank == r->size - 1)
		CHECK_OK(zcoll_id_create(id));
	job_barrier(r);
	CHECK_OK(zcoll_init(&comm,
			    ZCOLL_INIT_OPTS(.id = id, .nr_ranks = r->size,
					    .rank = r->size - 1 - r->rank)));
	return comm;
}

static void by_id(struct rank *r)
{
	r->comm = init_by_id(r);
	sum_on(r, r->comm, r->size - 1 - r->rank, r->size);
}

TEST_F(path, from_a_root_id)
{
	RUN(.size = 3, .paths = variant->name, .no_init = true, .body = by_id);
}

static int shared_allgather(const void *mine, void *all, size_t bytes,
			    void *arg)
{
	struct rank *r = arg;

	memcpy((char *)r->shared + r->rank * bytes, mine, bytes);
	job_barrier(r);
	memcpy(all, r->shared, r->size * bytes);
	return 0;
}

static void by_allgather(struct rank *r)
{
	CHECK_OK(zcoll_init(&r->comm,
			    ZCOLL_INIT_OPTS(.allgather = shared_allgather,
					    .allgather_arg = r, .rank = r->rank,
					    .nr_ranks = r->size)));
	sum_on(r, r->comm, r->rank, r->size);
}

TEST(from_the_callers_allgather)
{
	RUN(.size = 4, .paths = "map", .no_init = true, .body = by_allgather);
}

static int failing_allgather(const void *mine, void *all, size_t bytes,
			     void *arg)
{
	return 7;
}

static void bad_options(struct rank *r)
{
	struct zcoll_id id, junk = { "zcoll1:12" };
	struct zcoll_comm *comm;

	CHECK_OK(zcoll_id_create(&id));
	CHECK_EQ(zcoll_init(&comm, ZCOLL_INIT_OPTS(.id = &junk, .nr_ranks = 1)),
		 -EINVAL);
	CHECK_MESSAGE("root id");
	CHECK_EQ(zcoll_init(&comm, ZCOLL_INIT_OPTS(.id = &id)), -EINVAL);
	CHECK_EQ(zcoll_init(&comm, ZCOLL_INIT_OPTS(.id = &id, .rank = 2,
						   .nr_ranks = 2)),
		 -EINVAL);
	CHECK_EQ(zcoll_init(&comm, ZCOLL_INIT_OPTS(.nr_ranks = 2)), -EINVAL);
	CHECK_EQ(zcoll_init(&comm,
			    ZCOLL_INIT_OPTS(.allgather = failing_allgather,
					    .nr_ranks = 2)),
		 -EIO);
	CHECK_MESSAGE("returned 7");
	CHECK_EQ(zcoll_split(r->comm, -2, 0, &comm, NULL), -EINVAL);
	CHECK_EQ(zcoll_dup(r->comm, &comm, ZCOLL_INIT_OPTS(.paths = "shm")),
		 -EINVAL);
	CHECK(!comm);

	/* As it would be after a trip through a text file. */
	memcpy(id.text + strlen(id.text), "\r\n", 3);
	CHECK_OK(zcoll_init(&comm, ZCOLL_INIT_OPTS(.id = &id, .nr_ranks = 1)));
	CHECK_OK(zcoll_destroy(comm));
}

TEST(bad_options_are_refused)
{
	RUN(.size = 1, .body = bad_options);
}

static void split_by_parity(struct rank *r)
{
	int color = r->rank == 6 ? ZCOLL_NO_COLOR : r->rank % 2;
	struct zcoll_comm *half, *alone;

	CHECK_OK(zcoll_split(r->comm, color, -r->rank, &half, NULL));
	CHECK_EQ(!half, r->rank == 6);
	sum_on(r, r->comm, r->rank, r->size);
	/* A communicator does not need the one that it was made from. */
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = half;
	if (!half)
		return;
	sum_on(r, half, 2 - r->rank / 2, 3);
	CHECK_OK(zcoll_split(half, r->rank, 0, &alone, NULL));
	sum_on(r, alone, 0, 1);
	CHECK_OK(zcoll_destroy(alone));
}

TEST_F(path, split_by_color_and_key)
{
	RUN(.size = 7, .paths = variant->name, .body = split_by_parity);
}

static void fail_the_copy(struct rank *r)
{
	struct zcoll_comm *copy;
	float x[2] = { 0 };

	CHECK_OK(zcoll_dup(r->comm, &copy, ZCOLL_INIT_OPTS(.name = "copy")));
	sum_on(r, copy, r->rank, r->size);
	CHECK_EQ(zcoll_allreduce(copy, x, x, 1 + !r->rank, ZCOLL_F32, ZCOLL_SUM,
				 NULL),
		 -EPROTO);
	CHECK_MESSAGE("on 'copy'");
	CHECK_OK(zcoll_destroy(copy));
	sum_on(r, r->comm, r->rank, r->size);
}

TEST(a_duplicate_fails_alone)
{
	RUN(.size = 3, .body = fail_the_copy);
}

static void thousands(struct rank *r)
{
	static struct zcoll_comm *comms[3000];
	static struct zcoll_request *requests[ARRAY_SIZE(comms)];
	static int values[ARRAY_SIZE(comms)];
	int fds, threads;

	CHECK_OK(zcoll_warm_up(r->comm, NULL));
	fds = count_entries("/proc/self/fd");
	threads = count_entries("/proc/self/task");
	for (size_t i = 0; i < ARRAY_SIZE(comms); i++)
		comms[i] = i % 10 ? dup_of(r->comm) : init_by_id(r);
	/* In opposite orders, so that all of them are under way at once. */
	for (size_t n = 0; n < ARRAY_SIZE(comms); n++) {
		size_t i = r->rank ? n : ARRAY_SIZE(comms) - 1 - n;

		values[i] = (int)i;
		CHECK_OK(zcoll_allreduce(comms[i], &values[i], &values[i], 1,
					 ZCOLL_I32, ZCOLL_SUM,
					 ZCOLL_OPTS(.request = &requests[i])));
	}
	CHECK_EQ(count_entries("/proc/self/fd"), fds);
	CHECK_EQ(count_entries("/proc/self/task"), threads);
	for (size_t i = 0; i < ARRAY_SIZE(comms); i++) {
		CHECK_OK(zcoll_wait(requests[i], ZCOLL_FOREVER));
		CHECK_EQ(values[i], i * r->size);
		CHECK_OK(zcoll_request_free(requests[i]));
		CHECK_OK(zcoll_destroy(comms[i]));
	}
}

TEST(thousands_need_no_more_descriptors_or_threads)
{
	RUN(.size = 2, .body = thousands, .seconds = 60);
}

static void churn(struct rank *r)
{
	int64_t shared = 0;

	for (int i = 0; i < 1000; i++) {
		struct zcoll_comm *copy = dup_of(r->comm);

		CHECK_ALLREDUCE(copy, MEM_MALLOC, 4 * KIB, i);
		CHECK_OK(zcoll_destroy(copy));
		if (i == 100)
			shared = proc_bytes("/proc/self/status", "RssShmem:");
	}
	CHECK_LE(proc_bytes("/proc/self/status", "RssShmem:") - shared, MIB);
}

TEST(destroyed_communicators_give_their_memory_back)
{
	RUN(.size = 3, .body = churn, .seconds = 60);
}

TEST_HARNESS_MAIN
