// SPDX-License-Identifier: MIT
/* The traits of each operation, and the sizes that follow from a problem. */
#include "plan/problem.h"

#define MIN_SLICE (512 * KIB)
#define MAX_SLICE (8 * MIB)
#define SLICE_PER_RANK (32 * KIB)

const struct zcoll_traits zcoll_patterns[ZCOLL_NR_PATTERNS] = {
	[ZCOLL_PATTERN_BARRIER] = { .name = "barrier" },
	[ZCOLL_PATTERN_ALLREDUCE] = { "allreduce", .reduces = true },
	[ZCOLL_PATTERN_REDUCE] = { "reduce", .reduces = true,
				   .root_takes = true },
	[ZCOLL_PATTERN_REDUCE_SCATTER] = { "reduce_scatter", .reduces = true,
					   .in_blocks = true },
	[ZCOLL_PATTERN_BROADCAST] = { "broadcast", .root_gives = true },
	[ZCOLL_PATTERN_ALLGATHER] = { "allgather", .out_blocks = true },
	[ZCOLL_PATTERN_GATHER] = { "gather", .root_takes = true,
				   .out_blocks = true },
	[ZCOLL_PATTERN_SCATTER] = { "scatter", .root_gives = true,
				    .in_blocks = true },
	[ZCOLL_PATTERN_ALLTOALL] = { "alltoall", .in_blocks = true,
				     .out_blocks = true },
	[ZCOLL_PATTERN_SCAN] = { "scan", .reduces = true, .scans = true },
	[ZCOLL_PATTERN_EXSCAN] = { "exscan", .reduces = true, .scans = true },
};

static size_t own_block(const struct zcoll_problem *problem,
			const size_t *bounds)
{
	if (problem->pattern == ZCOLL_PATTERN_BARRIER)
		return 0;
	if (!problem->uneven || counts_are_private(problem))
		return problem->count;
	return block_start(problem, bounds, problem->rank + 1) -
	       block_start(problem, bounds, problem->rank);
}

size_t zcoll_problem_in_count(const struct zcoll_problem *problem)
{
	if (traits_of(problem)->root_gives && problem->rank != problem->root)
		return 0;
	if (!traits_of(problem)->in_blocks)
		return own_block(problem, problem->out_bounds);
	return block_start(problem, problem->in_bounds,
			   problem->topology->size);
}

size_t zcoll_problem_out_count(const struct zcoll_problem *problem)
{
	if (traits_of(problem)->root_takes && problem->rank != problem->root)
		return 0;
	if (problem->pattern == ZCOLL_PATTERN_EXSCAN && !problem->rank)
		return 0;
	if (!traits_of(problem)->out_blocks)
		return own_block(problem, problem->in_bounds);
	return block_start(problem, problem->out_bounds,
			   problem->topology->size);
}

size_t zcoll_problem_longest(const struct zcoll_problem *problem)
{
	const size_t *bounds = traits_of(problem)->in_blocks ?
				       problem->in_bounds :
				       problem->out_bounds;
	size_t bytes = 0;

	if (problem->pattern == ZCOLL_PATTERN_BARRIER ||
	    counts_are_private(problem))
		return 0;
	if (!problem->uneven)
		return problem->count;
	for (int rank = 0; rank < problem->topology->size; rank++)
		bytes = max_size(bytes, bounds[rank + 1] - bounds[rank]);
	return bytes / problem->size;
}

/* A slice of all the blocks that a rank may hold has a bounded size. */
size_t zcoll_problem_slice(const struct zcoll_problem *problem, int algorithm)
{
	const struct zcoll_traits *traits = traits_of(problem);
	size_t ranks = problem->topology->size;
	size_t bytes = max_size(MIN_SLICE, ranks * SLICE_PER_RANK);

	if (problem->slice)
		return problem->slice;
	bytes = min_size(bytes, MAX_SLICE);
	if (traits->in_blocks || traits->out_blocks)
		bytes /= ranks;
	else if (traits->scans &&
		 (algorithm & ZCOLL_PLANNER_MASK) == ZCOLL_DIRECT)
		bytes /= algorithm & ZCOLL_BY_NODES ?
				 min_size(ranks,
					  problem->topology->widest +
						  problem->topology->nr_nodes) :
				 ranks;
	bytes = round_down(bytes, CACHE_LINE);
	return max_size(1, bytes / (traits->reduces ? problem->acc_size :
						      problem->size));
}
