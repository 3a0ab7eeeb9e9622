/* SPDX-License-Identifier: MIT */
/*
 * lib/core/block.h: two slots serve any number of rounds. A rank reads what each
 * peer wrote for that round, and never misses a step.
 */
#include "order.pml"

#define RANKS 3
#define ROUNDS 3

#ifdef WITHOUT_SECOND_SLOT
#define SLOT(rank, round) (2 * (rank))
#else
#define SLOT(rank, round) (2 * (rank) + (round) % 2)
#endif
#define PEER(n) ((_pid + (n)) % RANKS)

#define BIT(round, n) (1 << (6 * ((round) - 1) + (n)))
#define WRITE(round) BIT(round, 0)
#define POST(round) BIT(round, 1)
#define POLL(round, n) BIT(round, 1 + (n))
#define READ(round, n) BIT(round, 3 + (n))

#ifdef WITHOUT_RELEASE
#define RELEASE(round) POLLED(round)
#else
#define RELEASE(round) (POST(round) - 1)
#endif

/* The polls of earlier rounds. A store cannot pass the branch that ends them. */
#define POLLED(round) ((WRITE(round) - 1) & (12 | 12 << 6 | 12 << 12))

#ifdef WITHOUT_ACQUIRE
#define ACQUIRE(round, n) 0
#else
#define ACQUIRE(round, n) (POLLED(round) | POLL(round, n))
#endif

#define TAKE(round, n)                                                           \
	ACCESS(POLL(round, n), POLLED(round), step[SLOT(PEER(n), round)] == round, \
	       skip)                                                             \
	ACCESS(READ(round, n), ACQUIRE(round, n), true,                          \
	       assert(data[SLOT(PEER(n), round)] == round))

#define ROUND(round)                                                               \
	ACCESS(WRITE(round), POLLED(round), true, data[SLOT(_pid, round)] = round) \
	ACCESS(POST(round), RELEASE(round), true, step[SLOT(_pid, round)] = round) \
	TAKE(round, 1)                                                             \
	TAKE(round, 2)

byte step[2 * RANKS], data[2 * RANKS];

active [RANKS] proctype rank()
{
	int done;

	do
	ROUND(1)
	ROUND(2)
	ROUND(3)
	UNTIL(WRITE(ROUNDS + 1) - 1)
	od
}
