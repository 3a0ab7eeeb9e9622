// SPDX-License-Identifier: MIT
/* Ranks that disagree, and bad arguments. */
#include "../harness/each_path.h"
#include "../harness/coll/scene.h"

#define RANKS 3
#define COUNT ((size_t)5000)

struct quarrel {
	int (*call)(struct rank *r, float *in, float *out);
	const char *message;
};

static const size_t even[RANKS] = { COUNT, COUNT, COUNT };

/* Rank @who has @count for block @index. */
static const size_t *but(const struct rank *r, int who, int index, size_t count)
{
	static size_t counts[RANKS];

	memcpy(counts, even, sizeof(even));
	if (r->rank == who)
		counts[index] = count;
	return counts;
}

static int allgatherv(struct rank *r, float *in, float *out)
{
	return zcoll_allgatherv(r->comm, in, COUNT, out, but(r, 2, 0, 7), NULL,
				ZCOLL_F32, NULL);
}

static int own_block(struct rank *r, float *in, float *out)
{
	return zcoll_allgatherv(r->comm, out, COUNT, out, but(r, 1, 1, 7), NULL,
				ZCOLL_F32, NULL);
}

static int gatherv(struct rank *r, float *in, float *out)
{
	return zcoll_gatherv(r->comm, in, r->rank == 2 ? 0 : COUNT, out, even,
			     NULL, ZCOLL_F32, 1, NULL);
}

static int scatterv(struct rank *r, float *in, float *out)
{
	return zcoll_scatterv(r->comm, in, even, NULL, out,
			      r->rank == 1 ? 0 : COUNT, ZCOLL_F32, 0, NULL);
}

static int alltoallv(struct rank *r, float *in, float *out)
{
	return zcoll_alltoallv(r->comm, in, but(r, 1, 2, COUNT - 1), NULL, out,
			       even, NULL, ZCOLL_F32, NULL);
}

static int reduce_scatterv(struct rank *r, float *in, float *out)
{
	return zcoll_reduce_scatterv(r->comm, in, out, but(r, 0, 2, 1),
				     ZCOLL_F32, ZCOLL_SUM, NULL);
}

static int even_and_uneven(struct rank *r, float *in, float *out)
{
	if (!r->rank)
		return zcoll_allgather(r->comm, in, out, COUNT, ZCOLL_F32,
				       NULL);
	return zcoll_allgatherv(r->comm, in, COUNT, out, even, NULL, ZCOLL_F32,
				NULL);
}

static int scan_and_exscan(struct rank *r, float *in, float *out)
{
	return (r->rank ? zcoll_exscan : zcoll_scan)(
		r->comm, in, out, COUNT, ZCOLL_F32, ZCOLL_SUM, NULL);
}

/* The totals agree, here and below. */
static int items_are_cut_elsewhere(struct rank *r, float *in, float *out)
{
	size_t cut = r->rank == 2 ? 10 : 11;
	const struct zcoll_item items[] = {
		{ in, out, cut },
		{ in + cut, out + cut, COUNT - cut },
	};

	return zcoll_allreduce_coalesced(r->comm, items, 2, ZCOLL_F32,
					 ZCOLL_SUM, NULL);
}

static int one_more_item(struct rank *r, float *in, float *out)
{
	const struct zcoll_item items[2] = { { in, out, 4 } };

	return zcoll_allgather_coalesced(r->comm, items, 1 + (r->rank == 1),
					 ZCOLL_F32, NULL);
}

static void quarrel(struct rank *r)
{
	const struct quarrel *q = r->arg;
	struct buffer in = floats_for(r, RANKS * COUNT);
	struct buffer out = floats_for(r, RANKS * COUNT);

	CHECK_EQ(q->call(r, in.data, out.data), -EPROTO);
	CHECK_MESSAGE("%s", q->message);
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -EPROTO);
	buffer_free(&in);
	buffer_free(&out);
}

TEST_F(path, a_difference_fails_every_rank)
{
	static const struct quarrel quarrels[] = {
		{ allgatherv, "rank 0 gives 5000, rank 2 expects 7" },
		{ own_block, "rank 1 gives 5000, rank 1 expects 7" },
		{ gatherv, "rank 2 gives 0, rank 1 expects 5000" },
		{ scatterv, "rank 0 gives 5000, rank 1 expects 0" },
		{ alltoallv, "rank 1 gives 4999, rank 2 expects 5000" },
		{ reduce_scatterv, "rank 0 gives 1, rank 2 expects 5000" },
		{ even_and_uneven,
		  "rank 0 has allgather, rank 1 has allgatherv" },
		{ scan_and_exscan, "rank 0 has scan, rank 1 has exscan" },
		{ items_are_cut_elsewhere, "disagree on the items' counts" },
		{ one_more_item, "disagree on the items' counts" },
	};
	struct job job = { .size = RANKS,
			   .paths = variant->name,
			   .body = quarrel };

	for (size_t i = 0; i < ARRAY_SIZE(quarrels); i++) {
		job.arg = &quarrels[i];
		ASSERT_EQ(0, job_run(&job));
	}
}

