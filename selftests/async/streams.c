// SPDX-License-Identifier: MIT
/* Streams order work across communicators; events order streams. */
#include "../harness/selftest.h"
#include "../harness/sum.h"

enum event {
	GO
};

/*
 * Two broadcasts: the second, from rank 0, sends what the first brought it.
 * Rank 1 is the root of the first, and holds it back until told.
 */
struct relay {
	struct zcoll_comm *comms[2];
	struct zcoll_stream *streams[2];
	struct zcoll_event *event;
	int first, second;
};

static void relay_open(struct rank *r, struct relay *relay)
{
	*relay =
		(struct relay){ .first = r->rank == 1 ? 42 : -1, .second = -2 };
	CHECK_OK(zcoll_event_create(&relay->event));
	for (int i = 0; i < 2; i++) {
		relay->comms[i] = dup_of(r->comm);
		CHECK_OK(zcoll_stream_create(&relay->streams[i]));
	}
}

static void relay_first(struct rank *r, struct relay *relay,
			const struct zcoll_opts *opts)
{
	if (r->rank == 1)
		CHECK(job_await(r->job, GO, 1));
	CHECK_OK(zcoll_broadcast(relay->comms[0], &relay->first, &relay->first,
				 1, ZCOLL_I32, 1, opts));
}

static void relay_second(struct relay *relay, struct zcoll_stream *stream)
{
	CHECK_OK(zcoll_broadcast(relay->comms[1], &relay->first, &relay->second,
				 1, ZCOLL_I32, 0,
				 ZCOLL_OPTS(.stream = stream)));
}

static void relay_close(struct relay *relay)
{
	for (int i = 0; i < 2; i++) {
		CHECK_OK(zcoll_stream_destroy(relay->streams[i]));
		CHECK_OK(zcoll_destroy(relay->comms[i]));
	}
	CHECK_OK(zcoll_event_destroy(relay->event));
}

static void relay_release(struct rank *r, struct relay *relay,
			  struct zcoll_stream *stream)
{
	if (!r->rank) {
		CHECK_EQ(zcoll_stream_wait(stream, 100), -EINPROGRESS);
		CHECK_EQ(calls_of(relay->comms[1]), 0);
		job_post(r->job, GO);
	}
	CHECK_OK(zcoll_stream_wait(stream, ZCOLL_FOREVER));
	CHECK_EQ(relay->second, 42);
	relay_close(relay);
}

static void one_stream(struct rank *r)
{
	struct relay relay;

	relay_open(r, &relay);
	CHECK_OK(zcoll_stream_wait(relay.streams[0], 0));
	relay_first(r, &relay, ZCOLL_OPTS(.stream = relay.streams[0]));
	relay_second(&relay, relay.streams[0]);
	relay_release(r, &relay, relay.streams[0]);
}

TEST(a_stream_orders_two_communicators)
{
	RUN(.size = 3, .body = one_stream);
}

static void two_streams(struct rank *r)
{
	struct relay relay;

	relay_open(r, &relay);
	CHECK_OK(zcoll_event_query(relay.event));
	if (r->arg) {
		relay_first(r, &relay, ZCOLL_OPTS(.event = relay.event));
	} else {
		relay_first(r, &relay, ZCOLL_OPTS(.stream = relay.streams[0]));
		CHECK_OK(zcoll_event_record(relay.event, relay.streams[0]));
	}
	if (!r->rank) {
		CHECK_EQ(zcoll_event_query(relay.event), -EINPROGRESS);
		CHECK_EQ(zcoll_event_wait(relay.event, 10), -EINPROGRESS);
	}
	CHECK_OK(zcoll_stream_wait_event(relay.streams[1], relay.event));
	/* The stream waits for the record that there was, not for the event. */
	CHECK_OK(zcoll_event_destroy(relay.event));
	CHECK_OK(zcoll_event_create(&relay.event));
	relay_second(&relay, relay.streams[1]);
	relay_release(r, &relay, relay.streams[1]);
}

TEST(a_stream_waits_for_an_event)
{
	RUN(.size = 3, .body = two_streams);
	RUN(.size = 3, .body = two_streams, .arg = "recorded by the operation");
}

