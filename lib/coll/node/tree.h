/* SPDX-License-Identifier: MIT */
/*
 * Rounds of a wide node. If every rank read every slot, a call would touch lines
 * in proportion to the ranks. So they report up a tree, eight to a leader, and
 * then all read the relay of rank 0. Its subtrees are those of the arithmetic,
 * and a small reduction is folded on the way up.
 *
 * A leader posts its relay after it has seen those below it. So the relay of
 * rank 0 says all that a flat round does: every slot is posted, and may be read.
 */
#ifndef ZCOLL_COLL_NODE_TREE_H
#define ZCOLL_COLL_NODE_TREE_H

#include "core/node.h"

/* A node with more ranks than this is wide. */
#define ZCOLL_FLAT_RANKS 16

/* The rest of a round that we have posted, waking included. */
int zcoll_tree_round(struct zcoll_node *node);

/* The same for the first round of the node's call, whose signatures must agree. */
int zcoll_tree_agree(struct zcoll_node *node);

/*
 * And for a call that reduces @bytes at @offset in every slot by one of our
 * kernels. This also writes our output.
 */
int zcoll_tree_fold(struct zcoll_node *node, size_t offset, size_t bytes);

#endif /* ZCOLL_COLL_NODE_TREE_H */
