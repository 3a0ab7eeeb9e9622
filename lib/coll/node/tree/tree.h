/* SPDX-License-Identifier: MIT */
/*
 * Rounds in tree mode, for a node with many ranks. If every rank read every
 * slot, a call would touch cache lines in proportion to the ranks. So ranks
 * report up a tree (shape.h), and a small reduction is computed on the way
 * (fold.h). Then all read the tree slot of rank 0, or the copy of it that a relay
 * makes for the ranks of its socket.
 *
 * A leader posts its tree slot after it has seen those below it. So the tree
 * slot of rank 0 guarantees all that a flat round does: every slot is posted,
 * and may be read.
 */
#ifndef ZCOLL_COLL_NODE_TREE_TREE_H
#define ZCOLL_COLL_NODE_TREE_TREE_H

#include "core/node.h"

/* A node with more ranks than this is in tree mode. */
#define ZCOLL_FLAT_RANKS 16

/* Finishes a round that we have posted, and wakes the ranks that need it. */
int zcoll_tree_round(struct zcoll_node *node);

/*
 * Does so for the first round of a call, and checks that the signatures agree.
 */
int zcoll_tree_agree(struct zcoll_node *node);

/*
 * As zcoll_tree_agree(), for a call that reduces @bytes at @offset in every
 * slot by one of our kernels. Also writes our output.
 */
int zcoll_tree_fold(struct zcoll_node *node, size_t offset, size_t bytes);

/**
 * struct zcoll_tree_top - the level above the node
 * @run: called on rank 0 once all have posted, and before any is released. It may
 *       read their slots and stages, and write its own. @partial is the node's
 *       partial result or NULL, and lasts for the call. If the signatures
 *       differ, @differs is set, and @run must fail the node.
 */
struct zcoll_tree_top {
	int (*run)(struct zcoll_tree_top *top, const void *partial,
		   bool differs);
};

/*
 * As zcoll_tree_agree(), with @top in the middle of the round, on a node of two or
 * more ranks in any mode. Unless @bytes is 0, reduces that many at @offset in every
 * slot on the way up. Writes no output.
 */
int zcoll_tree_nest(struct zcoll_node *node, size_t offset, size_t bytes,
		    struct zcoll_tree_top *top);

#endif /* ZCOLL_COLL_NODE_TREE_TREE_H */
