/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The objects that the files of dma/ share.
 *
 * A context queues its copies, and has one virtual channel (vchan) on each
 * dmaengine channel that it uses. A channel's worker serves its vchans round
 * robin, and each time cuts one chunk off the first copy in that context's
 * queue. A copy therefore spreads over the channels as they have room.
 *
 * core.h lists the references and the lock order.
 */
#ifndef ZCOLL_DMA_INTERNAL_H
#define ZCOLL_DMA_INTERNAL_H

#include <linux/completion.h>
#include <linux/dmaengine.h>
#include <linux/interval_tree.h>

#include "ring.h"

#define ZCOLL_MAX_VCHANS 16
/* The most chunks in flight on one vchan, and on one channel. */
#define ZCOLL_VCHAN_DEPTH 16
#define ZCOLL_CHANNEL_DEPTH 64
#define ZCOLL_MAX_CHUNK_BYTES SZ_1M

/**
 * struct zcoll_copy - a request to copy
 * @req: The request. Its value counts the bytes that engines have moved.
 * @to: The destination: the region of the entry's local place
 * @from: The source: the region of the entry's remote place
 * @dma: Set if the copy was queued for engines. Its lock then guards the fields
 *       below.
 * @link: In &zcoll_dma.copies, or empty
 * @next: Offset of the first byte that is in no chunk yet
 * @end: Offset of the tail, which the CPU has copied
 * @nr_chunks: Chunks that have been cut and have not ended
 * @err: The first reason why a byte was not copied
 * @work: Copies from @next on, if neither an engine nor the submitter can
 *
 * It ends when it is out of the queue and has no chunks. Until then it holds
 * both regions, and so their pins.
 */
struct zcoll_copy {
	struct zcoll_request req;
	struct zcoll_region *to;
	struct zcoll_region *from;
	struct zcoll_dma *dma;
	struct list_head link;
	u32 next;
	u32 end;
	unsigned int nr_chunks;
	int err;
	struct work_struct work;
};

/**
 * struct zcoll_vchan - one context's use of one channel
 * @dma: The context's side; constant
 * @channel: The channel; constant. Its lock guards the fields below.
 * @link: In &zcoll_channel.vchans while there may be a chunk to take, else empty
 * @nr_chunks: Chunks taken and not yet retired
 * @bytes: Bytes that the engine has copied. Only the worker writes it; others
 *         read it with READ_ONCE().
 */
struct zcoll_vchan {
	struct zcoll_dma *dma;
	struct zcoll_channel *channel;
	struct list_head link;
	unsigned int nr_chunks;
	u64 bytes;
};

/**
 * struct zcoll_dma - a context's share of the copy engines
 * @ref: Held by the context until it leaves, and by each queued copy
 * @lock: Guards @copies, and the progress of each copy
 * @copies: Copies with bytes that are in no chunk yet, oldest first
 * @align: The strictest alignment of addresses and lengths among the channels;
 *         constant
 * @line: @align or a cache line, whichever is more. An engine writes only whole
 *        lines, so no mapped destination shares one with anything else.
 * @nr_vchans: At least one; constant
 * @vchans: One for each channel
 */
struct zcoll_dma {
	struct kref ref;
	struct mutex lock; /* see above */
	struct list_head copies;
	u32 align;
	u32 line;
	unsigned int nr_vchans;
	struct zcoll_vchan vchans[ZCOLL_MAX_VCHANS];
};

/**
 * struct zcoll_segment - the start of physically contiguous memory
 * @page: Its first page
 * @offset: In @page
 * @addr: The engine's address for it, while it is mapped
 */
struct zcoll_segment {
	struct page *page;
	unsigned int offset;
	dma_addr_t addr;
};

/**
 * struct zcoll_chunk - a part of a copy, for one descriptor
 * @link: In the channel's free or done list; empty in between
 * @vchan: The vchan through which it was taken
 * @copy: The copy that it is a part of
 * @offset: In @copy
 * @bytes: Length
 * @to: Destination
 * @from: Source
 * @dest: The physical range of @to, while it is mapped
 * @scattered: It is a single line with a discontiguous source, so the CPU copies
 *             it
 * @failed: The engine reported an error
 */
