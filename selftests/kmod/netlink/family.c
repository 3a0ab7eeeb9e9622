// SPDX-License-Identifier: MIT
/* What the netlink family reports, and what it refuses. */
#include <arpa/inet.h>
#include <kselftest_harness.h>

#include "../../harness/kmod/provider.h"
#include "../../harness/kmod/end.h"
#include "monitor.h"

/* Some three reads' worth. */
#define MANY 150

static struct monitor mon, events;
static struct record got;

static int dump(int cmd, uint64_t context)
{
	return monitor_dump(&mon, cmd, context, &got);
}

static void open_both(void)
{
	monitor_open(&mon);
	monitor_open(&events);
	must(!monitor_listen(&events));
}

/* Returns the context of the next event, which must be @cmd. */
static uint64_t event(int cmd)
{
	must(monitor_next(&events, &got) == 1 && got.genl.cmd == cmd);
	must(VALUE(&got, PID) == ABSENT && VALUE(&got, UID) == ABSENT);
	return VALUE(&got, CONTEXT);
}

TEST(context_from_join_to_leave)
{
	int domain = domain_create();
	uint64_t id, domain_id;
	struct rank rank;

	open_both();
	context_open();
	EXPECT_EQ(0, dump(ZCOLL_NL_CMD_GET_CONTEXT, 0));
	rank = rank_join(domain);
	id = event(ZCOLL_NL_CMD_JOIN);
	domain_id = VALUE(&got, DOMAIN);
	region_register(rank.fd, pages_alloc(3 * PAGE), 3 * PAGE);
	region_register(rank.fd, pages_alloc(PAGE), PAGE);

	ASSERT_EQ(1, dump(ZCOLL_NL_CMD_GET_CONTEXT, 0));
	EXPECT_EQ(id, VALUE(&got, CONTEXT));
	EXPECT_EQ(domain_id, VALUE(&got, DOMAIN));
	EXPECT_EQ((uint64_t)getpid(), VALUE(&got, PID));
	EXPECT_EQ(0, VALUE(&got, UID));
	EXPECT_EQ(2, VALUE(&got, REGIONS));
	EXPECT_EQ(4 * PAGE, VALUE(&got, PINNED_BYTES));
	EXPECT_EQ(0, dump(ZCOLL_NL_CMD_GET_CONTEXT, id + 1));
	EXPECT_EQ(0, dump(ZCOLL_NL_CMD_GET_CHANNEL, 0));
	EXPECT_EQ(0, dump(ZCOLL_NL_CMD_GET_CONNECTION, 0));

	rank_close(&rank);
	EXPECT_EQ(id, event(ZCOLL_NL_CMD_LEAVE));
	EXPECT_EQ(0, dump(ZCOLL_NL_CMD_GET_CONTEXT, 0));
	rank_join(domain_create());
	EXPECT_LT(id, event(ZCOLL_NL_CMD_JOIN));
	EXPECT_NE(domain_id, VALUE(&got, DOMAIN));
}

TEST(channels)
{
	uint64_t bytes = 0;
	struct scene scene;
	int count = 0;

	provider_reset();
	monitor_open(&mon);
	scene = scene_open(16 * PAGE);
	ASSERT_EQ(16 * PAGE, scene_copy(&scene, 0, 0, 16 * PAGE));
	ASSERT_EQ(2, dump(ZCOLL_NL_CMD_GET_CONTEXT, 0));
	EXPECT_EQ(CHANNELS, VALUE(&got, CHANNELS));
	EXPECT_EQ(16 * PAGE, VALUE(&got, DMA_BYTES));

	monitor_send(&mon, ZCOLL_NL_CMD_GET_CHANNEL, NLM_F_DUMP, 0, NULL, 0);
	for (; monitor_next(&mon, &got) > 0; count++) {
		EXPECT_EQ(0, strncmp(BYTES(&got, DEVICE), "dma", 3));
		EXPECT_EQ(ABSENT, VALUE(&got, STALLED));
		bytes += VALUE(&got, DMA_BYTES);
	}
	EXPECT_EQ(CHANNELS, count);
	EXPECT_EQ(16 * PAGE, bytes);
	scene_close(&scene);
	EXPECT_TRUE(provider_idle());
}

static bool is_here(const void *address)
{
	struct in6_addr here;

	must(inet_pton(AF_INET6, HERE, &here) == 1);
	return !memcmp(address, &here, sizeof(here));
}

