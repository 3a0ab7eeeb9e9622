/* SPDX-License-Identifier: MIT */
/*
 * Large calls on a node whose ranks are in groups; see topo/groups.h.
 *
 * Data crosses a boundary once. On the way up, each group reduces what lies in it.
 * On the way down, each group fetches one copy from its parent. A rank then takes
 * its output from its innermost group. Whatever a group computes or fetches is
 * sliced: each member makes one slice, and keeps it in its staging memory.
 */
#ifndef ZCOLL_COLL_NODE_LEVELS_LEVELS_H
#define ZCOLL_COLL_NODE_LEVELS_LEVELS_H

#include "coll/node/choice/choice.h"

/* As zcoll_levels_apply(), for a node that has groups. */
bool zcoll_levels_suit(const struct zcoll_node *node,
		       const struct zcoll_call *call);

/* Whether @call goes by levels. All ranks that agree on it get the same answer. */
static inline bool zcoll_levels_apply(const struct zcoll_node *node,
				      const struct zcoll_call *call)
{
	return node->groups && zcoll_levels_suit(node, call);
}

/* Groups the members of a node, once their places are known. */
int zcoll_levels_init(struct zcoll_node *node);

int zcoll_levels_run(struct zcoll_node *node, const struct zcoll_call *call,
		     struct zcoll_choice *choice);

#endif /* ZCOLL_COLL_NODE_LEVELS_LEVELS_H */
