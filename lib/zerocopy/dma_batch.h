/* SPDX-License-Identifier: MIT */
/*
 * Path dma. A haul is a batch of copies into our own memory, which the module
 * gives to copy engines. One thread at a time adds copies, polls until the haul
 * is over, and ends it. Nothing here waits.
 */
#ifndef ZCOLL_ZEROCOPY_DMA_BATCH_H
#define ZCOLL_ZEROCOPY_DMA_BATCH_H

#include "kdev/cq.h"
#include "zerocopy/import.h"

/* Set while this thread works for a call that does not block. */
extern __thread bool zcoll_in_background;

/* Set by a poll that finds an engine at work: this thread may as well sleep. */
extern __thread bool zcoll_awaits_dma;

/**
 * struct zcoll_dma_batch - starts zeroed, and is used again and again
 * @client: of the domain's ring
 * @domain: set by the caller before it adds a copy
 * @sqes: the copies
 * @nr: how many
 * @capacity: of @sqes
 * @regions: ours that they name
 * @nr_regions: how many
 * @max_regions: room in @regions
 * @submitted: of @nr, which drops to this if the rest is given up
 * @completed: of those; a release store under the ring's lock
 * @error: the first; atomic
 * @owner: once abandoned, whose it was; else NULL
 * @complain_at: and when to say that the engine is stuck
 * @link: and among the domain's strays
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
	uint64_t complain_at;
	struct list link;
};

/*
 * Whether a block of @len bytes in @buf should go by dma, given the usable
 * @paths and whether the user has @listed them. Owners and readers both ask.
 */
bool zcoll_dma_batch_suits(unsigned int paths, bool listed,
			   const struct zcoll_buf *buf, size_t len);

/* As zcoll_import_read(). False, with nothing added, unless all can be pinned. */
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
 * Submits what it can. Returns whether the haul is over, so that nothing writes
 * to its buffers any more. If not, our bell rings when it is worth polling again.
 */
bool zcoll_dma_batch_poll(struct zcoll_dma_batch *dma_batch);

/*
 * For a haul that is over. True if every copy was made, from regions that stood
 * to the end; the caller has yet to check that no owner has withdrawn.
 */
bool zcoll_dma_batch_end(struct zcoll_dma_batch *dma_batch);

/*
 * Cancels a haul in place of ending it. What an engine has been given cannot be
 * recalled, so the haul and its buffers are in use until @owner has settled.
 */
void zcoll_dma_batch_abandon(struct zcoll_dma_batch *dma_batch,
			     const void *owner);

/* Polls and ends the hauls that @owner has abandoned. False while any is left. */
bool zcoll_dma_batches_settle(struct zcoll_domain *domain, const void *owner);

void zcoll_dma_batch_destroy(struct zcoll_dma_batch *dma_batch);

#endif /* ZCOLL_ZEROCOPY_DMA_BATCH_H */
