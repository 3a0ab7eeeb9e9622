// SPDX-License-Identifier: MIT
/* Two nodes on two rails: what is copied, what is pinned, and where bytes go. */
#include <linux/perf_event.h>
#include <linux/zcoll.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "../../harness/guest.h"
#include "../../harness/host.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

static int calls;
static uint64_t nr_polls;

/* Doorbells with flags are for waiting. Takes the place of the C library's. */
__attribute__((visibility("default"))) int ioctl(int fd, unsigned long code,
						 ...)
{
	const struct zcoll_ring_submit *arg;
	va_list args;

	va_start(args, code);
	arg = va_arg(args, void *);
	va_end(args);
	if (code == ZCOLL_IOC_RING_SUBMIT && arg->flags)
		__atomic_fetch_add(&nr_polls, 1, __ATOMIC_RELAXED);
	return (int)syscall(SYS_ioctl, fd, code, arg);
}

/* Of all threads to come, but for sleeps, and for a clock that has no vDSO. */
static void count_calls(struct rank *r)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr),
					.inherit = 1 };
	FILE *id = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id",
			 "re");
	char text[128];

	CHECK(id && fgets(text, sizeof(text), id));
	fclose(id);
	attr.config = strtoull(text, NULL, 10);
	calls = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	CHECK(calls >= 0);
	snprintf(text, sizeof(text),
		 "id != %d && id != %d && id != %d && id != %d", SYS_futex,
		 SYS_sched_yield, SYS_epoll_wait, SYS_clock_gettime);
	CHECK_OK(ioctl(calls, PERF_EVENT_IOC_SET_FILTER, text));
}

/* Reading the counter is a call too. */
static uint64_t calls_since(uint64_t before)
{
	return syscall_count(calls) - before - 1;
}

static void transfer_warm(struct rank *r)
{
	const size_t bytes = 4 * MIB;
	float *data = malloc(bytes);

	for (unsigned int iter = 0; iter < 3; iter++) {
		uint64_t polls = __atomic_load_n(&nr_polls, __ATOMIC_RELAXED);
		uint64_t before = syscall_count(calls), made;
		struct zcoll_stats delta =
			site_transfer(r->comm, data, bytes, iter);

		made = calls_since(before);
		polls = __atomic_load_n(&nr_polls, __ATOMIC_RELAXED) - polls;
		CHECK_EQ(delta.bytes[ZCOLL_PATH_RDMA], r->rank ? bytes : 0);
		CHECK_EQ(delta.staged, 0);
		CHECK_GE(made, 1);
		if (iter)
			CHECK_LE(made, 4 + polls);
	}
	/* Or the sender's leaving would be counted at the receiver. */
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	free(data);
}

/* Soft-RoCE's keys cover 2 MiB, so this takes several. */
TEST(a_warm_transfer_stages_nothing_and_takes_few_system_calls)
{
	RUN_SITE(.paths = { "rdma", "rdma" }, .before_init = count_calls,
		 .body = transfer_warm);
}

/* More pieces than a batch has reads, in other places at each end. */
static void transfer_pieces(struct rank *r)
{
	const size_t nr = r->rank ? 10 : 16, count = 80 * KIB,
		     each = count / nr;
	float *whole = malloc(count * sizeof(float));
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_span spans[16];
	const struct zcoll_message message = {
		r->rank ? ZCOLL_RECV : ZCOLL_SEND,
		!r->rank,
		0,
		ZCOLL_F32,
		.spans = spans,
		.nr_spans = nr,
	};

	values_fill(whole, count, r->rank, 0);
	for (size_t i = 0; i < nr; i++) {
		spans[i] = (struct zcoll_span){ malloc(each * sizeof(float)),
						each };
		memcpy(spans[i].ptr, whole + i * each, each * sizeof(float));
	}
	CHECK_OK(zcoll_batch(r->comm, &message, 1, NULL));
	for (size_t i = 0; i < nr; i++) {
		memcpy(whole + i * each, spans[i].ptr, each * sizeof(float));
		free(spans[i].ptr);
	}
	CHECK_VALUES(whole, count, 0, 0);
	CHECK_EQ(path_delta(&mark).staged, 0);
	free(whole);
}

