// SPDX-License-Identifier: MIT
/* How a long message travels: what is tried, what wins, and what fixes the path. */
#include <sys/mman.h>
#include <unistd.h>

#include "../harness/host.h"
#include "../harness/message.h"
#include "../harness/selftest.h"
#undef KIB
#undef MIB
#undef ARRAY_SIZE
#include "p2p/choice.h"

/* So long that a sender which has fallen asleep makes no difference. */
#define BYTES (4 * MIB + 5)
#define MESSAGES 12

/* Passes @nr messages whose ways take @ns. Returns the time that they take in all. */
static uint64_t simulate(struct zcoll_ways *ways, const uint64_t *ns, int nr)
{
	uint64_t total = 0;

	while (nr--) {
		uint64_t time = ns[zcoll_ways_next(ways)];

		zcoll_ways_learn(ways, MIB, time);
		total += time == UINT64_MAX ? 0 : time;
	}
	return total;
}

TEST(the_fastest_way_wins_and_trials_are_cheap)
{
	for (int best = 0; best < ZCOLL_NR_WAYS; best++) {
		uint64_t ns[] = { 500000, 150000, 200000 };
		struct zcoll_ways ways = { 0 };

		ns[best] = 100000;
		simulate(&ways, ns, MESSAGES);
		ASSERT_EQ(best, zcoll_ways_next(&ways));
		ASSERT_LE(simulate(&ways, ns, 100000) / 100000, 101000);
	}
}

TEST(a_change_in_the_machine_is_followed)
{
	const uint64_t near[] = { UINT64_MAX, 50000, 100000 };
	const uint64_t far[] = { UINT64_MAX, 200000, 100000 };
	struct zcoll_ways ways = { 0 };

	simulate(&ways, near, MESSAGES);
	ASSERT_EQ(ZCOLL_WAY_STREAMED, zcoll_ways_next(&ways));
	simulate(&ways, far, 100);
	ASSERT_EQ(ZCOLL_WAY_UNCACHED, zcoll_ways_next(&ways));
}

/*
 * @tuning is the body of a tuning file. @background is a RANK_BIT() or 0. With @late,
 * every other message is unexpected, so the data that is sent ahead of it is dropped.
 */
struct setup {
	const char *tuning, *autotune, *paths;
	enum mem_kind kind;
	uint64_t background;
	bool late, direct, streamed;
};

static void configure(struct rank *r)
{
	const struct setup *setup = r->arg;
	int fd = memfd_create("tuning", 0);
	char path[32];

	CHECK(dprintf(fd, "zcoll-tuning 1\n%s", setup->tuning ?: "") > 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	CHECK_OK(setenv("ZCOLL_TUNING", path, 1));
	CHECK_OK(setenv("ZCOLL_AUTOTUNE", setup->autotune ?: "on", 1));
}

/* Polls the ring for a while, with a receive that nothing matches. */
static void expect_another(struct rank *r)
{
	struct buffer none = letter_blank(r, 0);
	struct zcoll_request *request =
		letter_start(r, letter_message(ZCOLL_RECV, 0, 1, &none));

	job_barrier(r);
	CHECK_EQ(zcoll_wait(request, 10), -EINPROGRESS);
	CHECK_OK(zcoll_request_cancel(request));
	CHECK_EQ(zcoll_wait(request, ZCOLL_FOREVER), -ECANCELED);
	CHECK_OK(zcoll_request_free(request));
	buffer_free(&none);
}

static void pass(struct rank *r, uint64_t seed)
{
	const struct setup *setup = r->arg;
	struct buffer buf = buffer_alloc(setup->kind, BYTES, seed);
	struct zcoll_message message = letter_message(
		r->rank ? ZCOLL_RECV : ZCOLL_SEND, !r->rank, 0, &buf);

	for (size_t i = 0; !r->rank && i < BYTES; i++)
		((uint8_t *)buf.data)[i] = letter_byte(seed, i);
	if (setup->late && seed % 2)
		(r->rank ? expect_another : job_barrier)(r);
	if (setup->background & RANK_BIT(r->rank))
		letter_finish(letter_start(r, message));
	else
		CHECK_OK(zcoll_batch(r->comm, &message, 1, NULL));
	letter_read(&buf, BYTES, seed);
}

static void check_paths(struct rank *r)
{
	const struct setup *setup = r->arg;
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_stats stats;
	uint64_t direct;

	for (int i = 0; i < MESSAGES; i++)
		pass(r, i);
	if (!r->rank)
		return;
	stats = path_delta(&mark);
	direct = stats.bytes[setup->kind == MEM_ZCOLL ? ZCOLL_PATH_MAP :
							ZCOLL_PATH_CMA];
	CHECK_EQ(direct > 0, setup->direct);
	CHECK_EQ(stats.bytes[ZCOLL_PATH_SHM] > 0, setup->streamed);
	CHECK_EQ(direct + stats.bytes[ZCOLL_PATH_SHM], MESSAGES * BYTES);
}

static int run(struct setup setup)
{
	struct job job = { .size = 2,
			   .paths = setup.paths,
			   .before_init = configure,
			   .body = check_paths,
			   .arg = &setup };
	int err = job_run(&job);

	job_release(&job);
	return err;
}

#define RUN(...) ASSERT_EQ(0, run((struct setup){ __VA_ARGS__ }))

TEST(both_paths_are_tried)
{
	if (!access("/dev/zcoll", F_OK))
		SKIP(return, "the module would be preferred");
	RUN(.kind = MEM_MALLOC, .direct = true, .streamed = true);
	RUN(.kind = MEM_ZCOLL, .direct = true, .streamed = true);
}

TEST(settings_fix_the_path)
{
	if (!access("/dev/zcoll", F_OK))
		SKIP(return, "the module would be preferred");
	RUN(.tuning = "cma_send_min = 1M", .direct = true);
	RUN(.tuning = "cma_send_min = 8M", .streamed = true);
	RUN(.tuning = "map_min = 1M", .kind = MEM_ZCOLL, .direct = true);
	RUN(.autotune = "0", .kind = MEM_ZCOLL, .direct = true);
	RUN(.paths = "cma", .direct = true);
}

TEST(data_sent_ahead_of_an_unexpected_message_is_sent_again)
{
	RUN(.paths = "shm", .late = true, .streamed = true);
}

TEST(a_rank_with_other_work_is_not_asked_to_stream)
{
	RUN(.background = RANK_BIT(0), .kind = MEM_ZCOLL, .direct = true);
	RUN(.background = RANK_BIT(1), .kind = MEM_ZCOLL, .direct = true);
}

TEST_HARNESS_MAIN
