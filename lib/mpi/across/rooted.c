// SPDX-License-Identifier: MIT
/*
 * Broadcasts, gathers and scatters across nodes. A taker may have more room than there is
 * data, so only a giver's length ever picks the way, and the messages tell the others. No
 * rank waits for one that only takes, unless the data is long.
 */
#include <string.h>

#include "mpi/across/across.h"
#include "mpi/across/nodes.h"
#include "mpi/calls/run.h"

/* The most that a broadcast sends through one rank of each node, in one message. */
#define SHORT_BCAST EAGER_BYTES
#define LEAST_SHARE (32 * KIB)
#define SEGMENT (512 * KIB)

/*
 * The short blocks of a node's ranks travel in one message: their lengths, and then their
 * bytes. A longer block has its own message, and LONG_BLOCK stands for it: as a length
 * there, and as that many bytes of no meaning within the node.
 */
#define SHORT_BLOCK KIB
#define LONG_BLOCK (SHORT_BLOCK + 1)
typedef uint16_t length_t;

static int deliver(struct operation *op, int giver, struct zcoll_span room,
		   const void *from, size_t bytes)
{
	if (bytes && room.count && from != room.ptr)
		memcpy(room.ptr, from, min_size(bytes, room.count));
	operation_note_taken(op, giver, bytes);
	if (bytes <= room.count)
		return 0;
	op->message = "a block is longer than its room";
	return -EMSGSIZE;
}

static struct zcoll_span span_of(const struct blocks *blocks)
{
	return (struct zcoll_span){ blocks->data->ptr, blocks->data->bytes };
}

/* From the root to all ranks. @bytes is the root's length, and a taker's room until then. */
static int bcast_short(struct operation *op, char *buffer, size_t *bytes)
{
	const struct nodes *nodes = op->comm->nodes;
	int root = op->args.root, place = nodes_place_of(nodes, root), err = 0;
	struct group group = nodes_group(op, nodes->firsts, root);

	if (nodes->place == place)
		err = group_broadcast(&group, group.stand_in, buffer, bytes, 0);
	if (err || nodes_size(nodes, nodes->ours) == 1)
		return err;
	return zcoll_broadcast(
		op->comm->within, buffer, buffer, *bytes, ZCOLL_U8, place,
		nodes->place == place ? NULL : ZCOLL_OPTS(.taken = bytes));
}

/* The root's node gets all of it. Each share then goes to the ranks of one index. */
static int bcast_long(struct operation *op, char *buffer, size_t bytes)
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	int root = op->args.root, source = nodes->node_of[root], err = 0;
	int shares = (int)min_size(bytes / LEAST_SHARE, nodes->least);
	size_t *counts = split_evenly(op, bytes, shares, nodes->most),
	       before = 0;
	struct group group = nodes_group(op, nodes->alike, -1);

	if (!counts)
		return -ENOMEM;
	for (int place = 0; place < nodes->place; place++)
		before += counts[place];
	if (nodes->ours == source)
		err = zcoll_broadcast(comm->within, buffer, buffer, bytes,
				      ZCOLL_U8, nodes_place_of(nodes, root),
				      NULL);
	if (!err && nodes->place < shares)
		err = group_broadcast(&group, source, buffer + before,
				      &counts[nodes->place], SEGMENT);
	if (err || nodes->ours == source)
		return err;
	return zcoll_allgatherv(comm->within, buffer, counts[nodes->place],
				buffer, counts, NULL, ZCOLL_U8, NULL);
}

/* A broadcast of no bytes says that a long one follows, after its length. */
int across_bcast(struct operation *op)
{
	bool gives = operation_gives(op);
	struct zcoll_span own = span_of(gives ? &op->in : &op->out);
	char *buffer = gives || own.count >= SHORT_BCAST ?
			       own.ptr :
			       operation_alloc(op, SHORT_BCAST);
	size_t bytes = !gives		       ? SHORT_BCAST :
		       own.count > SHORT_BCAST ? 0 :
						 own.count;
	int err = buffer ? bcast_short(op, buffer, &bytes) : -ENOMEM;

	if (!err && !bytes) {
		bytes = own.count;
		err = bcast_short(op, (char *)&bytes,
				  &(size_t){ sizeof(bytes) });
		if (err)
			return err;
		buffer = bytes <= own.count ? own.ptr :
					      operation_alloc(op, bytes);
		err = buffer ? bcast_long(op, buffer, bytes) : -ENOMEM;
	}
	return err || gives ? err : deliver(op, 0, own, buffer, bytes);
}

static size_t message_room(int nr)
{
	return nr * (sizeof(length_t) + LONG_BLOCK);
}

static size_t inline_bytes(size_t length)
{
	return length < LONG_BLOCK ? length : 0;
}

