// SPDX-License-Identifier: MIT
/*
 * What every transport must do. Each case runs two ranks over each variant below,
 * through the public calls, and checks which path the data took. With ON_MODULE,
 * it runs in two guests that have the module and RDMA.
 */
#include <signal.h>

#include "../harness/message.h"
#include "../harness/net/cluster.h"
#include "../harness/net/site.h"
#include "../harness/selftest.h"

/* Eager messages that are more than any transport's window holds. */
#define NR_FLOOD 600

enum placement {
	ONE_NODE,
	NAMESPACES,
	GUESTS,
};

enum tag {
	DATA,
	SIGNAL,
};

/* clang-format off */
FIXTURE(transport) {};

/*
 * @path is listed in ZCOLL_PATHS, and large messages take it. Short ones take
 * @packet_path. @zero_copy says that a large, flat buffer is read in place.
 */
FIXTURE_VARIANT(transport) {
	enum placement placement;
	const char *path;
	const char *packet_path;
	bool zero_copy;
};

#if defined(OFI_IN_GUESTS)
FIXTURE_VARIANT_ADD(transport, ofi) { GUESTS, "ofi", "ofi", true };
#elif defined(ON_MODULE)
FIXTURE_VARIANT_ADD(transport, pin) { ONE_NODE, "pin", "shm", true };
FIXTURE_VARIANT_ADD(transport, rdma) { GUESTS, "rdma", "rdma", true };
FIXTURE_VARIANT_ADD(transport, verbs) { GUESTS, "verbs", "verbs", true };
#else
FIXTURE_VARIANT_ADD(transport, shm) { ONE_NODE, "shm", "shm", false };
FIXTURE_VARIANT_ADD(transport, cma) { ONE_NODE, "cma", "shm", true };
FIXTURE_VARIANT_ADD(transport, map) { ONE_NODE, "map", "shm", true };
FIXTURE_VARIANT_ADD(transport, tcp) { NAMESPACES, "tcp", "tcp", false };
FIXTURE_VARIANT_ADD(transport, ofi) { NAMESPACES, "ofi", "ofi", true };
#endif
/* clang-format on */

static const FIXTURE_VARIANT(transport) * subject;

FIXTURE_SETUP(transport)
{
	subject = variant;
	if (variant->placement == NAMESPACES)
		CLUSTER();
}

FIXTURE_TEARDOWN(transport)
{
}

/* Runs @body on two ranks. If @kills, rank 1 must end by SIGKILL. */
static int run_pair(void (*body)(struct rank *r), bool kills)
{
	struct site site = { .paths = { subject->path, subject->path },
			     .body = body };
	struct job job = { .size = 2,
			   .paths = subject->path,
			   .body = body,
			   .killed = kills ? RANK_BIT(1) : 0 };

	if (subject->placement == ONE_NODE)
		return job_run(&job);
	if (subject->placement == NAMESPACES)
		return cluster_run(&job, "01");
	site.job.killed = kills && site_node ? RANK_BIT(0) : 0;
	return site_run(&site);
}

/* Since @mark, this rank has taken @copied bytes in packets and @direct in place. */
static void check_taken(const struct path_mark *mark, uint64_t copied,
			uint64_t direct)
{
	struct zcoll_stats delta = path_delta(mark);
	uint64_t expected[ZCOLL_MAX_PATHS] = { 0 };

	expected[path_by_name(subject->packet_path)] += copied;
	expected[path_by_name(subject->path)] += direct;
	for (int path = 0; zcoll_path_name(path); path++) {
		check_context("path %s", zcoll_path_name(path));
		CHECK_EQ(delta.bytes[path], expected[path]);
	}
	/* Where one path does both, a counter of its own tells them apart. */
	if (subject->zero_copy && !strcmp(subject->path, subject->packet_path))
		CHECK_EQ(delta.staged, copied);
}

/* The same for @small bytes of eager messages and @large bytes of large ones. */
static void check_received(const struct path_mark *mark, uint64_t small,
			   uint64_t large)
{
	if (subject->zero_copy)
		check_taken(mark, small, large);
	else
		check_taken(mark, small + large, 0);
}

/* An empty message, which follows all that @from has sent before it. */
static void signal_from(struct rank *r, int from)
{
	if (r->rank == from)
		letter_send(r, !from, SIGNAL, 0, 0);
	else
		letter_recv(r, from, SIGNAL, 0, 0);
}

