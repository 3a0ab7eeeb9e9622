// SPDX-License-Identifier: MIT
/* The protocol on a mock driver, with the test as a peer that breaks its rules. */
#include <kselftest_harness.h>

#undef ARRAY_SIZE
#include "boot/inet.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/domain.h"

/* Rank 1 calls us, and we call rank 2. */
#define CALLER_ID 1
#define CALLEE_ID UINT64_MAX
#define SERIAL 7
#define LOAN 3
#define LOAN_BYTES (64 * KIB)

struct greeting {
	struct zcoll_rdma_message message;
	struct zcoll_rdma_greeting greeting;
};

struct offer {
	struct zcoll_rdma_message message;
	struct zcoll_frame frame;
	struct zcoll_rdma_span span;
};

/* The latest connection. Slots from @polled up to @filled wait for a poll. */
static struct mock {
	uint64_t id;
	char *slots[ZCOLL_NR_SLOTS];
	int lengths[ZCOLL_NR_SLOTS];
	unsigned int polled, filled;
	struct zcoll_rdma_message sent;
	uint64_t *verdict;
	unsigned int batch;
	bool halted;
} mock;

static size_t nr_grips;
static struct zcoll_net_context *net_context;
static struct zcoll_route *route;
static char data[LOAN_BYTES];

static int succeed(void)
{
	return 0;
}

static void do_nothing(void)
{
}

static int mock_open(const void *secret)
{
	return 1;
}

static int mock_poll(void)
{
	const struct zcoll_endpoint endpoint = { mock.id };
	int nr = 0;

	for (; mock.polled < mock.filled; mock.polled++, nr++)
		zcoll_endpoint_report(zcoll_ticket(&endpoint,
						   ZCOLL_DONE_RECEIVED,
						   mock.polled),
				      mock.lengths[mock.polled]);
	return nr;
}

static int mock_connect(struct zcoll_endpoint *endpoint,
			const struct zcoll_remote *remote, uint16_t port)
{
	endpoint->state = &mock;
	mock = (struct mock){ .id = endpoint->id };
	return 0;
}

static void mock_alert(bool on)
{
}

static void mock_halt(struct zcoll_endpoint *endpoint)
{
	mock.halted = true;
}

static void *mock_grip(struct zcoll_endpoint *endpoint, void *ptr, size_t len,
		       bool writable)
{
	nr_grips++;
	return ptr;
}

static void mock_drop(void *memory)
{
	nr_grips--;
}

static int mock_expose(struct zcoll_endpoint *endpoint,
		       const struct zcoll_local *local,
		       struct zcoll_rdma_span *span)
{
	*span = (struct zcoll_rdma_span){ .len = local->len };
	return 0;
}

static int mock_receive(struct zcoll_endpoint *endpoint, unsigned int index,
			const struct zcoll_local *local)
{
	mock.slots[index] = local->ptr;
	return 0;
}

static int mock_send(struct zcoll_endpoint *endpoint, unsigned int index,
		     const struct zcoll_local *local)
{
	memcpy(&mock.sent, local->ptr, sizeof(mock.sent));
	return 0;
}

static int mock_read(struct zcoll_endpoint *endpoint, unsigned int index,
		     const struct zcoll_read *reads, size_t nr)
{
	mock.verdict = (void *)reads[nr - 1].to.ptr;
	mock.batch = index;
	return 0;
}

/* Takes the place of the library's. */
const struct zcoll_driver zcoll_module_driver = {
	.path = ZCOLL_PATH_RDMA,
	.probe = succeed,
	.open = mock_open,
	.close = do_nothing,
	.poll = mock_poll,
	.submit = succeed,
	.alert = mock_alert,
	.connect = mock_connect,
	.halt = mock_halt,
	.destroy = mock_halt,
	.grip = mock_grip,
	.drop = mock_drop,
	.expose = mock_expose,
	.receive = mock_receive,
	.send = mock_send,
	.read = mock_read,
};

