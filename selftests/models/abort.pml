/* SPDX-License-Identifier: MIT */
/*
 * lib/core/failure.c against zcoll_pull_finish(). An owner that is aborted may
 * reuse its buffer at once: a reader must not succeed with what it wrote there.
 * Nor may a rank that comes after the failure find the owner's step posted.
 */
#include "order.pml"

bool posted = true, failed, reused, returned, closed;

#ifdef WITHOUT_OWNERS_FENCE
#define OWNERS_FENCE 0
#else
#define OWNERS_FENCE 1
#endif

#ifdef WITHOUT_READERS_FENCE
#define READERS_FENCE 1
#else
#define READERS_FENCE 3
#endif

#ifdef WITHOUT_WITHDRAWAL
#define WITHDRAW skip
#else
#define WITHDRAW posted = false
#endif

active proctype owner()
{
	byte done;

	if
	:: closed -> reused = true
	:: do
		ACCESS(1, 0, true, failed = true)
		ACCESS(2, 1, true, WITHDRAW)
		ACCESS(4, OWNERS_FENCE, true, reused = true)
		UNTIL(7)
		od;
		returned = true
	fi
}

/* The poll acquires, and the closing round is posted with a release. */
active proctype reader()
{
	bool late, seen, good, saw_failure;
	byte done;

	late = returned;
	do
	ACCESS(1, 0, true, seen = posted)
	ACCESS(2, 1, true, good = !reused)
	ACCESS(4, READERS_FENCE, true, saw_failure = failed)
	ACCESS(8, 7, true, closed = seen && !saw_failure)
	UNTIL(15)
	od;
	assert(!(late && seen));
	assert(!seen || saw_failure || good)
}
