// SPDX-License-Identifier: MIT
/* Publishes and checks the block lengths of an uneven call. */
#include "coll/node/table.h"

void zcoll_table_publish(struct zcoll_node *node, const struct zcoll_call *call)
{
	struct zcoll_table *table = &node->mine->table;
	size_t longest = 0;

	for_each_peer(rank, node)
		longest = max_size(longest, zcoll_in_length(call, rank));
	table->total = call->in.len;
	table->longest = longest;
	if (call->in_bounds)
		memcpy(table->bounds, call->in_bounds,
		       (node->size + 1) * sizeof(*table->bounds));
}

/* The others learn of a difference while they wait for our next round. */
int zcoll_table_check(struct zcoll_node *node, const struct zcoll_call *call)
{
	unsigned int shift = zcoll_type_shift(call->signature.type);
	int taker = node->rank;

	if (!zcoll_takes(call, taker))
		return 0;
	for (int giver = 0; giver < node->size; giver++) {
		const struct zcoll_table *table = zcoll_table_of(node, giver);
		size_t expected = zcoll_out_length(call, giver);
		size_t given = table->total;

		if (!zcoll_gives(call, giver))
			continue;
		if (call->shape & ZCOLL_IN_BLOCKS)
			given = table->bounds[taker + 1] - table->bounds[taker];
		if (given != expected)
			return zcoll_node_fail_call(
				node, -EPROTO,
				"ranks disagree on a block's count: rank %d gives %zu, rank %d expects %zu",
				zcoll_outer_rank(node, giver), given >> shift,
				node->outer_rank, expected >> shift);
	}
	return 0;
}
