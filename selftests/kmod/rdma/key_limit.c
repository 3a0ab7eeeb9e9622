// SPDX-License-Identifier: MIT
/* As many keys as a context may have: slow on the debug kernel. */
#include "../../harness/kmod/pair.h"

#define LIMIT ((size_t)16384)
#define BATCH ((size_t)1024)

/* Gives @end this many keys of a page each, and returns their region. */
static uint64_t export_pages(const struct end *end, size_t count)
{
	size_t bytes = count * PAGE;
	struct end wide = *end;

	wide.place =
		region_register(end->rank.fd, pages_alloc(bytes), bytes).id;
	for (size_t first = 0; first < count; first += BATCH) {
		for (size_t i = first; i < first + BATCH; i++)
			queue_add(&end->queue,
				  entry(&wide, ZCOLL_SQE_EXPORT, i * PAGE, 1));
		must(!queue_ring(&end->queue));
		for (size_t i = 0; i < BATCH; i++)
			must(end_result(end) == 1);
	}
	return wide.place;
}

/* Connects on a device whose MRs hold this many pages, and fills the quota. */
static bool has_limit(struct end *a, struct end *b, size_t pages, size_t limit)
{
	struct zcoll_sqe more;
	uint64_t place;

	shim_load();
	shim_set("list_length", pages);
	set_key_pages(1);
	ends_connect(a, b);
	shim_set("list_length", 0);
	place = export_pages(a, limit);
	more = entry(a, ZCOLL_SQE_EXPORT, 0, 1);
	return end_run(a, more) == -ENOSPC &&
	       !region_deregister(a->rank.fd, place) && end_run(a, more) == 1;
}

/* The keys may cover as much as LIMIT keys of 4096 pages would. */
TEST_F(pair, key_limit_rises_as_keys_shrink)
{
	_Static_assert(LIMIT * 4096 / 3855 == LIMIT + BATCH, "whole batches");
	EXPECT_TRUE(has_limit(&self->a, &self->b, 3855, LIMIT + BATCH));
}

TEST_HARNESS_MAIN
