// SPDX-License-Identifier: MIT
/* The protocol on a mock provider, with the test as a peer that breaks its rules. */
#include <kselftest_harness.h>

#undef ARRAY_SIZE
#include "base/clock.h"
#include "boot/inet.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/domain.h"

/* If rank 1 and we connect at once, its connection stays; with rank 2, ours. */
#define CALLER_ID 1
#define CALLEE_ID UINT64_MAX
#define SERIAL 7
#define RNDV_ID 3
#define RNDV_BYTES (64 * KIB)

struct greeting {
	struct zcoll_rdma_message message;
	struct zcoll_rdma_greeting greeting;
};

struct rts {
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
	uint64_t *guard_copy;
	unsigned int batch;
	bool halted;
} mock;

static size_t nr_mrs;
static struct zcoll_net_context *net_context;
static struct zcoll_rdma_vc *vc;
static char data[RNDV_BYTES];

static int succeed(void)
{
	return 0;
}

static void do_nothing(void)
{
}

static int mock_open(const void *secret, int traffic_class)
{
	return 1;
}

static int mock_poll(void)
{
	const struct zcoll_qp qp = { mock.id };
	int nr = 0;

	for (; mock.polled < mock.filled; mock.polled++, nr++)
		zcoll_qp_report(zcoll_wr_id(&qp, ZCOLL_DONE_RECEIVED,
					    mock.polled),
				mock.lengths[mock.polled]);
	return nr;
}

static int mock_connect(struct zcoll_qp *qp,
			const struct zcoll_net_conn *net_conn, uint16_t port)
{
	qp->state = &mock;
	mock = (struct mock){ .id = qp->id };
	return 0;
}

static void mock_notify(bool on)
{
}

static void mock_halt(struct zcoll_qp *qp)
{
	mock.halted = true;
}

static void *mock_mr_get(struct zcoll_qp *qp, void *ptr, size_t len,
			 bool writable)
{
	nr_mrs++;
	return ptr;
}

static void *mock_area_get(struct zcoll_qp *qp, void *ptr, size_t len)
{
	return mock_mr_get(qp, ptr, len, true);
}

static void mock_mr_put(void *mr)
{
	nr_mrs--;
}

static int mock_expose(struct zcoll_qp *qp, const struct zcoll_local *local,
		       struct zcoll_rdma_span *span)
{
	*span = (struct zcoll_rdma_span){ .len = local->len };
	return 0;
}

static int mock_receive(struct zcoll_qp *qp, unsigned int index,
			const struct zcoll_local *local)
{
	mock.slots[index] = local->ptr;
	return 0;
}

static int mock_send(struct zcoll_qp *qp, unsigned int index,
		     const struct zcoll_local *local)
{
	memcpy(&mock.sent, local->ptr, sizeof(mock.sent));
	return 0;
}

static int mock_read(struct zcoll_qp *qp, unsigned int index,
		     const struct zcoll_read *reads, size_t nr)
{
	mock.guard_copy = (void *)reads[nr - 1].to.ptr;
	mock.batch = index;
	return 0;
}

/* Takes the place of the library's. */
const struct zcoll_provider zcoll_module_provider = {
	.path = ZCOLL_PATH_RDMA,
	.probe = succeed,
	.open = mock_open,
	.close = do_nothing,
	.poll = mock_poll,
	.submit = succeed,
	.notify = mock_notify,
	.connect = mock_connect,
	.halt = mock_halt,
	.destroy = mock_halt,
	.area_get = mock_area_get,
	.area_put = mock_mr_put,
	.mr_get = mock_mr_get,
	.mr_put = mock_mr_put,
	.expose = mock_expose,
	.receive = mock_receive,
	.send = mock_send,
	.read = mock_read,
};

/* Releases the lock, and returns why the connection has failed, or 0. */
static int unlock_and_reap(void)
{
	struct zcoll_qp *qp = zcoll_qp_find(mock.id);
	int cause = ENOTCONN;

	if (qp)
		cause = container_of(qp, struct zcoll_rdma_conn, qp)->cause;
	zcoll_rdma_unlock();
	return cause;
}

static int report(enum zcoll_completion kind, unsigned int index, int result)
{
	const struct zcoll_qp qp = { mock.id };

	zcoll_rdma_lock();
	zcoll_qp_report(zcoll_wr_id(&qp, kind, index), result);
	return unlock_and_reap();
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
	zcoll_rdma_lock();
	arrive(message, size);
	mock.lengths[mock.filled - 1] = (int)len;
	mock_poll();
	return unlock_and_reap();
}

