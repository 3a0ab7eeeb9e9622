// SPDX-License-Identifier: MIT
/* The arithmetic rules by worked examples, which also pin the reference. */
#include <inttypes.h>
#include <math.h>

#include "../harness/each_path.h"
#include "../harness/coll/reference.h"

#define MOST 7

/* With @rotate, the result is the same whichever rank has the first input. */
struct example {
	const char *name;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	int ranks;
	uint64_t in[MOST];
	uint64_t out;
	uint64_t scales[MOST];
	bool rotate;
};

#define F32_ONE 0x3f800000
#define F32_HALF 0x3f000000
#define F32_2_TO_24 0x4b800000
#define F32_MINUS_2_TO_24 0xcb800000

/* clang-format off */
static const struct example examples[] = {
	{ "256 + 1 + 1 + 1 + 1 is 260", ZCOLL_BF16, ZCOLL_SUM, 5,
	  { 0x4380, 0x3f80, 0x3f80, 0x3f80, 0x3f80 }, 0x4382, .rotate = true },
	{ "2048 + 1 + 1 + 1 + 1 is 2052", ZCOLL_F16, ZCOLL_SUM, 5,
	  { 0x6800, 0x3c00, 0x3c00, 0x3c00, 0x3c00 }, 0x6802, .rotate = true },
	{ "16 + 1 + 1 + 1 + 1 is 20", ZCOLL_F8_E4M3, ZCOLL_SUM, 5,
	  { 0x58, 0x38, 0x38, 0x38, 0x38 }, 0x5a, .rotate = true },
	{ "8 + 1 + 1 + 1 + 1 is 12", ZCOLL_F8_E5M2, ZCOLL_SUM, 5,
	  { 0x48, 0x3c, 0x3c, 0x3c, 0x3c }, 0x4a, .rotate = true },
	{ "the average of 60000 is 60000", ZCOLL_F16, ZCOLL_AVG, 5,
	  { 0x7b53, 0x7b53, 0x7b53, 0x7b53, 0x7b53 }, .out = 0x7b53 },
	{ "256 + 1 ties down to even", ZCOLL_BF16, ZCOLL_SUM, 2,
	  { 0x4380, 0x3f80 }, .out = 0x4380 },
	{ "258 + 1 ties up to even", ZCOLL_BF16, ZCOLL_SUM, 2,
	  { 0x4381, 0x3f80 }, .out = 0x4382 },

	{ "60000 + 60000 is infinite", ZCOLL_F16, ZCOLL_SUM, 2,
	  { 0x7b53, 0x7b53 }, .out = 0x7c00 },
	{ "-57344 - 57344 is infinite", ZCOLL_F8_E5M2, ZCOLL_SUM, 2,
	  { 0xfb, 0xfb }, .out = 0xfc },
	{ "448 + 16 ties down to 448", ZCOLL_F8_E4M3, ZCOLL_SUM, 2,
	  { 0x7e, 0x58 }, .out = 0x7e },
	{ "448 + 18 is NaN", ZCOLL_F8_E4M3, ZCOLL_SUM, 2,
	  { 0x7e, 0x59 }, .out = 0x7f },
	{ "-448 - 448 is the positive NaN", ZCOLL_F8_E4M3, ZCOLL_SUM, 2,
	  { 0xfe, 0xfe }, .out = 0x7f },
	{ "infinities cancel to the positive NaN", ZCOLL_F32, ZCOLL_SUM, 2,
	  { 0x7f800000, 0xff800000 }, 0x7fc00000, .rotate = true },
	{ "subnormals add", ZCOLL_F32, ZCOLL_SUM, 2, { 1, 2 }, .out = 3 },

	/* Left to right, each 1 would be lost against 2^24. */
	{ "four sum as (0 1) (2 3)", ZCOLL_F32, ZCOLL_SUM, 4,
	  { F32_2_TO_24, 0, F32_ONE, F32_ONE }, .out = F32_2_TO_24 + 1 },
	{ "three sum as (0 1) 2", ZCOLL_F32, ZCOLL_SUM, 3,
	  { F32_ONE, F32_2_TO_24, F32_MINUS_2_TO_24 }, .out = 0 },
	{ "seven end with (4 5) 6", ZCOLL_F32, ZCOLL_SUM, 7,
	  { F32_ONE, 0, 0, 0, F32_ONE, F32_2_TO_24, F32_MINUS_2_TO_24 },
	  .out = F32_ONE },
	{ "5 / 3 is a division, not 5 * (1 / 3)", ZCOLL_F32, ZCOLL_AVG, 3,
	  { 0x40a00000, 0, 0 }, 0x3fd55555, .rotate = true },
	{ "2 * 0.5 + 3 * 2 is 7", ZCOLL_BF16, ZCOLL_PREMUL_SUM, 2,
	  { 0x4000, 0x4040 }, 0x40e0, .scales = { F32_HALF, 0x40000000 } },
	{ "a product is rounded before it is added", ZCOLL_F32,
	  ZCOLL_PREMUL_SUM, 2, { 0x3f800001, 0xbf800002 }, 0,
	  .scales = { 0x3f800001, F32_ONE }, .rotate = true },

	{ "one rank's NaN is made canonical", ZCOLL_F32, ZCOLL_MAX, 1,
	  { 0xff800123 }, .out = 0x7fc00000 },
	{ "one rank's input is scaled", ZCOLL_F16, ZCOLL_PREMUL_SUM, 1,
	  { 0x4000 }, 0x3c00, .scales = { F32_HALF } },
	{ "one rank's -0 stays", ZCOLL_F32, ZCOLL_SUM, 1,
	  { 0x80000000 }, .out = 0x80000000 },

	{ "the average of 3 and 4 is 3", ZCOLL_I32, ZCOLL_AVG, 2,
	  { 3, 4 }, .out = 3 },
	{ "the average of -3 and -4 is -3", ZCOLL_I32, ZCOLL_AVG, 2,
	  { 0xfffffffd, 0xfffffffc }, .out = 0xfffffffd },
	{ "100 and 100 wrap to -56 before the division", ZCOLL_I8, ZCOLL_AVG, 2,
	  { 100, 100 }, .out = 0xe4 },
	{ "200 and 200 wrap to 144 before the division", ZCOLL_U8, ZCOLL_AVG, 2,
	  { 200, 200 }, .out = 72 },
	{ "a 64-bit average is exact", ZCOLL_U64, ZCOLL_AVG, 3,
	  { UINT64_MAX, 0, 0 }, .out = 0x5555555555555555 },
	{ "16384 + 16384 wraps", ZCOLL_I16, ZCOLL_SUM, 2,
	  { 0x4000, 0x4000 }, .out = 0x8000 },
	{ "signed, all ones is the lesser", ZCOLL_I64, ZCOLL_MIN, 2,
	  { UINT64_MAX, 1 }, UINT64_MAX, .rotate = true },
	{ "unsigned, all ones is the greater", ZCOLL_U64, ZCOLL_MIN, 2,
	  { UINT64_MAX, 1 }, 1, .rotate = true },
	{ "100 * 3 + 5 * -1 wraps to 39", ZCOLL_I8, ZCOLL_PREMUL_SUM, 2,
	  { 100, 5 }, 39, .scales = { 3, 0xff } },
};
/* clang-format on */

