/* SPDX-License-Identifier: MIT */
/* The thread's floating-point mode: rounding, flushing to zero and traps. */
#ifndef ZCOLL_REDUCE_FPMODE_H
#define ZCOLL_REDUCE_FPMODE_H

#include "reduce/reduce.h"

/* The memory clobbers keep a kernel's loads and stores on their own side. */
#if defined(__x86_64__)

#define FP_MODE_DEFAULT 0x1f80UL
#define FP_MODE_STATUS 0x3fUL /* sticky flags, which change no result */

static inline unsigned long fp_mode_get(void)
{
	uint32_t mxcsr;

	__asm__ volatile("stmxcsr %0" : "=m"(mxcsr) : : "memory");
	return mxcsr;
}

static inline void fp_mode_set(unsigned long mode)
{
	uint32_t mxcsr = mode;

	__asm__ volatile("ldmxcsr %0" : : "m"(mxcsr) : "memory");
}

#elif defined(__aarch64__)

#define FP_MODE_DEFAULT 0UL
#define FP_MODE_STATUS 0UL

static inline unsigned long fp_mode_get(void)
{
	unsigned long fpcr;

	__asm__ volatile("mrs %0, fpcr" : "=r"(fpcr) : : "memory");
	return fpcr;
}

static inline void fp_mode_set(unsigned long mode)
{
	__asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else
#error "zcoll's arithmetic supports x86-64 and arm64"
#endif

static inline bool fp_mode_is_default(void)
{
	return (fp_mode_get() & ~FP_MODE_STATUS) == FP_MODE_DEFAULT;
}

/* A kernel that finds another mode calls itself again through this. */
__attribute__((cold)) void
zcoll_reduce_in_default_mode(void *out, const struct zcoll_inputs *in,
			     size_t count, zcoll_reduce_fn kernel);

#endif /* ZCOLL_REDUCE_FPMODE_H */
