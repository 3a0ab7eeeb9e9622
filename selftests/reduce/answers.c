// SPDX-License-Identifier: MIT
/* Every instruction set against answers that come from no kernel. */
#include <math.h>

#include <kselftest_harness.h>

#include "common.h"

/* Long enough for every set's own loop, and with a tail for each. */
#define LONG_BYTES (2048 + 24)
/* What answer() gives if the elements of a result differ. */
#define MIXED 0xbad0bad0bad0bad0

FIXTURE(isa)
{
	const struct zcoll_kernels *kernels;
	union zcoll_scale scales[MAX_INPUTS];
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
	self->kernels = zcoll_kernels_find(variant->name);
	if (!self->kernels)
		SKIP(return, "this CPU lacks %s", variant->name);
}

FIXTURE_TEARDOWN(isa)
{
}

/* Reduces arrays that each repeat one value: a long one, and one element. */
static uint64_t answer(FIXTURE_DATA(isa) * self, enum zcoll_type type,
		       enum zcoll_reduction op, const uint64_t *values,
		       unsigned int nr)
{
	static uint64_t arrays[MAX_INPUTS][LONG_BYTES / 8], out[LONG_BYTES / 8];
	const void *data[MAX_INPUTS];
	struct zcoll_inputs in = { .data = data,
				   .scales = self->scales,
				   .nr = nr };
	size_t size = size_of(type), count = LONG_BYTES / size;
	uint64_t alone = 0;

	for (unsigned int r = 0; r < nr; r++) {
		for (size_t i = 0; i < 8 / size; i++)
			set_element(type, arrays[r], i, values[r]);
		for (size_t i = 1; i < LONG_BYTES / 8; i++)
			arrays[r][i] = arrays[r][0];
		data[r] = arrays[r];
	}
	self->kernels->reduce[type][op](out, &in, count);
	self->kernels->reduce[type][op](&alone, &in, 1);
	if (alone != get_element(type, out, 0) ||
	    memcmp(out, (char *)out + size, LONG_BYTES - size) != 0)
		return MIXED;
	return alone;
}

#define VALUES(...) ((const uint64_t[]){ __VA_ARGS__ })
#define GIVES(result, type, op, ...)                                  \
	EXPECT_EQ((uint64_t)(result),                                 \
		  answer(self, type, ZCOLL_##op, VALUES(__VA_ARGS__), \
			 sizeof(VALUES(__VA_ARGS__)) / sizeof(uint64_t)))

static uint64_t f32(float x)
{
	return get_element(ZCOLL_F32, &x, 0);
}

static uint64_t f64(double x)
{
	return get_element(ZCOLL_F64, &x, 0);
}

TEST(choice)
{
	ASSERT_NE(NULL, zcoll_kernels_find(NULL));
	EXPECT_EQ(NULL, zcoll_kernels_find("mmx"));
	for (int i = 0; i < 4; i++) {
		const char *best_first[] = { "avx512", "avx2", "neon",
					     "scalar" };

		if (zcoll_kernels_find(best_first[i])) {
			EXPECT_STREQ(best_first[i],
				     zcoll_kernels_find(NULL)->name);
			break;
		}
	}
}

TEST_F(isa, only_floats_lack_bitwise_reductions)
{
	for_each_type(type) {
		for (int op = 0; op < ZCOLL_NR_REDUCTIONS; op++) {
			EXPECT_EQ(type >= ZCOLL_F64 && op >= ZCOLL_AND,
				  !self->kernels->reduce[type][op]);
		}
	}
}

TEST_F(isa, integers)
{
	GIVES(0x8000, ZCOLL_I16, SUM, 16384, 16384);
	GIVES(1, ZCOLL_U64, SUM, UINT64_MAX, 2);
	GIVES(0xfa, ZCOLL_I8, PROD, -2, 3);
	GIVES(0x10000, ZCOLL_U32, PROD, 0x10001, 0x10000);
	GIVES(0x200000001, ZCOLL_I64, PROD, 0x100000001, 0x100000001);
	GIVES(8, ZCOLL_I8, AND, 12, 10);
	GIVES(14, ZCOLL_U16, OR, 12, 10);
	GIVES(7, ZCOLL_I64, XOR, 12, 10, 1);
	self->scales[0].bits = 100;
	self->scales[1].bits = -2;
	GIVES(300 - 10 - 256, ZCOLL_I8, PREMUL_SUM, 3, 5);
	GIVES(300 - 10, ZCOLL_I64, PREMUL_SUM, 3, 5);

	for (int type = ZCOLL_I8; type < ZCOLL_F64; type += 2) {
		uint64_t top = sign_of(type);

		GIVES(top, type, MIN, 1, top, top - 1);
		GIVES(top - 1, type, MAX, 1, top, top - 1);
		GIVES(1, type + 1, MIN, 1, top, top - 1);
		GIVES(top, type + 1, MAX, 1, top, top - 1);
	}
}

