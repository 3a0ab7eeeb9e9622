// SPDX-License-Identifier: MIT
/* Warm-up: the allocations, mappings and page faults of a first collective. */
#include <stdlib.h>
#include <unistd.h>

#include "node/node.h"

static void touch_stages(const struct zcoll_node *node, int rank)
{
	const char *bulk = node->blocks[rank]->bulk;

	for (size_t offset = 0; offset < 2 * node->stage_bytes;
	     offset += getpagesize())
		(void)load_relaxed(bulk + zcoll_stage_offset(node, 0) + offset);
}

int zcoll_node_prepare(struct zcoll_node *node)
{
	if (!node->bounce)
		node->bounce = aligned_alloc(CACHE_LINE, ZCOLL_BOUNCE_BYTES);
	if (!node->bounce)
		return zcoll_no_memory();
	touch_stages(node, node->rank);
	return 0;
}

void zcoll_node_connect(struct zcoll_node *node)
{
	for_each_peer(rank, node) {
		touch_stages(node, rank);
		zcoll_peer_map_all(node->members[rank].peer);
	}
}
