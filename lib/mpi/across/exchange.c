// SPDX-License-Identifier: MIT
/* The calls across nodes that only copy and have no root. */
#include <string.h>

#include "mpi/across/across.h"
#include "mpi/across/nodes.h"
#include "mpi/calls/run.h"

/* Up to this mean length of a block, messages cost more than copies. */
#define SHORT_BLOCK KIB
/* An all-to-all has messages with so many ranks under way. */
#define WINDOW 32

static int barrier(struct operation *op)
{
	const struct comm *comm = op->comm;
	struct group group = nodes_group(op, comm->nodes->firsts, -1);
	int err = zcoll_barrier(comm->within, NULL);

	if (!err && !comm->nodes->place)
		err = group_allgather(&group, NULL, NULL);
	return err ?: zcoll_barrier(comm->within, NULL);
}

static void copy(void *to, const void *from, size_t bytes)
{
	if (to && bytes)
		memcpy(to, from, bytes);
}

/* The blocks travel node by node, among the nodes' first ranks. */
static int allgather_short(struct operation *op, const struct zcoll_span *spans,
			   size_t total)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	struct group group = nodes_group(op, nodes->firsts, -1);
	size_t *offsets = operation_alloc(op, (nodes->nr + 1 + nodes->most) *
						      sizeof(*offsets));
	char *all = operation_alloc(op, total);
	size_t *counts, at = 0;
	int err;

	if (!offsets || !all)
		return -ENOMEM;
	counts = offsets + nodes->nr + 1;
	offsets[0] = 0;
	for (int i = 0; i < comm->size; i++) {
		int rank = nodes->ranks[i], node = nodes->node_of[rank];

		at += spans[rank].count;
		offsets[node + 1] = at;
		if (node == nodes->ours)
			counts[i - nodes->starts[node]] = spans[rank].count;
	}
	err = zcoll_gatherv(comm->within, spans[comm->rank].ptr,
			    spans[comm->rank].count, all + offsets[nodes->ours],
			    counts, NULL, ZCOLL_U8, 0, NULL);
	if (!err && !nodes->place)
		err = group_allgather(&group, all, offsets);
	err = err   ?:
		      zcoll_broadcast(comm->within, all, all, total, ZCOLL_U8,
				      0, NULL);
	for (int i = 0; !err && i < comm->size; i++) {
		const struct zcoll_span *span = &spans[nodes->ranks[i]];

		copy(span->ptr, all, span->count);
		all += span->count;
	}
	return err;
}

/* Where the blocks start, if each follows the one before it; else NULL. */
static char *joined(const struct zcoll_span *spans, int nr)
{
	char *start = NULL, *end = NULL;

	for (int i = 0; i < nr; i++) {
		if (!spans[i].count)
			continue;
		if (end && spans[i].ptr != end)
			return NULL;
		start = start ?: spans[i].ptr;
		end = (char *)spans[i].ptr + spans[i].count;
	}
	return start;
}

/* Each block goes to its proxy on every node, and a node's proxies share what they have. */
static int allgather_long(struct operation *op, const struct zcoll_span *spans,
			  size_t total)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	int size = comm->size, nr_here = nodes_size(nodes, nodes->ours), err;
	const struct zcoll_span *own = &spans[comm->rank];
	char *direct = joined(spans, size),
	     *all = direct ?: operation_alloc(op, total), *at = all;
	size_t *counts = split_evenly(op, 0, 1, nr_here);
	struct batch batch;

	if (!all || !counts)
		return -ENOMEM;
	nodes_batch(&batch, op, size / nr_here + 1 + nodes->nr);
	for (int rank = 0; rank < size; at += spans[rank++].count) {
		int place = (int)((int64_t)rank * nr_here / size);

		counts[place] += spans[rank].count;
		if (place != nodes->place || !spans[rank].count)
			continue;
		if (rank != comm->rank)
			batch_recv(&batch, rank, at, spans[rank].count);
		else if (!direct)
			memcpy(at, own->ptr, own->count);
	}
	for (int i = 1; own->count && i <= nodes->nr; i++) {
		int proxy = nodes_proxy(nodes, (nodes->ours + i) % nodes->nr,
					comm->rank, size);

		if (proxy != comm->rank)
			batch_send(&batch, proxy, own->ptr, own->count);
	}
	err = batch_wait(&batch) ?:
		      zcoll_allgatherv(comm->within, all, counts[nodes->place],
				       all, counts, NULL, ZCOLL_U8, NULL);
	for (int rank = 0; !err && !direct && rank < size;
	     all += spans[rank++].count)
		copy(spans[rank].ptr, all, spans[rank].count);
	return err;
}

int across_allgather(struct operation *op, const struct zcoll_span *spans)
{
	size_t total = 0;

	for (int rank = 0; rank < op->comm->size; rank++)
		total += spans[rank].count;
	if (!total)
		return 0;
	return total <= op->comm->size * SHORT_BLOCK ?
		       allgather_short(op, spans, total) :
		       allgather_long(op, spans, total);
}

