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

/* The physical ranges that are mapped as destinations, on any channel. */
static struct rb_root_cached zcoll_dests = RB_ROOT_CACHED;
static DEFINE_SPINLOCK(zcoll_dests_lock);

/*
 * Hands a finished chunk to the worker. Runs in any context, and runs twice if
 * idxd both aborts a descriptor and fails its submission.
 */
static void zcoll_chunk_done(struct zcoll_chunk *chunk, bool failed)
{
	struct zcoll_channel *channel = chunk->vchan->channel;
	unsigned long flags;

	spin_lock_irqsave(&channel->done_lock, flags);
	if (list_empty(&chunk->link)) {
		chunk->failed = failed;
		list_add_tail(&chunk->link, &channel->done);
		/* Queue under the lock: after it, the channel may be freed. */
		queue_work(zcoll_wq, &channel->work);
	}
	spin_unlock_irqrestore(&channel->done_lock, flags);
}

static void zcoll_chunk_callback(void *chunk, const struct dmaengine_result *res)
{
	zcoll_chunk_done(chunk, res && res->result != DMA_TRANS_NOERROR);
}

static bool zcoll_segment_map(struct device *dev, struct zcoll_segment *segment,
			      u32 bytes, enum dma_data_direction dir)
{
	segment->addr = dma_map_page_attrs(dev, segment->page, segment->offset, bytes,
					   dir, DMA_ATTR_NO_WARN);
	return !dma_mapping_error(dev, segment->addr);
}

/*
 * Users can direct two copies at the same memory, but the DMA API allows only
 * one mapping of it. Returns false if another chunk has mapped a part of the
 * range.
 */
static bool zcoll_dest_reserve(struct zcoll_chunk *chunk)
{
	struct interval_tree_node *dest = &chunk->dest;
	bool free;

	dest->start = PFN_PHYS(page_to_pfn(chunk->to.page)) + chunk->to.offset;
	dest->last = dest->start + chunk->bytes - 1;
	spin_lock(&zcoll_dests_lock);
	free = !interval_tree_iter_first(&zcoll_dests, dest->start,
					 dest->last);
	if (free)
		interval_tree_insert(dest, &zcoll_dests);
	spin_unlock(&zcoll_dests_lock);
	return free;
}

static void zcoll_dest_release(struct zcoll_chunk *chunk)
{
	spin_lock(&zcoll_dests_lock);
	interval_tree_remove(&chunk->dest, &zcoll_dests);
	spin_unlock(&zcoll_dests_lock);
}

static bool zcoll_chunk_map(struct device *dev, struct zcoll_chunk *chunk)
{
	if (!zcoll_dest_reserve(chunk))
		return false;
	if (!zcoll_segment_map(dev, &chunk->from, chunk->bytes, DMA_TO_DEVICE))
		goto release;
	if (!zcoll_segment_map(dev, &chunk->to, chunk->bytes, DMA_FROM_DEVICE))
		goto unmap;
	return true;

unmap:
	dma_unmap_page(dev, chunk->from.addr, chunk->bytes, DMA_TO_DEVICE);
release:
	zcoll_dest_release(chunk);
	return false;
}

static void zcoll_chunk_unmap(struct device *dev, struct zcoll_chunk *chunk)
{
	dma_unmap_page(dev, chunk->to.addr, chunk->bytes, DMA_FROM_DEVICE);
	dma_unmap_page(dev, chunk->from.addr, chunk->bytes, DMA_TO_DEVICE);
	zcoll_dest_release(chunk);
}

static void zcoll_vchan_enqueue(struct zcoll_vchan *vchan)
{
	lockdep_assert_held(&vchan->channel->lock);
	if (list_empty(&vchan->link) && vchan->nr_chunks < ZCOLL_VCHAN_DEPTH)
		list_add_tail(&vchan->link, &vchan->channel->vchans);
}

/* Called when the context of @vchan has queued a copy. */
void zcoll_vchan_wake(struct zcoll_vchan *vchan)
{
	struct zcoll_channel *channel = vchan->channel;

	mutex_lock(&channel->lock);
	zcoll_vchan_enqueue(vchan);
	mutex_unlock(&channel->lock);
	queue_work(zcoll_wq, &channel->work);
}

