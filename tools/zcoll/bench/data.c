// SPDX-License-Identifier: MIT
/*
 * zcoll bench: inputs, and the outputs that they must give.
 *
 * Values are a hash of rank, index and iteration, chosen so that every partial
 * result is exact. The right answer then does not depend on the order of the
 * reduction, and is compared bit for bit. None of the library's arithmetic is
 * used.
 */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

/*
 * The pattern repeats, so that large buffers fill and compare at memcpy speed.
 * The period is prime: no power-of-two chunk can be misplaced unseen.
 */
#define PERIOD 1021

/*
 * In a reduction, only this many ranks contribute to an element, different ones
 * at each index. So results neither overflow nor become constant, however large
 * the job.
 */
#define CONTRIBUTORS 8
#define MAX_SCALE 3

/* Stands for the reduction of all ranks where a source rank is wanted. */
#define ALL_RANKS (-1)

static const struct format {
	bool is_signed; /* for integers */
	int fraction_bits; /* 0 for integers */
	int min_exponent; /* of a normal number */
	int limit; /* inputs up to this are exact, and so are their sums */
} formats[] = {
	[ZCOLL_I8] = { .is_signed = true },
	[ZCOLL_I16] = { .is_signed = true },
	[ZCOLL_I32] = { .is_signed = true },
	[ZCOLL_I64] = { .is_signed = true },
	[ZCOLL_F64] = { true, 52, -1022, 1 << 29 },
	[ZCOLL_F32] = { true, 23, -126, 1 << 19 },
	[ZCOLL_F16] = { true, 10, -14, 2048 },
	[ZCOLL_BF16] = { true, 7, -126, 256 },
	[ZCOLL_F8_E4M3] = { true, 3, -6, 16 },
	[ZCOLL_F8_E5M2] = { true, 2, -14, 8 },
};

static bool type_is_float(enum zcoll_type type)
{
	return formats[type].fraction_bits;
}

bool reduction_suits(enum zcoll_reduction reduction, enum zcoll_type type)
{
	return !type_is_float(type) ||
	       (reduction != ZCOLL_AND && reduction != ZCOLL_OR &&
		reduction != ZCOLL_XOR);
}

static uint64_t hash(const struct call *call, int rank, size_t index)
{
	uint64_t x = call->iteration << 40 ^ (uint64_t)(rank + 1) << 16 ^ index;

	for (int round = 0; round < 3; round++) {
		x *= 0x9e3779b97f4a7c15ULL;
		x ^= x >> 29;
	}
	return x;
}

/* Rounds to nearest even. @value must be within the type's range. */
static uint64_t float_bits(enum zcoll_type type, double value)
{
	const struct format *format = &formats[type];
	uint64_t sign = (uint64_t) !!signbit(value)
			<< (8 * zcoll_type_size(type) - 1);
	uint64_t significand, above_min;
	int exponent;

	if (value == 0)
		return sign;
	exponent = MAX(ilogb(value), format->min_exponent);
	above_min = exponent - format->min_exponent;
	significand =
		llrint(ldexp(fabs(value), format->fraction_bits - exponent));
	/* The leading one, and any carry, add to the exponent field. */
	return sign | ((above_min << format->fraction_bits) + significand);
}

static union element to_element(uint64_t bits, size_t size)
{
	switch (size) {
	case 1:
		return (union element){ .u8 = (uint8_t)bits };
	case 2:
		return (union element){ .u16 = (uint16_t)bits };
	case 4:
		return (union element){ .u32 = (uint32_t)bits };
	default:
		return (union element){ .u64 = bits };
	}
}

static int scale_of(const struct call *call, int rank)
{
	if (call->reduction != ZCOLL_PREMUL_SUM)
		return 1;
	return 1 + (rank + 1) % MAX_SCALE;
}

/* The contributors at an index are consecutive ranks from this one, wrapping round. */
static int first_contributor(const struct call *call, size_t index)
{
	return (int)(hash(call, ALL_RANKS, index) % call->ranks);
}

