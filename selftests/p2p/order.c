// SPDX-License-Identifier: MIT
/* Which receive gets which message, and orders that must not deadlock. */
#include <pthread.h>

#include "../harness/each_path.h"
#include "../harness/host.h"
#include "../harness/message.h"

#define ANY_SOURCE ZCOLL_ANY_SOURCE
#define ANY_TAG ZCOLL_ANY_TAG

static const size_t mixed[] = { LARGE, 8, 100 * KIB, 0, EAGER, EAGER + 1 };

/* Message i has size mixed[i] and seed i, and all are under way at once. */
static void send_mixed(struct rank *r, int peer, const int *tags)
{
	struct zcoll_message messages[ARRAY_SIZE(mixed)];
	struct buffer bufs[ARRAY_SIZE(mixed)];

	for (size_t i = 0; i < ARRAY_SIZE(mixed); i++) {
		bufs[i] = letter_write(r, mixed[i], i);
		messages[i] =
			letter_message(ZCOLL_SEND, peer, tags[i], &bufs[i]);
	}
	CHECK_OK(zcoll_batch(r->comm, messages, ARRAY_SIZE(mixed), NULL));
	for (size_t i = 0; i < ARRAY_SIZE(mixed); i++)
		buffer_free(&bufs[i]);
}

static void by_tag_and_age(struct rank *r)
{
	static const int tags[] = { 4, 4, 9, INT32_MAX, 9, 0 };

	if (!r->rank) {
		send_mixed(r, 1, tags);
		return;
	}
	letter_recv(r, 0, 0, mixed[5], 5);
	letter_recv(r, ANY_SOURCE, 9, mixed[2], 2);
	/* The small one has long been here, but must not overtake. */
	CHECK_EQ(letter_recv(r, 0, ANY_TAG, mixed[0], 0).tag, 4);
	letter_recv(r, 0, INT32_MAX, mixed[3], 3);
	CHECK_EQ(letter_recv(r, ANY_SOURCE, ANY_TAG, mixed[1], 1).tag, 4);
	letter_recv(r, 0, 9, mixed[4], 4);
}

TEST_F(path, tags_out_of_order)
{
	ASSERT_EQ(0, run_ranks(2, variant->name, by_tag_and_age));
}

static void posted_first(struct rank *r)
{
	static const int tags[ARRAY_SIZE(mixed)] = { 1, 1, 1, 1, 1, 1 };
	struct zcoll_request *requests[ARRAY_SIZE(mixed)] = { NULL };
	struct buffer bufs[ARRAY_SIZE(mixed)];

	for (size_t i = 0; r->rank && i < ARRAY_SIZE(mixed); i++) {
		bufs[i] = letter_blank(r, LARGE);
		requests[i] = letter_start(
			r, letter_message(ZCOLL_RECV, i & 1 ? 0 : ANY_SOURCE,
					  i & 2 ? ANY_TAG : 1, &bufs[i]));
	}
	job_barrier(r);
	if (!r->rank) {
		send_mixed(r, 1, tags);
		return;
	}
	for (size_t i = ARRAY_SIZE(mixed); i--;) {
		letter_finish(requests[i]);
		letter_read(&bufs[i], mixed[i], i);
	}
}

TEST_F(path, oldest_receive_wins)
{
	ASSERT_EQ(0, run_ranks(2, variant->name, posted_first));
}

/* Each blocking receive finds a message at the head of the ring that is not its own. */
static void short_path(struct rank *r)
{
	static const int tags[] = { 1, 2, 1, 3, 3 };
	struct zcoll_request *request;
	struct buffer buf;

	for (size_t i = 0; !r->rank && i < 3; i++)
		letter_send(r, 1, tags[i], 8, i);
	job_barrier(r);
	if (!r->rank) {
		job_barrier(r);
		for (size_t i = 3; i < ARRAY_SIZE(tags); i++)
			letter_send(r, 1, tags[i], 8, i);
		return;
	}
	letter_recv(r, 0, 2, 8, 1);
	letter_recv(r, 0, 1, 8, 0);
	letter_recv(r, 0, ANY_TAG, 8, 2);
	buf = letter_blank(r, 8);
	request = letter_start(r, letter_message(ZCOLL_RECV, 0, 3, &buf));
	job_barrier(r);
	letter_recv(r, 0, 3, 8, 4);
	letter_finish(request);
	letter_read(&buf, 8, 3);
}

