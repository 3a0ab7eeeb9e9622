// SPDX-License-Identifier: MIT
/* Warm-up: the allocations, mappings and page faults of a first collective. */
#include <stdlib.h>
#include <unistd.h>

#include "coll/node/setup.h"

static void touch_stages(const struct zcoll_node *node, const char *staging)
{
	for (size_t offset = 0; offset < 2 * node->stage_bytes;
	     offset += getpagesize())
		(void)load_relaxed(staging + zcoll_stage_offset(node, 0) +
				   offset);
}

int zcoll_node_prepare(struct zcoll_node *node)
{
	int err = zcoll_staging_reserve(node);

	if (err)
		return err;
	if (!node->bounce)
		node->bounce = aligned_alloc(CACHE_LINE, ZCOLL_BOUNCE_BYTES);
	if (!node->bounce)
		return zcoll_no_memory();
	touch_stages(node, node->staging.memory);
	return 0;
}

void zcoll_node_connect(struct zcoll_node *node)
{
	for_each_peer(rank, node) {
		struct zcoll_peer *peer = node->members[rank].peer;
		const char *staging = zcoll_peer_at(
			peer, load_acquire(&node->blocks[rank]->state.staging));

		if (staging)
			touch_stages(node, staging);
		zcoll_peer_map_all(peer);
	}
}
