// SPDX-License-Identifier: MIT
/* The vector layer for NEON, which every arm64 CPU has. */
#ifdef __aarch64__
#include <arm_neon.h>

#define VEC_BYTES 16
#define TARGET
#include "reduce/vector.h"

INLINE vec load_part(const char *p, size_t n)
{
	return load_ends(p, n);
}

INLINE void store_part(char *p, size_t n, vec v)
{
	store_ends(p, n, v);
}

INLINE void store_stream(void *p, vec v)
{
	__asm__("stnp %d1, %d2, %0"
		: "=Q"(*(char(*)[VEC_BYTES])p)
		: "w"(vget_low_u64((uint64x2_t)v)),
		  "w"(vget_high_u64((uint64x2_t)v)));
}

INLINE void stream_fence(void)
{
	__asm__ volatile("dmb ishst" : : : "memory");
}

INLINE vec f16_low(vec v)
{
	return (vec)vcvt_f32_f16(vget_low_f16((float16x8_t)v));
}

INLINE vec f16_high(vec v)
{
	return (vec)vcvt_high_f32_f16((float16x8_t)v);
}

INLINE vec f16_pack(vec low, vec high)
{
	return (vec)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)low),
				      (float32x4_t)high);
}

INLINE vu16 load_u8_as_u16(const void *p)
{
	return (vu16)vmovl_u8(vld1_u8(p));
}

INLINE vu32 load_u16_as_u32(const void *p)
{
	return (vu32)vmovl_u16(vreinterpret_u16_u8(vld1_u8(p)));
}

INLINE void store_u16_as_u8(void *p, vu16 v)
{
	vst1_u8(p, vmovn_u16((uint16x8_t)v));
}

INLINE void store_u32_as_u16(void *p, vu32 v)
{
	vst1_u8(p, vreinterpret_u8_u16(vmovn_u32((uint32x4_t)v)));
}

INLINE vec min_f32(vec a, vec b)
{
	return (vec)vminq_f32((float32x4_t)a, (float32x4_t)b);
}

INLINE vec min_f64(vec a, vec b)
{
	return (vec)vminq_f64((float64x2_t)a, (float64x2_t)b);
}

#include "reduce/apart.h"
#include "reduce/kernel.h"

const struct zcoll_kernels zcoll_kernels_neon = {
	.name = "neon",
	.reduce = KERNEL_TABLE,
	.stream = stream_copy,
	.fetch = fetch_copy,
};

const struct zcoll_stages zcoll_stages_neon = STAGES_TABLE;
#endif /* __aarch64__ */
