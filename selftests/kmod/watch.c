// SPDX-License-Identifier: MIT
/* Watches: which changes lose one, that it pins nothing, and that it is private. */
#include <kselftest_harness.h>
#include <linux/mempolicy.h>
#include <poll.h>
#include <sys/syscall.h>

#include "../harness/kmod/queue.h"

#define LENGTH (100 * PAGE)
/* Most changes are to this one page, which is not in CHECK's first batch. */
#define LAST (LENGTH - PAGE)
#define LOST (ZCOLL_REGION_STALE | ZCOLL_REGION_LOST)
#define PFN_MASK ((1ULL << 55) - 1)
#define NR_HUGEPAGES "/proc/sys/vm/nr_hugepages"
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

static int try_watch(int fd, const void *addr, size_t length,
		     struct region *watch)
{
	struct zcoll_region_register arg = { .size = sizeof(arg),
					     .flags = ZCOLL_REGISTER_WATCH,
					     .addr = (uintptr_t)addr,
					     .length = length };
	int err = command(fd, ZCOLL_IOC_REGION_REGISTER, &arg);

	*watch = (struct region){ arg.id, arg.slot, length };
	return err;
}

static struct region watch_add(int fd, const void *addr, size_t length)
{
	struct region watch;

	must(!try_watch(fd, addr, length, &watch));
	return watch;
}

/* The page frame that a write to @page goes to. */
static uint64_t frame_of(char *page)
{
	int fd = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	*(volatile char *)page = 1;
	must(pread(fd, &entry, sizeof(entry),
		   (off_t)((uintptr_t)page / PAGE * sizeof(entry))) > 0);
	close(fd);
	return entry & PFN_MASK;
}

static int memfd;

static char *private(void)
{
	return pages_alloc(LENGTH);
}

static char *shared(void)
{
	memfd = memfd_create("watch", 0);
	must(!ftruncate(memfd, LENGTH));
	return mmap(NULL, LENGTH, PROT_RW, MAP_SHARED, memfd, 0);
}

static char *heap(void)
{
	must(sbrk((intptr_t)(-(uintptr_t)sbrk(0) % PAGE)) != (void *)-1);
	return sbrk(LENGTH);
}

/* Small pages, at the start of a range that could be one huge page. */
static char *collapsible(void)
{
	char *room = pages_alloc(2 * HUGE_PAGE);

	return room + -(uintptr_t)room % HUGE_PAGE;
}

/* Each change returns false if this kernel cannot make it. */

static bool map_again(char *page)
{
	must(mmap(page, PAGE, PROT_RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		  -1, 0) == page);
	return true;
}

static bool unmap(char *page)
{
	must(!munmap(page, PAGE));
	return map_again(page);
}

static bool move_away(char *page)
{
	char *away = pages_alloc(PAGE);

	must(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, away) ==
	     away);
	return map_again(page);
}

static bool discard(char *page)
{
	must(!madvise(page, PAGE, MADV_DONTNEED));
	return true;
}

static bool free_lazily(char *page)
{
	must(!madvise(page, PAGE, MADV_FREE));
	return true;
}

static bool remove_backing(char *page)
{
	must(!madvise(page, PAGE, MADV_REMOVE));
	return true;
}

static bool truncate_elsewhere(char *page)
{
	pid_t pid = spawn();

	if (!pid)
		_exit(ftruncate(memfd, LAST) || ftruncate(memfd, LENGTH));
	must(!reap(pid));
	return true;
}

static bool trim_heap(char *page)
{
	must(!brk(page) && !brk(page + PAGE));
	return true;
}

/* The child lives on, so the parent's write must copy the page. */
static bool copy_on_write(char *page)
{
	if (!spawn())
		pause();
	*page = 2;
	return true;
}

static bool collapse(char *page)
{
	if (kernel_before(6, 1))
		return false;
	must(!madvise(page - LAST, HUGE_PAGE, MADV_HUGEPAGE));
	must(!madvise(page - LAST, HUGE_PAGE, MADV_COLLAPSE));
	return true;
}

/* No node is in an empty mask, so the page is moved even if there is only one. */
static bool migrate(char *page)
{
	if (!syscall(SYS_mbind, page, PAGE, MPOL_LOCAL, NULL, 0, MPOL_MF_MOVE))
		return true;
	must(errno == ENOSYS);
	return false;
}

/* clang-format off */
FIXTURE(change) {
	struct rank rank;
};

FIXTURE_VARIANT(change) {
	char *(*alloc)(void);
	bool (*make)(char *page);
};

#define CHANGE(name, memory) \
	FIXTURE_VARIANT_ADD(change, name) { .alloc = (memory), .make = (name) }
