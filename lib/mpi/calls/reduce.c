// SPDX-License-Identifier: MIT
/*
 * The runs of reductions on one of zcoll's communicators. Where it has no kernel, zcoll
 * only moves the operands. Those of a long call are cut into a slice for each rank, and
 * those of a short one climb the tree as messages. All ways give the same bits.
 */
#include <errno.h>
#include <string.h>

#include "mpi/calls/run.h"
#include "mpi/tree/group.h"

#define LEAST_SLICE (2 * KIB)

static size_t *scale_counts(struct operation *op, const size_t *counts, int nr,
			    size_t factor)
{
	size_t *scaled = operation_alloc(op, nr * sizeof(*scaled));

	for (int i = 0; scaled && i < nr; i++)
		scaled[i] = counts[i] * factor;
	return scaled;
}

size_t *split_evenly(struct operation *op, size_t count, int parts, int nr)
{
	size_t *counts = operation_alloc(op, nr * sizeof(*counts));

	for (int i = 0; counts && i < nr; i++)
		counts[i] = i < parts ? count / parts +
						((size_t)i < count % parts) :
					0;
	return counts;
}

int collect_on(struct operation *op, struct zcoll_comm *zcoll,
	       const void *slice, void *out, const size_t *counts, int root)
{
	size_t *bytes =
		scale_counts(op, counts, zcoll_size(zcoll), op->reducer.unit);
	int rank = zcoll_rank(zcoll);

	if (!bytes)
		return -ENOMEM;
	if (root < 0)
		return zcoll_allgatherv(zcoll, slice, bytes[rank], out, bytes,
					NULL, ZCOLL_U8, NULL);
	return zcoll_gatherv(zcoll, slice, bytes[rank], out, bytes, NULL,
			     ZCOLL_U8, root, NULL);
}

int reduce_scatter_on(struct operation *op, struct zcoll_comm *zcoll,
		      const void *in, void *out, const size_t *counts)
{
	const struct reducer *reducer = &op->reducer;
	int nr = zcoll_size(zcoll);
	size_t count = counts[zcoll_rank(zcoll)], bytes = count * reducer->unit;
	size_t *given =
		scale_counts(op, counts, nr,
			     reducer->native ? reducer->parts : reducer->unit);
	size_t *taken;
	char *operands;

	if (given && reducer->native)
		return zcoll_reduce_scatterv(zcoll, in, out, given,
					     reducer->type, reducer->reduction,
					     NULL);
	taken = split_evenly(op, nr * bytes, nr, nr);
	operands = operation_alloc(op, nr * bytes);
	if (!given || !taken || !operands)
		return -ENOMEM;
	return zcoll_alltoallv(zcoll, in, given, NULL, operands, taken, NULL, ZCOLL_U8, NULL) ?:
		       reducer_fold(reducer, operands, bytes, nr, out, count,
				    comm_handle(op->comm));
}

static int reduce_by_slices(struct operation *op, struct zcoll_comm *zcoll,
			    const void *in, void *out, size_t count, int root)
{
	int nr = zcoll_size(zcoll);
	size_t *counts = split_evenly(op, count, nr, nr);
	void *slice = operation_alloc(op, (count / nr + 1) * op->reducer.unit);

	if (!counts || !slice)
		return -ENOMEM;
	return reduce_scatter_on(op, zcoll, in, slice, counts) ?:
		       collect_on(op, zcoll, slice, out, counts, root);
}

/* A @root of -1 stands for all ranks. */
int reduce_on(struct operation *op, struct zcoll_comm *zcoll, const void *in,
	      void *out, size_t count, int root)
{
	const struct reducer *reducer = &op->reducer;
	size_t bytes = count * reducer->unit, nr;
	struct group group;

	if (likely(reducer->native) && root < 0)
		return zcoll_allreduce(zcoll, in, out, count * reducer->parts,
				       reducer->type, reducer->reduction, NULL);
	if (reducer->native)
		return zcoll_reduce(zcoll, in, out, count * reducer->parts,
				    reducer->type, reducer->reduction, root,
				    NULL);
	nr = zcoll_size(zcoll);
	if (count >= nr && bytes > max_size(EARLY_BYTES, nr * LEAST_SLICE))
		return reduce_by_slices(op, zcoll, in, out, count, root);
	group = group_of_zcoll(op, zcoll);
	return group_reduce(&group, in, out, count, root);
}

int scan_on(struct operation *op, struct zcoll_comm *zcoll, const void *in,
	    void *out, size_t count, bool exclusive)
{
	const struct reducer *reducer = &op->reducer;
	struct group group;

	if (reducer->native)
		return (exclusive ? zcoll_exscan : zcoll_scan)(
			zcoll, in, out, count * reducer->parts, reducer->type,
			reducer->reduction, NULL);
	group = group_of_zcoll(op, zcoll);
	return group_scan(&group, in, out, count, exclusive);
}

static int gather(struct operation *op)
{
	size_t bytes = op->total * op->reducer.unit;
	struct zcoll_comm *zcoll = op->comm->whole;

	if (op->args.call == CALL_REDUCE)
		return zcoll_gather(zcoll, op->in.data->ptr, op->gathered,
				    bytes, ZCOLL_U8, op->args.root, NULL);
	return zcoll_allgather(zcoll, op->in.data->ptr, op->gathered, bytes,
			       ZCOLL_U8, NULL);
}

int fold_gathered(struct operation *op)
{
	int rank = op->comm->rank, nr = op->comm->size;
	size_t before = 0;

	if (!operation_takes(op))
		return 0;
	if (operation_has(op, PREFIX))
		nr = rank + (op->args.call == CALL_SCAN);
	for (int i = 0; op->counts && i < rank; i++)
		before += op->counts[i];
	return reducer_fold(&op->reducer,
			    op->gathered + before * op->reducer.unit,
			    op->total * op->reducer.unit, nr, op->out.data->ptr,
			    op->count, comm_handle(op->comm));
}

int run_reduction(struct operation *op)
{
	const struct reducer *reducer = &op->reducer;
	void *in = op->in.data->ptr, *out = op->out.data->ptr;
	struct zcoll_comm *zcoll = op->comm->whole;
	enum call call = op->args.call;

	if (op->route == ROUTE_GATHERED)
		return gather(op);
	if (operation_has(op, PREFIX))
		return scan_on(op, zcoll, in, out, op->count,
			       call == CALL_EXSCAN);
	if (call == CALL_REDUCE_SCATTER_BLOCK && reducer->native)
		return zcoll_reduce_scatter(zcoll, in, out,
					    op->count * reducer->parts,
					    reducer->type, reducer->reduction,
					    NULL);
	if (op->counts)
		return reduce_scatter_on(op, zcoll, in, out, op->counts);
	return reduce_on(op, zcoll, in, out, op->count,
			 call == CALL_REDUCE ? op->args.root : -1);
}
