/* SPDX-License-Identifier: MIT */
/*
 * A wakeup is a futex in shared memory that wakes all sleepers of one process.
 *
 *	sleeper				waker
 *	word = zcoll_wakeup_arm()	store the event
 *	check for events		fence_full()
 *	zcoll_wakeup_sleep(word)	zcoll_wakeup_wake()
 *
 * Arming is a full barrier, so either the sleeper sees the event or the waker
 * sees the wakeup armed. Only the first waker makes a system call.
 */
#ifndef ZCOLL_MEM_WAKEUP_H
#define ZCOLL_MEM_WAKEUP_H

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/*
 * Bit 0 is set while armed. Waking adds one, which clears that bit and advances
 * the count in the others.
 */
struct zcoll_wakeup {
	uint32_t word;
};

static inline uint32_t zcoll_wakeup_arm(struct zcoll_wakeup *wakeup)
{
	uint32_t word = __atomic_or_fetch(&wakeup->word, 1, __ATOMIC_SEQ_CST);

	fence_full();
	return word;
}

/* Whether any thread has armed it since the last wake. */
static inline bool zcoll_wakeup_is_armed(const struct zcoll_wakeup *wakeup)
{
	return load_relaxed(&wakeup->word) & 1;
}

/* May return early. */
static inline void zcoll_wakeup_sleep(struct zcoll_wakeup *wakeup,
				      uint32_t word, uint64_t ns)
{
	struct timespec timeout = to_timespec(ns);

	syscall(SYS_futex, &wakeup->word, FUTEX_WAIT, word, &timeout, NULL, 0);
}

static inline void zcoll_wakeup_wake(struct zcoll_wakeup *wakeup)
{
	uint32_t word = load_relaxed(&wakeup->word);

	if ((word & 1) &&
	    __atomic_compare_exchange_n(&wakeup->word, &word, word + 1, false,
					__ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
		syscall(SYS_futex, &wakeup->word, FUTEX_WAKE, INT_MAX, NULL,
			NULL, 0);
}

#endif /* ZCOLL_MEM_WAKEUP_H */
