// SPDX-License-Identifier: MIT
/* What a plugin hears, on one node and over TCP. checker.c has the general rules. */
#include "audit.h"
#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"

#define OF_A_CALL (NCCL_GROUP_API | NCCL_GROUP | NCCL_KERNEL_LAUNCH)
#define OF_A_COLLECTIVE \
	(NCCL_GROUP_API | NCCL_GROUP | NCCL_COLL_API | NCCL_COLL)
#define COUNT 5000

#define RUN(...)                                             \
	do {                                                 \
		struct job job = { .size = 2, __VA_ARGS__ }; \
                                                             \
		ASSERT_EQ(0, job_run(&job));                 \
		ASSERT_EQ(0, job_notices(&job, -1));         \
	} while (0)

static float in[COUNT], out[2 * COUNT];

static bool is_ours(const struct record *record)
{
	return pthread_equal(record->thread, pthread_self());
}

static void set_mask(int mask)
{
	store_relaxed(seen->mask, mask);
	audit_forget();
}

static int sum(struct rank *r, size_t count, const struct zcoll_opts *opts)
{
	return zcoll_allreduce(r->comm, in, out, count, ZCOLL_F32, ZCOLL_SUM,
			       opts);
}

/* The one collective since the last look has run, and was this. */
static const struct nccl_event *
check_collective(const char *func, uint64_t sequence, size_t count)
{
	const struct record *coll = audit_only(NCCL_COLL);

	CHECK_TEXT(coll->event.coll.call.func, func);
	CHECK_EQ(coll->event.coll.call.sequence, sequence);
	CHECK_EQ(coll->event.coll.call.count, count);
	CHECK_EQ(audit_only(NCCL_GROUP_API)->event.group_api.depth, 1);
	CHECK(audit_only(NCCL_KERNEL_CH)->stopped);
	CHECK_EQ(audit_types(), OF_A_CALL | OF_A_COLLECTIVE | NCCL_KERNEL_CH);
	for_each_record(record, OF_A_CALL | OF_A_COLLECTIVE)
		CHECK(is_ours(record));
	audit_forget();
	return &coll->event;
}

/* NCCL's inspector takes a type that NCCL does not spell to be of size -1. */
static void check_size(const char *datatype, size_t count, size_t bytes)
{
	static const char *const names[] = {
		[1] = "ncclInt8 ncclFloat8e4m3 ncclFloat8e5m2 ",
		[2] = "ncclFloat16 ncclBfloat16 ",
		[4] = "ncclInt32 ncclUint32 ncclFloat32 ",
		[8] = "ncclInt64 ncclUint64 ncclFloat64 ",
	};
	size_t size = bytes / count;
	char word[32];

	check_context("%s", datatype);
	snprintf(word, sizeof(word), "%s ", datatype);
	CHECK_EQ(size * count, bytes);
	CHECK(size < ARRAY_SIZE(names) && names[size] &&
	      strstr(names[size], word));
}

static void every_type(struct rank *r)
{
	for (int type = 0; zcoll_type_name(type); type++) {
		size_t bytes = 3 * zcoll_type_size(type);
		const struct nccl_event *event;

		CHECK_OK(zcoll_broadcast(r->comm, in, out, 3, type, 0, NULL));
		event = &audit_only(NCCL_COLL)->event;
		check_size(event->coll.call.datatype, event->coll.call.count,
			   bytes);
		CHECK_OK(r->rank ?
				 zcoll_recv(r->comm, out, 3, type, 0, 0, NULL,
					    NULL) :
				 zcoll_send(r->comm, in, 3, type, 1, 0, NULL));
		event = &audit_only(NCCL_P2P)->event;
		check_size(event->p2p.datatype, event->p2p.count, bytes);
		audit_forget();
	}
}

TEST(every_type_has_a_size_that_plugins_know)
{
	RUN(.before_init = audit_v6, .body = every_type);
}

