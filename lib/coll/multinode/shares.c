// SPDX-License-Identifier: MIT
/* Cuts a large call into chunks and shares, and finds them in its buffers. */
#include "coll/multinode/shares.h"
#include "plan/problem.h"

/* A share fits in a core's cache, unless its message for each node gets too short. */
#define SHARE_BYTES (256 * KIB)
#define BYTES_PER_NODE (32 * KIB)
/* The most that any rank's shares of a chunk add up to. */
#define OWNED_BYTES (2 * MIB)

/* A view under construction. Without @iovs, its entries are only counted. */
struct draft {
	struct zcoll_buf view;
	struct zcoll_iov *iovs;
	size_t needed;
};

static size_t divide_up(size_t dividend, size_t divisor)
{
	return (dividend + divisor - 1) / divisor;
}

static size_t best_share_bytes(const struct zcoll_topology *topology)
{
	size_t narrowest = topology->widest;

	for (int node = 0; node < topology->nr_nodes; node++)
		narrowest = min_size(narrowest, node_size(topology, node));
	return min_size(max_size(SHARE_BYTES,
				 topology->nr_nodes * BYTES_PER_NODE),
			OWNED_BYTES / divide_up(topology->widest, narrowest));
}

static size_t block_bytes(const struct zcoll_cut *cut, int rank)
{
	return cut->bounds ? cut->bounds[rank + 1] - cut->bounds[rank] :
			     cut->call->block;
}

void zcoll_cut_init(struct zcoll_cut *cut,
		    const struct zcoll_topology *topology,
		    const struct zcoll_call *call, unsigned int widening)
{
	size_t share = best_share_bytes(topology) >> widening;
	bool blocks = zcoll_has_blocks(call);
	size_t unit = blocks ? CACHE_LINE : CACHE_LINE * topology->widest;
	size_t most = blocks ? share / topology->nr_nodes :
			       share * topology->widest;
	size_t longest = call->block, nr;

	*cut = (struct zcoll_cut){
		.topology = topology,
		.call = call,
		.bounds = call->in_bounds ?: call->out_bounds,
	};
	for (int rank = 0; cut->bounds && rank < topology->size; rank++)
		longest = max_size(longest, block_bytes(cut, rank));
	if (!longest)
		return;
	/* The chunks are about equal, so that the last is not a tiny one. */
	nr = divide_up(longest, max_size(most, unit));
	cut->chunk_bytes = divide_up(divide_up(longest, nr), unit) * unit;
	cut->nr_chunks = divide_up(longest, cut->chunk_bytes);
	cut->share_bytes = blocks ? cut->chunk_bytes * topology->nr_nodes :
				    cut->chunk_bytes / topology->widest;
}

struct zcoll_range zcoll_chunk_range(const struct zcoll_cut *cut, size_t chunk,
				     int rank)
{
	size_t len = block_bytes(cut, rank);
	size_t offset = min_size(chunk * cut->chunk_bytes, len);

	return (struct zcoll_range){ offset,
				     min_size(cut->chunk_bytes, len - offset) };
}

struct zcoll_range zcoll_share_piece(const struct zcoll_cut *cut, size_t chunk,
				     int share, int node)
{
	const struct zcoll_topology *topology = cut->topology;
	struct zcoll_range piece = { 0 };
	int rank;

	if (share >= node_size(topology, node))
		return piece;
	rank = topology->order[topology->first[node] + share];
	piece = zcoll_chunk_range(cut, chunk, rank);
	piece.offset += cut->bounds ? cut->bounds[rank] :
				      rank * cut->call->block;
	return piece;
}

/* The whole of @share, in a call that has no blocks. */
static struct zcoll_range share_range(const struct zcoll_cut *cut, size_t chunk,
				      int share)
{
	unsigned int shift = zcoll_type_shift(cut->call->signature.type);
	struct zcoll_range whole = zcoll_chunk_range(cut, chunk, 0);
	size_t len = divide_up(whole.len >> shift, cut->topology->widest)
		     << shift;

	if (share >= cut->topology->widest)
		return (struct zcoll_range){ 0 };
	return (struct zcoll_range){
		whole.offset + min_size(share * len, whole.len - len), len
	};
}

size_t zcoll_share_bytes(const struct zcoll_cut *cut, size_t chunk, int share)
{
	size_t bytes = 0;

	if (!zcoll_has_blocks(cut->call))
		return share_range(cut, chunk, share).len;
	for (int node = 0; node < cut->topology->nr_nodes; node++)
		bytes += zcoll_share_piece(cut, chunk, share, node).len;
	return bytes;
}

static void add_range(struct draft *draft, const struct zcoll_buf *buf,
		      struct zcoll_range range)
{
	for (size_t done = 0, run; done < range.len; done += run) {
		char *ptr;

		run = zcoll_buf_run(buf, range.offset + done, range.len - done,
				    &ptr);
		draft->needed++;
		if (draft->iovs)
			zcoll_buf_append(&draft->view, draft->iovs, ptr, run);
	}
}

/* Finds room for the entries that have been counted. */
static int make_room(struct draft *draft, struct zcoll_tables *tables)
{
	int err = zcoll_tables_reserve(tables,
				       draft->needed * sizeof(*draft->iovs));

	*draft = (struct draft){ .iovs = tables->ptr };
	return err;
}

int zcoll_view_range(struct zcoll_buf *view, struct zcoll_tables *tables,
		     const struct zcoll_buf *buf, struct zcoll_range range)
{
	struct draft draft = { 0 };
	int err;

	add_range(&draft, buf, range);
	err = make_room(&draft, tables);
	add_range(&draft, buf, range);
	*view = draft.view;
	return err;
}

static void add_shares(struct draft *draft, const struct zcoll_buf *buf,
		       const struct zcoll_cut *cut, struct zcoll_shares shares)
{
	for (int share = shares.first; share < shares.first + shares.nr;
	     share++) {
		if (!zcoll_has_blocks(cut->call)) {
			add_range(draft, buf,
				  share_range(cut, shares.chunk, share));
			continue;
		}
		for (int node = 0; node < cut->topology->nr_nodes; node++)
			add_range(draft, buf,
				  zcoll_share_piece(cut, shares.chunk, share,
						    node));
	}
}

int zcoll_view_shares(struct zcoll_buf *view, struct zcoll_tables *tables,
		      const struct zcoll_buf *buf, const struct zcoll_cut *cut,
		      struct zcoll_shares shares)
{
	struct draft draft = { 0 };
	int err;

	add_shares(&draft, buf, cut, shares);
	err = make_room(&draft, tables);
	add_shares(&draft, buf, cut, shares);
	*view = draft.view;
	return err;
}
