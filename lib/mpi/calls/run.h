/* SPDX-License-Identifier: MIT */
/* The runs of operations on one of zcoll's communicators. */
#ifndef ZCOLL_MPI_CALLS_RUN_H
#define ZCOLL_MPI_CALLS_RUN_H

#include "mpi/calls/operation.h"

/*
 * Whether the run has nothing to do, on any rank. Hosts skip an even rooted call of no
 * bytes; in zcoll a taker would wait for a length. Where the library does the whole of
 * any other call, it compares the ranks' counts.
 */
static inline bool operation_is_empty(const struct operation *op)
{
	if (operation_has(op, REDUCES))
		return (!op->total || !op->reducer.unit) &&
		       (op->route != ROUTE_WHOLE || !op->reducer.native);
	return op->args.call != CALL_BARRIER && !operation_has(op, UNEVEN) &&
	       !op->in.data->bytes && !op->out.data->bytes &&
	       (operation_has(op, ROOTED) || op->route == ROUTE_ACROSS);
}

/* copy.c */

/* Whether the block that we give ourselves differs in length from its room. */
bool own_blocks_differ(const struct operation *op);

/* Copies as much of it as fits. Returns -EMSGSIZE if that is not all. */
int copy_own_block(struct operation *op);

/* The blocks of @nr @ranks, or of all ranks if that is NULL. NULL if there is no memory. */
struct zcoll_span *spans_of(struct operation *op, const struct blocks *blocks,
			    const int *ranks, int nr);

/*
 * The part of an all-to-all that is among the @ranks of @zcoll. A block may be shorter
 * than its room; a longer one is cut, and gives -EMSGSIZE.
 */
int exchange_any_lengths(struct operation *op, struct zcoll_comm *zcoll,
			 const int *ranks);

int run_copy(struct operation *op);

/* reduce.c: as the library's calls, but by the reducer of @op, and in its elements. */

int reduce_on(struct operation *op, struct zcoll_comm *zcoll, const void *in,
	      void *out, size_t count, int root);
int reduce_scatter_on(struct operation *op, struct zcoll_comm *zcoll,
		      const void *in, void *out, const size_t *counts);
int scan_on(struct operation *op, struct zcoll_comm *zcoll, const void *in,
	    void *out, size_t count, bool exclusive);

/* Cuts @count elements into @parts even ones, and leaves the rest of @nr counts 0. */
size_t *split_evenly(struct operation *op, size_t count, int parts, int nr);

/* Collects the slices of @counts elements in @out: on @root, or on all if that is -1. */
int collect_on(struct operation *op, struct zcoll_comm *zcoll,
	       const void *slice, void *out, const size_t *counts, int root);

int run_reduction(struct operation *op);
int fold_gathered(struct operation *op);

#endif /* ZCOLL_MPI_CALLS_RUN_H */
