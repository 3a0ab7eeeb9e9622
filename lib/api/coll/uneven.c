// SPDX-License-Identifier: MIT
/* Entry points: collectives with uneven blocks, as v-forms and as lists. */
#include "api/coll/call.h"
#include "api/coll/overlap.h"

/**
 * struct side - the input or the output, as the caller gave it
 * @ptr: the buffer, unless it is a list
 * @count: its length, if the side is a single block
 * @counts: the lengths of the blocks, for a v-form
 * @offsets: their offsets, for a v-form; may be NULL
 * @spans: the blocks, for a list
 * @list: @spans is valid, and not @counts
 */
struct side {
	const void *ptr;
	size_t count;
	const size_t *counts;
	const size_t *offsets;
	const struct zcoll_span *spans;
	bool list;
};

struct args {
	enum zcoll_opcode opcode;
	struct side in;
	struct side out;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	int root;
};

struct block {
	const char *ptr;
	size_t len;
};

/* A side once it is checked. It has no blocks on a rank that does not use it. */
struct blocks {
	struct block *at;
	int nr;
	bool per_rank;
};

static int take_block(const struct zcoll_call *call, const char *which,
		      const void *ptr, size_t offset, size_t count,
		      struct block *block)
{
	unsigned int shift = zcoll_type_shift(call->signature.type);
	const char *op = zcoll_call_name(call);
	int err =
		zcoll_check_buffer(op, which, ptr, count, call->signature.type);

	*block = (struct block){ 0 };
	if (err || !count)
		return err;
	if (offset > ZCOLL_MAX_BUFFER_BYTES >> shift)
		return zcoll_error(
			-EINVAL, "%s: offset %zu is more than any buffer holds",
			op, offset);
	block->ptr = (const char *)ptr + (offset << shift);
	block->len = count << shift;
	return 0;
}

static int take_side(const struct zcoll_call *call, const char *which,
		     const struct side *side, struct blocks *blocks)
{
	unsigned int shift = zcoll_type_shift(call->signature.type);
	const char *op = zcoll_call_name(call);
	size_t total = 0;

	if (!blocks->nr)
		return 0;
	if (!blocks->per_rank)
		return take_block(call, which, side->ptr, 0, side->count,
				  blocks->at);
	if (side->list ? !side->spans : !side->counts)
		return zcoll_error(-EINVAL, "%s: the array of %s %s is NULL",
				   op, which, side->list ? "spans" : "counts");
	for (int i = 0; i < blocks->nr; i++) {
		struct block *block = &blocks->at[i];
		int err;

		if (side->list)
			err = take_block(call, which, side->spans[i].ptr, 0,
					 side->spans[i].count, block);
		else
			err = take_block(call, which, side->ptr,
					 side->offsets ? side->offsets[i] :
							 total >> shift,
					 side->counts[i], block);
		if (err)
			return zcoll_error(err, "%s (block %d)",
					   zcoll_last_error(), i);
		total += block->len;
		if (total > ZCOLL_MAX_BUFFER_BYTES)
			return zcoll_error(
				-EINVAL,
				"%s: the %s counts add up to more than any buffer holds",
				op, which);
	}
	return 0;
}

/*
 * With in == out, a side of one block is our own block of the other side. But the
 * result of a reduction replaces the first blocks, which other ranks need.
 */
static void resolve_in_place(const struct args *args, struct zcoll_call *call,
			     int rank, struct blocks *in, struct blocks *out)
{
	const struct block *own;

	if (!in->nr || !out->nr || in->per_rank == out->per_rank ||
	    args->in.ptr != args->out.ptr)
		return;
	own = in->per_rank ? &in->at[rank] : &out->at[rank];
	if (!own->len)
		return;
	if (call->shape & ZCOLL_REDUCES)
		call->overwrites = own->ptr != args->out.ptr;
	else
		(in->per_rank ? out : in)->at->ptr = own->ptr;
}

/*
 * The block that we give a rank may be the one that we take from it. If that is
 * our own and the lengths differ, the ranks' check of the counts says so. An
 * overlap that resolve_in_place() has accepted needs no check.
 */