static void collectives(struct rank *r)
{
	const struct nccl_event *event, *ring;
	uint64_t before = now_ns();

	CHECK_OK(sum(r, 2, NULL));
	CHECK_GE(audit_only(NCCL_KERNEL_CH)->event.kernel.timer, before);
	CHECK_LE(audit_only(NCCL_KERNEL_CH)->values[0], now_ns());
	event = check_collective("AllReduce", 0, 2);
	CHECK(event->coll.call.in == in && event->coll.call.out == out);
	CHECK_TEXT(event->coll.call.datatype, "ncclFloat32");
	CHECK_TEXT(event->coll.algorithm, "INLINE");

	CHECK_OK(zcoll_broadcast(r->comm, in, out, COUNT, ZCOLL_BF16, 1, NULL));
	event = check_collective("Broadcast", 0, COUNT);
	CHECK_EQ(event->coll.call.root, 1);
	CHECK_TEXT(event->coll.call.datatype, "ncclBfloat16");
	CHECK_TEXT(event->coll.algorithm, "PULL");

	CHECK_OK(sum(r, COUNT, ZCOLL_OPTS(.algorithm = "ring")));
	ring = check_collective("AllReduce", 1, COUNT);
	CHECK_OK(sum(r, COUNT, ZCOLL_OPTS(.algorithm = "tree")));
	event = check_collective("AllReduce", 2, COUNT);
	CHECK_OK(zcoll_allgather(r->comm, in, out, COUNT, ZCOLL_I32, NULL));
	check_collective("AllGather", 0, COUNT);
	audit_finish(r);
	CHECK_TEXT(ring->coll.algorithm, "RING");
	CHECK_TEXT(event->coll.algorithm, "TREE");
}

TEST(collectives_in_each_version)
{
	RUN(.before_init = audit_v5, .body = collectives);
	RUN(.before_init = audit_v6, .body = collectives);
	RUN(.before_init = audit_v7, .body = collectives);
	RUN(.before_init = audit_v8, .body = collectives);
}

