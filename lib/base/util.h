/* SPDX-License-Identifier: MIT */
/* Small helpers that every layer uses. */
#ifndef ZCOLL_BASE_UTIL_H
#define ZCOLL_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define CACHE_LINE ((size_t)64)

#define NSEC_PER_USEC UINT64_C(1000)
#define NSEC_PER_MSEC UINT64_C(1000000)
#define NSEC_PER_SEC UINT64_C(1000000000)

#define BIT(n) (1U << (n))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(ptr, type, member) \
	((type *)((char *)(ptr)-offsetof(type, member)))

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define PRINTF(fmt, first) __attribute__((format(printf, fmt, first)))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define NEVER_INLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))

#define load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_relaxed(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#define store_release(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)

/*
 * ThreadSanitizer has no model of fences, and gcc warns of that. Ours only
 * order accesses against other processes, which it does not see anyway.
 */
#if defined(__SANITIZE_THREAD__) && !defined(__clang__) && __GNUC__ >= 11
#pragma GCC diagnostic ignored "-Wtsan"
#endif
#define fence_acquire() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define fence_full() __atomic_thread_fence(__ATOMIC_SEQ_CST)

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* @align is a power of two. */
static inline size_t round_down(size_t value, size_t align)
{
	return value & ~(align - 1);
}

static inline size_t round_up(size_t value, size_t align)
{
	return round_down(value + align - 1, align);
}

/* @value is at most SIZE_MAX / 2. */
static inline size_t round_up_pow2(size_t value)
{
	return value > 1 ? (size_t)2 << (63 - __builtin_clzll(value - 1)) : 1;
}

/*
 * Like __builtin_prefetch(ptr, 1), which on x86 needs a compiler flag to work.
 */
static inline void prefetch_for_write(const char *ptr)
{
#ifdef __x86_64__
	__asm__ volatile("prefetchw %0" : : "m"(*ptr));
#else
	__builtin_prefetch(ptr, 1);
#endif
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#endif
}

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

/* Times and timeouts saturate: UINT64_MAX is never. */
static inline uint64_t time_add(uint64_t time, uint64_t ns)
{
	return time + ns < time ? UINT64_MAX : time + ns;
}

static inline uint64_t ms_to_ns(uint64_t ms)
{
	return ms > UINT64_MAX / NSEC_PER_MSEC ? UINT64_MAX :
						 ms * NSEC_PER_MSEC;
}

static inline struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / NSEC_PER_SEC),
				  .tv_nsec = (long)(ns % NSEC_PER_SEC) };
}

/* Folds @value into @hash. Well mixed, but not for secrets. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
	hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return hash ^ hash >> 29;
}

static inline uint64_t hash_text(const char *text, size_t len)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < len; i++)
		hash = hash_mix(hash, (unsigned char)text[i]);
	return hash;
}

/* A random value, never 0. */
uint64_t zcoll_random(void);

/* Reads a short file into @text as a string. False if that fails. */
bool zcoll_read_file(const char *path, char *text, size_t size);

/* Appends to the string in @text, truncating at @size. */
void zcoll_append(char *text, size_t size, const char *fmt, ...) PRINTF(3, 4);

#endif /* ZCOLL_BASE_UTIL_H */
