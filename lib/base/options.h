/* SPDX-License-Identifier: MIT */
/*
 * The ways in which a large call can run on a node. All give the same bits, so a
 * communicator may try them on a program's calls; see coll/node/choice/choice.h.
 */
#ifndef ZCOLL_BASE_OPTIONS_H
#define ZCOLL_BASE_OPTIONS_H

#include "base/util.h"

/* They are tried in this order. Tools read these values from the flight recorder. */
enum zcoll_option {
	ZCOLL_INPUT_STAGED,
	ZCOLL_INPUT_DIRECT, /* by map, pin or cma, whichever it allows first */
	ZCOLL_STAGE_MEMCPY,
	ZCOLL_STAGE_STRING, /* the CPU's string instruction */
	ZCOLL_STAGE_STREAM, /* non-temporal stores */
	ZCOLL_READ_MEMCPY,
	ZCOLL_READ_PREFETCH, /* a loop that prefetches far ahead */
	ZCOLL_OUTPUT_CACHED,
	ZCOLL_OUTPUT_STREAM,
	ZCOLL_WINDOW_FULL,
	ZCOLL_WINDOW_HALF,
	ZCOLL_WINDOW_EIGHTH,
	ZCOLL_WINDOW_OVERLAP, /* a part of a single giver's whole input */
	ZCOLL_REDUCE_WHOLE,
	ZCOLL_REDUCE_SLICED,
	ZCOLL_NR_OPTIONS
};

/* Sets of options, as BIT(option), that exclude each other. */
#define ZCOLL_OPTIONS(first, last) (2 * BIT(last) - BIT(first))
#define ZCOLL_INPUT_OPTIONS \
	ZCOLL_OPTIONS(ZCOLL_INPUT_STAGED, ZCOLL_INPUT_DIRECT)
#define ZCOLL_STAGE_OPTIONS \
	ZCOLL_OPTIONS(ZCOLL_STAGE_MEMCPY, ZCOLL_STAGE_STREAM)
#define ZCOLL_READ_OPTIONS ZCOLL_OPTIONS(ZCOLL_READ_MEMCPY, ZCOLL_READ_PREFETCH)
#define ZCOLL_OUTPUT_OPTIONS \
	ZCOLL_OPTIONS(ZCOLL_OUTPUT_CACHED, ZCOLL_OUTPUT_STREAM)
#define ZCOLL_WINDOW_OPTIONS \
	ZCOLL_OPTIONS(ZCOLL_WINDOW_FULL, ZCOLL_WINDOW_OVERLAP)
#define ZCOLL_REDUCE_OPTIONS \
	ZCOLL_OPTIONS(ZCOLL_REDUCE_WHOLE, ZCOLL_REDUCE_SLICED)
#define ZCOLL_ALL_OPTIONS (BIT(ZCOLL_NR_OPTIONS) - 1)

/* In a set of options that are not to be tried, these fix the path of some inputs. */
#define ZCOLL_FIXED_LIBRARY BIT(ZCOLL_NR_OPTIONS)
#define ZCOLL_FIXED_ORDINARY BIT(ZCOLL_NR_OPTIONS + 1)
#define ZCOLL_FIXED_BROADCAST BIT(ZCOLL_NR_OPTIONS + 2)
#define ZCOLL_FIXED_SEND BIT(ZCOLL_NR_OPTIONS + 3)

/* The set that has @option. */
static inline unsigned int zcoll_options_like(enum zcoll_option option)
{
	static const unsigned int sets[] = {
		ZCOLL_INPUT_OPTIONS,  ZCOLL_STAGE_OPTIONS,
		ZCOLL_READ_OPTIONS,   ZCOLL_OUTPUT_OPTIONS,
		ZCOLL_WINDOW_OPTIONS, ZCOLL_REDUCE_OPTIONS,
	};
	size_t i = 0;

	while (i + 1 < ARRAY_SIZE(sets) && !(sets[i] & BIT(option)))
		i++;
	return sets[i];
}

#endif /* ZCOLL_BASE_OPTIONS_H */