/* clang-format on */

CHANGE(map_again, private);
CHANGE(unmap, private);
CHANGE(move_away, private);
CHANGE(discard, private);
CHANGE(free_lazily, private);
CHANGE(remove_backing, shared);
CHANGE(truncate_elsewhere, shared);
CHANGE(trim_heap, heap);
CHANGE(copy_on_write, private);
CHANGE(collapse, collapsible);
CHANGE(migrate, private);

FIXTURE_SETUP(change)
{
	self->rank = rank_join(domain_create());
}

FIXTURE_TEARDOWN(change)
{
	rank_close(&self->rank);
}

TEST_F(change, loses_the_watch_for_good)
{
	struct rank *rank = &self->rank;
	struct pollfd context = { .fd = rank->fd, .events = POLLPRI };
	char *buf = variant->alloc();
	struct region watch = watch_add(rank->fd, buf, LENGTH);
	uint64_t frame = frame_of(buf + LAST);

	ASSERT_EQ(watch.id, region_state(rank, watch));
	ASSERT_EQ(0, poll(&context, 1, 0));
	if (!variant->make(buf + LAST))
		SKIP(return, "this kernel cannot make that change");
	EXPECT_EQ(watch.id | LOST, region_state(rank, watch));
	EXPECT_EQ(1, poll(&context, 1, 0));
	/* A page that has been freed may be the next to be allocated. */
	if (variant->make == copy_on_write || variant->make == collapse ||
	    variant->make == migrate) {
		EXPECT_NE(frame, frame_of(buf + LAST));
	}
	EXPECT_EQ(-ESTALE, region_check(rank->fd, watch.id));
	EXPECT_EQ(watch.id | LOST, region_state(rank, watch));
	ASSERT_EQ(0, region_deregister(rank->fd, watch.id));
	EXPECT_EQ(0, region_state(rank, watch));
	EXPECT_EQ(0, poll(&context, 1, 0));

	watch = watch_add(rank->fd, buf, LENGTH);
	EXPECT_EQ(watch.id, region_state(rank, watch));
}

/* From here on a region stands in for a NIC's pin, and a view for what it reads. */

TEST(harmless_changes_cost_one_check)
{
	struct rank rank = rank_join(domain_create());
	char *buf = pages_alloc(LENGTH + PAGE);
	struct region watch = watch_add(rank.fd, buf, LENGTH);
	struct region pin = region_register(rank.fd, buf, LENGTH);
	char *view = map(rank.domain, pin.id, LENGTH);
	pid_t pid;

	discard(buf + LENGTH);
	EXPECT_EQ(watch.id, region_state(&rank, watch));

	pid = spawn();
	if (!pid)
		_exit(0);
	ASSERT_EQ(0, reap(pid));
	EXPECT_EQ(watch.id | ZCOLL_REGION_STALE, region_state(&rank, watch));
	EXPECT_EQ(0, region_check(rank.fd, watch.id));
	fill(buf, LENGTH, 1);
	EXPECT_EQ(watch.id, region_state(&rank, watch));
	EXPECT_TRUE(filled(view, LENGTH, 1));

	ASSERT_EQ(0, mprotect(buf + LAST, PAGE, PROT_READ));
	EXPECT_EQ(-ESTALE, region_check(rank.fd, watch.id));
	EXPECT_EQ(watch.id | ZCOLL_REGION_STALE, region_state(&rank, watch));
	ASSERT_EQ(0, mprotect(buf + LAST, PAGE, PROT_RW));
	/* Older kernels copy a pinned page that has been write-protected. */
	if (region_check(rank.fd, watch.id)) {
		EXPECT_TRUE(kernel_before(5, 19));
		EXPECT_EQ(watch.id | LOST, region_state(&rank, watch));
	} else {
		fill(buf, LENGTH, 2);
		EXPECT_EQ(watch.id, region_state(&rank, watch));
		EXPECT_TRUE(filled(view, LENGTH, 2));
	}
}

TEST(pinning_shared_and_zero_pages_does_not_lose_it)
{
	struct rank rank = rank_join(domain_create());
	char *buf = pages_alloc(3 * PAGE);
	struct region watch, pin;

	fill(buf, PAGE, 1);
	ASSERT_TRUE(zeroed(buf + PAGE, PAGE));
	if (!spawn())
		pause();
	watch = watch_add(rank.fd, buf, 3 * PAGE);
	pin = region_register(rank.fd, buf, 3 * PAGE);
	fill(buf, 3 * PAGE, 2);
	EXPECT_EQ(watch.id, region_state(&rank, watch));
	EXPECT_TRUE(filled(map(rank.domain, pin.id, 3 * PAGE), 3 * PAGE, 2));
}