TEST(connections)
{
	uint64_t caller, listener;
	struct end a, b;

	open_both();
	a = end_open();
	caller = event(ZCOLL_NL_CMD_JOIN);
	b = end_open();
	listener = event(ZCOLL_NL_CMD_JOIN);
	ends_connect(&a, &b);
	EXPECT_EQ(caller + listener, event(ZCOLL_NL_CMD_CONNECTION_UP) +
					     event(ZCOLL_NL_CMD_CONNECTION_UP));
	ASSERT_TRUE(ends_talk(&a, &b));
	ASSERT_EQ(100, end_run(&a, read_entry(&a, 0, end_export(&b, 0, 100))));

	EXPECT_EQ(2, dump(ZCOLL_NL_CMD_GET_CONNECTION, 0));
	ASSERT_EQ(1, dump(ZCOLL_NL_CMD_GET_CONNECTION, caller));
	EXPECT_EQ(a.connection, VALUE(&got, CONNECTION));
	EXPECT_EQ(ZCOLL_NL_STATE_UP, VALUE(&got, STATE));
	EXPECT_EQ(ABSENT, VALUE(&got, ERROR));
	EXPECT_STREQ("rxe0", BYTES(&got, DEVICE));
	EXPECT_TRUE(is_here(BYTES(&got, LOCAL_ADDRESS)));
	EXPECT_TRUE(is_here(BYTES(&got, PEER_ADDRESS)));
	EXPECT_EQ(b.port, VALUE(&got, PEER_PORT));
	EXPECT_EQ(64, VALUE(&got, SENT_BYTES));
	EXPECT_EQ(100, VALUE(&got, READ_BYTES));
	EXPECT_FALSE(memmem(&got, sizeof(got), SECRET, 8));

	queue_submit(&b.queue, entry(&b, ZCOLL_SQE_RECV, 0, 100));
	ASSERT_EQ(0, end_destroy(&a));
	ASSERT_EQ(-ECONNRESET, end_result(&b));
	for (int i = 0; i < 2; i++) {
		bool own = event(ZCOLL_NL_CMD_CONNECTION_DOWN) == caller;

		EXPECT_EQ(own ? ECANCELED : ECONNRESET,
			  (int)VALUE(&got, ERROR));
	}
	ASSERT_EQ(1, dump(ZCOLL_NL_CMD_GET_CONNECTION, 0));
	EXPECT_EQ(ZCOLL_NL_STATE_DOWN, VALUE(&got, STATE));
	EXPECT_EQ(ECONNRESET, VALUE(&got, ERROR));
	EXPECT_EQ(b.port, VALUE(&got, LOCAL_PORT));
	ASSERT_EQ(1, dump(ZCOLL_NL_CMD_GET_CONTEXT, caller));
	EXPECT_EQ(0, VALUE(&got, CONNECTIONS));
	EXPECT_EQ(64, VALUE(&got, SENT_BYTES));
	EXPECT_EQ(100, VALUE(&got, READ_BYTES));
	end_close(&a);
	end_close(&b);
	EXPECT_TRUE(rdma_idle());
}

static int answer(int cmd, int flags, int type, size_t length)
{
	static const char zeros[16];

	monitor_send(&mon, cmd, flags, type, length ? zeros : NULL, length);
	return monitor_next(&mon, &got);
}

TEST(malformed_requests)
{
	monitor_open(&mon);
	for (int cmd = ZCOLL_NL_CMD_GET_CONTEXT;
	     cmd <= ZCOLL_NL_CMD_GET_CONNECTION; cmd++) {
		EXPECT_EQ(0, answer(cmd, NLM_F_DUMP, ZCOLL_NL_A_CONTEXT, 8));
		EXPECT_EQ(-EOPNOTSUPP, answer(cmd, 0, 0, 0));
		EXPECT_EQ(-EINVAL,
			  answer(cmd, NLM_F_DUMP, ZCOLL_NL_A_CONTEXT, 4));
		EXPECT_EQ(-EINVAL,
			  answer(cmd, NLM_F_DUMP, ZCOLL_NL_A_CONTEXT, 16));
		EXPECT_EQ(-EINVAL, answer(cmd, NLM_F_DUMP, ZCOLL_NL_A_PAD, 4));
		EXPECT_EQ(-EINVAL, answer(cmd, NLM_F_DUMP, ZCOLL_NL_A_UID, 4));
		EXPECT_EQ(-EINVAL, answer(cmd, NLM_F_DUMP, 999, 4));
	}
	EXPECT_EQ(-EOPNOTSUPP, answer(ZCOLL_NL_CMD_UNSPEC, NLM_F_DUMP, 0, 0));
	EXPECT_EQ(-EOPNOTSUPP, answer(ZCOLL_NL_CMD_JOIN, NLM_F_DUMP, 0, 0));
	EXPECT_EQ(-EOPNOTSUPP, answer(200, NLM_F_DUMP, 0, 0));
}

/* A paused dump holds up no job, and loses its place to none that leaves. */
TEST(long_dump)
{
	int domain = domain_create(), fds[MANY], count = 0;
	uint64_t first = 0;

	for (int i = 0; i < MANY; i++) {
		fds[i] = context_open();
		ASSERT_EQ(0, try_join(fds[i], domain));
	}
	monitor_open(&mon);
	monitor_send(&mon, ZCOLL_NL_CMD_GET_CONTEXT, NLM_F_DUMP, 0, NULL, 0);
	while (monitor_next(&mon, &got) > 0) {
		first = first ?: VALUE(&got, CONTEXT);
		ASSERT_EQ(first + count, VALUE(&got, CONTEXT));
		close(fds[count++]);
	}
	EXPECT_EQ(MANY, count);
	EXPECT_LT(3, mon.nr_reads);
}

TEST(unload_with_a_listener)
{
	struct rank rank = rank_join(domain_create());
	int early;

	open_both();
	ASSERT_EQ(1, dump(ZCOLL_NL_CMD_GET_CONTEXT, 0));
	rank_close(&rank);
	close(rank.domain);
	ASSERT_TRUE(module_idle());
	ASSERT_EQ(0, module_unload("zcoll"));
	EXPECT_EQ(-ENOENT, dump(ZCOLL_NL_CMD_GET_CONTEXT, 0));
	event(ZCOLL_NL_CMD_LEAVE);

	/* Some kernels let anyone join a number that no family has. */
	early = monitor_listen(&events);
	EXPECT_TRUE(!early || early == -ENOENT);
	ASSERT_EQ(0, module_load("MODULE_PATH"));
	monitor_open(&mon);
	ASSERT_EQ(events.group, mon.group);
	ASSERT_EQ(0, monitor_listen(&mon));
	rank_join(domain_create());
	EXPECT_EQ(1, monitor_next(&mon, &got));
	EXPECT_EQ(-EAGAIN, monitor_next(&events, &got));
}

TEST_HARNESS_MAIN
