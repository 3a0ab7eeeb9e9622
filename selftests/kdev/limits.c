// SPDX-License-Identifier: MIT
/* Jobs under a memlock limit or a CPU quota. */
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "../harness/host.h"
#include "../harness/selftest.h"
#include "../harness/guest.h"
#include "sums.h"

#define BYTES (64 * MIB)
#define CGROUPS "/sys/fs/cgroup"
#define GROUP CGROUPS "/zcoll-selftest"

FIXTURE(memlock)
{
	struct job job;
};

FIXTURE_VARIANT(memlock)
{
	size_t limit;
	uint64_t ranks;
};

FIXTURE_VARIANT_ADD(memlock, of_0){ 0, ALL_RANKS };

FIXTURE_VARIANT_ADD(memlock, of_64_kib){ 64 * KIB, ALL_RANKS };

FIXTURE_VARIANT_ADD(memlock, of_8_mib){ 8 * MIB, ALL_RANKS };

FIXTURE_VARIANT_ADD(memlock, on_rank_1_only){ 64 * KIB, RANK_BIT(1) };

static void set_limit(struct rank *r)
{
	const FIXTURE_VARIANT(memlock) *memlock = r->arg;

	if (memlock->ranks & RANK_BIT(r->rank))
		limit_memlock(memlock->limit);
	become_user(SOME_USER);
}

FIXTURE_SETUP(memlock)
{
	self->job = (struct job){ .size = 2,
				  .before_init = set_limit,
				  .arg = variant };
}

FIXTURE_TEARDOWN(memlock)
{
	check_module_idle();
}

static void exceed_the_limit(struct rank *r)
{
	const FIXTURE_VARIANT(memlock) *memlock = r->arg;
	bool peer_limited = memlock->ranks & RANK_BIT(!r->rank);
	enum zcoll_path path = peer_limited ? ZCOLL_PATH_SHM : ZCOLL_PATH_PIN;
	struct buffer buf = buffer_alloc(MEM_MALLOC, BYTES, 0);
	size_t fits = memlock->limit / 2;

	CHECK_SUM_BY(r->comm, buf.data, buf.data, BYTES, 0, path);
	/* Another buffer that does not fit brings no second notice. */
	CHECK_NEW_SUM_BY(r->comm, MEM_MALLOC, 9 * MIB, path);
	if (memlock->ranks & RANK_BIT(r->rank))
		CHECK_EQ(proc_bytes("/proc/self/status", "VmPin:"), 0);
	buffer_free(&buf);

	/* The limit is the user's, so the two ranks can just fill it. */
	if (memlock->ranks == ALL_RANKS && fits) {
		void *data = map_pages(fits);

		job_barrier(r);
		CHECK_OK(zcoll_register(r->comm, data, fits));
		CHECK_SUM_BY(r->comm, data, data, fits, 1, ZCOLL_PATH_PIN);
		data = map_pages(MIB);
		CHECK_SUM_BY(r->comm, data, data, MIB, 2, ZCOLL_PATH_SHM);
		CHECK_EQ(module_stat("pinned_bytes"), memlock->limit);
		job_barrier(r);
	}
}

TEST_F(memlock, large_buffers_are_staged_with_one_notice)
{
	self->job.body = exceed_the_limit;
	ASSERT_EQ(0, job_run(&self->job));
	for (int rank = 0; rank < self->job.size; rank++) {
		int limited = !!(variant->ranks & RANK_BIT(rank));

		EXPECT_EQ(limited, job_notices(&self->job, rank));
		EXPECT_EQ(limited,
			  mentions(job_stderr(&self->job, rank), "ulimit -l"));
	}
}

FIXTURE(quota)
{
	struct job job;
};

/* The ranks are in a group below the one that has half a CPU. */
static void enter_group(struct rank *r)
{
	write_text(GROUP "/ranks/cgroup.procs", "0");
}

FIXTURE_SETUP(quota)
{
	write_text(CGROUPS "/cgroup.subtree_control", "+cpu");
	ASSERT_TRUE(!mkdir(GROUP, 0755) || errno == EEXIST);
	ASSERT_TRUE(!mkdir(GROUP "/ranks", 0755) || errno == EEXIST);
	write_text(GROUP "/cpu.max", "50000 100000");
	self->job = (struct job){ .size = 2, .before_init = enter_group };
}

FIXTURE_TEARDOWN(quota)
{
	EXPECT_EQ(0, rmdir(GROUP "/ranks"));
	EXPECT_EQ(0, rmdir(GROUP));
}

static void many_small_sums(struct rank *r)
{
	int64_t start = now_ms();
	uint64_t in[2], out[2];

	for (int round = 0; round < 1000; round++)
		CHECK_SUM_BY(r->comm, in, out, sizeof(in), round,
			     ZCOLL_PATH_SHM);
	CHECK_WITHIN(start, 2000);
}

TEST_F(quota, small_calls_keep_their_pace)
{
	self->job.body = many_small_sums;
	ASSERT_EQ(0, job_run(&self->job));
}

static void wait_long(struct rank *r)
{
	const int wait_ms = 1000;
	clock_t start = clock();
	uint64_t word;

	if (r->rank)
		sleep_ms(wait_ms);
	CHECK_SUM_BY(r->comm, &word, &word, sizeof(word), 0, ZCOLL_PATH_SHM);
	CHECK_LE((clock() - start) * 1000 / CLOCKS_PER_SEC,
		 wait_ms / 20 * (int64_t)test_slowdown());
}

TEST_F(quota, waiting_rank_uses_little_of_it)
{
	self->job.body = wait_long;
	ASSERT_EQ(0, job_run(&self->job));
}

/* With a CPU each, only the quota tells the ranks that yielding is not free. */
static void wait_often(struct rank *r)
{
	int yields = syscall_counter("sched_yield");
	const int rounds = 100;
	uint64_t word;

	for (int round = 0; round < rounds; round++) {
		if (r->rank)
			sleep_ms(2);
		CHECK_SUM_BY(r->comm, &word, &word, sizeof(word), round,
			     ZCOLL_PATH_SHM);
	}
	/* A yield takes over 100 ns, so this is some microseconds a wait. */
	CHECK_LE(syscall_count(yields), 100L * rounds);
}

TEST_F(quota, short_waits_sleep_instead_of_yielding)
{
	self->job.body = wait_often;
	ASSERT_EQ(0, job_run(&self->job));
}

/* An emulated wake-up is too slow and uneven to time, so this counts them. */
static void crowd_the_quota(struct rank *r)
{
	int yields = syscall_counter("sched_yield");
	struct rusage before, after;
	const long rounds = 100;
	uint64_t word;

	CHECK_OK(getrusage(RUSAGE_SELF, &before));
	for (int round = 0; round < rounds; round++)
		CHECK_SUM_BY(r->comm, &word, &word, sizeof(word), round,
			     ZCOLL_PATH_SHM);
	CHECK_OK(getrusage(RUSAGE_SELF, &after));
	/* A rank that spins is preempted instead; one that polls sleeps often. */
	CHECK_GE(after.ru_nvcsw - before.ru_nvcsw + syscall_count(yields),
		 rounds / 4);
	CHECK_LE(after.ru_nvcsw - before.ru_nvcsw, r->size * rounds);
}

TEST_F(quota, eight_ranks_give_way_to_each_other)
{
	self->job.size = 8;
	self->job.body = crowd_the_quota;
	ASSERT_EQ(0, job_run(&self->job));
}

TEST_HARNESS_MAIN
