// SPDX-License-Identifier: MIT
/* Adapters that hang, have other limits, or forgive less than Soft-RoCE does. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include <kselftest_harness.h>

#include "../../harness/kmod/end.h"

#define IWARP_ACCEPT "/sys/module/zcoll/parameters/test_iwarp_accept"
/* Of 5 ms each. */
#define PATIENCE 4000

static bool shim_holds(long long calls)
{
	for (int tries = 0; tries < PATIENCE; tries++) {
		if (file_value(SHIM "held", "") >= calls)
			return true;
		usleep(5000);
	}
	return false;
}

static void shim_reset(void)
{
	static const char *const all[] = {
		"hold_alloc_mr", "hold_dereg_mr", "hold_destroy_qp",
		"hold_register", "page_sizes",	  "list_length",
		"violations",	 "late_receives",
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		shim_set(all[i], 0);
}

FIXTURE(adapter)
{
	struct end a;
	struct end b;
};

FIXTURE_SETUP(adapter)
{
	shim_load();
	shim_reset();
	set_key_pages(0);
	self->a = end_open();
	self->b = end_open();
}

FIXTURE_TEARDOWN(adapter)
{
	EXPECT_EQ(0, file_value(SHIM "violations", ""));
	shim_reset();
	EXPECT_EQ(0, file_write(IWARP_ACCEPT, "0"));
	end_close(&self->a);
	end_close(&self->b);
	EXPECT_TRUE(rdma_idle());
}

static bool ends_in_time(pid_t pid)
{
	for (int tries = 0; tries < PATIENCE; tries++) {
		if (waitpid(pid, NULL, WNOHANG) == pid)
			return true;
		usleep(5000);
	}
	return false;
}

static void destroy(struct end *end)
{
	end_destroy(end);
}

static void deregister(struct end *end)
{
	region_deregister(end->rank.fd, end->place);
}

static void leave(struct end *end)
{
	(void)end;
	_exit(0);
}

static void close_context(struct end *end)
{
	end_close(end);
}

static void export_more(struct end *end)
{
	end->place = region_register(end->rank.fd, end->buf, PAGE).id;
	end_export(end, 0, PAGE);
}

/* A process with a connection and a key is killed while @act waits at @hold. */
static bool can_be_killed(struct end *listener, const char *hold,
			  void (*act)(struct end *end))
{
	long long pinned = counter("pinned_bytes");
	bool ended, kept;
	pid_t pid;

	if (!listener->port)
		end_listen(listener);
	pid = spawn();
	if (!pid) {
		struct end end = end_open();

		must(!end_call(&end, call_to(HERE, listener->port)));
		end_export(&end, 0, PAGE);
		shim_set(hold, 1);
		act(&end);
		pause();
	}
	end_accept(listener);
	must(shim_holds(1));
	kill(pid, SIGKILL);
	ended = ends_in_time(pid);
	/* The device still has the key. */
	kept = counter("pinned_bytes") >= pinned + (long long)END_BYTES;
	shim_set(hold, 0);
	must(!end_destroy(listener));
	return counter_reaches("pinned_bytes", pinned) &&
	       counter_reaches("keys", 0) && ended && kept;
}

TEST_F(adapter, stuck_in_destroying_a_queue_pair)
{
	EXPECT_TRUE(can_be_killed(&self->b, "hold_destroy_qp", destroy));
	EXPECT_TRUE(can_be_killed(&self->b, "hold_destroy_qp", close_context));
}

TEST_F(adapter, stuck_in_destroying_a_key)
{
	EXPECT_TRUE(can_be_killed(&self->b, "hold_dereg_mr", deregister));
	EXPECT_TRUE(can_be_killed(&self->b, "hold_dereg_mr", leave));
}

TEST_F(adapter, stuck_in_making_a_key)
{
	EXPECT_TRUE(can_be_killed(&self->b, "hold_alloc_mr", export_more));
}

/* More refused calls than a workqueue of Linux 6.12 runs at a time. */
TEST_F(adapter, stuck_teardowns_hold_up_nobody_else)
{
	int calls = getenv("TEST_BRIEF") || kernel_before(6, 1) ? 8 : 260;
	struct end *a = &self->a, *b = &self->b, stuck = end_open();
	struct zcoll_sqe nop = { .opcode = ZCOLL_SQE_NOP };
	struct zcoll_sqe receive;

	ends_connect(a, b);
	shim_set("hold_destroy_qp", 1);
	for (int i = 0; i < calls; i++)
		ASSERT_EQ(0, end_call(&stuck, call_to(HERE, 1)));
	ASSERT_TRUE(shim_holds(calls < 256 ? calls : 256));

	/* Both the connection's worker and the ring's must run. */
	receive = entry(b, ZCOLL_SQE_RECV, 0, 8);
	receive.flags = ZCOLL_SQE_LINK;
	queue_add(&b->queue, receive);
	queue_submit(&b->queue, nop);
	queue_submit(&a->queue, entry(a, ZCOLL_SQE_SEND, 0, 8));
	for (int i = 0; i < PATIENCE && queue_unread(&b->queue) < 2; i++)
		usleep(5000);
	EXPECT_EQ(2, queue_unread(&b->queue));
	shim_set("hold_destroy_qp", 0);
	EXPECT_EQ(8, end_result(b));
	end_close(&stuck);
}

struct revocation {
	const struct rank *rank;
	struct region region;
};

static void *release_once_revoked(void *arg)
{
	const struct revocation *revocation = arg;

	while (region_state(revocation->rank, revocation->region))
		usleep(1000);
	/* The slot is cleared before the keys are looked for. */
	usleep(200000);
	shim_set("hold_register", 0);
	return NULL;
}

TEST_F(adapter, revoked_while_the_device_registers)
{
	struct end *a = &self->a, brief;
	struct revocation revocation = {
		&a->rank,
		region_register(a->rank.fd, a->buf, PAGE),
	};
	long long requests;
	pthread_t thread;

	ends_connect(a, &self->b);
	requests = counter("work_requests");
	brief = *a;
	brief.place = revocation.region.id;
	shim_set("hold_register", 1);
	queue_add(&a->queue, entry(&brief, ZCOLL_SQE_EXPORT, 0, 8));
	queue_submit(&a->queue, entry(&brief, ZCOLL_SQE_EXPORT, 8, 8));
	ASSERT_TRUE(shim_holds(1));
	ASSERT_EQ(0, pthread_create(&thread, NULL, release_once_revoked,
				    &revocation));
	ASSERT_EQ(0, region_deregister(a->rank.fd, brief.place));
	EXPECT_EQ(0, counter("keys"));
	EXPECT_EQ(requests + 1, counter("work_requests"));
	EXPECT_EQ(-ENOENT, end_result(a));
	EXPECT_GT(0, end_result(a));
	pthread_join(thread, NULL);
	EXPECT_EQ(END_BYTES, query(a->rank.fd).pinned_bytes);

	/* A device that takes over a second is stopped. */
	if (end_establish(a))
		ends_connect(a, &self->b);
	EXPECT_EQ(8, end_export(a, 0, 8).result);
}

/* As irdma is to a kernel with 64 KiB pages. */
TEST_F(adapter, pages_smaller_than_the_kernels)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_cqe key;

	shim_set("page_sizes", PAGE / 8 | PAGE / 4 | HUGE_PAGE);
	shim_set("list_length", 64);
	ends_connect(a, b);
	fill(b->buf, 16 * PAGE, 1);
	key = end_export(b, 0, END_BYTES);
	ASSERT_EQ(16 * PAGE, key.result);
	EXPECT_EQ(key.result, end_run(a, read_entry(a, 0, key)));
	EXPECT_TRUE(filled(a->buf, 16 * PAGE, 1));
}

