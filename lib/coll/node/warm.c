// SPDX-License-Identifier: MIT
/* Warm-up: the allocations, mappings and page faults of a first collective. */
#include <stdlib.h>

#include "coll/node/setup.h"

int zcoll_node_prepare(struct zcoll_node *node)
{
	int err = zcoll_staging_reserve(node);

	if (err)
		return err;
	if (!node->bounce)
		node->bounce = aligned_alloc(CACHE_LINE, ZCOLL_BOUNCE_BYTES);
	if (!node->bounce)
		return zcoll_no_memory();
	zcoll_staging_touch(node, node->staging.memory);
	return 0;
}

void zcoll_node_connect(struct zcoll_node *node)
{
	for_each_peer(rank, node) {
		struct zcoll_peer *peer = node->members[rank].peer;
		const char *staging = zcoll_peer_at(
			peer, load_acquire(&node->blocks[rank]->state.staging));

		if (staging)
			zcoll_staging_touch(node, staging);
		zcoll_peer_map_all(peer);
	}
}
