// SPDX-License-Identifier: MIT
/* A tree of partial results against the one-pass reference, bit for bit. */
#include <kselftest_harness.h>

#include "common.h"
#include "reduce/fpmode.h"
#include "reduce/partial.h"

#define LEAVES 45
#define FEW_LEAVES 7
/* More than a tile of any type, and no whole number of vectors. */
#define MOST 4133
#define CANARY 0xa5

#ifdef __x86_64__
#define FLUSH_TO_ZERO 0x9fc0
#else
#define FLUSH_TO_ZERO (1 << 24)
#endif

static uint64_t inputs[LEAVES][MOST], sums[LEAVES][MOST];
static uint64_t expected[MOST + 1], actual[MOST + 1];
static union zcoll_scale scales[LEAVES];

FIXTURE(isa)
{
	const struct zcoll_kernels *kernels, *scalar;
};

FIXTURE_VARIANT(isa)
{
	const char *name;
};

FIXTURE_VARIANT_ADD(isa, scalar){ "scalar" };
#ifdef __x86_64__
FIXTURE_VARIANT_ADD(isa, avx2){ "avx2" };
FIXTURE_VARIANT_ADD(isa, avx512){ "avx512" };
#else
FIXTURE_VARIANT_ADD(isa, neon){ "neon" };
#endif

FIXTURE_SETUP(isa)
{
	self->scalar = zcoll_kernels_find("scalar");
	self->kernels = zcoll_kernels_find(variant->name);
	if (!self->kernels)
		SKIP(return, "this CPU lacks %s", variant->name);
}

FIXTURE_TEARDOWN(isa)
{
}

/* By turns: any bits, numbers near one, and subnormals. */
static uint64_t draw(enum zcoll_type type, size_t i)
{
	uint64_t bits = random_bits(), fraction;

	if (type < ZCOLL_F64 || i % 3 == 0)
		return bits;
	fraction = (1ULL << layouts[type].fraction_bits) - 1;
	return (bits & (fraction | sign_of(type))) |
	       (i % 3 == 1 ? layouts[type].one : 0);
}

static void fill(enum zcoll_type type)
{
	for (int leaf = 0; leaf < LEAVES; leaf++) {
		for (size_t i = 0; i < MOST; i++)
			set_element(type, inputs[leaf], i, draw(type, i));
		scales[leaf].bits = draw(zcoll_partial_type(type), 1);
	}
}

/* With @stepwise, leaves are made partial, and the root final, on their own. */
static void climb(const struct zcoll_arithmetic *a, void *out, bool final,
		  size_t count, bool stepwise)
{
	unsigned int nr = a->leaves;
	struct zcoll_term terms[LEAVES];

	for (unsigned int i = 0; i < nr; i++) {
		terms[i] = (struct zcoll_term){ .data = inputs[i],
						.scale = scales[i] };
		if (!stepwise)
			continue;
		zcoll_join(a, sums[i], false, &terms[i], 1, count);
		terms[i] = (struct zcoll_term){ .data = sums[i], .partial = 1 };
	}
	for (unsigned int span = 1; span < nr; span *= 2) {
		for (unsigned int i = 0; i + span < nr; i += 2 * span) {
			struct zcoll_term two[] = { terms[i], terms[i + span] };

			if (2 * span >= nr && !stepwise) {
				zcoll_join(a, out, final, two, 2, count);
				return;
			}
			zcoll_join(a, sums[i], false, two, 2, count);
			terms[i].data = sums[i];
			terms[i].partial = true;
		}
	}
	zcoll_join(a, out, final, terms, 1, count);
}

