// SPDX-License-Identifier: MIT
/* The runs of calls that only copy, on a communicator of all ranks. */
#include <errno.h>
#include <string.h>

#include "mpi/calls/run.h"

static struct zcoll_span own_block(const struct operation *op,
				   const struct blocks *blocks,
				   unsigned int many)
{
	if (operation_has(op, many))
		return block_of(op, blocks, op->comm->rank);
	return (struct zcoll_span){ blocks->data->ptr, blocks->data->bytes };
}

bool own_blocks_differ(const struct operation *op)
{
	return operation_has(op, BOTH_BLOCKS) && operation_gives(op) &&
	       operation_takes(op) &&
	       own_block(op, &op->in, SEND_BLOCKS).count !=
		       own_block(op, &op->out, RECV_BLOCKS).count;
}

int copy_own_block(struct operation *op)
{
	struct zcoll_span from = own_block(op, &op->in, SEND_BLOCKS);
	struct zcoll_span to = own_block(op, &op->out, RECV_BLOCKS);

	if (from.count && to.count && from.ptr != to.ptr)
		memmove(to.ptr, from.ptr, min_size(from.count, to.count));
	if (from.count <= to.count)
		return 0;
	op->message = "a rank's own block is longer than its room";
	return -EMSGSIZE;
}

struct zcoll_span *spans_of(struct operation *op, const struct blocks *blocks,
			    const int *ranks, int nr)
{
	struct zcoll_span *spans = operation_alloc(op, nr * sizeof(*spans));

	for (int i = 0; spans && i < nr; i++)
		spans[i] = block_of(op, blocks, ranks ? ranks[i] : i);
	return spans;
}

static int run_even(const struct operation *op, const void *in, void *out,
		    size_t block, const struct zcoll_opts *opts)
{
	struct zcoll_comm *zcoll = op->comm->whole;
	int root = op->args.root;

	switch (op->args.call) {
	case CALL_BARRIER:
		return zcoll_barrier(zcoll, NULL);
	case CALL_BCAST:
		return zcoll_broadcast(zcoll, in, out ?: (void *)in, block,
				       ZCOLL_U8, root, opts);
	case CALL_GATHER:
		return zcoll_gather(zcoll, in, out, block, ZCOLL_U8, root,
				    opts);
	case CALL_SCATTER:
		return zcoll_scatter(zcoll, in, out, block, ZCOLL_U8, root,
				     opts);
	case CALL_ALLGATHER:
		return zcoll_allgather(zcoll, in, out, block, ZCOLL_U8, NULL);
	default:
		return zcoll_alltoall(zcoll, in, out, block, ZCOLL_U8, NULL);
	}
}

/* Moves our own block, and makes the call in place. */
static int run_unequal(struct operation *op)
{
	struct data *all =
		(operation_has(op, ROOT_GIVES) ? &op->in : &op->out)->data;
	int cut = copy_own_block(op);

	if (!all->bytes && operation_has(op, ROOTED))
		return cut;
	return run_even(op, all->ptr, all->ptr, all->bytes / op->comm->size, NULL) ?:
		       cut;
}

static int exchange_lists(struct operation *op, struct zcoll_comm *zcoll,
			  const int *ranks, const uint64_t *lengths)
{
	int nr = zcoll_size(zcoll), err;
	struct zcoll_span *ins = spans_of(op, &op->in, ranks, nr);
	struct zcoll_span *outs = spans_of(op, &op->out, ranks, nr);

	if (!ins || !outs)
		return -ENOMEM;
	for (int i = 0; i < nr; i++) {
		if (lengths[i] > outs[i].count)
			outs[i].ptr = operation_alloc(op, lengths[i]);
		outs[i].count = lengths[i];
		if (lengths[i] && !outs[i].ptr)
			return -ENOMEM;
	}
	err = zcoll_alltoall_list(zcoll, ins, outs, ZCOLL_U8, NULL);
	for (int i = 0; (!err || err == -EMSGSIZE) && i < nr; i++) {
		int giver = ranks ? ranks[i] : i;
		struct zcoll_span room = block_of(op, &op->out, giver);

		operation_note_taken(op, giver, lengths[i]);
		if (lengths[i] <= room.count)
			continue;
		if (room.count)
			memcpy(room.ptr, outs[i].ptr, room.count);
		op->message = "a block is longer than its room";
		err = -EMSGSIZE;
	}
	return err;
}

