// SPDX-License-Identifier: MIT
/* Entry point: running a user's plan. */
#include "api/coll/call.h"
#include "api/plan/plan.h"
#include "comm/submit.h"

#define OP "plan"

static int check_reach(const struct zcoll_plan *plan, const char *which,
		       enum zcoll_buffer buffer, const void *ptr, size_t count)
{
	if (plan->steps.extent[buffer] > count)
		return zcoll_error(
			-EINVAL,
			"%s: steps are out of bounds: they reach %zu elements into an %s of %zu",
			OP, plan->steps.extent[buffer], which, count);
	return zcoll_check_buffer(OP, which, ptr, count, plan->type);
}

static int check_plan(const struct zcoll_comm *comm,
		      const struct zcoll_plan *plan)
{
	int err = zcoll_check_comm(OP, comm) ?: zcoll_check_committed(OP, plan);

	if (err)
		return err;
	if (plan->problem.rank != comm->rank ||
	    plan->topology.size != comm->size)
		return zcoll_error(-EINVAL,
				   "%s: it is for rank %d of %d, not %d of %d",
				   OP, plan->problem.rank, plan->topology.size,
				   comm->rank, comm->size);
	return 0;
}

/* Submits the call with the plan's metadata in front of the caller's. */
static int submit(struct zcoll_comm *comm, struct zcoll_call *call,
		  const struct zcoll_opts *opts)
{
	const struct zcoll_annotation *annotation = &call->plan->annotation;
	struct zcoll_meta *meta;
	size_t bytes = (annotation->nr_meta + opts->nr_meta) * sizeof(*meta);
	int err;

	if (!annotation->nr_meta)
		return zcoll_comm_submit(comm, call, opts);
	meta = zcoll_pool_get(bytes);
	if (!meta)
		return zcoll_no_memory();
	memcpy(meta, annotation->meta, annotation->nr_meta * sizeof(*meta));
	for (size_t i = 0; i < opts->nr_meta; i++)
		meta[annotation->nr_meta + i] = opts->meta[i];
	call->options.meta = meta;
	call->options.nr_meta += annotation->nr_meta;
	err = zcoll_comm_submit(comm, call, opts);
	zcoll_pool_put(meta, bytes);
	return err;
}

int zcoll_plan_run(struct zcoll_comm *comm, struct zcoll_plan *plan,
		   const void *in, size_t in_count, void *out, size_t out_count,
		   const struct zcoll_opts *opts)
{
	struct zcoll_call call = { .signature.opcode = ZCOLL_OP_PLAN,
				   .plan = plan };
	struct zcoll_opts ours;
	int err = check_plan(comm, plan);

	if (!err)
		err = zcoll_take_opts(OP, comm, opts, &ours, &call.options);
	if (!err)
		err = check_reach(plan, "input", ZCOLL_IN, in, in_count);
	if (!err)
		err = check_reach(plan, "output", ZCOLL_OUT, out, out_count);
	if (!err && ours.algorithm)
		err = zcoll_error(-EINVAL, "%s: it takes no algorithm", OP);
	if (err)
		return err;
	call.signature.type = plan->type;
	call.signature.reduction = plan->reduction;
	call.in = zcoll_flat(in,
			     plan->steps.extent[ZCOLL_IN] * plan->problem.size);
	call.out = zcoll_flat(out, plan->steps.extent[ZCOLL_OUT] *
					   plan->problem.size);
	call.overwrites =
		zcoll_ranges_overlap(in, call.in.len, out, call.out.len);
	return zcoll_call_take_operands(&call, &ours) ?:
		       submit(comm, &call, &ours);
}
