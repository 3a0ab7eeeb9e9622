/* SPDX-License-Identifier: MIT */
/*
 * The shape of the tree that rounds go up. The subtree of a rank is a run of ranks
 * that starts with it. Where the node's groups are runs too, each group is a subtree,
 * so a round leaves each cache and each socket once. Within a group, and on any
 * other node, a leader has about eight children on each level.
 */
#ifndef ZCOLL_COLL_NODE_TREE_SHAPE_H
#define ZCOLL_COLL_NODE_TREE_SHAPE_H

#include "core/node.h"

/**
 * struct zcoll_tree - in one allocation
 * @parent: ours; 0 on rank 0
 * @relay: the first rank of our outermost group, which passes the end of a round on
 *         to the group. 0 if that is not the subtree of a rank other than 0.
 * @terms: scratch, for the operands of our part of a reduction
 * @ends: for each rank, the first rank after its subtree
 */
struct zcoll_tree {
	int parent;
	int relay;
	struct zcoll_term *terms;
	uint16_t ends[];
};

#define for_each_child(child, tree, rank)                          \
	for (int child = (rank) + 1; (child) < (tree)->ends[rank]; \
	     (child) = (tree)->ends[child])

static inline bool zcoll_tree_leads(const struct zcoll_tree *tree, int rank)
{
	return tree->ends[rank] > rank + 1;
}

/*
 * The end of the largest subtree of the reduction order that starts at @first and
 * does not pass @end, on a node of @size ranks.
 */
static inline int zcoll_tree_piece(int first, int end, int size)
{
	int span = first ? first & -first : ZCOLL_MAX_LOCAL_RANKS;

	while ((int)min_size(first + span, size) > end)
		span /= 2;
	return (int)min_size(first + span, size);
}

/* Needs the node's groups. The result is NULL without memory. */
struct zcoll_tree *zcoll_tree_create(const struct zcoll_node *node);

#endif /* ZCOLL_COLL_NODE_TREE_SHAPE_H */