static uint64_t time_on(uint32_t clock)
{
	struct timespec now = { 0 };

	if (clock == 1 || clock == 2)
		clock_gettime(clock == 1 ? CLOCK_MONOTONIC : CLOCK_REALTIME,
			      &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

static void check_times(struct rank *r, uint32_t clock)
{
	uint64_t before = time_on(clock), after;
	const struct record *work;

	audit_forget();
	CHECK_OK(sum(r, COUNT, NULL));
	after = time_on(clock);
	for_each_record(record, EVERYTHING) {
		CHECK_LE(before, record->start_time);
		CHECK_LE(record->start_time, record->stop_time);
		CHECK_LE(record->stop_time, after);
	}
	work = audit_only(NCCL_KERNEL_CH);
	CHECK_LE(work->start_time, work->state_time);
	CHECK_LE(work->state_time, work->stop_time);
}

static void ask_for_clock(struct rank *r)
{
	audit_v8(r);
	seen->clock = *(const uint32_t *)r->arg;
}

static void times(struct rank *r)
{
	struct zcoll_comm *same, *other;

	check_times(r, seen->clock);
	CHECK_OK(zcoll_split(r->comm, 0, 0, &same, NULL));
	check_times(r, seen->clock);

	check_context("a communicator asks for another clock");
	seen->clock = seen->clock == 1 ? 2 : 1;
	CHECK_OK(zcoll_split(r->comm, 0, 0, &other, NULL));
	check_times(r, 0);
	CHECK_OK(zcoll_destroy(other));
	CHECK_OK(zcoll_destroy(same));
	audit_finish(r);
}

/* None, monotonic, real time, and one that has no meaning. */
TEST(version_8_gets_times_on_its_clock)
{
	for (uint32_t clock = 0; clock < 4; clock++)
		RUN(.before_init = ask_for_clock, .body = times, .arg = &clock);
}

static void communicators(struct rank *r)
{
	const struct context *context = &seen->contexts[1];
	uint64_t *ids = r->shared;
	struct zcoll_comm *other;

	CHECK_OK(zcoll_barrier(r->comm, NULL));
	CHECK_OK(zcoll_split(r->comm, 0, -r->rank, &other,
			     ZCOLL_INIT_OPTS(.name = "grads")));
	CHECK_EQ(seen->nr_inits, 2);
	CHECK_TEXT(context->name, "grads");
	CHECK(context->size == 2 && context->nr_nodes == 1);
	CHECK_EQ(context->rank, !r->rank);
	ids[r->rank] = context->id;
	job_barrier(r);
	CHECK(ids[0] == ids[1] && context->id != seen->contexts[0].id);

	audit_forget();
	CHECK_OK(zcoll_barrier(other, NULL));
	CHECK(audit_only(NCCL_COLL)->context == context);
	check_collective("Barrier", 0, 0);
	CHECK_OK(zcoll_destroy(other));
	CHECK(context->finalized && !seen->contexts[0].finalized);
	audit_finish(r);
}

TEST(each_communicator_has_its_context_and_its_counts)
{
	RUN(.before_init = audit_v6, .body = communicators);
}

static void requests(struct rank *r)
{
	struct zcoll_request *request;

	/* Rank 1 holds back, so rank 0's cannot have finished. */
	if (r->rank)
		CHECK(job_await(r->job, 0, 1));
	CHECK_OK(sum(r, COUNT, ZCOLL_OPTS(.request = &request)));
	CHECK(audit_only(NCCL_COLL)->stopped);
	job_post(r->job, 0);
	CHECK_OK(zcoll_wait(request, 60000));
	CHECK(!is_ours(audit_only(NCCL_KERNEL_CH)));
	check_collective("AllReduce", 0, COUNT);
	CHECK_OK(zcoll_request_free(request));

	CHECK_OK(sum(r, 7,
		     ZCOLL_OPTS(.request = &request,
				.flags = ZCOLL_PERSISTENT)));
	CHECK_EQ(audit_types(), 0);
	for (int run = 1; run <= 3; run++) {
		CHECK_OK(zcoll_start(request));
		CHECK_OK(zcoll_wait(request, 60000));
		check_collective("AllReduce", run, 7);
	}
	CHECK_OK(zcoll_request_free(request));
	audit_finish(r);
}

TEST(non_blocking_and_persistent)
{
	RUN(.before_init = audit_v6, .body = requests);
}

static void check_batch(struct rank *r)
{
	const struct record *send = audit_next(NULL, NCCL_P2P);
	const struct record *receive = audit_next(send, NCCL_P2P);

	CHECK_EQ(audit_count(NCCL_P2P), 2);
	CHECK_EQ(audit_count(NCCL_KERNEL_CH), 2);
	CHECK_EQ(audit_only(NCCL_GROUP_API)->event.group_api.depth, 2);
	CHECK_TEXT(send->event.p2p.func, "Send");
	CHECK_TEXT(send->event.p2p.datatype, "ncclFloat32");
	CHECK(send->event.p2p.buf == in && is_ours(send));
	CHECK_EQ(send->event.p2p.peer, !r->rank);
	CHECK_EQ(send->event.p2p.count, COUNT);
	CHECK_TEXT(receive->event.p2p.func, "Recv");
	CHECK(receive->event.p2p.buf == out);
	CHECK_EQ(receive->event.p2p.peer, ZCOLL_ANY_SOURCE);
	CHECK_EQ(audit_count(NCCL_PROXY_OP),
		 2 * (seen->contexts->nr_nodes - 1));
	for_each_record(op, NCCL_PROXY_OP)
		CHECK(op->bytes == sizeof(in) && op->event.op.peer == !r->rank);
	audit_forget();
}

static void batches(struct rank *r)
{
	const struct zcoll_message both[] = {
		{ ZCOLL_SEND, !r->rank, 0, ZCOLL_F32, in, COUNT },
		{ ZCOLL_RECV, ZCOLL_ANY_SOURCE, 0, ZCOLL_F32, out, COUNT },
	};
	struct zcoll_request *request;

	CHECK_OK(zcoll_batch(r->comm, both, 2, NULL));
	check_batch(r);
	CHECK_OK(zcoll_batch(r->comm, both, 2,
			     ZCOLL_OPTS(.request = &request,
					.flags = ZCOLL_PERSISTENT)));
	for (int run = 0; run < 2; run++) {
		CHECK_OK(zcoll_start(request));
		CHECK_OK(zcoll_wait(request, 60000));
		check_batch(r);
	}
	CHECK_OK(zcoll_request_free(request));
	audit_finish(r);
}

TEST(batches_of_messages)
{
	RUN(.before_init = audit_v5, .body = batches);
}

static void masks(struct rank *r)
{
	static const struct {
		int mask;
		unsigned int heard;
	} cases[] = {
		{ 0, 0 },
		{ NCCL_GROUP, NCCL_GROUP },
		{ NCCL_KERNEL_LAUNCH, NCCL_KERNEL_LAUNCH | NCCL_GROUP_API },
		{ NCCL_COLL_API, NCCL_COLL_API | NCCL_GROUP_API },
		{ NCCL_COLL, OF_A_COLLECTIVE },
		{ NCCL_KERNEL_CH, OF_A_COLLECTIVE | NCCL_KERNEL_CH },
		{ NCCL_NET_PLUGIN, OF_A_COLLECTIVE },
		{ NCCL_CE_BATCH, 0 }, /* which version 5 lacks */
	};
	struct zcoll_request *request;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		check_context("mask %#x", cases[i].mask);
		set_mask(cases[i].mask);
		CHECK_OK(sum(r, 1, NULL));
		CHECK_EQ(audit_types(), cases[i].heard);
	}
	/* A call keeps the mask that it began with; unheard ones were counted. */
	set_mask(ALL_BUT_CONTROL);
	if (r->rank)
		CHECK(job_await(r->job, 0, 1));
	CHECK_OK(sum(r, 1, ZCOLL_OPTS(.request = &request)));
	store_relaxed(seen->mask, 0);
	job_post(r->job, 0);
	CHECK_OK(zcoll_wait(request, 60000));
	check_collective("AllReduce", ARRAY_SIZE(cases), 1);
	CHECK_OK(zcoll_request_free(request));
	audit_finish(r);
}

TEST(the_mask_changes)
{
	RUN(.before_init = audit_v5, .body = masks);
}

/* As NCCL's inspector does. */
static void decline(struct rank *r)
{
	seen->declined = ~(NCCL_COLL | NCCL_KERNEL_CH);
	CHECK_OK(sum(r, 1, NULL));
	CHECK(audit_only(NCCL_KERNEL_CH)->event.parent ==
	      audit_only(NCCL_COLL));
	CHECK_EQ(seen->nr_declined, 4);
	seen->declined = EVERYTHING;
	CHECK_OK(sum(r, 1, NULL));
	CHECK_EQ(seen->nr_declined, 10);
	audit_finish(r);
}

TEST(null_handles_get_no_calls)
{
	RUN(.before_init = audit_v6, .body = decline);
}

/* How many ProxyCtrls have come to @state. */
static int controls(int state)
{
	int nr = 0;

	for_each_record(record, NCCL_PROXY_CTRL) {
		CHECK(!is_ours(record));
		for (int i = 0; i < load_acquire(&record->nr_states); i++)
			nr += record->states[i] == state;
	}
	return nr;
}

static void progress(struct rank *r)
{
	struct zcoll_request *request;

	set_mask(NCCL_PROXY_CTRL);
	for (int run = 1; run <= 2; run++) {
		CHECK_OK(sum(r, 1, ZCOLL_OPTS(.request = &request)));
		CHECK_OK(zcoll_wait(request, 60000));
		CHECK_OK(zcoll_request_free(request));
		CHECK_EQ(controls(NCCL_CTRL_APPEND_END), run);
		while (controls(NCCL_CTRL_SLEEP) <= controls(NCCL_CTRL_WAKEUP))
			sleep_ms(1);
	}
	CHECK_GE(controls(NCCL_CTRL_WAKEUP), 1);
	CHECK_GE(controls(NCCL_CTRL_ACTIVE), 1);
	CHECK_GE(controls(NCCL_CTRL_IDLE), 1);
	CHECK_EQ(audit_types(), NCCL_PROXY_CTRL);
	audit_finish(r);
}

TEST(the_progress_thread)
{
	RUN(.before_init = audit_v6, .body = progress);
}

/* Rank 1 goes, and leaves a message, a collective and its follower unfinished. */
static void failure(struct rank *r)
{
	struct zcoll_stream *stream;

	set_mask(EVERYTHING);
	if (r->rank) {
		CHECK(job_await(r->job, 0, 1));
		zcoll_abort(r->comm);
		audit_finish(r);
		return;
	}
	CHECK_OK(zcoll_stream_create(&stream));
	CHECK_OK(sum(r, COUNT, ZCOLL_OPTS(.stream = stream)));
	CHECK_OK(sum(r, COUNT, ZCOLL_OPTS(.stream = stream)));
	while (!audit_count(seen->contexts->nr_nodes > 1 ? NCCL_PROXY_STEP :
							   NCCL_KERNEL_CH))
		sleep_ms(1);
	job_post(r->job, 0);
	CHECK(zcoll_recv(r->comm, in, COUNT, ZCOLL_F32, 1, 0, NULL, NULL));
	CHECK(zcoll_stream_wait(stream, 60000));
	CHECK_OK(zcoll_stream_destroy(stream));
	CHECK_EQ(audit_count(NCCL_COLL), 2);
	audit_finish(r);
}

TEST(every_start_gets_a_stop_after_a_failure)
{
	RUN(.before_init = audit_v6, .body = failure);
}

static void messages_by_tcp(struct rank *r)
{
	static const size_t sizes[] = { 0, 40, 64 * KIB, 3 * MIB + 4 };
	struct path_mark mark = path_mark(r->comm);

	CHECK_EQ(seen->contexts->nr_nodes, 2);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const struct record *op;

		CHECK_EQ(audit_message(r, sizes[i], NCCL_NET_SOCKET_V1),
			 sizes[i]);
		op = audit_only(NCCL_PROXY_OP);
		CHECK_EQ(audit_count(NCCL_PROXY_STEP), op->event.op.nr_steps);
		CHECK_EQ(audit_count(NCCL_NET_PLUGIN), op->event.op.nr_steps);
	}
	if (r->rank)
		CHECK_TCP(&mark, 3 * MIB);
	audit_finish(r);
}

