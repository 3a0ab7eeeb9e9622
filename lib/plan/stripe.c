// SPDX-License-Identifier: MIT
/* Striping. Both ends cut a message alike, since they agree on its length. */
#include "base/error.h"
#include "plan/problem.h"

static void advance(struct zcoll_place *place, size_t count)
{
	if (place->buffer != ZCOLL_NOWHERE)
		place->offset += count;
}

static void add_stripes(struct zcoll_steps *plan, struct zcoll_step step,
			const struct zcoll_problem *problem)
{
	const struct zcoll_topology *topology = problem->topology;
	size_t size = step.partial ? problem->acc_size : problem->size;
	size_t count = step.count, rails = topology->nr_rails;
	size_t nr = count / max_size(1, ZCOLL_MIN_STRIPE / size);
	int first = rail_between(topology, problem->rank, step.peer);
	uint32_t tag = step.tag;

	nr = max_size(1, min_size(nr, rails));
	for (size_t i = 0; i < nr; i++) {
		step.count = count / nr + (i < count % nr);
		step.rail = (first + i) % rails;
		/* Rails keep no order among themselves, so each has its tags. */
		step.tag = tag * rails + step.rail;
		zcoll_steps_add(plan, &step);
		step.fence = false;
		advance(&step.to, step.count);
		advance(&step.left, step.count);
		advance(&step.right, step.count);
	}
}

int zcoll_steps_stripe(struct zcoll_steps *plan,
		       const struct zcoll_problem *problem)
{
	const struct zcoll_topology *topology = problem->topology;
	struct zcoll_steps striped = { .divisor = plan->divisor,
				       .algorithm = plan->algorithm,
				       .partial_in = plan->partial_in };
	int err;

	if (topology->nr_rails == 1 || topology->nr_nodes == 1)
		return 0;
	for (size_t i = 0; i < plan->nr && !striped.err; i++) {
		const struct zcoll_step *step = &plan->step[i];

		if (!zcoll_step_is_transfer(step) ||
		    topology->node[step->peer] == topology->node[problem->rank])
			zcoll_steps_add(&striped, step);
		else if (step->tag < UINT32_MAX / topology->nr_rails)
			add_stripes(&striped, *step, problem);
		else
			striped.err = zcoll_error(
				-EINVAL,
				"step %zu: tag %u is too large to stripe", i,
				step->tag);
	}
	err = striped.err;
	zcoll_steps_free(err ? &striped : plan);
	if (!err)
		*plan = striped;
	return err;
}
