// SPDX-License-Identifier: MIT
/* Charges against RLIMIT_MEMLOCK and against the memory cgroup. */
#include <kselftest_harness.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "../harness/kmod/util.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP CGROUP_ROOT "/zcoll-kmod-test"

static struct rank limited_rank(uid_t uid, size_t memlock)
{
	become_user(uid, memlock);
	return rank_join(domain_create());
}

TEST(under_and_over)
{
	struct rank rank = limited_rank(TEST_UID, 3 * MIB);
	char *buf = pages_alloc(4 * MIB);
	struct region region;

	EXPECT_EQ(-ENOMEM, try_register(rank.fd, buf, 3 * MIB + PAGE));
	region = region_register(rank.fd, buf, 3 * MIB);
	EXPECT_EQ(3 * MIB, query(rank.fd).pinned_bytes);
	EXPECT_EQ(3 * MIB, counter("pinned_bytes"));
	EXPECT_EQ(3 * 1024, file_value("/proc/self/status", "VmPin:"));
	EXPECT_EQ(-ENOMEM, try_register(rank.fd, buf + 3 * MIB, PAGE));

	/* The charge stays for as long as the pin does. */
	ASSERT_EQ(0, madvise(buf, 3 * MIB, MADV_DONTNEED));
	EXPECT_EQ(-ENOMEM, try_register(rank.fd, buf, PAGE));
	ASSERT_EQ(0, region_deregister(rank.fd, region.id));
	EXPECT_EQ(0, file_value("/proc/self/status", "VmPin:"));

	/* This one reaches the limit in its second batch. */
	EXPECT_EQ(0, try_register(rank.fd, buf, PAGE));
	EXPECT_EQ(-ENOMEM, try_register(rank.fd, buf + PAGE, 3 * MIB));
	EXPECT_EQ(PAGE, query(rank.fd).pinned_bytes);
	EXPECT_EQ(0, try_register(rank.fd, buf + PAGE, 3 * MIB - PAGE));
}

TEST(limit_of_zero)
{
	struct rank rank = limited_rank(TEST_UID, 0);

	EXPECT_EQ(-ENOMEM, try_register(rank.fd, pages_alloc(PAGE), PAGE));
}

static int register_as(uid_t uid)
{
	pid_t pid = spawn();

	if (!pid)
		_exit(-try_register(limited_rank(uid, MIB).fd,
				    pages_alloc(PAGE), PAGE));
	return -reap(pid);
}

TEST(limit_is_per_user)
{
	int ready[2];
	pid_t pid;

	ASSERT_EQ(0, pipe(ready));
	pid = spawn();
	if (!pid) {
		region_register(limited_rank(TEST_UID, MIB).fd,
				pages_alloc(MIB), MIB);
		send_value(ready[1], 0);
		pause();
	}
	close(ready[1]);
	receive_value(ready[0]);
	EXPECT_EQ(-ENOMEM, register_as(TEST_UID));
	EXPECT_EQ(0, register_as(TEST_UID + 1));
	kill(pid, SIGKILL);
	ASSERT_EQ(-SIGKILL, reap(pid));
	EXPECT_EQ(0, register_as(TEST_UID));
}

TEST(capability_lifts_limit)
{
	struct rank rank = rank_join(domain_create());
	struct rlimit none = { 0, 0 };

	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &none));
	EXPECT_EQ(0, try_register(rank.fd, pages_alloc(MIB), MIB));
	EXPECT_EQ(MIB, query(rank.fd).pinned_bytes);
}

TEST(user_namespace_does_not)
{
	struct rank rank = limited_rank(TEST_UID, PAGE);

	ASSERT_EQ(0, unshare(CLONE_NEWUSER));
	EXPECT_EQ(-ENOMEM, try_register(rank.fd, pages_alloc(MIB), MIB));
}

TEST(huge_page_is_charged_whole_and_once)
{
	struct rank rank = limited_rank(TEST_UID, 2 * HUGE_PAGE - PAGE);
	char *buf = thp_alloc(2 * HUGE_PAGE);
	struct region first, second;

	ASSERT_NE(NULL, buf);
	first = region_register(rank.fd, buf + PAGE, PAGE);
	EXPECT_EQ(HUGE_PAGE, query(rank.fd).pinned_bytes);
	second = region_register(rank.fd, buf, MIB);
	EXPECT_EQ(HUGE_PAGE, query(rank.fd).pinned_bytes);
	EXPECT_EQ(-ENOMEM,
		  try_register(rank.fd, buf + HUGE_PAGE - PAGE, 2 * PAGE));

	ASSERT_EQ(0, munmap(buf, HUGE_PAGE));
	ASSERT_EQ(0, region_deregister(rank.fd, first.id));
	EXPECT_EQ(HUGE_PAGE, query(rank.fd).pinned_bytes);
	ASSERT_EQ(0, region_deregister(rank.fd, second.id));
	EXPECT_EQ(0, query(rank.fd).pinned_bytes);
	EXPECT_EQ(0, try_register(rank.fd, buf + HUGE_PAGE, PAGE));
}

