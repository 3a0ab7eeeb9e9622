// SPDX-License-Identifier: MIT
/* Who may see a region, how much of it, and that nobody can write to it. */
#include <kselftest_harness.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "../harness/kmod/util.h"

#define LENGTH HUGE_PAGE

/* clang-format off */
FIXTURE(job) {
	struct rank rank;
	struct region region;
	char *buf;
	char *view;
};

FIXTURE_VARIANT(job) {
	bool huge;
};

FIXTURE_VARIANT_ADD(job, pages) { .huge = false };
FIXTURE_VARIANT_ADD(job, huge_page) { .huge = true };
/* clang-format on */

FIXTURE_SETUP(job)
{
	self->rank = rank_join(domain_create());
	self->buf = variant->huge ? thp_alloc(LENGTH) : pages_alloc(LENGTH);
	ASSERT_NE(NULL, self->buf);
	fill(self->buf, LENGTH, 1);
	self->region = region_register(self->rank.fd, self->buf, LENGTH);
	self->view = map(self->rank.domain, self->region.id, LENGTH);
	ASSERT_TRUE(filled(self->view, LENGTH, 1));
}

FIXTURE_TEARDOWN(job)
{
	EXPECT_TRUE(filled(self->buf, LENGTH, 1));
}

static int map_error(int domain, uint64_t offset, size_t length)
{
	return try_map(domain, offset, length, PROT_READ, MAP_SHARED);
}

/* What a process finds that has the job's descriptors but has not joined. */
static void check_outsider(const struct rank *rank, uint64_t id, char *view)
{
	struct zcoll_query arg = { .size = sizeof(arg) };
	unsigned char resident;
	struct rank own;

	for (unsigned long code = ZCOLL_IOC_QUERY; code <= ZCOLL_IOC_POPULATE;
	     code++)
		must(command(rank->fd, code, &arg) == -EPERM);
	must(mincore(view, PAGE, &resident) && errno == ENOMEM);
	must(map_error(rank->domain, id, PAGE) == -EPERM);
	must(map_error(rank->domain, rank->join.status_offset, PAGE) == -EPERM);

	/* A domain of its own does not help, and the id means nothing there. */
	own = rank_join(domain_create());
	must(map_error(rank->domain, id, PAGE) == -EPERM);
	must(map_error(own.domain, id, PAGE) == -ENOENT);
	must(region_deregister(own.fd, id) == -ENOENT);
}

TEST_F(job, forked_child)
{
	pid_t pid;

	EXPECT_EQ(-1, madvise(self->view, LENGTH, MADV_DOFORK));
	pid = spawn();
	if (!pid) {
		check_outsider(&self->rank, self->region.id, self->view);
		_exit(0);
	}
	EXPECT_EQ(0, reap(pid));
}

TEST_F(job, other_user)
{
	pid_t pid = spawn();
	char path[64];

	if (!pid) {
		int domain = self->rank.domain;

		become_user(TEST_UID, 0);
		check_outsider(&self->rank, self->region.id, self->view);
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", getppid(),
			 domain);
		must(open(path, O_RDONLY) < 0 && errno == EACCES);

		/* It was given the domain, so it may join: nothing else counts. */
		rank_join(domain);
		must(filled(map(domain, self->region.id, LENGTH), LENGTH, 1));
		_exit(0);
	}
	EXPECT_EQ(0, reap(pid));
}

