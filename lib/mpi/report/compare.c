// SPDX-License-Identifier: MIT
/*
 * Whether two results of a reduction differ by more than its order can explain. In any
 * order, a sum of n terms is within about n roundings of the sum of their magnitudes, and
 * a product within n roundings of itself.
 */
#include <float.h>
#include <string.h>

#include "mpi/report/compare.h"
#include "reduce/small_float.h"

/* x87's format has its sign in the tenth byte, and padding after it. */
#define LONG_DOUBLE_BYTES (LDBL_MANT_DIG == 64 ? 10 : sizeof(long double))

static bool is_long(const struct reducer *reducer)
{
	return reducer->kind == KIND_LONG_DOUBLE ||
	       reducer->kind == KIND_LONG_COMPLEX;
}

bool compare_needs_magnitudes(const struct reducer *reducer)
{
	return reducer->kind && reducer_rounds(reducer) &&
	       reducer->reduction == ZCOLL_SUM;
}

void to_magnitudes(const struct reducer *reducer, char *data, size_t count)
{
	size_t size = reducer->unit / reducer->parts;

	for (size_t i = 0; i < count * reducer->parts; i++)
		data[i * size + (is_long(reducer) ? LONG_DOUBLE_BYTES : size) -
		     1] &= 0x7f;
}

static long double value_at(const struct reducer *reducer, const char *element,
			    size_t part)
{
	size_t size = reducer->unit / reducer->parts;
	union {
		uint16_t half;
		float single;
		double twice;
		long double extended;
	} as = { 0 };

	memcpy(&as, element + part * size, size);
	if (is_long(reducer))
		return as.extended;
	if (reducer_is_half(reducer))
		return decode(&formats[reducer->type], as.half);
	return size == sizeof(float) ? as.single : as.twice;
}

/* The greatest error of one rounding, for a result of that magnitude. */
static long double rounding_of(const struct reducer *reducer,
			       long double magnitude)
{
	if (is_long(reducer))
		return LDBL_EPSILON * (magnitude + LDBL_MIN);
	if (reducer->type == ZCOLL_F64)
		return DBL_EPSILON * (magnitude + DBL_MIN);
	if (reducer->type == ZCOLL_F16)
		return 0x1p-10 * (magnitude + 0x1p-14);
	return (reducer->type == ZCOLL_BF16 ? 0x1p-7 : FLT_EPSILON) *
	       (magnitude + FLT_MIN);
}

static long double absolute(long double value)
{
	return value < 0 ? -value : value;
}

static bool parts_agree(const struct operation *op, const char *ours,
			const char *theirs, const char *magnitude, size_t part)
{
	const struct reducer *reducer = &op->reducer;
	long double a = value_at(reducer, ours, part),
		    b = value_at(reducer, theirs, part);
	long double scale = 0;

	if (a == b || (!isfinite(a) && !isfinite(b)))
		return true;
	/* MPI leaves open what becomes of a NaN. */
	if (reducer->reduction == ZCOLL_MIN || reducer->reduction == ZCOLL_MAX)
		return isnan(a) || isnan(b);
	if (magnitude)
		scale = value_at(reducer, magnitude, part);
	for (size_t i = 0; !magnitude && i < reducer->parts; i++)
		scale += 4 * absolute(value_at(reducer, theirs, i));
	return absolute(a - b) <= op->comm->size * rounding_of(reducer, scale);
}

bool elements_agree(const struct operation *op, const char *ours,
		    const char *theirs, const char *magnitude, size_t size)
{
	const struct reducer *reducer = &op->reducer;
	size_t index = sizeof(long double);
	bool agree = reducer->kind && reducer_rounds(reducer);

	if (reducer->kind == KIND_LONG_PAIR)
		return !memcmp(ours, theirs, LONG_DOUBLE_BYTES) &&
		       !memcmp(ours + index, theirs + index, size - index);
	for (size_t part = 0; agree && part < reducer->parts; part++)
		agree = parts_agree(op, ours, theirs, magnitude, part);
	return agree;
}
