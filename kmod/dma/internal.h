/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What dma.c, channel.c and copy.c share.
 *
 * A context queues its copies, and has a lane to each of its channels. A
 * channel's worker serves its lanes in turn, and cuts a piece off the first copy
 * in the queue each time. So a copy spreads over channels as they have room.
 *
 * References:
 *
 *   piece -> copy -> zcoll_dma -> channels -> this module and the driver's
 *
 * Lock order, under any lock of a context or a ring:
 *
 *   zcoll_channels_lock (also under the lock of a device that is being unbound)
 *     zcoll_channel.lock
 *       zcoll_dma.lock
 *     dmaengine's list, and the locks of drivers
 *       zcoll_channel.done_lock
 *   zcoll_claims_lock
 */
#ifndef ZCOLL_DMA_INTERNAL_H
#define ZCOLL_DMA_INTERNAL_H

#include <linux/completion.h>
#include <linux/dmaengine.h>
#include <linux/interval_tree.h>

#include "ring.h"

#define ZCOLL_MAX_LANES 16
/* Pieces in flight: of one context on one channel, and on one channel in all. */
#define ZCOLL_LANE_DEPTH 16
#define ZCOLL_CHANNEL_DEPTH 64
#define ZCOLL_MAX_PIECE_BYTES SZ_1M

/**
 * struct zcoll_copy - a request to copy
 * @req: Its value counts the bytes that engines have moved
 * @to: The region of the entry's local place
 * @from: That of its remote place
 * @dma: Set if it was queued. Its lock then guards the fields below.
 * @link: In &zcoll_dma.copies, or empty
 * @next: Offset of the first byte that is in no piece yet
 * @end: Offset of the tail, which the CPU has copied
 * @nr_pieces: Cut and not yet ended
 * @err: The first reason why a byte was not copied
 * @work: Copies from @next on, if neither an engine nor the submitter can
 *
 * It ends when it is out of the queue and has no pieces. Until then it holds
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
	unsigned int nr_pieces;
	int err;
	struct work_struct work;
};

/**
 * struct zcoll_lane - one context's use of one channel
 * @dma: The context's side; constant
 * @channel: Likewise. Its lock guards the fields below.
 * @turn: In &zcoll_channel.lanes while there may be a piece to take, else empty
 * @nr_pieces: Taken and not yet retired
 * @bytes: What the engine has copied; only the worker writes it, and others peek
 */
struct zcoll_lane {
	struct zcoll_dma *dma;
	struct zcoll_channel *channel;
	struct list_head turn;
	unsigned int nr_pieces;
	u64 bytes;
};

/**
 * struct zcoll_dma - a context's share of the copy engines
 * @ref: Held by the context until it leaves, and by each queued copy
 * @lock: Guards @copies, and the progress of each copy
 * @copies: Those that have bytes left to hand out, oldest first
 * @align: What the strictest channel asks of addresses and lengths; constant
 * @line: @align or a cache line, whichever is more. An engine writes only whole
 *        lines, so no mapped destination shares one with anything else.
 * @nr_lanes: At least one; constant
 * @lanes: One for each channel
 */
struct zcoll_dma {
	struct kref ref;
	struct mutex lock; /* see above */
	struct list_head copies;
	u32 align;
	u32 line;
	unsigned int nr_lanes;
	struct zcoll_lane lanes[ZCOLL_MAX_LANES];
};

/**
 * struct zcoll_spot - the start of physically contiguous memory
 * @page: Its first page
 * @offset: In @page
 * @addr: The engine's address for it, while it is mapped
 */
struct zcoll_spot {
	struct page *page;
	unsigned int offset;
	dma_addr_t addr;
};

/**
 * struct zcoll_piece - a part of a copy, for one descriptor
 * @link: In the channel's free or done list; empty in between
 * @lane: Through which it was taken
 * @copy: The whole
 * @offset: In @copy
 * @bytes: Its length
 * @to: Where it goes
 * @from: Where it comes from
 * @claim: The physical range of @to, while it is mapped
 * @scattered: It is one line whose source is not contiguous, so not for an engine
 * @failed: The engine's verdict
 */
