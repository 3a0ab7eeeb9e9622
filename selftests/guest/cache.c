// SPDX-License-Identifier: MIT
/* The registration cache: what it pins, what it evicts and what it lets go. */
#include <sys/mman.h>

#include "../lib/selftest.h"
#include "guest.h"
#include "sums.h"

#define BYTES (64 * KIB)
#define MAX_REGIONS 1024L

/* Rank 0 alone pins @data, so the module's counters are its own. */
static void send_by(struct rank *r, struct zcoll_comm *comm, void *data,
		    size_t bytes, enum zcoll_path path)
{
	static unsigned int round;
	struct path_mark mark = path_mark(comm);

	round++;
	if (r->rank == 0)
		words_fill(data, bytes, 0, round);
	CHECK_OK(zcoll_broadcast(comm, data, data, bytes, ZCOLL_U8, 0, NULL));
	if (r->rank == 0)
		return;
	CHECK_WORDS(data, bytes, 0, 1, round);
	CHECK_PATH(&mark, path);
}

static void send_pinned(struct rank *r, void *data, size_t bytes)
{
	send_by(r, r->comm, data, bytes, ZCOLL_PATH_PIN);
}

/* Sends @data, and tells whether it was in the cache. */
static bool was_cached(struct rank *r, void *data, size_t bytes)
{
	long ioctls;

	job_barrier(r);
	ioctls = module_stat("ioctls");
	job_barrier(r);
	send_pinned(r, data, bytes);
	ioctls = module_stat("ioctls") - ioctls;
	job_barrier(r);
	return !ioctls;
}

static long settled(struct rank *r, const char *name)
{
	long value;

	job_barrier(r);
	value = module_stat(name);
	job_barrier(r);
	return value;
}

static void hold(struct rank *r, void *data, size_t bytes)
{
	if (r->rank == 0)
		CHECK_OK(zcoll_register(r->comm, data, bytes));
}

static void release(struct rank *r, void *data)
{
	if (r->rank == 0)
		CHECK_OK(zcoll_deregister(r->comm, data));
}

static int run_pair(void (*body)(struct rank *r),
		    void (*before_init)(struct rank *r), int notices)
{
	struct job job = { .size = 2,
			   .paths = "pin",
			   .before_init = before_init,
			   .body = body };

	if (job_run(&job))
		return -1;
	CHECK_EQ(job_notices(&job, -1), notices);
	check_module_idle();
	return 0;
}

static void register_twice(struct rank *r)
{
	void *data = map_pages(BYTES);

	hold(r, data, BYTES);
	CHECK_EQ(settled(r, "pinned_bytes"), BYTES);
	hold(r, data, BYTES);
	send_pinned(r, data + PAGE + 8, BYTES / 2);
	send_pinned(r, data, BYTES);
	CHECK_EQ(settled(r, "regions"), 1);
	release(r, data);
	CHECK_EQ(settled(r, "pinned_bytes"), BYTES);
	release(r, data);
	CHECK_EQ(settled(r, "pinned_bytes"), 0);
	CHECK_EQ(zcoll_deregister(r->comm, data), -EINVAL);
	send_pinned(r, data, BYTES);
}

TEST(registration_pins_at_once_and_the_last_deregistration_unpins)
{
	ASSERT_EQ(0, run_pair(register_twice, NULL, 0));
}

static void replace_registered_pages(struct rank *r)
{
	void *data = map_pages(BYTES);

	hold(r, data, BYTES);
	send_pinned(r, data, BYTES);
	CHECK_OK(madvise(data, BYTES, MADV_DONTNEED));
	/* The use of a part pins all of it again. */
	send_pinned(r, data, BYTES / 2);
	CHECK_EQ(settled(r, "pinned_bytes"), BYTES);
	send_pinned(r, data, BYTES);
	CHECK_EQ(settled(r, "regions"), 1);
	release(r, data);
	CHECK_EQ(settled(r, "pinned_bytes"), 0);
}

TEST(registration_survives_page_replacement)
{
	ASSERT_EQ(0, run_pair(replace_registered_pages, NULL, 0));
}

static void allow_four_buffers(struct rank *r)
{
	limit_memlock(4 * BYTES);
	become_user(SOME_USER);
}

static void outgrow_the_limit(struct rank *r)
{
	void *held = map_pages(BYTES), *busy = map_pages(BYTES);
	void *pool = map_pages(8 * BYTES);

	hold(r, held, BYTES);
	send_pinned(r, held, BYTES);
	send_pinned(r, busy, BYTES);
	for (int i = 0; i < 8; i++) {
		send_pinned(r, pool + i * BYTES, BYTES);
		CHECK_EQ(settled(r, "pinned_bytes"), (i ? 4 : 3) * BYTES);
		CHECK(was_cached(r, busy, BYTES));
	}
	CHECK(was_cached(r, held, BYTES));
	CHECK(was_cached(r, pool + 7 * BYTES, BYTES));
	CHECK(!was_cached(r, pool, BYTES));
}

