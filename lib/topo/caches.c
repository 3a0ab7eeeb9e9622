// SPDX-License-Identifier: MIT
/* Derives the default thresholds from the sizes of caches. */
#include "topo/caches.h"

static size_t in_lanes(size_t bytes)
{
	return max_size(round_down(bytes, ZCOLL_MIN_LANE), ZCOLL_MIN_LANE);
}

struct zcoll_tuning zcoll_caches_tuning(const struct zcoll_caches *caches,
					int ranks)
{
	size_t share = caches->last / min_size(ranks, caches->sharers);

	return (struct zcoll_tuning){
		.map_min = caches->level1 / 8,
		.pin_min = caches->level1 / 2,
		.pin_eager = 2 * caches->level2,
		.cma_min = 4 * caches->last,
		.cma_send_min = caches->level2,
		.broadcast_min = caches->last,
		.stream_min = max_size(share / 2, caches->level2),
		.lane = in_lanes(caches->level2 / 8),
		.slice = in_lanes(caches->level2 / 4),
		.reduce_all = caches->level1,
	};
}
