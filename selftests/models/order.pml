/* SPDX-License-Identifier: MIT */
/*
 * Arm's memory order. A store reaches all other CPUs at once, but a CPU performs
 * its accesses in any order that its barriers and dependencies allow. So a thread
 * is a loop of ACCESS()es, each with a bit and the bits that must come before it.
 * An access waits until it is @ready.
 */
#define ACCESS(bit, after, ready, action)                            \
	:: atomic { !(done & (bit)) && (done & (after)) == (after) && \
		    (ready) -> action; done = done | (bit) }

#define UNTIL(all) :: done == (all) -> break