#define REFUSED(call, message)                \
	do {                                  \
		CHECK_EQ(call, -EINVAL);      \
		CHECK_MESSAGE("%s", message); \
	} while (0)

#define SIZES(...) ((const size_t[]){ __VA_ARGS__ })
#define SPANS(...) ((const struct zcoll_span[]){ __VA_ARGS__ })
#define ITEMS(...) ((const struct zcoll_item[]){ __VA_ARGS__ })

static void bad_blocks(struct zcoll_comm *c, float *a, float *b)
{
	const size_t *two = SIZES(2, 2), most = SIZE_MAX >> 10;
	enum zcoll_type t = ZCOLL_F32;

	REFUSED(zcoll_allgatherv(NULL, a, 2, b, two, NULL, t, NULL),
		"communicator is NULL");
	REFUSED(zcoll_allgatherv(c, a, 2, b, two, NULL, 99, NULL),
		"not a type");
	REFUSED(zcoll_gatherv(c, a, 2, b, two, NULL, t, 2, NULL), "root 2");
	REFUSED(zcoll_allgatherv(c, a, 2, b, NULL, NULL, t, NULL),
		"output counts is NULL");
	REFUSED(zcoll_scatter_list(c, NULL, b, 2, t, 0, NULL),
		"input spans is NULL");
	REFUSED(zcoll_reduce_scatterv(c, a, b, NULL, t, ZCOLL_SUM, NULL),
		"input counts is NULL");
	REFUSED(zcoll_allgatherv(c, a, 0, NULL, SIZES(0, 2), SIZES(0, 4), t,
				 NULL),
		"output buffer is NULL (block 1)");
	REFUSED(zcoll_allgather_list(c, a, 2,
				     SPANS({ b, 2 }, { (char *)b + 9, 2 }), t,
				     NULL),
		"misaligned");
	REFUSED(zcoll_allgatherv(c, a, 2, b, SIZES(2, SIZE_MAX), NULL, t, NULL),
		"more than any buffer");
	REFUSED(zcoll_allgatherv(c, a, 2, b, two, SIZES(0, SIZE_MAX / 4), t,
				 NULL),
		"offset");
	REFUSED(zcoll_scatterv(c, a, SIZES(most, most), SIZES(0, 0), b, 2, t, 0,
			       NULL),
		"add up");
	REFUSED(zcoll_allgatherv(c, a, 2, b, two, SIZES(1, 0), t, NULL),
		"overlap");
	REFUSED(zcoll_allgatherv(c, b + 2, 2, b, two, NULL, t, NULL),
		"overlap");
	REFUSED(zcoll_scatterv(c, a, two, NULL, a + 2, 2, t, 0, NULL),
		"overlap");
	REFUSED(zcoll_alltoallv(c, a, two, NULL, a, SIZES(2, 3), NULL, t, NULL),
		"overlap");
	REFUSED(zcoll_alltoall_list(c, SPANS({ a, 2 }, { b, 2 }),
				    SPANS({ b, 2 }, { a, 2 }), t, NULL),
		"overlap");
	REFUSED(zcoll_reduce_scatterv(c, a, b, two, t, ZCOLL_XOR, NULL),
		"for integers");
	REFUSED(zcoll_reduce_scatterv(c, a, b, two, t, ZCOLL_USER, NULL),
		"combine");
}

