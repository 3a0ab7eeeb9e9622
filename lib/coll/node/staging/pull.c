// SPDX-License-Identifier: MIT
/* Copies and reduces from the staged or exported buffers of other ranks. */
#include <stdlib.h>

#include "coll/node/combine.h"
#include "coll/node/staging/fallback.h"
#include "coll/node/staging/pull.h"
#include "coll/node/table.h"
#include "core/parallel.h"

static const char *staged_by(const struct zcoll_node *node, int rank,
			     const struct zcoll_pull *pull)
{
	return node->members[rank].staging +
	       zcoll_stage_offset(node, node->step) +
	       node->members[rank].imports[pull->side].ref.where +
	       pull->staged_at;
}

static int read_direct(struct zcoll_node *node, int rank,
		       const struct zcoll_pull *pull,
		       const struct zcoll_buf *to, size_t to_offset,
		       zcoll_copy_fn stream)
{
	struct zcoll_import *import = &node->members[rank].imports[pull->side];
	uint32_t *refused = &node->mine->state.refused;
	int cause, err;

	cause = zcoll_import_read(import, pull->offset, to, to_offset,
				  pull->len, stream, node->bytes);
	if (likely(!cause)) {
		if (node->members[rank].remote)
			zcoll_counter_add(&node->remote_bytes, pull->len);
		return 0;
	}
	err = zcoll_fallback_read(node, rank, pull->side, pull->offset, to,
				  to_offset, pull->len);
	/*
	 * The owner has answered, so it is alive. Unless only this buffer is at
	 * fault, stop using the path.
	 */
	if (!err && cause != -EFAULT) {
		__atomic_or_fetch(refused, BIT(import->path), __ATOMIC_RELAXED);
		zcoll_import_notice(import, node->rank, cause);
	}
	return err;
}

/* Our threads copy what is mapped and long. Returns how much of @pull that was. */
static size_t read_in_parallel(struct zcoll_node *node, int rank,
			       const struct zcoll_pull *pull,
			       const struct zcoll_buf *to, size_t to_offset,
			       zcoll_copy_fn stream)
{
	struct zcoll_import *import = &node->members[rank].imports[pull->side];
	size_t done = 0;

	while (zcoll_worth_splitting(node, pull->len - done)) {
		const char *from;
		size_t len = zcoll_import_peek(import, pull->offset + done,
					       pull->len - done, &from);

		if (!from)
			break;
		zcoll_parallel_write(node, to, to_offset + done, from, len,
				     stream);
		zcoll_node_count(node, rank, import->path, len);
		done += len;
	}
	return done;
}

int zcoll_pull_copy(struct zcoll_node *node, int rank,
		    const struct zcoll_pull *pull, const struct zcoll_buf *to,
		    size_t to_offset, bool stream)
{
	zcoll_copy_fn copy = stream ? node->kernels->stream : NULL;

	if (rank == node->rank) {
		zcoll_parallel_copy(node, to, to_offset, &node->call->in,
				    pull->offset, pull->len, copy);
		return 0;
	}
	copy = copy ?: pull->fetch;
	if (!zcoll_ref_staged(&node->members[rank].imports[pull->side].ref)) {
		size_t done =
			read_in_parallel(node, rank, pull, to, to_offset, copy);
		const struct zcoll_pull rest = { .side = pull->side,
						 .offset = pull->offset + done,
						 .len = pull->len - done };

		return read_direct(node, rank, &rest, to, to_offset + done,
				   copy);
	}
	zcoll_parallel_write(node, to, to_offset, staged_by(node, rank, pull),
			     pull->len, copy);
	zcoll_node_count(node, rank, ZCOLL_PATH_SHM, pull->len);
	return 0;
}

/*
 * In place, an uneven result can start before our own block and reach into it. The
 * kernels allow no such overlap, so they get a copy. It is made from lower to
 * higher addresses, and so before the result covers it.
 */
static bool covers_own_block(const struct zcoll_call *call, size_t offset)
{
	return call->overwrites && call->in_bounds && offset < call->out.len;
}

/*
 * Points node->data at each of @nr inputs, and shortens @run to what is
 * contiguous in all of them. Returns whether some input cannot be read in
 * place.
 */
static bool find_inputs(struct zcoll_node *node, int nr, struct zcoll_pull *run)
{
	const struct zcoll_call *call = node->call;
	bool missing = false;

	for (int rank = 0; rank < nr; rank++) {
		struct zcoll_import *import =
			&node->members[rank].imports[ZCOLL_SIDE_IN];
		size_t offset =
			zcoll_given_offset(node, call, rank) + run->offset;
		const char *ptr;
		char *own;

		if (rank == node->rank) {
			run->len = zcoll_buf_run(&call->in, offset, run->len,
						 &own);
			ptr = covers_own_block(call, offset - run->offset) ?
				      NULL :
				      own;
		} else if (zcoll_ref_staged(&import->ref)) {
			import->path = ZCOLL_PATH_SHM;
			ptr = staged_by(node, rank, run);
		} else {
			run->len = zcoll_import_peek(import, offset, run->len,
						     &ptr);
		}
		node->data[rank] = ptr;
		missing |= !ptr;
	}
	return missing;
}