TEST(blocking_receives_do_not_overtake)
{
	ASSERT_EQ(0, run_ranks(2, NULL, short_path));
}

static void fan_in(struct rank *r)
{
	size_t got[JOB_MAX_RANKS] = { 0 };

	for (size_t i = 0; r->rank && i < ARRAY_SIZE(mixed); i++)
		letter_send(r, 0, r->rank + 10, mixed[i], r->rank + 100 * i);
	for (size_t n = 0; !r->rank && n < ARRAY_SIZE(mixed) * (r->size - 1);
	     n++) {
		struct buffer buf = letter_blank(r, LARGE);
		struct zcoll_envelope from;
		size_t i;

		CHECK_OK(zcoll_recv(r->comm, buf.data, LARGE, ZCOLL_U8,
				    ANY_SOURCE, ANY_TAG, &from, NULL));
		CHECK_EQ(from.tag, from.rank + 10);
		i = got[from.rank]++;
		CHECK_EQ(from.count, mixed[i]);
		letter_read(&buf, mixed[i], from.rank + 100 * i);
	}
}

TEST_F(path, any_source)
{
	ASSERT_EQ(0, run_ranks(5, variant->name, fan_in));
}

static void take_turns(struct rank *r)
{
	int got[3] = { 0 };

	for (int i = 0; r->rank && i < 100; i++)
		letter_send(r, 0, 0, 8, 0);
	job_barrier(r);
	for (int i = 0; !r->rank && i < 100; i++)
		got[letter_recv(r, ANY_SOURCE, 0, 8, 0).rank]++;
	CHECK_EQ(got[1], got[2]);
}

TEST(any_source_starves_nobody)
{
	ASSERT_EQ(0, run_ranks(3, NULL, take_turns));
}

/* Everyone sends to everyone, itself too, with all its sends first or last. */
static void exchange_all(struct rank *r, size_t bytes, bool sends_first)
{
	struct zcoll_message messages[2 * JOB_MAX_RANKS];
	struct buffer in[JOB_MAX_RANKS], out[JOB_MAX_RANKS];
	struct path_mark mark = path_mark(r->comm);
	int size = r->size;

	for (int peer = 0; peer < size; peer++) {
		in[peer] = letter_write(r, bytes, r->rank * size + peer);
		out[peer] = letter_blank(r, bytes);
		messages[peer + (sends_first ? 0 : size)] =
			letter_message(ZCOLL_SEND, peer, 0, &in[peer]);
		messages[peer + (sends_first ? size : 0)] =
			letter_message(ZCOLL_RECV_EXACT, peer, 0, &out[peer]);
	}
	CHECK_OK(zcoll_batch(r->comm, messages, (size_t)2 * size, NULL));
	for (int peer = 0; peer < size; peer++) {
		letter_read(&out[peer], bytes, peer * size + r->rank);
		buffer_free(&in[peer]);
	}
	CHECK_EQ(path_delta(&mark).bytes[letter_path(r, bytes)],
		 bytes * (size - 1));
}

static void exchanges(struct rank *r)
{
	for (size_t i = 0; i < ARRAY_SIZE(mixed); i++) {
		exchange_all(r, mixed[i], true);
		exchange_all(r, mixed[i], false);
	}
}

TEST_F(path, batches_cannot_deadlock)
{
	ASSERT_EQ(0, run_ranks(4, variant->name, exchanges));
}

static void alone(struct rank *r)
{
	struct buffer in = letter_write(r, LARGE, 2);
	struct zcoll_request *request;

	exchanges(r);
	letter_send(r, 0, 1, EAGER, 1);
	request = letter_start(r, letter_message(ZCOLL_SEND, 0, 2, &in));
	letter_recv(r, ANY_SOURCE, 2, LARGE, 2);
	letter_recv(r, 0, ANY_TAG, EAGER, 1);
	letter_finish(request);
	buffer_free(&in);
}

