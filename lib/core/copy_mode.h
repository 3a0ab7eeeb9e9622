/* SPDX-License-Identifier: MIT */
/*
 * How to write a stage. Ordinary stores take each line back from its last reader.
 * That is quick under a shared cache, or where memcpy() writes whole lines unread.
 * Otherwise, between chiplets or sockets, it takes twice as long as going through
 * memory. A virtual CPU's neighbours change from second to second, so a rank times
 * both ways now and then.
 */
#ifndef ZCOLL_CORE_COPY_MODE_H
#define ZCOLL_CORE_COPY_MODE_H

#include "mem/buf.h"

/**
 * struct zcoll_copy_mode - starts zeroed
 * @streams: non-temporal stores are the present way
 * @turn: windows since the last choice
 * @best: the least picoseconds a byte in this trial, for the present way and
 *        the other; 0 if there is no sample yet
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

/* Around the writes of one round. True if they should be non-temporal. */
bool zcoll_copy_mode_begin(struct zcoll_copy_mode *copy_mode, size_t bytes);
void zcoll_copy_mode_end(struct zcoll_copy_mode *copy_mode, size_t bytes);

/*
 * Where to start @bytes in the stage of @step: at most @room into it. Successive
 * calls take successive places, so that a line has left its reader's own cache by
 * the time it is written again.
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