static void messages_in_order(struct rank *r)
{
	struct zcoll_stream *stream;
	struct zcoll_event *event;
	int token = 0, sum = 0;

	CHECK_OK(zcoll_stream_create(&stream));
	CHECK_OK(zcoll_event_create(&event));
	if (r->rank)
		CHECK_OK(zcoll_recv(r->comm, &token, 1, ZCOLL_I32, r->rank - 1,
				    0, NULL, ZCOLL_OPTS(.stream = stream)));
	else
		token = 5;
	if (r->rank + 1 < r->size)
		CHECK_OK(zcoll_send(r->comm, &token, 1, ZCOLL_I32, r->rank + 1,
				    0, ZCOLL_OPTS(.stream = stream)));
	CHECK_OK(zcoll_allreduce(r->comm, &token, &sum, 1, ZCOLL_I32, ZCOLL_SUM,
				 ZCOLL_OPTS(.stream = stream, .event = event)));
	CHECK_OK(zcoll_stream_destroy(stream));
	CHECK_OK(zcoll_event_wait(event, ZCOLL_FOREVER));
	CHECK_EQ(sum, 5L * r->size);
	CHECK_OK(zcoll_event_destroy(event));
}

TEST(a_stream_orders_messages_and_collectives)
{
	RUN(.size = 4, .body = messages_in_order);
}

static void fail_upstream(struct rank *r)
{
	struct relay relay;

	relay_open(r, &relay);
	if (r->rank) {
		CHECK(job_await(r->job, GO, 1));
		CHECK_OK(zcoll_abort(relay.comms[0]));
		/* Rank 0 will never run this, and must say so. */
		CHECK_EQ(zcoll_barrier(relay.comms[1], NULL), -ECANCELED);
		CHECK_MESSAGE("rank 0 could not run it");
	} else {
		relay_first(r, &relay, ZCOLL_OPTS(.stream = relay.streams[0]));
		relay_second(&relay, relay.streams[0]);
		job_post(r->job, GO);
		CHECK_EQ(zcoll_stream_wait(relay.streams[0], ZCOLL_FOREVER),
			 -ECANCELED);
		CHECK_MESSAGE("rank 1 aborted");
		CHECK_EQ(relay.second, -2);
	}
	relay_close(&relay);
}

TEST(a_failure_stops_the_stream)
{
	RUN(.size = 2, .body = fail_upstream);
}

static void destroy_downstream(struct rank *r)
{
	struct relay relay;

	relay_open(r, &relay);
	relay_first(r, &relay, ZCOLL_OPTS(.stream = relay.streams[0]));
	if (!r->rank) {
		struct zcoll_request *request;

		relay_second(&relay, relay.streams[0]);
		CHECK_OK(zcoll_barrier(relay.comms[1],
				       ZCOLL_OPTS(.stream = relay.streams[0],
						  .request = &request)));
		CHECK_OK(zcoll_destroy(relay.comms[1]));
		CHECK_EQ(zcoll_test(request), -ECANCELED);
		CHECK_OK(zcoll_request_free(request));
		relay.comms[1] = NULL;
		/* The first still owns its buffer, so the stream is not done. */
		CHECK_EQ(zcoll_stream_wait(relay.streams[0], 10), -EINPROGRESS);
		job_post(r->job, GO);
	}
	CHECK_EQ(zcoll_stream_wait(relay.streams[0], ZCOLL_FOREVER),
		 r->rank ? 0 : -ECANCELED);
	CHECK_EQ(relay.first, 42);
	CHECK_EQ(relay.second, -2);
	relay_close(&relay);
}

TEST(destroy_does_not_wait_for_another_communicator)
{
	RUN(.size = 2, .body = destroy_downstream);
}

TEST(null_handles_are_refused)
{
	EXPECT_EQ(-EINVAL, zcoll_stream_create(NULL));
	EXPECT_EQ(-EINVAL, zcoll_stream_wait(NULL, 0));
	EXPECT_EQ(-EINVAL, zcoll_stream_wait_event(NULL, NULL));
	EXPECT_EQ(-EINVAL, zcoll_event_create(NULL));
	EXPECT_EQ(-EINVAL, zcoll_event_record(NULL, NULL));
	EXPECT_EQ(-EINVAL, zcoll_event_query(NULL));
	EXPECT_EQ(-EINVAL, zcoll_event_wait(NULL, 0));
	EXPECT_EQ(-EINVAL, zcoll_test(NULL));
	EXPECT_EQ(-EINVAL, zcoll_wait(NULL, 0));
	EXPECT_EQ(-EINVAL, zcoll_start(NULL));
	EXPECT_EQ(-EINVAL, zcoll_request_fd(NULL));
	EXPECT_EQ(0, zcoll_request_free(NULL));
	EXPECT_EQ(0, zcoll_stream_destroy(NULL));
	EXPECT_EQ(0, zcoll_event_destroy(NULL));
}

TEST_HARNESS_MAIN
