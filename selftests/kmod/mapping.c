// SPDX-License-Identifier: MIT
/* Mapping a region: faults, populating, and revocation under a reader. */
#include <kselftest_harness.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "../harness/kmod/util.h"

TEST(peer_reads_and_owner_rewrites)
{
	struct rank owner = rank_join(domain_create());
	char *buf = pages_alloc(MIB);
	struct region region = region_register(owner.fd, buf, MIB);
	int link[2];
	pid_t pid;

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, link));
	pid = spawn();
	if (!pid) {
		struct rank peer = rank_join(owner.domain);
		char *view = map(peer.domain, region.id, MIB);

		peer.status = map(peer.domain, owner.join.status_offset,
				  owner.join.status_bytes);
		for (unsigned int seed = 1; seed <= 3; seed++) {
			must(receive_value(link[1]) == seed);
			must(region_state(&peer, region) == region.id);
			send_value(link[1], filled(view, MIB, seed));
		}
		receive_value(link[1]);
		must(zeroed(view, MIB));
		must(!region_state(&peer, region));
		_exit(0);
	}
	close(link[1]);
	ASSERT_EQ(0, region_check(owner.fd, region.id));
	for (unsigned int seed = 1; seed <= 3; seed++) {
		fill(buf, MIB, seed);
		send_value(link[0], seed);
		EXPECT_EQ(1, receive_value(link[0]));
	}
	ASSERT_EQ(0, region_deregister(owner.fd, region.id));
	send_value(link[0], 0);
	EXPECT_EQ(0, reap(pid));
}

TEST(close_revokes)
{
	struct rank owner = rank_join(domain_create());
	char *buf = pages_alloc(MIB);
	struct region region = region_register(owner.fd, buf, MIB);
	char *touched = map(owner.domain, region.id, MIB);
	char *untouched = map(owner.domain, region.id, MIB);

	fill(buf, MIB, 1);
	ASSERT_TRUE(filled(touched, MIB, 1));
	ASSERT_EQ(region.id, region_state(&owner, region));
	close(owner.fd);
	EXPECT_EQ(0, counter("pinned_bytes"));
	EXPECT_TRUE(zeroed(touched, MIB));
	EXPECT_TRUE(zeroed(untouched, MIB));
	EXPECT_TRUE(zeroed(owner.status, owner.join.status_bytes));
	EXPECT_TRUE(filled(buf, MIB, 1));
}

TEST(revocation_spares_others)
{
	struct rank a = rank_join(domain_create());
	struct rank b = rank_join(domain_create());
	char *buf = pages_alloc(PAGE), *views[3];
	struct region gone;
	long long faults;

	fill(buf, PAGE, 1);
	views[0] = map(a.domain, region_register(a.fd, buf, PAGE).id, PAGE);
	gone = region_register(a.fd, buf, PAGE);
	views[1] = map(a.domain, region_register(a.fd, buf, PAGE).id, PAGE);
	/* The same id in another domain. */
	region_register(b.fd, buf, PAGE);
	ASSERT_EQ(gone.id, region_register(b.fd, buf, PAGE).id);
	views[2] = map(b.domain, gone.id, PAGE);
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(0, populate(i < 2 ? a.fd : b.fd, views[i], PAGE));
	}

	faults = counter("faults");
	ASSERT_EQ(0, region_deregister(a.fd, gone.id));
	for (int i = 0; i < 3; i++) {
		EXPECT_TRUE(filled(views[i], PAGE, 1));
	}
	EXPECT_EQ(faults, counter("faults"));
}

TEST(faults_come_in_batches)
{
	struct rank rank = rank_join(domain_create());
	char *buf = pages_alloc(4 * MIB);
	struct region region = region_register(rank.fd, buf, 4 * MIB);
	long long faults = counter("faults"), mmaps = counter("mmaps");

	fill(buf, 4 * MIB, 1);
	EXPECT_TRUE(filled(map(rank.domain, region.id, 4 * MIB), 4 * MIB, 1));
	EXPECT_EQ(mmaps + 1, counter("mmaps"));
	EXPECT_GE(counter("faults") - faults, 2);
	EXPECT_LE(counter("faults") - faults, 3);
}

TEST(populate_range)
{
	struct rank rank = rank_join(domain_create());
	struct rank other = rank_join(domain_create());
	size_t length = 4 * MIB;
	char *buf = pages_alloc(length);
	struct region region = region_register(rank.fd, buf, length);
	char *view = map(rank.domain, region.id, length);
	long long faults = counter("faults");

	fill(buf, length, 1);
	EXPECT_EQ(0, populate(rank.fd, view + PAGE, length - PAGE));
	EXPECT_EQ(0, populate(rank.fd, view + PAGE, PAGE));
	EXPECT_EQ(0, memcmp(view + PAGE, buf + PAGE, length - PAGE));
	EXPECT_EQ(faults, counter("faults"));
	EXPECT_TRUE(filled(view, PAGE, 1));
	EXPECT_EQ(faults + 1, counter("faults"));

	EXPECT_EQ(-EINVAL, populate(rank.fd, view, 0));
	EXPECT_EQ(-EINVAL, populate(rank.fd, view + 1, PAGE));
	EXPECT_EQ(-EINVAL, populate(rank.fd, view, length + PAGE));
	EXPECT_EQ(-EINVAL, populate(rank.fd, view, -PAGE));
	EXPECT_EQ(-EINVAL, populate(rank.fd, buf, PAGE));
	EXPECT_EQ(-EINVAL, populate(rank.fd, NULL, PAGE));
	EXPECT_EQ(-EINVAL, populate(other.fd, view, PAGE));
	ASSERT_EQ(0, mprotect(view, PAGE, PROT_NONE));
	EXPECT_EQ(-EFAULT, populate(rank.fd, view, PAGE));
	ASSERT_EQ(0, region_deregister(rank.fd, region.id));
	EXPECT_EQ(-ENOENT, populate(rank.fd, view + PAGE, PAGE));
}

