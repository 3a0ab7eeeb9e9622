// SPDX-License-Identifier: MIT
/* Warm-up, the error query, shutdown, and the progress thread's life. */
#include <stdatomic.h>
#include <time.h>

#include "../harness/each_path.h"
#include "../harness/host.h"
#include "../harness/sum.h"

enum event {
	GO
};

static atomic_long allocations;

/* A sanitizer has an allocator of its own, which cannot be wrapped like this. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	allocations++;
	return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	allocations++;
	return __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	allocations++;
	return __libc_memalign(alignment, size);
}
#endif

static void first_calls(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, 3 * SUM_COUNT, 1);
	int next = (r->rank + 1) % r->size, previous = (next + 1) % r->size;
	const size_t counts[] = { 1000, 2000, 3000 },
		     offsets[] = { 9000, 0, 4000 };
	struct zcoll_message ring[] = {
		{ ZCOLL_SEND, next, 0, ZCOLL_F32, sum.in.data, sum.count },
		{ ZCOLL_RECV, previous, 0, ZCOLL_F32, sum.out.data, sum.count },
	};
	struct path_mark mark = path_mark(r->comm);
	int64_t mapped;
	long before;

	CHECK_OK(zcoll_warm_up(r->comm, NULL));
	mapped = proc_bytes("/proc/self/status", "VmSize:");
	before = allocations;
	CHECK_OK(zcoll_batch(r->comm, ring, 2, NULL));
	CHECK_VALUES(sum.out.data, sum.count, previous, 1);
	CHECK_OK(zcoll_allgatherv(r->comm, sum.in.data, counts[r->rank],
				  sum.out.data, counts, offsets, ZCOLL_F32,
				  NULL));
	CHECK_OK(zcoll_alltoall(r->comm, sum.in.data, sum.out.data, SUM_COUNT,
				ZCOLL_F32, NULL));
	CHECK_OK(sum_call(&sum, NULL));
	sum_start(&sum);
	CHECK_OK(zcoll_wait(sum.request, ZCOLL_FOREVER));
	CHECK_EQ(allocations - before, 0);
	CHECK_EQ(proc_bytes("/proc/self/status", "VmSize:"), mapped);
	CHECK_PATH(&mark, path_by_name(r->job->paths));
	sum_finish(&sum);
}

TEST_F(path, nothing_is_allocated_or_mapped_after_warm_up)
{
	RUN(.size = 3, .paths = variant->name, .body = first_calls);
}

static void query_errors(struct rank *r)
{
	int64_t start;

	CHECK_OK(zcoll_async_error(r->comm));
	job_barrier(r);
	if (r->rank == 2)
		return;
	sleep_ms(50);
	/* A rank that has left in good order is no error. */
	CHECK_OK(zcoll_async_error(r->comm));
	job_post(r->job, GO);
	CHECK(job_await(r->job, GO, 2));
	if (r->rank == 1)
		raise(SIGKILL);
	start = now_ms();
	while (!zcoll_async_error(r->comm))
		sleep_ms(1);
	CHECK_WITHIN(start, 1000);
	CHECK_EQ(zcoll_async_error(r->comm), -ECONNRESET);
	CHECK_MESSAGE("rank 1");
}

TEST(the_query_sees_a_death_with_no_call_under_way)
{
	RUN(.size = 3, .body = query_errors, .killed = RANK_BIT(1));
}