static int check_overlap(struct zcoll_call *call, int rank,
			 const struct blocks *in, const struct blocks *out,
			 struct zcoll_footprint footprint)
{
	if (call->overwrites)
		return 0;
	for (int i = 0; i < out->nr; i++)
		zcoll_intervals_add(&footprint.writes, out->at[i].ptr,
				    out->at[i].len);
	for (int i = 0; out->nr && i < in->nr; i++) {
		int taker = in->per_rank ? i : rank;
		const struct block *given = &in->at[i];
		const struct block *taken = &out->at[out->per_rank ? taker : 0];

		if (!given->len || (taker == rank && given->ptr == taken->ptr))
			continue;
		if (out->per_rank && given->ptr == taken->ptr &&
		    given->len == taken->len)
			call->overwrites = true;
		else
			zcoll_intervals_add(&footprint.reads, given->ptr,
					    given->len);
	}
	return zcoll_footprint_check(zcoll_call_name(call), &footprint);
}

/* Returns @bounds, or NULL if the side needs none. */
static const size_t *string_together(const struct blocks *blocks,
				     struct zcoll_buf *buf,
				     struct zcoll_iov *iovs, size_t *bounds)
{
	bounds[0] = 0;
	for (int i = 0; i < blocks->nr; i++) {
		zcoll_buf_append(buf, iovs, blocks->at[i].ptr,
				 blocks->at[i].len);
		bounds[i + 1] = buf->len;
	}
	return blocks->nr && blocks->per_rank ? bounds : NULL;
}

/*
 * The room holds each side's blocks, iov entries and bounds, and the footprint.
 */
static size_t room_for(size_t size)
{
	return 2 * size * (sizeof(struct block) + sizeof(struct zcoll_iov)) +
	       2 * (size + 1) * sizeof(size_t) + zcoll_footprint_bytes(size);
}

static struct blocks blocks_for(struct block *at, int size, bool used,
				bool per_rank)
{
	return (struct blocks){ at, used ? (per_rank ? size : 1) : 0,
				per_rank };
}

static int take_sides(const struct zcoll_comm *comm, const struct args *args,
		      struct zcoll_call *call, void *room)
{
	size_t size = comm->size;
	struct block *at = room;
	struct zcoll_iov *iovs = (void *)(at + 2 * size);
	size_t *bounds = (void *)(iovs + 2 * size);
	struct blocks in = blocks_for(at, comm->size,
				      zcoll_gives(call, comm->rank),
				      call->shape & ZCOLL_IN_BLOCKS);
	struct blocks out = blocks_for(at + size, comm->size,
				       zcoll_takes(call, comm->rank),
				       call->shape & ZCOLL_OUT_BLOCKS);
	struct side output = args->out;
	int err = take_side(call, "input", &args->in, &in);

	if (err)
		return err;
	if (call->shape & ZCOLL_REDUCES)
		output.count = args->in.list ?
				       args->in.spans[comm->rank].count :
				       args->in.counts[comm->rank];
	err = take_side(call, "output", &output, &out);
	if (err)
		return err;
	if (!args->in.list && !args->out.list)
		resolve_in_place(args, call, comm->rank, &in, &out);
	call->in_bounds = string_together(&in, &call->in, iovs, bounds);
	call->out_bounds = string_together(&out, &call->out, iovs + size,
					   bounds + size + 1);
	return check_overlap(call, comm->rank, &in, &out,
			     zcoll_footprint_in(bounds + 2 * (size + 1), size));
}

static int uneven(struct zcoll_comm *comm, const struct args *args,
		  const struct zcoll_opts *opts)
{
	struct zcoll_call call;
	struct zcoll_room room;
	int err =
		zcoll_call_init(&call, comm, args->opcode, args->type, args->reduction, args->root) ?:
			zcoll_room_get(&room, room_for(comm->size));

	if (err)
		return err;
	err = take_sides(comm, args, &call, room.start) ?:
		      zcoll_call_submit(comm, &call, opts);
	zcoll_room_put(&room);
	return err;
}