static struct zcoll_request *
start(struct rank *r, enum zcoll_direction direction, const struct buffer *buf)
{
	return letter_start(r, letter_message(direction, !r->rank, DATA, buf));
}

/* Both ranks send at once, and short messages follow long ones with the same tag. */
static void keep_order(struct rank *r)
{
	static const size_t sizes[] = { 200 * KIB, 0,	  1,   EAGER,
					300 * KIB, EAGER, 100, 7 };
	struct zcoll_request *requests[3 * ARRAY_SIZE(sizes)];
	struct buffer bufs[ARRAY_SIZE(requests)];
	struct path_mark mark = path_mark(r->comm);
	uint64_t small = 0, large = 0;

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		bufs[i] = letter_write(r, sizes[i % ARRAY_SIZE(sizes)],
				       2 * i + r->rank);
		requests[i] = start(r, ZCOLL_SEND, &bufs[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		size_t bytes = bufs[i].bytes;

		letter_recv(r, !r->rank, DATA, bytes, 2 * i + !r->rank);
		*(bytes <= EAGER ? &small : &large) += bytes;
	}
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		letter_finish(requests[i]);
		buffer_free(&bufs[i]);
	}
	check_received(&mark, small, large);
}

TEST_F(transport, messages_keep_their_order)
{
	ASSERT_EQ(0, run_pair(keep_order, false));
}

static void flood(struct rank *r)
{
	struct zcoll_request *requests[NR_FLOOD];
	struct buffer bufs[NR_FLOOD];

	for (int i = 0; i < NR_FLOOD; i++) {
		bufs[i] = letter_write(r, EAGER, i);
		requests[i] = start(r, ZCOLL_SEND, &bufs[i]);
	}
	signal_from(r, 0);
	signal_from(r, 1);
	/* The peer has seen them all, and has posted no receive. */
	CHECK_OK(zcoll_wait(requests[0], ZCOLL_FOREVER));
	CHECK_EQ(zcoll_test(requests[NR_FLOOD - 1]), -EINPROGRESS);
	signal_from(r, 0);
	for (int i = 0; i < NR_FLOOD; i++) {
		letter_finish(requests[i]);
		buffer_free(&bufs[i]);
	}
}

static void exhaust_credit(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	const int nr_later = NR_FLOOD / 4;

	if (r->rank) {
		signal_from(r, 0);
		signal_from(r, 1);
		signal_from(r, 0);
		for (int i = 0; i < NR_FLOOD; i++)
			letter_recv(r, 0, DATA, EAGER, i);
	} else {
		flood(r);
	}
	signal_from(r, 1);

	/* Unless the credit has come back, these wait for their receives for ever. */
	for (int i = 0; !r->rank && i < nr_later; i++)
		letter_send(r, 1, DATA, EAGER, i);
	signal_from(r, 0);
	for (int i = 0; r->rank && i < nr_later; i++)
		letter_recv(r, 0, DATA, EAGER, i);
	check_received(&mark, r->rank ? (NR_FLOOD + nr_later) * EAGER : 0, 0);
}

TEST_F(transport, credit_limits_eager_messages_and_returns)
{
	ASSERT_EQ(0, run_pair(exhaust_credit, false));
}

static void send_large(struct rank *r)
{
	for (int from = 0; from < 2; from++) {
		struct path_mark mark = path_mark(r->comm);

		if (r->rank == from)
			letter_send(r, !from, DATA, LARGE, from);
		else
			letter_recv(r, from, DATA, LARGE, from);
		check_received(&mark, 0, r->rank == from ? 0 : LARGE);
	}
}

TEST_F(transport, large_messages_take_the_listed_path)
{
	ASSERT_EQ(0, run_pair(send_large, false));
}

/*
 * Two pieces of malloc() memory, which RDMA finds too short to register and map
 * cannot read, so both stream them. Listed paths cma and pin read any memory.
 */
