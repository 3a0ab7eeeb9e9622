// SPDX-License-Identifier: MIT
/* Messages, keys and reads. */
#include "../../harness/kmod/pair.h"

/* More than a send queue holds. */
#define MANY 300

static uint32_t message_length(int i)
{
	return i % 16 ? 1 + i * 37U % 3000 : ZCOLL_MAX_MESSAGE_BYTES;
}

/* A watch takes one page of offsets, however long it is. */
TEST_F(pair, keys_outlast_an_earlier_watch)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_region_register watch = { .size = sizeof(watch),
					       .flags = ZCOLL_REGISTER_WATCH,
					       .addr = (uintptr_t)a->buf,
					       .length = END_BYTES };
	struct zcoll_cqe export;

	ASSERT_EQ(0, command(a->rank.fd, ZCOLL_IOC_REGION_REGISTER, &watch));
	a->place = region_register(a->rank.fd, a->buf, END_BYTES).id;
	ends_connect(a, b);
	fill(a->buf, PAGE, 1);
	export = end_export(a, 0, PAGE);
	ASSERT_EQ(0, region_deregister(a->rank.fd, watch.id));
	ASSERT_LE(0, end_run(b, read_entry(b, 0, export)));
	EXPECT_EQ(0, memcmp(a->buf, b->buf, PAGE));
}

/* All are submitted before there is a receive, so most wait for the queue. */
TEST_F(pair, messages_keep_their_order)
{
	const size_t stride = ZCOLL_MAX_MESSAGE_BYTES + 1;
	long long sent = counter("rdma_sent_bytes");
	long long requests = counter("work_requests");
	struct end *a = &self->a, *b = &self->b;

	if (kernel_before(6, 1))
		SKIP(return, "this Soft-RoCE spins while a receive is missing");
	ends_connect(a, b);
	fill(a->buf, END_BYTES, 1);
	for (int i = 0; i < MANY; i++) {
		queue_add(&a->queue, entry(a, ZCOLL_SQE_SEND, i * 4099UL,
					   message_length(i)));
		sent += message_length(i);
	}
	ASSERT_EQ(0, queue_ring(&a->queue));
	for (int first = 0; first < MANY; first += 100) {
		for (int i = 0; i < 100; i++)
			queue_add(&b->queue,
				  entry(b, ZCOLL_SQE_RECV, i * stride,
					ZCOLL_MAX_MESSAGE_BYTES));
		ASSERT_EQ(0, queue_ring(&b->queue));
		for (int i = 0; i < 100; i++) {
			int length = message_length(first + i);

			ASSERT_EQ(length, end_result(b));
			ASSERT_EQ(0, memcmp(a->buf + (first + i) * 4099UL,
					    b->buf + i * stride, length));
		}
	}
	for (int i = 0; i < MANY; i++)
		ASSERT_EQ(message_length(i), end_result(a));
	EXPECT_EQ(sent, counter("rdma_sent_bytes"));
	EXPECT_EQ(requests + 2L * MANY, counter("work_requests"));
	EXPECT_TRUE(ends_talk(b, a));
}

TEST_F(pair, message_too_long)
{
	struct end *a = &self->a, *b = &self->b;

	ends_connect(a, b);
	fill(a->buf, PAGE, 1);
	queue_submit(&b->queue, entry(b, ZCOLL_SQE_RECV, 0, 100));
	EXPECT_GT(0, end_run(a, entry(a, ZCOLL_SQE_SEND, 0, 101)));
	EXPECT_EQ(-EMSGSIZE, end_result(b));
	EXPECT_EQ(-EMSGSIZE, end_establish(b));
	EXPECT_TRUE(zeroed(b->buf + 100, PAGE - 100));
}

TEST_F(pair, bad_entries_harm_nothing)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_sqe sqe;

	EXPECT_EQ(-ENOENT, end_run(a, entry(a, ZCOLL_SQE_SEND, 0, 1)));
	ends_connect(a, b);
	for (int op = ZCOLL_SQE_SEND; op <= ZCOLL_SQE_READ; op++) {
		EXPECT_EQ(-EINVAL, end_run(a, entry(a, op, 0, 0)));
		EXPECT_EQ(-EINVAL, end_run(a, entry(a, op, END_BYTES - 1, 2)));
		EXPECT_EQ(-ENOENT, end_run(a, entry(a, op, 1UL << 40, 1)));
		sqe = entry(a, op, 0, 1);
		sqe.value = 1;
		EXPECT_EQ(-EOPNOTSUPP, end_run(a, sqe));
		sqe = entry(a, op, 0, 1);
		sqe.connection++;
		EXPECT_EQ(-ENOENT, end_run(a, sqe));
	}
	for (int op = ZCOLL_SQE_SEND; op <= ZCOLL_SQE_RECV; op++) {
		sqe = entry(a, op, 0, ZCOLL_MAX_MESSAGE_BYTES + 1);
		EXPECT_EQ(-EINVAL, end_run(a, sqe));
	}
	sqe = entry(a, ZCOLL_SQE_READ, 0, 2);
	sqe.remote = UINT64_MAX;
	EXPECT_EQ(-EINVAL, end_run(a, sqe));
	EXPECT_TRUE(ends_talk(a, b));
}

