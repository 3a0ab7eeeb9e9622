// SPDX-License-Identifier: MIT
/* A warm call over RDMA allocates nothing and plans nothing. */
#define WARM_BYTES (256 * KIB)

#include "../../harness/coll/warm.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

static void by_rdma(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_GE(warm_passes(r, MEM_MALLOC, NULL), 1);
	CHECK_GE(path_delta(&mark).bytes[site_path()], MIB);
	CHECK(zcoll_av_record(r->comm->multinode->av, r->rank)
		      ->net_addr.links[0]
		      .has_rdma);
}

TEST(rdma)
{
	RUN_SITE(.paths = { "rdma", "rdma" }, .body = by_rdma);
}

TEST(verbs)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .body = by_rdma);
}

TEST_HARNESS_MAIN
