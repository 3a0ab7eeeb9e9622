// SPDX-License-Identifier: MIT
/* The vector layer for AVX2 with F16C. */
#ifdef __x86_64__
#include <immintrin.h>

#define VEC_BYTES 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "reduce/vector.h"

INLINE __m128i low_half(vec v)
{
	return _mm256_castsi256_si128((__m256i)v);
}

INLINE __m128i high_half(vec v)
{
	return _mm256_extracti128_si256((__m256i)v, 1);
}

INLINE vec join(__m128i low, __m128i high)
{
	return (vec)_mm256_inserti128_si256(_mm256_castsi128_si256(low), high,
					    1);
}

/* The intrinsics that would say this more briefly came with gcc 10. */
INLINE vec load_part(const char *p, size_t n)
{
	if (n <= 16)
		return (vec)_mm256_insertf128_si256(
			_mm256_setzero_si256(), (__m128i)load_ends(p, n), 0);
	return join(_mm_loadu_si128((const void *)p),
		    _mm_loadu_si128((const void *)(p + n - 16)));
}

INLINE void store_part(char *p, size_t n, vec v)
{
	if (n <= 16) {
		store_ends(p, n, (vec128)low_half(v));
	} else {
		_mm_storeu_si128((void *)p, low_half(v));
		_mm_storeu_si128((void *)(p + n - 16), high_half(v));
	}
}

INLINE void store_stream(void *p, vec v)
{
	_mm256_stream_si256(p, (__m256i)v);
}

INLINE void stream_fence(void)
{
	_mm_sfence();
}

INLINE vec f16_low(vec v)
{
	return (vec)_mm256_cvtph_ps(low_half(v));
}

INLINE vec f16_high(vec v)
{
	return (vec)_mm256_cvtph_ps(high_half(v));
}

INLINE vec f16_pack(vec low, vec high)
{
	return join(_mm256_cvtps_ph((__m256)low, _MM_FROUND_TO_NEAREST_INT),
		    _mm256_cvtps_ph((__m256)high, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vu16 load_u8_as_u16(const void *p)
{
	return (vu16)_mm256_cvtepu8_epi16(_mm_loadu_si128(p));
}

INLINE vu32 load_u16_as_u32(const void *p)
{
	return (vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128(p));
}

INLINE void store_u16_as_u8(void *p, vu16 v)
{
	_mm_storeu_si128(p,
			 _mm_packus_epi16(low_half((vec)v), high_half((vec)v)));
}

INLINE void store_u32_as_u16(void *p, vu32 v)
{
	_mm_storeu_si128(p,
			 _mm_packus_epi32(low_half((vec)v), high_half((vec)v)));
}

/*
 * The instruction gives its second operand for a NaN or two zeros. The OR of
 * both orders keeps a NaN a NaN, and the sign of -0.
 */
INLINE vec min_f32(vec a, vec b)
{
	return (vec)_mm256_min_ps((__m256)a, (__m256)b) |
	       (vec)_mm256_min_ps((__m256)b, (__m256)a);
}

INLINE vec min_f64(vec a, vec b)
{
	return (vec)_mm256_min_pd((__m256d)a, (__m256d)b) |
	       (vec)_mm256_min_pd((__m256d)b, (__m256d)a);
}

#include "reduce/apart.h"
#include "reduce/kernel.h"

const struct zcoll_kernels zcoll_kernels_avx2 = {
	.name = "avx2",
	.reduce = KERNEL_TABLE,
	.stream = stream_copy,
	.fetch = fetch_copy,
};

const struct zcoll_stages zcoll_stages_avx2 = STAGES_TABLE;
#endif /* __x86_64__ */
