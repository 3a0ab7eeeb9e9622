/* SPDX-License-Identifier: MIT */
/*
 * The clock of deadlines. It is now_ns(), less the time for which this process
 * was stopped: by a signal, a debugger or a frozen cgroup. The kernel has no
 * such clock, and the library has no signal handler, so a stop is inferred: the
 * clock advances by at most ZCOLL_CLOCK_STEP_NS between two readings by any
 * threads. A thread that waits for a deadline must therefore sleep no longer
 * than zcoll_nap_ns() at a time.
 */
#ifndef ZCOLL_BASE_CLOCK_H
#define ZCOLL_BASE_CLOCK_H

#include "base/util.h"

#define ZCOLL_CLOCK_STEP_NS (250 * NSEC_PER_MSEC)
#define ZCOLL_LONGEST_NAP_NS (100 * NSEC_PER_MSEC)
/*
 * The latest reading is updated only this often, so most readings write
 * nothing.
 */
#define ZCOLL_CLOCK_GRAIN_NS (10 * NSEC_PER_MSEC)

/**
 * struct zcoll_clock - both fields are atomic, and only grow
 * @skipped: how far it is behind now_ns()
 * @latest: a recent reading
 */
extern struct zcoll_clock {
	uint64_t skipped;
	uint64_t latest;
} ALIGNED(CACHE_LINE) zcoll_clock;

uint64_t zcoll_clock_advance(void);

static inline uint64_t awake_ns(void)
{
	/*
	 * Read this first, so that a stop in between cannot make the result too
	 * early.
	 */
	uint64_t skipped = load_acquire(&zcoll_clock.skipped);
	uint64_t now = now_ns() - skipped;

	if (likely(now <
		   load_relaxed(&zcoll_clock.latest) + ZCOLL_CLOCK_GRAIN_NS))
		return now;
	return zcoll_clock_advance();
}

/*
 * Converts a time of awake_ns() to the time of now_ns() that is equally long
 * ago.
 */
static inline uint64_t zcoll_awake_to_monotonic(uint64_t time)
{
	return time + load_relaxed(&zcoll_clock.skipped);
}

/* Returns how long to sleep at @now while waiting for @deadline. */
static inline uint64_t zcoll_nap_ns(uint64_t now, uint64_t deadline)
{
	return now < deadline ? min_size(deadline - now, ZCOLL_LONGEST_NAP_NS) :
				0;
}

#endif /* ZCOLL_BASE_CLOCK_H */