struct zcoll_piece {
	struct list_head link;
	struct zcoll_lane *lane;
	struct zcoll_copy *copy;
	u32 offset;
	u32 bytes;
	struct zcoll_spot to;
	struct zcoll_spot from;
	struct interval_tree_node claim;
	bool scattered;
	bool failed;
};

/**
 * struct zcoll_channel - a dmaengine channel that contexts share
 * @link: In the list of dma.c until it is @gone, under zcoll_channels_lock
 * @nr_users: Lanes that lead here; likewise
 * @chan: Ours alone, as far as dmaengine knows, until it is @given_up
 * @name: That of @chan
 * @dev_id: The first number in that name
 * @chan_id: The second
 * @node: Its NUMA node
 * @gone: Its driver is being unbound, so the CPU copies; read it with READ_ONCE()
 * @given_up: Set by whoever ends our use of @chan
 * @released: The worker has given @chan back
 * @dev: What memory is mapped for
 * @max_bytes: Of a piece
 * @lock: Guards @lanes. Never held across a call to the driver.
 * @lanes: In the order of their turns
 * @done_lock: Guards @done, against callbacks in any context
 * @done: Pieces that the engine has finished with
 * @work: The only caller of the driver, and the owner of the fields below
 * @free: Unused entries of @pieces
 * @refused: A piece for which the driver had no descriptor
 * @nr_submitted: Pieces that the driver took, and that are not yet retired
 * @busy_since: In jiffies: the last completion, or the end of idleness. Others
 *              may peek at this and at @nr_submitted.
 * @pieces: All that can be in flight
 */
struct zcoll_channel {
	struct list_head link;
	unsigned int nr_users;
	struct dma_chan *chan;
	char name[32];
	int dev_id;
	int chan_id;
	int node;
	bool gone;
	atomic_t given_up;
	struct completion released;
	struct device *dev;
	u32 max_bytes;

	struct mutex lock; /* see above */
	struct list_head lanes;

	spinlock_t done_lock; /* see above */
	struct list_head done;

	struct work_struct work;
	struct list_head free;
	struct zcoll_piece *refused;
	unsigned int nr_submitted;
	unsigned long busy_since;
	struct zcoll_piece pieces[ZCOLL_CHANNEL_DEPTH];
};

/* pool.c */
struct zcoll_dma *zcoll_dma_of(struct zcoll_context *ctx);
void zcoll_dma_put(struct zcoll_dma *dma);
int zcoll_dma_watch_buses(void);
void zcoll_dma_unwatch_buses(void);

/* channel.c */
u32 zcoll_chan_max_bytes(struct dma_chan *chan);
struct zcoll_channel *zcoll_channel_create(struct dma_chan *chan);
void zcoll_channel_destroy(struct zcoll_channel *channel);
void zcoll_channel_evict(struct zcoll_channel *channel);
bool zcoll_channel_stalled(const struct zcoll_channel *channel);
void zcoll_lane_wake(struct zcoll_lane *lane);
void zcoll_lane_close(struct zcoll_lane *lane);

/* chunk.c */
int zcoll_copy_result(const struct zcoll_copy *copy, int err);
int zcoll_copy_by_cpu(const struct zcoll_copy *copy, u32 offset, u32 end);
void zcoll_copy_settle(struct zcoll_copy *copy, int err);
bool zcoll_piece_cut(struct zcoll_piece *piece, struct zcoll_lane *lane);
int zcoll_piece_check(const struct zcoll_piece *piece);
int zcoll_piece_by_cpu(const struct zcoll_piece *piece);
void zcoll_piece_end(const struct zcoll_piece *piece, int result);

#endif /* ZCOLL_DMA_INTERNAL_H */