/* All tail; then a vector body and a tail, in a message that is not small. */
static const size_t counts[] = { 7, 2 * KIB + 7 };

static void run_count(struct rank *r, const struct example *e, int turn,
		      size_t count)
{
	enum mem_kind kind = mem_for_path(r->job->paths);
	struct buffer in = buffer_alloc(kind, count * ref_size(e->type), 0);
	struct buffer out = buffer_alloc(kind, in.bytes, 0);
	struct path_mark mark = path_mark(r->comm);
	int mine = (r->rank + turn) % r->size;

	check_context("%s: %s of %zu %s, turn %d", e->name,
		      zcoll_reduction_name(e->reduction), count,
		      zcoll_type_name(e->type), turn);
	for (size_t i = 0; i < count; i++)
		ref_store(e->type, in.data, i, e->in[mine]);
	CHECK_OK(zcoll_allreduce(r->comm, in.data, out.data, count, e->type,
				 e->reduction,
				 ZCOLL_OPTS(.scale = &e->scales[mine])));
	for (size_t i = 0; i < count; i++)
		if (ref_load(e->type, out.data, i) != e->out)
			FAIL_RANK("[%zu] is %#" PRIx64 ", not %#" PRIx64, i,
				  ref_load(e->type, out.data, i), e->out);
	if (r->size > 1 && count > 2 * KIB)
		CHECK_PATH(&mark, path_by_name(r->job->paths));
	buffer_free(&out);
	buffer_free(&in);
}