TEST_F(isa, integer_average)
{
	uint64_t values[300] = { 255 };

	GIVES(3, ZCOLL_I32, AVG, 3, 4);
	GIVES((uint32_t)-3, ZCOLL_I32, AVG, -3, -4);
	GIVES((uint8_t)-28, ZCOLL_I8, AVG, 100, 100);
	GIVES(100, ZCOLL_U8, AVG, 100, 100);
	GIVES((uint8_t)-42, ZCOLL_I8, AVG, -128, 0, 0);
	GIVES(0x55555555, ZCOLL_U32, AVG, UINT32_MAX, 0, 0);
	GIVES(0x55555554, ZCOLL_U32, AVG, UINT32_MAX - 1, 0, 0);
	GIVES(INT64_MIN, ZCOLL_I64, AVG, INT64_MIN);
	GIVES(INT64_MIN / 3, ZCOLL_I64, AVG, INT64_MIN, 0, 0);
	GIVES(UINT64_MAX / 3, ZCOLL_U64, AVG, UINT64_MAX, 0, 0);

	/* Divisors that the type cannot hold. */
	EXPECT_EQ(1, answer(self, ZCOLL_U8, ZCOLL_AVG, values, 255));
	EXPECT_EQ(0, answer(self, ZCOLL_U8, ZCOLL_AVG, values, 256));
	EXPECT_EQ(0, answer(self, ZCOLL_U8, ZCOLL_AVG, values, 257));
	values[0] = 0x80;
	EXPECT_EQ(0xff, answer(self, ZCOLL_I8, ZCOLL_AVG, values, 128));
	EXPECT_EQ(0, answer(self, ZCOLL_I8, ZCOLL_AVG, values, 129));
}

TEST_F(isa, narrow_floats_round_once)
{
	for (int big = 0; big < 5; big++) {
		uint64_t bf16[] = { 0x3f80, 0x3f80, 0x3f80, 0x3f80, 0x3f80 };
		uint64_t f16[] = { 0x3c00, 0x3c00, 0x3c00, 0x3c00, 0x3c00 };

		/* 256 + 4 is 260, and 2048 + 4 is 2052. */
		bf16[big] = 0x4380;
		f16[big] = 0x6800;
		EXPECT_EQ(0x4382, answer(self, ZCOLL_BF16, ZCOLL_SUM, bf16, 5));
		EXPECT_EQ(0x6802, answer(self, ZCOLL_F16, ZCOLL_SUM, f16, 5));
	}
	GIVES(0x7b53, ZCOLL_F16, AVG, 0x7b53, 0x7b53, 0x7b53); /* 60000 */
	GIVES(0x7c00, ZCOLL_F16, SUM, 0x7bff, 0x4c00); /* 65504 + 16 */
	GIVES(0x7e, ZCOLL_F8_E4M3, SUM, 0x7e, 0x58); /* 448 + 16 */
	GIVES(0x7f, ZCOLL_F8_E4M3, SUM, 0xfe, 0xd9); /* -448 - 18 */
	GIVES(0xfc, ZCOLL_F8_E5M2, SUM, 0xfb, 0xec); /* -57344 - 4096 */
}

TEST_F(isa, wide_floats)
{
	/* Multiplying by the reciprocal of 3 gives the neighbour of each. */
	GIVES(0x3fd55555, ZCOLL_F32, AVG, f32(5), 0, 0);
	GIVES(0x3ffaaaaaaaaaaaab, ZCOLL_F64, AVG, f64(5), 0, 0);
	GIVES(2, ZCOLL_F32, AVG, 1, 2); /* subnormal, and a tie */
	GIVES(f64(-7.5), ZCOLL_F64, PROD, f64(2.5), f64(-3));

	/* A fused multiply-add would leave the last term of the square. */
	self->scales[0].f32 = self->scales[1].f32 = 1 + 0x1p-12F;
	GIVES(0, ZCOLL_F32, PREMUL_SUM, f32(1 + 0x1p-12F), f32(-1 - 0x1p-12F));
	self->scales[0].f64 = self->scales[1].f64 = 1 + 0x1p-30;
	GIVES(0, ZCOLL_F64, PREMUL_SUM, f64(1 + 0x1p-30), f64(-1 - 0x1p-30));
}