TEST_F(pair, receive_limit)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_sqe receive;

	ends_connect(a, b);
	receive = entry(b, ZCOLL_SQE_RECV, 0, 8);
	for (unsigned int i = 0; i < ZCOLL_MAX_RECEIVES; i++)
		queue_add(&b->queue, receive);
	EXPECT_EQ(-ENOSPC, end_run(b, receive));
	EXPECT_EQ(0, queue_unread(&b->queue));

	EXPECT_EQ(8, end_run(a, entry(a, ZCOLL_SQE_SEND, 0, 8)));
	EXPECT_EQ(8, end_result(b));
	queue_submit(&b->queue, receive);
	EXPECT_EQ(0, queue_unread(&b->queue));
	ASSERT_EQ(0, end_destroy(b));
	ASSERT_EQ(ZCOLL_MAX_RECEIVES, queue_unread(&b->queue));
	for (unsigned int i = 0; i < ZCOLL_MAX_RECEIVES; i++)
		ASSERT_EQ(-ECANCELED, end_result(b));
}

/* Reads @length bytes of @from's region, with as many keys as that takes. */
static void pull(const struct end *to, size_t target, const struct end *from,
		 size_t source, uint32_t length)
{
	for (uint32_t done = 0; done < length;) {
		struct zcoll_cqe key =
			end_export(from, source + done, length - done);

		must(end_run(to, read_entry(to, target + done, key)) ==
		     key.result);
		done += key.result;
	}
}

TEST_F(pair, reads_across_keys)
{
	const uint32_t length = 20 * PAGE + 123;
	long long bytes = counter("rdma_read_bytes");
	struct end *a = &self->a, *b = &self->b;

	set_key_pages(5);
	ends_connect(a, b);
	fill(b->buf, END_BYTES, 1);
	pull(a, 4 * PAGE - 3, b, 3 * PAGE + 7, length);
	EXPECT_EQ(0,
		  memcmp(a->buf + 4 * PAGE - 3, b->buf + 3 * PAGE + 7, length));
	memset(a->buf + 4 * PAGE - 3, 0, length);
	EXPECT_TRUE(zeroed(a->buf, END_BYTES));
	EXPECT_EQ(5, counter("keys"));
	EXPECT_EQ(bytes + length, counter("rdma_read_bytes"));

	/* The last piece is a short one. */
	pull(a, 0, b, END_BYTES - 1, 1);
	EXPECT_EQ(b->buf[END_BYTES - 1], a->buf[0]);
	EXPECT_EQ(6, counter("keys"));
}

TEST_F(pair, long_read_is_split)
{
	const uint32_t length = 2 * MIB - 1;
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_cqe key;
	long long requests;

	ends_connect(a, b);
	fill(b->buf, END_BYTES, 1);
	key = end_export(b, 1, length);
	ASSERT_EQ(length, key.result);
	requests = counter("work_requests");
	ASSERT_EQ(length, end_run(a, read_entry(a, 4093, key)));
	EXPECT_EQ(0, memcmp(a->buf + 4093, b->buf + 1, length));
	EXPECT_LT(requests + 2, counter("work_requests"));
}

TEST_F(pair, many_reads_and_exports)
{
	struct end *a = &self->a, *b = &self->b;

	set_key_pages(1);
	ends_connect(a, b);
	fill(b->buf, MANY * PAGE, 1);
	/* The second of each two waits for the first's registration. */
	for (size_t at = 0; at < MANY * PAGE; at += PAGE / 2) {
		struct zcoll_sqe sqe = entry(b, ZCOLL_SQE_EXPORT, at, PAGE / 2);

		sqe.user_data = at;
		queue_add(&b->queue, sqe);
	}
	ASSERT_EQ(0, queue_ring(&b->queue));
	for (int i = 0; i < 2 * MANY; i++) {
		struct zcoll_cqe key = queue_wait(&b->queue);

		queue_add(&a->queue, read_entry(a, key.user_data, key));
	}
	EXPECT_EQ(MANY, counter("keys"));
	ASSERT_EQ(0, queue_ring(&a->queue));
	for (int i = 0; i < 2 * MANY; i++)
		ASSERT_EQ(PAGE / 2, end_result(a));
	EXPECT_TRUE(filled(a->buf, MANY * PAGE, 1));
}

TEST_F(pair, key_outlasts_its_connection)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_cqe key;
	long long requests;

	ends_connect(a, b);
	key = end_export(b, 0, PAGE);
	ASSERT_EQ(0, end_destroy(b));
	ends_connect(a, b);
	requests = counter("work_requests");
	EXPECT_EQ(key.key, end_export(b, 8, 8).key);
	EXPECT_EQ(requests, counter("work_requests"));
	fill(b->buf, PAGE, 1);
	EXPECT_EQ(PAGE, end_run(a, read_entry(a, 0, key)));
	EXPECT_TRUE(filled(a->buf, PAGE, 1));
}

