// SPDX-License-Identifier: MIT
/* Path pin reads ordinary memory in place, and follows it when pages change. */
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "../harness/selftest.h"
#include "../harness/guest.h"
#include "sums.h"

#define RANKS 4
#define BYTES (4 * MIB)
#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

enum event {
	REWRITTEN,
};

/* The system calls and faults are one rank's; the rest is the module's view. */
struct cost {
	uint64_t ioctls, mmaps, faults;
	long module_ioctls, module_mmaps, module_faults;
};

static struct cost cost_so_far(struct rank *r, int ioctls, int mmaps)
{
	struct rusage usage;
	struct cost cost;

	job_barrier(r);
	cost.ioctls = syscall_count(ioctls);
	cost.mmaps = syscall_count(mmaps);
	cost.module_ioctls = module_stat("ioctls");
	cost.module_mmaps = module_stat("mmaps");
	cost.module_faults = module_stat("faults");
	CHECK_OK(getrusage(RUSAGE_SELF, &usage));
	cost.faults = usage.ru_minflt + usage.ru_majflt;
	job_barrier(r);
	return cost;
}

/* Else whichever call first sleeps or wakes a peer would fault in that code. */
static void fault_in_the_program(struct rank *r)
{
	CHECK_OK(mlockall(MCL_CURRENT));
}

static void wake_every_peer(struct rank *r)
{
	for (int late = 0; late < r->size; late++) {
		job_barrier(r);
		if (r->rank == late)
			sleep_ms(50);
		CHECK_OK(zcoll_barrier(r->comm, NULL));
	}
}

static void repeat_on_known_buffers(struct rank *r)
{
	struct buffer in = buffer_alloc(MEM_MALLOC, BYTES, 8);
	struct buffer out = buffer_alloc(MEM_MALLOC, BYTES, 24);
	int ioctls = syscall_counter("ioctl"), mmaps = syscall_counter("mmap");
	struct cost start, known, end;
	struct path_mark mark;

	wake_every_peer(r);
	start = cost_so_far(r, ioctls, mmaps);
	CHECK_SUM_BY(r->comm, in.data, out.data, BYTES, 0, ZCOLL_PATH_PIN);
	known = cost_so_far(r, ioctls, mmaps);
	/* The counters work. */
	CHECK(known.ioctls > start.ioctls && known.mmaps > start.mmaps);
	CHECK(known.module_ioctls > start.module_ioctls);
	CHECK(known.module_mmaps > start.module_mmaps);

	mark = path_mark(r->comm);
	for (int round = 1; round <= 3; round++)
		CHECK_SUM_BY(r->comm, in.data, out.data, BYTES, round,
			     ZCOLL_PATH_PIN);
	end = cost_so_far(r, ioctls, mmaps);
	CHECK_GE(path_delta(&mark).bytes[ZCOLL_PATH_PIN], 3 * BYTES);
	CHECK_EQ(end.ioctls, known.ioctls);
	CHECK_EQ(end.mmaps, known.mmaps);
	CHECK_EQ(end.faults, known.faults);
	CHECK_EQ(end.module_ioctls, known.module_ioctls);
	CHECK_EQ(end.module_mmaps, known.module_mmaps);
	CHECK_EQ(end.module_faults, known.module_faults);
	buffer_free(&out);
	buffer_free(&in);
}

