// SPDX-License-Identifier: MIT
/* What plans use of the mailbox, below the API: contexts and sinks. */
#include "p2p/transfer_set.h"

#undef KIB
#undef MIB
#include "../harness/each_path.h"
#include "../harness/message.h"

#define WORD sizeof(uint64_t)
#define BYTES (2 * MIB + 3 * WORD)

enum {
	READING,
	WITHDRAWN
};

/* A parcel whose sink copies to @out, and may then wait for @stall's sender. */
struct tap {
	struct zcoll_transfer_entry parcel;
	char *out;
	size_t next;
	struct rank *stall;
};

static void drain(struct zcoll_transfer *transfer, size_t offset,
		  const void *data, size_t len)
{
	struct tap *tap = container_of(transfer, struct tap, parcel.transfer);

	CHECK_EQ(offset, tap->next);
	CHECK(len && !(len % WORD) && !((uintptr_t)data % WORD));
	tap->next += len;
	if (tap->stall && tap->next == transfer->len) {
		job_post(tap->stall->job, READING);
		CHECK(job_await(tap->stall->job, WITHDRAWN, 1));
	}
	memcpy(tap->out + offset, data, len);
}

static int run_tap(struct rank *r, struct tap *tap, size_t bytes)
{
	const struct zcoll_op_name op_name = { .operation = "test" };
	struct zcoll_transfer_set traffic;

	tap->parcel.transfer = (struct zcoll_transfer){
		.direction = r->rank ? ZCOLL_RECV_EXACT : ZCOLL_SEND,
		.context = ZCOLL_CONTEXT_PLAN,
		.type = ZCOLL_U64,
		.peer = !r->rank,
		.buf = zcoll_flat(r->rank ? NULL : tap->out, bytes),
		.sink = r->rank ? drain : NULL,
	};
	CHECK_OK(zcoll_transfer_set_init(&traffic, r->comm, &op_name,
					 10 * NSEC_PER_SEC));
	zcoll_transfer_set_post(&traffic, &tap->parcel, NULL);
	return zcoll_transfer_set_wait(&traffic, 0);
}

/* Aligned; the sender's holds the message of seed 1. */
static struct buffer words_for(const struct rank *r, size_t bytes)
{
	struct buffer buf = buffer_alloc(mem_for_path(r->job->paths), bytes, 0);

	for (size_t i = 0; !r->rank && i < bytes; i++)
		((uint8_t *)buf.data)[i] = letter_byte(1, i);
	return buf;
}

static void into_sinks(struct rank *r)
{
	static const size_t sizes[] = { 0, WORD, EAGER + WORD, BYTES };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct buffer buf = words_for(r, sizes[i]);
		struct path_mark mark = path_mark(r->comm);
		struct tap tap = { .out = buf.data };

		/* The same tag in the other context comes first. */
		if (!r->rank)
			letter_send(r, 1, 0, WORD, 2);
		CHECK_OK(run_tap(r, &tap, sizes[i]));
		CHECK_EQ(path_delta(&mark).bytes[letter_path(r, sizes[i])],
			 r->rank ? sizes[i] : 0);
		letter_read(&buf, sizes[i], 1);
		if (r->rank)
			letter_recv(r, 0, 0, WORD, 2);
	}
}

TEST_F(path, sinks_get_whole_elements_in_order)
{
	ASSERT_EQ(0, run_ranks(2, variant->name, into_sinks));
}

static void dawdle(struct zcoll_transfer *transfer, size_t offset,
		   const void *data, size_t len)
{
	sleep_ms(3 * test_slowdown());
}

/* The whole takes longer than either rank would wait for the other. */
static void slow_reader(struct rank *r)
{
	const struct zcoll_op_name op_name = { .operation = "test" };
	struct zcoll_transfer_entry parcel = { 0 };
	struct zcoll_transfer_set traffic;
	void *untouched;

	CHECK_OK(zcoll_alloc(&untouched, 320 * MIB));
	parcel.transfer.direction = r->rank ? ZCOLL_RECV : ZCOLL_SEND;
	parcel.transfer.peer = !r->rank;
	parcel.transfer.buf = zcoll_flat(untouched, 320 * MIB);
	parcel.transfer.sink = r->rank ? dawdle : NULL;
	job_barrier(r);
	CHECK_OK(
		zcoll_transfer_set_init(&traffic, r->comm, &op_name,
					600 * NSEC_PER_MSEC * test_slowdown()));
	zcoll_transfer_set_post(&traffic, &parcel, NULL);
	CHECK_OK(zcoll_transfer_set_wait(&traffic, 0));
	CHECK_OK(zcoll_free(untouched));
}

TEST(progress_moves_the_deadline)
{
	ASSERT_EQ(0, run_ranks(2, "map", slow_reader));
}

static void one_too_many(struct rank *r)
{
	struct buffer buf = words_for(r, BYTES);
	struct tap tap = { .out = buf.data };

	CHECK_EQ(run_tap(r, &tap, BYTES - r->rank * WORD), -EPROTO);
	CHECK_MESSAGE("ranks disagree on count");
	CHECK_EQ(tap.next, 0);
	buffer_free(&buf);
}

TEST(longer_is_a_disagreement)
{
	ASSERT_EQ(0, run_ranks(2, NULL, one_too_many));
}

static void *abort_while_read(void *arg)
{
	struct rank *r = arg;

	CHECK(job_await(r->job, READING, 1));
	CHECK_OK(zcoll_abort(r->comm));
	return NULL;
}

/* The sender fails, and reuses its buffer, under the reader's last part. */
static void withdraw_under_reader(struct rank *r)
{
	struct buffer buf = words_for(r, BYTES);
	struct tap tap = { .out = buf.data, .stall = r };
	pthread_t thread;

	if (r->rank) {
		CHECK_EQ(run_tap(r, &tap, BYTES), -ECANCELED);
	} else {
		CHECK_OK(pthread_create(&thread, NULL, abort_while_read, r));
		CHECK_EQ(run_tap(r, &tap, BYTES), -ECANCELED);
		memset(buf.data, 0, BYTES);
		job_post(r->job, WITHDRAWN);
		CHECK_OK(pthread_join(thread, NULL));
	}
	buffer_free(&buf);
}

TEST(withdrawn_data_is_no_success)
{
	ASSERT_EQ(0, run_ranks(2, "map", withdraw_under_reader));
}

TEST_HARNESS_MAIN
