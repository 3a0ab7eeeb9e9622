// SPDX-License-Identifier: MIT
/* A warm call by path pin allocates nothing. */
#define WARM_BYTES (512 * KIB)

#include "../harness/coll/warm.h"
#include "../harness/selftest.h"
#include "../harness/sum.h"

static void by_pin(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_EQ(warm_passes(r, MEM_MALLOC, NULL), 0);
	CHECK_GE(path_delta(&mark).bytes[ZCOLL_PATH_PIN], MIB);
}

TEST(nothing_is_allocated)
{
	RUN(.size = 3, .paths = "pin", .body = by_pin, .seconds = 60);
}

TEST_HARNESS_MAIN