/*
 * The context must have no copies. On return the worker no longer uses @vchan
 * or its &struct zcoll_dma.
 */
void zcoll_vchan_close(struct zcoll_vchan *vchan)
{
	mutex_lock(&vchan->channel->lock);
	list_del(&vchan->link);
	mutex_unlock(&vchan->channel->lock);
}

/* Takes a chunk from the first vchan that has one, and moves that vchan last. */
static struct zcoll_chunk *zcoll_channel_take(struct zcoll_channel *channel)
{
	struct zcoll_chunk *chunk;
	struct zcoll_vchan *vchan;
	bool taken = false;

	if (list_empty(&channel->free))
		return NULL;
	chunk = list_first_entry(&channel->free, typeof(*chunk), link);
	mutex_lock(&channel->lock);
	while (!taken && !list_empty(&channel->vchans)) {
		vchan = list_first_entry(&channel->vchans, typeof(*vchan), link);
		list_del_init(&vchan->link);
		taken = zcoll_chunk_cut(chunk, vchan);
		if (taken) {
			list_del_init(&chunk->link);
			vchan->nr_chunks++;
			zcoll_vchan_enqueue(vchan);
		}
	}
	mutex_unlock(&channel->lock);
	return taken ? chunk : NULL;
}

static void zcoll_channel_retire(struct zcoll_channel *channel,
				 struct zcoll_chunk *chunk, int result)
{
	mutex_lock(&channel->lock);
	chunk->vchan->nr_chunks--;
	zcoll_vchan_enqueue(chunk->vchan);
	zcoll_chunk_end(chunk, result);
	mutex_unlock(&channel->lock);
	list_move(&chunk->link, &channel->free);
}

static void zcoll_chunk_count(const struct zcoll_chunk *chunk)
{
	WRITE_ONCE(chunk->vchan->bytes, chunk->vchan->bytes + chunk->bytes);
	zcoll_stat_add(ZCOLL_STAT_DMA_BYTES, chunk->bytes);
}

static void zcoll_channel_reap(struct zcoll_channel *channel)
{
	struct zcoll_chunk *chunk, *next;
	LIST_HEAD(done);

	spin_lock_irq(&channel->done_lock);
	list_splice_init(&channel->done, &done);
	spin_unlock_irq(&channel->done_lock);

	list_for_each_entry_safe(chunk, next, &done, link) {
		WRITE_ONCE(channel->busy_since, jiffies);
		WRITE_ONCE(channel->nr_submitted, channel->nr_submitted - 1);
		zcoll_chunk_unmap(channel->dev, chunk);
		trace_zcoll_dma_complete(chunk, chunk->failed ? -EIO : 0);
		if (chunk->failed)
			dev_warn_ratelimited(channel->dev,
					     "zcoll: a copy failed\n");
		else
			zcoll_chunk_count(chunk);
		zcoll_channel_retire(channel, chunk,
				     chunk->failed ? -EIO : chunk->bytes);
	}
}

/* Returns false if the driver has no free descriptor. */
static bool zcoll_channel_submit(struct zcoll_channel *channel,
				 struct zcoll_chunk *chunk)
{
	struct dma_async_tx_descriptor *tx;
	bool refused;

	if (!channel->nr_submitted)
		WRITE_ONCE(channel->busy_since, jiffies);
	tx = dmaengine_prep_dma_memcpy(channel->chan, chunk->to.addr,
				       chunk->from.addr, chunk->bytes,
				       DMA_PREP_INTERRUPT | DMA_CTRL_ACK);
	if (!tx)
		return false;
	/* ioat holds a spinlock from here to the submission. */
	tx->callback = NULL;
	tx->callback_result = zcoll_chunk_callback;
	tx->callback_param = chunk;
	/* Pairs with the acquire in zcoll_channel_stalled(). */
	smp_store_release(&channel->nr_submitted, channel->nr_submitted + 1);
	refused = dma_submit_error(dmaengine_submit(tx));
	trace_zcoll_dma_submit(chunk, refused ? -EIO : 0);
	if (refused)
		zcoll_chunk_done(chunk, true);
	dma_async_issue_pending(channel->chan);
	zcoll_stat_add(ZCOLL_STAT_DMA_DESCRIPTORS, 1);
	return true;
}