/* Releases the lock, and returns why the connection has failed, or 0. */
static int settle(void)
{
	struct zcoll_endpoint *endpoint = zcoll_endpoint_find(mock.id);
	int cause = ENOTCONN;

	if (endpoint)
		cause = container_of(endpoint, struct zcoll_conn, endpoint)
				->cause;
	zcoll_fabric_unlock();
	return cause;
}

static int report(enum zcoll_completion kind, unsigned int index, int result)
{
	const struct zcoll_endpoint endpoint = { mock.id };

	pthread_mutex_lock(&zcoll_net.lock);
	zcoll_endpoint_report(zcoll_ticket(&endpoint, kind, index), result);
	return settle();
}

/* Needs the lock. */
static void arrive(const void *message, size_t len)
{
	if (mock.halted)
		return;
	memcpy(mock.slots[mock.filled], message, len);
	mock.lengths[mock.filled++] = (int)len;
}

/* Of an object of @size bytes, @len are said to have come. */
static int feed(const void *message, size_t size, size_t len)
{
	pthread_mutex_lock(&zcoll_net.lock);
	arrive(message, size);
	mock.lengths[mock.filled - 1] = (int)len;
	mock_poll();
	return settle();
}

#define FEED(object) feed(&(object), sizeof(object), sizeof(object))

static void call(void)
{
	pthread_mutex_lock(&zcoll_net.lock);
	mock_connect(zcoll_endpoint_called(CALLER_ID), NULL, 0);
	zcoll_fabric_unlock();
	report(ZCOLL_DONE_ESTABLISHED, 0, 0);
}

static struct greeting good_greeting(void)
{
	static uint64_t attempt;

	return (struct greeting){
		.message.kind = ZCOLL_MESSAGE_GREETING,
		.greeting = { .version = ZCOLL_RDMA_VERSION,
			      .attempt = ++attempt,
			      .guards.len = ZCOLL_NR_LOANS * sizeof(uint64_t) },
	};
}

static struct offer good_offer(void)
{
	return (struct offer){
		{ ZCOLL_MESSAGE_FRAME, 0, LOAN, 1, SERIAL },
		{ .net_context = zcoll_net_context_id(net_context), .from = 1 },
		{ .address = 4096, .len = LOAN_BYTES },
	};
}

static struct zcoll_wish good_wish(void)
{
	static struct zcoll_buf buf = { data, LOAN_BYTES };

	return (struct zcoll_wish){ { SERIAL, LOAN }, LOAN_BYTES, &buf, 1 };
}

static ssize_t fetch(struct zcoll_wish wish)
{
	const void *chunk;

	return zcoll_route_fetch(route, &wish, &chunk);
}

static int land(uint64_t guard)
{
	*mock.verdict = guard;
	return report(ZCOLL_DONE_READ, mock.batch, 0);
}

static void close_route(void)
{
	if (!route)
		return;
	while (!zcoll_route_withdraw(route))
		report(ZCOLL_DONE_OTHER, 0, -ECONNRESET);
	zcoll_route_close(route);
}

/* A new route, on a new connection that has had a greeting. */
static int open_route(void)
{
	const struct greeting greeting = good_greeting();

	close_route();
	route = zcoll_route_open(net_context, 1, 0, 1, false);
	call();
	return FEED(greeting);
}

static bool has_ended(void)
{
	return mock.halted && !nr_grips && !zcoll_endpoint_find(mock.id);
}

#define EXPECT_END(expected, cause)         \
	do {                                \
		EXPECT_EQ(expected, cause); \
		ASSERT_TRUE(has_ended());   \
	} while (0)

/* Advice goes to @listener, which never answers. */
FIXTURE(peer)
{
	int listener;
};

FIXTURE_SETUP(peer)
{
	struct zcoll_record records[3] = { 0 };
	struct zcoll_address loopback;
	unsigned int prefix;
	uint16_t port;

	self->listener = zcoll_inet_listen(0);
	ASSERT_LE(0, self->listener);
	ASSERT_EQ(0, zcoll_net_context_open(&net_context));
	ASSERT_EQ(0, zcoll_fabric_join(BIT(ZCOLL_PATH_RDMA), &port));
	ASSERT_TRUE(zcoll_network_parse("127.0.0.1/32", &loopback, &prefix));
	zcoll_net_context_describe(net_context, &records[0]);
	records[0].net_addr.addresses[0] = loopback;
	records[1] = records[0];
	records[1].net_addr.id = CALLER_ID;
	records[1].net_addr.addresses[0].port =
		zcoll_inet_local(self->listener).port;
	records[2] = records[1];
	records[2].net_addr.id = CALLEE_ID;
	ASSERT_EQ(0, zcoll_net_context_bind(net_context, 0, 3, records));
}