static void shut_down(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, SUM_COUNT, 1);
	struct zcoll_request *request, *refused;
	int value = r->rank ? 9 : 0;

	if (r->rank)
		sleep_ms(50);
	sum_start(&sum);
	if (r->rank)
		CHECK_OK(zcoll_send(r->comm, &value, 1, ZCOLL_I32, 0, 0,
				    ZCOLL_OPTS(.request = &request)));
	else
		CHECK_OK(zcoll_recv(r->comm, &value, 1, ZCOLL_I32, 1, 0, NULL,
				    ZCOLL_OPTS(.request = &request)));
	CHECK_EQ(zcoll_shutdown(r->comm, ZCOLL_OPTS(.request = &refused)),
		 -EINVAL);
	CHECK_OK(zcoll_shutdown(r->comm, NULL));
	CHECK_OK(zcoll_test(sum.request));
	CHECK_OK(zcoll_test(request));
	CHECK_EQ(value, 9);
	CHECK_OK(zcoll_request_free(request));
	sum_finish(&sum);

	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ESHUTDOWN);
	CHECK_EQ(zcoll_send(r->comm, NULL, 0, ZCOLL_U8, 0, 0, NULL),
		 -ESHUTDOWN);
	CHECK_OK(zcoll_shutdown(r->comm, NULL));
	CHECK_OK(zcoll_async_error(r->comm));
}

TEST(shutdown_finishes_what_is_under_way)
{
	RUN(.size = 2, .body = shut_down);
}

static void count_threads(struct rank *r)
{
	int fds = count_entries("/proc/self/fd");

	for (int i = 0; i < 3; i++) {
		struct zcoll_comm *comm;
		struct sum sum;

		CHECK_OK(zcoll_init(&comm, NULL));
		CHECK_ALLREDUCE(comm, MEM_MALLOC, SUM_COUNT, i);
		CHECK_EQ(count_entries("/proc/self/task"), 1);
		sum = sum_make(r, comm, SUM_COUNT, i);
		sum_start(&sum);
		CHECK_EQ(count_entries("/proc/self/task"), 2);
		sum_finish(&sum);
		CHECK_OK(zcoll_destroy(comm));
		/* A joined thread stays listed for a moment. */
		while (count_entries("/proc/self/task") > 1)
			sleep_ms(1);
		CHECK_EQ(count_entries("/proc/self/fd"), fds);
	}
}

TEST(the_thread_comes_with_the_first_request_and_goes_again)
{
#ifdef __SANITIZE_THREAD__
	SKIP(return, "ThreadSanitizer has a thread of its own");
#endif
	RUN(.size = 2, .no_init = true, .body = count_threads);
}

static void wait_cheaply(struct rank *r)
{
	struct zcoll_request *request;
	clock_t start = clock();

	if (r->rank)
		sleep_ms(1000);
	CHECK_OK(zcoll_barrier(r->comm, ZCOLL_OPTS(.request = &request)));
	CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
	CHECK_LE(clock() - start, CLOCKS_PER_SEC / 20);
	CHECK_OK(zcoll_request_free(request));
}

TEST(a_waiting_request_uses_little_cpu)
{
	RUN(.size = 2, .body = wait_cheaply);
}

static void work_in_child(struct rank *r, struct zcoll_request *inherited)
{
	struct zcoll_comm *comm;
	struct zcoll_id id;
	struct sum sum;

	CHECK_EQ(zcoll_wait(inherited, ZCOLL_FOREVER), -EINVAL);
	CHECK_MESSAGE("forked");
	CHECK_OK(zcoll_id_create(&id));
	CHECK_OK(zcoll_init(&comm, ZCOLL_INIT_OPTS(.id = &id, .nr_ranks = 1)));
	sum = sum_make(r, comm, SUM_COUNT, 2);
	sum_start(&sum);
	sum_finish(&sum);
	CHECK_OK(zcoll_destroy(comm));
	CHECK_OK(zcoll_destroy(r->comm));
}

static void fork_with_a_request(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, SUM_COUNT, 1);
	int status = -1;

	if (r->rank)
		CHECK(job_await(r->job, GO, 1));
	sum_start(&sum);
	if (!r->rank) {
		if (!fork()) {
			work_in_child(r, sum.request);
			_exit(0);
		}
		wait(&status);
		CHECK_EQ(status, 0);
		job_post(r->job, GO);
	}
	sum_finish(&sum);
}

TEST(a_child_does_not_wait_for_its_parents_requests)
{
#ifdef __SANITIZE_THREAD__
	SKIP(return, "ThreadSanitizer allows no thread after such a fork");
#endif
	RUN(.size = 2, .body = fork_with_a_request);
}

TEST_HARNESS_MAIN
