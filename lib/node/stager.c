// SPDX-License-Identifier: MIT
#include "node/stager.h"

/* Less is not worth a fence, nor long enough to time. */
#define MIN_BYTES (2 * KIB)
#define PERIOD 256
/* Readers then fetch from memory, which is not timed: streaming must gain this much. */
#define READERS_LOSS 2
/* A trial: each way has two windows to bring both stages into its state, then two. */
#define WARM_UP 2
#define TURNS_A_WAY 4

static bool tries_other(const struct zcoll_stager *stager)
{
	return stager->turn / TURNS_A_WAY == 1;
}

bool zcoll_stager_begin(struct zcoll_stager *stager, size_t bytes)
{
	if (bytes < MIN_BYTES)
		return false;
	if (stager->turn < 2 * TURNS_A_WAY &&
	    stager->turn % TURNS_A_WAY >= WARM_UP)
		stager->since = now_ns();
	return stager->streams != tries_other(stager);
}

void zcoll_stager_end(struct zcoll_stager *stager, size_t bytes)
{
	uint64_t *best = stager->best;

	if (bytes < MIN_BYTES)
		return;
	if (stager->since) {
		uint64_t *least = &best[tries_other(stager)], cost;

		/* Or the stores that are still queued would be free. */
		fence_full();
		cost = (now_ns() - stager->since) * 1000 / bytes + 1;
		*least = *least ? min_size(*least, cost) : cost;
		stager->since = 0;
	}
	stager->turn = (stager->turn + 1) % PERIOD;
	if (stager->turn == 2 * TURNS_A_WAY) {
		stager->streams = best[!stager->streams] * READERS_LOSS <
				  best[stager->streams];
		best[0] = 0;
		best[1] = 0;
	}
}
