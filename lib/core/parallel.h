/* SPDX-License-Identifier: MIT */
/*
 * Splits large copies and sums over the caller's parallel-for. Every function
 * here also works without one, and then costs one comparison.
 *
 * Pieces are ranges of whole elements, so the bits do not depend on them. Each
 * kernel sets the floating-point mode of the thread that runs it, and fences its
 * own non-temporal stores; the parallel-for's return then publishes them to us.
 */
#ifndef ZCOLL_CORE_PARALLEL_H
#define ZCOLL_CORE_PARALLEL_H

#include "reduce/partial.h"
#include "core/node.h"

/* The least work that pays for waking a thread. */
#define ZCOLL_MIN_PIECE (64 * KIB)

typedef void (*zcoll_piece_fn)(const void *arg, size_t offset, size_t len);

static inline bool zcoll_worth_splitting(const struct zcoll_node *node,
					 size_t bytes)
{
	return unlikely(node->settings.threads > 1) &&
	       bytes >= 2 * ZCOLL_MIN_PIECE;
}

/*
 * Runs @fn on pieces that cover @bytes, and that start at multiples of 4 KiB. They
 * may run at once on other threads, so @fn must not change or wait on the node.
 */
void zcoll_parallel(const struct zcoll_node *node, size_t bytes,
		    zcoll_piece_fn fn, const void *arg);

void zcoll_split_copy(const struct zcoll_node *node, const struct zcoll_buf *to,
		      size_t to_offset, const struct zcoll_buf *from,
		      size_t from_offset, size_t len, zcoll_copy_fn stream);

/* As zcoll_buf_copy(). */
static inline void
zcoll_parallel_copy(const struct zcoll_node *node, const struct zcoll_buf *to,
		    size_t to_offset, const struct zcoll_buf *from,
		    size_t from_offset, size_t len, zcoll_copy_fn stream)
{
	if (zcoll_worth_splitting(node, len))
		zcoll_split_copy(node, to, to_offset, from, from_offset, len,
				 stream);
	else
		zcoll_buf_copy(to, to_offset, from, from_offset, len, stream);
}

/* As zcoll_buf_write(). */
static inline void zcoll_parallel_write(const struct zcoll_node *node,
					const struct zcoll_buf *to,
					size_t offset, const char *from,
					size_t len, zcoll_copy_fn stream)
{
	const struct zcoll_buf flat = zcoll_flat(from, len);

	zcoll_parallel_copy(node, to, offset, &flat, 0, len, stream);
}

/* Runs @kernel on @len bytes of @type. */
void zcoll_parallel_reduce(const struct zcoll_node *node,
			   zcoll_reduce_fn kernel, enum zcoll_type type,
			   void *out, const struct zcoll_inputs *in,
			   size_t len);

/* As zcoll_join(). A user's function need not be thread-safe, so it is not split. */
void zcoll_parallel_join(const struct zcoll_node *node,
			 const struct zcoll_arithmetic *arithmetic, void *out,
			 bool final, const struct zcoll_term *terms,
			 unsigned int nr, size_t count);

#endif /* ZCOLL_CORE_PARALLEL_H */