TEST_F(pair, linked_read_then_send)
{
	struct end *a = &self->a, *b = &self->b;
	const size_t tail = 64 * PAGE;
	struct zcoll_sqe read;

	ends_connect(a, b);
	fill(b->buf + tail, PAGE, 1);
	read = read_entry(a, 0, end_export(b, 0, tail + PAGE));
	read.flags = ZCOLL_SQE_LINK;
	queue_submit(&b->queue, entry(b, ZCOLL_SQE_RECV, MIB, PAGE));
	queue_add(&a->queue, read);
	EXPECT_EQ(tail + PAGE,
		  end_run(a, entry(a, ZCOLL_SQE_SEND, tail, PAGE)));
	EXPECT_EQ(PAGE, end_result(a));
	EXPECT_EQ(PAGE, end_result(b));
	EXPECT_TRUE(filled(b->buf + MIB, PAGE, 1));
}

/* Older Soft-RoCE does not answer a read that it refuses, for a quarter of a minute. */
#define NEED_REFUSALS()                                                    \
	do {                                                               \
		if (kernel_before(6, 1))                                   \
			SKIP(return, "this Soft-RoCE ignores a bad read"); \
	} while (0)

TEST_F(pair, revoked_key)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_sqe read;

	NEED_REFUSALS();
	ends_connect(a, b);
	fill(b->buf, END_BYTES, 1);
	read = read_entry(a, 0, end_export(b, 0, MIB));
	ASSERT_EQ(0, region_deregister(b->rank.fd, b->place));
	EXPECT_EQ(0, counter("keys"));
	EXPECT_EQ(0, query(b->rank.fd).pinned_bytes);

	read.flags = ZCOLL_SQE_LINK;
	queue_add(&a->queue, read);
	EXPECT_EQ(-EACCES, end_run(a, entry(a, ZCOLL_SQE_SEND, 0, 1)));
	EXPECT_EQ(-ECANCELED, end_result(a));
	EXPECT_TRUE(zeroed(a->buf, MIB));
}

TEST_F(pair, key_reaches_only_its_piece)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_sqe read;

	NEED_REFUSALS();
	set_key_pages(1);
	ends_connect(a, b);
	read = read_entry(a, 0, end_export(b, 0, 2 * PAGE));
	EXPECT_EQ(PAGE, read.length++);
	EXPECT_EQ(-EACCES, end_run(a, read));
}

TEST_F(pair, key_of_another_context)
{
	struct end *a = &self->a, *b = &self->b, c;
	struct zcoll_cqe key;

	NEED_REFUSALS();
	c = end_open();
	ends_connect(a, &c);
	fill(c.buf, PAGE, 1);
	key = end_export(&c, 0, PAGE);
	ends_connect(a, b);
	EXPECT_EQ(-EACCES, end_run(a, read_entry(a, 0, key)));
	EXPECT_TRUE(zeroed(a->buf, PAGE));
	end_close(&c);
}

/* Deregistration comes before, during or after the registration. */
TEST_F(pair, revoked_during_export)
{
	struct end *a = &self->a, *b = &self->b, brief;

	set_key_pages(1);
	ends_connect(a, b);
	brief = *a;
	for (int round = 0; round < 20; round++) {
		brief.place = region_register(a->rank.fd, a->buf, 8 * PAGE).id;
		for (size_t at = 0; at < 8 * PAGE; at += PAGE / 2)
			queue_add(&a->queue,
				  entry(&brief, ZCOLL_SQE_EXPORT, at, 8));
		ASSERT_EQ(0, queue_ring(&a->queue));
		ASSERT_EQ(0, region_deregister(a->rank.fd, brief.place));
		ASSERT_EQ(0, counter("keys"));
		for (int i = 0; i < 16; i++) {
			int result = end_result(a);

			/* A device that takes over a second is stopped. */
			ASSERT_TRUE(result == 8 || result == -ENOENT ||
				    result == -ECANCELED);
		}
	}
	EXPECT_EQ(END_BYTES, query(a->rank.fd).pinned_bytes);
}

/* The message is sent again and again, for want of a receive. */
TEST_F(pair, export_behind_a_stuck_message)
{
	struct end *a = &self->a, *b = &self->b, from, to;

	ends_connect(a, b);
	from = *a;
	to = *b;
	ends_connect(a, b);
	from.place = region_register(a->rank.fd, a->buf, PAGE).id;
	queue_add(&a->queue, entry(&from, ZCOLL_SQE_SEND, 0, 8));
	queue_submit(&a->queue, entry(&from, ZCOLL_SQE_EXPORT, 0, 8));
	from.connection = a->connection;
	EXPECT_EQ(16, end_run(a, entry(&from, ZCOLL_SQE_EXPORT, 0, 16)));
	ASSERT_EQ(0, region_deregister(a->rank.fd, from.place));
	EXPECT_EQ(0, counter("keys"));

	EXPECT_EQ(8, end_run(b, entry(&to, ZCOLL_SQE_RECV, 0, 8)));
	EXPECT_EQ(8, end_result(a));
	EXPECT_EQ(-ENOENT, end_result(a));
	EXPECT_EQ(0, counter("keys"));
}

TEST_HARNESS_MAIN
