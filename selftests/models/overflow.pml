/* SPDX-License-Identifier: MIT */
/*
 * lib/coll/node/early/slot_ring.c: a giver makes an overflow ring for a call, frees it, and makes
 * another for the next. No taker follows an address to memory that has been freed.
 */
#include "order.pml"

#define TAKERS 2
#define FREED 99

#define BIT(call, n) (1 << (4 * ((call) - 1) + (n)))
#define EARLIER(bit) ((bit) - 1)

#define ADDRESS(call) BIT(call, 0)
#define WRITE(call) BIT(call, 1)
#define PUBLISH(call) BIT(call, 2)
#define FREE(call) BIT(call, 3)

#define SEE(call) BIT(call, 0)
#define FOLLOW(call) BIT(call, 1)
#define READ(call) BIT(call, 2)
#define FINISH(call) BIT(call, 3)

#ifdef WITHOUT_RELEASE
#define RELEASE(call) EARLIER(ADDRESS(call))
#else
#define RELEASE(call) EARLIER(PUBLISH(call))
#endif

#ifdef WITHOUT_ACQUIRE
#define ACQUIRE(call) 0
#else
#define ACQUIRE(call) SEE(call)
#endif

#ifdef WITHOUT_WAIT_FOR_TAKERS
#define CAUGHT_UP(call) true
#else
#define CAUGHT_UP(call) (finished[0] >= call && finished[1] >= call)
#endif

/* The ring of call n is memory[n]. */
#define GIVE(call)                                                             \
	ACCESS(ADDRESS(call), EARLIER(ADDRESS(call)), true, address = call)    \
	ACCESS(WRITE(call), EARLIER(ADDRESS(call)), true, memory[call] = call) \
	ACCESS(PUBLISH(call), RELEASE(call), true, overflowed = call)          \
	ACCESS(FREE(call), EARLIER(FREE(call)), CAUGHT_UP(call), memory[call] = FREED)

#define TAKE(call)                                                             \
	ACCESS(SEE(call), 0, overflowed >= call, skip)                         \
	ACCESS(FOLLOW(call), ACQUIRE(call), true, ring[call] = address)        \
	ACCESS(READ(call), FOLLOW(call), true, assert(memory[ring[call]] == call)) \
	ACCESS(FINISH(call), EARLIER(FINISH(call)), true, finished[_pid] = call)

byte address, overflowed, memory[3], finished[TAKERS];

active [TAKERS] proctype taker()
{
	byte ring[3];
	int done;

	do
	TAKE(1)
	TAKE(2)
	UNTIL(EARLIER(BIT(3, 0)))
	od
}

active proctype giver()
{
	int done;

	do
	GIVE(1)
	GIVE(2)
	UNTIL(EARLIER(BIT(3, 0)))
	od
}
