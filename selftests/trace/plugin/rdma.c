// SPDX-License-Identifier: MIT
/* What a plugin hears of paths rdma and verbs, between two nodes. */
#include "audit.h"
#include "../../harness/net/site.h"
#include "../../harness/selftest.h"

#define SEND 2
#define READ 4
#define RECEIVE 128

static void check_opcodes(int opcode)
{
	for_each_record(request, NCCL_NET_PLUGIN) {
		CHECK_EQ(request->ib.opcode, opcode);
		CHECK_EQ(request->ib.device, 0);
	}
}

static void messages(struct rank *r)
{
	/* More than one read takes. */
	const size_t bytes = 4 * MIB + 4 * KIB;
	struct path_mark mark = path_mark(r->comm);

	CHECK_EQ(audit_message(r, 400, NCCL_NET_IB_V1), 400);
	check_opcodes(r->rank ? RECEIVE : SEND);
	CHECK_EQ(audit_message(r, bytes, NCCL_NET_IB_V1), r->rank ? bytes : 0);
	check_opcodes(READ);
	CHECK_GE(audit_count(NCCL_PROXY_STEP), 1 + r->rank);
	if (r->rank)
		CHECK_PATH(&mark, site_path());
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 64 * KIB, 0);
	audit_finish(r);
}

TEST(rdma)
{
	RUN_SITE(.paths = { "rdma", "rdma" }, .before_init = audit_v6,
		 .body = messages);
}

TEST(verbs)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .before_init = audit_v5,
		 .body = messages);
}

TEST_HARNESS_MAIN
