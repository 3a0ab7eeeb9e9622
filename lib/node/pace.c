// SPDX-License-Identifier: MIT
#include <sched.h>

#include "base/clock.h"
#include "mem/haul.h"
#include "node/pace.h"

#define SPIN_NS (10 * NSEC_PER_USEC)
/* Waking a sleeper takes tens of microseconds: a few percent of this. */
#define YIELD_NS NSEC_PER_MSEC
/* Under a quota, an idle CPU makes every yield a spin that the job pays for. */
#define RATIONED_YIELD_NS (10 * NSEC_PER_USEC)

/*
 * A yield hands a whole time slice to a thread that never blocks, whereas a
 * woken sleeper preempts it. So after a yield this long, we sleep instead for a
 * multiple of the time that it lost.
 */
#define SLOW_YIELD_NS NSEC_PER_MSEC
#define SHUN_FACTOR 16
#define MAX_SHUN_NS (200 * NSEC_PER_MSEC)

static __thread uint64_t shun_yield_until;

void zcoll_pace_begin(struct zcoll_pace *pace, uint64_t now, bool crowded,
		      bool rationed)
{
	zcoll_awaits_engine = false;
	pace->now = now;
	pace->spin_until = pace->now + (crowded ? 0 : SPIN_NS);
	pace->yield_until =
		pace->now + (rationed ? RATIONED_YIELD_NS : YIELD_NS);
}

bool zcoll_pace_step(struct zcoll_pace *pace)
{
	uint64_t before = pace->now;

	if (before < pace->spin_until) {
		cpu_relax();
		pace->now = awake_ns();
		return true;
	}
	if (before >= pace->yield_until || before < shun_yield_until ||
	    zcoll_awaits_engine) {
		pace->now = awake_ns();
		return false;
	}
	sched_yield();
	pace->now = awake_ns();
	if (pace->now - before > SLOW_YIELD_NS)
		shun_yield_until =
			pace->now + min_size((pace->now - before) * SHUN_FACTOR,
					     MAX_SHUN_NS);
	return true;
}
