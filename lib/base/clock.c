// SPDX-License-Identifier: MIT
/* The slow path of the deadline clock, which skips the time spent stopped. */
#include "base/clock.h"

struct zcoll_clock zcoll_clock;

static bool replace(uint64_t *place, uint64_t old, uint64_t new)
{
	return __atomic_compare_exchange_n(place, &old, new, false,
					   __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

/* If several threads find the same gap, one skips it and the others retry. */
uint64_t zcoll_clock_advance(void)
{
	for (;;) {
		uint64_t skipped = load_acquire(&zcoll_clock.skipped);
		uint64_t now = now_ns() - skipped;
		uint64_t latest = load_acquire(&zcoll_clock.latest);
		uint64_t most = latest + ZCOLL_CLOCK_STEP_NS;

		if (latest && now > most) {
			if (!replace(&zcoll_clock.skipped, skipped,
				     skipped + now - most))
				continue;
			now = most;
		}
		if (now <= latest || replace(&zcoll_clock.latest, latest, now))
			return now;
	}
}
