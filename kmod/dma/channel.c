// SPDX-License-Identifier: GPL-2.0-only
/*
 * Driving one dmaengine channel.
 *
 * Only its worker calls the driver, and it holds no lock then: idxd sleeps for a
 * descriptor, and ioat can run callbacks from within a call. Every descriptor
 * has a callback, since cookies say nothing on an engine that completes out of
 * order. Nothing is ever terminated.
 */
#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "internal.h"
#include "trace.h"

static unsigned int zcoll_dma_stall_ms = 30000;
module_param_named(dma_stall_ms, zcoll_dma_stall_ms, uint, 0644);
MODULE_PARM_DESC(dma_stall_ms, "Avoid a DMA channel that is silent this long");

/* The destinations that are mapped, on any channel. */
static struct rb_root_cached zcoll_claims = RB_ROOT_CACHED;
static DEFINE_SPINLOCK(zcoll_claims_lock);

/* Runs in any context; or twice, if idxd both aborts and refuses a descriptor. */
static void zcoll_piece_done(struct zcoll_piece *piece, bool failed)
{
	struct zcoll_channel *channel = piece->lane->channel;
	unsigned long flags;

	spin_lock_irqsave(&channel->done_lock, flags);
	if (list_empty(&piece->link)) {
		piece->failed = failed;
		list_add_tail(&piece->link, &channel->done);
		/* Under the lock, or the channel could be gone by now. */
		queue_work(zcoll_wq, &channel->work);
	}
	spin_unlock_irqrestore(&channel->done_lock, flags);
}

static void zcoll_piece_callback(void *piece, const struct dmaengine_result *res)
{
	zcoll_piece_done(piece, res && res->result != DMA_TRANS_NOERROR);
}

static bool zcoll_spot_map(struct device *dev, struct zcoll_spot *spot,
			   u32 bytes, enum dma_data_direction dir)
{
	spot->addr = dma_map_page_attrs(dev, spot->page, spot->offset, bytes,
					dir, DMA_ATTR_NO_WARN);
	return !dma_mapping_error(dev, spot->addr);
}

/* Users can aim two copies at one place. The DMA API allows one mapping. */
static bool zcoll_piece_claim(struct zcoll_piece *piece)
{
	struct interval_tree_node *claim = &piece->claim;
	bool free;

	claim->start = PFN_PHYS(page_to_pfn(piece->to.page)) + piece->to.offset;
	claim->last = claim->start + piece->bytes - 1;
	spin_lock(&zcoll_claims_lock);
	free = !interval_tree_iter_first(&zcoll_claims, claim->start,
					 claim->last);
	if (free)
		interval_tree_insert(claim, &zcoll_claims);
	spin_unlock(&zcoll_claims_lock);
	return free;
}

static void zcoll_piece_unclaim(struct zcoll_piece *piece)
{
	spin_lock(&zcoll_claims_lock);
	interval_tree_remove(&piece->claim, &zcoll_claims);
	spin_unlock(&zcoll_claims_lock);
}

static bool zcoll_piece_map(struct device *dev, struct zcoll_piece *piece)
{
	if (!zcoll_piece_claim(piece))
		return false;
	if (!zcoll_spot_map(dev, &piece->from, piece->bytes, DMA_TO_DEVICE))
		goto unclaim;
	if (!zcoll_spot_map(dev, &piece->to, piece->bytes, DMA_FROM_DEVICE))
		goto unmap;
	return true;

unmap:
	dma_unmap_page(dev, piece->from.addr, piece->bytes, DMA_TO_DEVICE);
unclaim:
	zcoll_piece_unclaim(piece);
	return false;
}

static void zcoll_piece_unmap(struct device *dev, struct zcoll_piece *piece)
{
	dma_unmap_page(dev, piece->to.addr, piece->bytes, DMA_FROM_DEVICE);
	dma_unmap_page(dev, piece->from.addr, piece->bytes, DMA_TO_DEVICE);
	zcoll_piece_unclaim(piece);
}

static void zcoll_lane_enlist(struct zcoll_lane *lane)
{
	lockdep_assert_held(&lane->channel->lock);
	if (list_empty(&lane->turn) && lane->nr_pieces < ZCOLL_LANE_DEPTH)
		list_add_tail(&lane->turn, &lane->channel->lanes);
}

/* Its context has queued a copy. */
void zcoll_lane_wake(struct zcoll_lane *lane)
{
	struct zcoll_channel *channel = lane->channel;

	mutex_lock(&channel->lock);
	zcoll_lane_enlist(lane);
	mutex_unlock(&channel->lock);
	queue_work(zcoll_wq, &channel->work);
}

