// SPDX-License-Identifier: MIT
/* The time limits of a wait's backoff, and its steps. */
#include <sched.h>

#include "base/clock.h"
#include "zerocopy/dma_batch.h"
#include "core/backoff.h"

#define SPIN_NS (10 * NSEC_PER_USEC)
/* Waking a sleeper takes tens of microseconds, a few percent of this time. */
#define YIELD_NS NSEC_PER_MSEC
/*
 * Under a CPU quota, a yield on an idle CPU is a spin that uses up the quota.
 */
#define THROTTLED_YIELD_NS (10 * NSEC_PER_USEC)

/*
 * A yield hands a whole time slice to a thread that never blocks, whereas a
 * woken sleeper preempts it. So after a yield this long, we sleep instead for a
 * multiple of the time that it lost.
 */
#define SLOW_YIELD_NS NSEC_PER_MSEC
#define NO_YIELD_FACTOR 16
#define MAX_NO_YIELD_NS (200 * NSEC_PER_MSEC)

static __thread uint64_t no_yield_until;

void zcoll_backoff_begin(struct zcoll_backoff *backoff, uint64_t now,
			 bool oversubscribed, bool throttled)
{
	zcoll_awaits_dma = false;
	backoff->now = now;
	backoff->spin_until = backoff->now + (oversubscribed ? 0 : SPIN_NS);
	backoff->yield_until =
		backoff->now + (throttled ? THROTTLED_YIELD_NS : YIELD_NS);
}

bool zcoll_backoff_step(struct zcoll_backoff *backoff)
{
	uint64_t before = backoff->now;

	if (before < backoff->spin_until) {
		cpu_relax();
		backoff->now = awake_ns();
		return true;
	}
	if (before >= backoff->yield_until || before < no_yield_until ||
	    zcoll_awaits_dma) {
		backoff->now = awake_ns();
		return false;
	}
	sched_yield();
	backoff->now = awake_ns();
	if (backoff->now - before > SLOW_YIELD_NS)
		no_yield_until =
			backoff->now +
			min_size((backoff->now - before) * NO_YIELD_FACTOR,
				 MAX_NO_YIELD_NS);
	return true;
}