TEST_F(job, member_stays_within_region)
{
	struct rank peer = rank_join(self->rank.domain);
	struct region next = region_register(peer.fd, self->buf, PAGE);
	uint64_t id = self->region.id;

	EXPECT_EQ(0, map_error(peer.domain, id + LENGTH - PAGE, PAGE));
	EXPECT_EQ(-EINVAL, map_error(peer.domain, id, LENGTH + PAGE));
	EXPECT_EQ(-EINVAL, map_error(peer.domain, id + PAGE, LENGTH));
	EXPECT_EQ(-EINVAL, map_error(peer.domain, peer.join.status_offset,
				     peer.join.status_bytes + PAGE));
	EXPECT_EQ(-ENOENT, map_error(peer.domain, 0, 2 * PAGE));
	EXPECT_EQ(-ENOENT, map_error(peer.domain, next.id + PAGE, PAGE));
	EXPECT_EQ(MAP_FAILED,
		  mremap(self->view, LENGTH, LENGTH + PAGE, MREMAP_MAYMOVE));
	EXPECT_EQ(-ENOENT, region_deregister(peer.fd, id));
	EXPECT_EQ(-ENOENT, region_check(peer.fd, id));

	ASSERT_EQ(0, region_deregister(self->rank.fd, id));
	EXPECT_EQ(-ENOENT, map_error(peer.domain, id, PAGE));
	EXPECT_TRUE(zeroed(self->view, LENGTH));
	rank_close(&self->rank);
	rank_close(&peer);
	EXPECT_EQ(-EPERM, map_error(peer.domain, next.id, PAGE));
}

TEST_F(job, no_writable_mapping)
{
	int domain = self->rank.domain;
	uint64_t id = self->region.id;
	char path[64];

	EXPECT_EQ(-EACCES, try_map(domain, id, PAGE, PROT_RW, MAP_SHARED));
	EXPECT_EQ(-EINVAL, try_map(domain, id, PAGE, PROT_RW, MAP_PRIVATE));
	EXPECT_EQ(-EINVAL, try_map(domain, id, PAGE, PROT_READ, MAP_PRIVATE));
	EXPECT_EQ(-ENXIO,
		  try_map(self->rank.fd, id, PAGE, PROT_READ, MAP_SHARED));
	EXPECT_EQ(-1, mprotect(self->view, LENGTH, PROT_RW));
	EXPECT_EQ(EACCES, errno);
	EXPECT_EQ(-1, mprotect(self->view, LENGTH, PROT_READ | PROT_EXEC));
	EXPECT_EQ(-1, mprotect((void *)self->rank.status, PAGE, PROT_RW));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", domain);
	EXPECT_EQ(-1, open(path, O_RDWR));
}

TEST_F(job, no_access_through_the_kernel)
{
	struct iovec view = { self->view, PAGE },
		     local = { self->buf + PAGE, 8 };
	int mem = open("/proc/self/mem", O_RDWR), link[2];

	ASSERT_GE(mem, 0);
	ASSERT_EQ(0, pipe(link));
	EXPECT_EQ(-1, pwrite(mem, "junk", 4, (off_t)self->view));
	EXPECT_EQ(EIO, errno);
	EXPECT_EQ(-1, process_vm_writev(getpid(), &local, 1, &view, 1, 0));
	EXPECT_EQ(EFAULT, errno);
	/* Even a reference for reading would outlive revocation. */
	EXPECT_EQ(-1, vmsplice(link[1], &view, 1, 0));
	EXPECT_EQ(EFAULT, errno);
	EXPECT_EQ(-EOPNOTSUPP, try_register(self->rank.fd, self->view, PAGE));
	send_value(link[1], 0);
	EXPECT_EQ(-1, read(link[0], self->view, 8));
	EXPECT_EQ(EFAULT, errno);
}

TEST_F(job, no_store_and_no_ptrace)
{
	int link[2], status;
	char *view;
	pid_t pid;

	ASSERT_EQ(0, pipe(link));
	pid = spawn();
	if (!pid) {
		view = map(rank_join(self->rank.domain).domain, self->region.id,
			   LENGTH);
		must(filled(view, LENGTH, 1));
		must(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		must(write(link[1], &view, sizeof(view)) == sizeof(view));
		fill(view, PAGE, 2);
		_exit(0);
	}
	close(link[1]);
	ASSERT_EQ(sizeof(view), read(link[0], &view, sizeof(view)));
	ASSERT_EQ(pid, waitpid(pid, &status, 0));
	ASSERT_TRUE(WIFSTOPPED(status));
	EXPECT_EQ(SIGSEGV, WSTOPSIG(status));
	EXPECT_EQ(-1, ptrace(PTRACE_POKEDATA, pid, view, NULL));
	EXPECT_EQ(EIO, errno);
	kill(pid, SIGKILL);
	EXPECT_EQ(-SIGKILL, reap(pid));
}

TEST_HARNESS_MAIN