/* Its context has no copies. On return the worker has let go of both. */
void zcoll_lane_close(struct zcoll_lane *lane)
{
	mutex_lock(&lane->channel->lock);
	list_del(&lane->turn);
	mutex_unlock(&lane->channel->lock);
}

/* Takes a piece from the first lane that has one, which then goes last. */
static struct zcoll_piece *zcoll_channel_take(struct zcoll_channel *channel)
{
	struct zcoll_piece *piece;
	struct zcoll_lane *lane;
	bool taken = false;

	if (list_empty(&channel->free))
		return NULL;
	piece = list_first_entry(&channel->free, typeof(*piece), link);
	mutex_lock(&channel->lock);
	while (!taken && !list_empty(&channel->lanes)) {
		lane = list_first_entry(&channel->lanes, typeof(*lane), turn);
		list_del_init(&lane->turn);
		taken = zcoll_piece_cut(piece, lane);
		if (taken) {
			list_del_init(&piece->link);
			lane->nr_pieces++;
			zcoll_lane_enlist(lane);
		}
	}
	mutex_unlock(&channel->lock);
	return taken ? piece : NULL;
}

static void zcoll_channel_retire(struct zcoll_channel *channel,
				 struct zcoll_piece *piece, int result)
{
	mutex_lock(&channel->lock);
	piece->lane->nr_pieces--;
	zcoll_lane_enlist(piece->lane);
	zcoll_piece_end(piece, result);
	mutex_unlock(&channel->lock);
	list_move(&piece->link, &channel->free);
}

static void zcoll_piece_count(const struct zcoll_piece *piece)
{
	WRITE_ONCE(piece->lane->bytes, piece->lane->bytes + piece->bytes);
	zcoll_stat_add(ZCOLL_STAT_DMA_BYTES, piece->bytes);
}

static void zcoll_channel_reap(struct zcoll_channel *channel)
{
	struct zcoll_piece *piece, *next;
	LIST_HEAD(done);

	spin_lock_irq(&channel->done_lock);
	list_splice_init(&channel->done, &done);
	spin_unlock_irq(&channel->done_lock);

	list_for_each_entry_safe(piece, next, &done, link) {
		WRITE_ONCE(channel->busy_since, jiffies);
		WRITE_ONCE(channel->nr_submitted, channel->nr_submitted - 1);
		zcoll_piece_unmap(channel->dev, piece);
		trace_zcoll_dma_complete(piece, piece->failed ? -EIO : 0);
		if (piece->failed)
			dev_warn_ratelimited(channel->dev,
					     "zcoll: a copy failed\n");
		else
			zcoll_piece_count(piece);
		zcoll_channel_retire(channel, piece,
				     piece->failed ? -EIO : piece->bytes);
	}
}

/* False if the driver has no descriptor for it. */
static bool zcoll_channel_submit(struct zcoll_channel *channel,
				 struct zcoll_piece *piece)
{
	struct dma_async_tx_descriptor *tx;
	bool refused;

	if (!channel->nr_submitted)
		WRITE_ONCE(channel->busy_since, jiffies);
	tx = dmaengine_prep_dma_memcpy(channel->chan, piece->to.addr,
				       piece->from.addr, piece->bytes,
				       DMA_PREP_INTERRUPT | DMA_CTRL_ACK);
	if (!tx)
		return false;
	/* ioat holds a spinlock from here to the submission. */
	tx->callback = NULL;
	tx->callback_result = zcoll_piece_callback;
	tx->callback_param = piece;
	/* Pairs with the acquire in zcoll_channel_stalled(). */
	smp_store_release(&channel->nr_submitted, channel->nr_submitted + 1);
	refused = dma_submit_error(dmaengine_submit(tx));
	trace_zcoll_dma_submit(piece, refused ? -EIO : 0);
	if (refused)
		zcoll_piece_done(piece, true);
	dma_async_issue_pending(channel->chan);
	zcoll_stat_add(ZCOLL_STAT_DMA_DESCRIPTORS, 1);
	return true;
}

/*
 * False if @piece must wait for a descriptor. With none of ours out, no callback
 * would end that wait: the channel may be down, so the CPU steps in.
 */
static bool zcoll_channel_start(struct zcoll_channel *channel,
				struct zcoll_piece *piece)
{
	if (!piece->scattered && !READ_ONCE(channel->gone) &&
	    !zcoll_piece_check(piece) && zcoll_piece_map(channel->dev, piece)) {
		if (zcoll_channel_submit(channel, piece))
			return true;
		zcoll_piece_unmap(channel->dev, piece);
		if (channel->nr_submitted)
			return false;
	}
	zcoll_channel_retire(channel, piece, zcoll_piece_by_cpu(piece));
	return true;
}

