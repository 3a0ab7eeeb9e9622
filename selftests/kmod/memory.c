// SPDX-License-Identifier: MIT
/* Which kinds of memory can be registered, and how much. */
#include <kselftest_harness.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "../harness/kmod/util.h"

#define NR_HUGEPAGES "/proc/sys/vm/nr_hugepages"
#define MAX_MM_CONTEXTS 256

/* Writes after registering, so that it fails if the wrong pages were pinned. */
static bool shares(void *buf, size_t length)
{
	struct rank rank = rank_join(domain_create());
	struct region region = region_register(rank.fd, buf, length);
	bool good;

	fill(buf, length, 1);
	good = filled(map(rank.domain, region.id, length), length, 1) &&
	       !region_check(rank.fd, region.id);
	rank_close(&rank);
	return good;
}

static int refusal(void *buf, size_t length)
{
	struct rank rank = rank_join(domain_create());
	int err = try_register(rank.fd, buf, length);

	must(!err || !query(rank.fd).pinned_bytes);
	rank_close(&rank);
	return err;
}

static void *map_file(int fd, size_t length, int prot, int flags)
{
	void *buf = mmap(NULL, length, prot, flags, fd, 0);

	must(buf != MAP_FAILED);
	return buf;
}

static int memory_file(size_t length)
{
	int fd = memfd_create("test", 0);

	must(fd >= 0 && !ftruncate(fd, (off_t)length));
	return fd;
}

TEST(untouched_pages)
{
	EXPECT_TRUE(shares(pages_alloc(3 * MIB), 3 * MIB));
}

TEST(stack)
{
	_Alignas(PAGE) char buf[4 * PAGE];

	EXPECT_TRUE(shares(buf, sizeof(buf)));
}

TEST(shmem)
{
	int id = shmget(IPC_PRIVATE, MIB, 0600);
	void *segment = shmat(id, NULL, 0);

	ASSERT_EQ(0, shmctl(id, IPC_RMID, NULL));
	EXPECT_TRUE(shares(segment, MIB));
	EXPECT_TRUE(shares(
		map_file(-1, MIB, PROT_RW, MAP_SHARED | MAP_ANONYMOUS), MIB));
	EXPECT_TRUE(shares(map_file(memory_file(MIB), MIB, PROT_RW, MAP_SHARED),
			   MIB));
	EXPECT_TRUE(shares(
		map_file(memory_file(MIB), MIB, PROT_RW, MAP_PRIVATE), MIB));
}

TEST(truncated_shmem)
{
	struct rank rank = rank_join(domain_create());
	int fd = memory_file(4 * MIB);
	char *buf = map_file(fd, 4 * MIB, PROT_RW, MAP_SHARED);
	struct region region = region_register(rank.fd, buf, 4 * MIB);

	ASSERT_EQ(0, ftruncate(fd, 3 * MIB));
	EXPECT_EQ(region.id | ZCOLL_REGION_STALE, region_state(&rank, region));
	EXPECT_EQ(-ESTALE, region_check(rank.fd, region.id));
	/* Fails only after it has pinned some pages. */
	EXPECT_EQ(-EFAULT, refusal(buf, 4 * MIB));
}