#define FEED(object) feed(&(object), sizeof(object), sizeof(object))

static void call_from(uint64_t id)
{
	zcoll_rdma_lock();
	mock_connect(zcoll_qp_accept(id), NULL, 0);
	zcoll_rdma_unlock();
	report(ZCOLL_DONE_ESTABLISHED, 0, 0);
}

static void call(void)
{
	call_from(CALLER_ID);
}

static struct greeting good_greeting(void)
{
	static uint64_t attempt;

	return (struct greeting){
		.message.kind = ZCOLL_MESSAGE_GREETING,
		.greeting = { .version = ZCOLL_RDMA_VERSION,
			      .attempt = ++attempt,
			      .guards.len =
				      ZCOLL_NR_EXPORTS * sizeof(uint64_t) },
	};
}

static struct rts good_rts(void)
{
	return (struct rts){
		{ ZCOLL_MESSAGE_FRAME, 0, RNDV_ID, 1, SERIAL },
		{ .net_context = zcoll_net_context_id(net_context), .from = 1 },
		{ .address = 4096, .len = RNDV_BYTES },
	};
}

static struct zcoll_rndv_request good_request(void)
{
	static struct zcoll_buf buf = { data, RNDV_BYTES };

	return (struct zcoll_rndv_request){
		{ SERIAL, RNDV_ID }, RNDV_BYTES, &buf, 1
	};
}

static ssize_t get(struct zcoll_rndv_request request)
{
	const void *chunk;

	return zcoll_rdma_vc_get(vc, &request, &chunk);
}

static int complete_read(uint64_t guard)
{
	*mock.guard_copy = guard;
	return report(ZCOLL_DONE_READ, mock.batch, 0);
}

static void close_vc(void)
{
	if (!vc)
		return;
	while (!zcoll_rdma_vc_cancel(vc))
		report(ZCOLL_DONE_OTHER, 0, -ECONNRESET);
	zcoll_rdma_vc_close(vc);
}

/* As if the next VC were of a context that is bound later. */
static void forget_loss(void)
{
	if (!vc)
		return;
	zcoll_rdma_lock();
	vc->peer->lost_at = 0;
	zcoll_rdma_unlock();
}

/* A new VC, on a new connection that has had a greeting. */
static int open_vc(void)
{
	const struct greeting greeting = good_greeting();

	forget_loss();
	close_vc();
	vc = zcoll_rdma_vc_open(net_context, 1, 0, 1, false);
	call();
	return FEED(greeting);
}

/* The network thread may be the one that ends it. */
static bool has_ended(void)
{
	bool ended;

	zcoll_rdma_lock();
	ended = mock.halted && !nr_mrs && !zcoll_qp_find(mock.id);
	zcoll_rdma_unlock();
	return ended;
}

#define EXPECT_END(expected, cause)         \
	do {                                \
		EXPECT_EQ(expected, cause); \
		ASSERT_TRUE(has_ended());   \
	} while (0)

/* Control messages go to @listener, which never answers. */
FIXTURE(peer)
{
	int listener;
	struct zcoll_av *av;
};

FIXTURE_SETUP(peer)
{
	struct zcoll_record *records = zcoll_records_map(-1, 3, true);
	struct zcoll_address loopback;
	unsigned int prefix;
	uint16_t port;

	self->listener = zcoll_inet_listen(0);
	ASSERT_LE(0, self->listener);
	ASSERT_EQ(0, zcoll_net_context_open(&net_context));
	ASSERT_EQ(0, zcoll_rdma_domain_open(BIT(ZCOLL_PATH_RDMA), &port));
	ASSERT_TRUE(zcoll_network_parse("127.0.0.1/32", &loopback, &prefix));
	zcoll_net_context_describe(net_context, &records[0]);
	records[0].net_addr.addresses[0] = loopback;
	records[1] = records[0];
	records[1].net_addr.id = CALLER_ID;
	records[1].net_addr.addresses[0].port =
		zcoll_inet_local(self->listener).port;
	records[2] = records[1];
	records[2].net_addr.id = CALLEE_ID;
	self->av = zcoll_av_create(records, 3);
	ASSERT_EQ(0, zcoll_net_context_bind(net_context, 0, self->av));
	ASSERT_EQ(0, zcoll_net_context_add_peer(net_context, 1));
	ASSERT_EQ(0, zcoll_net_context_add_peer(net_context, 2));
}

