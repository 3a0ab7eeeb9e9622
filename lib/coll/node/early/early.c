// SPDX-License-Identifier: MIT
/*
 * The collectives that may return early; see early.h.
 *
 * A giver whose input is not small still posts a slot, marked as large. If it
 * is the root, all ranks then run the call in rounds, with the root's lengths.
 * If it gives to the root, it exports its buffer and waits for the root's slot.
 * Other givers may have gone on, so only the root can tell whether rounds are
 * possible.
 */
#include "coll/node/choice/policy.h"
#include "coll/node/combine.h"
#include "coll/node/early/early.h"
#include "coll/node/large.h"
#include "coll/node/staging/pull.h"
#include "core/recorder.h"
#include "coll/node/round.h"

/* From this size, the right path for a gather's blocks is worth two more rounds. */
#define MEASURED_BYTES (64 * KIB)

/* One call. @cut_from is a giver whose block was longer than our room, or -1. */
struct early {
	struct zcoll_node *node;
	const struct zcoll_call *call;
	unsigned int shift;
	int cut_from;
};

static bool any_length(const struct early *early)
{
	return (early->node->settings.flags & ZCOLL_ANY_LENGTH) &&
	       !(early->call->shape & ZCOLL_REDUCES);
}

/* @count replaces that of our signature, which an uneven call lacks. */
static void post(const struct early *early, struct zcoll_ring_slot *slot,
		 size_t count, bool large)
{
	slot->signature = early->call->signature;
	slot->signature.count = count;
	slot->history = early->node->history;
	slot->large = large;
	zcoll_ring_post(early->node, slot);
}

static bool has_posted(const struct zcoll_node *node, int rank)
{
	return zcoll_ring_find(node, rank);
}

static bool is_late_giver(const struct zcoll_node *node, int rank)
{
	const struct zcoll_call *call = node->call;

	if (zcoll_takes(call, node->rank) ?
		    !zcoll_gives(call, rank) ||
			    rank >= zcoll_nr_inputs(call, node->rank,
						    node->size) :
		    rank != call->signature.root)
		return false;
	return !has_posted(node, rank);
}

/* Waits for the slot of @rank, and checks all of its signature but the count. */
static ALWAYS_INLINE int await_slot(const struct early *early, int rank,
				    const struct zcoll_ring_slot **result)
{
	const struct zcoll_signature *ours = &early->call->signature;
	struct zcoll_node *node = early->node;
	const struct zcoll_ring_slot *slot = zcoll_ring_poll(node, rank, 0);

	if (unlikely(!slot)) {
		int err = zcoll_node_wait_for(node, rank, has_posted,
					      is_late_giver);

		if (err)
			return err;
		slot = zcoll_ring_find(node, rank);
	}
	*result = slot;
	if (unlikely(slot->history != node->history ||
		     slot->signature.root != ours->root ||
		     slot->signature.opcode != ours->opcode ||
		     slot->signature.type != ours->type ||
		     slot->signature.reduction != ours->reduction))
		return zcoll_early_disagree(node, rank, slot);
	return 0;
}

static int find_payload(const struct early *early, int rank,
			const struct zcoll_ring_slot *slot,
			const char **payload)
{
	*payload = zcoll_ring_payload(early->node, rank, slot);
	return *payload ? 0 : zcoll_node_fail_to_map(early->node, rank);
}

/* Sets @len to the bytes that we take of the @given ones of @giver. */
static int fit(struct early *early, int giver, size_t given, size_t *len)
{
	const struct zcoll_call *call = early->call;
	size_t room = zcoll_out_length(call, giver);

	*len = min_size(given, room);
	if (unlikely(given != room) && !any_length(early))
		return zcoll_node_fail_call(
			early->node, -EBADMSG,
			"ranks disagree on count: rank %d gives %zu, rank %d expects %zu",
			giver, given >> early->shift, early->node->rank,
			room >> early->shift);
	if (unlikely(given > room))
		early->cut_from = giver;
	if (call->options.taken)
		call->options.taken[call->shape & ZCOLL_OUT_BLOCKS ? giver : 0] =
			*len >> early->shift;
	return 0;
}

static void take(const struct early *early, int giver, const char *from,
		 size_t len)
{
	const struct zcoll_call *call = early->call;

	zcoll_buf_write(&call->out, zcoll_out_offset(call, giver), from, len,
			NULL);
	zcoll_node_count(early->node, giver, ZCOLL_PATH_SHM, len);
}

