// SPDX-License-Identifier: MIT
/* Builds the tree of a node's rounds; see shape.h. */
#include <stdlib.h>

#include "coll/node/tree/shape.h"
#include "topo/groups.h"

#define FAN_IN 8

/* Makes one subtree of the @size ranks from @first on, which are in several. */
static void join(uint16_t *ends, int first, int size)
{
	uint16_t starts[ZCOLL_MAX_LOCAL_RANKS + 1];
	int nr = 0, skew;

	for (int rank = first; rank < first + size; rank = ends[rank])
		starts[nr++] = rank;
	starts[nr] = first + size;
	/* Single ranks go by their numbers, to match the reduction order. */
	skew = nr == size ? first : 0;
	for (int i = 1; i < nr; i++) {
		int span = 1;

		while (span * FAN_IN < nr && (skew + i) % (span * FAN_IN) == 0)
			span *= FAN_IN;
		ends[starts[i]] = starts[min_size(i + span, nr)];
	}
	ends[first] = first + size;
}

static void follow_groups(struct zcoll_tree *tree,
			  const struct zcoll_groups *groups, int rank)
{
	int outermost = zcoll_groups_child(groups, 0, groups->innermost[rank]);

	for (int group = groups->nr - 1; group; group--)
		join(tree->ends, groups->list[group].members[0],
		     groups->list[group].size);
	tree->relay = groups->list[outermost].members[0];
}

/* Our own input, and each piece of each child. */
static size_t count_terms(const struct zcoll_tree *tree, int rank, int size)
{
	size_t nr = 1;

	for_each_child(child, tree, rank)
		for (int at = child; at < tree->ends[child]; nr++)
			at = zcoll_tree_piece(at, tree->ends[child], size);
	return nr;
}

struct zcoll_tree *zcoll_tree_create(const struct zcoll_node *node)
{
	size_t head = round_up(sizeof(struct zcoll_tree) +
				       node->size * sizeof(uint16_t),
			       _Alignof(struct zcoll_term));
	struct zcoll_tree *tree = calloc(1, head), *whole;

	if (!tree)
		return NULL;
	for (int rank = 0; rank < node->size; rank++)
		tree->ends[rank] = rank + 1;
	if (node->groups && node->groups->in_runs)
		follow_groups(tree, node->groups, node->rank);
	join(tree->ends, 0, node->size);
	for (int rank = 0; rank < node->rank; rank++)
		if (tree->ends[rank] > node->rank)
			tree->parent = rank;

	whole = realloc(tree, head + count_terms(tree, node->rank, node->size) *
					      sizeof(*tree->terms));
	if (whole)
		whole->terms = (struct zcoll_term *)((char *)whole + head);
	else
		free(tree);
	return whole;
}