TEST(transparent_huge_page)
{
	char *buf = thp_alloc(HUGE_PAGE);

	ASSERT_NE(NULL, buf);
	EXPECT_TRUE(shares(buf + PAGE, HUGE_PAGE - PAGE));
	ASSERT_EQ(0, mprotect(buf, HUGE_PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, refusal(buf, HUGE_PAGE));
}

TEST(hugetlb)
{
	const int flags = MAP_ANONYMOUS | MAP_HUGETLB;
	char *buf;

	ASSERT_EQ(0, file_write(NR_HUGEPAGES, "2"));
	buf = map_file(-1, HUGE_PAGE, PROT_RW, flags | MAP_PRIVATE);
	EXPECT_TRUE(shares(buf, HUGE_PAGE));
	buf = map_file(-1, HUGE_PAGE, PROT_RW, flags | MAP_SHARED);
	EXPECT_TRUE(shares(buf + PAGE, 2 * PAGE));
	EXPECT_EQ(0, file_write(NR_HUGEPAGES, "0"));
}

TEST(not_writable)
{
	char *buf = pages_alloc(3 * PAGE);

	EXPECT_EQ(-EFAULT, refusal(buf, 4 * PAGE));
	ASSERT_EQ(0, mprotect(buf + PAGE, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, refusal(buf, 3 * PAGE));
	ASSERT_EQ(0, munmap(buf + PAGE, PAGE));
	EXPECT_EQ(-EFAULT, refusal(buf, 3 * PAGE));
}

/* The guest can write only to tmpfs, so the file is this program's own. */
TEST(regular_file)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	EXPECT_EQ(-EOPNOTSUPP,
		  refusal(map_file(fd, PAGE, PROT_READ, MAP_SHARED), PAGE));
	EXPECT_EQ(-EOPNOTSUPP,
		  refusal(map_file(fd, PAGE, PROT_RW, MAP_PRIVATE), PAGE));
}

TEST(region_limit)
{
	struct rank rank = rank_join(domain_create());
	unsigned int limit = query(rank.fd).max_regions;
	char *buf = pages_alloc(PAGE);
	struct region region = {};

	for (unsigned int i = 0; i < limit; i++) {
		region = region_register(rank.fd, buf, PAGE);
		ASSERT_EQ(i, region.slot);
	}
	EXPECT_EQ(region.id, region_state(&rank, region));
	EXPECT_EQ(limit, counter("regions"));
	EXPECT_EQ(-ENOSPC, try_register(rank.fd, buf, PAGE));
	EXPECT_EQ(0, region_deregister(rank.fd, region.id));
	EXPECT_EQ(0, try_register(rank.fd, buf, PAGE));
}

/* Returns the last of the contexts. */
static int join_many(int domain, unsigned int count)
{
	int fd = -1;

	while (count--) {
		fd = context_open();
		must(!try_join(fd, domain));
	}
	return fd;
}

TEST(context_limit)
{
	int domain = domain_create(), fd = context_open(), last, ready[2];
	unsigned int left = query(fd).max_contexts - 1;
	pid_t pids[8];
	size_t n = 0;

	ASSERT_EQ(0, pipe(ready));
	while (left) {
		unsigned int count = left < MAX_MM_CONTEXTS ? left :
							      MAX_MM_CONTEXTS;

		ASSERT_LT(n, ARRAY_SIZE(pids));
		pids[n] = spawn();
		if (!pids[n++]) {
			join_many(domain, count);
			send_value(ready[1], 0);
			pause();
		}
		left -= count;
	}
	close(ready[1]);
	for (size_t i = 0; i < n; i++)
		receive_value(ready[0]);

	last = join_many(domain, 1);
	EXPECT_EQ(-ENOSPC, try_join(fd, domain));
	close(last);
	EXPECT_EQ(0, try_join(fd, domain));
	while (n--) {
		kill(pids[n], SIGKILL);
		EXPECT_EQ(-SIGKILL, reap(pids[n]));
	}
}

TEST(address_space_limit)
{
	int domain = domain_create(), other = domain_create();
	struct zcoll_domain_join *arg = (void *)pages_alloc(PAGE);
	int fd = context_open(), last;

	/* A join that fails, early or late, takes no place and no notifier. */
	*arg = (struct zcoll_domain_join){ .size = sizeof(*arg),
					   .domain_fd = domain };
	ASSERT_EQ(0, mprotect(arg, PAGE, PROT_READ));
	EXPECT_EQ(-EBADF, try_join(context_open(), -1));
	EXPECT_EQ(-EFAULT, command(context_open(), ZCOLL_IOC_DOMAIN_JOIN, arg));
	last = join_many(domain, MAX_MM_CONTEXTS);

	EXPECT_EQ(-ENOSPC, try_join(fd, other));
	EXPECT_EQ(-ENOTCONN, try_register(fd, pages_alloc(PAGE), PAGE));
	EXPECT_TRUE(counter_reaches("address_spaces", 1));
	close(last);
	EXPECT_EQ(0, try_join(fd, other));
	EXPECT_EQ(-ENOSPC, try_join(context_open(), other));
}

TEST(refused_range_takes_no_ids)
{
	struct rank rank = rank_join(domain_create());
	uint64_t limit = query(rank.fd).max_region_bytes;
	char *buf = pages_alloc(PAGE);
	char *past_end = map_file(memory_file(PAGE), MIB, PROT_RW, MAP_SHARED);
	struct region first = region_register(rank.fd, buf, PAGE);

	EXPECT_EQ(-EFAULT, try_register(rank.fd, buf, limit));
	EXPECT_EQ(-EFAULT, try_register(rank.fd, past_end, MIB));
	EXPECT_EQ(first.id + PAGE, region_register(rank.fd, buf, PAGE).id);
}

/* Puts @fd in the place of a region's @last page, and checks the region. */
static int check_replaced(char *last, int fd, int flags)
{
	struct rank rank = rank_join(domain_create());
	struct region region = region_register(rank.fd, last - PAGE, 2 * PAGE);

	must(mmap(last, PAGE, PROT_RW, flags | MAP_FIXED, fd, 0) == last);
	return region_check(rank.fd, region.id);
}

TEST(check_leaves_shared_file_alone)
{
	char *bufs[] = {
		pages_alloc(2 * PAGE),
		map_file(memory_file(2 * PAGE), 2 * PAGE, PROT_RW, MAP_SHARED),
	};

	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++) {
		int fd = memory_file(PAGE);
		struct stat info;

		EXPECT_EQ(-ESTALE,
			  check_replaced(bufs[i] + PAGE, fd, MAP_SHARED));
		ASSERT_EQ(0, fstat(fd, &info));
		EXPECT_EQ(0, info.st_blocks);
	}
}