/*
 * Returns the rank whose value @rank supplies. That is its own if it
 * contributes, else a contributor's where a repeated value changes nothing,
 * else -1 for the identity of the reduction.
 */
static int source_rank(const struct call *call, int rank, size_t index)
{
	int first = first_contributor(call, index);

	if ((rank - first + call->ranks) % call->ranks < CONTRIBUTORS)
		return rank;
	switch (call->reduction) {
	case ZCOLL_MIN:
	case ZCOLL_MAX:
	case ZCOLL_AND:
	case ZCOLL_OR:
		return first;
	default:
		return -1;
	}
}

static double float_input(const struct call *call, int rank, size_t index)
{
	static const double factors[] = { 0.5, -0.5, 1, -1, 2, -2 };
	uint64_t bits = hash(call, rank, index);
	int limit = formats[call->type].limit;

	if (call->reduction == ZCOLL_PROD)
		return factors[bits % ARRAY_SIZE(factors)];
	return (double)(bits % (2 * limit + 1)) - limit;
}

/* Sign- or zero-extended from the type's width. */
static uint64_t integer_input(const struct call *call, int rank, size_t index)
{
	size_t spare = 64 - 8 * zcoll_type_size(call->type);
	uint64_t bits = hash(call, rank, index);

	if (call->reduction == ZCOLL_AVG)
		spare +=
			__builtin_ctz(CONTRIBUTORS); /* the sum must not wrap */
	if (formats[call->type].is_signed)
		bits = (int64_t)bits >> spare;
	else
		bits >>= spare;
	/* Even factors would drive a product to zero. */
	return call->reduction == ZCOLL_PROD ? bits | 1 : bits;
}

static uint64_t input_bits(const struct call *call, int rank, size_t index)
{
	int identity = call->reduction == ZCOLL_PROD;

	if (!shapes[call->operation].reduces)
		return hash(call, rank, index);
	rank = source_rank(call, rank, index);
	if (!type_is_float(call->type))
		return rank < 0 ? (uint64_t)identity :
				  integer_input(call, rank, index);
	return float_bits(call->type,
			  rank < 0 ? identity : float_input(call, rank, index));
}

static uint64_t float_result(const struct call *call, size_t index)
{
	int first = first_contributor(call, index);
	double acc = 0;

	for (int i = 0; i < MIN(call->ranks, CONTRIBUTORS); i++) {
		int rank = (first + i) % call->ranks;
		double x =
			float_input(call, rank, index) * scale_of(call, rank);

		if (!i)
			acc = x;
		else if (call->reduction == ZCOLL_PROD)
			acc *= x;
		else if (call->reduction == ZCOLL_MIN)
			acc = fmin(acc, x);
		else if (call->reduction == ZCOLL_MAX)
			acc = fmax(acc, x);
		else
			acc += x;
	}
	if (call->reduction == ZCOLL_AVG && call->type == ZCOLL_F64)
		acc /= call->ranks;
	else if (call->reduction == ZCOLL_AVG)
		acc = (float)acc / (float)call->ranks;
	return float_bits(call->type, acc);
}

