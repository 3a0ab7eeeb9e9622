// SPDX-License-Identifier: MIT
/* Opening, options, failures and the end of a channel. */
#include <signal.h>

#include "../../harness/selftest.h"
#include "../../harness/coll/ends.h"

#define JOB_TEST(name)                                            \
	static void name##_body(struct rank *r);                  \
	TEST(name)                                                \
	{                                                         \
		ASSERT_EQ(0, job_run(ENDS(.body = name##_body))); \
	}                                                         \
	static void name##_body(struct rank *r)

static int value;
static const struct zcoll_span one = { &value, sizeof(value) };

JOB_TEST(either_end_makes_the_id_or_comes_first)
{
	enum zcoll_role role = r->rank ? ZCOLL_RECEIVER : ZCOLL_SENDER;

	/* After round 3, neither is late: they race. */
	for (int round = 0; round < 24; round++) {
		struct zcoll_id id = share_id(r, round % 2);
		struct zcoll_channel *channel;

		if (r->rank == round / 2)
			sleep_ms(30);
		CHECK_OK(zcoll_channel_open(&channel, &id, role, NULL));
		value = r->rank ? -1 : round;
		CHECK_OK(transfer(r, channel, &one, 1, NULL));
		CHECK_EQ(value, round);
		close_end(channel);
	}
}

JOB_TEST(both_ends_have_one_role)
{
	struct zcoll_channel *channel;
	struct zcoll_id id = share_id(r, 0);

	CHECK_EQ(zcoll_channel_open(&channel, &id, ZCOLL_SENDER, NULL),
		 -EPROTO);
	CHECK_MESSAGE("both ends are senders");
	id = share_id(r, 1);
	CHECK_EQ(zcoll_channel_open(&channel, &id, ZCOLL_RECEIVER, NULL),
		 -EPROTO);
	CHECK_MESSAGE("both ends are receivers");
	CHECK(!channel);
}

JOB_TEST(nobody_comes)
{
	struct zcoll_channel *channel;
	struct zcoll_id id;

	CHECK_OK(zcoll_id_create(&id));
	CHECK_EQ(zcoll_channel_open(&channel, &id,
				    r->rank ? ZCOLL_RECEIVER : ZCOLL_SENDER,
				    ZCOLL_INIT_OPTS(.timeout_ms = 50)),
		 -ETIMEDOUT);
	CHECK_MESSAGE("no %s came", r->rank ? "sender" : "receiver");
}

JOB_TEST(bad_arguments_leave_it_usable)
{
	const struct zcoll_span null = { NULL, 1 };
	struct zcoll_channel *channel = open_end(r), *other;
	struct zcoll_id id = { "nonsense" };
	char *node;

	CHECK_EQ(zcoll_channel_open(&other, &id, ZCOLL_SENDER, NULL), -EINVAL);
	CHECK_OK(zcoll_id_create(&id));
	CHECK_EQ(zcoll_channel_open(NULL, &id, ZCOLL_SENDER, NULL), -EINVAL);
	CHECK_EQ(zcoll_channel_open(&other, NULL, ZCOLL_SENDER, NULL), -EINVAL);
	CHECK_EQ(zcoll_channel_open(&other, &id, 2, NULL), -EINVAL);
	CHECK_EQ(zcoll_channel_open(&other, &id, ZCOLL_SENDER,
				    ZCOLL_INIT_OPTS(.nr_ranks = 2)),
		 -EINVAL);
	node = strchr(id.text, ':') + 1;
	*node = *node == '1' ? '2' : '1';
	/* As if that node had no address: the port follows the secret. */
	memcpy(strchr(strchr(node, ':') + 1, ':'), ":0000:", sizeof(":0000:"));
	CHECK_EQ(zcoll_channel_open(&other, &id, ZCOLL_SENDER, NULL),
		 -EOPNOTSUPP);
	CHECK_MESSAGE("another node");

	CHECK_EQ(r->rank ? zcoll_channel_send(channel, &one, 1, NULL) :
			   zcoll_channel_recv(channel, &one, 1, NULL),
		 -EINVAL);
	CHECK_MESSAGE("this end is the %s", r->rank ? "receiver" : "sender");
	CHECK_EQ(transfer(r, NULL, &one, 1, NULL), -EINVAL);
	CHECK_EQ(transfer(r, channel, NULL, 1, NULL), -EINVAL);
	CHECK_EQ(transfer(r, channel, &null, 1, NULL), -EINVAL);
	CHECK_OK(zcoll_channel_destroy(NULL));

	CHECK_OK(transfer(r, channel, NULL, 0, NULL));
	CHECK_OK(zcoll_channel_async_error(channel));
	close_end(channel);
}

/* A small send may be over before the receiver has seen it. */
static void check_totals(struct rank *r, size_t sent, size_t room, int error)
{
	struct zcoll_channel *channel = open_end(r);
	struct buffer buf = buffer_alloc(MEM_ZCOLL, r->rank ? room : sent, 0);
	const struct zcoll_span blob = { buf.data, buf.bytes };
	int err = transfer(r, channel, &blob, 1, NULL);

	CHECK(err == error || (!err && !r->rank));
	job_barrier(r);
	CHECK_EQ(zcoll_channel_async_error(channel), error);
	CHECK_MESSAGE("%zu", sent);
	CHECK_MESSAGE("%zu", room);
	CHECK_EQ(zcoll_channel_shutdown(channel, NULL), error);
	CHECK_OK(zcoll_channel_destroy(channel));
	buffer_free(&buf);
}

JOB_TEST(totals_differ)
{
	check_totals(r, 101, 100, -EMSGSIZE);
	check_totals(r, 100, 101, -EPROTO);
	check_totals(r, MIB + 1, MIB, -EMSGSIZE);
	check_totals(r, MIB, MIB + 1, -EPROTO);
}

/* Each end queues all of its transfers before the other has begun. */
JOB_TEST(streams_events_and_requests)
{
	static float data[4][64 * KIB];
	struct zcoll_request *request;
	struct zcoll_stream *stream;
	struct zcoll_event *event;

	CHECK_OK(zcoll_stream_create(&stream));
	CHECK_OK(zcoll_event_create(&event));
	for (int early = 0; early < 2; early++) {
		struct zcoll_channel *channel = open_end(r);

		if (r->rank != early)
			job_barrier(r);
		for (int i = 0; i < 4; i++) {
			const struct zcoll_span blob = { data[i],
							 sizeof(data[i]) };

			values_fill(data[i], 64 * KIB, r->rank, i);
			CHECK_OK(transfer(r, channel, &blob, 1,
					  i ? ZCOLL_OPTS(.stream = stream,
							 .event = event) :
					      ZCOLL_OPTS(.request = &request)));
		}
		if (r->rank == early) {
			if (r->rank)
				CHECK_EQ(zcoll_event_query(event),
					 -EINPROGRESS);
			job_barrier(r);
		}
		CHECK_OK(zcoll_event_wait(event, ZCOLL_FOREVER));
		CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
		CHECK_OK(zcoll_request_free(request));
		for (int i = 0; i < 4; i++)
			CHECK_VALUES(data[i], 64 * KIB, 0, i);
		close_end(channel);
	}
	CHECK_OK(zcoll_event_destroy(event));
	CHECK_OK(zcoll_stream_destroy(stream));
}

JOB_TEST(shutdown_finishes_transfers)
{
	struct zcoll_channel *channel = open_end(r);
	struct zcoll_request *request;

	value = r->rank ? 0 : 42;
	if (!r->rank)
		sleep_ms(20);
	CHECK_OK(
		transfer(r, channel, &one, 1, ZCOLL_OPTS(.request = &request)));
	CHECK_OK(zcoll_channel_shutdown(channel, NULL));
	CHECK_EQ(value, 42);
	CHECK_OK(zcoll_test(request));
	CHECK_OK(zcoll_request_free(request));
	CHECK_EQ(transfer(r, channel, &one, 1, NULL), -ESHUTDOWN);
	CHECK_OK(zcoll_channel_destroy(channel));
}

JOB_TEST(abort_ends_a_receive)
{
	struct zcoll_channel *channel = open_end(r);

	job_barrier(r);
	if (r->rank)
		CHECK_EQ(transfer(r, channel, &one, 1, NULL), -ECANCELED);
	else
		CHECK_OK(zcoll_channel_abort(channel));
	CHECK_EQ(zcoll_channel_async_error(channel), -ECANCELED);
	CHECK_MESSAGE("rank 0");
	CHECK_OK(zcoll_channel_destroy(channel));
}

static void sender_dies(struct rank *r)
{
	struct zcoll_channel *channel = open_end(r);

	job_barrier(r);
	if (!r->rank)
		raise(SIGKILL);
	CHECK_EQ(transfer(r, channel, &one, 1, NULL), -ECONNRESET);
	CHECK_MESSAGE("rank 0");
	CHECK_OK(zcoll_channel_destroy(channel));
}

TEST(death_ends_a_receive)
{
	ASSERT_EQ(0, job_run(ENDS(.body = sender_dies, .killed = RANK_BIT(0))));
}

TEST_HARNESS_MAIN
