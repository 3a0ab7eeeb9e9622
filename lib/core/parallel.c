// SPDX-License-Identifier: MIT
/* Cuts copies and sums into pieces, for the caller's parallel-for. */
#include "core/parallel.h"
#include "core/waiter.h"

#define PIECE_ALIGN (4 * KIB)

struct pieces {
	zcoll_piece_fn fn;
	const void *arg;
	size_t bytes;
	size_t each;
};

static void run_piece(size_t index, void *data)
{
	const struct pieces *pieces = data;
	size_t offset = index * pieces->each;

	pieces->fn(pieces->arg, offset,
		   min_size(pieces->each, pieces->bytes - offset));
}

/*
 * While a fiber of the progress thread runs, the caller's threads are
 * at other work, and a runtime like OpenMP would start a second team.
 */
void zcoll_parallel(const struct zcoll_node *node, size_t bytes,
		    zcoll_piece_fn fn, const void *arg)
{
	const struct zcoll_settings *settings = &node->settings;
	size_t nr = min_size(settings->threads, bytes / ZCOLL_MIN_PIECE);
	struct pieces pieces = { fn, arg, bytes, bytes };

	if (nr < 2 || (zcoll_park && !zcoll_started_here)) {
		fn(arg, 0, bytes);
		return;
	}
	pieces.each = round_up((bytes + nr - 1) / nr, PIECE_ALIGN);
	settings->parallel_for((bytes + pieces.each - 1) / pieces.each,
			       run_piece, &pieces, settings->parallel_arg);
}

struct copy {
	const struct zcoll_buf *to, *from;
	size_t to_offset, from_offset;
	zcoll_copy_fn stream;
};

static void copy_piece(const void *arg, size_t offset, size_t len)
{
	const struct copy *copy = arg;

	zcoll_buf_copy(copy->to, copy->to_offset + offset, copy->from,
		       copy->from_offset + offset, len, copy->stream);
}

void zcoll_split_copy(const struct zcoll_node *node, const struct zcoll_buf *to,
		      size_t to_offset, const struct zcoll_buf *from,
		      size_t from_offset, size_t len, zcoll_copy_fn stream)
{
	const struct copy copy = { to, from, to_offset, from_offset, stream };

	/* A block that is in place is not worth waking any thread. */
	if (to->iovs || from->iovs ||
	    to->ptr + to_offset != from->ptr + from_offset)
		zcoll_parallel(node, len, copy_piece, &copy);
}

struct reduction {
	zcoll_reduce_fn kernel;
	unsigned int shift;
	char *out;
	const struct zcoll_inputs *in;
};

static void reduce_piece(const void *arg, size_t offset, size_t len)
{
	const struct reduction *reduction = arg;
	struct zcoll_inputs in = *reduction->in;
	const void *data[ZCOLL_MAX_LOCAL_RANKS];

	for (unsigned int i = 0; i < in.nr; i++)
		data[i] = (const char *)in.data[i] + offset;
	in.data = data;
	reduction->kernel(reduction->out + offset, &in,
			  len >> reduction->shift);
}

void zcoll_parallel_reduce(const struct zcoll_node *node,
			   zcoll_reduce_fn kernel, enum zcoll_type type,
			   void *out, const struct zcoll_inputs *in, size_t len)
{
	const struct reduction reduction = { kernel, zcoll_type_shift(type),
					     out, in };

	zcoll_parallel(node, len, reduce_piece, &reduction);
}

struct join {
	const struct zcoll_arithmetic *arithmetic;
	char *out;
	bool final;
	const struct zcoll_term *terms;
	unsigned int nr;
};

/* @offset and @len count the bytes of a raw input. */
static void join_piece(const void *arg, size_t offset, size_t len)
{
	const struct join *join = arg;
	const struct zcoll_arithmetic *arithmetic = join->arithmetic;
	unsigned int shift = zcoll_term_shift(arithmetic, false);
	struct zcoll_term terms[ZCOLL_MAX_LOCAL_RANKS];
	size_t first = offset >> shift;

	for (unsigned int i = 0; i < join->nr; i++) {
		terms[i] = join->terms[i];
		terms[i].data = (const char *)terms[i].data +
				(first << zcoll_term_shift(arithmetic,
							   terms[i].partial));
	}
	zcoll_join(arithmetic,
		   join->out + (first
				<< zcoll_term_shift(arithmetic, !join->final)),
		   join->final, terms, join->nr, len >> shift);
}

/* A result that narrows a term in place must be written from start to end. */
static bool narrows_in_place(const struct join *join)
{
	if (!join->final || zcoll_partial_type(join->arithmetic->type) ==
				    join->arithmetic->type)
		return false;
	for (unsigned int i = 0; i < join->nr; i++)
		if (join->terms[i].partial && join->terms[i].data == join->out)
			return true;
	return false;
}

void zcoll_parallel_join(const struct zcoll_node *node,
			 const struct zcoll_arithmetic *arithmetic, void *out,
			 bool final, const struct zcoll_term *terms,
			 unsigned int nr, size_t count)
{
	const struct join join = { arithmetic, out, final, terms, nr };
	size_t bytes = count << zcoll_type_shift(arithmetic->type);

	if (zcoll_worth_splitting(node, bytes) && !arithmetic->combine &&
	    !narrows_in_place(&join))
		zcoll_parallel(node, bytes, join_piece, &join);
	else
		zcoll_join(arithmetic, out, final, terms, nr, count);
}
