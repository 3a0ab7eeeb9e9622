// SPDX-License-Identifier: MIT
/*
 * Ranks are numbered within their nodes here. A block from a node of n ranks to
 * rank j of any node has the carrier j % n. It takes up to three hops:
 *
 *  1. to the carrier's rank of the giver's node, in a local phase;
 *  2. to the same rank of the taker's node, in one message with all such blocks;
 *  3. if that is not j, which takes nodes of different sizes, to j in a local phase.
 *
 * The blocks are packed for each hop, in two areas of scratch by turns. In an uneven
 * call a local phase first tells each carrier the lengths of what it carries.
 *
 * A root would have a connection to every rank that has a large block. Where those
 * are too many, large blocks are relayed too, a window of each in one pass. A node
 * makes as many passes as its own ranks need.
 */
#include "coll/exec/executor.h"
#include "coll/multinode/phase.h"
#include "coll/multinode/relay.h"
#include "p2p/transfer_set.h"
#include "plan/problem.h"
#include "trace/task.h"

/* The windows of all ranks in one pass, unless a window would then be small. */
#define PASS_BYTES (4 * MIB)

enum tag {
	TAG_RELAYED,
	TAG_DIRECT,
};

/* What some rank of the node needs in this pass. */
enum {
	NEEDS_FIRST_HOP = BIT(0),
	NEEDS_THIRD_HOP = BIT(1),
	NEEDS_NEXT_PASS = BIT(2),
};

/*
 * What a rank tells a carrier of its node. @bytes has first, by node, the total that
 * it expects through this carrier. Then comes each block that it gives, in the order
 * of for_each_taker().
 */
struct manifest {
	uint32_t needs;
	uint32_t bytes[];
};

/**
 * struct relay - one call
 * @node: ours
 * @me: our number in it
 * @width: its number of ranks
 * @small: the longest block that is relayed in one piece
 * @relays_large: longer blocks between nodes are relayed too
 * @start: where this pass starts in each block
 * @window: the most that it takes of a block
 * @needs: those of all manifests
 * @nr_takers: the most that a carrier of our node has
 * @manifest_bytes: the size of each in @ours and @theirs
 * @ours: by carrier, our manifest for it
 * @theirs: by rank of the node, its manifest for us
 * @in_bounds: of a local phase
 * @out_bounds: the same
 * @cursors: by rank of the node, how far its blocks have been copied
 * @entries: for the transfers of a pass
 * @iovs: for those of direct blocks, if the call's buffers are scattered
 * @areas: the two of scratch
 * @aside: scratch for direct blocks that the output overwrites
 */
struct relay {
	struct zcoll_comm *comm;
	const struct zcoll_call *call;
	const struct zcoll_topology *topology;
	int node, me, width;
	size_t small;
	bool relays_large;
	size_t start, window;
	uint32_t needs;
	size_t nr_takers, manifest_bytes;
	char *ours, *theirs;
	size_t *in_bounds, *out_bounds, *cursors;
	struct zcoll_transfer_entry *entries;
	struct zcoll_iov *iovs;
	char *areas[2], *aside;
	struct zcoll_transfer_set transfers;
};

#define for_each_node(node, r) \
	for (int node = 0; (node) < (r)->topology->nr_nodes; (node)++)

/* The ranks @j of @node to which @carrier of our node takes blocks. */
#define for_each_taker(j, r, node, carrier)                           \
	for (int j = (carrier); (j) < node_size((r)->topology, node); \
	     (j) += (r)->width)

static int rank_at(const struct relay *r, int node, int index)
{
	return r->topology->order[r->topology->first[node] + index];
}

/* The rank of our node that receives what @node gives to our rank @index. */
static int carrier_from(const struct relay *r, int node, int index)
{
	return index % node_size(r->topology, node);
}

static size_t given_to(const struct relay *r, int taker)
{
	return zcoll_takes(r->call, taker) ? zcoll_in_length(r->call, taker) :
					     0;
}

static size_t taken_from(const struct relay *r, int giver)
{
	return zcoll_gives(r->call, giver) ? zcoll_out_length(r->call, giver) :
					     0;
}

/* Of a block of @len bytes between us and @peer. An empty one is not direct. */
static bool is_direct(const struct relay *r, int peer, size_t len)
{
	return len > r->small &&
	       (!r->relays_large || r->topology->node[peer] == r->node);
}