TEST_F(isa, nan_and_signed_zero)
{
	for (int type = ZCOLL_F64; type < ZCOLL_NR_TYPES; type++) {
		uint64_t nan = layouts[type].nan, one = layouts[type].one;
		uint64_t minus = sign_of(type);
		/* Negative, and signalling where the type has such. */
		uint64_t odd = minus | (layouts[type].largest +
					(type == ZCOLL_F8_E4M3 ? 1 : 2));

		for_each_reduction(op, type) {
			EXPECT_EQ(nan, answer(self, type, op, &odd, 1));
			for (int at = 0; at < 4; at++) {
				uint64_t v[] = { one, one + 1, minus | one, 0 };

				v[at] = odd;
				EXPECT_EQ(nan, answer(self, type, op, v, 4));
			}
		}
		GIVES(minus, type, MIN, 0, minus);
		GIVES(minus, type, MIN, minus, 0);
		GIVES(0, type, MAX, 0, minus);
		GIVES(0, type, MAX, minus, 0);
		GIVES(minus, type, SUM, minus, minus, minus);
		GIVES(minus | one, type, MIN, one, minus | one, 1);
		GIVES(one, type, MAX, one, minus | one, 1);
	}
	GIVES(0x7fc00000, ZCOLL_F32, SUM, f32(INFINITY), f32(-INFINITY));
}

/* The tree, as the manual words it. */
static float tree_sum(const float *x,
		      unsigned int nr) /* NOLINT(misc-no-recursion) */
{
	unsigned int left = 1;

	if (nr == 1)
		return x[0];
	while (2 * left < nr)
		left *= 2;
	return tree_sum(x, left) + tree_sum(x + left, nr - left);
}

TEST_F(isa, tree_order)
{
	const void *data[MAX_INPUTS];
	float x[MAX_INPUTS], sum;

	for (unsigned int nr = 1; nr <= MAX_INPUTS; nr++) {
		struct zcoll_inputs in = { .data = data, .nr = nr };

		for (unsigned int i = 0; i < nr; i++) {
			x[i] = (float)(int32_t)random_bits();
			data[i] = &x[i];
		}
		self->kernels->reduce[ZCOLL_F32][ZCOLL_SUM](&sum, &in, 1);
		ASSERT_EQ(f32(tree_sum(x, nr)), f32(sum));
	}
}

/* A positive code's value, with the exponent's range taken to be endless. */
static double value_of(const struct layout *l, uint64_t code)
{
	int exponent = (int)(code >> l->fraction_bits);
	int bias = (1 << (l->exponent_bits - 1)) - 1;
	double fraction = ldexp((double)(code % (1U << l->fraction_bits)),
				-l->fraction_bits);

	return exponent ? ldexp(1 + fraction, exponent - bias) :
			  ldexp(fraction, 1 - bias);
}

/* What any f32 rounds to: it is the scale of an input of 1. */
static uint64_t rounded(FIXTURE_DATA(isa) * self, enum zcoll_type type, float x)
{
	const void *data = &layouts[type].one;
	struct zcoll_inputs in = { .data = &data,
				   .scales = self->scales,
				   .nr = 1 };
	uint64_t out = 0;

	self->scales[0].f32 = x;
	self->kernels->reduce[type][ZCOLL_PREMUL_SUM](&out, &in, 1);
	return out;
}

/* At, just below and just above the midpoint of every two neighbours. */
TEST_F(isa, every_rounding_boundary)
{
	for (int type = ZCOLL_F16; type < ZCOLL_NR_TYPES; type++) {
		const struct layout *l = &layouts[type];

		for (uint64_t code = 0; code <= l->largest; code++) {
			double low = value_of(l, code);
			float mid = (float)((low + value_of(l, code + 1)) / 2);

			ASSERT_EQ(code | sign_of(type),
				  rounded(self, type, (float)-low));
			ASSERT_EQ(code,
				  rounded(self, type, nextafterf(mid, 0)));
			ASSERT_EQ(code + code % 2, rounded(self, type, mid));
			ASSERT_EQ(code + 1, rounded(self, type,
						    nextafterf(mid, INFINITY)));
		}
		for (int e = 17; type != ZCOLL_BF16 && e <= 128; e++) {
			ASSERT_EQ(l->largest + 1,
				  rounded(self, type, ldexpf(1, e)));
		}
	}
}

/* With rounding known to be right, this proves the widening. */
TEST_F(isa, one_input_keeps_every_value)
{
	static uint16_t codes[65536], out[65536];
	const void *data = codes;
	struct zcoll_inputs in = { .data = &data, .nr = 1 };

	for (int type = ZCOLL_F16; type < ZCOLL_NR_TYPES; type++) {
		const struct layout *l = &layouts[type];
		uint64_t count = 2 * sign_of(type);

		for (uint64_t i = 0; i < count; i++)
			set_element(type, codes, i, i);
		self->kernels->reduce[type][ZCOLL_SUM](out, &in, count);
		for (uint64_t i = 0; i < count; i++) {
			bool nan = i % sign_of(type) > l->largest + 1 ||
				   i % sign_of(type) == l->nan;

			ASSERT_EQ(nan ? l->nan : i, get_element(type, out, i));
		}
	}
}

TEST_HARNESS_MAIN