static void *unmap_and_map(void *data)
{
	CHECK_OK(munmap(data, BYTES));
	return mmap(data, BYTES, RW, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

static void *map_over(void *data)
{
	return mmap(data, BYTES, RW, ANONYMOUS | MAP_FIXED, -1, 0);
}

static void *move_over(void *data)
{
	void *other = mmap(NULL, BYTES, RW, ANONYMOUS | MAP_POPULATE, -1, 0);

	return mremap(other, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, data);
}

static void *discard(void *data)
{
	return madvise(data, BYTES, MADV_DONTNEED) ? NULL : data;
}

static void *discard_last_page(void *data)
{
	return madvise(data + BYTES - PAGE, PAGE, MADV_DONTNEED) ? NULL : data;
}

static const struct {
	const char *name;
	void *(*replace)(void *data);
} ways[] = {
	{ "munmap and mmap", unmap_and_map },
	{ "MAP_FIXED", map_over },
	{ "mremap", move_over },
	{ "MADV_DONTNEED", discard },
	{ "MADV_DONTNEED on one page", discard_last_page },
};

/* Ranks take turns, so that each call mixes new pages with known ones. */
static void replace_pages(struct rank *r)
{
	void *in = mmap(NULL, BYTES, RW, ANONYMOUS, -1, 0);
	void *out = mmap(NULL, BYTES, RW, ANONYMOUS, -1, 0);

	CHECK(in != MAP_FAILED && out != MAP_FAILED);
	CHECK_SUM_BY(r->comm, in, out, BYTES, 0, ZCOLL_PATH_PIN);
	for (int i = 0; i < (int)ARRAY_SIZE(ways); i++) {
		check_context("%s", ways[i].name);
		if (r->rank == i % RANKS)
			CHECK(ways[i].replace(in) == in);
		if (r->rank == (i + 1) % RANKS)
			CHECK(ways[i].replace(out) == out);
		CHECK_SUM_BY(r->comm, in, out, BYTES, i + 1, ZCOLL_PATH_PIN);
	}
	/* The old pages were let go. */
	job_barrier(r);
	CHECK_EQ(module_stat("regions"), 2L * RANKS);
	job_barrier(r);
}

static void free_and_malloc(struct rank *r)
{
	uintptr_t before = 0;
	int reused = 0;

	/* A fixed threshold makes every free() return the pages. */
	CHECK(mallopt(M_MMAP_THRESHOLD, MIB));
	for (int round = 0; round < 3; round++) {
		void *data = malloc(BYTES);

		CHECK(data);
		reused += (uintptr_t)data == before;
		before = (uintptr_t)data;
		CHECK_SUM_BY(r->comm, data, data, BYTES, round, ZCOLL_PATH_PIN);
		free(data);
	}
	CHECK_GE(reused, 1);
}

static void rewrite_after_fork(struct rank *r)
{
	struct buffer in = buffer_alloc(MEM_MALLOC, MIB, 0);
	struct buffer out = buffer_alloc(MEM_MALLOC, MIB, 0);
	pid_t child;
	int status;

	CHECK_SUM_BY(r->comm, in.data, out.data, MIB, 0, ZCOLL_PATH_PIN);
	child = fork();
	if (!child) {
		CHECK(job_await(r->job, REWRITTEN, r->size));
		CHECK_WORDS(in.data, MIB, r->rank, 1, 0);
		CHECK_WORDS(out.data, MIB, 0, r->size, 0);
		CHECK_OK(zcoll_destroy(r->comm));
		exit(0);
	}
	CHECK_SUM_BY(r->comm, in.data, out.data, MIB, 1, ZCOLL_PATH_PIN);
	job_post(r->job, REWRITTEN);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	CHECK_SUM_BY(r->comm, in.data, out.data, MIB, 2, ZCOLL_PATH_PIN);
	buffer_free(&out);
	buffer_free(&in);
}

FIXTURE(pin)
{
	struct job job;
};

FIXTURE_VARIANT(pin)
{
	const char *paths;
};

FIXTURE_VARIANT_ADD(pin, by_default){ NULL };

FIXTURE_VARIANT_ADD(pin, listed){ "pin" };

FIXTURE_SETUP(pin)
{
	self->job = (struct job){ .size = RANKS, .paths = variant->paths };
}

FIXTURE_TEARDOWN(pin)
{
	EXPECT_EQ(0, job_notices(&self->job, -1));
	check_module_idle();
}

TEST_F(pin, known_buffers_cost_no_ioctl_mmap_or_fault)
{
	self->job.before_init = fault_in_the_program;
	self->job.body = repeat_on_known_buffers;
	ASSERT_EQ(0, job_run(&self->job));
}

TEST_F(pin, result_is_right_after_pages_are_replaced)
{
	self->job.body = replace_pages;
	ASSERT_EQ(0, job_run(&self->job));
}

TEST_F(pin, result_is_right_after_free_and_malloc)
{
	self->job.body = free_and_malloc;
	ASSERT_EQ(0, job_run(&self->job));
}

TEST_F(pin, child_keeps_its_copy_and_peers_see_new_data)
{
	self->job.body = rewrite_after_fork;
	ASSERT_EQ(0, job_run(&self->job));
}

TEST_HARNESS_MAIN
