// SPDX-License-Identifier: MIT
/* Path ofi with ranks that stop, compute, exit or cannot be reached. */
#include <signal.h>
#include <sys/mman.h>

#include "../../harness/message.h"
#include "../../harness/net/cluster.h"
#include "../../harness/selftest.h"
#include "../../harness/sum.h"

/* Far more than a provider and the kernel buffer between them. */
#define HUGE_BYTES (32 * MIB)

enum event {
	STOPPED,
	DONE,
};

static void *map(size_t bytes, int byte)
{
	void *ptr = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(ptr != MAP_FAILED);
	return memset(ptr, byte, bytes);
}

static bool is_all(const char *ptr, size_t bytes, int byte)
{
	return *ptr == byte && !memcmp(ptr, ptr + 1, bytes - 1);
}

static struct zcoll_request *start(const struct rank *r,
				   struct zcoll_comm *comm,
				   enum zcoll_direction direction, void *ptr,
				   size_t bytes)
{
	const struct buffer buf = { .data = ptr, .bytes = bytes };
	struct rank on = *r;

	on.comm = comm;
	return letter_start(&on, letter_message(direction, !r->rank, 0, &buf));
}

/* Rank 1 reads a message of rank 0 in place. */
static void check_read(struct rank *r, uint64_t seed)
{
	struct path_mark mark = path_mark(r->comm);

	if (!r->rank) {
		letter_send(r, 1, 0, LARGE, seed);
		return;
	}
	letter_recv(r, 0, 0, LARGE, seed);
	CHECK_PATH(&mark, ZCOLL_PATH_OFI);
	CHECK_EQ(path_delta(&mark).staged, 0);
}

static void stop_self(struct rank *r)
{
	*(pid_t *)r->shared = getpid();
	job_post(r->job, STOPPED);
	raise(SIGSTOP);
}

static pid_t await_stop(struct rank *r)
{
	char path[32], state = 0;

	CHECK(job_await(r->job, STOPPED, 1));
	snprintf(path, sizeof(path), "/proc/%d/stat", *(pid_t *)r->shared);
	while (state != 'T') {
		FILE *file = fopen(path, "re");

		CHECK(file && fscanf(file, "%*s %*s %c", &state) == 1);
		fclose(file);
		sleep_ms(1);
	}
	return *(pid_t *)r->shared;
}

/* The receiver gives up on reads that the stopped sender will answer later. */
static void stop_sender(struct rank *r)
{
	struct zcoll_comm *doomed = dup_of(r->comm);
	char *buf = map(LARGE, r->rank ? 0 : 7);

	check_read(r, 1);
	if (r->rank) {
		pid_t sender;

		letter_recv(r, 0, 1, 0, 0);
		sender = await_stop(r);
		CHECK_EQ(zcoll_recv(doomed, buf, LARGE, ZCOLL_U8, 0, 0, NULL,
				    ZCOLL_OPTS(.timeout_ms = 100)),
			 -ETIMEDOUT);
		CHECK_MESSAGE("rank 0 on node0");
		memset(buf, 9, LARGE);
		kill(sender, SIGCONT);
	} else {
		struct zcoll_request *send =
			start(r, doomed, ZCOLL_SEND, buf, LARGE);

		letter_send(r, 1, 1, 0, 0);
		stop_self(r);
		CHECK_EQ(zcoll_wait(send, ZCOLL_FOREVER), -ETIMEDOUT);
		CHECK_OK(zcoll_request_free(send));
	}
	check_read(r, 2);
	CHECK(!r->rank || is_all(buf, LARGE, 9));
	CHECK_OK(zcoll_destroy(doomed));
}

TEST(nothing_writes_to_a_receive_that_has_failed)
{
	CLUSTER();
	RUN_ON("01", .paths = "ofi", .body = stop_sender);
}

