/* SPDX-License-Identifier: MIT */
/*
 * The three stages of a reduction, on one vector: leaf() makes accumulators of
 * an input, combine() joins two subtrees, and finish() makes the result. Type
 * and reduction are constants wherever these are inlined.
 */
#ifndef ZCOLL_REDUCE_STAGES_H
#define ZCOLL_REDUCE_STAGES_H

#include "reduce/convert.h"

INLINE vec add(enum zcoll_type type, vec a, vec b)
{
	switch (type) {
	case ZCOLL_I8:
	case ZCOLL_U8:
		return (vec)((vu8)a + (vu8)b);
	case ZCOLL_I16:
	case ZCOLL_U16:
		return (vec)((vu16)a + (vu16)b);
	case ZCOLL_I32:
	case ZCOLL_U32:
		return (vec)((vu32)a + (vu32)b);
	case ZCOLL_I64:
	case ZCOLL_U64:
		return a + b;
	case ZCOLL_F64:
		return (vec)((vf64)a + (vf64)b);
	default:
		return (vec)((vf32)a + (vf32)b);
	}
}

/* Signed integers use the unsigned kernels, and do not come here. */
INLINE vec multiply(enum zcoll_type type, vec a, vec b)
{
	switch (type) {
	case ZCOLL_U8:
		return (vec)((vu8)a * (vu8)b);
	case ZCOLL_U16:
		return (vec)((vu16)a * (vu16)b);
	case ZCOLL_U32:
		return (vec)((vu32)a * (vu32)b);
	case ZCOLL_U64:
		return a * b;
	case ZCOLL_F64:
		return (vec)((vf64)a * (vf64)b);
	default:
		return (vec)((vf32)a * (vf32)b);
	}
}

#define LESSER(lanes, a, b) BLEND((lanes)(a) < (lanes)(b), a, b)

INLINE vec minimum(enum zcoll_type type, vec a, vec b)
{
	switch (type) {
	case ZCOLL_I8:
		return LESSER(vi8, a, b);
	case ZCOLL_U8:
		return LESSER(vu8, a, b);
	case ZCOLL_I16:
		return LESSER(vi16, a, b);
	case ZCOLL_U16:
		return LESSER(vu16, a, b);
	case ZCOLL_I32:
		return LESSER(vi32, a, b);
	case ZCOLL_U32:
		return LESSER(vu32, a, b);
	case ZCOLL_I64:
		return LESSER(vi64, a, b);
	case ZCOLL_U64:
		return LESSER(vu64, a, b);
	case ZCOLL_F64:
		return min_f64(a, b);
	default:
		return min_f32(a, b);
	}
}

/* A word with a 1 in each lane of 2^@shift bytes. */
INLINE uint64_t lane_ones(unsigned int shift)
{
	return UINT64_MAX / (UINT64_MAX >> (64 - (8U << shift)));
}

/* Reverses the order of a type's values, which makes a maximum a minimum. */
INLINE vec mirror(enum zcoll_type type, vec v)
{
	unsigned int shift = zcoll_type_shift(type);

	if (!IS_FLOAT(type))
		return ~v;
	return v ^ lane_ones(shift) << ((8U << shift) - 1);
}

INLINE vec broadcast(enum zcoll_type type, const union zcoll_scale *scale)
{
	size_t size = zcoll_scale_size(type);
	uint64_t word = load_word((const char *)scale, size);

	if (size == 1)
		return (vec)((vu8){ 0 } + (uint8_t)word);
	if (size == 2)
		return (vec)((vu16){ 0 } + (uint16_t)word);
	if (size == 4)
		return (vec)((vu32){ 0 } + (uint32_t)word);
	return (vec){ 0 } + word;
}

/*
 * Unsigned division of lanes of up to 32 bits, in f64: x / nr rounded down is
 * (x - (nr - 1) / 2) / nr rounded to nearest. That is at least 1 / (2 nr) from
 * a tie, far more than the error of multiplying by the reciprocal.
 */