int zcoll_pull_bounce(struct zcoll_node *node, int rank, size_t offset,
		      size_t len, const void **data)
{
	const struct zcoll_pull pull = { .side = ZCOLL_SIDE_IN,
					 .offset = offset,
					 .len = len };
	struct zcoll_buf lane;

	if (!node->bounce)
		node->bounce = aligned_alloc(CACHE_LINE, ZCOLL_BOUNCE_BYTES);
	if (!node->bounce)
		return zcoll_node_fail_call(
			node, -ENOMEM, "rank %d is out of memory", node->rank);
	lane = zcoll_flat(node->bounce + rank * zcoll_bounce_lane(node), len);
	*data = lane.ptr;
	return zcoll_pull_copy(node, rank, &pull, &lane, 0, false);
}

int zcoll_pull_reduce(struct zcoll_node *node, const struct zcoll_pull *pull,
		      const struct zcoll_buf *to, size_t to_offset, bool stream)
{
	const struct zcoll_call *call = node->call;
	unsigned int shift = zcoll_type_shift(call->signature.type);
	unsigned int widening = zcoll_out_widening(call);
	int nr = zcoll_nr_inputs(call, node->rank, node->size);
	struct zcoll_inputs inputs = {
		.data = node->data,
		.scales = node->scales,
		.nr = nr,
		.stream = stream,
		/* We have just read what we stage. */
		.cached =
			nr == 2 && zcoll_ref_staged(
					   &node->exports[ZCOLL_SIDE_IN].ref) ?
				BIT(node->rank) :
				0,
	};
	/* The other rank's stage is contiguous, however our own buffers are cut. */
	bool follows_stage =
		inputs.cached &&
		zcoll_ref_staged(
			&node->members[!node->rank].imports[ZCOLL_SIDE_IN].ref);
	struct zcoll_pull run = { .side = ZCOLL_SIDE_IN };

	for (size_t done = 0; done < pull->len; done += run.len) {
		char *out;

		run.offset = pull->offset + done;
		run.staged_at = pull->staged_at + done;
		run.len = zcoll_buf_run(to, (to_offset + done) << widening,
					(pull->len - done) << widening, &out) >>
			  widening;
		if (find_inputs(node, nr, &run))
			run.len = min_size(run.len, zcoll_bounce_lane(node));
		for (int rank = 0; rank < nr; rank++) {
			const struct zcoll_import *import =
				&node->members[rank].imports[ZCOLL_SIDE_IN];
			int err = 0;

			if (!node->data[rank])
				err = zcoll_pull_bounce(
					node, rank,
					zcoll_given_offset(node, call, rank) +
						run.offset,
					run.len, &node->data[rank]);
			else if (rank != node->rank)
				zcoll_node_count(node, rank, import->path,
						 run.len);
			if (err)
				return err;
		}
		if (follows_stage) {
			inputs.continues = done;
			inputs.more = pull->len - done - run.len;
		}
		zcoll_combine_large(node, out, &inputs, run.len >> shift);
	}
	return 0;
}

/*
 * The owner is waiting for our slot, so if it has failed or left, it did so in
 * this call.
 */
int zcoll_pull_alone(struct zcoll_node *node, int rank,
		     const struct zcoll_ref *ref, size_t len)
{
	struct zcoll_import *import =
		&node->members[rank].imports[ZCOLL_SIDE_IN];
	const struct zcoll_pull pull = { .side = ZCOLL_SIDE_IN, .len = len };
	const struct zcoll_buf *out = &node->call->out;
	size_t to = zcoll_out_offset(node->call, rank);
	bool intact;
	int err;

	if (!zcoll_ref_direct(ref))
		return zcoll_fallback_read(node, rank, pull.side, 0, out, to,
					   len);
	zcoll_import_open(import, ref);
	err = zcoll_pull_copy(node, rank, &pull, out, to,
			      out->len >= node->tuning.stream_min);
	intact = zcoll_import_close(import);
	/* Pairs with the fence that follows an owner's error. */
	fence_acquire();
	if (!err &&
	    (!intact || load_acquire(&node->blocks[rank]->state.error) ||
	     zcoll_node_left(node, rank)))
		return zcoll_node_fail_for_peer(node, rank);
	return err;
}

/*
 * We have yet to post the closing round, so no owner can have succeeded: any
 * error or departure belongs to this call.
 */
int zcoll_pull_finish(struct zcoll_node *node, int err)
{
	int gone = -1, lost;

	for_each_peer(rank, node) {
		for (int side = 0; side < ZCOLL_NR_SIDES; side++)
			if (!zcoll_import_close(
				    &node->members[rank].imports[side]))
				gone = rank;
	}
	if (err)
		return err;
	/* Pairs with the fence that follows an owner's error. */
	fence_acquire();
	lost = zcoll_node_find_lost_rank(node, false);
	if (lost < 0)
		lost = gone;
	return lost < 0 ? 0 : zcoll_node_fail_for_peer(node, lost);
}
