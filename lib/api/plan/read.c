// SPDX-License-Identifier: MIT
/* Entry points: reading a plan. */
#include "api/plan/plan.h"

int zcoll_plan_get_info(const struct zcoll_plan *plan,
			struct zcoll_plan_info *info)
{
	struct zcoll_plan_info ours = { 0 };
	const size_t *extent;
	int err = zcoll_check_committed("plan_get_info", plan);

	if (err)
		return err;
	extent = plan->steps.extent;
	ours.nr_steps = plan->steps.nr;
	ours.in_count = extent[ZCOLL_IN];
	ours.out_count = extent[ZCOLL_OUT];
	ours.scratch_bytes = extent[ZCOLL_TMP] * plan->problem.size +
			     extent[ZCOLL_ACC] * plan->problem.acc_size;
	ours.meta = plan->annotation.meta;
	ours.nr_meta = plan->annotation.nr_meta;
	if (plan->algorithm)
		zcoll_algorithm_name(plan->algorithm, ours.algorithm);
	return zcoll_copy_out("plan_get_info", info, &ours, sizeof(ours));
}

static struct zcoll_plan_place place_out(struct zcoll_place place)
{
	return (struct zcoll_plan_place){
		.buffer = (enum zcoll_plan_buffer)place.buffer,
		.offset = place.offset,
	};
}

int zcoll_plan_get_step(const struct zcoll_plan *plan, size_t index,
			struct zcoll_plan_step *step)
{
	const struct zcoll_step *own;
	struct zcoll_plan_step ours;
	int err = zcoll_check_committed("plan_get_step", plan);

	if (err)
		return err;
	if (index >= plan->steps.nr)
		return zcoll_error(-EINVAL,
				   "plan_get_step: %zu is not one of %zu steps",
				   index, plan->steps.nr);
	own = &plan->steps.step[index];
	ours = (struct zcoll_plan_step){
		.action = own->kind,
		.flags = (own->fence ? ZCOLL_PLAN_FENCE : 0) |
			 (own->partial ? ZCOLL_PLAN_PARTIAL : 0),
		.lane = own->lane,
		.peer = own->peer,
		.tag = own->tag,
		.rail = own->rail,
		.count = own->count,
		.to = place_out(own->to),
		.left = place_out(own->left),
		.right = place_out(own->right),
	};
	if (own->meta) {
		ours.meta = plan->annotations[own->meta - 1].meta;
		ours.nr_meta = plan->annotations[own->meta - 1].nr_meta;
	}
	return zcoll_copy_out("plan_get_step", step, &ours, sizeof(ours));
}
