/* SPDX-License-Identifier: MIT */
/*
 * kmod/mem/region.c against zcoll_mapping_put(). A reader that finds the region
 * still there has read its pages, and not the zeros of a revoked mapping. And
 * while the stale flag is clear, the pinned page is the one at the owner's
 * address.
 */
#include "order.pml"

bool listed = true, mapped = true;

#ifdef WITHOUT_WRITE_BARRIER
#define WRITE_BARRIER 0
#else
#define WRITE_BARRIER 1
#endif

#ifdef WITHOUT_READ_BARRIER
#define READ_BARRIER 0
#else
#define READ_BARRIER 1
#endif

active proctype revoker()
{
	byte done;

	do
	ACCESS(1, 0, true, listed = false)
	ACCESS(2, WRITE_BARRIER, true, mapped = false)
	UNTIL(3)
	od
}

active proctype reader()
{
	bool good, valid;
	byte done;

	do
	ACCESS(1, 0, true, good = mapped)
	ACCESS(2, READ_BARRIER, true, valid = listed)
	UNTIL(3)
	od;
	assert(good || !valid)
}

/* An atomic step here holds the region's lock. */
bool stale, same_page = true, invalidating;
byte sequence;

active proctype page_tables()
{
	byte change;

	for (change : 1 .. 3) {
		atomic { invalidating = true; sequence++; stale = true };
		if
		:: same_page = false
		:: same_page = true
		fi;
		invalidating = false
	}
}

active proctype check()
{
	byte began, tries;
	bool same;

	for (tries : 1 .. 3) {
		atomic { !invalidating -> began = sequence };
		same = same_page;
		atomic {
#ifndef WITHOUT_RETRY
			same = same && began == sequence;
#endif
			stale = stale && !same
		}
	}
}

active proctype exporter()
{
	assert(stale || same_page)
}