int exchange_any_lengths(struct operation *op, struct zcoll_comm *zcoll,
			 const int *ranks)
{
	int nr = zcoll_size(zcoll), err;
	uint64_t *given = operation_alloc(op, 2 * sizeof(*given) * nr);

	if (!given)
		return -ENOMEM;
	for (int i = 0; i < nr; i++)
		given[i] = block_of(op, &op->in, ranks ? ranks[i] : i).count;
	err = zcoll_alltoall(zcoll, given, given + nr, 1, ZCOLL_U64, NULL) ?:
		      exchange_lists(op, zcoll, ranks, given + nr);
	if (err == -EINVAL && !ranks)
		err = operation_restage(op) ?:
			      exchange_lists(op, zcoll, ranks, given + nr);
	return err;
}

static int run_uneven(struct operation *op, const struct zcoll_opts *opts)
{
	struct zcoll_comm *zcoll = op->comm->whole;
	const struct data *in = op->in.data, *out = op->out.data;
	int size = op->comm->size, root = op->args.root, cut;
	const struct zcoll_span *ins = NULL, *outs = NULL;

	if (op->in.nr == size && !(ins = spans_of(op, &op->in, NULL, size)))
		return -ENOMEM;
	if (op->out.nr == size && !(outs = spans_of(op, &op->out, NULL, size)))
		return -ENOMEM;
	switch (op->args.call) {
	case CALL_GATHERV:
		return zcoll_gather_list(zcoll, in->ptr, in->bytes, outs,
					 ZCOLL_U8, root, opts);
	case CALL_SCATTERV:
		return zcoll_scatter_list(zcoll, ins, out->ptr, out->bytes,
					  ZCOLL_U8, root, opts);
	case CALL_ALLGATHERV:
		if (op->args.form == BLOCKING || !own_blocks_differ(op))
			return zcoll_allgather_list(zcoll, in->ptr, in->bytes,
						    outs, ZCOLL_U8, NULL);
		cut = copy_own_block(op);
		out += op->comm->rank;
		return zcoll_allgather_list(zcoll, out->ptr, out->bytes, outs, ZCOLL_U8, NULL) ?:
			       cut;
	default:
		return zcoll_alltoall_list(zcoll, ins, outs, ZCOLL_U8, NULL);
	}
}

/*
 * When lengths differ in a blocking call with no root, the host can do the call instead.
 * It is too late for that once a non-blocking call has returned.
 */
int run_copy(struct operation *op)
{
	const struct data *in = op->in.data, *out = op->out.data;
	bool to_all = (calls[op->args.call].shape & BOTH_BLOCKS) == BOTH_BLOCKS;
	const struct zcoll_opts *opts =
		op->taken ? ZCOLL_OPTS(.taken = op->taken) : NULL;
	size_t block;
	int err;

	if (to_all && (operation_has(op, UNEVEN) ? op->args.form != BLOCKING :
						   own_blocks_differ(op)))
		return exchange_any_lengths(op, op->comm->whole, NULL);
	if (operation_has(op, UNEVEN)) {
		err = run_uneven(op, opts);
		/* Blocks overlap, which hosts tolerate. Nothing has been sent yet. */
		return err == -EINVAL ?
			       operation_restage(op) ?: run_uneven(op, opts) :
			       err;
	}
	if (unlikely(op->preloads))
		return run_unequal(op);
	if (to_all)
		block = in->bytes / op->comm->size;
	else if (op->args.call == CALL_BCAST)
		block = in->bytes + out->bytes;
	else
		block = operation_has(op, ROOT_GIVES) ? out->bytes : in->bytes;
	return run_even(op, in->ptr, out->ptr, block, opts);
}