/* The receive is pending while the library asks whether its partner lives. */
static void slow_self(struct rank *r)
{
	struct buffer out = letter_blank(r, LARGE);
	struct zcoll_request *request =
		letter_start(r, letter_message(ZCOLL_RECV, r->rank, 0, &out));

	CHECK_EQ(zcoll_wait(request, 150), -EINPROGRESS);
	letter_send(r, r->rank, 0, LARGE, 1);
	letter_finish(request);
	letter_read(&out, LARGE, 1);
}

TEST(to_self)
{
	ASSERT_EQ(0, run_ranks(2, NULL, slow_self));
	ASSERT_EQ(0, run_ranks(1, "shm", alone));
}

/* Rank 1 makes no call while its messages travel, but for a collective. */
static void in_the_background(struct rank *r)
{
	struct buffer in = letter_write(r, LARGE, 1);
	struct buffer out = letter_blank(r, LARGE);
	struct zcoll_request *send = NULL, *recv = NULL;

	if (r->rank) {
		send = letter_start(r, letter_message(ZCOLL_SEND, 0, 1, &in));
		recv = letter_start(r, letter_message(ZCOLL_RECV, 0, 2, &out));
	}
	allreduce_on_path(r, 0);
	if (!r->rank) {
		letter_send(r, 1, 2, LARGE, 2);
		letter_recv(r, 1, 1, LARGE, 1);
	}
	job_barrier(r);
	if (r->rank) {
		letter_finish(send);
		letter_finish(recv);
	}
	letter_read(&out, r->rank ? LARGE : 0, 2);
	buffer_free(&in);
}

TEST_F(path, non_blocking_with_blocking)
{
	ASSERT_EQ(0, run_ranks(2, variant->name, in_the_background));
}

struct talker {
	struct rank *r;
	int tag;
	pthread_t thread;
};

static void *talk(void *arg)
{
	const struct talker *talker = arg;
	const struct rank *r = talker->r;

	for (int i = 0; i < 200; i++) {
		uint64_t seed = talker->tag * 1000 + i;
		size_t bytes = mix64(seed) % (i % 8 ? 100 : 300 * KIB);

		if ((i + talker->tag + r->rank) % 2)
			letter_send(r, !r->rank, talker->tag, bytes, seed);
		else
			letter_recv(r, !r->rank, talker->tag, bytes, seed);
	}
	return NULL;
}

static void many_threads(struct rank *r)
{
	struct talker talkers[4];

	for (int i = 0; i < 4; i++) {
		talkers[i] = (struct talker){ r, i };
		CHECK_OK(pthread_create(&talkers[i].thread, NULL, talk,
					&talkers[i]));
	}
	for (int i = 0; i < 4; i++)
		CHECK_OK(pthread_join(talkers[i].thread, NULL));
}

TEST_F(path, threads_share_a_communicator)
{
	ASSERT_EQ(0, run_ranks(2, variant->name, many_threads));
}

/* A sleeper that nobody woke would take 100 ms a time. */
static void dozing(struct rank *r)
{
	static const size_t sizes[] = { 8, LARGE };
	int64_t start = now_ms();

	for (int i = 0; i < 40; i++) {
		if (r->rank == i % 2)
			sleep_ms(4);
		if (r->rank)
			letter_recv(r, 0, 0, sizes[i / 2 % 2], i);
		else
			letter_send(r, 1, 0, sizes[i / 2 % 2], i);
		job_barrier(r);
	}
	CHECK_WITHIN(start, 950);
}

TEST_F(path, sleepers_are_woken)
{
	ASSERT_EQ(0, run_ranks(2, variant->name, dozing));
}