FIXTURE_TEARDOWN(peer)
{
	report(ZCOLL_DONE_OTHER, 0, -ECONNRESET);
	close_vc();
	zcoll_net_context_close(net_context);
	EXPECT_EQ(0, nr_mrs);
	zcoll_av_free(self->av);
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
	BAD_GREETING(greeting.guards.len, sizeof(uint64_t), EPROTO);
	BAD_GREETING(greeting.attempt, 0, ECONNRESET);
	for (size_t len = 0; len < sizeof(greeting); len++) {
		call();
		EXPECT_END(EPROTO, feed(&greeting, sizeof(greeting), len));
	}
	ASSERT_EQ(0, open_vc());
	EXPECT_END(EPROTO, FEED(greeting));
}

#define BAD_RTS(field, value)                  \
	do {                                   \
		struct rts bad = good_rts();   \
                                               \
		bad.field = (value);           \
		ASSERT_EQ(0, open_vc());       \
		EXPECT_END(EPROTO, FEED(bad)); \
	} while (0)

TEST_F(peer, a_bad_message_ends_the_connection)
{
	const struct rts rts = good_rts();

	BAD_RTS(message.kind, ZCOLL_MESSAGE_RELEASE + 1);
	EXPECT_EQ(EPROTO,
		  zcoll_net_context_transport_error(net_context, 1).cause);
	BAD_RTS(message.kind, ZCOLL_MESSAGE_RELEASE);
	BAD_RTS(message.credits, 2);
	BAD_RTS(message.rndv_id, ZCOLL_NR_EXPORTS);
	BAD_RTS(message.nr_spans, 0);
	BAD_RTS(message.nr_spans, UINT16_MAX);
	BAD_RTS(message.serial, 0);
	BAD_RTS(frame.kind, ZCOLL_FRAME_LEFT);
	BAD_RTS(frame.bytes, UINT32_MAX);
	BAD_RTS(span.len, 0);
	BAD_RTS(span.address, UINT64_MAX);
	for (size_t len = 0; len < sizeof(rts); len++) {
		ASSERT_EQ(0, open_vc());
		EXPECT_END(EPROTO, feed(&rts, sizeof(rts), len));
	}
	EXPECT_EQ(NULL, zcoll_net_context_peek(net_context, 1, 0));
}

#define BAD_REQUEST(field, value)                               \
	do {                                                    \
		struct zcoll_rndv_request bad = good_request(); \
                                                                \
		bad.field = (value);                            \
		ASSERT_EQ(0, open_vc());                        \
		ASSERT_EQ(0, FEED(rts));                        \
		EXPECT_END(-ESTALE, get(bad));                  \
		EXPECT_EQ(NULL, mock.guard_copy);               \
	} while (0)

TEST_F(peer, an_rts_must_match_its_export)
{
	const struct rts rts = good_rts();

	BAD_REQUEST(len, RNDV_BYTES + 1);
	EXPECT_EQ(EPROTO,
		  zcoll_net_context_transport_error(net_context, 1).cause);
	BAD_REQUEST(len, 0);
	BAD_REQUEST(handle.rndv_id, RNDV_ID + ZCOLL_NR_EXPORTS);
	BAD_REQUEST(handle.serial, 0);
}

TEST_F(peer, an_export_cannot_be_replaced_under_a_read)
{
	const struct rts rts = good_rts();

	ASSERT_EQ(0, open_vc());
	ASSERT_EQ(0, FEED(rts));
	ASSERT_EQ(-EAGAIN, get(good_request()));
	EXPECT_END(EPROTO, FEED(rts));
	EXPECT_EQ(-ESTALE, get(good_request()));
}

TEST_F(peer, a_read_counts_only_under_its_own_guard)
{
	struct rts rts = good_rts();
	struct zcoll_rndv_request request = good_request();

	ASSERT_EQ(0, open_vc());
	ASSERT_EQ(0, FEED(rts));
	ASSERT_EQ(-EAGAIN, get(request));
	ASSERT_EQ(0, complete_read(SERIAL));
	ASSERT_EQ(RNDV_BYTES, get(request));
	zcoll_rdma_vc_get_done(vc);

	request.handle.serial = ++rts.message.serial;
	ASSERT_EQ(0, FEED(rts));
	ASSERT_EQ(-EAGAIN, get(request));
	ASSERT_EQ(0, complete_read(SERIAL));
	EXPECT_EQ(-ESTALE, get(request));
}