INLINE vec divide_lanes(unsigned int bits, vec v, unsigned int nr)
{
	/* Adding this leaves the nearest integer in the low bits. */
	const vf64 anchor = (vf64){ 0 } + 0x1.8p52;
	const uint64_t mask = UINT64_MAX >> (64 - bits);
	vec quotients = { 0 };

	for (unsigned int at = 0; at < 64; at += bits) {
		vf64 x = (vf64)((v >> at & mask) | (vec)anchor) - anchor;

		x = (x - (nr - 1) * 0.5) * (1.0 / nr);
		quotients |= ((vec)(x + anchor) & mask) << at;
	}
	return quotients;
}

/* Negates the lanes in which @negative is all ones. */
INLINE vec negate_where(enum zcoll_type type, vec negative, vec v)
{
	return add(type, v ^ negative,
		   negative & lane_ones(zcoll_type_shift(type)));
}

INLINE vec negative_lanes(enum zcoll_type type, vec v)
{
	switch (type) {
	case ZCOLL_I8:
		return (vec)((vi8)v < 0);
	case ZCOLL_I16:
		return (vec)((vi16)v < 0);
	case ZCOLL_I32:
		return (vec)((vi32)v < 0);
	case ZCOLL_I64:
		return (vec)((vi64)v < 0);
	default:
		return (vec){ 0 };
	}
}

INLINE vec divide_integer(enum zcoll_type type, vec v, unsigned int nr)
{
	unsigned int shift = zcoll_type_shift(type), bits = 8U << shift;
	uint64_t lane = UINT64_MAX >> (64 - bits);
	vec negative = negative_lanes(type, v);
	int order = __builtin_ctz(nr);

	v = negate_where(type, negative, v);
	if (nr == 1U << order)
		v = v >> order & (lane >> order) * lane_ones(shift);
	else if (bits < 64)
		v = divide_lanes(bits, v, nr);
	else
		v /= nr;
	return negate_where(type, negative, v);
}

/* The reciprocal of a power of two is exact, so the product is the quotient. */
INLINE vec divide(enum zcoll_type type, vec v, unsigned int nr)
{
	int order = __builtin_ctz(nr);

	if (!IS_FLOAT(type))
		return divide_integer(type, v, nr);
	if (nr != 1U << order)
		return type == ZCOLL_F64 ? (vec)((vf64)v / (double)nr) :
					   (vec)((vf32)v / (float)nr);
	if (type == ZCOLL_F64)
		return multiply(type, v,
				(vec){ 0 } + ((uint64_t)(1023 - order) << 52));
	return multiply(type, v, (vec)((vi32){ 0 } + F32_POWER(-order)));
}

/* @scales[@i] is this input's factor, and is read for PREMUL_SUM only. */
INLINE struct acc leaf(enum zcoll_type type, enum zcoll_reduction op, vec v,
		       const union zcoll_scale *scales, unsigned int i)
{
	struct acc a = widen(type, op == ZCOLL_MAX ? mirror(type, v) : v);

	if (op == ZCOLL_PREMUL_SUM) {
		vec scale = broadcast(type, &scales[i]);

		for_each_part(j, type)
			a.part[j] = multiply(type, a.part[j], scale);
	}
	return a;
}

INLINE vec operate(enum zcoll_type type, enum zcoll_reduction op, vec a, vec b)
{
	switch (op) {
	case ZCOLL_PROD:
		return multiply(type, a, b);
	case ZCOLL_MIN:
	case ZCOLL_MAX:
		return minimum(type, a, b);
	case ZCOLL_AND:
		return a & b;
	case ZCOLL_OR:
		return a | b;
	case ZCOLL_XOR:
		return a ^ b;
	default:
		return add(type, a, b);
	}
}

INLINE struct acc combine(enum zcoll_type type, enum zcoll_reduction op,
			  struct acc a, struct acc b)
{
	for_each_part(i, type)
		a.part[i] = operate(type, op, a.part[i], b.part[i]);
	return a;
}

/* @nr counts the leaves of the whole tree. */
INLINE vec finish(enum zcoll_type type, enum zcoll_reduction op, struct acc a,
		  unsigned int nr)
{
	for_each_part(i, type) {
		if (op == ZCOLL_AVG)
			a.part[i] = divide(type, a.part[i], nr);
		if (op == ZCOLL_MAX)
			a.part[i] =
				mirror(nr_parts(type) > 1 ? ZCOLL_F32 : type,
				       a.part[i]);
	}
	return narrow(type, a);
}

#endif /* ZCOLL_REDUCE_STAGES_H */
