/* SPDX-License-Identifier: MIT */
/* The size thresholds that select how data is moved. */
#ifndef ZCOLL_BASE_TUNING_H
#define ZCOLL_BASE_TUNING_H

#include <stddef.h>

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

#endif /* ZCOLL_BASE_TUNING_H */
