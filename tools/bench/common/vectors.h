/* SPDX-License-Identifier: MIT */
/* WIDE_VECTORS gives a function a second version, for CPUs with wider vectors. */
#ifndef ZCOLL_BENCH_VECTORS_H
#define ZCOLL_BENCH_VECTORS_H

/* The loader would choose a clone before ThreadSanitizer is ready for it. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDE_VECTORS
#endif

#endif /* ZCOLL_BENCH_VECTORS_H */
