/* SPDX-License-Identifier: MIT */
/* Converting between a vector of elements and its accumulators. */
#ifndef ZCOLL_REDUCE_CONVERT_H
#define ZCOLL_REDUCE_CONVERT_H

#include "reduce/table.h"
#include "reduce/vector.h"

/*
 * One vector of 16- or 8-bit floats takes two or four of f32, in whichever lane
 * order is cheapest; narrow() undoes it. Other types are their own accumulator.
 */
struct acc {
	vec part[4];
};

INLINE unsigned int nr_parts(enum zcoll_type type)
{
	return type >= ZCOLL_F8_E4M3 ? 4 : type >= ZCOLL_F16 ? 2 : 1;
}

/* clang-format off */
#define for_each_part(i, type) \
	_Pragma("GCC unroll 4") \
	for (unsigned int i = 0; (i) < nr_parts(type); (i)++)
/* clang-format on */

#define F32_SIGN 0x80000000U
#define F32_EXPONENT 0x7f800000
#define F32_POWER(exponent) ((127 + (exponent)) << 23)

/* The f16 whose bits match an e4m3's, subnormals too, is this much smaller. */
#define E4M3_SCALE 256.0F

/* From the high byte of each lane; the low one is zero. */
INLINE vec e4m3_to_f16(vu16 v)
{
	vu16 magnitude = v & 0x7f00;

	return (vec)((v & 0x8000) | magnitude >> 1 |
		     (vu16)(magnitude == 0x7f00));
}

/* To the high byte of each lane, for values that need no rounding. */
INLINE vu16 f16_to_e4m3(vu16 v)
{
	vi16 too_big = (vi16)(v & 0x7fff) >= 0x7f00 >> 1;

	return (vu16)BLEND(too_big, (vu16){ 0 } + 0x7f00,
			   (v & 0x8000) | v << 1);
}

/* Through f16, since converting from that is fast for subnormals too. */
INLINE struct acc widen_f8(enum zcoll_type type, vec v)
{
	vec even = (vec)((vu16)v << 8), odd = (vec)((vu16)v & 0xff00);
	struct acc a;

	if (type == ZCOLL_F8_E4M3) {
		even = e4m3_to_f16((vu16)even);
		odd = e4m3_to_f16((vu16)odd);
	}
	a = (struct acc){ { f16_low(even), f16_high(even), f16_low(odd),
			    f16_high(odd) } };
	if (type == ZCOLL_F8_E4M3) {
		for_each_part(i, type)
			a.part[i] = (vec)((vf32)a.part[i] * E4M3_SCALE);
	}
	return a;
}

INLINE struct acc widen(enum zcoll_type type, vec v)
{
	if (type == ZCOLL_F16)
		return (struct acc){ { f16_low(v), f16_high(v) } };
	if (type == ZCOLL_BF16)
		return (struct acc){ { (vec)((vu32)v << 16),
				       (vec)((vu32)v & 0xffff0000) } };
	if (type >= ZCOLL_F8_E4M3)
		return widen_f8(type, v);
	return (struct acc){ { v } };
}

INLINE vec canonical_f64(vec v)
{
	vi64 nan = (vf64)v != (vf64)v; /* NOLINT(misc-redundant-expression) */

	return BLEND(nan, (vu64){ 0 } + 0x7ff8000000000000, v);
}

INLINE vec canonical_f32(vec v)
{
	vi32 nan = (vf32)v != (vf32)v; /* NOLINT(misc-redundant-expression) */

	return BLEND(nan, (vu32){ 0 } + 0x7fc00000, v);
}

INLINE vec narrow_f16(vec low, vec high)
{
	vec v = f16_pack(low, high);
	vi16 nan = ((vi16)v & 0x7fff) > 0x7c00;

	return BLEND(nan, (vu16){ 0 } + 0x7e00, v);
}

/* A NaN here is quiet or came from a bf16, so its kept half is a NaN too. */
INLINE vec narrow_bf16(vec even, vec odd)
{
	vu16 kept = (vu16)((vu32)even >> 16 | ((vu32)odd & 0xffff0000));
	vu16 lost = (vu16)(((vu32)even & 0xffff) | (vu32)odd << 16);
	vi16 up = (vi16)((lost | (kept & 1)) ^ 0x8000) > 0;
	vi16 nan = (vi16)(kept & 0x7fff) > 0x7f80;

	return BLEND(nan, (vu16){ 0 } + 0x7fc0, kept - (vu16)up);
}

/*
 * Rounds an f32 to an 8-bit format's precision, by adding and subtracting a
 * power of two whose last place is that format's. Going on through f16 then
 * rounds nothing a second time. What is too big for f16 stays so.
 */
INLINE vec round_f8(vec v, int fraction_bits, int min_exponent)
{
	vi32 least = (vi32){ 0 } + F32_POWER(min_exponent);
	vi32 most = (vi32){ 0 } + F32_POWER(16);
	vi32 power = (vi32)v & F32_EXPONENT;
	vf32 magnitude = (vf32)((vu32)v & ~F32_SIGN);

	power = (vi32)BLEND(power < least, least, power);
	power = (vi32)BLEND(power > most, most, power);
	power += (23 - fraction_bits) << 23;
	magnitude = (magnitude + (vf32)power) - (vf32)power;
	return (vec)((vu32)magnitude | ((vu32)v & F32_SIGN));
}

/* To the high byte of each 16-bit lane; the low one is zero. */
INLINE vu16 narrow_f8(enum zcoll_type type, vec low, vec high)
{
	if (type == ZCOLL_F8_E5M2)
		return (vu16)narrow_f16(round_f8(low, 2, -14),
					round_f8(high, 2, -14));
	low = (vec)((vf32)round_f8(low, 3, -6) / E4M3_SCALE);
	high = (vec)((vf32)round_f8(high, 3, -6) / E4M3_SCALE);
	return f16_to_e4m3((vu16)f16_pack(low, high));
}

INLINE vec narrow(enum zcoll_type type, struct acc a)
{
	if (type == ZCOLL_F64)
		return canonical_f64(a.part[0]);
	if (type == ZCOLL_F32)
		return canonical_f32(a.part[0]);
	if (type == ZCOLL_F16)
		return narrow_f16(a.part[0], a.part[1]);
	if (type == ZCOLL_BF16)
		return narrow_bf16(a.part[0], a.part[1]);
	if (type >= ZCOLL_F8_E4M3)
		return (vec)(narrow_f8(type, a.part[0], a.part[1]) >> 8 |
			     narrow_f8(type, a.part[2], a.part[3]));
	return a.part[0];
}

#endif /* ZCOLL_REDUCE_CONVERT_H */