/* How much of that block is relayed in this pass. */
static size_t part_of(const struct relay *r, int peer, size_t len)
{
	if (len <= r->start || is_direct(r, peer, len))
		return 0;
	return min_size(len - r->start, r->window);
}

static struct manifest *manifest_at(const struct relay *r, char *all, int index)
{
	return (struct manifest *)(all + index * r->manifest_bytes);
}

static uint32_t *given_of(const struct relay *r, struct manifest *manifest)
{
	return manifest->bytes + r->topology->nr_nodes;
}

static void write_manifests(struct relay *r)
{
	size_t end = r->start + r->window;
	uint32_t needs = 0;

	memset(r->ours, 0, r->width * r->manifest_bytes);
	for (int carrier = 0; carrier < r->width; carrier++) {
		uint32_t *given = given_of(r, manifest_at(r, r->ours, carrier));

		for_each_node(node, r) {
			for_each_taker(j, r, node, carrier) {
				int taker = rank_at(r, node, j);

				*given = part_of(r, taker, given_to(r, taker));
				needs |= *given++ ? NEEDS_FIRST_HOP : 0;
			}
		}
	}
	for (int rank = 0; rank < r->topology->size; rank++) {
		int node = r->topology->node[rank];
		int carrier = carrier_from(r, node, r->me);
		size_t taken = taken_from(r, rank), given = given_to(r, rank);
		size_t part = part_of(r, rank, taken);

		manifest_at(r, r->ours, carrier)->bytes[node] += part;
		if (part && carrier != r->me)
			needs |= NEEDS_THIRD_HOP;
		if ((part && taken > end) ||
		    (part_of(r, rank, given) && given > end))
			needs |= NEEDS_NEXT_PASS;
	}
	for (int carrier = 0; carrier < r->width; carrier++)
		manifest_at(r, r->ours, carrier)->needs = needs;
}

/* In an even call, the other ranks' manifests follow from the topology. */
static void infer_manifests(struct relay *r)
{
	size_t block = r->call->block;

	for (int i = 0; i < r->width; i++) {
		struct manifest *manifest = manifest_at(r, r->theirs, i);

		memcpy(manifest, manifest_at(r, r->ours, r->me),
		       r->manifest_bytes);
		for_each_node(node, r) {
			manifest->bytes[node] =
				carrier_from(r, node, i) == r->me ?
					block * node_size(r->topology, node) :
					0;
		}
		if (r->topology->narrowest < r->width)
			manifest->needs |= NEEDS_THIRD_HOP;
	}
}

/* A local alltoall, of blocks of @even bytes or else by the bounds. */
static int swap_locally(const struct relay *r, const char *in, char *out,
			size_t even)
{
	struct zcoll_call phase = { .signature.type = ZCOLL_U8 };

	if (even) {
		phase.signature.opcode = ZCOLL_OP_ALLTOALL;
		phase.signature.count = even;
		phase.block = even;
		phase.in = zcoll_flat(in, r->width * even);
		phase.out = zcoll_flat(out, r->width * even);
	} else {
		phase.signature.opcode = ZCOLL_OP_ALLTOALLV;
		phase.in_bounds = r->in_bounds;
		phase.out_bounds = r->out_bounds;
		phase.in = zcoll_flat(in, r->in_bounds[r->width]);
		phase.out = zcoll_flat(out, r->out_bounds[r->width]);
	}
	return zcoll_local_phase(r->comm, r->call, &phase);
}

static int share_manifests(struct relay *r)
{
	int err = 0;

	write_manifests(r);
	if (!(r->call->shape & ZCOLL_UNEVEN))
		infer_manifests(r);
	else if (r->width == 1)
		r->theirs = r->ours;
	else
		err = swap_locally(r, r->ours, r->theirs, r->manifest_bytes);
	r->needs = 0;
	for (int i = 0; !err && i < r->width; i++)
		r->needs |= manifest_at(r, r->theirs, i)->needs;
	return err;
}

/*
 * Sets @bounds to the sums of what the manifests in @all say of the first hop, or
 * else of the third. Returns the total.
 */
