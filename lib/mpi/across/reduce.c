// SPDX-License-Identifier: MIT
/*
 * Reductions across nodes. Every way follows zcoll's tree: the ranks of each node combine
 * first, and then the nodes. The host only carries the operands.
 */
#include <string.h>

#include "mpi/across/across.h"
#include "mpi/across/nodes.h"
#include "mpi/calls/run.h"
#include "reduce/small_float.h"

/* A call is spread over more of a node's ranks as long as each has this much. */
#define LEAST_SHARE (32 * KIB)
/* From this much for every rank, bandwidth counts for more than the number of messages. */
#define LEAST_SLICE (8 * KIB)

/*
 * A node's total of each rank's block is made by that rank's proxy there. The rank then
 * combines the nodes' totals.
 */
static int reduce_scatter(struct operation *op, const void *in, void *out,
			  const size_t *counts)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	int size = comm->size, nr_here = nodes_size(nodes, nodes->ours), err;
	int first = nodes_run_start(nodes, nodes->place, size);
	int end = nodes_run_start(nodes, nodes->place + 1, size);
	size_t unit = op->reducer.unit, bytes = counts[comm->rank] * unit;
	size_t *runs = split_evenly(op, 0, 1, nr_here);
	char *totals, *operands = operation_alloc(op, nodes->nr * bytes);
	struct batch batch;

	if (!runs || !operands)
		return -ENOMEM;
	for (int rank = 0; rank < size; rank++)
		runs[(int64_t)rank * nr_here / size] += counts[rank];
	totals = operation_alloc(op, runs[nodes->place] * unit);
	err = totals ? reduce_scatter_on(op, comm->within, in, totals, runs) :
		       -ENOMEM;
	if (err)
		return err;
	nodes_batch(&batch, op, nodes->nr + end - first);
	for (int node = 0; bytes && node < nodes->nr; node++)
		batch_recv(&batch, nodes_proxy(nodes, node, comm->rank, size),
			   operands + node * bytes, bytes);
	for (int rank = first; rank < end; totals += counts[rank++] * unit)
		if (counts[rank])
			batch_send(&batch, rank, totals, counts[rank] * unit);
	return batch_wait(&batch) ?:
		       reducer_fold(&op->reducer, operands, bytes, nodes->nr,
				    out, counts[comm->rank], comm_handle(comm));
}

static int gather_slices(struct operation *op, const struct zcoll_span *slices,
			 int root)
{
	const struct comm *comm = op->comm;
	struct batch batch;

	nodes_batch(&batch, op, comm->rank == root ? comm->size : 1);
	if (comm->rank != root)
		batch_send(&batch, root, slices[comm->rank].ptr,
			   slices[comm->rank].count);
	for (int rank = 0; comm->rank == root && rank < comm->size; rank++)
		if (rank != root)
			batch_recv(&batch, rank, slices[rank].ptr,
				   slices[rank].count);
	return batch_wait(&batch);
}

/* Each node sends about twice the data, however many nodes there are. */
static int reduce_by_slices(struct operation *op, const void *in, char *out,
			    int root)
{
	int size = op->comm->size, own = op->comm->rank, err;
	size_t *counts = split_evenly(op, op->count, size, size), at = 0;
	struct zcoll_span *slices = operation_alloc(op, size * sizeof(*slices));

	if (!counts || !slices)
		return -ENOMEM;
	for (int rank = 0; rank < size; at += slices[rank++].count)
		slices[rank] =
			(struct zcoll_span){ out ? out + at : NULL,
					     counts[rank] * op->reducer.unit };
	if (!out)
		slices[own].ptr = operation_alloc(op, slices[own].count);
	err = slices[own].ptr ?
		      reduce_scatter(op, in, slices[own].ptr, counts) :
		      -ENOMEM;
	if (err)
		return err;
	return root < 0 ? across_allgather(op, slices) :
			  gather_slices(op, slices, root);
}

