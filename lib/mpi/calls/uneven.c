// SPDX-License-Identifier: MIT
/* The v- and w-forms that only move data, as lists of runs of bytes. */
#include <errno.h>

#include "mpi/calls/data.h"
#include "mpi/calls/take.h"

#define RANKS_ON_STACK 32

/* A side as this rank uses it, with no blocks, one, or one for each rank. */
struct blocks {
	int nr;
	struct data *data;
	struct zcoll_span *spans;
};

static handle type_at(const struct side *side, int rank, enum binding binding)
{
	return binding == BINDING_FORTRAN ?
		       type_from_fortran(((const int *)side->types)[rank]) :
		       ((const handle *)side->types)[rank];
}

static bool describe_one(struct blocks *blocks, const struct side *side)
{
	struct layout layout;

	blocks->nr = 1;
	return layout_of(side->type, &layout) &&
	       data_describe(blocks->data, side->buffer, 0, side->count,
			     &layout);
}

static bool describe_many(struct blocks *blocks, const struct side *side,
			  enum binding binding, int size)
{
	struct layout layout = { 0 };

	if (!side->counts || !side->displacements ||
	    (!side->types && !layout_of(side->type, &layout)))
		return false;
	blocks->nr = size;
	for (int rank = 0; rank < size; rank++) {
		int64_t count = number_at(side->counts, rank, binding);
		int64_t offset = number_at(side->displacements, rank, binding);

		if (!count) {
			data_none(&blocks->data[rank]);
			continue;
		}
		if (!side->types)
			offset *= layout.extent;
		else if (!layout_of(type_at(side, rank, binding), &layout))
			return false;
		if (!data_describe(&blocks->data[rank], side->buffer, offset,
				   count, &layout))
			return false;
	}
	return true;
}

static bool is_rooted(enum call call)
{
	return call == CALL_GATHERV || call == CALL_SCATTERV;
}

/* @many and @other are as in even.c. */
static bool describe(enum call call, enum binding binding,
		     const struct comm *comm, int root, const struct side *many,
		     struct blocks *all, const struct side *other,
		     struct blocks *own)
{
	bool in_place = other->buffer == ABI_IN_PLACE;

	if (is_rooted(call) && comm->rank != root)
		return comm_has_rank(comm, root) && describe_one(own, other);
	if (!describe_many(all, many, binding, comm->size))
		return false;
	if (call == CALL_ALLTOALLV || call == CALL_ALLTOALLW)
		return describe_many(own, in_place ? many : other, binding,
				     comm->size);
	if (!in_place)
		return describe_one(own, other);
	own->nr = 1;
	own->data[0] = all->data[comm->rank];
	return true;
}

static int open_blocks(struct blocks *blocks, bool input, bool stage,
		       handle key)
{
	for (int i = 0; i < blocks->nr; i++) {
		struct data *data = &blocks->data[i];
		int err = stage ? data_stage(data, input, key) :
				  data_open(data, input, key);

		if (err)
			return err;
		blocks->spans[i] =
			(struct zcoll_span){ data->ptr, data->bytes };
	}
	return 0;
}

static int close_blocks(struct blocks *blocks, bool output, handle key, int err)
{
	for (int i = 0; i < blocks->nr; i++)
		err = data_close(&blocks->data[i], output, key, err);
	return err;
}

static int submit(enum call call, const struct comm *comm,
		  const struct blocks *in, const struct blocks *out, int root,
		  const struct zcoll_opts *opts)
{
	const struct zcoll_span *ins = in->nr ? in->spans : NULL;
	const struct zcoll_span *outs = out->nr ? out->spans : NULL;

	switch (call) {
	case CALL_GATHERV:
		return zcoll_gather_list(comm->whole, in->spans->ptr,
					 in->spans->count, outs, ZCOLL_U8, root,
					 opts);
	case CALL_SCATTERV:
		return zcoll_scatter_list(comm->whole, ins, out->spans->ptr,
					  out->spans->count, ZCOLL_U8, root,
					  opts);
	case CALL_ALLGATHERV:
		return zcoll_allgather_list(comm->whole, in->spans->ptr,
					    in->spans->count, outs, ZCOLL_U8,
					    opts);
	default:
		return zcoll_alltoall_list(comm->whole, ins, outs, ZCOLL_U8,
					   opts);
	}
}

static bool any_staged(const struct blocks *blocks)
{
	for (int i = 0; i < blocks->nr; i++)
		if (blocks->data[i].staged)
			return true;
	return false;
}

static int run(enum call call, const struct comm *comm, struct blocks *in,
	       struct blocks *out, int root, bool stage)
{
	int err = open_blocks(in, true, stage, comm->handle) ?:
			  open_blocks(out, false, stage, comm->handle);
	size_t *taken;

	if (err || !is_rooted(call) || !any_staged(out))
		return err ?: submit(call, comm, in, out, root, NULL);
	/* A giver may fill only the start of a block, and all will be unpacked. */
	taken = data_new_counts(out->nr);
	if (!taken)
		return -ENOMEM;
	err = submit(call, comm, in, out, root, ZCOLL_OPTS(.taken = taken));
	for (int i = 0; !err && i < out->nr; i++)
		err = data_keep_rest(&out->data[i], &taken[i], 1, comm->handle);
	free(taken);
	return err;
}

/* @data and @spans have room for twice the ranks. */
static int move(enum call call, enum binding binding, const struct side *send,
		const struct side *recv, int root, struct comm *comm,
		struct data *data, struct zcoll_span *spans)
{
	struct blocks in = { 0, data, spans };
	struct blocks out = { 0, data + comm->size, spans + comm->size };
	int err;

	if (call == CALL_SCATTERV ?
		    !describe(call, binding, comm, root, send, &in, recv,
			      &out) :
		    !describe(call, binding, comm, root, recv, &out, send, &in))
		return report(call, PASS_ARGUMENT);
	err = run(call, comm, &in, &out, root, false);
	/* Blocks overlap, which hosts tolerate. Nothing has been sent yet. */
	if (err == -EINVAL)
		err = run(call, comm, &in, &out, root, true);
	err = close_blocks(&in, false, comm->handle, err);
	err = close_blocks(&out, recv->buffer != ABI_IN_PLACE, comm->handle,
			   err);
	/* Some ranks of an all-to-all in place may have lost their input. */
	if ((call == CALL_ALLTOALLV || call == CALL_ALLTOALLW) &&
	    send->buffer == ABI_IN_PLACE)
		return comm_finish(comm, call, 0, err);
	return comm_finish(comm, call, root + 1, err);
}

int take_uneven(enum call call, enum binding binding, const struct side *send,
		const struct side *recv, int root, handle key)
{
	struct zcoll_span spans[2 * RANKS_ON_STACK];
	struct data data[2 * RANKS_ON_STACK], *heap;
	struct comm *comm = comm_find(key);
	size_t nr = 2 * (size_t)comm->size;

	if (is_rooted(call) ? !comm_takes_early(comm, call) :
			      !comm_takes_whole(comm, call))
		return report(call, comm->decision);
	if (comm->size <= RANKS_ON_STACK)
		return move(call, binding, send, recv, root, comm, data, spans);
	heap = comm_tables(comm, nr * (sizeof(*data) + sizeof(*spans)));
	if (!heap)
		return comm_finish(comm, call, 0, -ENOMEM);
	return move(call, binding, send, recv, root, comm, heap,
		    (struct zcoll_span *)(heap + nr));
}