/* Cuts a mapping and moves its tail to an address that is aligned otherwise. */
static void split_and_move(struct __test_metadata *_metadata, char *buf)
{
	struct rank rank = rank_join(domain_create());
	size_t length = 4 * MIB, cut = 3 * PAGE, rest = length - cut;
	struct region region = region_register(rank.fd, buf, length);
	char *view = map(rank.domain, region.id, length);
	char *inner = map(rank.domain, region.id + cut, PAGE);
	char *moved = pages_alloc(rest + PAGE);

	fill(buf, length, 1);
	EXPECT_EQ(0, memcmp(inner, buf + cut, PAGE));
	EXPECT_TRUE(filled(view, length, 1));
	ASSERT_EQ(0, munmap(view + PAGE, cut - PAGE));
	if ((uintptr_t)(moved - view - cut) % HUGE_PAGE == 0)
		moved += PAGE;
	ASSERT_EQ(moved, mremap(view + cut, rest, rest,
				MREMAP_MAYMOVE | MREMAP_FIXED, moved));
	EXPECT_EQ(0, populate(rank.fd, moved, rest));
	EXPECT_EQ(0, memcmp(moved, buf + cut, rest));
	EXPECT_TRUE(filled(view, PAGE, 1));

	ASSERT_EQ(0, region_deregister(rank.fd, region.id));
	EXPECT_TRUE(zeroed(view, PAGE));
	EXPECT_TRUE(zeroed(inner, PAGE));
	EXPECT_TRUE(zeroed(moved, rest));
}

TEST(split_and_move_pages)
{
	split_and_move(_metadata, pages_alloc(4 * MIB));
}

TEST(split_and_move_huge)
{
	char *buf = thp_alloc(4 * MIB);

	ASSERT_NE(NULL, buf);
	split_and_move(_metadata, buf);
}

static bool kernel_has_huge_pfn_maps(void)
{
	struct utsname name;

	must(!uname(&name));
	return strverscmp(name.release, "6.12") >= 0;
}

/* The owner's range starts in the middle of a huge page, as malloc's do. */
TEST(huge_entries)
{
	struct rank rank = rank_join(domain_create());
	size_t length = 16 * HUGE_PAGE - 3 * PAGE;
	char *buf = thp_alloc(16 * HUGE_PAGE), *view;
	struct region region;
	long long tables, faults;

	ASSERT_NE(NULL, buf);
	buf += 3 * PAGE;
	fill(buf, length, 1);
	region = region_register(rank.fd, buf, length);

	/* With huge entries if the kernel has them, and then without. */
	for (int disable = 0; disable < 2; disable++) {
		ASSERT_EQ(0, prctl(PR_SET_THP_DISABLE, disable, 0, 0, 0));
		view = map(rank.domain, region.id, length);
		tables = file_value("/proc/self/status", "VmPTE:");
		ASSERT_EQ(0, populate(rank.fd, view, length));
		tables = (file_value("/proc/self/status", "VmPTE:") - tables) /
			 4;
		EXPECT_EQ(!disable && kernel_has_huge_pfn_maps(), tables < 8);

		faults = counter("faults");
		EXPECT_TRUE(filled(view, length, 1));
		EXPECT_EQ(faults, counter("faults"));
	}
}

struct race {
	struct rank rank;
	struct region region;
	char *view;
	pthread_barrier_t start;
	int reads;
};

/* Reads until the slot says revoked; non-NULL if it said so too late. */
static void *reader(void *arg)
{
	struct race *race = arg;
	size_t length = race->region.length;

	pthread_barrier_wait(&race->start);
	for (;;) {
		/* A new mapping each time, so that faults race too. */
		char *view = mmap(NULL, length, PROT_READ, MAP_SHARED,
				  race->rank.domain, (off_t)race->region.id);
		bool good;

		if (view == MAP_FAILED)
			return errno == ENOENT ? NULL : race;
		must(!munmap(race->view, length));
		race->view = view;
		race->reads++;
		good = filled(view, length, 1);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (!region_state(&race->rank, race->region))
			return NULL;
		if (!good)
			return race;
	}
}

TEST(revoke_under_reader)
{
	struct race race = { .rank = rank_join(domain_create()) };
	char *bufs[] = { pages_alloc(HUGE_PAGE), thp_alloc(HUGE_PAGE) };

	ASSERT_NE(NULL, bufs[1]);
	fill(bufs[0], HUGE_PAGE, 1);
	fill(bufs[1], HUGE_PAGE, 1);
	pthread_barrier_init(&race.start, NULL, 2);
	for (int round = 0; round < 60; round++) {
		pthread_t thread;
		void *wrong;

		race.region = region_register(race.rank.fd, bufs[round % 2],
					      HUGE_PAGE);
		race.view = map(race.rank.domain, race.region.id, HUGE_PAGE);
		ASSERT_EQ(0, pthread_create(&thread, NULL, reader, &race));
		pthread_barrier_wait(&race.start);
		usleep(round * 100);
		ASSERT_EQ(0, region_deregister(race.rank.fd, race.region.id));
		pthread_join(thread, &wrong);
		ASSERT_EQ(NULL, wrong);
		ASSERT_TRUE(zeroed(race.view, HUGE_PAGE));
	}
	EXPECT_GT(race.reads, 0);
}

TEST_HARNESS_MAIN
