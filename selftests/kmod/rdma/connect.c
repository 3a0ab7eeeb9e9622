// SPDX-License-Identifier: MIT
/* Making connections, being refused, and the limits on them. */
#include <arpa/inet.h>
#include <sched.h>
#include <sys/resource.h>

#include "../../harness/kmod/pair.h"

static const struct zcoll_sqe accept_entry = {
	.opcode = ZCOLL_SQE_ACCEPT,
	.user_data = ZCOLL_SQE_ACCEPT,
};

/* The outcome of a call that nobody will accept. */
static int refusal(struct end *end, struct zcoll_rdma_connect call)
{
	must(!end_call(end, call));
	return end_establish(end);
}

TEST_F(pair, query)
{
	struct zcoll_query info = query(self->a.rank.fd);

	EXPECT_TRUE(info.features & ZCOLL_FEATURE_RDMA);
	EXPECT_LE(1024, info.max_connections);
	EXPECT_EQ(1, info.rdma_devices);
}

TEST_F(pair, both_families_with_and_without_a_source)
{
	struct end *a = &self->a, *b = &self->b;

	end_listen(b);
	for (int i = 0; i < 4; i++) {
		struct zcoll_rdma_connect call =
			call_to(i & 1 ? HERE6 : HERE, b->port);
		uint32_t previous = a->connection;

		if (i & 2)
			memcpy(call.source, call.address, sizeof(call.source));
		call.caller = i;
		ASSERT_EQ(0, end_call(a, call));
		EXPECT_LT(previous, a->connection);
		EXPECT_EQ(i, end_accept(b));
		ASSERT_EQ(0, end_establish(a));
		EXPECT_TRUE(ends_talk(a, b));
		EXPECT_TRUE(ends_talk(b, a));
		EXPECT_EQ(2, counter("connections"));

		EXPECT_EQ(0, end_destroy(a));
		EXPECT_EQ(-ENOENT, end_destroy(a));
		EXPECT_EQ(-ENOENT, end_establish(a));
		EXPECT_EQ(-ECONNRESET,
			  end_run(b, entry(b, ZCOLL_SQE_RECV, 0, 1)));
		EXPECT_EQ(0, end_destroy(b));
	}
}

TEST_F(pair, entries_wait_for_establishment)
{
	struct end *a = &self->a, *b = &self->b;

	end_listen(b);
	fill(a->buf, 8, 1);
	ASSERT_EQ(0, end_call(a, call_to(HERE, b->port)));
	queue_add(&a->queue, entry(a, ZCOLL_SQE_RECV, PAGE, 16));
	queue_submit(&a->queue, entry(a, ZCOLL_SQE_SEND, 0, 8));
	end_accept(b);
	EXPECT_EQ(8, end_run(b, entry(b, ZCOLL_SQE_RECV, 0, 16)));
	EXPECT_EQ(8, end_result(a));
	EXPECT_EQ(16, end_run(b, entry(b, ZCOLL_SQE_SEND, 0, 16)));
	EXPECT_EQ(16, end_result(a));
	EXPECT_TRUE(filled(a->buf + PAGE, 8, 1));
}

TEST_F(pair, wrong_secret)
{
	struct end *a = &self->a, *b = &self->b;

	end_listen(b);
	queue_submit(&b->queue, accept_entry);
	for (int byte = 0; byte < 16; byte += 15) {
		struct zcoll_rdma_connect call = call_to(HERE, b->port);

		call.secret[byte] ^= 1;
		EXPECT_EQ(-ECONNREFUSED, refusal(a, call));
	}
	EXPECT_EQ(-ECONNREFUSED, end_run(a, entry(a, ZCOLL_SQE_SEND, 0, 1)));
	EXPECT_EQ(0, queue_unread(&b->queue));
	EXPECT_EQ(0, refusal(a, call_to(HERE, b->port)));
	EXPECT_EQ(0, end_result(b));
}

TEST_F(pair, no_listener)
{
	struct end gone = end_open();

	end_listen(&gone);
	end_close(&gone);
	EXPECT_EQ(-ECONNREFUSED, refusal(&self->a, call_to(HERE, gone.port)));
}

TEST_F(pair, no_route)
{
	struct zcoll_rdma_connect call = call_to(HERE, 1);
	struct end *a = &self->a;

	/* The guest has no route but to its own network. */
	EXPECT_EQ(-EHOSTUNREACH, refusal(a, call_to("::ffff:10.78.0.1", 1)));
	EXPECT_EQ(-EHOSTUNREACH, refusal(a, call_to("fd78::1", 1)));
	inet_pton(AF_INET6, "::ffff:10.77.0.99", call.source);
	EXPECT_EQ(-EHOSTUNREACH, refusal(a, call));
}

TEST_F(pair, callers_namespace)
{
	end_listen(&self->b);
	ASSERT_EQ(0, unshare(CLONE_NEWNET));
	queue_submit(&self->b.queue, accept_entry);
	EXPECT_EQ(-EHOSTUNREACH,
		  refusal(&self->a, call_to(HERE, self->b.port)));
}