/* The ranks of one index on all nodes reduce one share among them. */
static int reduce_by_shares(struct operation *op, const void *in, void *out,
			    int root, int shares)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	int target = root < 0 ? -1 : nodes->node_of[root], err;
	size_t *counts = split_evenly(op, op->count, shares, nodes->most);
	struct group group = nodes_group(op, nodes->alike, -1);
	void *share = counts ? operation_alloc(op, counts[nodes->place] *
							   op->reducer.unit) :
			       NULL;

	err = share ? reduce_scatter_on(op, comm->within, in, share, counts) :
		      -ENOMEM;
	if (!err && nodes->place < shares)
		err = group_reduce(&group, share, share, counts[nodes->place],
				   target);
	if (err || (root >= 0 && target != nodes->ours))
		return err;
	return collect_on(op, comm->within, share, out, counts,
			  root < 0 ? -1 : nodes_place_of(nodes, root));
}

static int reduce_by_leaders(struct operation *op, const void *in, void *out,
			     int root)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	int leader = root < 0 ? 0 : nodes_place_of(nodes, root), err;
	struct group group = nodes_group(op, nodes->firsts, root);
	size_t bytes = op->count * op->reducer.unit;
	void *total = out;

	if (nodes->place == leader && !out)
		total = operation_alloc(op, bytes);
	if (nodes->place == leader && !total)
		return -ENOMEM;
	err = reduce_on(op, comm->within, in, total, op->count, leader);
	if (!err && nodes->place == leader)
		err = group_reduce(&group, total, total, op->count,
				   group.stand_in);
	if (err || root >= 0)
		return err;
	return zcoll_broadcast(comm->within, out, out, bytes, ZCOLL_U8, 0,
			       NULL);
}

/* A @root of -1 stands for all ranks. */
static int reduce(struct operation *op, const void *in, void *out, int root)
{
	const struct nodes *nodes = op->comm->nodes;
	size_t bytes = op->count * op->reducer.unit, size = op->comm->size;
	size_t shares = min_size(min_size(bytes / LEAST_SHARE, nodes->least),
				 op->count);

	if (root >= 0 && bytes <= EAGER_BYTES)
		return reduce_by_leaders(op, in, out, root);
	if (bytes >= size * LEAST_SLICE && op->count >= size &&
	    (nodes->nr > 2 || nodes->least == 1))
		return reduce_by_slices(op, in, out, root);
	return shares > 1 ? reduce_by_shares(op, in, out, root, (int)shares) :
			    reduce_by_leaders(op, in, out, root);
}

/* A node's last rank gets the totals of the nodes before it, and shares them. */
static int scan_consecutive(struct operation *op, const void *in, void *out,
			    bool exclusive)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	int last = nodes_size(nodes, nodes->ours) - 1,
	    nr = __builtin_popcount(nodes->ours), err = 0;
	struct group group = nodes_group(op, nodes->lasts, -1);
	size_t bytes = op->count * op->reducer.unit;
	char *totals = operation_alloc(
		op, (nodes->place == last ? exclusive : nr) * bytes);

	if (!totals)
		return -ENOMEM;
	if (exclusive)
		err = reduce_on(op, comm->within, in, totals, op->count, last);
	err = err ?: scan_on(op, comm->within, in, out, op->count, exclusive);
	if (!err && nodes->place == last)
		err = group_gather_left(&group, exclusive ? totals : out,
					op->count, &totals);
	if (err || !nr)
		return err;
	return zcoll_broadcast(comm->within, totals, totals, nr * bytes, ZCOLL_U8, last, NULL) ?:
		       group_apply_left(op, totals, nr, out, op->count,
					exclusive && !nodes->place);
}

/* The last rank of @node below @end, or -1. */
static int last_before(const struct nodes *nodes, int node, int end)
{
	const int *ranks = nodes_ranks(nodes, node);
	int nr = nodes_size(nodes, node);

	while (nr && ranks[nr - 1] >= end)
		nr--;
	return nr ? ranks[nr - 1] : -1;
}

