// SPDX-License-Identifier: MIT
/*
 * The reference: Documentation/user/arithmetic.md in plain C. It shares
 * no arithmetic with the vector kernels, which are tested against it.
 */
#include <math.h>
#include <string.h>

#include "reduce/fpmode.h"
#include "reduce/partial.h"
#include "reduce/small_float.h"
#include "reduce/table.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	       "an element is read into the low bytes of a word");

#define INLINE static inline __attribute__((always_inline))

/* Drops the bits that an integer type lacks, and extends its sign. */
INLINE union value wrap(enum zcoll_type type, union value v)
{
	unsigned int spare = 64 - (8U << zcoll_type_shift(type));

	v.u64 <<= spare;
	if (IS_SIGNED(type))
		v.i64 >>= spare;
	else
		v.u64 >>= spare;
	return v;
}

INLINE union value widen(enum zcoll_type type, const void *array, size_t i)
{
	size_t size = (size_t)1 << zcoll_type_shift(type);
	union value v = { 0 };

	memcpy(&v, (const char *)array + i * size, size);
	if (!IS_FLOAT(type))
		return wrap(type, v);
	if (type >= ZCOLL_F16)
		v.f32 = decode(&formats[type], v.u32);
	return v;
}

INLINE bool float_picks_first(enum zcoll_reduction op, double a, double b)
{
	if (isnan(a) || isnan(b))
		return isnan(a);
	return (a == b ? signbit(a) != 0 : a < b) == (op == ZCOLL_MIN);
}

INLINE bool picks_first(enum zcoll_type type, enum zcoll_reduction op,
			union value a, union value b)
{
	if (type == ZCOLL_F64)
		return float_picks_first(op, a.f64, b.f64);
	if (IS_FLOAT(type))
		return float_picks_first(op, a.f32, b.f32);
	return (IS_SIGNED(type) ? a.i64 < b.i64 : a.u64 < b.u64) ==
	       (op == ZCOLL_MIN);
}

INLINE union value combine(enum zcoll_type type, enum zcoll_reduction op,
			   union value a, union value b)
{
	if (op == ZCOLL_MIN || op == ZCOLL_MAX)
		return picks_first(type, op, a, b) ? a : b;

	if (op == ZCOLL_AND)
		a.u64 &= b.u64;
	else if (op == ZCOLL_OR)
		a.u64 |= b.u64;
	else if (op == ZCOLL_XOR)
		a.u64 ^= b.u64;
	else if (type == ZCOLL_F64)
		a.f64 = op == ZCOLL_PROD ? a.f64 * b.f64 : a.f64 + b.f64;
	else if (IS_FLOAT(type))
		a.f32 = op == ZCOLL_PROD ? a.f32 * b.f32 : a.f32 + b.f32;
	else
		a.u64 = op == ZCOLL_PROD ? a.u64 * b.u64 : a.u64 + b.u64;
	return a;
}

INLINE union value divide(enum zcoll_type type, union value v, unsigned int nr)
{
	if (type == ZCOLL_F64)
		v.f64 /= nr;
	else if (IS_FLOAT(type))
		v.f32 /= (float)nr;
	else if (IS_SIGNED(type))
		v.i64 = wrap(type, v).i64 / nr;
	else
		v.u64 = wrap(type, v).u64 / nr;
	return v;
}

INLINE void narrow(enum zcoll_type type, void *array, size_t i, union value v)
{
	size_t size = (size_t)1 << zcoll_type_shift(type);

	if (type == ZCOLL_F64 && isnan(v.f64))
		v.u64 = 0x7ff8000000000000;
	else if (type == ZCOLL_F32 && isnan(v.f32))
		v.u32 = 0x7fc00000;
	else if (type >= ZCOLL_F16)
		v.u32 = encode(&formats[type], v.f32);
	memcpy((char *)array + i * size, &v, size);
}

/* The stack holds a full subtree for each bit set in the count of inputs seen. */
INLINE union value tree(enum zcoll_type type, enum zcoll_reduction op,
			const struct zcoll_inputs *in, size_t i)
{
	union value stack[32];
	unsigned int depth = 0;

	for (unsigned int rank = 0;; rank++) {
		union value v = widen(type, in->data[rank], i);
		bool last = rank + 1 == in->nr;

		if (op == ZCOLL_PREMUL_SUM) {
			union value scale = { 0 };

			memcpy(&scale, &in->scales[rank],
			       zcoll_scale_size(type));
			v = combine(type, ZCOLL_PROD, v, scale);
		}
		for (unsigned int r = rank; depth && (last || r % 2); r /= 2)
			v = combine(type, op, stack[--depth], v);
		if (last)
			return v;
		stack[depth++] = v;
	}
}

INLINE void reduce(enum zcoll_type type, enum zcoll_reduction op, void *out,
		   const struct zcoll_inputs *in, size_t count)
{
	if (IS_FLOAT(type) && !fp_mode_is_default()) {
		zcoll_reduce_in_default_mode(
			out, in, count, zcoll_kernels_scalar.reduce[type][op]);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		union value v = tree(type, op, in, i);

		if (op == ZCOLL_AVG)
			v = divide(type, v, in->nr);
		narrow(type, out, i, v);
	}
}

#define DEFINE_KERNEL(type, op)                                         \
	static void reduce_##type##_##op(                               \
		void *out, const struct zcoll_inputs *in, size_t count) \
	{                                                               \
		reduce(ZCOLL_##type, ZCOLL_##op, out, in, count);       \
	}
FOR_EACH_KERNEL(DEFINE_KERNEL)

/* Plain C has no store that passes the cache, and so needs no fence. */
static void copy(void *out, const void *in, size_t bytes)
{
	if (bytes)
		memcpy(out, in, bytes);
}

const struct zcoll_kernels zcoll_kernels_scalar = {
	.name = "scalar",
	.reduce = KERNEL_TABLE,
	.stream = copy,
	.fetch = copy,
};

static void widen_array(enum zcoll_type type, void *out, const void *in,
			size_t count)
{
	for (size_t i = 0; i < count; i++)
		narrow(ZCOLL_F32, out, i, widen(type, in, i));
}

static void narrow_array(enum zcoll_type type, void *out, const void *in,
			 size_t count)
{
	for (size_t i = 0; i < count; i++)
		narrow(type, out, i, widen(ZCOLL_F32, in, i));
}

static void divide_array(enum zcoll_type type, void *out, const void *in,
			 size_t count, unsigned int nr)
{
	for (size_t i = 0; i < count; i++)
		narrow(type, out, i, divide(type, widen(type, in, i), nr));
}

const struct zcoll_stages zcoll_stages_scalar = {
	.widen = widen_array,
	.narrow = narrow_array,
	.divide = divide_array,
};