static size_t sum_manifests(const struct relay *r, char *all, bool first_hop,
			    size_t *bounds)
{
	size_t nr = first_hop ? r->nr_takers : (size_t)r->topology->nr_nodes;

	bounds[0] = 0;
	for (int i = 0; i < r->width; i++) {
		struct manifest *manifest = manifest_at(r, all, i);
		const uint32_t *bytes = first_hop ? given_of(r, manifest) :
						    manifest->bytes;

		bounds[i + 1] = bounds[i];
		for (size_t k = 0; k < nr; k++)
			bounds[i + 1] += bytes[k];
	}
	return bounds[r->width];
}

static size_t aside_bytes(const struct relay *r)
{
	size_t bytes = 0;

	for (int rank = 0; r->call->overwrites && rank < r->comm->size; rank++)
		if (rank != r->comm->rank &&
		    is_direct(r, rank, given_to(r, rank)))
			bytes += given_to(r, rank);
	return bytes;
}

static int reserve_scratch(struct relay *r)
{
	struct zcoll_scratch *scratch = &r->comm->scratch;
	size_t area = 0;
	int err;

	for (int hop = 0; hop < 2; hop++) {
		area = max_size(area,
				sum_manifests(r, r->ours, hop, r->in_bounds));
		area = max_size(area,
				sum_manifests(r, r->theirs, hop, r->in_bounds));
	}
	area = round_up(area + 1, CACHE_LINE);
	err = zcoll_scratch_reserve(scratch, 2 * area + aside_bytes(r));
	if (err)
		return zcoll_fail_for_memory(r->comm, r->call, err);
	r->areas[0] = scratch->ptr;
	r->areas[1] = r->areas[0] + area;
	r->aside = r->areas[1] + area;
	return 0;
}

/* Leaves in area 1 the blocks that we carry: by giver, and then by taker. */
static int first_hop(struct relay *r)
{
	const struct zcoll_call *call = r->call;
	bool even = !(call->shape & ZCOLL_UNEVEN) &&
		    r->nr_takers * r->width == (size_t)r->topology->size;
	char *to = r->areas[r->width == 1];

	sum_manifests(r, r->ours, true, r->in_bounds);
	sum_manifests(r, r->theirs, true, r->out_bounds);
	if (!(r->needs & NEEDS_FIRST_HOP))
		return 0;
	for (int carrier = 0; carrier < r->width; carrier++) {
		const uint32_t *len =
			given_of(r, manifest_at(r, r->ours, carrier));

		for_each_node(node, r) {
			for_each_taker(j, r, node, carrier) {
				size_t at = zcoll_in_offset(
					call, rank_at(r, node, j));

				zcoll_buf_read(&call->in, at + r->start, to,
					       *len);
				to += *len++;
			}
		}
	}
	if (r->width == 1)
		return 0;
	return swap_locally(r, r->areas[0], r->areas[1],
			    even ? r->in_bounds[1] : 0);
}

static void post(struct relay *r, struct zcoll_transfer_entry *entry,
		 enum zcoll_direction direction, int peer, enum tag tag,
		 struct zcoll_buf buf)
{
	uint64_t sequence = r->transfers.op_name.sequence & INT32_MAX;

	entry->transfer = (struct zcoll_transfer){
		.direction = direction,
		.context = ZCOLL_CONTEXT_PLAN,
		.type = ZCOLL_U8,
		.peer = peer,
		.tag = (int64_t)(sequence << 32 | tag),
		.buf = buf,
	};
	zcoll_transfer_set_post(&r->transfers, entry, zcoll_current_task());
}

/* The length of the message that we get from @node. */
static size_t bytes_from(const struct relay *r, int node)
{
	size_t bytes = 0;

	for (int j = r->me; j < r->width; j += node_size(r->topology, node))
		bytes += manifest_at(r, r->theirs, j)->bytes[node];
	return bytes;
}

/* Makes the messages in area 0, by node. Each is by taker, and then by giver. */
static void make_messages(struct relay *r)
{
	char *to = r->areas[0];

	memcpy(r->cursors, r->out_bounds, r->width * sizeof(*r->cursors));
	for (size_t k = 0; k < r->nr_takers; k++) {
		for (int i = 0; i < r->width; i++) {
			size_t len =
				given_of(r, manifest_at(r, r->theirs, i))[k];

			to = mempcpy(to, r->areas[1] + r->cursors[i], len);
			r->cursors[i] += len;
		}
	}
}

