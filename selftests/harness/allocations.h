/* SPDX-License-Identifier: MIT */
/*
 * Counts the allocations and mappings of all threads. It replaces the allocator, so
 * a program includes it once. The program links libzcoll.a, which has no cache of
 * blocks in front of malloc().
 */
#ifndef SELFTESTS_HARNESS_ALLOCATIONS_H
#define SELFTESTS_HARNESS_ALLOCATIONS_H

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static atomic_long nr_allocations;
static _Atomic(void *) last_allocator;

/* A sanitizer has an allocator of its own, which cannot be wrapped like this. */
#if !SANITIZED
/* NOLINTBEGIN(bugprone-reserved-identifier,misc-definitions-in-headers) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static inline void note_allocation(void *caller)
{
	nr_allocations++;
	last_allocator = caller;
}

#define COUNTED(call) (note_allocation(__builtin_return_address(0)), (call))

void *malloc(size_t size)
{
	return COUNTED(__libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size)
{
	return COUNTED(__libc_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size)
{
	return COUNTED(__libc_realloc(ptr, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return COUNTED(__libc_memalign(alignment, size));
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return COUNTED(
		(void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset));
}
/* NOLINTEND(bugprone-reserved-identifier,misc-definitions-in-headers) */
#endif

#endif /* SELFTESTS_HARNESS_ALLOCATIONS_H */
