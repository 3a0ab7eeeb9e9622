// SPDX-License-Identifier: MIT
/*
 * Picks a call's algorithm on a node, and runs the even calls whose inputs fit
 * in the slots. Those take one round. Our own input is read back from our slot,
 * where it is contiguous.
 */
#include "coll/node/combine.h"
#include "coll/node/early/early.h"
#include "coll/node/large.h"
#include "coll/node/levels/levels.h"
#include "coll/node/fast_path.h"

static const char *input_of(const struct zcoll_node *node, int rank,
			    size_t offset)
{
	return (const char *)zcoll_slot_of(node, rank) + offset;
}

static void reduce(struct zcoll_node *node, const struct zcoll_call *call,
		   size_t offset)
{
	int nr = zcoll_nr_inputs(call, node->rank, node->size);
	const struct zcoll_inputs inputs = {
		.data = node->data,
		.scales = node->scales,
		.nr = nr,
	};

	for (int rank = 0; rank < nr; rank++)
		node->scales[rank] = zcoll_slot_of(node, rank)->scale;
	for (size_t done = 0, run; done < call->block; done += run) {
		char *out;

		run = zcoll_buf_run(&call->out, done, call->block - done, &out);
		for (int rank = 0; rank < nr; rank++)
			node->data[rank] = input_of(node, rank, offset + done);
		zcoll_combine(call, out, &inputs,
			      run >> zcoll_type_shift(call->signature.type));
	}
	for (int rank = 0; rank < nr; rank++)
		if (rank != node->rank)
			zcoll_node_count(node, rank, ZCOLL_PATH_SHM,
					 call->block);
}

static void collect(struct zcoll_node *node, const struct zcoll_call *call,
		    size_t offset)
{
	for (int rank = 0; rank < node->size; rank++) {
		if (!zcoll_gives(call, rank))
			continue;
		if (rank == node->rank) {
			/* This writes nothing if the block is in place. */
			zcoll_buf_copy(&call->out, zcoll_out_offset(call, rank),
				       &call->in, zcoll_in_offset(call, rank),
				       call->block, NULL);
			continue;
		}
		zcoll_buf_write(&call->out, zcoll_out_offset(call, rank),
				input_of(node, rank, offset), call->block,
				NULL);
		zcoll_node_count(node, rank, ZCOLL_PATH_SHM, call->block);
	}
}

static int fold(struct zcoll_node *node, const struct zcoll_call *call,
		size_t offset)
{
	int err;

	zcoll_round_propose(node, call);
	err = zcoll_tree_fold(node, offset, zcoll_input_bytes(node, call));
	if (err || !call->out.len)
		return err;
	zcoll_counter_add(&node->bytes[ZCOLL_PATH_SHM],
			  (node->size - 1) * call->block);
	return 0;
}

static int run_slots(struct zcoll_node *node, const struct zcoll_call *call)
{
	size_t offset = zcoll_small_offset(zcoll_input_bytes(node, call));
	int err;

	zcoll_buf_read(&call->in, 0, (char *)zcoll_next_slot(node) + offset,
		       call->in.len);
	if (node->tree_mode && call->reduce && call->block &&
	    !(call->shape & ZCOLL_PREFIX))
		return fold(node, call, offset);
	err = zcoll_round_agree(node, call);
	if (err)
		return err;
	offset += zcoll_in_offset(call, node->rank);
	if (call->out.len && (call->shape & ZCOLL_REDUCES))
		reduce(node, call, offset);
	else if (call->out.len)
		collect(node, call, offset);
	zcoll_round_wake(node);
	return 0;
}

int zcoll_fast_finish_round(struct zcoll_node *node)
{
	const struct zcoll_call call = {
		.signature = zcoll_slot_of(node, node->rank)->signature,
		.options.timeout_ns = node->settings.timeout_ns,
	};
	int err;

	node->call = &call;
	err = zcoll_round_wait(node) ?: zcoll_round_compare(node);
	node->call = NULL;
	return err;
}

int zcoll_node_run_rounds(struct zcoll_node *node,
			  const struct zcoll_call *call)
{
	if (!(call->shape & ZCOLL_UNEVEN) && !call->partial &&
	    zcoll_input_bytes(node, call) <= ZCOLL_SMALL_BYTES &&
	    !zcoll_levels_apply(node, call))
		return run_slots(node, call);
	return zcoll_node_run_large(node, call);
}

int zcoll_node_run(struct zcoll_node *node, const struct zcoll_call *call)
{
	if (unlikely(load_relaxed(&node->mine->state.error)))
		return zcoll_node_error(node);
	zcoll_counter_add(&node->calls, 1);
	if (zcoll_early_applies(node, call))
		return zcoll_early_run(node, call);
	return zcoll_node_run_rounds(node, call);
}
