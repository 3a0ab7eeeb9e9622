/* SPDX-License-Identifier: MIT */
/*
 * A small reduction on its way up the tree. A leader's subtree consists of a few
 * whole subtrees of the reduction order, its pieces, and it leaves a partial result
 * for each. They lie in its tree slot if they fit, or else in its stage, which small
 * calls do not otherwise use. A piece of one rank stays in that rank's slot.
 */
#ifndef ZCOLL_COLL_NODE_TREE_FOLD_H
#define ZCOLL_COLL_NODE_TREE_FOLD_H

#include "coll/node/tree/shape.h"

/*
 * The stage that a fold may need. A run has at most two pieces of each height, and
 * a partial result is at most four times as wide as an input.
 */
#define ZCOLL_FOLD_BYTES (ZCOLL_SMALL_BYTES * 4 * 2 * ZCOLL_MAX_HEIGHT)

/**
 * struct zcoll_fold - the running call's reduction
 * @offset: where the input is in a slot
 * @count: the number of elements in an input
 * @partial_bytes: the length of a partial result
 * @final: rank 0 makes the final result, and not a partial one
 */
struct zcoll_fold {
	struct zcoll_node *node;
	struct zcoll_arithmetic arithmetic;
	size_t offset;
	size_t count;
	size_t partial_bytes;
	bool final;
};

/* For the @bytes at @offset in every slot. */
struct zcoll_fold zcoll_fold_init(struct zcoll_node *node, size_t offset,
				  size_t bytes, bool final);

/* Reduces our pieces, once our children have reported. */
int zcoll_fold_subtree(const struct zcoll_fold *fold);

/*
 * Points @data at the partial results of @leader, which has reported. Rank 0 has
 * one: the result of the node.
 */
int zcoll_fold_find(const struct zcoll_fold *fold, int leader,
		    const char **data);

#endif /* ZCOLL_COLL_NODE_TREE_FOLD_H */
