/* SPDX-License-Identifier: MIT */
/* Converting one 8- or 16-bit float to f32 and back, in plain C. */
#ifndef ZCOLL_REDUCE_SMALL_FLOAT_H
#define ZCOLL_REDUCE_SMALL_FLOAT_H

#include <math.h>

#include <zcoll/zcoll.h>

/* An accumulator. Integers are extended to 64 bits and wrapped at the end. */
union value {
	uint64_t u64;
	int64_t i64;
	uint32_t u32;
	double f64;
	float f32;
};

/* An 8- or 16-bit float. Codes are given without their sign. */
struct format {
	int sign_bit;
	int fraction_bits;
	int bias;
	uint32_t overflow; /* the code after the largest finite number */
	uint32_t nan;
};

static const struct format formats[] = {
	[ZCOLL_F16] = { 15, 10, 15, 0x7c00, 0x7e00 },
	[ZCOLL_BF16] = { 15, 7, 127, 0x7f80, 0x7fc0 },
	[ZCOLL_F8_E4M3] = { 7, 3, 7, 0x7f, 0x7f },
	[ZCOLL_F8_E5M2] = { 7, 2, 15, 0x7c, 0x7e },
};

static inline double power_of_two(int exponent)
{
	return (union value){ .u64 = (uint64_t)(exponent + 1023) << 52 }.f64;
}

static inline float decode(const struct format *f, uint32_t bits)
{
	uint32_t one = 1U << f->fraction_bits;
	uint32_t code = bits & ((1U << f->sign_bit) - 1);
	int exponent = (int)(code >> f->fraction_bits);
	uint32_t digits = exponent ? one + code % one : code;
	double x;

	if (code > f->overflow || code == f->nan)
		return NAN;
	if (code == f->overflow)
		x = INFINITY;
	else
		x = digits * power_of_two((exponent ? exponent : 1) - f->bias -
					  f->fraction_bits);
	return (float)(bits == code ? x : -x);
}

static inline uint32_t encode(const struct format *f, float x)
{
	uint32_t bits = (union value){ .f32 = x }.u32;
	uint32_t sign = bits >> 31 << f->sign_bit;
	int exponent = (int)(bits >> 23 & 0xff) - 127;
	uint32_t digits, code;
	double exact;

	if (isnan(x))
		return f->nan;
	if (isinf(x))
		goto overflow;
	if (exponent < 1 - f->bias)
		exponent = 1 - f->bias;

	/* In units of the last place. A carry moves on into the exponent. */
	exact = fabsf(x) * power_of_two(f->fraction_bits - exponent);
	digits = (uint32_t)exact;
	if (exact - digits > 0.5 || (exact - digits == 0.5 && digits % 2))
		digits++;
	code = ((exponent + f->bias - 1) << f->fraction_bits) + digits;
	if (code < f->overflow)
		return sign | code;
overflow:
	return f->overflow == f->nan ? f->nan : sign | f->overflow;
}

#endif /* ZCOLL_REDUCE_SMALL_FLOAT_H */
