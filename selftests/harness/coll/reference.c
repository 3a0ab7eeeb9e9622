// SPDX-License-Identifier: MIT
#include <math.h>
#include <string.h>

#include "../job.h"
#include "reference.h"

struct format {
	int bits;
	int mantissa; /* 0 for an integer */
	bool is_signed;
	uint64_t nan; /* the canonical one */
	uint64_t largest; /* finite */
};

static const struct format formats[NR_TYPES] = {
	[ZCOLL_I8] = { .bits = 8, .is_signed = true },
	[ZCOLL_U8] = { .bits = 8 },
	[ZCOLL_I16] = { .bits = 16, .is_signed = true },
	[ZCOLL_U16] = { .bits = 16 },
	[ZCOLL_I32] = { .bits = 32, .is_signed = true },
	[ZCOLL_U32] = { .bits = 32 },
	[ZCOLL_I64] = { .bits = 64, .is_signed = true },
	[ZCOLL_U64] = { .bits = 64 },
	[ZCOLL_F64] = { 64, 52, true, 0x7ff8000000000000, 0x7fefffffffffffff },
	[ZCOLL_F32] = { 32, 23, true, 0x7fc00000, 0x7f7fffff },
	[ZCOLL_F16] = { 16, 10, true, 0x7e00, 0x7bff },
	[ZCOLL_BF16] = { 16, 7, true, 0x7fc0, 0x7f7f },
	[ZCOLL_F8_E4M3] = { 8, 3, true, 0x7f, 0x7e },
	[ZCOLL_F8_E5M2] = { 8, 2, true, 0x7e, 0x7b },
};

static uint64_t sign_bit(const struct format *f)
{
	return UINT64_C(1) << (f->bits - 1);
}

static uint64_t wrap(const struct format *f, uint64_t value)
{
	return value & (2 * sign_bit(f) - 1);
}

static int bias(const struct format *f)
{
	return (1 << (f->bits - f->mantissa - 2)) - 1;
}

size_t ref_size(enum zcoll_type type)
{
	return formats[type].bits / 8;
}

bool ref_is_float(enum zcoll_type type)
{
	return formats[type].mantissa;
}

bool ref_suits(enum zcoll_type type, enum zcoll_reduction reduction)
{
	return !ref_is_float(type) || reduction < ZCOLL_AND;
}

enum zcoll_type ref_scale_type(enum zcoll_type type)
{
	return ref_is_float(type) && type != ZCOLL_F64 ? ZCOLL_F32 : type;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	       "an element is copied to and from the start of a uint64_t");

uint64_t ref_load(enum zcoll_type type, const void *data, size_t index)
{
	uint64_t bits = 0;

	memcpy(&bits, data + index * ref_size(type), ref_size(type));
	return bits;
}

void ref_store(enum zcoll_type type, void *data, size_t index, uint64_t bits)
{
	memcpy(data + index * ref_size(type), &bits, ref_size(type));
}

static double decode(enum zcoll_type type, uint64_t bits)
{
	const struct format *f = &formats[type];
	uint64_t one = UINT64_C(1) << f->mantissa;
	uint64_t size = bits & (sign_bit(f) - 1);
	int exponent = size >> f->mantissa;
	double value;

	/* Infinity follows the largest number, except in e4m3: NaN does. */
	if (size > f->largest)
		value = size == f->largest + 1 && size != f->nan ? INFINITY :
								   NAN;
	else if (exponent)
		value = ldexp(one + size % one,
			      exponent - bias(f) - f->mantissa);
	else
		value = ldexp(size, 1 - bias(f) - f->mantissa);
	return bits & sign_bit(f) ? -value : value;
}

uint64_t ref_encode(enum zcoll_type type, double value)
{
	const struct format *f = &formats[type];
	uint64_t size = f->largest + 1;

	if (isnan(value))
		return f->nan;
	if (isfinite(value)) {
		int exponent = value ? ilogb(value) : 1 - bias(f);
		uint64_t steps;

		if (exponent < 1 - bias(f))
			exponent = 1 - bias(f);
		steps = rint(ldexp(fabs(value), f->mantissa - exponent));
		steps += (uint64_t)(exponent + bias(f) - 1) << f->mantissa;
		if (steps < size)
			size = steps;
	}
	return size != f->nan && signbit(value) ? size | sign_bit(f) : size;
}

uint64_t ref_random(enum zcoll_type type, unsigned int flavour, uint64_t random)
{
	const struct format *f = &formats[type];
	uint64_t sign = sign_bit(f), one = UINT64_C(1) << f->mantissa;
	const uint64_t edges[8] = {
		0, 0, 1, one - 1, f->largest, f->largest + 1, f->nan, sign - 1,
	};
	unsigned int choice = random >> 56 & 7;

	if (flavour % 8 == 0)
		return wrap(f, (random & sign) | edges[choice]);
	if (flavour % 8 == 1 || !f->mantissa)
		return wrap(f, random);
	return (random & (sign | (one - 1))) | (bias(f) - 4 + choice) * one;
}

