// SPDX-License-Identifier: MIT
/* Any readable memory can be sent: pinned where it can be, else copied. */
#include <sys/mman.h>

#include "../harness/host.h"
#include "../harness/selftest.h"
#include "../harness/guest.h"
#include "sums.h"

#define BYTES (2 * MIB)
#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define NR_HUGEPAGES "/proc/sys/vm/nr_hugepages"

static void *filled(void *data)
{
	CHECK(data != MAP_FAILED);
	words_fill(data, BYTES, 0, 0);
	return data;
}

static void *huge_page(void *stack)
{
	void *area = mmap(NULL, 2 * BYTES, RW, ANONYMOUS, -1, 0);
	void *data = area + -(uintptr_t)area % BYTES;

	CHECK_OK(madvise(data, BYTES, MADV_HUGEPAGE));
	filled(data);
	CHECK_GE(proc_bytes("/proc/self/smaps_rollup", "AnonHugePages:"),
		 BYTES);
	return data;
}

static void *read_only_huge_page(void *stack)
{
	void *data = huge_page(stack);

	CHECK_OK(mprotect(data, BYTES, PROT_READ));
	return data;
}

static void *read_only_file(void *stack)
{
	char name[] = "/tmp/zcoll-XXXXXX";
	int fd = mkstemp(name);

	CHECK(fd >= 0);
	CHECK_OK(unlink(name));
	CHECK_EQ(write(fd, filled(map_pages(BYTES)), BYTES), BYTES);
	return mmap(NULL, BYTES, PROT_READ, MAP_SHARED, fd, 0);
}

static void *shared_memory(void *stack)
{
	return filled(mmap(NULL, BYTES, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

static void *hugetlb(void *stack)
{
	return filled(mmap(NULL, BYTES, RW, ANONYMOUS | MAP_HUGETLB, -1, 0));
}

static void *untouched(void *stack)
{
	return map_pages(BYTES);
}

FIXTURE(source)
{
	struct job job;
};

/* Only writable memory can be pinned. @zeros: @make leaves it unwritten. */
FIXTURE_VARIANT(source)
{
	void *(*make)(void *stack);
	bool writable;
	bool zeros;
};

FIXTURE_VARIANT_ADD(source, huge_page){ huge_page, true };

FIXTURE_VARIANT_ADD(source, read_only_huge_page){ read_only_huge_page, false };

FIXTURE_VARIANT_ADD(source, read_only_file){ read_only_file, false };

FIXTURE_VARIANT_ADD(source, shared_memory){ shared_memory, true };

FIXTURE_VARIANT_ADD(source, hugetlb){ hugetlb, true };

FIXTURE_VARIANT_ADD(source, stack){ filled, true };

FIXTURE_VARIANT_ADD(source, untouched){ untouched, true, true };

FIXTURE_SETUP(source)
{
	self->job = (struct job){ .size = 2, .arg = variant };
	if (variant->make == hugetlb)
		write_text(NR_HUGEPAGES, "1");
}

FIXTURE_TEARDOWN(source)
{
	write_text(NR_HUGEPAGES, "0");
	check_module_idle();
}

static void broadcast_by(struct rank *r, const void *in, void *out,
			 enum zcoll_path path)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_OK(zcoll_broadcast(r->comm, in, out, BYTES, ZCOLL_U8, 0, NULL));
	if (r->rank)
		CHECK_PATH(&mark, path);
}

static void broadcast_twice(struct rank *r)
{
	const FIXTURE_VARIANT(source) *source = r->arg;
	struct buffer out = buffer_alloc(MEM_MALLOC, BYTES, 0);
	/* A broadcast takes cma only if that is listed. */
	bool cma = r->job->paths && strstr(r->job->paths, "cma");
	enum zcoll_path copy = cma ? ZCOLL_PATH_CMA : ZCOLL_PATH_SHM;
	enum zcoll_path path = source->writable ? ZCOLL_PATH_PIN : copy;
	uint64_t stack[BYTES / 8];
	void *in = r->rank ? NULL : source->make(stack);

	broadcast_by(r, in, out.data, path);
	if (source->zeros)
		CHECK(!*(char *)out.data &&
		      !memcmp(out.data, out.data + 1, BYTES - 1));
	else
		CHECK_WORDS(out.data, BYTES, 0, 1, 0);

	/* A first write must not leave the reader with the zero page. */
	memset(out.data, BUFFER_POISON, BYTES);
	if (in && source->writable)
		words_fill(in, BYTES, 0, 1);
	broadcast_by(r, in, out.data, path);
	CHECK_WORDS(out.data, BYTES, 0, 1, source->writable);
	buffer_free(&out);
}

TEST_F(source, broadcast_is_right)
{
	self->job.body = broadcast_twice;
	ASSERT_EQ(0, job_run(&self->job));
	if (variant->writable)
		return;
	self->job.paths = "pin";
	ASSERT_EQ(0, job_run(&self->job));
	self->job.paths = "pin,cma";
	ASSERT_EQ(0, job_run(&self->job));
}

static void register_the_unpinnable(struct rank *r)
{
	void *read_only = map_pages(BYTES), *holed = map_pages(BYTES);

	CHECK_OK(mprotect(read_only, BYTES, PROT_READ));
	CHECK_OK(munmap(holed + PAGE, PAGE));
	CHECK_OK(zcoll_register(r->comm, read_only, BYTES));
	CHECK_OK(zcoll_register(r->comm, holed, BYTES));
	CHECK_EQ(module_stat("pinned_bytes"), 0);
	CHECK_OK(zcoll_deregister(r->comm, read_only));
	CHECK_OK(zcoll_deregister(r->comm, holed));
	job_barrier(r);
	CHECK_NEW_SUM_BY(r->comm, MEM_MALLOC, MIB, ZCOLL_PATH_PIN);
}

TEST(registering_read_only_or_unmapped_memory_pins_nothing)
{
	struct job job = { .size = 2, .body = register_the_unpinnable };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
