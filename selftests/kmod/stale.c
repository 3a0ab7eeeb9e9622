// SPDX-License-Identifier: MIT
/* The stale flag and CHECK, after each way of changing the owner's mapping. */
#include <kselftest_harness.h>
#include <poll.h>
#include <pthread.h>

#include "../harness/kmod/util.h"

#define LENGTH (200 * PAGE)
/* Each change is to this one page, which is not in CHECK's first batch. */
#define LAST (LENGTH - PAGE)

static void unmap(char *page)
{
	must(!munmap(page, PAGE));
}

static void map_fixed(char *page)
{
	must(mmap(page, PAGE, PROT_RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		  -1, 0) == page);
}

static void move(char *from, char *to)
{
	must(mremap(from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
}

static void move_away(char *page)
{
	move(page, pages_alloc(PAGE));
}

static void move_and_return(char *page)
{
	char *away = pages_alloc(PAGE);

	move(page, away);
	move(away, page);
}

static void discard(char *page)
{
	must(!madvise(page, PAGE, MADV_DONTNEED));
}

static void protect(char *page)
{
	must(!mprotect(page, PAGE, PROT_READ));
}

static void protect_and_restore(char *page)
{
	protect(page);
	must(!mprotect(page, PAGE, PROT_RW));
}

static void fork_and_write(char *page)
{
	pid_t pid = spawn();

	if (!pid) {
		memset(page, 0, PAGE);
		_exit(0);
	}
	must(!reap(pid));
}

/* clang-format off */
FIXTURE(owner) {
	struct rank rank;
};

FIXTURE_VARIANT(owner) {
	void (*change)(char *page);
	bool same_pages;
};

#define CHANGE(name, same) \
	FIXTURE_VARIANT_ADD(owner, name) { .change = (name), .same_pages = (same) }
/* clang-format on */

CHANGE(unmap, false);
CHANGE(map_fixed, false);
CHANGE(move_away, false);
CHANGE(discard, false);
CHANGE(protect, false);
CHANGE(move_and_return, true);
CHANGE(protect_and_restore, true);
CHANGE(fork_and_write, true);

FIXTURE_SETUP(owner)
{
	self->rank = rank_join(domain_create());
}

FIXTURE_TEARDOWN(owner)
{
	rank_close(&self->rank);
}

TEST_F(owner, raises_flag)
{
	struct rank *rank = &self->rank;
	char *buf = pages_alloc(LENGTH);
	struct region region = region_register(rank->fd, buf, LENGTH);
	struct region overlap = region_register(rank->fd, buf + LAST, PAGE);
	struct region beside = region_register(rank->fd, buf, LAST);
	char *view = map(rank->domain, region.id, LENGTH);
	uint64_t stale = region.id | ZCOLL_REGION_STALE;

	fill(buf, LENGTH, 1);
	ASSERT_EQ(region.id, region_state(rank, region));
	variant->change(buf + LAST);
	EXPECT_EQ(stale, region_state(rank, region));
	EXPECT_EQ(overlap.id | ZCOLL_REGION_STALE, region_state(rank, overlap));
	if (variant->change != fork_and_write) {
		EXPECT_EQ(beside.id, region_state(rank, beside));
	}
	/* Stale is not revoked. */
	EXPECT_TRUE(filled(view, LENGTH, 1));

	/* Older kernels copy a pinned page that has been write-protected. */
	if (variant->same_pages &&
	    !(variant->change == protect_and_restore && kernel_before(5, 19))) {
		EXPECT_EQ(0, region_check(rank->fd, region.id));
		fill(buf, LENGTH, 2);
		EXPECT_EQ(region.id, region_state(rank, region));
		EXPECT_TRUE(filled(view, LENGTH, 2));
	} else {
		EXPECT_EQ(-ESTALE, region_check(rank->fd, region.id));
		EXPECT_EQ(stale, region_state(rank, region));
		EXPECT_TRUE(filled(view, LENGTH, 1));
	}
}

static short polled(int fd)
{
	struct pollfd context = { .fd = fd, .events = POLLPRI };

	must(poll(&context, 1, 0) >= 0);
	return context.revents;
}

TEST_F(owner, poll_reports_what_may_have_been_unmapped)
{
	bool unmaps = variant->change != protect &&
		      variant->change != protect_and_restore &&
		      variant->change != fork_and_write;
	char *buf = pages_alloc(LENGTH);
	int fd = self->rank.fd;
	struct region region = region_register(fd, buf, LENGTH);

	EXPECT_EQ(0, polled(fd));
	variant->change(buf + LAST);
	EXPECT_EQ(unmaps ? POLLPRI : 0, polled(fd));
	if (!region_check(fd, region.id)) {
		EXPECT_EQ(0, polled(fd));
	}
	ASSERT_EQ(0, region_deregister(fd, region.id));
	EXPECT_EQ(0, polled(fd));
}

/* Pinning must break the sharing, and must not leave its own flag up. */
TEST(register_copy_on_write_pages)
{
	struct rank rank = rank_join(domain_create());
	char *buf = pages_alloc(2 * PAGE);
	struct region region;
	int go[2];
	pid_t pid;

	fill(buf, PAGE, 1);
	ASSERT_TRUE(zeroed(buf + PAGE, PAGE));
	ASSERT_EQ(0, pipe(go));
	pid = spawn();
	if (!pid) {
		receive_value(go[0]);
		_exit(!filled(buf, PAGE, 1));
	}
	region = region_register(rank.fd, buf, 2 * PAGE);
	fill(buf, 2 * PAGE, 2);
	EXPECT_EQ(region.id, region_state(&rank, region));
	EXPECT_TRUE(filled(map(rank.domain, region.id, 2 * PAGE), 2 * PAGE, 2));
	send_value(go[1], 0);
	EXPECT_EQ(0, reap(pid));
}

struct checker {
	int fd;
	uint64_t id;
};

static void *check_until_stale(void *arg)
{
	struct checker *checker = arg;
	int err;

	do {
		err = region_check(checker->fd, checker->id);
	} while (!err);
	return err == -ESTALE ? NULL : arg;
}

/* A CHECK that has passed the first page must not lower the flag for it. */
TEST(check_races_with_discard)
{
	struct rank rank = rank_join(domain_create());
	char *buf = pages_alloc(4 * MIB);

	for (int round = 0; round < 40; round++) {
		struct region region = region_register(rank.fd, buf, 4 * MIB);
		struct checker checker = { rank.fd, region.id };
		pthread_t thread;
		void *wrong;

		ASSERT_EQ(0, pthread_create(&thread, NULL, check_until_stale,
					    &checker));
		usleep(2000 + round * 50);
		discard(buf);
		pthread_join(thread, &wrong);
		ASSERT_EQ(NULL, wrong);
		ASSERT_EQ(region.id | ZCOLL_REGION_STALE,
			  region_state(&rank, region));
		ASSERT_EQ(0, region_deregister(rank.fd, region.id));
	}
}

TEST_HARNESS_MAIN