TEST_F(peer, a_recalled_export_is_released_after_its_read)
{
	const struct zcoll_rdma_message recall = { .kind = ZCOLL_MESSAGE_RECALL,
						   .rndv_id = RNDV_ID };
	const struct rts rts = good_rts();

	ASSERT_EQ(0, open_vc());
	ASSERT_EQ(0, FEED(rts));
	ASSERT_EQ(-EAGAIN, get(good_request()));
	ASSERT_EQ(0, FEED(recall));
	EXPECT_EQ(ZCOLL_MESSAGE_GREETING, mock.sent.kind);
	ASSERT_EQ(0, complete_read(0));
	EXPECT_EQ(ZCOLL_MESSAGE_RELEASE, mock.sent.kind);
	EXPECT_EQ(RNDV_ID, mock.sent.rndv_id);
	EXPECT_EQ(-ESTALE, get(good_request()));
}

TEST_F(peer, cancelling_does_not_wait_for_its_read)
{
	const struct rts rts = good_rts();

	ASSERT_EQ(0, open_vc());
	ASSERT_EQ(0, FEED(rts));
	ASSERT_EQ(-EAGAIN, get(good_request()));
	zcoll_rdma_vc_cancel(vc);
	ASSERT_FALSE(mock.halted);
	ASSERT_EQ(0, complete_read(SERIAL));
	EXPECT_TRUE(zcoll_rdma_vc_cancel(vc));
	EXPECT_FALSE(mock.halted);
}

/*
 * A call that waited for one of the locks that are held would time the test out.
 * Only reporting completions needs the domain's.
 */
TEST_F(peer, data_needs_no_lock_of_the_process_or_of_another_peer)
{
	struct zcoll_rdma_vc *other =
		zcoll_rdma_vc_open(net_context, 2, 0, 1, false);
	const struct zcoll_buf nothing = { 0 };
	struct zcoll_frame frame = { 0 };
	const struct rts rts = good_rts();

	ASSERT_EQ(0, open_vc());
	zcoll_rdma_lock();
	zcoll_lock(&zcoll_net.lock);
	zcoll_lock(&other->peer->lock);
	arrive(&rts, sizeof(rts));
	EXPECT_EQ(1, mock_poll());
	EXPECT_NE(NULL, zcoll_net_context_peek(net_context, 1, 0));
	EXPECT_EQ(-EAGAIN, get(good_request()));
	EXPECT_NE(NULL, mock.guard_copy);
	EXPECT_EQ(0, zcoll_rdma_vc_send(vc, &frame, &nothing, 0, NULL));
	zcoll_rdma_flush();
	EXPECT_EQ(ZCOLL_MESSAGE_FRAME, mock.sent.kind);
	EXPECT_FALSE(zcoll_rdma_net_ops.poll(true));
	zcoll_unlock(&other->peer->lock);
	zcoll_unlock(&zcoll_net.lock);
	zcoll_rdma_unlock();
	zcoll_rdma_vc_close(other);
}

TEST_F(peer, of_two_crossing_connections_the_lower_id_keeps_its_own)
{
	const struct greeting greeting = good_greeting();
	struct zcoll_rdma_vc *other =
		zcoll_rdma_vc_open(net_context, 2, 0, 1, true);
	uint64_t ours;

	zcoll_rdma_vc_connect(other);
	ours = mock.id;
	call_from(CALLEE_ID);
	ASSERT_EQ(0, FEED(greeting));
	EXPECT_EQ(ours, other->peer->conn->qp.id);
	report(ZCOLL_DONE_OTHER, 0, -ECONNRESET);
	EXPECT_FALSE(zcoll_rdma_vc_fell_back(other));
	zcoll_rdma_vc_close(other);

	vc = zcoll_rdma_vc_open(net_context, 1, 0, 1, true);
	zcoll_rdma_vc_connect(vc);
	EXPECT_EQ(NULL, vc->peer->conn);
	zcoll_rdma_net_ops.tick(awake_ns() + NSEC_PER_SEC);
	EXPECT_NE(NULL, vc->peer->conn);
	call();
	ASSERT_EQ(0, FEED(greeting));
	EXPECT_EQ(mock.id, vc->peer->conn->qp.id);
	EXPECT_FALSE(zcoll_rdma_vc_fell_back(vc));
	/* The subscription goes by the connection that stays. */
	EXPECT_EQ(ZCOLL_MESSAGE_FRAME, mock.sent.kind);
}

