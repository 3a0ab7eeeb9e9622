/* SPDX-License-Identifier: MIT */
/*
 * The ranks of a node, as nested groups: those that share a socket, a NUMA node
 * or a cache. Ranks whose binding spans several of a kind form one group of that
 * kind. A group of one rank, or with all the ranks of its parent, is left out.
 */
#ifndef ZCOLL_TOPO_GROUPS_H
#define ZCOLL_TOPO_GROUPS_H

#include <stdbool.h>
#include <stdint.h>

#include "topo/place.h"

/**
 * struct zcoll_group - two or more ranks that are close to each other
 * @members: its ranks, in rising order
 * @size: their number
 * @parent: the index of the least group that contains it; 0 for group 0
 * @depth: how many groups contain it
 * @me: our index in @members, or -1
 */
struct zcoll_group {
	const uint16_t *members;
	int size;
	int parent;
	int depth;
	int me;
};

/**
 * struct zcoll_groups - all groups of a node
 * @nr: their number
 * @depth: the greatest depth of a group
 * @in_runs: every group is a run of consecutive ranks
 * @innermost: for each rank, the index of the least group that has it
 * @list: group 0 is the whole node, and a parent comes before its children
 */
struct zcoll_groups {
	int nr;
	int depth;
	bool in_runs;
	uint16_t *innermost;
	struct zcoll_group list[];
};

/*
 * Groups @size ranks, of which we are @rank. The result is to be passed to
 * free(), and is NULL without memory.
 */
struct zcoll_groups *zcoll_groups_create(const struct zcoll_cpu_place *places,
					 int size, int rank);

/* The least group that contains groups @a and @b. */
int zcoll_groups_common(const struct zcoll_groups *groups, int a, int b);

/*
 * The child of @group that contains the group @inner, or @group itself if that
 * is @inner.
 */
int zcoll_groups_child(const struct zcoll_groups *groups, int group, int inner);

#endif /* ZCOLL_TOPO_GROUPS_H */