static int allgather(struct operation *op)
{
	struct zcoll_span *spans = spans_of(op, &op->out, NULL, op->comm->size);
	int cut = copy_own_block(op);

	return spans ? across_allgather(op, spans) ?: cut : -ENOMEM;
}

/* Returns the blocks of our node's ranks for the @nr ranks that we are the proxy for. */
static int collect_for_run(struct operation *op, size_t block, int nr,
			   char **by_taker)
{
	const struct nodes *nodes = op->comm->nodes;
	int nr_here = nodes_size(nodes, nodes->ours), size = op->comm->size,
	    err;
	size_t bytes = block * nr * nr_here;
	size_t *given = operation_alloc(op, nr_here * sizeof(*given));
	size_t *taken = split_evenly(op, bytes, nr_here, nr_here);
	char *by_giver = operation_alloc(op, 2 * bytes);

	if (!given || !taken || !by_giver)
		return -ENOMEM;
	for (int place = 0; place < nr_here; place++)
		given[place] =
			block * (nodes_run_start(nodes, place + 1, size) -
				 nodes_run_start(nodes, place, size));
	err = zcoll_alltoallv(op->comm->within, op->in.data->ptr, given, NULL,
			      by_giver, taken, NULL, ZCOLL_U8, NULL);
	*by_taker = by_giver + bytes;
	for (size_t i = 0; !err && i < (size_t)nr * nr_here; i++)
		memcpy(*by_taker + (i % nr * nr_here + i / nr) * block,
		       by_giver + i * block, block);
	return err;
}

/* A rank gets one message from each node, and not one from each rank. */
static int alltoall_short(struct operation *op, size_t block)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	int size = comm->size,
	    first = nodes_run_start(nodes, nodes->place, size);
	int nr = nodes_run_start(nodes, nodes->place + 1, size) - first;
	size_t bytes = block * nodes_size(nodes, nodes->ours);
	char *all = operation_alloc(op, block * size), *by_taker;
	int err = all ? collect_for_run(op, block, nr, &by_taker) : -ENOMEM;
	struct batch batch;

	if (err)
		return err;
	nodes_batch(&batch, op, nodes->nr + nr);
	for (int node = 0; node < nodes->nr; node++)
		batch_recv(&batch, nodes_proxy(nodes, node, comm->rank, size),
			   all + block * nodes->starts[node],
			   block * nodes_size(nodes, node));
	for (int i = 0; i < nr; i++)
		batch_send(&batch, first + i, by_taker + i * bytes, bytes);
	err = batch_wait(&batch);
	for (int i = 0; !err && i < size; i++) {
		struct zcoll_span room =
			block_of(op, &op->out, nodes->ranks[i]);

		copy(room.ptr, all + i * block, min_size(block, room.count));
	}
	return err ?: copy_own_block(op);
}

/* In step i, each rank sends to the one i above it. Hosts skip blocks of no bytes too. */
static int alltoall_long(struct operation *op)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	int size = comm->size, err = 0;
	struct batch batch;

	nodes_batch(&batch, op, (size_t)2 * WINDOW);
	for (int step = 1; !is_grave(err) && step < size; step++) {
		int to = (comm->rank + step) % size,
		    from = (comm->rank + size - step) % size;
		struct zcoll_span in = block_of(op, &op->in, to),
				  out = block_of(op, &op->out, from);

		if (out.count && nodes->node_of[from] != nodes->ours)
			batch_recv_up_to(&batch, from, out.ptr, out.count,
					 op->taken ? &op->taken[from] : NULL);
		if (in.count && nodes->node_of[to] != nodes->ours)
			batch_send(&batch, to, in.ptr, in.count);
		if (step == (int)min_size(WINDOW, size - 1))
			err = exchange_any_lengths(op, comm->within,
						   nodes_ranks(nodes,
							       nodes->ours));
		if (step % WINDOW == 0 || step == size - 1)
			err = batch_end(&batch, err);
	}
	return err;
}

static int alltoall(struct operation *op)
{
	size_t block = op->in.data->bytes / op->comm->size;

	if (operation_has(op, UNEVEN) || !block || block > SHORT_BLOCK)
		return alltoall_long(op);
	return alltoall_short(op, block);
}

int across_run(struct operation *op)
{
	int failed = zcoll_async_error(op->comm->within);

	if (failed)
		return failed;
	if (operation_has(op, REDUCES))
		return across_reduction(op);
	if (op->args.call == CALL_BARRIER)
		return barrier(op);
	if (op->args.call == CALL_BCAST)
		return across_bcast(op);
	if (operation_has(op, ROOTED))
		return operation_has(op, ROOT_GIVES) ? across_scatter(op) :
						       across_gather(op);
	return operation_has(op, SEND_BLOCKS) ? alltoall(op) : allgather(op);
}