int zcoll_allgatherv(struct zcoll_comm *comm, const void *in, size_t count,
		     void *out, const size_t *counts, const size_t *offsets,
		     enum zcoll_type type, const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_ALLGATHERV,
		.in = { .ptr = in, .count = count },
		.out = { .ptr = out, .counts = counts, .offsets = offsets },
		.type = type,
	};

	return uneven(comm, &args, opts);
}

int zcoll_gatherv(struct zcoll_comm *comm, const void *in, size_t count,
		  void *out, const size_t *counts, const size_t *offsets,
		  enum zcoll_type type, int root, const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_GATHERV,
		.in = { .ptr = in, .count = count },
		.out = { .ptr = out, .counts = counts, .offsets = offsets },
		.type = type,
		.root = root,
	};

	return uneven(comm, &args, opts);
}

int zcoll_scatterv(struct zcoll_comm *comm, const void *in,
		   const size_t *counts, const size_t *offsets, void *out,
		   size_t count, enum zcoll_type type, int root,
		   const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_SCATTERV,
		.in = { .ptr = in, .counts = counts, .offsets = offsets },
		.out = { .ptr = out, .count = count },
		.type = type,
		.root = root,
	};

	return uneven(comm, &args, opts);
}

int zcoll_alltoallv(struct zcoll_comm *comm, const void *in,
		    const size_t *in_counts, const size_t *in_offsets,
		    void *out, const size_t *out_counts,
		    const size_t *out_offsets, enum zcoll_type type,
		    const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_ALLTOALLV,
		.in = { .ptr = in, .counts = in_counts, .offsets = in_offsets },
		.out = { .ptr = out,
			 .counts = out_counts,
			 .offsets = out_offsets },
		.type = type,
	};

	return uneven(comm, &args, opts);
}

int zcoll_reduce_scatterv(struct zcoll_comm *comm, const void *in, void *out,
			  const size_t *counts, enum zcoll_type type,
			  enum zcoll_reduction reduction,
			  const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_REDUCE_SCATTERV,
		.in = { .ptr = in, .counts = counts },
		.out = { .ptr = out },
		.type = type,
		.reduction = reduction,
	};

	return uneven(comm, &args, opts);
}

int zcoll_allgather_list(struct zcoll_comm *comm, const void *in, size_t count,
			 const struct zcoll_span *outs, enum zcoll_type type,
			 const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_ALLGATHERV,
		.in = { .ptr = in, .count = count },
		.out = { .spans = outs, .list = true },
		.type = type,
	};

	return uneven(comm, &args, opts);
}

int zcoll_gather_list(struct zcoll_comm *comm, const void *in, size_t count,
		      const struct zcoll_span *outs, enum zcoll_type type,
		      int root, const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_GATHERV,
		.in = { .ptr = in, .count = count },
		.out = { .spans = outs, .list = true },
		.type = type,
		.root = root,
	};

	return uneven(comm, &args, opts);
}

int zcoll_scatter_list(struct zcoll_comm *comm, const struct zcoll_span *ins,
		       void *out, size_t count, enum zcoll_type type, int root,
		       const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_SCATTERV,
		.in = { .spans = ins, .list = true },
		.out = { .ptr = out, .count = count },
		.type = type,
		.root = root,
	};

	return uneven(comm, &args, opts);
}

int zcoll_alltoall_list(struct zcoll_comm *comm, const struct zcoll_span *ins,
			const struct zcoll_span *outs, enum zcoll_type type,
			const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_ALLTOALLV,
		.in = { .spans = ins, .list = true },
		.out = { .spans = outs, .list = true },
		.type = type,
	};

	return uneven(comm, &args, opts);
}

int zcoll_reduce_scatter_list(struct zcoll_comm *comm,
			      const struct zcoll_span *ins, void *out,
			      enum zcoll_type type,
			      enum zcoll_reduction reduction,
			      const struct zcoll_opts *opts)
{
	const struct args args = {
		.opcode = ZCOLL_OP_REDUCE_SCATTERV,
		.in = { .spans = ins, .list = true },
		.out = { .ptr = out },
		.type = type,
		.reduction = reduction,
	};

	return uneven(comm, &args, opts);
}
