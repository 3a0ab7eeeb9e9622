// SPDX-License-Identifier: MIT
/*
 * Making a plan from a problem, with or without pipelining. A slice is the same
 * range of every block, and so a problem of its own. The lanes take the slices
 * in turn, and each reuses its scratch.
 */
#include <string.h>

#include "base/error.h"
#include "plan/builder.h"

/* Elements @skip to @skip + @limit - 1 of a block. */
struct slice {
	size_t skip;
	size_t limit;
};

static struct part clip(struct part part, struct slice slice)
{
	size_t skip = min_size(slice.skip, part.count);

	return subpart(part, skip, min_size(part.count - skip, slice.limit));
}

static struct blocks call_blocks(struct builder *builder,
				 enum zcoll_buffer buffer, const size_t *bounds,
				 struct slice slice)
{
	const struct zcoll_problem *problem = builder->problem;
	struct blocks blocks = { .nr = builder->topology->size,
				 .dense = true,
				 .base.buffer = buffer };
	struct part part = { blocks.base, problem->count };
	struct part *list;

	if (!problem->uneven) {
		part = clip(part, slice);
		blocks.base = part.at;
		blocks.count = part.count;
		blocks.stride = problem->count;
		blocks.dense = blocks.count == blocks.stride;
		return blocks;
	}
	list = zcoll_builder_alloc(builder, blocks.nr, sizeof(*list));
	for (int i = 0; list && i < blocks.nr; i++) {
		part.at.offset = block_start(problem, bounds, i);
		part.count =
			block_start(problem, bounds, i + 1) - part.at.offset;
		list[i] = clip(part, slice);
		blocks.dense &= list[i].count == part.count;
	}
	blocks.list = list;
	return blocks;
}

static struct task call_task(struct builder *builder, struct slice slice)
{
	const struct zcoll_problem *problem = builder->problem;
	const struct zcoll_traits *traits = traits_of(problem);
	bool is_root = problem->rank == problem->root;
	struct task task = {
		.group = { .size = builder->topology->size,
			   .me = problem->rank },
		.root = problem->root,
		.in = { { ZCOLL_IN, 0 }, zcoll_problem_in_count(problem) },
		.out = { { ZCOLL_OUT, 0 }, zcoll_problem_out_count(problem) },
	};

	task.in = clip(task.in, slice);
	task.out = clip(task.out, slice);
	/* A barrier is planned as an allgather or allreduce of nothing. */
	task.outs = cut((struct part){}, task.group.size);
	if (traits->in_blocks &&
	    (!problem->uneven || !traits->root_gives || is_root))
		task.ins = call_blocks(builder, ZCOLL_IN, problem->in_bounds,
				       slice);
	if (traits->out_blocks &&
	    (!problem->uneven || !traits->root_takes || is_root))
		task.outs = call_blocks(builder, ZCOLL_OUT, problem->out_bounds,
					slice);
	return task;
}

static void plan_slice(struct builder *builder, int algorithm,
		       struct slice slice)
{
	const struct zcoll_topology *topology = builder->topology;
	planner_fn *planner =
		zcoll_planner_of(algorithm, builder->problem->pattern);
	struct task task = call_task(builder, slice);

	if (algorithm & ZCOLL_BY_NODES && topology->widest > 1)
		zcoll_builder_by_nodes(builder, planner, &task);
	else
		zcoll_builder_solve(builder, planner, &task);
	zcoll_builder_release(builder);
}

static void plan_pipeline(struct builder *builder, int algorithm)
{
	size_t longest = zcoll_problem_longest(builder->problem);
	size_t length = zcoll_problem_slice(builder->problem, algorithm);
	size_t nr = longest ? (longest - 1) / length + 1 : 1;
	struct zcoll_steps *plan = builder->plan;

	for (; builder->lane < ZCOLL_PIPELINE_LANES; builder->lane++) {
		size_t base[ZCOLL_NR_BUFFERS];

		memcpy(base, plan->extent, sizeof(base));
		for (size_t i = builder->lane; i < nr && !plan->err;
		     i += ZCOLL_PIPELINE_LANES) {
			memcpy(builder->top, base, sizeof(base));
			plan_slice(builder, algorithm,
				   (struct slice){ i * length, length });
		}
	}
}

static int check_problem(const struct zcoll_problem *problem, int algorithm)
{
	const char *what = traits_of(problem)->name;
	char name[ZCOLL_ALGORITHM_NAME_SIZE];
	int size = problem->topology->size;
	const char *refusal;

	if (problem->rank < 0 || problem->rank >= size || problem->root < 0 ||
	    problem->root >= size)
		return zcoll_error(-EINVAL,
				   "%s: rank %d and root %d must be 0 to %d",
				   what, problem->rank, problem->root,
				   size - 1);
	refusal = zcoll_algorithm_refusal(algorithm, problem);
	if (refusal)
		return zcoll_error(-EINVAL, "%s cannot run by %s: %s", what,
				   zcoll_algorithm_name(algorithm, name),
				   refusal);
	return 0;
}

int zcoll_steps_make(struct zcoll_steps *plan, int algorithm,
		     const struct zcoll_problem *problem)
{
	struct builder builder = {
		.plan = plan,
		.problem = problem,
		.topology = problem->topology,
		.keep_empty = problem->pattern == ZCOLL_PATTERN_BARRIER ||
			      counts_are_private(problem),
	};
	int err = check_problem(problem, algorithm);

	if (err)
		return err;
	plan->algorithm = algorithm;
	plan->partial_in = problem->partial_in;
	plan->divisor = problem->topology->size;
	if (traits_of(problem)->scans)
		plan->divisor = problem->rank +
				(problem->pattern == ZCOLL_PATTERN_SCAN);
	if (algorithm & ZCOLL_PIPELINED)
		plan_pipeline(&builder, algorithm);
	else
		plan_slice(&builder, algorithm, (struct slice){ 0, SIZE_MAX });
	err = plan->err;
	if (!err && algorithm & ZCOLL_STRIPED)
		err = zcoll_steps_stripe(plan, problem);
	if (err)
		zcoll_steps_free(plan);
	return err;
}