TEST_F(pair, misuse)
{
	struct zcoll_rdma_listen listen = { .size = sizeof(listen) };
	struct zcoll_rdma_connect call = call_to(HERE, 1);
	struct end *a = &self->a;

	EXPECT_EQ(-EINVAL, end_run(a, accept_entry));
	EXPECT_EQ(-ENOENT, end_destroy(a));
	EXPECT_EQ(-EINVAL, end_call(a, call_to(HERE, 0)));
	EXPECT_EQ(-EINVAL, end_call(a, call_to(HERE, 65536)));
	EXPECT_EQ(-EINVAL, end_call(a, call_to("::", 1)));
	EXPECT_EQ(-EINVAL, end_call(a, call_to("fe80::1", 1)));
	inet_pton(AF_INET6, HERE6, call.source);
	EXPECT_EQ(-EINVAL, end_call(a, call));
	EXPECT_EQ(-EINVAL, end_run(a, accept_entry));
	EXPECT_EQ(0, counter("connections"));
	end_listen(a);
	EXPECT_EQ(-EBUSY, command(a->rank.fd, ZCOLL_IOC_RDMA_LISTEN, &listen));
}

TEST_F(pair, waiting_entries_cancel_cleanly)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_sqe establish = { .opcode = ZCOLL_SQE_ESTABLISH };

	end_listen(b);
	queue_submit(&b->queue, accept_entry);
	ASSERT_EQ(0, queue_cancel(&b->queue, 0, ZCOLL_SQE_ACCEPT));
	EXPECT_EQ(-ECANCELED, end_result(b));

	ASSERT_EQ(0, end_call(a, call_to(HERE, b->port)));
	establish.connection = a->connection;
	queue_add(&a->queue, establish);
	queue_submit(&a->queue, entry(a, ZCOLL_SQE_SEND, 0, 1));
	ASSERT_EQ(0, queue_cancel(&a->queue, ZCOLL_CANCEL_ALL, 0));
	EXPECT_EQ(-ECANCELED, end_result(a));
	EXPECT_EQ(-ECANCELED, end_result(a));

	end_accept(b);
	EXPECT_TRUE(ends_talk(a, b));
}

/* Each is given up a little later in its handshake than the last. */
TEST_F(pair, destroyed_while_connecting)
{
	struct end *a = &self->a, *b = &self->b;

	end_listen(b);
	for (int i = 0; i < 12; i++) {
		if (i % 2)
			queue_submit(&b->queue, accept_entry);
		ASSERT_EQ(0, end_call(a, call_to(HERE, b->port)));
		usleep(i * i * 100);
		ASSERT_EQ(0, end_destroy(a));
	}
}

TEST_F(pair, listener_leaves_with_a_backlog)
{
	struct end *a = &self->a, *b = &self->b, c = end_open();
	uint32_t waiting;

	end_listen(&c);
	ASSERT_EQ(0, end_call(a, call_to(HERE, c.port)));
	waiting = a->connection;
	/* That call arrives while a later one is answered. */
	ends_connect(a, b);
	end_close(&c);
	a->connection = waiting;
	EXPECT_EQ(-ECONNREFUSED, end_establish(a));
}

/* Failed connections count until they are destroyed, and have no queue pair. */
TEST_F(pair, connection_limit)
{
	struct zcoll_rdma_connect call = call_to(HERE, 1);
	struct end *a = &self->a;
	uint32_t limit = query(a->rank.fd).max_connections;

	inet_pton(AF_INET6, "::ffff:10.77.0.99", call.source);
	for (uint32_t i = 0; i < limit; i++)
		ASSERT_EQ(0, end_call(a, call));
	EXPECT_EQ(-ENOSPC, end_call(a, call));
	EXPECT_EQ(limit, counter("connections"));
	ASSERT_EQ(0, end_destroy(a));
	EXPECT_EQ(0, end_call(a, call));
}

TEST(connections_are_charged)
{
	struct end a, b;

	become_user(TEST_UID, 2 * END_BYTES + 3UL * ZCOLL_CONNECTION_BYTES);
	a = end_open();
	b = end_open();
	ends_connect(&a, &b);
	EXPECT_TRUE(ends_talk(&a, &b));
	ASSERT_EQ(0, end_call(&a, call_to(HERE, b.port)));
	EXPECT_EQ(-ENOMEM, end_call(&a, call_to(HERE, b.port)));
	EXPECT_EQ(-ENOMEM, end_run(&b, accept_entry));

	/* The caller has gone on waiting. */
	ASSERT_EQ(0, end_destroy(&b));
	end_accept(&b);
	EXPECT_TRUE(ends_talk(&a, &b));
	end_close(&a);
	end_close(&b);
	ASSERT_TRUE(rdma_idle());

	/* All of it has come back. */
	a = end_open();
	b = end_open();
	EXPECT_EQ(0,
		  try_register(a.rank.fd, a.buf, 3UL * ZCOLL_CONNECTION_BYTES));
}

TEST_HARNESS_MAIN