/* An address that has other pages each time must never give the old ones. */
static void transfer_remapped(struct rank *r)
{
	const size_t bytes = 512 * KIB;
	float *data = map_pages(bytes);

	for (unsigned int iter = 0; iter < 2; iter++) {
		void *library;

		CHECK_EQ(site_transfer(r->comm, data, bytes, iter).staged, 0);
		CHECK_OK(madvise(data, bytes, MADV_DONTNEED));
		CHECK_OK(zcoll_alloc(&library, bytes));
		CHECK_EQ(site_transfer(r->comm, library, bytes, iter).staged,
			 0);
		CHECK_OK(zcoll_free(library));
	}
}

/* zcoll_register() is no promise that the pages stay. */
static void transfer_registered(struct rank *r)
{
	const size_t bytes = 128 * KIB;
	float *data = map_pages(bytes);

	CHECK_OK(zcoll_register(r->comm, data, bytes));
	for (unsigned int iter = 0; iter < 3; iter++) {
		CHECK_EQ(site_transfer(r->comm, data, bytes, iter).staged, 0);
		if (iter)
			CHECK_OK(madvise(data, bytes, MADV_DONTNEED));
		else
			CHECK(mmap(data, bytes, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
				   0) == data);
	}
	CHECK_OK(zcoll_deregister(r->comm, data));
}

/* Nor is a persistent request. */
static void transfer_persistently(struct rank *r)
{
	const size_t bytes = 128 * KIB, count = bytes / sizeof(float);
	float *data = map_pages(bytes);
	struct zcoll_request *request;
	const struct zcoll_opts *opts =
		ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT, .request = &request);

	CHECK_OK(r->rank ? zcoll_recv(r->comm, data, count, ZCOLL_F32, 0, 0,
				      NULL, opts) :
			   zcoll_send(r->comm, data, count, ZCOLL_F32, 1, 0,
				      opts));
	for (unsigned int iter = 0; iter < 2; iter++) {
		values_fill(data, count, r->rank, iter);
		CHECK_OK(zcoll_start(request));
		CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
		CHECK_VALUES(data, count, 0, iter);
		CHECK_OK(madvise(data, bytes, MADV_DONTNEED));
	}
	CHECK_OK(zcoll_request_free(request));
}

/* The child shares the buffer's pages while the parent goes on. */
static void transfer_forked(struct rank *r)
{
	const size_t bytes = 256 * KIB;
	float *data = map_pages(bytes);
	int status = -1;
	pid_t child;

	CHECK_OK(zcoll_register(r->comm, data, bytes));
	site_transfer(r->comm, data, bytes, 0);
	child = fork();
	if (!child)
		exit(!job_await(r->job, 0, 1));
	CHECK_EQ(site_transfer(r->comm, data, bytes, 1).staged, 0);
	job_post(r->job, 0);
	waitpid(child, &status, 0);
	CHECK_OK(status);
	site_transfer(r->comm, data, bytes, 2);
	CHECK_OK(zcoll_deregister(r->comm, data));
}

static void transfer_awkwardly(struct rank *r)
{
	transfer_pieces(r);
	transfer_remapped(r);
	transfer_registered(r);
	transfer_persistently(r);
	transfer_forked(r);
}

TEST(pieces_remapped_memory_and_forks)
{
	RUN_SITE(.paths = { "rdma", "verbs" }, .body = transfer_awkwardly);
	RUN_SITE(.paths = { "verbs", "rdma" }, .body = transfer_awkwardly);
}

/* Far more than the credits before the first receive; then the sender exits. */
static void flood(struct rank *r)
{
	float data[64];

	if (r->rank)
		sleep_ms(200);
	for (unsigned int i = 0; i < 200; i++)
		site_transfer(r->comm, data, sizeof(data), i);
	if (!r->rank)
		exit(0);
}

TEST(a_flood_arrives_whole_after_its_sender_has_exited)
{
	RUN_SITE(.paths = { "rdma", "verbs" }, .body = flood);
	RUN_SITE(.paths = { "verbs", "rdma" }, .body = flood);
}

static int limited_node;

static void limit_one(struct rank *r)
{
	if (site_node == limited_node)
		limit_memlock(512 * KIB);
	become_user(SOME_USER);
}

