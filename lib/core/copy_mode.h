/* SPDX-License-Identifier: MIT */
/*
 * Chooses the kind of store with which a stage is written.
 *
 * An ordinary store takes each cache line back from its last reader. That is
 * fast under a shared cache, or where memcpy() writes whole lines without
 * reading them. Otherwise, between chiplets or sockets, it takes twice as long
 * as non-temporal stores through memory. A virtual CPU's neighbours change from
 * second to second, so a rank times both modes periodically.
 */
#ifndef ZCOLL_CORE_COPY_MODE_H
#define ZCOLL_CORE_COPY_MODE_H

#include "mem/buf.h"

/**
 * struct zcoll_copy_mode - starts zeroed
 * @streams: the current mode is non-temporal stores
 * @turn: the number of windows since the last trial began
 * @best: the least picoseconds per byte in this trial, for the current mode and
 *        for the other; 0 if there is no sample yet
 * @since: when the window that is being timed began, or 0
 * @next: for each stage, where its last short input ended
 */
struct zcoll_copy_mode {
	bool streams;
	unsigned int turn;
	uint64_t best[2];
	uint64_t since;
	size_t next[2];
};

/*
 * Call these before and after the writes of one round. The first returns true
 * if the writes should be non-temporal.
 */
bool zcoll_copy_mode_begin(struct zcoll_copy_mode *copy_mode, size_t bytes);
void zcoll_copy_mode_end(struct zcoll_copy_mode *copy_mode, size_t bytes);

/*
 * Returns the offset, at most @room, at which to put @bytes in the stage of
 * @step. Successive calls get successive offsets, so that a line has left its
 * reader's private cache by the time it is written again.
 */
static inline size_t zcoll_copy_mode_place(struct zcoll_copy_mode *copy_mode,
					   uint32_t step, size_t bytes,
					   size_t room)
{
	size_t *next = &copy_mode->next[step & 1];
	size_t place = *next <= room ? *next : 0;

	*next = place + round_up(bytes, CACHE_LINE);
	return place;
}

#endif /* ZCOLL_CORE_COPY_MODE_H */
