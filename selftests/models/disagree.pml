/* SPDX-License-Identifier: MIT */
/*
 * lib/coll/node/early/early.h: each rank makes whatever calls it likes, a broadcast from rank 0 or
 * 1, which returns early, or a call in a round. No rank takes data, or ends a round, with
 * a rank whose calls have not all been the same as its own. And none waits for ever,
 * though there are no timeouts here.
 */
#define RANKS 3
#define CALLS 2
#define ROUND 3

#define AT(rank, n) ((rank) * (CALLS + 1) + (n))
#define PEER(n) ((me + (n)) % RANKS)

/* Each call is a digit of @calls, which only the assertions read. */
typedef post {
	byte kind, history, calls
};

post ring[RANKS * (CALLS + 1)], slots[RANKS * (CALLS + 1)];
byte finished[RANKS], waits_in[RANKS], waits_as[RANKS];
bool failed;

#ifdef WITHOUT_SIGNATURE
#define SAME(posted) true
#else
#ifdef WITHOUT_HISTORY
#define SAME(posted) (posted.kind == kind)
#else
#define SAME(posted) (posted.kind == kind && posted.history == history)
#endif
#endif

#ifdef WITHOUT_WAITING_CHECK
#define IN_OTHER_CALL(rank) false
#else
#define IN_OTHER_CALL(rank) (waits_in[rank] == call && waits_as[rank] != kind)
#endif

#ifdef WITHOUT_DONE_CHECK
#define HAS_PASSED(rank) false
#else
#define HAS_PASSED(rank) (finished[rank] >= call)
#endif

inline fill(posted)
{
	d_step { posted.kind = kind; posted.history = history; posted.calls = calls }
}

inline await(rank, posted)
{
	d_step { waits_in[me] = call; waits_as[me] = kind };
	if
	:: atomic { posted.kind && SAME(posted) -> assert(posted.calls == calls) }
	:: posted.kind && !SAME(posted) -> goto fail
	:: !posted.kind && (failed || IN_OTHER_CALL(rank) || HAS_PASSED(rank)) ->
		assert(failed || !agree);
		goto fail
	fi
}

/* In some runs all ranks make the calls of @script, and then none may fail. */
bool agree;
byte script[CALLS + 1];

proctype member(byte me)
{
	byte call, kind, step, history, calls;

	for (call : 1 .. CALLS) {
		atomic {
			if
			:: agree -> kind = script[call]
			:: else -> select (kind : 1 .. ROUND)
			fi;
			calls = 4 * calls + kind
		};
		if
		:: kind == ROUND ->
			step++;
			fill(slots[AT(me, step)]);
			await(PEER(1), slots[AT(PEER(1), step)]);
			await(PEER(2), slots[AT(PEER(2), step)])
		:: else ->
			history = 3 * history + kind;
			if
			:: me == kind - 1 -> fill(ring[AT(me, call)])
			:: else -> await(kind - 1, ring[AT(kind - 1, call)])
			fi;
			finished[me] = call
		fi
	};
	goto end;
fail:	assert(!agree);
	failed = true;
end:	skip
}

init
{
	byte kind;

	atomic {
		if
		:: agree = true;
			select (kind : 1 .. ROUND);
			script[1] = kind;
			select (kind : 1 .. ROUND);
			script[2] = kind
		:: skip
		fi;
		run member(0);
		run member(1);
		run member(2)
	}
}