struct zcoll_chunk {
	struct list_head link;
	struct zcoll_vchan *vchan;
	struct zcoll_copy *copy;
	u32 offset;
	u32 bytes;
	struct zcoll_segment to;
	struct zcoll_segment from;
	struct interval_tree_node dest;
	bool scattered;
	bool failed;
};

/**
 * struct zcoll_channel - a dmaengine channel that contexts share
 * @link: In zcoll_channels until it is @unbinding; under zcoll_channels_lock
 * @nr_users: Vchans that use it; under zcoll_channels_lock
 * @chan: Requested from dmaengine for our exclusive use, until it is @disowned
 * @name: The name of @chan, "dma<dev_id>chan<chan_id>"
 * @dev_id: The device's number
 * @chan_id: The channel's number within the device
 * @node: Its NUMA node
 * @unbinding: Its driver is being unbound, so the CPU copies; read it with READ_ONCE()
 * @disowned: Set by whoever ends our use of @chan
 * @released: Completed when the worker has released @chan
 * @dev: The device for which memory is mapped
 * @max_bytes: The largest chunk
 * @lock: Guards @vchans. Never held across a call to the driver.
 * @vchans: Vchans that may have work, in round-robin order
 * @done_lock: Guards @done, against callbacks in any context
 * @done: Chunks that the engine has finished with
 * @work: The only caller of the driver, and the owner of the fields below
 * @free: Unused entries of @chunks
 * @refused: A chunk for which the driver had no descriptor
 * @nr_submitted: Chunks that the driver took, and that are not yet retired
 * @busy_since: In jiffies: the last completion, or the end of idleness. Others
 *              may read this and @nr_submitted without a lock.
 * @chunks: Storage for all chunks that can be in flight
 */
struct zcoll_channel {
	struct list_head link;
	unsigned int nr_users;
	struct dma_chan *chan;
	char name[32];
	int dev_id;
	int chan_id;
	int node;
	bool unbinding;
	atomic_t disowned;
	struct completion released;
	struct device *dev;
	u32 max_bytes;

	struct mutex lock; /* see above */
	struct list_head vchans;

	spinlock_t done_lock; /* see above */
	struct list_head done;

	struct work_struct work;
	struct list_head free;
	struct zcoll_chunk *refused;
	unsigned int nr_submitted;
	unsigned long busy_since;
	struct zcoll_chunk chunks[ZCOLL_CHANNEL_DEPTH];
};

/* pool.c */
struct zcoll_dma *zcoll_dma_of(struct zcoll_context *ctx);
void zcoll_dma_put(struct zcoll_dma *dma);
int zcoll_bus_notifiers_register(void);
void zcoll_bus_notifiers_unregister(void);

/* channel.c */
u32 zcoll_chan_max_bytes(struct dma_chan *chan);
struct zcoll_channel *zcoll_channel_create(struct dma_chan *chan);
void zcoll_channel_destroy(struct zcoll_channel *channel);
void zcoll_channel_evict(struct zcoll_channel *channel);
bool zcoll_channel_stalled(const struct zcoll_channel *channel);
void zcoll_vchan_wake(struct zcoll_vchan *vchan);
void zcoll_vchan_close(struct zcoll_vchan *vchan);

/* chunk.c */
int zcoll_copy_result(const struct zcoll_copy *copy, int err);
int zcoll_copy_by_cpu(const struct zcoll_copy *copy, u32 offset, u32 end);
void zcoll_copy_try_complete(struct zcoll_copy *copy, int err);
bool zcoll_chunk_cut(struct zcoll_chunk *chunk, struct zcoll_vchan *vchan);
int zcoll_chunk_check(const struct zcoll_chunk *chunk);
int zcoll_chunk_by_cpu(const struct zcoll_chunk *chunk);
void zcoll_chunk_end(const struct zcoll_chunk *chunk, int result);

#endif /* ZCOLL_DMA_INTERNAL_H */
