/* SPDX-License-Identifier: MIT */
/*
 * The library's mutexes are taken through these calls, which count those that a
 * thread holds. A signal handler may call fork() or exit(), and our handlers for
 * those must then not wait for a lock: the interrupted code may hold it, or one
 * that its holder needs.
 */
#ifndef ZCOLL_BASE_LOCK_H
#define ZCOLL_BASE_LOCK_H

#include <pthread.h>

#include "base/util.h"

/* Includes a lock that is being taken or released. */
extern __thread unsigned int zcoll_locks_held;

static inline void zcoll_lock(pthread_mutex_t *lock)
{
	store_relaxed(&zcoll_locks_held, zcoll_locks_held + 1);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	pthread_mutex_lock(lock);
}

static inline void zcoll_unlock(pthread_mutex_t *lock)
{
	pthread_mutex_unlock(lock);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	store_relaxed(&zcoll_locks_held, zcoll_locks_held - 1);
}

#endif /* ZCOLL_BASE_LOCK_H */