static bool same(const struct zcoll_kernels *kernels, struct zcoll_arithmetic a,
		 bool final, size_t count, bool stepwise)
{
	const void *data[LEAVES];
	const struct zcoll_inputs in = { .data = data,
					 .scales = scales,
					 .nr = a.leaves };
	bool kept;

	for (int i = 0; i < LEAVES; i++)
		data[i] = inputs[i];
	memset(expected, CANARY, (count + 1) * sizeof(*expected));
	memset(actual, CANARY, (count + 1) * sizeof(*actual));
	if (final)
		a.kernels->reduce[a.type][a.reduction](expected, &in, count);
	else
		climb(&a, expected, false, count, false);

	a.kernels = kernels;
	a.stages = zcoll_stages_of(kernels);
	fp_mode_set(FLUSH_TO_ZERO);
	climb(&a, actual, final, count, stepwise);
	kept = (fp_mode_get() & ~FP_MODE_STATUS) == FLUSH_TO_ZERO;
	fp_mode_set(FP_MODE_DEFAULT);
	return kept && !memcmp(expected, actual, (count + 1) * sizeof(*actual));
}

/* Partial and final results, each made both ways. */
static bool all_same(const struct zcoll_kernels *kernels,
		     struct zcoll_arithmetic a, size_t count)
{
	for (int way = 0; way < 4; way++) {
		if (same(kernels, a, way & 1, count, way & 2))
			continue;
		printf("# type %d, reduction %d, %u x %zu, way %d\n", a.type,
		       a.reduction, a.leaves, count, way);
		return false;
	}
	return true;
}

TEST_F(isa, same_bits)
{
	static const size_t counts[] = { 0, 1, 7, 33, 100 };
	struct zcoll_arithmetic a = { .kernels = self->scalar,
				      .stages = zcoll_stages_of(self->scalar) };

	for_each_type(type) {
		fill(type);
		a.type = type;
		for_each_reduction(op, type) {
			a.reduction = op;
			a.leaves = 3;
			ASSERT_TRUE(all_same(self->kernels, a, MOST));
			for (a.leaves = 1; a.leaves <= FEW_LEAVES; a.leaves++)
				for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
					ASSERT_TRUE(all_same(self->kernels, a,
							     counts[i]));
		}
	}
}

/* Cuts the tree into subtrees at random, joins each, and then joins those. */
static void join_subtrees(const struct zcoll_arithmetic *a, size_t count,
			  unsigned int tallest)
{
	struct zcoll_term leaves[LEAVES], terms[LEAVES];
	unsigned int nr = 0;

	for (unsigned int i = 0; i < a->leaves; i++)
		leaves[i] = (struct zcoll_term){ .data = inputs[i],
						 .scale = scales[i] };
	for (unsigned int i = 0, span; i < a->leaves; i += span) {
		unsigned int height = random_bits() % (tallest + 1);

		while (height && (i % (1U << height) ||
				  i + (1U << (height - 1)) >= a->leaves))
			height--;
		span = 1U << height;
		if (span > a->leaves - i)
			span = a->leaves - i;
		terms[nr] = leaves[i];
		if (height) {
			zcoll_join(a, sums[i], false, &leaves[i], span, count);
			terms[nr] = (struct zcoll_term){ .data = sums[i],
							 .partial = true,
							 .height = height };
		}
		nr++;
	}
	zcoll_join(a, actual, true, terms, nr, count);
}

TEST_F(isa, any_subtrees)
{
	struct zcoll_arithmetic a = { .kernels = self->kernels,
				      .stages =
					      zcoll_stages_of(self->kernels) };
	const void *data[LEAVES];

	for (int i = 0; i < LEAVES; i++)
		data[i] = inputs[i];
	for_each_type(type) {
		fill(type);
		a.type = type;
		for_each_reduction(op, type) {
			a.reduction = op;
			for (a.leaves = 1; a.leaves <= LEAVES; a.leaves++) {
				const struct zcoll_inputs in = {
					.data = data,
					.scales = scales,
					.nr = a.leaves
				};
				/* Now and then, more than a tile. */
				size_t count = a.leaves == 11 ? 2100 : 33;

				a.kernels->reduce[type][op](expected, &in,
							    count);
				join_subtrees(&a, count, random_bits() % 5);
				ASSERT_EQ(0, memcmp(expected, actual,
						    count << zcoll_type_shift(
							    type)))
				TH_LOG("type %d, reduction %d, %u leaves", type,
				       op, a.leaves);
			}
		}
	}
}

TEST_HARNESS_MAIN
