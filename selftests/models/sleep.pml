/* SPDX-License-Identifier: MIT */
/*
 * lib/mem/wakeup.h and zcoll_round_wake(): no rank sleeps through the end of a round.
 * Sleep has no timeout here, so a lost wake-up is a deadlock. What needs ordering
 * is a store before a load, so stores wait in @post and @listen until a fence.
 */
#define RANKS 3
#define ROUNDS 2

byte step[RANKS], wakeup[RANKS];
bool sleepers[RANKS], asleep[RANKS];
byte post[RANKS];
bool listen[RANKS];

#define PEER(n) ((me + (n)) % RANKS)
#define OVER (step[PEER(1)] >= round && step[PEER(2)] >= round)
#define FENCE !post[me] && !listen[me]

inline wake(rank)
{
	if
	:: sleepers[rank] && step[rank] <= round ->
		word = wakeup[rank];
		if
		:: atomic { (word & 1) && wakeup[rank] == word -> wakeup[rank]++ };
			asleep[rank] = false
		:: else
		fi;
		word = 0
	:: else
	fi
}

active [RANKS] proctype rank()
{
	byte me = _pid, round, word;

	for (round : 1 .. ROUNDS) {
		post[me] = round;
		if
		:: OVER
		:: listen[me] = true;
			do
			:: atomic { wakeup[me] = wakeup[me] | 1; word = wakeup[me] };
#ifndef WITHOUT_SLEEPERS_FENCE
				FENCE;
#endif
				if
				:: OVER -> break
				:: else
				fi;
#ifdef WITHOUT_TICKET
				asleep[me] = true;
#else
				asleep[me] = wakeup[me] == word;
#endif
				!asleep[me]
			od;
			atomic { listen[me] = false; sleepers[me] = false; word = 0 }
		fi;
#ifndef WITHOUT_WAKERS_FENCE
		FENCE;
#endif
		wake(PEER(1));
		wake(PEER(2))
	}
}

active [RANKS] proctype store_buffer()
{
	byte me = _pid - RANKS;

end:	do
	:: atomic { post[me] -> step[me] = post[me]; post[me] = 0 }
	:: atomic { listen[me] -> sleepers[me] = true; listen[me] = false }
	od
}
