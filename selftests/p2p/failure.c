// SPDX-License-Identifier: MIT
/* Wrong messages, and partners that die, leave, are late or cannot read. */
#include <signal.h>

#include "../harness/each_path.h"
#include "../harness/host.h"
#include "../harness/message.h"

enum {
	STARTED,
	GONE
};

struct misfit {
	size_t sent;
	size_t room;
	enum zcoll_direction direction;
	enum zcoll_type type;
	int error;
	bool early;
};

static void check_complaint(const struct misfit *misfit)
{
	CHECK_MESSAGE("rank 0");
	CHECK_MESSAGE("rank 1");
	CHECK_MESSAGE("tag 77");
	if (misfit->type == ZCOLL_U8) {
		CHECK_MESSAGE(" %zu bytes", misfit->sent);
		CHECK_MESSAGE(" %zu bytes", misfit->room);
	} else {
		CHECK_MESSAGE("u8");
		CHECK_MESSAGE("%s", zcoll_type_name(misfit->type));
	}
}

/* If @early, another message makes this one arrive before its receive. */
static void send_misfit(struct rank *r)
{
	const struct misfit *misfit = r->arg;
	struct buffer buf = r->rank ? letter_blank(r, misfit->room) :
				      letter_write(r, misfit->sent, 0);
	struct zcoll_message messages[] = {
		letter_message(r->rank ? misfit->direction : ZCOLL_SEND,
			       !r->rank, 77, &buf),
		{ .direction = ZCOLL_SEND, .peer = 1, .type = ZCOLL_U8 },
	};
	int err;

	if (r->rank) {
		if (misfit->early)
			letter_recv(r, 0, 0, 0, 0);
		messages[0].type = misfit->type;
		err = zcoll_batch(r->comm, messages, 1, NULL);
		CHECK(buffer_untouched(&buf));
	} else {
		err = zcoll_batch(r->comm, messages, 1 + misfit->early, NULL);
		if (!err && misfit->sent <= EAGER)
			err = zcoll_barrier(r->comm, NULL);
	}
	CHECK_EQ(err, misfit->error);
	check_complaint(misfit);
	CHECK_EQ(zcoll_send(r->comm, NULL, 0, ZCOLL_U8, 0, 0, NULL), err);
	buffer_free(&buf);
}

TEST_F(path, misfits)
{
	static const struct misfit misfits[] = {
		{ 101, 100, ZCOLL_RECV, ZCOLL_U8, -EMSGSIZE },
		{ 1, 0, ZCOLL_RECV_EXACT, ZCOLL_U8, -EMSGSIZE, true },
		{ LARGE, LARGE - 1, ZCOLL_RECV, ZCOLL_U8, -EMSGSIZE },
		{ LARGE, 5, ZCOLL_RECV, ZCOLL_U8, -EMSGSIZE, true },
		{ 99, 100, ZCOLL_RECV_EXACT, ZCOLL_U8, -EPROTO },
		{ LARGE, LARGE + 1, ZCOLL_RECV_EXACT, ZCOLL_U8, -EPROTO, true },
		{ 100, 100, ZCOLL_RECV, ZCOLL_I8, -EPROTO, true },
		{ LARGE, LARGE, ZCOLL_RECV, ZCOLL_F8_E5M2, -EPROTO },
	};

	for (size_t i = 0; i < ARRAY_SIZE(misfits); i++) {
		struct job job = { .size = 2,
				   .paths = variant->name,
				   .body = send_misfit,
				   .arg = &misfits[i] };

		ASSERT_EQ(0, job_run(&job));
		job_release(&job);
	}
}

enum fate {
	DIES,
	LEAVES,
	IS_LATE
};

/* Rank 0 has a message with @peer, while rank 1 meets its @fate. */
struct mishap {
	enum fate fate;
	enum zcoll_direction direction;
	int peer;
};

static void suffer(struct rank *r, enum fate fate)
{
	sleep_ms(10);
	if (fate == DIES)
		raise(SIGKILL);
	if (fate == LEAVES) {
		CHECK_OK(zcoll_destroy(r->comm));
		r->comm = NULL;
	}
	CHECK(job_await(r->job, GONE, 1));
}

static void lose_partner(struct rank *r)
{
	const struct mishap *mishap = r->arg;
	bool late = mishap->fate == IS_LATE;
	struct zcoll_message message;
	struct buffer buf;
	int64_t start;

	job_barrier(r);
	if (r->rank) {
		suffer(r, mishap->fate);
		return;
	}
	buf = letter_blank(r, LARGE);
	message = letter_message(mishap->direction, mishap->peer, 0, &buf);
	start = now_ms();
	CHECK_EQ(zcoll_batch(r->comm, &message, 1,
			     ZCOLL_OPTS(.timeout_ms = late ? 150 : 10000)),
		 late ? -ETIMEDOUT : -ECONNRESET);
	CHECK_MESSAGE("%s", late && mishap->peer < 0 ? "any rank" : "rank 1");
	CHECK_GE(now_ms() - start, late ? 150 : 0);
	CHECK_WITHIN(start, 1000);
	CHECK(buffer_untouched(&buf));
	buffer_free(&buf);
	job_post(r->job, GONE);
}

