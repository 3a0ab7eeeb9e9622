// SPDX-License-Identifier: MIT
#include "node/engine.h"
#include "node/plea.h"
#include "node/pull.h"
#include "node/table.h"
#include "node/waiter.h"
#include "trace/task.h"

static bool add_block(struct zcoll_node *node, int giver)
{
	const struct zcoll_call *call = node->call;
	size_t len = zcoll_out_length(call, giver), offset, to;

	if (!len || !zcoll_gives(call, giver) ||
	    !zcoll_haul_suits(node->paths, node->settings.paths, &call->out,
			      len))
		return false;
	offset = zcoll_given_offset(node, call, giver);
	to = zcoll_out_offset(call, giver);
	if (giver == node->rank)
		return zcoll_haul_add_own(&node->haul, &call->in, offset,
					  &call->out, to, len);
	return zcoll_haul_add(&node->haul,
			      &node->members[giver].sources[ZCOLL_SIDE_IN],
			      offset, &call->out, to, len);
}

static void report_haul(const struct zcoll_haul *haul)
{
	struct zcoll_task *task = zcoll_current_task();
	size_t bytes = 0;

	if (!task)
		return;
	for (size_t i = 0; i < haul->nr; i++)
		bytes += haul->sqes[i].length;
	task->engine_stage = zcoll_task_haul(task, haul->nr, bytes, true);
}

bool zcoll_engine_start(struct zcoll_node *node, struct zcoll_rank_set *hauled)
{
	bool any = false;

	/* An input that is overwritten goes a window ahead of its output. */
	if (node->call->overwrites)
		return false;
	*hauled = (struct zcoll_rank_set){ 0 };
	node->haul.domain = node->domain;
	for (int i = 0; i < node->size; i++) {
		int giver = (node->rank + i) % node->size;

		if (add_block(node, giver)) {
			zcoll_rank_set_add(hauled, giver);
			any = true;
		}
	}
	if (any) {
		report_haul(&node->haul);
		zcoll_haul_poll(&node->haul);
	}
	return any;
}

/* The call has a closing round, so no peer can have succeeded yet. */
static int watch(struct zcoll_waiter *waiter)
{
	struct zcoll_node *node = waiter->node;
	bool probe = zcoll_waiter_probes(waiter);
	int culprit;

	if (zcoll_haul_poll(&node->haul))
		return 0;
	zcoll_plea_serve(node);
	culprit = zcoll_node_find_trouble(node, probe);
	if (culprit >= 0)
		return zcoll_node_blame(node, culprit);
	if (waiter->now < waiter->deadline)
		return ZCOLL_WAITING;
	return zcoll_node_fail_call(
		node, -ETIMEDOUT,
		"timed out waiting for a DMA engine: rank %d gave up after %g s",
		node->rank,
		(double)node->call->terms.timeout_ns / NSEC_PER_SEC);
}

static int look(struct zcoll_waiter *waiter)
{
	int status = watch(waiter);

	if (status < 0)
		zcoll_haul_abandon(&waiter->node->haul,
				   zcoll_haul_owner(waiter->node));
	return status;
}

static int copy_block(struct zcoll_node *node, int giver)
{
	const struct zcoll_call *call = node->call;
	const struct zcoll_pull pull = {
		.side = ZCOLL_SIDE_IN,
		.offset = zcoll_given_offset(node, call, giver),
		.len = zcoll_out_length(call, giver),
	};

	return zcoll_pull_copy(node, giver, &pull, &call->out,
			       zcoll_out_offset(call, giver), false);
}

int zcoll_engine_finish(struct zcoll_node *node,
			const struct zcoll_rank_set *hauled, int err)
{
	struct zcoll_task *task = zcoll_current_task();
	struct zcoll_waiter waiter;
	bool copied;
	int failure;

	zcoll_waiter_init(&waiter, node, look, node->call->terms.timeout_ns);
	/* After @err the node has failed, which the first look finds. */
	failure = zcoll_waiter_run(&waiter);
	if (failure)
		return failure;
	copied = zcoll_haul_end(&node->haul);
	for (int giver = 0; !err && giver < node->size; giver++) {
		if (!zcoll_rank_set_has(hauled, giver))
			continue;
		if (!copied)
			err = copy_block(node, giver);
		else if (giver != node->rank)
			zcoll_tally(&node->bytes[ZCOLL_PATH_DMA],
				    zcoll_out_length(node->call, giver));
	}
	if (task)
		zcoll_task_hauled(task, !err);
	return err;
}