static void send_scattered(struct rank *r)
{
	const size_t half = 48 * KIB;
	struct buffer whole = letter_write(r, 2 * half, 1);
	struct buffer pieces[] = { buffer_alloc(MEM_MALLOC, half, 0),
				   buffer_alloc(MEM_MALLOC, half, 0) };
	const struct zcoll_span spans[] = { { pieces[0].data, half },
					    { pieces[1].data, half } };
	const struct zcoll_message message = { .direction = ZCOLL_SEND,
					       .peer = 1,
					       .tag = DATA,
					       .type = ZCOLL_U8,
					       .spans = spans,
					       .nr_spans = ARRAY_SIZE(spans) };
	bool direct = !strcmp(subject->path, "cma") ||
		      !strcmp(subject->path, "pin");
	struct path_mark mark = path_mark(r->comm);

	memcpy(pieces[0].data, whole.data, half);
	memcpy(pieces[1].data, (char *)whole.data + half, half);
	if (r->rank) {
		letter_recv(r, 0, DATA, 2 * half, 1);
		check_taken(&mark, direct ? 0 : 2 * half,
			    direct ? 2 * half : 0);
	} else {
		CHECK_OK(zcoll_batch(r->comm, &message, 1, NULL));
	}
	buffer_free(&pieces[0]);
	buffer_free(&pieces[1]);
	buffer_free(&whole);
}

TEST_F(transport, buffers_that_cannot_be_exposed_are_streamed)
{
	ASSERT_EQ(0, run_pair(send_scattered, false));
}

static void cancel_receive(struct rank *r)
{
	struct buffer buf = letter_blank(r, LARGE);
	struct zcoll_request *request = start(r, ZCOLL_RECV, &buf);

	CHECK_OK(zcoll_request_cancel(request));
	CHECK_EQ(zcoll_wait(request, ZCOLL_FOREVER), -ECANCELED);
	CHECK_OK(zcoll_request_free(request));
	signal_from(r, 1);
	send_large(r);
	CHECK(buffer_untouched(&buf));
	buffer_free(&buf);
}

TEST_F(transport, a_cancelled_receive_leaves_its_message_to_the_next)
{
	ASSERT_EQ(0, run_pair(cancel_receive, false));
}

/* Rank 1 holds the RTS of a buffer that is no longer the message. */
static void abort_send(struct rank *r)
{
	struct buffer buf = r->rank ? letter_blank(r, LARGE) :
				      letter_write(r, LARGE, 0);
	struct zcoll_request *request = NULL;
	struct rank doomed = *r;

	CHECK_OK(zcoll_dup(r->comm, &doomed.comm, NULL));
	if (!r->rank)
		request = start(&doomed, ZCOLL_SEND, &buf);
	signal_from(&doomed, 0);
	signal_from(r, 1);
	if (!r->rank) {
		CHECK_OK(zcoll_abort(doomed.comm));
		CHECK_EQ(zcoll_wait(request, ZCOLL_FOREVER), -ECANCELED);
		CHECK_OK(zcoll_request_free(request));
		memset(buf.data, 0, LARGE);
	}
	signal_from(r, 0);
	if (r->rank) {
		CHECK_EQ(zcoll_recv(doomed.comm, buf.data, LARGE, ZCOLL_U8, 0,
				    DATA, NULL, NULL),
			 -ECANCELED);
		CHECK_MESSAGE("rank 0 aborted");
	}
	signal_from(r, 1);
	CHECK_OK(zcoll_destroy(doomed.comm));
	buffer_free(&buf);
	/* Other communicators have come to no harm. */
	send_large(r);
}

TEST_F(transport, an_aborted_send_is_never_received)
{
	ASSERT_EQ(0, run_pair(abort_send, false));
}

static void lose_peer(struct rank *r)
{
	struct buffer out = letter_write(r, LARGE, 0);
	struct buffer in = letter_blank(r, LARGE);
	struct zcoll_request *requests[2];

	send_large(r);
	if (r->rank) {
		signal_from(r, 0);
		raise(SIGKILL);
	}
	requests[0] = start(r, ZCOLL_SEND, &out);
	requests[1] = start(r, ZCOLL_RECV, &in);
	signal_from(r, 0);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		CHECK_EQ(zcoll_wait(requests[i], ZCOLL_FOREVER), -ECONNRESET);
		CHECK_MESSAGE("rank 1");
		CHECK_OK(zcoll_request_free(requests[i]));
	}
	CHECK(buffer_untouched(&in));
	buffer_free(&in);
	buffer_free(&out);
}

TEST_F(transport, a_peer_that_dies_is_named)
{
	ASSERT_EQ(0, run_pair(lose_peer, true));
}

TEST_HARNESS_MAIN