TEST(check_leaves_regular_file_alone)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	int fd = open("/proc/self/exe", O_RDONLY);
	char *last = pages_alloc(2 * PAGE) + PAGE;
	uint64_t entry;

	EXPECT_EQ(-ESTALE, check_replaced(last, fd, MAP_PRIVATE));
	ASSERT_EQ(sizeof(entry), pread(pagemap, &entry, sizeof(entry),
				       (uintptr_t)last / PAGE * sizeof(entry)));
	/* The top bit says that a page is present. */
	EXPECT_EQ(0, entry >> 63);
}

/* The same page of the same file is as good as the old mapping. */
TEST(check_accepts_file_mapped_again)
{
	int fd = memory_file(PAGE);
	char *last = pages_alloc(2 * PAGE) + PAGE;

	ASSERT_EQ(last,
		  mmap(last, PAGE, PROT_RW, MAP_SHARED | MAP_FIXED, fd, 0));
	EXPECT_EQ(0, check_replaced(last, fd, MAP_SHARED));
}

TEST(size_limit)
{
	uint64_t limit = query(context_open()).max_region_bytes;
	char *buf = pages_alloc(PAGE);

	/* No guest has that much memory, but the length itself is accepted. */
	EXPECT_EQ(-EFAULT, refusal(buf, limit));
	EXPECT_EQ(-ENOSPC, refusal(buf, limit + PAGE));
}

/* One huge page, mapped over and over, stands in for memory the guest lacks. */
TEST(beyond_4_gib)
{
	struct rank rank = rank_join(domain_create());
	size_t length = 4096 * MIB + HUGE_PAGE, last = length - HUGE_PAGE;
	char *buf = pages_alloc(length + HUGE_PAGE), *view;
	int fd = memfd_create("test", MFD_HUGETLB);
	struct region region;

	ASSERT_EQ(0, file_write(NR_HUGEPAGES, "2"));
	buf += -(uintptr_t)buf % HUGE_PAGE;
	for (size_t at = 0; at < length; at += HUGE_PAGE) {
		ASSERT_EQ(buf + at, mmap(buf + at, HUGE_PAGE, PROT_RW,
					 MAP_SHARED | MAP_FIXED, fd,
					 at == last ? HUGE_PAGE : 0));
	}
	fill(buf, HUGE_PAGE, 1);
	fill(buf + last, HUGE_PAGE, 2);
	EXPECT_EQ(0, file_write(NR_HUGEPAGES, "0"));

	region = region_register(rank.fd, buf, length);
	view = map(rank.domain, region.id, length);
	EXPECT_EQ(length, rank.status->regions[region.slot].length);
	EXPECT_TRUE(filled(view + last - HUGE_PAGE, HUGE_PAGE, 1));
	EXPECT_TRUE(filled(view + last, HUGE_PAGE, 2));
	EXPECT_EQ(0, region_deregister(rank.fd, region.id));
	EXPECT_TRUE(zeroed(view + last, HUGE_PAGE));

	/* Ids are beyond 32 bits now. */
	region = region_register(rank.fd, buf, PAGE);
	EXPECT_GT(region.id, length);
	EXPECT_TRUE(filled(map(rank.domain, region.id, PAGE), PAGE, 1));
}

TEST_HARNESS_MAIN
