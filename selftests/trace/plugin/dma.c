// SPDX-License-Identifier: MIT
/* What a plugin hears of path dma. */
#include "audit.h"
#include "../../harness/coll/exchange.h"
#include "../../harness/selftest.h"

#define OF_AN_ENGINE (NCCL_CE_COLL | NCCL_CE_SYNC | NCCL_CE_BATCH)
#define BYTES (64 * KIB)

static struct exchange gather(struct rank *r, const struct zcoll_opts *opts)
{
	struct exchange x =
		exchange_make(r->comm, ALLGATHER_CALL, MEM_MALLOC, BYTES);

	audit_forget();
	CHECK_OK(exchange_run(&x, opts));
	exchange_check(&x, ZCOLL_PATH_DMA);
	return x;
}

static void hear_engine(struct rank *r)
{
	for (int run = 0; run < 2; run++) {
		struct exchange x = gather(r, NULL);
		const struct nccl_event *coll =
			&audit_only(NCCL_CE_COLL)->event;
		const struct record *batch = audit_only(NCCL_CE_BATCH);

		CHECK(coll->parent == audit_only(NCCL_COLL_API));
		CHECK_TEXT(coll->ce_coll.call.func, "AllGather");
		CHECK(coll->ce_coll.call.in == x.in);
		CHECK(coll->ce_coll.call.out == x.out);
		CHECK_EQ(coll->ce_coll.call.sequence, run);
		CHECK_EQ(coll->ce_coll.sequence, run);
		CHECK_EQ(coll->ce_coll.nr_batches, 1);
		CHECK_EQ(coll->ce_coll.batch_size, 2);
		CHECK_EQ(batch->event.ce_batch.nr_copies, 2);
		CHECK_EQ(batch->event.ce_batch.bytes, 2 * BYTES);
		CHECK(audit_only(NCCL_CE_SYNC)->event.ce_sync.closing);
	}
	gather(r, ZCOLL_OPTS(.algorithm = "ring"));
	CHECK_EQ(audit_only(NCCL_CE_COLL)->event.ce_coll.nr_batches, 0);
	CHECK_EQ(audit_only(NCCL_CE_BATCH)->event.ce_batch.bytes, BYTES);

	store_relaxed(seen->mask, NCCL_CE_BATCH);
	gather(r, NULL);
	CHECK_EQ(audit_types(),
		 NCCL_GROUP_API | NCCL_COLL_API | NCCL_CE_COLL | NCCL_CE_BATCH);
	audit_finish(r);
}

static void hear_no_engine(struct rank *r)
{
	gather(r, NULL);
	audit_only(NCCL_KERNEL_CH);
	CHECK_EQ(audit_count(OF_AN_ENGINE), 0);
	audit_finish(r);
}

TEST(version_6_hears_of_the_engine)
{
	run_job(&(struct job){ .size = 2,
			       .paths = "dma",
			       .before_init = audit_v6,
			       .body = hear_engine },
		0);
}

TEST(version_5_does_not)
{
	run_job(&(struct job){ .size = 2,
			       .paths = "dma",
			       .before_init = audit_v5,
			       .body = hear_no_engine },
		0);
}

TEST_HARNESS_MAIN