/* On a node without the root. The first rank's message goes before its own long block. */
static int give_to_root(struct operation *op)
{
	const struct nodes *nodes = op->comm->nodes;
	int nr = nodes->place ? 0 : nodes_size(nodes, nodes->ours), err;
	struct zcoll_span own = span_of(&op->in),
			  *spans = operation_alloc(op, nr * sizeof(*spans));
	size_t *taken = operation_alloc(op, nr * sizeof(*taken));
	length_t *lengths = operation_alloc(op, message_room(nr));
	struct batch batch;
	char *end;

	if (!spans || !taken || !lengths)
		return -ENOMEM;
	end = (char *)(lengths + nr);
	for (int i = 0; i < nr; i++) {
		taken[i] = min_size(own.count, LONG_BLOCK);
		spans[i] = (struct zcoll_span){ end + i * LONG_BLOCK,
						i ? LONG_BLOCK : taken[i] };
	}
	err = zcoll_gather_list(op->comm->within, own.ptr,
				min_size(own.count, LONG_BLOCK),
				nr ? spans : NULL, ZCOLL_U8, 0,
				nr ? ZCOLL_OPTS(.taken = taken) : NULL);
	if (err)
		return err;
	for (int i = 0; i < nr; i++) {
		lengths[i] = taken[i];
		memmove(end, spans[i].ptr, inline_bytes(taken[i]));
		end += inline_bytes(taken[i]);
	}
	nodes_batch(&batch, op, 2);
	if (nr)
		batch_send(&batch, op->args.root, lengths,
			   end - (char *)lengths);
	if (own.count >= LONG_BLOCK)
		batch_send(&batch, op->args.root, own.ptr, own.count);
	return batch_wait(&batch);
}

/* Receives the message of @node into @lengths, and adds its long blocks to @long_ones. */
static int take_from_node(struct operation *op, int node, length_t *lengths,
			  struct batch *batch, struct batch *long_ones)
{
	const struct nodes *nodes = op->comm->nodes;
	const int *ranks = nodes_ranks(nodes, node);
	int nr = nodes_size(nodes, node), err;
	const char *at = (char *)(lengths + nr);

	batch_recv_up_to(batch, ranks[0], lengths, message_room(nr), NULL);
	err = batch_wait(batch);
	for (int i = 0; !is_grave(err) && i < nr;
	     at += inline_bytes(lengths[i++])) {
		struct zcoll_span room = block_of(op, &op->out, ranks[i]);

		if (lengths[i] < LONG_BLOCK)
			err = graver(err, deliver(op, ranks[i], room, at,
						  lengths[i]));
		else
			batch_recv_up_to(
				long_ones, ranks[i], room.ptr, room.count,
				op->taken ? &op->taken[ranks[i]] : NULL);
	}
	return err;
}

static int gather_on_node(struct operation *op)
{
	const struct nodes *nodes = op->comm->nodes;
	const int *ranks = nodes_ranks(nodes, nodes->ours);
	int nr = operation_takes(op) ? nodes_size(nodes, nodes->ours) : 0, err;
	struct zcoll_span own = span_of(&op->in),
			  *spans = spans_of(op, &op->out, ranks, nr);
	size_t *taken = operation_alloc(op, nr * sizeof(*taken));

	if (!spans || !taken)
		return -ENOMEM;
	if (nodes_size(nodes, nodes->ours) == 1)
		return copy_own_block(op);
	err = zcoll_gather_list(op->comm->within, own.ptr, own.count,
				nr ? spans : NULL, ZCOLL_U8,
				nodes_place_of(nodes, op->args.root),
				nr ? ZCOLL_OPTS(.taken = taken) : NULL);
	for (int i = 0; !err && i < nr; i++)
		operation_note_taken(op, ranks[i], taken[i]);
	return err;
}

/*
 * In a v-form, hosts send each block straight, if it has any bytes. Programs may count on
 * that, so that no rank but the root waits for another.
 */
static int run_uneven(struct operation *op,
		      int (*on_node)(struct operation *op))
{
	const struct comm *comm = op->comm;
	const struct nodes *nodes = comm->nodes;
	bool is_root = comm->rank == op->args.root;
	bool sends = is_root == operation_has(op, ROOT_GIVES);
	int first = is_root ? 0 : op->args.root,
	    end = is_root ? comm->size : first + 1;
	const struct blocks *blocks = sends ? &op->in : &op->out;
	struct batch batch;

	nodes_batch(&batch, op, end - first);
	for (int peer = first; peer < end; peer++) {
		struct zcoll_span span = is_root ? block_of(op, blocks, peer) :
						   span_of(blocks);

		if (!span.count || nodes->node_of[peer] == nodes->ours)
			continue;
		if (sends)
			batch_send(&batch, peer, span.ptr, span.count);
		else
			batch_recv_up_to(&batch, peer, span.ptr, span.count,
					 op->taken ? &op->taken[peer - first] :
						     NULL);
	}
	return batch_end(&batch, nodes->node_of[op->args.root] == nodes->ours ?
					 on_node(op) :
					 0);
}