static int take_own_block(struct early *early)
{
	const struct zcoll_call *call = early->call;
	int rank = early->node->rank;
	size_t len;
	int err = fit(early, rank, zcoll_in_length(call, rank), &len);

	if (!err)
		zcoll_buf_copy(&call->out, zcoll_out_offset(call, rank),
			       &call->in, zcoll_in_offset(call, rank), len,
			       NULL);
	return err;
}

/* Runs a call of one giver in rounds. It has @given bytes for us. */
static int run_in_rounds(struct early *early, size_t given)
{
	struct zcoll_call call = *early->call;
	int err = fit(early, call.signature.root, given, &call.out.len);

	if (err)
		return err;
	if (!(call.shape & ZCOLL_UNEVEN)) {
		call.block = given;
		call.signature.count = given >> early->shift;
	}
	call.lengths_checked = true;
	err = zcoll_node_run_large(early->node, &call);
	early->node->call = early->call;
	return err;
}

static size_t bounds_bytes(const struct early *early)
{
	return early->call->shape & ZCOLL_UNEVEN ?
		       (early->node->size + 1) * sizeof(size_t) :
		       0;
}

static bool has_large_block(const struct early *early)
{
	if (!early->call->in_bounds)
		return early->call->block > ZCOLL_EARLY_BLOCK_BYTES;
	for_each_peer(rank, early->node) {
		if (zcoll_in_length(early->call, rank) >
		    ZCOLL_EARLY_BLOCK_BYTES)
			return true;
	}
	return false;
}

/*
 * The payload is the bounds, if the blocks are uneven. If they are small, all
 * blocks but ours follow.
 */
static int give_as_root(struct early *early)
{
	const struct zcoll_call *call = early->call;
	struct zcoll_node *node = early->node;
	size_t own = zcoll_in_length(call, node->rank);
	size_t skip = call->shape & ZCOLL_IN_BLOCKS ? own : 0;
	size_t before = zcoll_in_offset(call, node->rank);
	size_t head = bounds_bytes(early);
	bool large = has_large_block(early);
	struct zcoll_ring_slot *slot;
	char *payload;
	int err = zcoll_ring_reserve(node,
				     head + (large ? 0 : call->in.len - skip),
				     &slot, &payload);

	if (err)
		return err;
	if (head)
		memcpy(payload, call->in_bounds, head);
	if (!large) {
		zcoll_buf_read(&call->in, 0, payload + head, before);
		zcoll_buf_read(&call->in, before + skip,
			       payload + head + before,
			       call->in.len - before - skip);
	}
	post(early, slot, call->signature.count, large);
	zcoll_early_wake(node, 0, node->size);
	return large ? run_in_rounds(early, own) : take_own_block(early);
}

static int take_from_root(struct early *early)
{
	const struct zcoll_call *call = early->call;
	int rank = early->node->rank, root = call->signature.root;
	const struct zcoll_ring_slot *slot;
	size_t given, offset = 0, len;
	const char *payload;
	int err = await_slot(early, root, &slot) ?:
			  find_payload(early, root, slot, &payload);

	if (err)
		return err;
	given = slot->signature.count << early->shift;
	if (call->shape & ZCOLL_UNEVEN) {
		const size_t *bounds = (const size_t *)payload;

		given = bounds[rank + 1] - bounds[rank];
		offset = bounds_bytes(early) + bounds[rank] -
			 (rank > root ? bounds[root + 1] - bounds[root] : 0);
	} else if (call->shape & ZCOLL_IN_BLOCKS) {
		offset = (rank - (rank > root)) * given;
	}
	if (slot->large)
		return run_in_rounds(early, given);
	err = fit(early, root, given, &len);
	if (!err)
		take(early, root, payload + offset, len);
	return err;
}

/* A factor, if there is one, follows the input. */
static size_t scale_offset(const struct zcoll_call *call)
{
	return round_up(call->in.len, sizeof(call->scale));
}

static bool is_scaled(const struct zcoll_call *call)
{
	return call->signature.reduction == ZCOLL_PREMUL_SUM;
}

