/* SPDX-License-Identifier: MIT */
/*
 * Vector versions of the steps in struct zcoll_stages, compiled once for each
 * instruction set. Including this defines what STAGES_TABLE names.
 */
#ifndef ZCOLL_REDUCE_APART_H
#define ZCOLL_REDUCE_APART_H

#include "reduce/partial.h"
#include "reduce/stages.h"

/* A stride is the elements of two vectors of f32. */
#define STRIDE (VEC_BYTES / 2)

/*
 * widen() separates even elements from odd ones. Putting the input in the even
 * positions keeps its order.
 */
INLINE void widen_stride(enum zcoll_type type, char *out, const char *in)
{
	struct acc a;

	if (type == ZCOLL_F16) {
		a = widen(type, load(in));
	} else if (type == ZCOLL_BF16) {
		a.part[0] = (vec)(load_u16_as_u32(in) << 16);
		a.part[1] = (vec)(load_u16_as_u32(in + VEC_BYTES / 2) << 16);
	} else {
		a = widen(type, (vec)load_u8_as_u16(in));
	}
	store(out, a.part[0]);
	store(out + VEC_BYTES, a.part[1]);
}

INLINE void narrow_stride(enum zcoll_type type, char *out, const char *in)
{
	vec low = load(in), high = load(in + VEC_BYTES);

	if (type == ZCOLL_F16) {
		store(out, narrow_f16(low, high));
	} else if (type == ZCOLL_BF16) {
		vu32 both = (vu32)narrow_bf16(low, high);

		store_u32_as_u16(out, both & 0xffff);
		store_u32_as_u16(out + VEC_BYTES / 2, both >> 16);
	} else {
		store_u16_as_u8(out, narrow_f8(type, low, high) >> 8);
	}
}

INLINE void convert_stride(enum zcoll_type type, bool up, char *out,
			   const char *in)
{
	if (up)
		widen_stride(type, out, in);
	else
		narrow_stride(type, out, in);
}

INLINE void convert(enum zcoll_type type, bool up, char *out, const char *in,
		    size_t count)
{
	size_t size = (size_t)1 << zcoll_type_shift(type);
	size_t in_size = up ? size : sizeof(float);
	size_t out_size = up ? sizeof(float) : size;

	for (; count >= STRIDE; count -= STRIDE) {
		convert_stride(type, up, out, in);
		in += STRIDE * in_size;
		out += STRIDE * out_size;
	}
	if (count) {
		char from[2 * VEC_BYTES] = { 0 }, to[2 * VEC_BYTES];

		memcpy(from, in, count * in_size);
		convert_stride(type, up, to, from);
		memcpy(out, to, count * out_size);
	}
}

INLINE void convert_any(enum zcoll_type type, bool up, void *out,
			const void *in, size_t count)
{
	if (type == ZCOLL_F16)
		convert(ZCOLL_F16, up, out, in, count);
	else if (type == ZCOLL_BF16)
		convert(ZCOLL_BF16, up, out, in, count);
	else if (type == ZCOLL_F8_E4M3)
		convert(ZCOLL_F8_E4M3, up, out, in, count);
	else
		convert(ZCOLL_F8_E5M2, up, out, in, count);
}

NOINLINE void widen_array(enum zcoll_type type, void *out, const void *in,
			  size_t count)
{
	convert_any(type, true, out, in, count);
}

NOINLINE void narrow_array(enum zcoll_type type, void *out, const void *in,
			   size_t count)
{
	convert_any(type, false, out, in, count);
}

INLINE void average(enum zcoll_type type, char *out, const char *in,
		    size_t count, unsigned int nr)
{
	size_t bytes = count << zcoll_type_shift(type);

	for (size_t at = 0; at < bytes; at += VEC_BYTES) {
		size_t left = bytes - at;
		struct acc a = { { left < VEC_BYTES ? load_part(in + at, left) :
						      load(in + at) } };
		vec v = finish(type, ZCOLL_AVG, a, nr);

		if (left < VEC_BYTES)
			store_part(out + at, left, v);
		else
			store(out + at, v);
	}
}

NOINLINE void divide_array(enum zcoll_type type, void *out, const void *in,
			   size_t count, unsigned int nr)
{
#pragma GCC unroll 10
	for (int known = ZCOLL_I8; known <= ZCOLL_F32; known++)
		if ((int)type == known)
			average(known, out, in, count, nr);
}

/* clang-format off */
#define STAGES_TABLE { widen_array, narrow_array, divide_array }
/* clang-format on */

#endif /* ZCOLL_REDUCE_APART_H */
