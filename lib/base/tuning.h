/* SPDX-License-Identifier: MIT */
/* What selects how data is moved: size thresholds, and the options that override them. */
#ifndef ZCOLL_BASE_TUNING_H
#define ZCOLL_BASE_TUNING_H

#include "base/util.h"

/**
 * struct zcoll_tuning - thresholds in bytes, which affect speed but not results
 * @map_min: from this size, reading in place is worth its closing round
 * @pin_min: a shorter iov entry is not worth pinning
 * @pin_eager: a shorter iov entry is pinned only when it is used again
 * @cma_min: from this size, one copy by the kernel beats two by the library
 * @cma_send_min: the same where the two sides may not be running at once
 * @broadcast_min: a shorter broadcast is staged, whatever its memory
 * @stream_min: an output this long would not stay in the cache
 * @lane: staged for one reader in one round, so that it stays in the cache
 * @slice: reduced by one rank and still in its cache when the others pull it
 * @reduce_all: up to this much input in all, each rank reduces all of it
 *
 * The last three determine the rounds, so all ranks of a node use the values of
 * its first rank. @lane and @slice are multiples of ZCOLL_MIN_LANE, and not 0.
 */
struct zcoll_tuning {
	size_t map_min;
	size_t pin_min;
	size_t pin_eager;
	size_t cma_min;
	size_t cma_send_min;
	size_t broadcast_min;
	size_t stream_min;
	size_t lane;
	size_t slice;
	size_t reduce_all;
};

#define ZCOLL_MIN_LANE ((size_t)512)

/*
 * The ways in which a large call can run on a node. All give the same bits, so a
 * communicator may try them, in this order, on a program's calls; see
 * coll/node/choice/choice.h. Tools read these values from the flight recorder.
 */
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

#endif /* ZCOLL_BASE_TUNING_H */