TEST(partner_is_named)
{
	for (enum fate fate = DIES; fate <= IS_LATE; fate++) {
		const struct mishap mishaps[] = {
			{ fate, ZCOLL_SEND, 1 },
			{ fate, ZCOLL_RECV, 1 },
			{ fate, ZCOLL_RECV, ZCOLL_ANY_SOURCE },
		};

		for (size_t i = 0; i < ARRAY_SIZE(mishaps); i++) {
			struct job job = {
				.size = 2,
				.body = lose_partner,
				.arg = &mishaps[i],
				.killed = fate == DIES ? RANK_BIT(1) : 0,
			};

			ASSERT_EQ(0, job_run(&job));
			job_release(&job);
		}
	}
}

/* Returns when the process of rank 1, which shares its pid, has gone. */
static void await_exit(struct rank *r)
{
	char file[64], text[256] = "";

	CHECK(job_await(r->job, STARTED, 1));
	snprintf(file, sizeof(file), "/proc/%d/stat", *(pid_t *)r->shared);
	for (FILE *stat; !strstr(text, ") Z") && (stat = fopen(file, "r"));
	     sleep_ms(1)) {
		if (!fgets(text, sizeof(text), stat))
			*text = 0;
		fclose(stat);
	}
}

static void announce_exit(struct rank *r)
{
	*(pid_t *)r->shared = getpid();
	job_post(r->job, STARTED);
}

static void last_words(struct rank *r)
{
	if (r->rank) {
		for (int tag = 0; tag < 50; tag++)
			letter_send(r, 0, tag, EAGER - tag, tag);
		announce_exit(r);
		if (r->job->killed)
			raise(SIGKILL);
		return;
	}
	await_exit(r);
	for (int tag = 50; tag--;)
		letter_recv(r, tag % 2 ? 1 : ZCOLL_ANY_SOURCE, tag, EAGER - tag,
			    tag);
	CHECK_EQ(zcoll_recv(r->comm, NULL, 0, ZCOLL_U8, 1, 0, NULL, NULL),
		 -ECONNRESET);
}

TEST(send_then_exit)
{
	struct job job = { .size = 2, .body = last_words };

	ASSERT_EQ(0, job_run(&job));
	job.killed = RANK_BIT(1);
	ASSERT_EQ(0, job_run(&job));
}

static void send_and_move_on(struct rank *r)
{
	struct zcoll_comm *world = r->comm;

	CHECK_OK(zcoll_dup(world, &r->comm, NULL));
	if (r->rank) {
		struct buffer litter;

		letter_send(r, 0, 0, EAGER, 1);
		CHECK_OK(zcoll_destroy(r->comm));
		/* This would land on the ring, had that been freed. */
		litter = letter_blank(r, 200 * KIB);
		job_barrier(r);
		job_barrier(r);
		buffer_free(&litter);
	} else {
		job_barrier(r);
		letter_recv(r, 1, 0, EAGER, 1);
		CHECK_OK(zcoll_destroy(r->comm));
		job_barrier(r);
	}
	r->comm = world;
}

TEST(send_then_destroy)
{
	ASSERT_EQ(0, run_ranks(2, "map", send_and_move_on));
}

static void bystander_goes(struct rank *r)
{
	if (r->rank == 1) {
		announce_exit(r);
		if (r->job->killed)
			raise(SIGKILL);
		return;
	}
	await_exit(r);
	if (r->rank) {
		/* Long enough for rank 0 to ask after its partners. */
		sleep_ms(150);
		letter_send(r, 0, 0, LARGE, 1);
	} else {
		letter_recv(r, r->job->killed ? 2 : ZCOLL_ANY_SOURCE, 0, LARGE,
			    1);
	}
}

TEST(bystanders_may_go)
{
	struct job job = { .size = 3, .body = bystander_goes };

	ASSERT_EQ(0, job_run(&job));
	job.killed = RANK_BIT(1);
	ASSERT_EQ(0, job_run(&job));
}

/* The offer is in the ring, but its buffer is no longer the message. */
static void offer_then_go(struct rank *r)
{
	struct buffer buf = letter_blank(r, LARGE);
	struct zcoll_message message = letter_message(
		r->rank ? ZCOLL_SEND : ZCOLL_RECV, !r->rank, 0, &buf);

	if (r->rank && r->job->killed) {
		letter_start(r, message);
		letter_send(r, 0, 1, 1, 0);
		announce_exit(r);
		raise(SIGKILL);
	} else if (r->rank) {
		CHECK_EQ(zcoll_batch(r->comm, &message, 1,
				     ZCOLL_OPTS(.timeout_ms = 20)),
			 -ETIMEDOUT);
		memset(buf.data, 0, LARGE);
		announce_exit(r);
	} else {
		await_exit(r);
		CHECK_EQ(zcoll_batch(r->comm, &message, 1, NULL),
			 r->job->killed ? -ECONNRESET : -ETIMEDOUT);
		CHECK_MESSAGE("rank 1");
		CHECK(buffer_untouched(&buf));
	}
	buffer_free(&buf);
}