/* Where nodes' ranks interleave, a rank gets the latest prefix of each node directly. */
static int scan_interleaved(struct operation *op, const void *in, void *out,
			    bool exclusive)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	bool is_last = nodes->place == nodes_size(nodes, nodes->ours) - 1;
	int next = is_last ? comm->size :
			     nodes_ranks(nodes, nodes->ours)[nodes->place + 1];
	int end = (int)min_size(next + exclusive, comm->size), nr = 0, giver,
	    err;
	size_t bytes = op->count * op->reducer.unit;
	char *prefix = operation_alloc(op, (nodes->nr + 1) * bytes);
	struct batch batch;

	err = prefix ? scan_on(op, comm->within, in, prefix, op->count, false) :
		       -ENOMEM;
	if (err)
		return err;
	nodes_batch(&batch, op, nodes->nr + end - comm->rank);
	while (nr < nodes->nr &&
	       (giver = last_before(nodes, nr, comm->rank + !exclusive)) >= 0)
		batch_recv(&batch, giver, prefix + ++nr * bytes, bytes);
	for (int rank = comm->rank + exclusive; rank < end; rank++)
		batch_send(&batch, rank, prefix, bytes);
	return batch_wait(&batch) ?:
		       reducer_fold(&op->reducer, prefix + bytes, bytes, nr,
				    out, op->count, comm_handle(comm));
}

/* For an operation that does not commute, where nodes' ranks interleave. */
static int run_in_rank_order(struct operation *op, const void *in, void *out,
			     int root)
{
	const struct comm *comm = op->comm;
	struct group group = nodes_group(op, NULL, -1);
	size_t unit = op->reducer.unit;
	char *all;
	int err;

	group.nr = comm->size;
	group.me = comm->rank;
	if (operation_has(op, PREFIX))
		return group_scan(&group, in, out, op->count,
				  op->args.call == CALL_EXSCAN);
	if (!op->counts)
		return group_reduce(&group, in, out, op->count, root);
	all = operation_alloc(op, op->total * unit);
	err = all ? group_reduce(&group, in, all, op->total, -1) : -ENOMEM;
	for (int rank = 0; !err && rank < comm->rank; rank++)
		all += op->counts[rank] * unit;
	if (!err && out)
		memcpy(out, all, op->count * unit);
	return err;
}

/* @out is NULL on a rank that takes nothing. */
static int run(struct operation *op, const void *in, void *out)
{
	int root = op->args.call == CALL_REDUCE ? op->args.root : -1;
	bool consecutive = op->comm->nodes->consecutive;

	if (!consecutive && !op->reducer.commutes)
		return run_in_rank_order(op, in, out, root);
	if (operation_has(op, PREFIX))
		return (consecutive ? scan_consecutive : scan_interleaved)(
			op, in, out, op->args.call == CALL_EXSCAN);
	return op->counts ? reduce_scatter(op, in, out, op->counts) :
			    reduce(op, in, out, root);
}

/* The tree keeps partial results of 16-bit floats in f32, and rounds once. */
static int run_widened(struct operation *op, const uint16_t *in, uint16_t *out)
{
	const struct reducer narrow = op->reducer;
	const struct format *format = &formats[narrow.type];
	float *wide =
		operation_alloc(op, (op->total + op->count) * sizeof(*wide));
	int err;

	if (!wide)
		return -ENOMEM;
	for (size_t i = 0; i < op->total; i++)
		wide[i] = decode(format, in[i]);
	op->reducer.type = ZCOLL_F32;
	op->reducer.unit = sizeof(*wide);
	err = run(op, wide, out ? wide + op->total : NULL);
	op->reducer = narrow;
	for (size_t i = 0; !err && out && i < op->count; i++)
		out[i] = encode(format, wide[op->total + i]);
	return err;
}

int across_reduction(struct operation *op)
{
	void *in = op->in.data->ptr, *out = op->out.data->ptr;

	return reducer_is_half(&op->reducer) ? run_widened(op, in, out) :
					       run(op, in, out);
}