/* Sends from area 0, and receives into area 1. Returns the next free entry. */
static struct zcoll_transfer_entry *post_messages(struct relay *r)
{
	struct zcoll_transfer_entry *entry = r->entries;
	char *from = r->areas[0], *to = r->areas[1];
	size_t k = 0;

	for_each_node(node, r) {
		size_t sent = 0, received = bytes_from(r, node);

		for_each_taker(j, r, node, r->me) {
			for (int i = 0; i < r->width; i++)
				sent += given_of(r, manifest_at(r, r->theirs,
								i))[k];
			k++;
		}
		if (node == r->node)
			memcpy(to, from, sent);
		if (node != r->node && received)
			post(r, entry++, ZCOLL_RECV_EXACT,
			     rank_at(r, node, r->me), TAG_RELAYED,
			     zcoll_flat(to, received));
		if (node != r->node && sent)
			post(r, entry++, ZCOLL_SEND, rank_at(r, node, r->me),
			     TAG_RELAYED, zcoll_flat(from, sent));
		from += sent;
		to += received;
	}
	return entry;
}

/* All sends come first, since a receive may overwrite the input of one. */
static void post_direct(struct relay *r, struct zcoll_transfer_entry *entry)
{
	const struct zcoll_call *call = r->call;
	int rank = r->comm->rank, size = r->comm->size;
	struct zcoll_iov *iovs = r->iovs;
	char *aside = r->aside;

	for (int i = 1; i < size; i++) {
		int taker = (rank + i) % size;
		size_t len = given_to(r, taker);
		struct zcoll_buf buf;

		if (!is_direct(r, taker, len))
			continue;
		buf = zcoll_buf_slice(&call->in, zcoll_in_offset(call, taker),
				      len, iovs);
		iovs += buf.nr_iovs;
		if (call->overwrites) {
			zcoll_buf_read(&buf, 0, aside, len);
			buf = zcoll_flat(aside, len);
			aside += len;
		}
		post(r, entry++, ZCOLL_SEND, taker, TAG_DIRECT, buf);
	}
	for (int i = 1; i < size; i++) {
		int giver = (rank + size - i) % size;
		size_t len = taken_from(r, giver);
		struct zcoll_buf buf;

		if (!is_direct(r, giver, len))
			continue;
		buf = zcoll_buf_slice(&call->out, zcoll_out_offset(call, giver),
				      len, iovs);
		iovs += buf.nr_iovs;
		post(r, entry++, ZCOLL_RECV_EXACT, giver, TAG_DIRECT, buf);
	}
	if (is_direct(r, rank, given_to(r, rank)))
		zcoll_buf_copy(&call->out, zcoll_out_offset(call, rank),
			       &call->in, zcoll_in_offset(call, rank),
			       given_to(r, rank), NULL);
}

/* Direct blocks travel alongside the messages of the first pass. */
static int second_hop(struct relay *r)
{
	struct zcoll_transfer_entry *entry;
	int err;

	make_messages(r);
	zcoll_network_phase_begin(r->comm);
	entry = post_messages(r);
	if (!r->start)
		post_direct(r, entry);
	err = zcoll_transfer_set_wait(&r->transfers, 0);
	zcoll_network_phase_end(r->comm);
	return err;
}

/* Leaves in area 1 the blocks for us: by carrier, and then by node. */
static int third_hop(struct relay *r)
{
	const char *from = r->areas[1];

	if (!(r->needs & NEEDS_THIRD_HOP))
		return 0;
	sum_manifests(r, r->theirs, false, r->in_bounds);
	sum_manifests(r, r->ours, false, r->out_bounds);
	memcpy(r->cursors, r->in_bounds, r->width * sizeof(*r->cursors));
	for_each_node(node, r) {
		for (int j = r->me; j < r->width;
		     j += node_size(r->topology, node)) {
			size_t len = manifest_at(r, r->theirs, j)->bytes[node];

			memcpy(r->areas[0] + r->cursors[j], from, len);
			r->cursors[j] += len;
			from += len;
		}
	}
	return swap_locally(r, r->areas[0], r->areas[1], 0);
}

