// SPDX-License-Identifier: MIT
/*
 * Interval trees. Each is a treap: a search tree by start, and a heap by a hash
 * of each node's address, which keeps it balanced whatever the order of
 * insertion. tsearch() would not do, since it cannot keep @max_end through its
 * rotations.
 */
#include "base/ds/interval.h"

/* Addresses break ties, so that no two nodes are equal. */
static bool is_after(const struct zcoll_interval_node *a,
		     const struct zcoll_interval_node *b)
{
	return a->start != b->start ? a->start > b->start :
				      (uintptr_t)a > (uintptr_t)b;
}

static bool is_above(const struct zcoll_interval_node *a,
		     const struct zcoll_interval_node *b)
{
	return hash_mix(0, (uintptr_t)a) > hash_mix(0, (uintptr_t)b);
}

static struct zcoll_interval_node *update(struct zcoll_interval_node *node)
{
	node->max_end = node->end;
	for (int side = 0; side < 2; side++)
		if (node->children[side])
			node->max_end = max_size(node->max_end,
						 node->children[side]->max_end);
	return node;
}

static struct zcoll_interval_node *insert(struct zcoll_interval_node *root,
					  struct zcoll_interval_node *node)
{
	struct zcoll_interval_node *child;
	bool side;

	if (!root)
		return update(node);
	side = is_after(node, root);
	child = insert(root->children[side], node);
	if (!is_above(child, root)) {
		root->children[side] = child;
		return update(root);
	}
	root->children[side] = child->children[!side];
	child->children[!side] = update(root);
	return update(child);
}

/* All of @left is before all of @right. */
static struct zcoll_interval_node *join(struct zcoll_interval_node *left,
					struct zcoll_interval_node *right)
{
	if (!left || !right)
		return left ?: right;
	if (is_above(left, right)) {
		left->children[1] = join(left->children[1], right);
		return update(left);
	}
	right->children[0] = join(left, right->children[0]);
	return update(right);
}

static struct zcoll_interval_node *erase(struct zcoll_interval_node *root,
					 const struct zcoll_interval_node *node)
{
	bool side = is_after(node, root);

	if (root == node)
		return join(root->children[0], root->children[1]);
	root->children[side] = erase(root->children[side], node);
	return update(root);
}

static struct zcoll_interval_node *find(struct zcoll_interval_node *root,
					uintptr_t start, uintptr_t end,
					const struct zcoll_interval_node *after)
{
	for (; root && root->max_end >= end; root = root->children[1]) {
		struct zcoll_interval_node *found;

		if (after && !is_after(root, after))
			continue;
		found = find(root->children[0], start, end, after);
		if (found || root->start > start)
			return found;
		if (root->end >= end)
			return root;
	}
	return NULL;
}

void zcoll_interval_insert(struct zcoll_interval_tree *tree,
			   struct zcoll_interval_node *interval)
{
	interval->children[0] = NULL;
	interval->children[1] = NULL;
	tree->root = insert(tree->root, interval);
}

void zcoll_interval_remove(struct zcoll_interval_tree *tree,
			   struct zcoll_interval_node *interval)
{
	tree->root = erase(tree->root, interval);
}

struct zcoll_interval_node *
zcoll_interval_find(const struct zcoll_interval_tree *tree, uintptr_t start,
		    uintptr_t end, const struct zcoll_interval_node *after)
{
	return find(tree->root, start, end, after);
}