static void bad_items(struct zcoll_comm *c, float *a, float *b)
{
	const size_t most = SIZE_MAX >> 10;
	enum zcoll_type t = ZCOLL_F32;

	REFUSED(zcoll_allgather_coalesced(c, NULL, 1, t, NULL),
		"items is NULL");
	REFUSED(zcoll_allgather_coalesced(c, ITEMS({ a, b, 1 }), SIZE_MAX, t,
					  NULL),
		"more than any array");
	REFUSED(zcoll_allgather_coalesced(c, ITEMS({ a, b, most }), 1, t, NULL),
		"more than any buffer");
	REFUSED(zcoll_allgather_coalesced(c, ITEMS({ a, b, 1 }, { a, NULL, 1 }),
					  2, t, NULL),
		"output buffer is NULL (item 1)");
	REFUSED(zcoll_allgather_coalesced(
			c, ITEMS({ a, b, 2 }, { a, b + 3, 2 }), 2, t, NULL),
		"overlap");
	REFUSED(zcoll_allreduce_coalesced(c, ITEMS({ a, a, 2 }, { a, a, 2 }), 2,
					  t, ZCOLL_SUM, NULL),
		"overlap");
	REFUSED(zcoll_reduce_scatter_coalesced(c, ITEMS({ a, a + 2, 2 }), 1, t,
					       ZCOLL_SUM, NULL),
		"overlap");
	REFUSED(zcoll_allreduce_coalesced(c, ITEMS({ a, b, 2 }), 1, t,
					  ZCOLL_PREMUL_SUM, NULL),
		"scale");
	REFUSED(zcoll_scan(c, a, a + 1, 2, t, ZCOLL_SUM, NULL), "overlap");
	REFUSED(zcoll_allreduce(c, a, b, 2, t, ZCOLL_USER, NULL), "combine");
	REFUSED(zcoll_scan(c, a, b, 2, t, ZCOLL_USER + 1, NULL),
		"not a reduction");
}

/* Only rank 0 errs: had a call happened, the ranks would be out of step. */
static void misuse(struct rank *r)
{
	struct buffer a = floats_for(r, 16), b = floats_for(r, 16);

	if (!r->rank) {
		bad_blocks(r->comm, a.data, b.data);
		bad_items(r->comm, a.data, b.data);
	}
	CHECK(buffer_untouched(&a) && buffer_untouched(&b));
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 16, 0);
	buffer_free(&a);
	buffer_free(&b);
}

TEST(bad_arguments_send_nothing)
{
	struct job job = { .size = 2, .body = misuse };

	ASSERT_EQ(0, job_run(&job));
}

static void share_inputs(struct rank *r)
{
	int in[2] = { 10 * r->rank, 10 * r->rank + 1 }, out[4];

	CHECK_OK(zcoll_alltoallv(r->comm, in, SIZES(2, 2), SIZES(0, 0), out,
				 SIZES(2, 2), NULL, ZCOLL_I32, NULL));
	CHECK(!memcmp(out, (int[]){ 0, 1, 10, 11 }, sizeof(out)));
	CHECK_OK(zcoll_allreduce_coalesced(
		r->comm, ITEMS({ in, out + 2, 2 }, { in, out, 2 }), 2,
		ZCOLL_I32, ZCOLL_SUM, NULL));
	CHECK(!memcmp(out, (int[]){ 10, 12, 10, 12 }, sizeof(out)));
}

TEST(inputs_may_overlap_each_other)
{
	struct job job = { .size = 2, .body = share_inputs };

	ASSERT_EQ(0, job_run(&job));
}

/* Items whose inputs and outputs lie in @cells in a random order. */
static void shuffle(struct zcoll_item *items, size_t nr, char *cells,
		    uint64_t *random)
{
	for (size_t i = 0; i < nr; i++) {
		size_t in = random_below(random, i + 1);
		size_t out = random_below(random, i + 1);

		items[i].count = 2;
		items[i].in = items[in].in;
		items[in].in = cells + 4 * i;
		items[i].out = items[out].out;
		items[out].out = cells + 4 * i + 2;
	}
}

/* A quadratic test of this many items would outlast the watchdog. */
static void hide_overlaps(struct rank *r)
{
	const size_t most = 300000;
	struct zcoll_item *items = calloc(most, sizeof(*items));
	char *cells = calloc(most + 1, 4);
	uint64_t random = *(const uint64_t *)r->arg;

	CHECK(items && cells);
	for (size_t i = 0; i <= 400; i++) {
		size_t nr = i ? 2 + i / 4 : most;
		struct zcoll_item *item = &items[random_below(&random, nr)];

		shuffle(items, nr, cells, &random);
		CHECK_OK(zcoll_allreduce_coalesced(r->comm, items, nr, ZCOLL_U8,
						   ZCOLL_SUM, NULL));
		if (i % 2)
			item->in = (const char *)item->in + 1;
		else
			item->out = items[(item - items + 1) % nr].out;
		REFUSED(zcoll_allreduce_coalesced(r->comm, items, nr, ZCOLL_U8,
						  ZCOLL_SUM, NULL),
			"overlap");
	}
	free(items);
	free(cells);
}

TEST(one_overlap_among_many_is_found)
{
	uint64_t seed = test_seed();
	struct job job = { .size = 1, .body = hide_overlaps, .arg = &seed };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
