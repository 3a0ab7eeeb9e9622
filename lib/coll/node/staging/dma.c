// SPDX-License-Identifier: MIT
/* Starts and waits for the DMA batch of a large call. */
#include "coll/node/staging/dma.h"
#include "coll/node/staging/fallback.h"
#include "coll/node/staging/pull.h"
#include "coll/node/table.h"
#include "core/waiter.h"
#include "trace/task.h"

static bool add_block(struct zcoll_node *node, int giver)
{
	const struct zcoll_call *call = node->call;
	size_t len = zcoll_out_length(call, giver), offset, to;

	if (!len || !zcoll_gives(call, giver) ||
	    !zcoll_dma_batch_suits(node->paths, node->settings.paths,
				   &call->out, len))
		return false;
	offset = zcoll_given_offset(node, call, giver);
	to = zcoll_out_offset(call, giver);
	if (giver == node->rank)
		return zcoll_dma_batch_add_own(&node->dma_batch, &call->in,
					       offset, &call->out, to, len);
	return zcoll_dma_batch_add(&node->dma_batch,
				   &node->members[giver].imports[ZCOLL_SIDE_IN],
				   offset, &call->out, to, len);
}

static void report_dma_batch(const struct zcoll_dma_batch *dma_batch)
{
	struct zcoll_task *task = zcoll_current_task();
	size_t bytes = 0;

	if (!task)
		return;
	for (size_t i = 0; i < dma_batch->nr; i++)
		bytes += dma_batch->sqes[i].length;
	task->engine_stage =
		zcoll_task_dma_batch(task, dma_batch->nr, bytes, true);
}

bool zcoll_node_dma_start(struct zcoll_node *node,
			  struct zcoll_rank_set *by_dma)
{
	bool any = false;

	/*
	 * An input that is overwritten must be read one window ahead of the
	 * output, which a batch does not do.
	 */
	if (node->call->overwrites)
		return false;
	*by_dma = (struct zcoll_rank_set){ 0 };
	node->dma_batch.domain = node->domain;
	for (int i = 0; i < node->size; i++) {
		int giver = (node->rank + i) % node->size;

		if (add_block(node, giver)) {
			zcoll_rank_set_add(by_dma, giver);
			any = true;
		}
	}
	if (any) {
		report_dma_batch(&node->dma_batch);
		zcoll_dma_batch_poll(&node->dma_batch);
	}
	return any;
}

/* The call has a closing round, so no peer can have succeeded yet. */
static int watch(struct zcoll_waiter *waiter)
{
	struct zcoll_node *node = waiter->node;
	bool probe = zcoll_waiter_probes(waiter);
	int lost;

	if (zcoll_dma_batch_poll(&node->dma_batch))
		return 0;
	zcoll_fallback_serve(node);
	lost = zcoll_node_find_lost_rank(node, probe);
	if (lost >= 0)
		return zcoll_node_fail_for_peer(node, lost);
	if (waiter->now < waiter->deadline)
		return ZCOLL_WAITING;
	return zcoll_node_fail_call(
		node, -ETIMEDOUT,
		"timed out waiting for a DMA engine: rank %d gave up after %g s",
		node->outer_rank,
		(double)node->call->options.timeout_ns / NSEC_PER_SEC);
}

static int look(struct zcoll_waiter *waiter)
{
	int status = watch(waiter);

	if (status < 0)
		zcoll_dma_batch_abandon(&waiter->node->dma_batch,
					zcoll_dma_batch_owner(waiter->node));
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

int zcoll_node_dma_finish(struct zcoll_node *node,
			  const struct zcoll_rank_set *by_dma, int err)
{
	struct zcoll_task *task = zcoll_current_task();
	struct zcoll_waiter waiter;
	bool copied;
	int failure;

	zcoll_waiter_init(&waiter, node, look, node->call->options.timeout_ns);
	/* After @err the node has failed, which the first look finds. */
	failure = zcoll_waiter_run(&waiter);
	if (failure)
		return failure;
	copied = zcoll_dma_batch_end(&node->dma_batch);
	for (int giver = 0; !err && giver < node->size; giver++) {
		if (!zcoll_rank_set_has(by_dma, giver))
			continue;
		if (!copied)
			err = copy_block(node, giver);
		else if (giver != node->rank)
			zcoll_node_count(node, giver, ZCOLL_PATH_DMA,
					 zcoll_out_length(node->call, giver));
	}
	if (task)
		zcoll_task_by_dma(task, !err);
	return err;
}
