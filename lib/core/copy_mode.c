// SPDX-License-Identifier: MIT
/*
 * Times ordinary against non-temporal stores to a stage, and picks the faster.
 */
#include "core/copy_mode.h"

/* A shorter write is not worth a fence, and is too short to time. */
#define MIN_BYTES (2 * KIB)
#define PERIOD 256
/*
 * After non-temporal stores the readers fetch from memory, and that is not
 * timed. So these stores must be faster by this factor.
 */
#define READERS_LOSS 2
/*
 * In a trial each mode gets four windows. The first two bring both stages into
 * that mode's cache state, and the last two are timed.
 */
#define WARM_UP 2
#define TURNS_A_WAY 4

static bool tries_other(const struct zcoll_copy_mode *copy_mode)
{
	return copy_mode->turn / TURNS_A_WAY == 1;
}

bool zcoll_copy_mode_begin(struct zcoll_copy_mode *copy_mode, size_t bytes)
{
	if (bytes < MIN_BYTES)
		return false;
	if (copy_mode->turn < 2 * TURNS_A_WAY &&
	    copy_mode->turn % TURNS_A_WAY >= WARM_UP)
		copy_mode->since = now_ns();
	return copy_mode->streams != tries_other(copy_mode);
}

void zcoll_copy_mode_end(struct zcoll_copy_mode *copy_mode, size_t bytes)
{
	uint64_t *best = copy_mode->best;

	if (bytes < MIN_BYTES)
		return;
	if (copy_mode->since) {
		uint64_t *least = &best[tries_other(copy_mode)], cost;

		/*
		 * Without the fence, stores that are still queued would not
		 * count.
		 */
		fence_full();
		cost = (now_ns() - copy_mode->since) * 1000 / bytes + 1;
		*least = *least ? min_size(*least, cost) : cost;
		copy_mode->since = 0;
	}
	copy_mode->turn = (copy_mode->turn + 1) % PERIOD;
	if (copy_mode->turn == 2 * TURNS_A_WAY) {
		copy_mode->streams = best[!copy_mode->streams] * READERS_LOSS <
				     best[copy_mode->streams];
		best[0] = 0;
		best[1] = 0;
	}
}
