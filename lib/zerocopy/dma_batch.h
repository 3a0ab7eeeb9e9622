/* SPDX-License-Identifier: MIT */
/*
 * Path dma. A DMA batch is a set of copies into our own memory, which the
 * module gives to copy engines. One thread at a time adds copies, polls until
 * the batch is over, and ends it. Nothing here waits.
 */
#ifndef ZCOLL_ZEROCOPY_DMA_BATCH_H
#define ZCOLL_ZEROCOPY_DMA_BATCH_H

#include "kdev/cq.h"
#include "zerocopy/import.h"

/* Set while this thread works for a call that does not block. */
extern __thread bool zcoll_in_background;

/* Set by a poll that finds copies in flight, so the thread need not spin. */
extern __thread bool zcoll_awaits_dma;

/**
 * struct zcoll_dma_batch - a set of DMA copies; starts zeroed, and is reusable
 * @client: receives completions from the domain's queue
 * @domain: set by the caller before it adds a copy
 * @sqes: the copies
 * @regions: our regions that the copies use
 * @submitted: copies submitted; @nr drops to this after an error
 * @completed: copies completed; a release store under the queue's lock
 * @error: the first error; atomic
 * @owner: the key under which it was abandoned, or NULL
 * @warn_at: once abandoned, when to report that the engine is stuck
 * @link: once abandoned, in the domain's list of such batches
 */
struct zcoll_dma_batch {
	struct zcoll_client client;
	struct zcoll_domain *domain;
	struct zcoll_sqe *sqes;
	size_t nr, capacity;
	struct zcoll_region **regions;
	size_t nr_regions, max_regions;
	size_t submitted, completed;
	int error;
	const void *owner;
	uint64_t warn_at;
	struct list link;
};

/*
 * Whether a block of @len bytes in @buf should go by dma, given the usable
 * @paths and whether the user has @listed them. Owners and readers both ask.
 */
bool zcoll_dma_batch_suits(unsigned int paths, bool listed,
			   const struct zcoll_buf *buf, size_t len);

/* Like zcoll_import_read(). Adds nothing and fails unless all can be pinned. */
bool zcoll_dma_batch_add(struct zcoll_dma_batch *dma_batch,
			 struct zcoll_import *import, size_t offset,
			 const struct zcoll_buf *to, size_t to_offset,
			 size_t len);

/* The same from a buffer of our own. Bytes that are in place are left alone. */
bool zcoll_dma_batch_add_own(struct zcoll_dma_batch *dma_batch,
			     const struct zcoll_buf *from, size_t offset,
			     const struct zcoll_buf *to, size_t to_offset,
			     size_t len);

/*
 * Submits what it can. Returns whether the batch is over, so that nothing
 * writes to its buffers any more. If not, the process is woken when it should
 * poll again.
 */
bool zcoll_dma_batch_poll(struct zcoll_dma_batch *dma_batch);

/*
 * Ends a batch that is over. Returns true if every copy was made and no region
 * was revoked. The caller must still check that no owner has failed.
 */
bool zcoll_dma_batch_end(struct zcoll_dma_batch *dma_batch);

/*
 * Cancels a batch instead of ending it. Copies that an engine has accepted
 * cannot be recalled, so the batch and its buffers stay in use until
 * zcoll_dma_batches_drain() returns true for @owner.
 */
void zcoll_dma_batch_abandon(struct zcoll_dma_batch *dma_batch,
			     const void *owner);

/*
 * Polls and ends the batches abandoned under @owner. False while any is left.
 */
bool zcoll_dma_batches_drain(struct zcoll_domain *domain, const void *owner);

void zcoll_dma_batch_destroy(struct zcoll_dma_batch *dma_batch);

#endif /* ZCOLL_ZEROCOPY_DMA_BATCH_H */