/* Flipping the sign bit orders signed values as if they were unsigned. */
static bool less(const struct format *f, uint64_t a, uint64_t b)
{
	uint64_t flip = f->is_signed ? sign_bit(f) : 0;

	return (a ^ flip) < (b ^ flip);
}

static uint64_t combine_integers(const struct format *f,
				 enum zcoll_reduction reduction, uint64_t a,
				 uint64_t b)
{
	switch (reduction) {
	case ZCOLL_PROD:
		return a * b;
	case ZCOLL_MIN:
		return less(f, a, b) ? a : b;
	case ZCOLL_MAX:
		return less(f, a, b) ? b : a;
	case ZCOLL_AND:
		return a & b;
	case ZCOLL_OR:
		return a | b;
	case ZCOLL_XOR:
		return a ^ b;
	default:
		return a + b;
	}
}

static uint64_t reduce_integers(const struct format *f,
				enum zcoll_reduction reduction,
				const uint64_t *elements,
				const uint64_t *scales, int ranks)
{
	uint64_t result = 0;

	for (int rank = 0; rank < ranks; rank++) {
		uint64_t term = elements[rank];

		if (reduction == ZCOLL_PREMUL_SUM)
			term *= scales[rank];
		if (rank)
			term = combine_integers(f, reduction, result, term);
		result = wrap(f, term);
	}
	if (reduction != ZCOLL_AVG)
		return result;
	if (f->is_signed && result & sign_bit(f))
		return wrap(f, -(wrap(f, -result) / ranks));
	return result / ranks;
}

/*
 * A double has over twice the precision of a float, so rounding a sum, product
 * or quotient of two floats first to double and then to float is exact fp32.
 */
static double accumulate(enum zcoll_type type, double value)
{
	return type == ZCOLL_F64 ? value : (float)value;
}

static double tree(enum zcoll_type type, enum zcoll_reduction reduction,
		   const double *terms, int count)
{
	int left = 1;
	double a, b;
	bool below;

	if (count == 1)
		return *terms;
	while (2 * left < count)
		left *= 2;
	a = tree(type, reduction, terms, left);
	b = tree(type, reduction, terms + left, count - left);

	if (reduction == ZCOLL_PROD)
		return accumulate(type, a * b);
	if (reduction != ZCOLL_MIN && reduction != ZCOLL_MAX)
		return accumulate(type, a + b);
	if (isnan(a) || isnan(b))
		return NAN;
	below = a < b || (a == b && signbit(a));
	return below == (reduction == ZCOLL_MIN) ? a : b;
}

static const int *node_of;

void ref_set_nodes(const int *nodes)
{
	node_of = nodes;
}

int ref_node(int rank)
{
	return node_of ? node_of[rank] : 0;
}

/* Each node's tree, and then the tree of the nodes by their lowest ranks. */
static double tree_of_nodes(enum zcoll_type type,
			    enum zcoll_reduction reduction, const double *terms,
			    int ranks)
{
	double partials[JOB_MAX_RANKS], members[JOB_MAX_RANKS];
	uint64_t taken = 0;
	int nr_nodes = 0;

	for (int first = 0; first < ranks; first++) {
		int nr = 0;

		for (int rank = first; !(taken >> first & 1) && rank < ranks;
		     rank++)
			if (node_of[rank] == node_of[first])
				members[nr++] = terms[rank];
		for (int rank = first; rank < ranks; rank++)
			taken |= (uint64_t)(node_of[rank] == node_of[first])
				 << rank;
		if (nr)
			partials[nr_nodes++] =
				tree(type, reduction, members, nr);
	}
	return nr_nodes ? tree(type, reduction, partials, nr_nodes) : 0;
}

uint64_t ref_reduce(enum zcoll_type type, enum zcoll_reduction reduction,
		    const uint64_t *elements, const uint64_t *scales, int ranks)
{
	double terms[JOB_MAX_RANKS] = {}, result;

	if (!ref_is_float(type))
		return reduce_integers(&formats[type], reduction, elements,
				       scales, ranks);

	for (int rank = 0; rank < ranks; rank++) {
		double term = decode(type, elements[rank]);

		if (reduction == ZCOLL_PREMUL_SUM)
			term *= decode(ref_scale_type(type), scales[rank]);
		terms[rank] = accumulate(type, term);
	}
	result =
		(node_of ? tree_of_nodes : tree)(type, reduction, terms, ranks);
	if (reduction == ZCOLL_AVG)
		result = accumulate(type, result / ranks);
	return ref_encode(type, result);
}
