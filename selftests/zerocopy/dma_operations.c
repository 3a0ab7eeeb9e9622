// SPDX-License-Identifier: MIT
/* Whatever only copies goes by dma, on any engine. TEST_SEED repeats a run. */
#include "../harness/coll/ends.h"
#include "../harness/coll/scene.h"
#include "../harness/selftest.h"
#include "../harness/coll/exchange.h"

static uint64_t seed;

/* Runs @job, and returns the bytes that engines moved meanwhile. */
static long engine_bytes(struct job *job)
{
	long before = module_stat("dma_bytes");

	job->arg = &seed;
	run_job(job, 0);
	return module_stat("dma_bytes") - before;
}

TEST(every_collective_at_odd_alignments)
{
	struct job job = { .paths = "dma", .body = copy_every_way };

	for (job.size = 1; job.size <= 3; job.size++)
		ASSERT_GT(engine_bytes(&job), 0);
}

static void every_form(struct rank *r)
{
	static const enum form forms[] = { ALLGATHERV, GATHERV, SCATTERV,
					   ALLTOALLV, ALLGATHER_COALESCED };
	uint64_t random = seed;

	for (size_t i = 0; i < 3 * ARRAY_SIZE(forms); i++) {
		struct script script = {
			.form = forms[i % ARRAY_SIZE(forms)],
			.paths = PATH_BIT(ZCOLL_PATH_DMA),
			.any_kind = true,
		};

		script.type = random_below(&random, NR_TYPES);
		script.bytes = 8 * KIB + random_below(&random, 64 * KIB);
		script.items = 1 + random_below(&random, 12);
		script.seed = random_below(&random, UINT64_MAX);
		/* A rank that works in place reads by pin. */
		if (script.form == ALLTOALLV)
			script.paths |= PATH_BIT(ZCOLL_PATH_PIN);
		script_run(r, &script);
	}
}

TEST(uneven_list_and_coalesced_forms)
{
	struct job job = { .size = 3, .paths = "dma", .body = every_form };

	ASSERT_GT(engine_bytes(&job), 0);
}

static void swap_lists(struct rank *r)
{
	const size_t count = 4 * KIB;
	struct exchange x = exchange_make(r->comm, ALLGATHER_CALL, MEM_MALLOC,
					  count * sizeof(float));
	const struct zcoll_span ins[] = { { x.in, count }, { x.in, count } };
	const struct zcoll_span outs[] = { { x.out, count },
					   { x.out + count, count } };

	CHECK_OK(zcoll_alltoall_list(r->comm, ins, outs, ZCOLL_F32, NULL));
	exchange_check(&x, ZCOLL_PATH_DMA);
}

TEST(uneven_alltoall_out_of_place)
{
	struct job job = { .size = 2, .paths = "dma", .body = swap_lists };

	ASSERT_EQ(16 * KIB * 2 * 2, engine_bytes(&job));
}

static void gather_once(struct rank *r)
{
	struct exchange x =
		exchange_make(r->comm, ALLGATHER_CALL, MEM_MALLOC, 64 * KIB);

	CHECK_OK(exchange_run(&x, NULL));
	exchange_check(&x, ZCOLL_PATH_DMA);
}

TEST(one_doorbell_for_all_blocks_and_our_own)
{
	struct job job = { .size = 3, .paths = "dma", .body = gather_once };
	long doorbells = module_stat("doorbells");
	long by_cpu = module_stat("cpu_copy_bytes");

	ASSERT_EQ(64 * KIB * 3 * 3, engine_bytes(&job));
	EXPECT_EQ(3, module_stat("doorbells") - doorbells);
	EXPECT_EQ(by_cpu, module_stat("cpu_copy_bytes"));
}

/* More copies than a ring has entries. */
#define NR_BLOBS 1100
#define BLOB 512

static void pass_blobs(struct rank *r)
{
	const size_t count = BLOB / sizeof(float);
	struct zcoll_stats stats = { .size = sizeof(stats) };
	struct zcoll_channel *channel = open_end(r);
	float *pool = map_pages(NR_BLOBS * (size_t)BLOB);
	struct zcoll_span blobs[NR_BLOBS];

	for (size_t i = 0; i < NR_BLOBS; i++) {
		blobs[i] =
			(struct zcoll_span){ pool + (NR_BLOBS - 1 - i) * count,
					     BLOB };
		if (!r->rank)
			values_fill(blobs[i].ptr, count, 0, i);
	}
	CHECK_OK(transfer(r, channel, blobs, NR_BLOBS, NULL));
	for (size_t i = 0; i < NR_BLOBS; i++)
		CHECK_VALUES(blobs[i].ptr, count, 0, i);
	CHECK_OK(zcoll_channel_get_stats(channel, &stats));
	CHECK_EQ(stats.bytes[ZCOLL_PATH_DMA], (long)r->rank * NR_BLOBS * BLOB);
	close_end(channel);
}

TEST(blobs_of_a_channel)
{
	ASSERT_EQ(NR_BLOBS * BLOB,
		  engine_bytes(ENDS(.paths = "dma", .body = pass_blobs)));
}

static void plans(struct rank *r)
{
	const struct zcoll_opts *ring = ZCOLL_OPTS(.algorithm = "ring");
	struct exchange x =
		exchange_make(r->comm, ALLGATHER_CALL, MEM_MALLOC, 64 * KIB);
	size_t count = x.block / sizeof(float);
	struct zcoll_stats delta;

	CHECK_OK(exchange_run(&x, ring));
	exchange_check(&x, ZCOLL_PATH_DMA);

	/* Of a ring's two halves, one reduces and one copies. */
	CHECK_OK(zcoll_allreduce(r->comm, x.in, x.out, count, ZCOLL_F32,
				 ZCOLL_SUM, ring));
	CHECK_SUMS(x.out, count, r->size, 0);
	delta = path_delta(&x.mark);
	CHECK_EQ(delta.bytes[ZCOLL_PATH_SHM], x.block / 2);
	CHECK_EQ(delta.bytes[ZCOLL_PATH_DMA], x.block / 2);
	CHECK_EQ(delta.bytes[ZCOLL_PATH_PIN], 0);
}

TEST(copy_steps_of_plans)
{
	struct job job = { .size = 2, .paths = "dma", .body = plans };

	ASSERT_EQ(2 * (64 + 32) * KIB, engine_bytes(&job));
}

int main(int argc, char **argv)
{
	seed = test_seed();
	return test_harness_run(argc, argv);
}