static long long vm_pin(void)
{
	return file_value("/proc/self/status", "VmPin:") * 1024;
}

TEST(page_is_charged_once_for_all_contexts_of_a_process)
{
	struct rank one = limited_rank(TEST_UID, 5 * MIB);
	struct rank other = rank_join(domain_create());
	char *buf = pages_alloc(5 * MIB);
	struct region part = region_register(other.fd, buf + MIB, MIB);
	struct region most = region_register(one.fd, buf, 4 * MIB);
	struct region tail = region_register(other.fd, buf + 3 * MIB, 2 * MIB);

	EXPECT_EQ(5 * MIB, vm_pin());
	EXPECT_EQ(4 * MIB, query(one.fd).pinned_bytes);
	EXPECT_EQ(3 * MIB, query(other.fd).pinned_bytes);
	ASSERT_EQ(0, region_deregister(one.fd, most.id));
	EXPECT_EQ(3 * MIB, vm_pin());

	/* New pages at the same address are other pages. */
	ASSERT_EQ(0, madvise(buf + MIB, PAGE, MADV_DONTNEED));
	region_register(one.fd, buf + MIB, MIB);
	EXPECT_EQ(3 * MIB + PAGE, vm_pin());
	ASSERT_EQ(0, region_deregister(other.fd, part.id));
	ASSERT_EQ(0, region_deregister(other.fd, tail.id));
	EXPECT_EQ(MIB, vm_pin());
	rank_close(&one);
	EXPECT_EQ(0, vm_pin());
}

TEST(so_is_a_huge_page)
{
	struct rank one = limited_rank(TEST_UID, HUGE_PAGE);
	struct rank other = rank_join(domain_create());
	char *buf = thp_alloc(HUGE_PAGE);
	struct region first, second;

	ASSERT_NE(NULL, buf);
	first = region_register(one.fd, buf, PAGE);
	second = region_register(other.fd, buf + MIB, PAGE);
	ASSERT_EQ(0, region_deregister(one.fd, first.id));
	EXPECT_EQ(HUGE_PAGE, vm_pin());
	ASSERT_EQ(0, region_deregister(other.fd, second.id));
	EXPECT_EQ(0, vm_pin());
}

static int try_cache(int fd, const char *addr, size_t length)
{
	struct zcoll_region_register arg = { .size = sizeof(arg),
					     .flags = ZCOLL_REGISTER_CACHED,
					     .addr = (uintptr_t)addr,
					     .length = length };

	return command(fd, ZCOLL_IOC_REGION_REGISTER, &arg);
}

TEST(cached_regions_stay_within_half_of_the_limit)
{
	struct rank rank = limited_rank(TEST_UID, 6 * MIB);
	char *buf = pages_alloc(6 * MIB);

	EXPECT_EQ(-ENOMEM, try_cache(rank.fd, buf, 3 * MIB + PAGE));
	EXPECT_EQ(0, vm_pin());
	EXPECT_EQ(0, try_cache(rank.fd, buf, 3 * MIB));
	EXPECT_EQ(-ENOMEM, try_cache(rank.fd, buf + 3 * MIB, PAGE));
	EXPECT_EQ(0, try_register(rank.fd, buf + 3 * MIB, 3 * MIB));
}

static long long cgroup_kernel_bytes(void)
{
	return file_value(CGROUP "/memory.current", "") -
	       file_value(CGROUP "/memory.stat", "anon ");
}

/* The charges are batched per CPU, so the amounts are large and not exact. */
TEST(cgroup)
{
	const size_t contexts = 128, regions = 256, length = 8 * MIB;
	char *buf = thp_alloc(length);
	int domain = domain_create(), fd = -1;
	long long before, joined, registered;

	ASSERT_NE(NULL, buf);
	ASSERT_EQ(0,
		  file_write(CGROUP_ROOT "/cgroup.subtree_control", "+memory"));
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	ASSERT_EQ(0, file_write(CGROUP "/cgroup.procs", "0"));

	before = cgroup_kernel_bytes();
	for (size_t i = 0; i < contexts; i++) {
		fd = context_open();
		EXPECT_EQ(0, try_join(fd, domain));
	}
	joined = cgroup_kernel_bytes();
	for (size_t i = 0; i < regions; i++) {
		EXPECT_EQ(0, try_register(fd, buf, length));
	}
	registered = cgroup_kernel_bytes();
	close(fd);

	/* A status area is 5 pages; a region needs a pointer for each page. */
	EXPECT_GT(joined - before, (long long)(contexts * 4 * PAGE));
	EXPECT_GT(registered - joined,
		  (long long)(regions * length / PAGE * 7));
	EXPECT_LT(cgroup_kernel_bytes(), (registered + joined) / 2);
	EXPECT_EQ(0, file_write(CGROUP_ROOT "/cgroup.procs", "0"));
	EXPECT_EQ(0, rmdir(CGROUP));
}

TEST_HARNESS_MAIN