/*
 * Returns false if @chunk must wait for a descriptor. If none of our
 * descriptors is in flight, no callback would end that wait and the channel may
 * be down, so the CPU copies the chunk instead.
 */
static bool zcoll_channel_start(struct zcoll_channel *channel,
				struct zcoll_chunk *chunk)
{
	if (!chunk->scattered && !READ_ONCE(channel->unbinding) &&
	    !zcoll_chunk_check(chunk) && zcoll_chunk_map(channel->dev, chunk)) {
		if (zcoll_channel_submit(channel, chunk))
			return true;
		zcoll_chunk_unmap(channel->dev, chunk);
		if (channel->nr_submitted)
			return false;
	}
	zcoll_channel_retire(channel, chunk, zcoll_chunk_by_cpu(chunk));
	return true;
}

static void zcoll_channel_release(struct zcoll_channel *channel)
{
	if (atomic_xchg(&channel->disowned, 1))
		return;
	dma_release_channel(channel->chan);
	complete(&channel->released);
}

static void zcoll_channel_work(struct work_struct *work)
{
	struct zcoll_channel *channel;
	struct zcoll_chunk *chunk;

	channel = container_of(work, typeof(*channel), work);
	do {
		cond_resched();
		zcoll_channel_reap(channel);
		if (READ_ONCE(channel->unbinding) && !channel->nr_submitted)
			zcoll_channel_release(channel);
		chunk = channel->refused ?: zcoll_channel_take(channel);
		channel->refused = NULL;
	} while (chunk && zcoll_channel_start(channel, chunk));
	channel->refused = chunk;
}

/*
 * Called before the driver frees the channel. Waits until the worker has
 * released it. A stalled channel is left to the driver after a timeout, since
 * the stall may be the reason for unbinding.
 */
void zcoll_channel_evict(struct zcoll_channel *channel)
{
	unsigned long timeout = msecs_to_jiffies(READ_ONCE(zcoll_dma_stall_ms));

	WRITE_ONCE(channel->unbinding, true);
	queue_work(zcoll_wq, &channel->work);
	if (wait_for_completion_timeout(&channel->released, timeout))
		return;
	if (atomic_xchg(&channel->disowned, 1))
		wait_for_completion(&channel->released);
	else
		dev_err(channel->dev, "zcoll: %s is unbound with copies pending\n",
			channel->name);
}

/*
 * Some drivers never call back after an error. Detecting that lets later jobs
 * avoid the channel.
 */
bool zcoll_channel_stalled(const struct zcoll_channel *channel)
{
	unsigned long timeout = msecs_to_jiffies(READ_ONCE(zcoll_dma_stall_ms));

	/* Orders @busy_since; pairs with the release in zcoll_channel_submit(). */
	if (!smp_load_acquire(&channel->nr_submitted) ||
	    time_before_eq(jiffies, READ_ONCE(channel->busy_since) + timeout))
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
	return min_t(size_t, bytes, ZCOLL_MAX_CHUNK_BYTES);
}

/* On success, takes ownership of @chan. */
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
	INIT_LIST_HEAD(&channel->vchans);
	spin_lock_init(&channel->done_lock);
	INIT_LIST_HEAD(&channel->done);
	INIT_WORK(&channel->work, zcoll_channel_work);
	INIT_LIST_HEAD(&channel->free);
	for (i = 0; i < ZCOLL_CHANNEL_DEPTH; i++)
		list_add_tail(&channel->chunks[i].link, &channel->free);
	/*
	 * Callbacks can outlive every file, so hold the module. This is safe
	 * because the caller's context holds it now.
	 */
	__module_get(THIS_MODULE);
	return channel;
}

/*
 * The channel has no vchans, so the engine is idle. Dropping the last module
 * reference here is safe, because unloading waits for our caller.
 */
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