TEST_F(adapter, only_larger_pages)
{
	shim_set("page_sizes", 2 * PAGE | HUGE_PAGE);
	EXPECT_EQ(0, query(self->a.rank.fd).rdma_devices);
}

TEST_F(adapter, receives_come_before_the_answer_on_iwarp)
{
	struct end *a = &self->a, *b = &self->b;

	EXPECT_EQ(0, file_write(IWARP_ACCEPT, "1"));
	end_listen(b);
	ASSERT_EQ(0, end_call(a, call_to(HERE, b->port)));
	queue_submit(&a->queue, entry(a, ZCOLL_SQE_SEND, 0, 8));
	end_accept(b);
	/* Time for an early answer to show. */
	usleep(300000);
	for (int i = 0; i < 16; i++)
		queue_add(&b->queue, entry(b, ZCOLL_SQE_RECV, 0, 8));
	ASSERT_EQ(0, queue_ring(&b->queue));
	EXPECT_EQ(8, end_result(b));
	EXPECT_EQ(8, end_result(a));
	EXPECT_EQ(0, file_value(SHIM "late_receives", ""));

	/* A listener that submits nothing answers in the end. */
	if (!getenv("TEST_BRIEF"))
		ends_connect(a, b);
}

TEST_HARNESS_MAIN