static uint64_t combine(const struct call *call, uint64_t a, uint64_t b)
{
	bool less = formats[call->type].is_signed ? (int64_t)a < (int64_t)b :
						    a < b;

	switch (call->reduction) {
	case ZCOLL_PROD:
		return a * b;
	case ZCOLL_MIN:
		return less ? a : b;
	case ZCOLL_MAX:
		return less ? b : a;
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

static uint64_t integer_result(const struct call *call, size_t index)
{
	int first = first_contributor(call, index);
	uint64_t acc = 0;

	for (int i = 0; i < MIN(call->ranks, CONTRIBUTORS); i++) {
		int rank = (first + i) % call->ranks;
		uint64_t x = integer_input(call, rank, index);

		x *= scale_of(call, rank);
		acc = i ? combine(call, acc, x) : x;
	}
	if (call->reduction != ZCOLL_AVG)
		return acc;
	if (formats[call->type].is_signed)
		return (int64_t)acc / call->ranks;
	return acc / call->ranks;
}

/* One period of a run of elements. */
struct pattern {
	size_t element_size;
	size_t size;
	char bytes[PERIOD * sizeof(uint64_t)];
};

/* For @count elements of @source's input, or of the result, from @start on. */
static void make_pattern(struct pattern *pattern, const struct call *call,
			 int source, size_t start, size_t count)
{
	size_t size = zcoll_type_size(call->type);

	count = MIN(count, PERIOD);
	pattern->element_size = size;
	pattern->size = count * size;
	for (size_t i = 0; i < count; i++) {
		size_t index = (start + i) % PERIOD;
		union element element;
		uint64_t bits;

		if (source != ALL_RANKS)
			bits = input_bits(call, source, index);
		else if (type_is_float(call->type))
			bits = float_result(call, index);
		else
			bits = integer_result(call, index);
		element = to_element(bits, size);
		memcpy(pattern->bytes + i * size, &element, size);
	}
}

static void fill(char *buf, size_t bytes, const struct pattern *pattern)
{
	for (size_t at = 0; at < bytes; at += pattern->size)
		memcpy(buf + at, pattern->bytes,
		       MIN(pattern->size, bytes - at));
}

static uint64_t compare(const char *buf, size_t bytes,
			const struct pattern *pattern)
{
	uint64_t wrong = 0;

	for (size_t at = 0; at < bytes; at += pattern->size) {
		size_t len = MIN(pattern->size, bytes - at);

		if (!memcmp(buf + at, pattern->bytes, len))
			continue;
		for (size_t i = 0; i < len; i += pattern->element_size)
			wrong += memcmp(buf + at + i, pattern->bytes + i,
					pattern->element_size) != 0;
	}
	return wrong;
}

static int output_blocks(const struct call *call)
{
	if (!call->out)
		return 0;
	return shapes[call->operation].wide_out ? call->ranks : 1;
}

static void expect_block(struct pattern *pattern, const struct call *call,
			 int block)
{
	const struct operation_shape *shape = &shapes[call->operation];
	size_t start = shape->wide_in ? call->rank * call->count : 0;
	int source = block;

	if (shape->reduces)
		source = ALL_RANKS;
	else if (shape->root_sends)
		source = call->root;
	make_pattern(pattern, call, source, start, call->count);
}

static union element scale_element(const struct call *call)
{
	int scale = scale_of(call, call->rank);

	if (call->type == ZCOLL_F64)
		return (union element){ .f64 = scale };
	if (type_is_float(call->type))
		return (union element){ .f32 = (float)scale };
	return to_element(scale, zcoll_type_size(call->type));
}

/* Starts an iteration: a new input, and an output that is wrong in every bit. */
void prepare_data(struct call *call)
{
	size_t block_bytes = call->count * zcoll_type_size(call->type);
	size_t blocks = shapes[call->operation].wide_in ? call->ranks : 1;
	struct pattern pattern;

	call->iteration++;
	call->scale = scale_element(call);
	for (int block = 0; block < output_blocks(call); block++) {
		expect_block(&pattern, call, block);
		for (size_t i = 0; i < pattern.size; i++)
			pattern.bytes[i] = (char)~pattern.bytes[i];
		fill(call->out + block * block_bytes, block_bytes, &pattern);
	}
	/* Write the input last, because in place it overlaps the output. */
	if (call->in) {
		make_pattern(&pattern, call, call->rank, 0,
			     blocks * call->count);
		fill(call->in, blocks * block_bytes, &pattern);
	}
}

uint64_t count_wrong(const struct call *call)
{
	size_t block_bytes = call->count * zcoll_type_size(call->type);
	struct pattern pattern;
	uint64_t wrong = 0;

	for (int block = 0; block < output_blocks(call); block++) {
		expect_block(&pattern, call, block);
		wrong += compare(call->out + block * block_bytes, block_bytes,
				 &pattern);
	}
	return wrong;
}