/* Posts our input, and wakes the ranks from @first to before @end. */
static int give_small(const struct early *early, int first, int end)
{
	const struct zcoll_call *call = early->call;
	size_t bytes = is_scaled(call) ?
			       scale_offset(call) + sizeof(call->scale) :
			       call->in.len;
	struct zcoll_ring_slot *slot;
	char *payload;
	int err = zcoll_ring_reserve(early->node, bytes, &slot, &payload);

	if (err)
		return err;
	zcoll_buf_read(&call->in, 0, payload, call->in.len);
	if (is_scaled(call))
		memcpy(payload + scale_offset(call), &call->scale,
		       sizeof(call->scale));
	post(early, slot, call->in.len >> early->shift, false);
	zcoll_early_wake(early->node, first, end);
	return 0;
}

/*
 * The payload is a reference to our buffer. If the root cannot read that, it
 * makes a fallback request.
 */
static int export_to_root(const struct early *early, bool *in_rounds)
{
	const struct zcoll_call *call = early->call;
	struct zcoll_node *node = early->node;
	struct zcoll_export *export = &node->exports[ZCOLL_SIDE_IN];
	const struct zcoll_policy policy = zcoll_large_policy(
		node, call, call->in.len,
		node->oversubscribed || (call->shape & ZCOLL_UNEVEN));
	const struct zcoll_ring_slot *answer;
	int root = call->signature.root;
	struct zcoll_ring_slot *slot;
	char *payload;
	int err =
		zcoll_ring_reserve(node, sizeof(export->ref), &slot, &payload) ?:
			zcoll_staging_begin(node);

	if (err)
		return err;
	zcoll_export_begin(export, &call->in, &policy);
	memcpy(payload, &export->ref, sizeof(export->ref));
	post(early, slot, call->in.len >> early->shift, true);
	zcoll_early_wake(node, root, root + 1);
	err = await_slot(early, root, &answer);
	*in_rounds = !err && answer->large;
	zcoll_export_end(export);
	zcoll_staging_end(node);
	return err;
}

static int give_to_root(const struct early *early)
{
	const struct zcoll_call *call = early->call;
	int root = call->signature.root, err;
	bool in_rounds = false;

	if (call->in.len <= ZCOLL_EARLY_BLOCK_BYTES)
		return give_small(early, root, root + 1);
	err = export_to_root(early, &in_rounds);
	return in_rounds ? zcoll_node_run_large(early->node, call) : err;
}

static const struct zcoll_ref *ref_in(const struct zcoll_ring_slot *slot)
{
	return (const struct zcoll_ref *)slot->payload;
}

static int take_large_blocks(struct early *early)
{
	struct zcoll_node *node = early->node;
	int err = 0;

	for_each_peer(rank, node) {
		const struct zcoll_ring_slot *slot = node->data[rank];
		size_t given = slot->signature.count << early->shift, len;

		if (slot->large)
			err = fit(early, rank, given, &len) ?:
				      zcoll_pull_alone(node, rank, ref_in(slot),
						       len);
		if (err)
			break;
	}
	return err;
}

/*
 * Rounds are faster if a buffer must be staged, and only rounds use path dma or
 * measure which path is best. They need every rank to take part, and all lengths to agree.
 */
static bool suits_rounds(const struct early *early)
{
	const struct zcoll_node *node = early->node;
	const struct zcoll_call *call = early->call;
	bool gains =
		(node->paths & BIT(ZCOLL_PATH_DMA)) ||
		(call->block >= MEASURED_BYTES &&
		 !(node->fixed & (ZCOLL_INPUT_OPTIONS | ZCOLL_FIXED_LIBRARY)));

	for_each_peer(rank, node) {
		const struct zcoll_ring_slot *slot = node->data[rank];

		if (!slot->large || slot->signature.count << early->shift !=
					    zcoll_out_length(call, rank))
			return false;
		gains |= zcoll_ref_staged(ref_in(slot));
	}
	return gains && call->in.len == zcoll_out_length(call, node->rank);
}

/*
 * Our slot tells the waiting givers that they are done, or that rounds follow.
 */
static int gather_large(struct early *early)
{
	const struct zcoll_call *call = early->call;
	struct zcoll_node *node = early->node;
	bool in_rounds = suits_rounds(early);
	struct zcoll_ring_slot *slot;
	char *payload;
	size_t len;
	int err = in_rounds ? 0 : take_large_blocks(early);

	if (!err)
		err = zcoll_ring_reserve(node, 0, &slot, &payload);
	if (err)
		return err;
	post(early, slot, call->signature.count, in_rounds);
	zcoll_early_wake(node, 0, node->size);
	if (!in_rounds)
		return take_own_block(early);
	for (int rank = 0; rank < node->size; rank++)
		fit(early, rank, zcoll_out_length(call, rank), &len);
	return zcoll_node_run_large(node, call);
}

