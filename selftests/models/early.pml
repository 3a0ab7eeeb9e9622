/* SPDX-License-Identifier: MIT */
/*
 * lib/coll/node/early/slot_ring.h: a giver runs ahead of its takers in a ring of slots. Each taker
 * reads what was given for its call, and misses none. A chunk is reused by the same rule
 * as a slot, so @data stands for both.
 */
#include "order.pml"

#define TAKERS 2
#define SLOTS 2
#define CALLS 5

#define BIT(call, n) (1 << (4 * ((call) - 1) + (n)))
#define EARLIER(bit) ((bit) - 1)
/* A store cannot pass the branch that ends a wait, of this call or an earlier one. */
#define WAITS(before, mask) (EARLIER(before) & (mask) * 69905)

#define ROOM(call, taker) BIT(call, taker)
#define WRITE(call) BIT(call, 2)
#define STAMP(call) BIT(call, 3)

#define POLL(call) BIT(call, 0)
#define READ(call) BIT(call, 1)
#define FINISH(call) BIT(call, 2)

#ifdef WITHOUT_WAIT_FOR_ROOM
#define HAS_ROOM(call, taker) true
#else
#define HAS_ROOM(call, taker) (finished[taker] + SLOTS >= call)
#endif

#ifdef WITHOUT_STAMP_RELEASE
#define STAMP_RELEASE(call) WAITS(STAMP(call), 3)
#else
#define STAMP_RELEASE(call) EARLIER(STAMP(call))
#endif

#ifdef WITHOUT_STAMP_ACQUIRE
#define STAMP_ACQUIRE(call) 0
#else
#define STAMP_ACQUIRE(call) WAITS(READ(call), 1)
#endif

#ifdef WITHOUT_DONE_RELEASE
#define DONE_RELEASE(call) WAITS(FINISH(call), 5)
#else
#define DONE_RELEASE(call) WAITS(FINISH(call), 7)
#endif

#define GIVE(call)                                                                     \
	ACCESS(ROOM(call, 0), WAITS(ROOM(call, 0), 3), HAS_ROOM(call, 0), skip)        \
	ACCESS(ROOM(call, 1), WAITS(ROOM(call, 1), 3), HAS_ROOM(call, 1), skip)        \
	ACCESS(WRITE(call), WAITS(WRITE(call), 3), true, data[call % SLOTS] = call)    \
	ACCESS(STAMP(call), STAMP_RELEASE(call), true, stamp[call % SLOTS] = call)

#define TAKE(call)                                                                     \
	ACCESS(POLL(call), WAITS(POLL(call), 1), stamp[call % SLOTS] == call, skip)    \
	ACCESS(READ(call), STAMP_ACQUIRE(call), true,                                  \
	       assert(data[call % SLOTS] == call))                                     \
	ACCESS(FINISH(call), DONE_RELEASE(call), true, finished[_pid] = call)

byte stamp[SLOTS], data[SLOTS], finished[TAKERS];

active [TAKERS] proctype taker()
{
	int done;

	do
	TAKE(1)
	TAKE(2)
	TAKE(3)
	TAKE(4)
	TAKE(5)
	UNTIL(WAITS(BIT(CALLS + 1, 0), 7))
	od
}

active proctype giver()
{
	int done;

	do
	GIVE(1)
	GIVE(2)
	GIVE(3)
	GIVE(4)
	GIVE(5)
	UNTIL(EARLIER(BIT(CALLS + 1, 0)))
	od
}
