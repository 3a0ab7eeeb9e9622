/* SPDX-License-Identifier: MIT */
/* The thread's floating-point controls, without the exception flags. */
#ifndef SELFTESTS_HARNESS_COLL_FP_MODE_H
#define SELFTESTS_HARNESS_COLL_FP_MODE_H

#if defined(__x86_64__)

/* Flush results and operands to zero, and round toward zero. */
#define FP_MODE_ODD (0x8000 | 0x0040 | 0x6000)

static inline unsigned long fp_mode_get(void)
{
	return __builtin_ia32_stmxcsr() & ~0x3fu;
}

static inline void fp_mode_set(unsigned long mode)
{
	__builtin_ia32_ldmxcsr(mode);
}

#elif defined(__aarch64__)

#define FP_MODE_ODD (1 << 24 | 3 << 22)

static inline unsigned long fp_mode_get(void)
{
	return __builtin_aarch64_get_fpcr();
}

static inline void fp_mode_set(unsigned long mode)
{
	__builtin_aarch64_set_fpcr(mode);
}

#else

#include <fenv.h>

#define FP_MODE_ODD FE_TOWARDZERO

static inline unsigned long fp_mode_get(void)
{
	return fegetround();
}

static inline void fp_mode_set(unsigned long mode)
{
	fesetround(mode);
}

#endif

#endif /* SELFTESTS_HARNESS_COLL_FP_MODE_H */
