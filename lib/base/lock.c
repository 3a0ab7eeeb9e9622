// SPDX-License-Identifier: MIT
/* Signal blocking, and locking with a timeout for exit handlers. */
#include <signal.h>

#include "base/lock.h"

/* For when this thread may itself hold the lock, and for when it does not. */
#define OWN_TIMEOUT_NS (10 * NSEC_PER_MSEC)
#define TIMEOUT_NS (2 * NSEC_PER_SEC)

__thread unsigned int zcoll_locks_held;

/* Both change only while signals are blocked. */
static __thread unsigned int depth;
static __thread sigset_t old_mask;

NEVER_INLINE void zcoll_lock(pthread_mutex_t *lock)
{
	store_relaxed(&zcoll_locks_held, zcoll_locks_held + 1);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	pthread_mutex_lock(lock);
}

NEVER_INLINE bool zcoll_trylock(pthread_mutex_t *lock)
{
	store_relaxed(&zcoll_locks_held, zcoll_locks_held + 1);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (!pthread_mutex_trylock(lock))
		return true;
	store_relaxed(&zcoll_locks_held, zcoll_locks_held - 1);
	return false;
}

NEVER_INLINE void zcoll_unlock(pthread_mutex_t *lock)
{
	pthread_mutex_unlock(lock);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	store_relaxed(&zcoll_locks_held, zcoll_locks_held - 1);
}

void zcoll_signals_block(void)
{
	sigset_t all;

	if (!depth) {
		sigfillset(&all);
		pthread_sigmask(SIG_BLOCK, &all, &old_mask);
	}
	depth++;
}

void zcoll_signals_restore(void)
{
	if (!--depth)
		pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
}

bool zcoll_lock_at_exit(pthread_mutex_t *lock)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until = to_timespec(until.tv_sec * NSEC_PER_SEC + until.tv_nsec +
			    (zcoll_locks_held ? OWN_TIMEOUT_NS : TIMEOUT_NS));
	store_relaxed(&zcoll_locks_held, zcoll_locks_held + 1);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (!pthread_mutex_timedlock(lock, &until))
		return true;
	store_relaxed(&zcoll_locks_held, zcoll_locks_held - 1);
	return false;
}
