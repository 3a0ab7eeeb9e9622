/* SPDX-License-Identifier: MIT */
/*
 * Rounds in tree mode, for a node with many ranks. If every rank read every
 * slot, a call would touch cache lines in proportion to the ranks. So ranks
 * report up a tree, eight to a leader, and then all read the tree slot of rank
 * 0. The subtrees are those of the reduction order, and a small reduction is
 * computed on the way up.
 *
 * A leader posts its tree slot after it has seen those below it. So the tree
 * slot of rank 0 guarantees all that a flat round does: every slot is posted,
 * and may be read.
 */
#ifndef ZCOLL_COLL_NODE_TREE_H
#define ZCOLL_COLL_NODE_TREE_H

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

#endif /* ZCOLL_COLL_NODE_TREE_H */
