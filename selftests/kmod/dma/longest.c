// SPDX-License-Identifier: MIT
/* The limit on one entry's length, where the regions are long enough for more. */
#include <sys/mman.h>

#include <kselftest_harness.h>

#include "../../harness/kmod/scene.h"

#define PIECE (4 * MIB)
#define LENGTH (ZCOLL_MAX_ENTRY_BYTES + PIECE)
#define LAST (ZCOLL_MAX_ENTRY_BYTES - PIECE)

/* One piece, mapped over and over, and from LAST on two pieces of their own. */
static char *repeated_alloc(void)
{
	int fd = memfd_create("test", 0);
	char *buf = pages_alloc(LENGTH);

	must(fd >= 0 && !ftruncate(fd, PIECE));
	for (size_t at = 0; at < LAST; at += PIECE)
		must(mmap(buf + at, PIECE, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_FIXED, fd, 0) == buf + at);
	close(fd);
	return buf;
}

TEST(at_the_limit_and_past_it)
{
	struct rank rank = rank_join(domain_create());
	struct queue queue = queue_open(rank.fd, 8, 8);
	char *source = repeated_alloc(), *target = repeated_alloc();
	struct zcoll_sqe sqe;

	fill(source, PIECE, 1);
	fill(source + LAST, PIECE, 2);
	fill(source + LAST + PIECE, PIECE, 3);
	sqe = copy_entry(region_register(rank.fd, target, LENGTH).id,
			 region_register(rank.fd, source, LENGTH).id,
			 ZCOLL_MAX_ENTRY_BYTES + 1);
	EXPECT_EQ(-EINVAL, queue_run(&queue, sqe).result);
	EXPECT_TRUE(zeroed(target, PIECE));

	sqe.length--;
	EXPECT_EQ(ZCOLL_MAX_ENTRY_BYTES, queue_run(&queue, sqe).result);
	EXPECT_TRUE(filled(target, PIECE, 1));
	EXPECT_TRUE(filled(target + LAST, PIECE, 2));
	EXPECT_TRUE(zeroed(target + LAST + PIECE, PIECE));
}

TEST_HARNESS_MAIN
