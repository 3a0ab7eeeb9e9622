// SPDX-License-Identifier: MIT
/* A newcomer joins over RDMA again and again, and the member keeps nothing of it. */
#include <stdlib.h>

#include "../../harness/host.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#define CYCLES 5
#define BYTES (64 * KIB)

/* Rank 1 stops its networking, and so comes back as another process would. */
static void rejoin(struct rank *r, struct zcoll_comm *alone)
{
	struct zcoll_id id;

	if (alone)
		CHECK_OK(zcoll_grow_id_create(alone, &id));
	CHECK_OK(zcoll_broadcast(r->comm, &id, &id, sizeof(id), ZCOLL_U8, 0,
				 NULL));
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	if (alone) {
		struct zcoll_comm *old = r->comm;

		CHECK_OK(zcoll_grow(alone, &id, 0, 2, &r->comm, NULL));
		CHECK_OK(zcoll_destroy(old));
	} else {
		CHECK_OK(zcoll_destroy(r->comm));
		CHECK_OK(zcoll_init(&r->comm,
				    ZCOLL_INIT_OPTS(.id = &id, .rank = 1,
						    .nr_ranks = 2)));
	}
}

static void cycle(struct rank *r)
{
	enum zcoll_path path = site_path();
	float *data = malloc(BYTES);
	struct zcoll_comm *alone;
	int64_t pinned = 0;
	int descriptors = 0;

	CHECK_OK(zcoll_split(r->comm, r->rank ? ZCOLL_NO_COLOR : 0, 0, &alone,
			     NULL));
	unsetenv("ZCOLL_PATHS");
	for (int i = 0; i < CYCLES; i++) {
		struct zcoll_stats stats;

		rejoin(r, alone);
		stats = site_transfer(r->comm, data, BYTES, i);
		CHECK(!r->rank || stats.bytes[path] == BYTES);
		if (i != 1)
			continue;
		descriptors = count_entries("/proc/self/fd");
		pinned = proc_bytes("/proc/self/status", "VmPin:");
	}
	CHECK_LE(count_entries("/proc/self/fd"), descriptors + 1);
	CHECK_LE(proc_bytes("/proc/self/status", "VmPin:"), pinned + BYTES);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	CHECK_OK(zcoll_destroy(alone));
	free(data);
}

TEST(rdma)
{
	RUN_SITE(.paths = { "rdma", "rdma" }, .body = cycle);
}

TEST(verbs)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .body = cycle);
}

TEST_HARNESS_MAIN