TEST_F(path, sender_gives_up)
{
	struct job job = { .size = 2,
			   .paths = variant->name,
			   .body = offer_then_go };

	ASSERT_EQ(0, job_run(&job));
	/* What a dead rank leaves in its arena is still its message. */
	if (path_by_name(variant->name) == ZCOLL_PATH_MAP)
		return;
	job.killed = RANK_BIT(1);
	ASSERT_EQ(0, job_run(&job));
}

static void denied_later(struct rank *r)
{
	for (int i = 0; i < 3; i++) {
		struct path_mark mark = path_mark(r->comm);

		if (r->rank && i == 1)
			deny_cma(EPERM);
		if (r->rank) {
			letter_recv(r, 0, 0, 3 * LARGE, i);
			CHECK_PATH(&mark, i ? ZCOLL_PATH_SHM : ZCOLL_PATH_CMA);
			letter_send(r, 0, 0, LARGE, i);
		} else {
			letter_send(r, 1, 0, 3 * LARGE, i);
			letter_recv(r, 1, 0, LARGE, i);
			CHECK_PATH(&mark, ZCOLL_PATH_CMA);
		}
	}
}

TEST(cma_denied_in_mid_job)
{
	struct job job = { .size = 2, .paths = "cma", .body = denied_later };

	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(0, job_notices(&job, 0));
	EXPECT_EQ(1, job_notices(&job, 1));
}

/* The first piece goes by map. Only then does the reader need cma. */
static void denied_midway(struct rank *r)
{
	struct buffer mapped = buffer_alloc(MEM_ZCOLL, 2 * MIB, 0);
	struct buffer whole = letter_write(r, 2 * MIB + LARGE, 1);
	const struct zcoll_span spans[] = {
		{ mapped.data, 2 * MIB },
		{ (char *)whole.data + 2 * MIB, LARGE },
	};
	const struct zcoll_message message = { .direction = ZCOLL_SEND,
					       .peer = 1,
					       .type = ZCOLL_U8,
					       .spans = spans,
					       .nr_spans = ARRAY_SIZE(spans) };
	struct path_mark mark = path_mark(r->comm);

	memcpy(mapped.data, whole.data, 2 * MIB);
	if (r->rank) {
		deny_cma(EPERM);
		letter_recv(r, 0, 0, 2 * MIB + LARGE, 1);
		CHECK_EQ(path_delta(&mark).bytes[ZCOLL_PATH_MAP], 2 * MIB);
		CHECK_EQ(path_delta(&mark).bytes[ZCOLL_PATH_SHM], LARGE);
	} else {
		CHECK_OK(zcoll_batch(r->comm, &message, 1, NULL));
	}
	buffer_free(&whole);
	buffer_free(&mapped);
}

TEST(cma_denied_in_mid_message)
{
	struct job job = { .size = 2,
			   .paths = "cma,map",
			   .body = denied_midway };

	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(1, job_notices(&job, -1));
}

static void refused(struct rank *r, const char *why,
		    struct zcoll_message message)
{
	/* Nothing of a batch goes if any of it is wrong. */
	const struct zcoll_message messages[] = {
		{ .direction = ZCOLL_SEND, .peer = !r->rank },
		message,
	};

	CHECK_EQ(zcoll_batch(r->comm, messages, 2, NULL), -EINVAL);
	CHECK_MESSAGE("%s", why);
	CHECK_MESSAGE("message 1");
}

#define REFUSED(why, ...) refused(r, why, (struct zcoll_message){ __VA_ARGS__ })

static void wrong_calls(struct rank *r)
{
	int32_t word[2];
	const struct zcoll_span null = { NULL, 1 };

	REFUSED("peer 2", .peer = 2);
	REFUSED("peer -1", .peer = ZCOLL_ANY_SOURCE);
	REFUSED("peer -2", .direction = ZCOLL_RECV, .peer = -2);
	REFUSED("tag -1", .tag = ZCOLL_ANY_TAG);
	REFUSED("tag -2", .direction = ZCOLL_RECV, .tag = -2);
	REFUSED("direction", .direction = 3);
	REFUSED("type", .type = 99);
	REFUSED("NULL", .count = 1);
	REFUSED("aligned", .type = ZCOLL_I32, .ptr = (char *)word + 1,
		.count = 1);
	REFUSED("count", .ptr = word, .count = SIZE_MAX);
	REFUSED("spans", .nr_spans = 1);
	REFUSED("NULL", .spans = &null, .nr_spans = 1);
	CHECK_EQ(zcoll_batch(r->comm, NULL, 1, NULL), -EINVAL);
	CHECK_EQ(zcoll_send(NULL, word, 1, ZCOLL_I32, 0, 0, NULL), -EINVAL);

	letter_send(r, !r->rank, 5, 10, r->rank);
	letter_recv(r, !r->rank, ZCOLL_ANY_TAG, 10, !r->rank);
}

TEST(bad_arguments)
{
	ASSERT_EQ(0, run_ranks(2, NULL, wrong_calls));
}

TEST_HARNESS_MAIN
