/* SPDX-License-Identifier: MIT */
/* Reading the buffers of other ranks in a large call, by whatever path. */
#ifndef ZCOLL_COLL_NODE_STAGING_PULL_H
#define ZCOLL_COLL_NODE_STAGING_PULL_H

#include "core/node.h"

/**
 * struct zcoll_pull - a range of bytes, the same in the buffer of each rank
 * @side: input or output
 * @offset: where the range is in a buffer
 * @staged_at: where it is in this round's stage, for a rank that stages
 * @fetch: how to copy it from another rank into the cache, or NULL for memcpy()
 */
struct zcoll_pull {
	enum zcoll_side side;
	size_t offset;
	size_t staged_at;
	size_t len;
	zcoll_copy_fn fetch;
};

/* Copies from @rank, which may be this one. */
int zcoll_pull_copy(struct zcoll_node *node, int rank,
		    const struct zcoll_pull *pull, const struct zcoll_buf *to,
		    size_t to_offset, bool stream);

static inline size_t zcoll_bounce_lane(const struct zcoll_node *node)
{
	return round_down(ZCOLL_BOUNCE_BYTES / node->size, CACHE_LINE);
}

/*
 * For an input that is not staged and cannot be read in place. Copies at most
 * zcoll_bounce_lane() bytes of it to private memory, and points @data there.
 */
int zcoll_pull_bounce(struct zcoll_node *node, int rank, size_t offset,
		      size_t len, const void **data);

/*
 * Reduces the inputs of all ranks, or of our prefix, in one pass. Here the offset
 * is within each rank's block for us. @to_offset counts bytes of input, even if the
 * call takes a partial result.
 */
int zcoll_pull_reduce(struct zcoll_node *node, const struct zcoll_pull *pull,
		      const struct zcoll_buf *to, size_t to_offset,
		      bool stream);

/*
 * Ends the reads of a call whose result so far is @err. If that is 0, checks
 * that no owner withdrew its buffer meanwhile.
 */
int zcoll_pull_finish(struct zcoll_node *node, int err);

/*
 * For use outside rounds. Copies the first @len bytes at @ref of @rank to that
 * rank's block of our output, and checks that the owner did not withdraw them.
 */
int zcoll_pull_alone(struct zcoll_node *node, int rank,
		     const struct zcoll_ref *ref, size_t len);

#endif /* ZCOLL_COLL_NODE_STAGING_PULL_H */