static enum zcoll_net_conn_state tcp_state(void)
{
	enum zcoll_net_conn_state state;

	zcoll_lock(&zcoll_net.lock);
	state = vc->peer->control->state;
	zcoll_unlock(&zcoll_net.lock);
	return state;
}

TEST_F(peer, only_a_failure_of_rdma_opens_a_socket)
{
	ASSERT_EQ(0, open_vc());
	zcoll_rdma_vc_connect(vc);
	mock.sent.kind = ZCOLL_MESSAGE_CREDIT;
	zcoll_net_context_fail(net_context, -EIO, "a reason");
	EXPECT_EQ(ZCOLL_MESSAGE_FRAME, mock.sent.kind);
	EXPECT_EQ(ZCOLL_NET_CONN_IDLE, tcp_state());
	report(ZCOLL_DONE_OTHER, 0, -ECONNRESET);
	EXPECT_NE(ZCOLL_NET_CONN_IDLE, tcp_state());
}

TEST_F(peer, an_idle_connection_is_tried_now_and_then)
{
	uint64_t now = awake_ns();

	ASSERT_EQ(0, open_vc());
	zcoll_rdma_net_ops.tick(now);
	zcoll_rdma_net_ops.tick(now + NSEC_PER_SEC);
	EXPECT_EQ(ZCOLL_MESSAGE_GREETING, mock.sent.kind);
	zcoll_rdma_net_ops.tick(now + 60 * NSEC_PER_SEC);
	EXPECT_EQ(ZCOLL_MESSAGE_CREDIT, mock.sent.kind);
}

/* No caller sends it again, and the completion that frees a slot is another's. */
TEST_F(peer, a_subscription_that_finds_no_slot_goes_later)
{
	struct zcoll_block slots[ZCOLL_NR_SLOTS];
	struct zcoll_pool *pool;
	unsigned int nr = 0;

	ASSERT_EQ(0, open_vc());
	zcoll_rdma_lock();
	pool = vc->peer->conn->pool;
	while (zcoll_pool_take(pool, 0, &slots[nr]))
		nr++;
	zcoll_rdma_send_status(
		&vc->peer->attachment,
		&(struct zcoll_frame){ .kind = ZCOLL_FRAME_SUBSCRIBE }, NULL);
	EXPECT_EQ(ZCOLL_MESSAGE_GREETING, mock.sent.kind);
	while (nr)
		zcoll_pool_return(pool, &slots[--nr]);
	zcoll_rdma_unlock();
	zcoll_rdma_net_ops.poll(false);
	EXPECT_EQ(ZCOLL_MESSAGE_FRAME, mock.sent.kind);
}

/* Its packets may have been lost, so the receiver must not wait for them. */
TEST_F(peer, a_loss_before_first_use_counts)
{
	const struct greeting greeting = good_greeting();

	call();
	ASSERT_EQ(0, FEED(greeting));
	report(ZCOLL_DONE_OTHER, 0, -ETIMEDOUT);
	vc = zcoll_rdma_vc_open(net_context, 1, 0, 1, true);
	EXPECT_EQ(ETIMEDOUT,
		  zcoll_net_context_transport_error(net_context, 1).cause);
}

/* The accepting side can greet, send and leave while we are off the CPU. */
TEST_F(peer, a_disconnection_does_not_overtake_the_first_packet)
{
	const struct greeting greeting = good_greeting();
	struct rts rts = good_rts();

	rts.frame.from = 2;
	vc = zcoll_rdma_vc_open(net_context, 2, 0, 1, true);
	zcoll_rdma_vc_connect(vc);
	ASSERT_EQ(0, report(ZCOLL_DONE_ESTABLISHED, 0, 0));
	EXPECT_EQ(ZCOLL_ATTACHMENT_OPEN, vc->peer->attachment.flags);

	zcoll_rdma_lock();
	arrive(&greeting, sizeof(greeting));
	arrive(&rts, sizeof(rts));
	zcoll_qp_report(mock.id, -ECONNRESET);
	EXPECT_END(ECONNRESET, unlock_and_reap());
	EXPECT_NE(NULL, zcoll_net_context_peek(net_context, 2, 0));
	EXPECT_FALSE(zcoll_rdma_vc_fell_back(vc));
}

TEST_HARNESS_MAIN