TEST(it_pins_nothing_and_only_slots_limit_it)
{
	struct rank rank = rank_join(domain_create());
	const uint32_t slots = query(rank.fd).max_regions;
	long long pins = kernel_pins();
	char *buf = pages_alloc(2 * PAGE);
	struct region watch;

	ASSERT_TRUE(query(rank.fd).features & ZCOLL_FEATURE_WATCH);
	ASSERT_TRUE(counter_reaches("watches", 0));
	for (uint32_t i = 0; i < slots; i++)
		watch_add(rank.fd, buf, 2 * PAGE);
	EXPECT_EQ(-ENOSPC, try_watch(rank.fd, buf, PAGE, &watch));
	EXPECT_EQ(slots, counter("watches"));
	EXPECT_EQ(0, counter("regions"));
	EXPECT_EQ(0, query(rank.fd).pinned_bytes);
	EXPECT_EQ(pins, kernel_pins());
}

/* Our copy of the descriptor keeps the context open. */
TEST(it_needs_no_memlock_and_ends_with_the_process)
{
	int ready[2], done[2], pidfd, fd;
	pid_t pid;

	ASSERT_TRUE(counter_reaches("watches", 0));
	ASSERT_EQ(0, pipe(ready) || pipe(done));
	pid = spawn();
	if (!pid) {
		struct rank rank = rank_join(domain_create());

		become_user(TEST_UID, 0);
		watch_add(rank.fd, pages_alloc(LENGTH), LENGTH);
		send_value(ready[1], rank.fd);
		_exit((int)receive_value(done[0]));
	}
	pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	fd = (int)syscall(SYS_pidfd_getfd, pidfd, receive_value(ready[0]), 0);
	ASSERT_GE(fd, 0);
	EXPECT_EQ(1, counter("watches"));
	send_value(done[1], 0);
	EXPECT_EQ(0, reap(pid));
	EXPECT_EQ(0, counter("watches"));
}

TEST(nothing_can_map_it_or_name_a_place_in_it)
{
	struct rank rank = rank_join(domain_create());
	struct queue queue = queue_open(rank.fd, 4, 4);
	char *buf = pages_alloc(2 * PAGE);
	struct region watch = watch_add(rank.fd, buf, PAGE);
	struct region pin = region_register(rank.fd, buf + PAGE, PAGE);
	const struct zcoll_sqe uses[] = {
		{ .opcode = ZCOLL_SQE_SIGNAL, .local = watch.id, .value = 1 },
		{ .opcode = ZCOLL_SQE_COPY,
		  .length = 8,
		  .local = pin.id,
		  .remote = watch.id },
		{ .opcode = ZCOLL_SQE_COPY,
		  .length = 8,
		  .local = watch.id,
		  .remote = pin.id },
	};

	EXPECT_EQ(-ENOENT,
		  try_map(rank.domain, watch.id, PAGE, PROT_READ, MAP_SHARED));
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++)
		EXPECT_EQ(-ENOENT, queue_run(&queue, uses[i]).result);
}

TEST(it_takes_only_memory_that_could_be_pinned)
{
	struct rank rank = rank_join(domain_create());
	char *buf = pages_alloc(PAGE);
	char *file = mmap(NULL, PAGE, PROT_RW, MAP_PRIVATE,
			  open("/proc/self/exe", O_RDONLY), 0);
	struct region watch;

	EXPECT_EQ(-EINVAL, try_watch(rank.fd, buf + 1, PAGE, &watch));
	EXPECT_EQ(-EFAULT, try_watch(rank.fd, buf, 2 * PAGE, &watch));
	EXPECT_EQ(-EOPNOTSUPP, try_watch(rank.fd, file, PAGE, &watch));
	ASSERT_EQ(0, mprotect(buf, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, try_watch(rank.fd, buf, PAGE, &watch));

	ASSERT_EQ(0, file_write(NR_HUGEPAGES, "1"));
	buf = mmap(NULL, HUGE_PAGE, PROT_RW,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	EXPECT_EQ(kernel_before(5, 16) ? -EOPNOTSUPP : 0,
		  try_watch(rank.fd, buf, HUGE_PAGE, &watch));
	EXPECT_EQ(0, munmap(buf, HUGE_PAGE));
	if (watch.id) {
		EXPECT_EQ(watch.id | LOST, region_state(&rank, watch));
	}
	EXPECT_EQ(0, file_write(NR_HUGEPAGES, "0"));
}

TEST_HARNESS_MAIN
