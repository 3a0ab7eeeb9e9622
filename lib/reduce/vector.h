/* SPDX-License-Identifier: MIT */
/*
 * The layer between the kernels and an instruction set. A set's file defines
 * VEC_BYTES and TARGET, includes this, defines the functions declared at its
 * end, and includes kernel.h.
 */
#ifndef ZCOLL_REDUCE_VECTOR_H
#define ZCOLL_REDUCE_VECTOR_H

#include <stdint.h>
#include <string.h>

#define INLINE static inline TARGET __attribute__((always_inline))
#define NOINLINE static TARGET __attribute__((noinline))

#define VECTOR __attribute__((vector_size(VEC_BYTES)))
typedef int8_t vi8 VECTOR;
typedef uint8_t vu8 VECTOR;
typedef int16_t vi16 VECTOR;
typedef uint16_t vu16 VECTOR;
typedef int32_t vi32 VECTOR;
typedef uint32_t vu32 VECTOR;
typedef int64_t vi64 VECTOR;
typedef uint64_t vu64 VECTOR;
typedef float vf32 VECTOR;
typedef double vf64 VECTOR;

/* A register of any type. Casts between vectors keep the bits. */
typedef vu64 vec;
typedef uint64_t vec128 __attribute__((vector_size(16)));

INLINE vec load(const void *p)
{
	vec v;

	memcpy(&v, p, sizeof(v));
	return v;
}

INLINE void store(void *p, vec v)
{
	memcpy(p, &v, sizeof(v));
}

/* @mask ? @a : @b, where @mask is the result of a comparison. */
#define BLEND(mask, a, b)                         \
	((vec)(((mask) & (__typeof__(mask))(a)) | \
	       (~(mask) & (__typeof__(mask))(b))))

INLINE uint64_t load_word(const char *p, size_t bytes)
{
	uint64_t word = 0;

	memcpy(&word, p, bytes);
	return word;
}

INLINE void store_word(char *p, size_t bytes, uint64_t word)
{
	memcpy(p, &word, bytes);
}

/*
 * 1 to 16 bytes, as a first and a last word that may overlap. An element that
 * is in both is computed twice, with the same result.
 */
INLINE vec128 load_ends(const char *p, size_t n)
{
	if (n >= 8)
		return (vec128){ load_word(p, 8), load_word(p + n - 8, 8) };
	if (n >= 4)
		return (vec128){ load_word(p, 4), load_word(p + n - 4, 4) };
	if (n >= 2)
		return (vec128){ load_word(p, 2), load_word(p + n - 2, 2) };
	return (vec128){ load_word(p, 1), 0 };
}

INLINE void store_ends(char *p, size_t n, vec128 v)
{
	if (n >= 8) {
		store_word(p, 8, v[0]);
		store_word(p + n - 8, 8, v[1]);
	} else if (n >= 4) {
		store_word(p, 4, v[0]);
		store_word(p + n - 4, 4, v[1]);
	} else if (n >= 2) {
		store_word(p, 2, v[0]);
		store_word(p + n - 2, 2, v[1]);
	} else {
		store_word(p, 1, v[0]);
	}
}

/*
 * Access exactly 1 to VEC_BYTES bytes. Which lanes hold them is private to
 * these two functions.
 */
INLINE vec load_part(const char *p, size_t n);
INLINE void store_part(char *p, size_t n, vec v);

/* A non-temporal store to an aligned vector, and what orders such stores. */
INLINE void store_stream(void *p, vec v);
INLINE void stream_fence(void);

/* The halves of a vector of f16 as f32, and back, rounded to nearest even. */
INLINE vec f16_low(vec v);
INLINE vec f16_high(vec v);
INLINE vec f16_pack(vec low, vec high);

/* Half a vector in memory, whose lanes are twice as wide in the register. */
INLINE vu16 load_u8_as_u16(const void *p);
INLINE vu32 load_u16_as_u32(const void *p);

/* The reverse. Each lane's value must fit the narrower type. */
INLINE void store_u16_as_u8(void *p, vu16 v);
INLINE void store_u32_as_u16(void *p, vu32 v);

/* The result is a NaN if either operand is one, and -0 is below +0. */
INLINE vec min_f32(vec a, vec b);
INLINE vec min_f64(vec a, vec b);

#endif /* ZCOLL_REDUCE_VECTOR_H */