FIXTURE_TEARDOWN(peer)
{
	report(ZCOLL_DONE_OTHER, 0, -ECONNRESET);
	close_route();
	zcoll_net_context_close(net_context);
	EXPECT_EQ(0, nr_grips);
	close(self->listener);
}

#define BAD_GREETING(field, value, expected)           \
	do {                                           \
		struct greeting bad = good_greeting(); \
                                                       \
		bad.field = (value);                   \
		call();                                \
		EXPECT_END(expected, FEED(bad));       \
	} while (0)

TEST_F(peer, a_bad_greeting_ends_the_connection)
{
	const struct greeting greeting = good_greeting();

	BAD_GREETING(message.kind, ZCOLL_MESSAGE_FRAME, EPROTO);
	BAD_GREETING(message.credits, 1, EPROTO);
	BAD_GREETING(greeting.version, ZCOLL_RDMA_VERSION + 1, EPROTONOSUPPORT);
	BAD_GREETING(greeting.rail, ZCOLL_MAX_RAILS, EPROTO);
	BAD_GREETING(greeting.guards.len, sizeof(uint64_t), EPROTO);
	BAD_GREETING(greeting.attempt, 0, ECONNRESET);
	for (size_t len = 0; len < sizeof(greeting); len++) {
		call();
		EXPECT_END(EPROTO, feed(&greeting, sizeof(greeting), len));
	}
	ASSERT_EQ(0, open_route());
	EXPECT_END(EPROTO, FEED(greeting));
}

#define BAD_OFFER(field, value)                  \
	do {                                     \
		struct offer bad = good_offer(); \
                                                 \
		bad.field = (value);             \
		ASSERT_EQ(0, open_route());      \
		EXPECT_END(EPROTO, FEED(bad));   \
	} while (0)

TEST_F(peer, a_bad_message_ends_the_connection)
{
	const struct offer offer = good_offer();

	BAD_OFFER(message.kind, ZCOLL_MESSAGE_RELEASE + 1);
	EXPECT_EQ(EPROTO, zcoll_net_context_severed(net_context, 1, NULL));
	BAD_OFFER(message.kind, ZCOLL_MESSAGE_RELEASE);
	BAD_OFFER(message.credits, 2);
	BAD_OFFER(message.loan, ZCOLL_NR_LOANS);
	BAD_OFFER(message.nr_spans, 0);
	BAD_OFFER(message.nr_spans, UINT16_MAX);
	BAD_OFFER(message.serial, 0);
	BAD_OFFER(frame.kind, ZCOLL_FRAME_LEFT);
	BAD_OFFER(frame.bytes, UINT32_MAX);
	BAD_OFFER(span.len, 0);
	BAD_OFFER(span.address, UINT64_MAX);
	for (size_t len = 0; len < sizeof(offer); len++) {
		ASSERT_EQ(0, open_route());
		EXPECT_END(EPROTO, feed(&offer, sizeof(offer), len));
	}
	EXPECT_EQ(NULL, zcoll_net_context_peek(net_context, 1, 0,
					       ZCOLL_FRAME_PACKET));
}

#define BAD_WISH(field, value)                       \
	do {                                         \
		struct zcoll_wish bad = good_wish(); \
                                                     \
		bad.field = (value);                 \
		ASSERT_EQ(0, open_route());          \
		ASSERT_EQ(0, FEED(offer));           \
		EXPECT_END(-ESTALE, fetch(bad));     \
		EXPECT_EQ(NULL, mock.verdict);       \
	} while (0)

