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

/* Not inline, since a fiber may move to another thread between two of them. */
void zcoll_lock(pthread_mutex_t *lock);
bool zcoll_trylock(pthread_mutex_t *lock);
void zcoll_unlock(pthread_mutex_t *lock);

/* These nest, and leave errno alone. */
void zcoll_signals_block(void);
void zcoll_signals_restore(void);

/*
 * For a lock that fork() must be able to take even from a handler, and that is on
 * no hot path. Its holder may take only others of this kind.
 */
static inline void zcoll_lock_sigsave(pthread_mutex_t *lock)
{
	zcoll_signals_block();
	zcoll_lock(lock);
}

static inline void zcoll_unlock_sigrestore(pthread_mutex_t *lock)
{
	zcoll_unlock(lock);
	zcoll_signals_restore();
}

/*
 * Gives up after a while, and returns false. Even if the interrupted code holds no
 * lock of ours, it may hold one of the C library's that the holder needs.
 */
bool zcoll_lock_at_exit(pthread_mutex_t *lock);

#endif /* ZCOLL_BASE_LOCK_H */