static void run_example(struct rank *r, const struct example *e)
{
	for (int turn = 0; turn < (e->rotate ? r->size : 1); turn++)
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
			run_count(r, e, turn, counts[i]);
}

static void run_examples(struct rank *r)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		if (examples[i].ranks == r->size)
			run_example(r, &examples[i]);
}

TEST_F(path, worked_examples)
{
	struct job job = { .paths = variant->name, .body = run_examples };

	for (job.size = 1; job.size <= MOST; job.size++)
		ASSERT_EQ(0, job_run(&job));
}

TEST(reference_agrees_with_the_examples)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		const struct example *e = &examples[i];
		uint64_t got = ref_reduce(e->type, e->reduction, e->in,
					  e->scales, e->ranks);

		if (got != e->out)
			TH_LOG("%s", e->name);
		EXPECT_EQ(e->out, got);
	}
}

TEST(local_reduction_agrees_with_the_examples)
{
	const void *ins[MOST];
	uint64_t out = 0;

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		const struct example *e = &examples[i];
		int err;

		for (int rank = 0; rank < e->ranks; rank++)
			ins[rank] = &e->in[rank];
		err = zcoll_reduce_local(ins, e->ranks, &out, 1, e->type,
					 e->reduction);
		EXPECT_EQ(e->reduction == ZCOLL_PREMUL_SUM ? -EINVAL : 0, err);
		EXPECT_EQ(e->out, err ? e->out : ref_load(e->type, &out, 0));
	}
	EXPECT_EQ(-EINVAL,
		  zcoll_reduce_local(ins, 0, &out, 1, ZCOLL_F32, ZCOLL_SUM));
	EXPECT_EQ(-EINVAL,
		  zcoll_reduce_local(ins, 1, &out, 1, ZCOLL_F32, ZCOLL_XOR));
	EXPECT_EQ(-EINVAL,
		  zcoll_reduce_local(ins, 1, NULL, 1, ZCOLL_F32, ZCOLL_SUM));
}

/* Deals out the four @values in the order numbered @order, of 24. */
static void permute(uint64_t *values, int order)
{
	for (int left = 4; left > 1; order /= left--) {
		uint64_t last = values[left - 1];

		values[left - 1] = values[order % left];
		values[order % left] = last;
	}
}

static void nan_in_every_order(struct rank *r, enum zcoll_type type)
{
	uint64_t all_ones = UINT64_MAX >> (64 - 8 * ref_size(type));
	struct example e = {
		.name = "1, NaN, 3 and 4",
		.type = type,
		.in = { ref_encode(type, 1), all_ones, ref_encode(type, 3),
			ref_encode(type, 4) },
		.out = ref_encode(type, NAN),
	};

	for (e.reduction = ZCOLL_SUM; e.reduction <= ZCOLL_AVG; e.reduction++) {
		for (int order = 0; order < 24; order++) {
			struct example shuffled = e;

			permute(shuffled.in, order);
			run_example(r, &shuffled);
		}
	}
}

static void zeros_in_every_order(struct rank *r, enum zcoll_type type)
{
	uint64_t minus = ref_encode(type, -0.0);
	struct example e = { .name = "+0 and -0", .type = type };

	for (int signs = 1; signs < 15; signs++) {
		for (int rank = 0; rank < 4; rank++)
			e.in[rank] = signs >> rank & 1 ? minus : 0;
		e.reduction = ZCOLL_MIN;
		e.out = minus;
		run_example(r, &e);
		e.reduction = ZCOLL_MAX;
		e.out = 0;
		run_example(r, &e);
	}
}

static void nans(struct rank *r)
{
	for (int type = ZCOLL_F64; type < NR_TYPES; type++)
		nan_in_every_order(r, type);
}

static void zeros(struct rank *r)
{
	for (int type = ZCOLL_F64; type < NR_TYPES; type++)
		zeros_in_every_order(r, type);
}

TEST_F(path, nan_on_any_rank_gives_the_canonical_nan)
{
	struct job job = { .size = 4, .paths = variant->name, .body = nans };

	ASSERT_EQ(0, job_run(&job));
}

TEST_F(path, minus_zero_is_below_plus_zero)
{
	struct job job = { .size = 4, .paths = variant->name, .body = zeros };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