static void unpack(const struct relay *r)
{
	const char *from = r->areas[1];

	for (int carrier = 0; carrier <= r->me; carrier++) {
		for_each_node(node, r) {
			if (!manifest_at(r, r->ours, carrier)->bytes[node])
				continue;
			for (int i = 0; i < node_size(r->topology, node); i++) {
				int giver = rank_at(r, node, i);
				size_t at = zcoll_out_offset(r->call, giver);
				size_t len =
					part_of(r, giver, taken_from(r, giver));

				zcoll_buf_write(&r->call->out, at + r->start,
						from, len, NULL);
				from += len;
			}
		}
	}
}

static int reserve_tables(struct relay *r)
{
	const struct zcoll_call *call = r->call;
	size_t nodes = r->topology->nr_nodes, width = r->width;
	size_t direct = 0, entries, iovs, sizes = 3 * (width + 1);
	int err;

	for (int rank = 0; rank < r->comm->size; rank++)
		direct += is_direct(r, rank, given_to(r, rank)) +
			  is_direct(r, rank, taken_from(r, rank));
	for_each_node(node, r)
		r->nr_takers +=
			(node_size(r->topology, node) + width - 1) / width;
	r->manifest_bytes = sizeof(struct manifest) +
			    (nodes + r->nr_takers) * sizeof(uint32_t);
	entries = 2 * nodes + direct;
	iovs = call->in.nr_iovs + call->out.nr_iovs + direct;
	err = zcoll_tables_reserve(
		&r->comm->tables,
		entries * sizeof(*r->entries) + iovs * sizeof(*r->iovs) +
			sizes * sizeof(size_t) + 2 * width * r->manifest_bytes);
	if (err)
		return zcoll_fail_for_memory(r->comm, call, err);
	r->entries = r->comm->tables.ptr;
	r->iovs = (struct zcoll_iov *)(r->entries + entries);
	r->in_bounds = (size_t *)(r->iovs + iovs);
	r->out_bounds = r->in_bounds + width + 1;
	r->cursors = r->out_bounds + width + 1;
	r->ours = (char *)(r->in_bounds + sizes);
	r->theirs = r->ours + width * r->manifest_bytes;
	return 0;
}

static bool has_crowded_root(const struct zcoll_topology *topology,
			     const struct zcoll_call *call)
{
	int node = topology->node[call->signature.root];

	return (call->shape & (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES)) &&
	       topology->size - node_size(topology, node) >
		       connection_budget(topology);
}

bool zcoll_relay_suits(const struct zcoll_comm *comm,
		       const struct zcoll_call *call)
{
	switch (call->signature.opcode) {
	case ZCOLL_OP_ALLTOALL:
		return call->block && call->block <= ZCOLL_RELAYED_BYTES &&
		       comm->multinode->topology.widest > 1;
	case ZCOLL_OP_ALLTOALLV:
	case ZCOLL_OP_GATHERV:
	case ZCOLL_OP_SCATTERV:
		return true;
	default:
		return false;
	}
}

int zcoll_relay_run(struct zcoll_comm *comm, const struct zcoll_call *call)
{
	const struct zcoll_topology *topology = &comm->multinode->topology;
	const struct zcoll_op_name op_name = zcoll_running_name(comm, call);
	struct relay r = {
		.comm = comm,
		.call = call,
		.topology = topology,
		.node = topology->node[comm->rank],
		.me = local_index(topology, comm->rank),
		.width = comm->node->size,
		.small = topology->widest > 1 ? ZCOLL_RELAYED_BYTES : 0,
		.relays_large = has_crowded_root(topology, call),
		.window =
			max_size(ZCOLL_RELAYED_BYTES, PASS_BYTES / comm->size),
		.needs = NEEDS_NEXT_PASS,
	};
	int err = zcoll_transfer_set_init(&r.transfers, comm, &op_name, call->options.timeout_ns) ?:
			  reserve_tables(&r);

	for (; !err && (r.needs & NEEDS_NEXT_PASS); r.start += r.window) {
		err = share_manifests(&r)	  ?:
			      reserve_scratch(&r) ?:
			      first_hop(&r)	  ?:
			      second_hop(&r)	  ?:
						    third_hop(&r);
		if (!err)
			unpack(&r);
	}
	zcoll_scratch_release(&comm->scratch);
	return err;
}