/* Leaves the givers' slots in node->data. */
static int gather(struct early *early)
{
	struct zcoll_node *node = early->node;
	bool any_large = false;

	for_each_peer(rank, node) {
		const struct zcoll_ring_slot *slot;
		const char *payload;
		size_t len;
		int err = await_slot(early, rank, &slot);

		if (err)
			return err;
		node->data[rank] = slot;
		any_large |= slot->large;
		if (slot->large)
			continue;
		err = fit(early, rank, slot->signature.count << early->shift, &len) ?:
			      find_payload(early, rank, slot, &payload);
		if (err)
			return err;
		take(early, rank, payload, len);
	}
	return any_large ? gather_large(early) : take_own_block(early);
}

/* Reductions that come here have flat buffers. */
static int reduce(const struct early *early)
{
	const struct zcoll_call *call = early->call;
	struct zcoll_node *node = early->node;
	int nr = zcoll_nr_inputs(call, node->rank, node->size);
	const struct zcoll_inputs inputs = {
		.data = node->data,
		.scales = node->scales,
		.nr = nr,
	};

	for (int rank = 0; rank < nr; rank++) {
		const struct zcoll_ring_slot *slot;
		const char *input = call->in.ptr;
		int err;

		node->data[rank] = input;
		node->scales[rank] = call->scale;
		if (rank == node->rank)
			continue;
		err = await_slot(early, rank, &slot);
		if (!err && slot->signature.count != call->signature.count)
			err = zcoll_early_disagree(node, rank, slot);
		if (!err)
			err = find_payload(early, rank, slot, &input);
		if (err)
			return err;
		node->data[rank] = input;
		if (is_scaled(call))
			memcpy(&node->scales[rank], input + scale_offset(call),
			       sizeof(call->scale));
		zcoll_node_count(node, rank, ZCOLL_PATH_SHM, call->block);
	}
	zcoll_combine(call, call->out.ptr, &inputs, call->signature.count);
	return 0;
}

static int scan(const struct early *early)
{
	const struct zcoll_node *node = early->node;
	int err = node->rank + 1 < node->size ?
			  give_small(early, node->rank + 1, node->size) :
			  0;

	return err || !early->call->out.len ? err : reduce(early);
}

static int run(struct early *early)
{
	const struct zcoll_call *call = early->call;
	bool is_root = early->node->rank == call->signature.root;

	if (call->shape & ZCOLL_ROOT_GIVES)
		return is_root ? give_as_root(early) : take_from_root(early);
	if ((call->shape & ZCOLL_ROOT_TAKES) && !(call->shape & ZCOLL_REDUCES))
		return is_root ? gather(early) : give_to_root(early);
	if (!call->block)
		return 0;
	if (call->shape & ZCOLL_PREFIX)
		return scan(early);
	return is_root ? reduce(early) : give_to_root(early);
}

/* Givers may be waiting for room in their rings. */
static void wake_givers(const struct early *early)
{
	const struct zcoll_call *call = early->call;
	const struct zcoll_node *node = early->node;
	int root = call->signature.root;

	if (call->shape & ZCOLL_PREFIX)
		zcoll_early_wake(node, 0, node->rank);
	else if ((call->shape & ZCOLL_ROOT_GIVES) && node->rank != root)
		zcoll_early_wake(node, root, root + 1);
	else if ((call->shape & ZCOLL_ROOT_TAKES) && node->rank == root)
		zcoll_early_wake(node, 0, node->size);
}

int zcoll_early_resume(struct zcoll_node *node, const struct zcoll_call *call)
{
	struct early early = {
		.node = node,
		.call = call,
		.shift = zcoll_type_shift(call->signature.type),
		.cut_from = -1,
	};
	int err;

	node->call = call;
	err = run(&early);
	if (err)
		return err;
	store_release(&node->mine->progress.done, node->calls);
	wake_givers(&early);
	if (likely(early.cut_from < 0))
		return 0;
	zcoll_record_end(node, 0);
	return zcoll_error(
		-EMSGSIZE,
		"%s: rank %d gives more than rank %d has room for, which is %zu",
		zcoll_operations[call->signature.opcode].name, early.cut_from,
		node->rank,
		zcoll_out_length(call, early.cut_from) >> early.shift);
}