int across_gather(struct operation *op)
{
	const struct nodes *nodes = op->comm->nodes;
	struct batch batch, long_ones;
	length_t *lengths;
	int err;

	if (operation_has(op, UNEVEN))
		return run_uneven(op, gather_on_node);
	if (nodes->ours != nodes->node_of[op->args.root])
		return give_to_root(op);
	err = gather_on_node(op);
	if (is_grave(err) || !operation_takes(op))
		return err;
	lengths = operation_alloc(op, message_room(nodes->most));
	if (!lengths)
		return -ENOMEM;
	nodes_batch(&batch, op, 1);
	nodes_batch(&long_ones, op, op->comm->size);
	for (int node = 0; !is_grave(err) && node < nodes->nr; node++)
		if (node != nodes->ours)
			err = graver(err, take_from_node(op, node, lengths,
							 &batch, &long_ones));
	return batch_end(&long_ones, err);
}

static int give_to_node(struct operation *op, int node, struct batch *batch)
{
	const struct nodes *nodes = op->comm->nodes;
	const int *ranks = nodes_ranks(nodes, node);
	int nr = nodes_size(nodes, node);
	size_t bytes = nr * sizeof(length_t);
	length_t *lengths;
	char *at;

	for (int i = 0; i < nr; i++)
		bytes += inline_bytes(block_of(op, &op->in, ranks[i]).count);
	lengths = operation_alloc(op, bytes);
	if (!lengths)
		return -ENOMEM;
	at = (char *)(lengths + nr);
	for (int i = 0; i < nr; i++) {
		struct zcoll_span block = block_of(op, &op->in, ranks[i]);

		lengths[i] = min_size(block.count, LONG_BLOCK);
		if (inline_bytes(block.count))
			at = mempcpy(at, block.ptr, block.count);
	}
	batch_send(batch, ranks[0], lengths, bytes);
	for (int i = 0; i < nr; i++) {
		struct zcoll_span block = block_of(op, &op->in, ranks[i]);

		if (block.count >= LONG_BLOCK)
			batch_send(batch, ranks[i], block.ptr, block.count);
	}
	return 0;
}

/* On a node without the root. */
static int take_from_root(struct operation *op)
{
	const struct nodes *nodes = op->comm->nodes;
	int nr = nodes->place ? 0 : nodes_size(nodes, nodes->ours), err;
	struct zcoll_span own = span_of(&op->out),
			  *spans = operation_alloc(op, nr * sizeof(*spans));
	length_t *lengths = operation_alloc(op, message_room(nr));
	char block[LONG_BLOCK], *at;
	size_t taken = LONG_BLOCK;
	struct batch batch;

	if (!spans || !lengths)
		return -ENOMEM;
	nodes_batch(&batch, op, 1);
	if (nr)
		batch_recv_up_to(&batch, op->args.root, lengths,
				 message_room(nr), NULL);
	err = batch_wait(&batch);
	if (err)
		return err;
	at = (char *)(lengths + nr);
	for (int i = 0; i < nr; at += inline_bytes(lengths[i++]))
		spans[i] = (struct zcoll_span){ at, lengths[i] };
	if (nr)
		taken = lengths[0];
	err = zcoll_scatter_list(op->comm->within, nr ? spans : NULL, block,
				 taken, ZCOLL_U8, 0,
				 nr ? NULL : ZCOLL_OPTS(.taken = &taken));
	if (err || taken < LONG_BLOCK)
		return err ?: deliver(op, 0, own, block, taken);
	batch_recv_up_to(&batch, op->args.root, own.ptr, own.count, op->taken);
	return batch_wait(&batch);
}

static int scatter_on_node(struct operation *op)
{
	const struct nodes *nodes = op->comm->nodes;
	int nr = operation_gives(op) ? nodes_size(nodes, nodes->ours) : 0;
	struct zcoll_span *spans =
		spans_of(op, &op->in, nodes_ranks(nodes, nodes->ours), nr);
	struct zcoll_span own = span_of(&op->out);

	if (!spans)
		return -ENOMEM;
	if (nr == 1)
		return copy_own_block(op);
	return zcoll_scatter_list(op->comm->within, nr ? spans : NULL, own.ptr,
				  own.count, ZCOLL_U8,
				  nodes_place_of(nodes, op->args.root),
				  ZCOLL_OPTS(.taken = op->taken));
}

int across_scatter(struct operation *op)
{
	const struct nodes *nodes = op->comm->nodes;
	struct batch batch;
	int err = 0;

	if (operation_has(op, UNEVEN))
		return run_uneven(op, scatter_on_node);
	if (nodes->ours != nodes->node_of[op->args.root])
		return take_from_root(op);
	if (!operation_gives(op))
		return scatter_on_node(op);
	nodes_batch(&batch, op, op->comm->size + nodes->nr);
	for (int node = 0; !err && node < nodes->nr; node++)
		if (node != nodes->ours)
			err = give_to_node(op, node, &batch);
	return batch_end(&batch, err ?: scatter_on_node(op));
}
