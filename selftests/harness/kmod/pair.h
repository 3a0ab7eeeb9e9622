/* SPDX-License-Identifier: MIT */
/* Two ends, not yet connected, that must leave nothing behind. */
#ifndef SELFTESTS_HARNESS_KMOD_PAIR_H
#define SELFTESTS_HARNESS_KMOD_PAIR_H

#include <kselftest_harness.h>

#include "end.h"

/* clang-format off */
FIXTURE(pair) {
	struct end a;
	struct end b;
};
/* clang-format on */

FIXTURE_SETUP(pair)
{
	set_key_pages(0);
	self->a = end_open();
	self->b = end_open();
}

FIXTURE_TEARDOWN(pair)
{
	end_close(&self->a);
	end_close(&self->b);
	EXPECT_TRUE(rdma_idle());
}

#endif /* SELFTESTS_HARNESS_KMOD_PAIR_H */
