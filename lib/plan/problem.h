/* SPDX-License-Identifier: MIT */
/* Quantities that planners derive from a problem and its topology. */
#ifndef ZCOLL_PLAN_PROBLEM_H
#define ZCOLL_PLAN_PROBLEM_H

#include "base/util.h"
#include "plan/plan.h"

/* Slices of a pipeline that are under way at once. */
#define ZCOLL_PIPELINE_LANES 4
/* The least bytes in a stripe. */
#define ZCOLL_MIN_STRIPE (16 * KIB)

struct zcoll_traits {
	const char *name;
	bool reduces;
	bool root_gives; /* only the root has an input */
	bool root_takes;
	bool in_blocks; /* the input has a block for each rank */
	bool out_blocks;
	bool scans;
};

extern const struct zcoll_traits zcoll_patterns[ZCOLL_NR_PATTERNS];

static inline const struct zcoll_traits *
traits_of(const struct zcoll_problem *problem)
{
	return &zcoll_patterns[problem->pattern];
}

/* No rank knows the counts of all, so nothing may depend on them. */
static inline bool counts_are_private(const struct zcoll_problem *problem)
{
	return problem->uneven && problem->pattern != ZCOLL_PATTERN_ALLGATHER &&
	       problem->pattern != ZCOLL_PATTERN_REDUCE_SCATTER;
}

/*
 * Whether a large call that names no algorithm goes by shares, and not as one plan;
 * see coll/multinode/chunked.h. That would reorder the ranks of interleaved nodes.
 */
static inline bool goes_by_shares(const struct zcoll_problem *problem)
{
	const struct zcoll_topology *topology = problem->topology;

	if (topology->nr_nodes == 1 || topology->widest == 1 ||
	    (problem->ordered && topology->interleaved))
		return false;
	switch (problem->pattern) {
	case ZCOLL_PATTERN_ALLREDUCE:
	case ZCOLL_PATTERN_REDUCE:
	case ZCOLL_PATTERN_REDUCE_SCATTER:
	case ZCOLL_PATTERN_BROADCAST:
	case ZCOLL_PATTERN_ALLGATHER:
		return true;
	default:
		return false;
	}
}

/* Where block @rank starts, in elements, by one of the problem's bounds. */
static inline size_t block_start(const struct zcoll_problem *problem,
				 const size_t *bounds, int rank)
{
	return problem->uneven ? bounds[rank] / problem->size :
				 rank * problem->count;
}

/* Elements in this rank's whole input, and in its output. */
size_t zcoll_problem_in_count(const struct zcoll_problem *problem);
size_t zcoll_problem_out_count(const struct zcoll_problem *problem);

/* Elements in the longest block, or 0 if the counts are private. */
size_t zcoll_problem_longest(const struct zcoll_problem *problem);

/* Elements of each block in one slice, if @algorithm is pipelined. */
size_t zcoll_problem_slice(const struct zcoll_problem *problem, int algorithm);

static inline int node_size(const struct zcoll_topology *topology, int node)
{
	return topology->first[node + 1] - topology->first[node];
}

static inline int local_index(const struct zcoll_topology *topology, int rank)
{
	return topology->position[rank] - topology->first[topology->node[rank]];
}

/* On a node of n ranks, its rank @share % n owns that share of the data. */
static inline int share_owner(const struct zcoll_topology *topology, int node,
			      int share)
{
	return topology->order[topology->first[node] +
			       share % node_size(topology, node)];
}

/* By default, a call should have a rank talk to no more ranks of other nodes. */
static inline int connection_budget(const struct zcoll_topology *topology)
{
	return topology->widest + topology->nr_nodes;
}

/* The same from both ends; a node's ranks take the rails in turn. */
static inline int rail_between(const struct zcoll_topology *topology, int a,
			       int b)
{
	if (topology->nr_rails == 1 || topology->node[a] == topology->node[b])
		return 0;
	return (local_index(topology, a) + local_index(topology, b)) / 2 %
	       topology->nr_rails;
}

static inline int floor_log2(int n)
{
	return 31 - __builtin_clz(n);
}

static inline int ceil_log2(int n)
{
	return n > 1 ? floor_log2(n - 1) + 1 : 0;
}

/* Leaves on the left side of the reduction tree of @n, which is 2 or more. */
static inline int left_leaves(int n)
{
	return 1 << floor_log2(n - 1);
}

#endif /* ZCOLL_PLAN_PROBLEM_H */