TEST(memlock_limit_evicts_the_least_recent_but_not_the_registered)
{
	ASSERT_EQ(0, run_pair(outgrow_the_limit, allow_four_buffers, 0));
}

static void register_up_to_the_limit(struct rank *r)
{
	void *held = map_pages(4 * BYTES), *extra = map_pages(BYTES);

	hold(r, held, 4 * BYTES);
	hold(r, extra, BYTES);
	send_by(r, r->comm, extra, BYTES, ZCOLL_PATH_SHM);
	send_pinned(r, held, 4 * BYTES);
	CHECK_EQ(settled(r, "pinned_bytes"), 4 * BYTES);
	release(r, extra);
	release(r, held);
	send_pinned(r, map_pages(BYTES), BYTES);
}

TEST(registration_past_the_limit_is_only_a_hint)
{
	ASSERT_EQ(0, run_pair(register_up_to_the_limit, allow_four_buffers, 1));
}

static void outgrow_the_slots(struct rank *r)
{
	const long count = MAX_REGIONS + 16;
	void *held = map_pages(PAGE), *pool = map_pages(count * PAGE);

	hold(r, held, PAGE);
	send_pinned(r, held, PAGE);
	for (long i = 0; i < count; i++)
		send_pinned(r, pool + i * PAGE, PAGE);
	CHECK_EQ(settled(r, "regions"), MAX_REGIONS);
	CHECK(was_cached(r, held, PAGE));
	CHECK(was_cached(r, pool + (count - 1) * PAGE, PAGE));
	CHECK(!was_cached(r, pool, PAGE));
}

TEST(full_table_evicts_the_least_recent_but_not_the_registered)
{
	ASSERT_EQ(0, run_pair(outgrow_the_slots, NULL, 0));
}

static void destroy_with_pins(struct rank *r)
{
	hold(r, map_pages(BYTES), BYTES);
	send_pinned(r, map_pages(BYTES), BYTES);
	CHECK_EQ(settled(r, "pinned_bytes"), 2 * BYTES);
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	check_module_idle();
	job_barrier(r);
}

TEST(destroy_unpins_everything_while_the_process_lives)
{
	ASSERT_EQ(0, run_pair(destroy_with_pins, NULL, 0));
}

static void use_two_communicators(struct rank *r)
{
	void *data = map_pages(BYTES);
	struct zcoll_comm *first = r->comm;

	send_pinned(r, data, BYTES);
	hold(r, map_pages(BYTES), BYTES);
	CHECK_OK(zcoll_init(&r->comm, NULL));
	CHECK_EQ(settled(r, "domains"), 1);
	CHECK_EQ(settled(r, "contexts"), r->size);
	CHECK(was_cached(r, data, BYTES));
	CHECK_EQ(settled(r, "regions"), 2);

	/* Its registration goes with it; the cache stays. */
	CHECK_OK(zcoll_destroy(first));
	CHECK_EQ(settled(r, "regions"), 1);
	CHECK(was_cached(r, data, BYTES));
}

TEST(two_communicators_share_one_context_and_its_cache)
{
	ASSERT_EQ(0, run_pair(use_two_communicators, NULL, 0));
}

/* How many of @calls broadcasts took path pin. */
static int count_pinned(struct rank *r, void *data, int calls, bool renew)
{
	struct zcoll_stats before = { .size = sizeof(before) }, after = before;

	CHECK_OK(zcoll_get_stats(r->comm, &before));
	for (int i = 0; i < calls; i++) {
		if (renew)
			CHECK_OK(madvise(data, BYTES, MADV_DONTNEED));
		words_fill(data, BYTES, r->rank, i);
		CHECK_OK(zcoll_broadcast(r->comm, data, data, BYTES, ZCOLL_U8,
					 0, NULL));
		CHECK_WORDS(data, BYTES, 0, 1, i);
	}
	CHECK_OK(zcoll_get_stats(r->comm, &after));
	return (int)((after.bytes[ZCOLL_PATH_PIN] -
		      before.bytes[ZCOLL_PATH_PIN]) /
		     BYTES);
}

static void renew_and_then_reuse(struct rank *r)
{
	void *data = map_pages(BYTES);
	int renewed = count_pinned(r, data, 64, true);
	int reused = count_pinned(r, data, 128, false);

	if (r->rank == 0)
		return;
	CHECK(renewed >= 1 && renewed <= 8);
	CHECK(reused >= 60);
}

TEST(a_buffer_with_new_pages_for_each_call_is_seldom_pinned)
{
	struct job job = { .size = 2, .body = renew_and_then_reuse };

	ASSERT_EQ(0, job_run(&job));
	check_module_idle();
}

TEST_HARNESS_MAIN
