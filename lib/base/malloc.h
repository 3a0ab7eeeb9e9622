/* SPDX-License-Identifier: MIT */
/*
 * In a process with threads, which the library may have started, glibc's fork()
 * takes the allocator's locks. A signal handler that forks must therefore never
 * interrupt one of our allocations. So the shared library is linked with --wrap
 * for each allocating call, and the wrappers block signals round the real one.
 * That costs two system calls, which a cache of small blocks saves the hot paths.
 */
#ifndef ZCOLL_BASE_MALLOC_H
#define ZCOLL_BASE_MALLOC_H

/* Frees what is cached. */
void zcoll_malloc_trim(void);

#endif /* ZCOLL_BASE_MALLOC_H */