TEST_F(peer, a_tender_must_match_its_loan)
{
	const struct offer offer = good_offer();

	BAD_WISH(len, LOAN_BYTES + 1);
	EXPECT_EQ(EPROTO, zcoll_net_context_severed(net_context, 1, NULL));
	BAD_WISH(len, 0);
	BAD_WISH(claim.loan, LOAN + ZCOLL_NR_LOANS);
	BAD_WISH(claim.serial, 0);
}

TEST_F(peer, a_loan_cannot_be_replaced_under_a_read)
{
	const struct offer offer = good_offer();

	ASSERT_EQ(0, open_route());
	ASSERT_EQ(0, FEED(offer));
	ASSERT_EQ(-EAGAIN, fetch(good_wish()));
	EXPECT_END(EPROTO, FEED(offer));
	EXPECT_EQ(-ESTALE, fetch(good_wish()));
}

TEST_F(peer, a_read_counts_only_under_its_own_guard)
{
	struct offer offer = good_offer();
	struct zcoll_wish wish = good_wish();

	ASSERT_EQ(0, open_route());
	ASSERT_EQ(0, FEED(offer));
	ASSERT_EQ(-EAGAIN, fetch(wish));
	ASSERT_EQ(0, land(SERIAL));
	ASSERT_EQ(LOAN_BYTES, fetch(wish));
	zcoll_route_fetched(route);

	wish.claim.serial = ++offer.message.serial;
	ASSERT_EQ(0, FEED(offer));
	ASSERT_EQ(-EAGAIN, fetch(wish));
	ASSERT_EQ(0, land(SERIAL));
	EXPECT_EQ(-ESTALE, fetch(wish));
}

TEST_F(peer, a_recalled_loan_is_released_after_its_read)
{
	const struct zcoll_rdma_message recall = { .kind = ZCOLL_MESSAGE_RECALL,
						   .loan = LOAN };
	const struct offer offer = good_offer();

	ASSERT_EQ(0, open_route());
	ASSERT_EQ(0, FEED(offer));
	ASSERT_EQ(-EAGAIN, fetch(good_wish()));
	ASSERT_EQ(0, FEED(recall));
	EXPECT_EQ(ZCOLL_MESSAGE_GREETING, mock.sent.kind);
	ASSERT_EQ(0, land(0));
	EXPECT_EQ(ZCOLL_MESSAGE_RELEASE, mock.sent.kind);
	EXPECT_EQ(LOAN, mock.sent.loan);
	EXPECT_EQ(-ESTALE, fetch(good_wish()));
}

TEST_F(peer, a_withdrawal_does_not_wait_for_its_read)
{
	const struct offer offer = good_offer();

	ASSERT_EQ(0, open_route());
	ASSERT_EQ(0, FEED(offer));
	ASSERT_EQ(-EAGAIN, fetch(good_wish()));
	zcoll_route_withdraw(route);
	ASSERT_FALSE(mock.halted);
	ASSERT_EQ(0, land(SERIAL));
	EXPECT_TRUE(zcoll_route_withdraw(route));
	EXPECT_FALSE(mock.halted);
}

/* A callee can greet, send and leave while we are off the CPU. */
TEST_F(peer, a_disconnection_does_not_overtake_the_first_packet)
{
	const struct greeting greeting = good_greeting();
	struct offer offer = good_offer();

	offer.frame.from = 2;
	route = zcoll_route_open(net_context, 2, 0, 1, true);
	zcoll_route_connect(route);
	ASSERT_EQ(0, report(ZCOLL_DONE_ESTABLISHED, 0, 0));
	EXPECT_TRUE(route->pair->remote->carried);

	pthread_mutex_lock(&zcoll_net.lock);
	arrive(&greeting, sizeof(greeting));
	arrive(&offer, sizeof(offer));
	zcoll_endpoint_report(mock.id, -ECONNRESET);
	EXPECT_END(ECONNRESET, settle());
	EXPECT_NE(NULL, zcoll_net_context_peek(net_context, 2, 0,
					       ZCOLL_FRAME_PACKET));
	EXPECT_FALSE(zcoll_route_fell_back(route));
}

TEST_HARNESS_MAIN
