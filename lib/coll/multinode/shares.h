/* SPDX-License-Identifier: MIT */
/*
 * How a large call across nodes is cut up. The cut depends only on the topology and
 * on what the ranks have agreed on.
 *
 * A chunk is the same range of every block. It has as many shares as the fullest
 * node has ranks, and on a node of n ranks, rank s % n owns share s. If the call has
 * a block for each rank, share s is made of the blocks of each node's rank s, in the
 * order of the nodes. Otherwise the shares are ranges of equal length, which overlap
 * at the chunk's end if need be. Equal lengths let a local phase go by levels.
 */
#ifndef ZCOLL_COLL_MULTINODE_SHARES_H
#define ZCOLL_COLL_MULTINODE_SHARES_H

#include "core/comm.h"

/**
 * struct zcoll_cut - all lengths are in bytes of the call's type
 * @bounds: those of the call's blocks, if it is uneven
 * @chunk_bytes: of each block in a chunk, at most
 * @share_bytes: in a share, at most
 */
struct zcoll_cut {
	const struct zcoll_topology *topology;
	const struct zcoll_call *call;
	const size_t *bounds;
	size_t nr_chunks;
	size_t chunk_bytes;
	size_t share_bytes;
};

/* @nr shares of a chunk, from @first on; those beyond the last are empty. */
struct zcoll_shares {
	size_t chunk;
	int first;
	int nr;
};

/* @len bytes at @offset in a buffer of the call. */
struct zcoll_range {
	size_t offset, len;
};

static inline bool zcoll_has_blocks(const struct zcoll_call *call)
{
	return call->shape & (ZCOLL_IN_BLOCKS | ZCOLL_OUT_BLOCKS);
}

/* A share grows by 2 to the power @widening when it holds partial results. */
void zcoll_cut_init(struct zcoll_cut *cut,
		    const struct zcoll_topology *topology,
		    const struct zcoll_call *call, unsigned int widening);

/* The part of @chunk in a buffer that is the block of @rank alone. */
struct zcoll_range zcoll_chunk_range(const struct zcoll_cut *cut, size_t chunk,
				     int rank);

/* What @node contributes to @share of @chunk, in a call that has blocks. */
struct zcoll_range zcoll_share_piece(const struct zcoll_cut *cut, size_t chunk,
				     int share, int node);

size_t zcoll_share_bytes(const struct zcoll_cut *cut, size_t chunk, int share);

/*
 * These make @view a part of @buf. Its iov entries are in @tables, and last until
 * those are used again.
 */
int zcoll_view_range(struct zcoll_buf *view, struct zcoll_tables *tables,
		     const struct zcoll_buf *buf, struct zcoll_range range);
int zcoll_view_shares(struct zcoll_buf *view, struct zcoll_tables *tables,
		      const struct zcoll_buf *buf, const struct zcoll_cut *cut,
		      struct zcoll_shares shares);

#endif /* ZCOLL_COLL_MULTINODE_SHARES_H */