/* All that the counters say came by TCP is in the steps of the collective. */
static void collectives_by_tcp(struct rank *r)
{
	static const size_t counts[] = { 2, 100 * KIB, MIB, MIB };
	float *data = calloc(MIB, sizeof(*data));

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		const char *algorithm = i == 2 ? "ring+pipeline" : NULL;
		struct path_mark mark = path_mark(r->comm);
		size_t received = 0;

		audit_forget();
		CHECK_OK(zcoll_allreduce(r->comm, data, data, counts[i],
					 ZCOLL_F32, ZCOLL_SUM,
					 ZCOLL_OPTS(.algorithm = algorithm)));
		for_each_record(op, NCCL_PROXY_OP) {
			CHECK(op->event.parent == audit_only(NCCL_COLL));
			if (op->bytes > 64 * KIB)
				CHECK_EQ(op->nr_children,
					 op->event.op.nr_steps);
			received += op->event.op.is_send ? 0 : op->bytes;
		}
		CHECK_EQ(received, path_delta(&mark).bytes[ZCOLL_PATH_TCP]);
	}
	free(data);
	audit_finish(r);
}

/* Each rank has nine partners on the other node, in both directions. */
static void many_partners(struct rank *r)
{
	int last_channel = 0;

	CHECK_OK(zcoll_alltoall(r->comm, in, out, COUNT / r->size, ZCOLL_F32,
				ZCOLL_OPTS(.algorithm = "direct")));
	for_each_record(op, NCCL_PROXY_OP)
		last_channel = op->event.op.channel;
	CHECK_EQ(last_channel, 1);
	audit_finish(r);
}

TEST(over_tcp)
{
	CLUSTER();
	RUN_ON("000000000111111111", .before_init = audit_v5,
	       .body = many_partners);
	RUN_ON("01", .before_init = audit_v6, .body = messages_by_tcp);
	RUN_ON("01", .before_init = audit_v8, .body = messages_by_tcp);
	RUN_ON("0012", .before_init = audit_v5, .body = collectives_by_tcp);
	RUN_ON("01", .before_init = audit_v7, .body = batches);
	RUN_ON("01", .before_init = audit_v6, .body = failure);
}

TEST_HARNESS_MAIN
