/* SPDX-License-Identifier: MIT */
/*
 * Interval trees, embedded in their entries. Intervals may overlap or be equal.
 * Each operation takes logarithmic time. The caller locks.
 */
#ifndef ZCOLL_BASE_DS_INTERVAL_H
#define ZCOLL_BASE_DS_INTERVAL_H

#include "base/util.h"

/**
 * struct zcoll_interval_node - an interval
 * @start: set by the caller, and constant while it is in a tree
 * @end: the first value beyond the interval; set and constant as @start is
 * @max_end: the greatest @end of this subtree
 * @children: the subtrees that sort before and after it
 */
struct zcoll_interval_node {
	uintptr_t start, end;
	uintptr_t max_end;
	struct zcoll_interval_node *children[2];
};

/* Empty when zeroed. */
struct zcoll_interval_tree {
	struct zcoll_interval_node *root;
};

void zcoll_interval_insert(struct zcoll_interval_tree *tree,
			   struct zcoll_interval_node *interval);
void zcoll_interval_remove(struct zcoll_interval_tree *tree,
			   struct zcoll_interval_node *interval);

/*
 * The first interval that starts at or before @start, and ends at or after
 * @end; or NULL. Unless @after is NULL, the search begins after that one.
 */
struct zcoll_interval_node *
zcoll_interval_find(const struct zcoll_interval_tree *tree, uintptr_t start,
		    uintptr_t end, const struct zcoll_interval_node *after);

/* The body may remove and free @pos. */
#define zcoll_for_each_covering(pos, tree, start, end)                   \
	for (struct zcoll_interval_node * next_,                         \
	     *(pos) = zcoll_interval_find(tree, start, end, NULL);       \
	     (pos) &&                                                    \
	     (next_ = zcoll_interval_find(tree, start, end, pos), true); \
	     (pos) = next_)

#define zcoll_for_each_overlapping(pos, tree, start, end) \
	zcoll_for_each_covering(pos, tree, (end)-1, (start) + 1)

#define zcoll_for_each_interval(pos, tree) \
	zcoll_for_each_covering(pos, tree, UINTPTR_MAX, 0)

#endif /* ZCOLL_BASE_DS_INTERVAL_H */