static void transfer_too_much(struct rank *r)
{
	const size_t bytes = 600 * KIB;
	float *data = map_pages(bytes);

	for (unsigned int iter = 0; iter < 2; iter++)
		CHECK_EQ(site_transfer(r->comm, data, bytes, iter).staged,
			 r->rank ? bytes : 0);
}

TEST(what_cannot_be_pinned_is_streamed_with_one_notice)
{
	site_shell("chmod 666 " DEVICE);
	for (limited_node = 0; limited_node < 2; limited_node++) {
		struct site site = { .paths = { "rdma", "verbs" },
				     .before_init = limit_one,
				     .body = transfer_too_much };
		bool limited = site_node == limited_node;

		ASSERT_EQ(0, site_run(&site));
		EXPECT_EQ(limited, job_notices(&site.job, 0));
		EXPECT_EQ(limited,
			  !!strstr(job_stderr(&site.job, 0), "ulimit -l"));
	}
	site_shell("chmod 600 " DEVICE);
}

static void pass(struct rank *r, char *data, size_t bytes, int from, int to,
		 enum zcoll_path path)
{
	struct path_mark mark = path_mark(r->comm);

	if (r->rank == from) {
		memset(data, to, bytes);
		CHECK_OK(zcoll_send(r->comm, data, bytes, ZCOLL_U8, to, 0,
				    NULL));
	} else if (r->rank == to) {
		memset(data, -1, bytes);
		CHECK_OK(zcoll_recv(r->comm, data, bytes, ZCOLL_U8, from, 0,
				    NULL, NULL));
		CHECK(data[0] == to && !memcmp(data, data + 1, bytes - 1));
		CHECK_PATH(&mark, path);
	}
}

static int64_t pinned(void)
{
	return proc_bytes("/proc/self/status", "VmPin:");
}

/* Ranks 0 and 1 are on one node, and 2 and 3 on the other. */
static void share_the_limit(struct rank *r)
{
	const size_t bytes = 128 * KIB, pool_bytes = 8 * MIB;
	char *data = map_pages(bytes), *pool = map_pages(pool_bytes);
	int64_t before;

	pass(r, pool, bytes, 0, 2, ZCOLL_PATH_RDMA);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	before = pinned();
	pass(r, data, bytes, 0, 1, ZCOLL_PATH_PIN);
	pass(r, data, bytes, 0, 2, ZCOLL_PATH_RDMA);
	CHECK_LE(pinned(), before + (int64_t)bytes);
	CHECK_OK(munmap(data, bytes));
	for (int64_t start = now_ms(); pinned() > before; sleep_ms(10))
		CHECK_WITHIN(start, 1000);

	for (size_t at = 0; at < pool_bytes; at += bytes)
		pass(r, pool + at, bytes, 0, 1, ZCOLL_PATH_PIN);
	CHECK_LE(pinned(), 4 * MIB);
	/* Or these would make rank 1 connect, and pin, while it still measures. */
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	pass(r, pool, 8, 1, 2, ZCOLL_PATH_RDMA);
	pass(r, pool, 8, 1, 3, ZCOLL_PATH_RDMA);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

static void limit_to_the_usual(struct rank *r)
{
	limit_memlock(8 * MIB);
	become_user(SOME_USER);
}

TEST(pins_are_charged_once_and_leave_room_for_connections)
{
	site_shell("chmod 666 " DEVICE);
	RUN_SITE(.paths = { "pin,rdma", "pin,rdma" }, .ranks_each = 2,
		 .before_init = limit_to_the_usual, .body = share_the_limit);
	site_shell("chmod 600 " DEVICE);
}

static void use_both_rails(struct rank *r)
{
	const uint64_t before[] = { site_received(0), site_received(1) };
	struct path_mark mark = path_mark(r->comm);
	const size_t bytes = 4 * MIB;

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, bytes / sizeof(float), 0);
	CHECK_PATH(&mark, site_path());
	CHECK_LE(path_delta(&mark).staged, KIB);
	for (int rail = 0; rail < 2; rail++)
		CHECK_GE(site_received(rail) - before[rail], bytes / 4);
}

TEST(two_rails_carry_bytes)
{
	RUN_SITE(.paths = { "rdma", "verbs" }, .all_rails = true,
		 .body = use_both_rails);
}

TEST_HARNESS_MAIN