static void zcoll_channel_release(struct zcoll_channel *channel)
{
	if (atomic_xchg(&channel->given_up, 1))
		return;
	dma_release_channel(channel->chan);
	complete(&channel->released);
}

static void zcoll_channel_work(struct work_struct *work)
{
	struct zcoll_channel *channel;
	struct zcoll_piece *piece;

	channel = container_of(work, typeof(*channel), work);
	do {
		cond_resched();
		zcoll_channel_reap(channel);
		if (READ_ONCE(channel->gone) && !channel->nr_submitted)
			zcoll_channel_release(channel);
		piece = channel->refused ?: zcoll_channel_take(channel);
		channel->refused = NULL;
	} while (piece && zcoll_channel_start(channel, piece));
	channel->refused = piece;
}

/*
 * Its driver is about to free it. Waits until the worker has given it back, or
 * else leaves a stalled one to the driver: that may be why it is being unbound.
 */
void zcoll_channel_evict(struct zcoll_channel *channel)
{
	unsigned long patience = msecs_to_jiffies(READ_ONCE(zcoll_dma_stall_ms));

	WRITE_ONCE(channel->gone, true);
	queue_work(zcoll_wq, &channel->work);
	if (wait_for_completion_timeout(&channel->released, patience))
		return;
	if (atomic_xchg(&channel->given_up, 1))
		wait_for_completion(&channel->released);
	else
		dev_err(channel->dev, "zcoll: %s is unbound with copies pending\n",
			channel->name);
}

/* Some drivers never call back after an error. Later jobs need not suffer. */
bool zcoll_channel_stalled(const struct zcoll_channel *channel)
{
	unsigned long patience = msecs_to_jiffies(READ_ONCE(zcoll_dma_stall_ms));

	/* Orders the time; pairs with the release in zcoll_channel_submit(). */
	if (!smp_load_acquire(&channel->nr_submitted) ||
	    time_before_eq(jiffies, READ_ONCE(channel->busy_since) + patience))
		return false;
	dev_warn_ratelimited(channel->dev, "zcoll: %s has stalled\n",
			     channel->name);
	return true;
}

u32 zcoll_chan_max_bytes(struct dma_chan *chan)
{
	struct device *dev = dmaengine_get_dma_device(chan);
	size_t bytes = dma_get_max_seg_size(chan->device->dev);

	bytes = min(bytes, dma_max_mapping_size(dev));
	return min_t(size_t, bytes, ZCOLL_MAX_PIECE_BYTES);
}

/* Takes @chan over, unless it fails. */
struct zcoll_channel *zcoll_channel_create(struct dma_chan *chan)
{
	struct device *dev = dmaengine_get_dma_device(chan);
	struct zcoll_channel *channel;
	unsigned int i;

	channel = kzalloc_node(sizeof(*channel), GFP_KERNEL, dev_to_node(dev));
	if (!channel)
		return NULL;
	channel->chan = chan;
	strscpy(channel->name, dma_chan_name(chan), sizeof(channel->name));
	channel->dev_id = chan->device->dev_id;
	channel->chan_id = chan->chan_id;
	channel->node = dev_to_node(chan->device->dev);
	init_completion(&channel->released);
	channel->dev = get_device(dev);
	channel->max_bytes = zcoll_chan_max_bytes(chan);
	mutex_init(&channel->lock);
	INIT_LIST_HEAD(&channel->lanes);
	spin_lock_init(&channel->done_lock);
	INIT_LIST_HEAD(&channel->done);
	INIT_WORK(&channel->work, zcoll_channel_work);
	INIT_LIST_HEAD(&channel->free);
	for (i = 0; i < ZCOLL_CHANNEL_DEPTH; i++)
		list_add_tail(&channel->pieces[i].link, &channel->free);
	/* Callbacks can outlive every file. The caller's context holds us now. */
	__module_get(THIS_MODULE);
	return channel;
}

/* It has no lanes, so the engine is idle. Unloading waits for our caller. */
void zcoll_channel_destroy(struct zcoll_channel *channel)
{
	cancel_work_sync(&channel->work);
	WARN_ON_ONCE(channel->nr_submitted || channel->refused);
	zcoll_channel_release(channel);
	put_device(channel->dev);
	mutex_destroy(&channel->lock);
	kfree(channel);
	module_put(THIS_MODULE);
}