/* The sender gives up, and unmaps its buffer, while two are being read. */
static void stop_reader(struct rank *r)
{
	enum zcoll_direction direction = r->rank ? ZCOLL_RECV : ZCOLL_SEND;
	char *lost = map(HUGE_BYTES, r->rank ? 0 : 7);
	char *kept = map(HUGE_BYTES, r->rank ? 0 : 8);
	struct zcoll_comm *doomed = dup_of(r->comm);
	struct zcoll_request *losing, *keeping;
	struct path_mark mark;

	check_read(r, 1);
	mark = path_mark(r->comm);
	losing = start(r, doomed, direction, lost, HUGE_BYTES);
	keeping = start(r, r->comm, direction, kept, HUGE_BYTES);
	if (r->rank) {
		while (!*(volatile char *)lost)
			zcoll_test(losing);
		stop_self(r);
		CHECK_EQ(zcoll_wait(losing, ZCOLL_FOREVER), -ECANCELED);
		CHECK_MESSAGE("rank 0 aborted");
	} else {
		pid_t reader = await_stop(r);

		CHECK_OK(zcoll_abort(doomed));
		CHECK_EQ(zcoll_wait(losing, ZCOLL_FOREVER), -ECANCELED);
		CHECK_OK(munmap(lost, HUGE_BYTES));
		kill(reader, SIGCONT);
	}
	CHECK_OK(zcoll_request_free(losing));
	letter_finish(keeping);
	CHECK(is_all(kept, HUGE_BYTES, 8));
	CHECK(!r->rank || path_delta(&mark).staged);
	check_read(r, 2);
	CHECK_OK(zcoll_destroy(doomed));
}

TEST(a_failed_send_is_read_no_more_and_others_are_streamed)
{
	CLUSTER();
	RUN_ON("01", .paths = "ofi", .body = stop_reader);
}

/* Each is more messages than the receiver may leave unacknowledged. */
static void compute(struct rank *r)
{
	for (int i = 0; !r->rank && i < 24; i++)
		letter_send(r, 1, 0, 30 * KIB, i);
	for (int i = 0; !r->rank && i < 70; i++)
		letter_send(r, 1, 0, 8, i);
	if (!r->rank)
		job_post(r->job, DONE);
	CHECK(job_await(r->job, DONE, r->rank ? 1 : 2));
	for (int i = 0; r->rank && i < 24; i++)
		letter_recv(r, 0, 0, 30 * KIB, i);
	for (int i = 0; r->rank && i < 70; i++)
		letter_recv(r, 0, 0, 8, i);
	if (r->rank)
		job_post(r->job, DONE);
}

TEST(eager_messages_arrive_while_either_rank_makes_no_call)
{
	CLUSTER();
	RUN_ON("01", .paths = "ofi", .body = compute);
}

static void send_and_exit(struct rank *r)
{
	for (int i = 0; i < 6; i++) {
		if (r->rank)
			letter_recv(r, 0, 0, 30 * KIB, i);
		else
			letter_send(r, 1, 0, 30 * KIB, i);
	}
	if (!r->rank)
		exit(0);
}

TEST(exit_loses_no_message)
{
	CLUSTER();
	RUN_ON("01", .paths = "ofi", .body = send_and_exit);
}

/* That bridge has the same address on every node. */
static void use_decoy(struct rank *r)
{
	struct zcoll_path_info info = { .size = sizeof(info) };

	CHECK_OK(setenv("FI_TCP_IFACE", "decoy", 1));
	CHECK_OK(setenv("FI_PROVIDER", "tcp", 1));
	/* Loading libfabric is slow, and is not to count against the timeout. */
	CHECK_OK(zcoll_probe_path(ZCOLL_PATH_OFI, &info));
	job_barrier(r);
}

static void find_no_route(struct rank *r)
{
	int err = zcoll_init(&r->comm,
			     ZCOLL_INIT_OPTS(.timeout_ms =
						     1000 * test_slowdown()));

	CHECK(err == -ETIMEDOUT || err == -ECONNRESET);
	CHECK(strstr(zcoll_last_error(), " on node"));
}

TEST(a_peer_that_the_provider_cannot_reach_is_named)
{
	CLUSTER();
	RUN_ON("01", .paths = "ofi", .before_init = use_decoy, .no_init = true,
	       .body = find_no_route);
}

TEST_HARNESS_MAIN
