// SPDX-License-Identifier: MIT
/* The vector layer for AVX-512 F, BW, DQ and VL. */
#ifdef __x86_64__
#include <immintrin.h>

#define VEC_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#include "reduce/vector.h"

/*
 * After a pause, 512-bit instructions run slowly while their units power up,
 * and may lower the clock. A short call would not win that back.
 */
#define DELEGATE zcoll_kernels_avx2
#define DELEGATE_BYTES 2048

INLINE vec load_part(const char *p, size_t n)
{
	return (vec)_mm512_maskz_loadu_epi8(UINT64_MAX >> (64 - n), p);
}

INLINE void store_part(char *p, size_t n, vec v)
{
	_mm512_mask_storeu_epi8(p, UINT64_MAX >> (64 - n), (__m512i)v);
}

INLINE void store_stream(void *p, vec v)
{
	_mm512_stream_si512(p, (__m512i)v);
}

INLINE void stream_fence(void)
{
	_mm_sfence();
}

INLINE vec f16_low(vec v)
{
	return (vec)_mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)v));
}

INLINE vec f16_high(vec v)
{
	return (vec)_mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)v, 1));
}

INLINE __m256i to_f16(vec v)
{
	return _mm512_maskz_cvtps_ph(0xffff, (__m512)v,
				     _MM_FROUND_TO_NEAREST_INT);
}

INLINE vec f16_pack(vec low, vec high)
{
	return (vec)_mm512_inserti64x4(_mm512_castsi256_si512(to_f16(low)),
				       to_f16(high), 1);
}

INLINE vu16 load_u8_as_u16(const void *p)
{
	return (vu16)_mm512_cvtepu8_epi16(_mm256_loadu_si256(p));
}

INLINE vu32 load_u16_as_u32(const void *p)
{
	return (vu32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p));
}

INLINE void store_u16_as_u8(void *p, vu16 v)
{
	_mm256_storeu_si256(p, _mm512_cvtepi16_epi8((__m512i)v));
}

INLINE void store_u32_as_u16(void *p, vu32 v)
{
	_mm256_storeu_si256(p, _mm512_cvtepi32_epi16((__m512i)v));
}

/* Both orders, as for AVX2. VRANGEPS would drop a quiet NaN. */
INLINE vec min_f32(vec a, vec b)
{
	return (vec)_mm512_min_ps((__m512)a, (__m512)b) |
	       (vec)_mm512_min_ps((__m512)b, (__m512)a);
}

INLINE vec min_f64(vec a, vec b)
{
	return (vec)_mm512_min_pd((__m512d)a, (__m512d)b) |
	       (vec)_mm512_min_pd((__m512d)b, (__m512d)a);
}

#include "reduce/apart.h"
#include "reduce/kernel.h"

const struct zcoll_kernels zcoll_kernels_avx512 = {
	.name = "avx512",
	.reduce = KERNEL_TABLE,
	.stream = stream_copy,
	.fetch = fetch_copy,
};

const struct zcoll_stages zcoll_stages_avx512 = STAGES_TABLE;
#endif /* __x86_64__ */
