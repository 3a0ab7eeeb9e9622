// SPDX-License-Identifier: MIT
/* As many keys as a context may have: slow on the debug kernel. */
#include "pair.h"

TEST_F(pair, key_limit)
{
	const size_t limit = 16384, batch = 1024, bytes = limit * PAGE;
	struct end *a = &self->a, wide;

	set_key_pages(1);
	ends_connect(a, &self->b);
	wide = *a;
	wide.place = region_register(a->rank.fd, pages_alloc(bytes), bytes).id;
	for (size_t first = 0; first < limit; first += batch) {
		for (size_t i = first; i < first + batch; i++)
			queue_add(&a->queue,
				  entry(&wide, ZCOLL_SQE_EXPORT, i * PAGE, 1));
		ASSERT_EQ(0, queue_ring(&a->queue));
		for (size_t i = 0; i < batch; i++)
			ASSERT_EQ(1, end_result(a));
	}
	EXPECT_EQ(-ENOSPC, end_run(a, entry(a, ZCOLL_SQE_EXPORT, 0, 1)));
	ASSERT_EQ(0, region_deregister(a->rank.fd, wide.place));
	EXPECT_EQ(1, end_run(a, entry(a, ZCOLL_SQE_EXPORT, 0, 1)));
}

TEST_HARNESS_MAIN
