// SPDX-License-Identifier: MIT
/* The registration cache: what it pins, what it evicts and what it lets go. */
#include <sys/mman.h>
#include <time.h>

#include "../harness/host.h"
#include "../harness/selftest.h"
#include "../harness/guest.h"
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

/* The cache takes half of the limit. */
static void cache_four_buffers(struct rank *r)
{
	limit_memlock(8 * BYTES);
	become_user(SOME_USER);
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
	ASSERT_EQ(0, run_pair(outgrow_the_limit, cache_four_buffers, 0));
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

/* Makes no call that could do the work for the library. */
static void await_unpinned(struct rank *r, long bytes, int ms)
{
	int64_t start = now_ms();

	for (; module_stat("pinned_bytes") != bytes; sleep_ms(10))
		CHECK_WITHIN(start, ms);
	job_barrier(r);
}

static void free_and_idle(struct rank *r)
{
	void *kept = map_pages(BYTES), *unmapped = map_pages(BYTES);
	void *discarded = map_pages(BYTES), *held = map_pages(BYTES);

	hold(r, held, BYTES);
	send_pinned(r, kept, BYTES);
	send_pinned(r, unmapped, BYTES);
	send_pinned(r, discarded, BYTES);
	CHECK_EQ(settled(r, "pinned_bytes"), 4 * BYTES);
	CHECK_OK(munmap(unmapped, BYTES));
	await_unpinned(r, 3 * BYTES, 1000);
	CHECK_OK(madvise(discarded, BYTES, MADV_DONTNEED));
	CHECK_OK(munmap(held, BYTES));
	await_unpinned(r, BYTES, 1000);
	CHECK(was_cached(r, kept, BYTES));
}

TEST(freed_buffers_are_unpinned_in_an_idle_process)
{
	ASSERT_EQ(0, run_pair(free_and_idle, NULL, 0));
}

static void fork_with_pins(struct rank *r)
{
	void *cached = map_pages(BYTES), *held = map_pages(2 * BYTES);
	int status;

	hold(r, held, 2 * BYTES);
	send_pinned(r, held, 2 * BYTES);
	send_pinned(r, cached, BYTES);
	CHECK_EQ(settled(r, "pinned_bytes"), 3 * BYTES);
	if (r->rank == 0) {
		if (!fork())
			_exit(module_stat("pinned_bytes") != 0);
		CHECK(wait(&status) > 0);
		CHECK_EQ(status, 0);
	}
	/* The registration still stands. */
	send_pinned(r, held, BYTES);
	CHECK_EQ(settled(r, "pinned_bytes"), 2 * BYTES);
	send_pinned(r, cached, BYTES);
}

TEST(idle_pins_are_dropped_before_a_fork)
{
	ASSERT_EQ(0, run_pair(fork_with_pins, NULL, 0));
}

static void fill_the_cache_and_idle(struct rank *r)
{
	void *pool = map_pages(8 * BYTES);

	for (int i = 0; i < 8; i++)
		send_pinned(r, pool + i * BYTES, BYTES);
	/* The neighbour finds half of the limit free at once, and later all. */
	if (r->rank) {
		CHECK_OK(zcoll_register(r->comm, pool, 4 * BYTES));
		CHECK_EQ(proc_bytes("/proc/self/status", "VmPin:"), 4 * BYTES);
	}
	job_barrier(r);
	await_unpinned(r, 4 * BYTES, 5000);
	if (r->rank) {
		CHECK_OK(zcoll_register(r->comm, pool + 4 * BYTES, 4 * BYTES));
		CHECK_EQ(proc_bytes("/proc/self/status", "VmPin:"), 8 * BYTES);
	}
}

TEST(cache_takes_half_of_the_memlock_limit_and_gives_it_back)
{
	ASSERT_EQ(0, run_pair(fill_the_cache_and_idle, cache_four_buffers, 0));
}

static int64_t cost_of_holding(struct rank *r, void *pool, long count)
{
	clock_t start = clock();

	for (long i = 0; i < count; i++)
		hold(r, pool + i * PAGE, PAGE);
	return clock() - start;
}

static void hold_past_the_slots(struct rank *r)
{
	void *pool = map_pages(2 * MAX_REGIONS * PAGE);
	int64_t first = cost_of_holding(r, pool, MAX_REGIONS);

	if (r->rank == 0)
		CHECK_LE(cost_of_holding(r, pool + MAX_REGIONS * PAGE,
					 MAX_REGIONS / 8),
			 first);
	CHECK_EQ(settled(r, "regions"), MAX_REGIONS);
	send_pinned(r, pool, PAGE);
}

TEST(registrations_past_the_slots_cost_no_more_than_the_first)
{
	ASSERT_EQ(0, run_pair(hold_past_the_slots, NULL, 0));
}

#define MAX_MAP_COUNT "/proc/sys/vm/max_map_count"
#define FEW_MAPPINGS 256

static void send_many_buffers(struct rank *r)
{
	void *pool = map_pages(FEW_MAPPINGS * PAGE);
	int before = count_lines("/proc/self/maps");

	for (long i = 0; i < FEW_MAPPINGS; i++)
		send_pinned(r, pool + i * PAGE, PAGE);
	send_pinned(r, pool, PAGE);
	CHECK_LE(count_lines("/proc/self/maps") - before, FEW_MAPPINGS / 3);
}

TEST(mappings_of_peers_buffers_leave_room_in_max_map_count)
{
	FILE *file = fopen(MAX_MAP_COUNT, "r");
	char old[32];

	ASSERT_TRUE(file && fgets(old, sizeof(old), file));
	fclose(file);
	write_text(MAX_MAP_COUNT, "%d", FEW_MAPPINGS);
	EXPECT_EQ(0, run_pair(send_many_buffers, NULL, 0));
	write_text(MAX_MAP_COUNT, "%s", old);
}

/* Rank 1 reads one page of a buffer whose page tables would take 64 KiB. */
static void read_one_block(struct rank *r)
{
	const size_t bytes = 32 * MIB, counts[] = { bytes - PAGE, PAGE };
	const size_t offsets[] = { 0, counts[0] };
	void *data = map_pages(r->rank ? PAGE : bytes);
	struct path_mark mark;
	int64_t tables;

	send_pinned(r, map_pages(PAGE), PAGE);
	words_fill(data + (r->rank ? 0 : offsets[1]), PAGE, r->rank, 0);
	mark = path_mark(r->comm);
	tables = proc_bytes("/proc/self/status", "VmPTE:");
	CHECK_OK(zcoll_scatterv(r->comm, data, counts, offsets, data,
				counts[r->rank], ZCOLL_U8, 0, NULL));
	if (r->rank == 0)
		return;
	CHECK_LE(proc_bytes("/proc/self/status", "VmPTE:") - tables, 24 * KIB);
	CHECK_WORDS(data, PAGE, 0, 1, 0);
	CHECK_PATH(&mark, ZCOLL_PATH_PIN);
}

TEST(a_reader_fills_page_tables_only_for_what_it_reads)
{
	ASSERT_EQ(0, run_pair(read_one_block, NULL, 0));
}

TEST_HARNESS_MAIN