/* A sanitizer's own time and memory would swamp what is measured. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CHECK_COST(cost, most) ((void)(cost))
#else
#define CHECK_COST(cost, most) CHECK_LE(cost, most)
#endif

#define FLOOD 60000

static int64_t cpu_ms(void)
{
	return clock() / (CLOCKS_PER_SEC / 1000);
}

/* FLOOD messages in one batch, each with its own tag or all with one. */
static void flood(struct rank *r, bool distinct, bool reversed)
{
	struct zcoll_message *messages = calloc(FLOOD, sizeof(*messages));
	int32_t *values = calloc(FLOOD, sizeof(*values));
	int64_t start = cpu_ms();

	CHECK(messages && values);
	for (int i = 0; i < FLOOD; i++) {
		values[i] = r->rank ? -1 : i;
		messages[r->rank && reversed ? FLOOD - 1 - i : i] =
			(struct zcoll_message){
				.direction = r->rank ? ZCOLL_RECV : ZCOLL_SEND,
				.peer = !r->rank,
				.tag = distinct ? i : 0,
				.type = ZCOLL_I32,
				.ptr = &values[i],
				.count = 1,
			};
	}
	/* Waiting for the last makes all the others arrive unexpected. */
	if (r->rank && reversed)
		CHECK_OK(zcoll_batch(r->comm, messages, 1, NULL));
	CHECK_OK(zcoll_batch(r->comm, messages + (r->rank && reversed),
			     FLOOD - (r->rank && reversed), NULL));
	for (int i = 0; i < FLOOD; i++)
		CHECK_EQ(values[i], i);
	CHECK_COST(cpu_ms() - start, (int64_t)1000 * test_slowdown());
	free(values);
	free(messages);
}

static void floods(struct rank *r)
{
	flood(r, false, false);
	flood(r, true, false);
	flood(r, true, true);
}

TEST(floods_take_linear_time)
{
	ASSERT_EQ(0, run_ranks(2, NULL, floods));
}

#define BACKLOG 16384

/* 32 MiB of small messages stand before the one that the receiver wants. */
static void backlog(struct rank *r)
{
	int64_t before = proc_bytes("/proc/self/status", "RssAnon:");
	struct zcoll_message *messages;
	struct buffer buf;

	if (r->rank) {
		letter_recv(r, 0, 1, EAGER, 1);
		CHECK_COST(proc_bytes("/proc/self/status", "RssAnon:") - before,
			   8 * MIB);
		for (int i = 1; i < BACKLOG; i++)
			letter_recv(r, 0, 0, EAGER, 1);
		/* The window has opened again. */
		job_barrier(r);
		job_barrier(r);
		letter_recv(r, 0, 0, EAGER, 2);
		return;
	}
	buf = letter_write(r, EAGER, 1);
	messages = calloc(BACKLOG, sizeof(*messages));
	CHECK(messages);
	for (int i = 0; i < BACKLOG; i++)
		messages[i] =
			letter_message(ZCOLL_SEND, 1, i == BACKLOG - 1, &buf);
	CHECK_OK(zcoll_batch(r->comm, messages, BACKLOG, NULL));
	job_barrier(r);
	letter_send(r, 1, 0, EAGER, 2);
	job_barrier(r);
	free(messages);
	buffer_free(&buf);
}

TEST(unexpected_data_is_bounded)
{
	ASSERT_EQ(0, run_ranks(2, NULL, backlog));
}

/* Each word of a long message spells the stamp that a frame there has next lap. */
static void forged_stamps(struct rank *r)
{
	const size_t ring = MIB, start = 64;
	uint64_t words[EAGER / sizeof(uint64_t)];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = ring + start + i * sizeof(*words) + 1;
	CHECK_OK(r->rank ? zcoll_recv(r->comm, words, ARRAY_SIZE(words),
				      ZCOLL_U64, 0, 0, NULL, NULL) :
			   zcoll_send(r->comm, words, ARRAY_SIZE(words),
				      ZCOLL_U64, 1, 0, NULL));
	/* In step, so that the reader always looks at a frame yet to come. */
	for (size_t i = 0; i < ring / 64; i++) {
		if (r->rank) {
			letter_send(r, 0, 0, 1, i);
			letter_recv(r, 0, 0, 1, i);
		} else {
			letter_recv(r, 1, 0, 1, i);
			if (i > ring / 64 - 40)
				sleep_ms(1);
			letter_send(r, 1, 0, 1, i);
		}
	}
}

TEST(old_payload_is_not_a_frame)
{
	ASSERT_EQ(0, run_ranks(2, NULL, forged_stamps));
}

TEST_HARNESS_MAIN
