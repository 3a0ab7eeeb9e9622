// SPDX-License-Identifier: GPL-2.0-only
/*
 * The pool of dmaengine channels that the module holds, and the choice of
 * channels for a context.
 *
 * dma_find_channel() never returns a private channel, and those of idxd, ptdma
 * and most of ioat are private. So we request channels, and share them here.
 */
#include <linux/dma-mapping.h>
#include <linux/moduleparam.h>
#include <linux/pci.h>
#include <linux/platform_device.h>
#include <linux/rcupdate.h>
#include <linux/slab.h>

#include "dma.h"
#include "internal.h"

static unsigned int zcoll_dma_channels = 4;
module_param_named(dma_channels, zcoll_dma_channels, uint, 0644);
MODULE_PARM_DESC(dma_channels,
		 "Most DMA channels to take on a NUMA node (0 to 16; default 4)");

/*
 * dmaengine does not say whether a driver passes errors to its callbacks, and
 * with one that does not, a failed copy would look like a success. These do; the
 * last is the provider of our selftests.
 */
static char zcoll_dma_drivers[256] = "idxd,ioatdma,plx_dma,zcoll_test_dma";
module_param_string(dma_drivers, zcoll_dma_drivers, sizeof(zcoll_dma_drivers),
		    0644);
MODULE_PARM_DESC(dma_drivers,
		 "DMA drivers that are trusted to report errors, separated by commas");

static DEFINE_MUTEX(zcoll_channels_lock);
static LIST_HEAD(zcoll_channels);
/* A callback of ours may have run. Under zcoll_channels_lock. */
static bool zcoll_dma_used;

static unsigned int zcoll_dma_limit(void)
{
	return min_t(unsigned int, READ_ONCE(zcoll_dma_channels),
		     ZCOLL_MAX_VCHANS);
}

/* NUMA_NO_NODE, on either side, counts as near to every node. */
static bool zcoll_chan_near(struct dma_chan *chan, int node)
{
	int chan_node = dev_to_node(chan->device->dev);

	return chan_node == node || chan_node == NUMA_NO_NODE ||
	       node == NUMA_NO_NODE;
}

static bool zcoll_chan_trusted(struct dma_chan *chan)
{
	const char *driver = dev_driver_string(chan->device->dev);
	const char *name = zcoll_dma_drivers;
	bool found = false;
	size_t length;

	kernel_param_lock(THIS_MODULE);
	while (*name && !found) {
		length = strcspn(name, " ,\n");
		found = length && length == strlen(driver) &&
			!memcmp(name, driver, length);
		name += length ?: 1;
	}
	kernel_param_unlock(THIS_MODULE);
	return found;
}

static bool zcoll_chan_usable(struct dma_chan *chan, void *node)
{
	struct device *dev = dmaengine_get_dma_device(chan);

	/* Leave these to peripherals, which may request them at any time. */
	if (dma_has_cap(DMA_SLAVE, chan->device->cap_mask) ||
	    dma_has_cap(DMA_CYCLIC, chan->device->cap_mask))
		return false;
	/*
	 * The driver may be unbinding, and zcoll_bus_event() may have run
	 * already.
	 */
	if (mutex_is_locked(&chan->device->dev->mutex))
		return false;
	/* Through bounce buffers, the CPU would copy twice. */
	if (!dev->dma_mask || dma_addressing_limited(dev))
		return false;
	return zcoll_chan_max_bytes(chan) >= SZ_1K &&
	       zcoll_chan_near(chan, *(int *)node) && zcoll_chan_trusted(chan);
}

static bool zcoll_channel_usable(const struct zcoll_channel *channel, int node)
{
	return zcoll_chan_near(channel->chan, node) &&
	       zcoll_chan_trusted(channel->chan) &&
	       !zcoll_channel_stalled(channel);
}

/* Returns NULL on a kernel without dmaengine. */
static struct dma_chan *zcoll_chan_request(dma_filter_fn filter, void *arg)
{
	dma_cap_mask_t mask;

	dma_cap_zero(mask);
	dma_cap_set(DMA_MEMCPY, mask);
	return dma_request_channel(mask, filter, arg);
}

struct zcoll_chan_search {
	int node;
	unsigned int count;
};

static bool zcoll_chan_count(struct dma_chan *chan, void *arg)
{
	struct zcoll_chan_search *search = arg;

	search->count += zcoll_chan_usable(chan, &search->node);
	return false;
}

/* Counts the usable channels near @node: those that we hold, and free ones. */
static unsigned int zcoll_channels_count(int node)
{
	struct zcoll_chan_search search = { .node = node };
	struct zcoll_channel *channel;

	mutex_lock(&zcoll_channels_lock);
	list_for_each_entry(channel, &zcoll_channels, link)
		search.count += zcoll_channel_usable(channel, node);
	zcoll_chan_request(zcoll_chan_count, &search);
	mutex_unlock(&zcoll_channels_lock);
	return min(search.count, zcoll_dma_limit());
}

static void zcoll_dma_add_vchan(struct zcoll_dma *dma,
				struct zcoll_channel *channel)
{
	struct zcoll_vchan *vchan = &dma->vchans[dma->nr_vchans++];

	lockdep_assert_held(&zcoll_channels_lock);
	channel->nr_users++;
	vchan->dma = dma;
	vchan->channel = channel;
	INIT_LIST_HEAD(&vchan->link);
	dma->align = max(dma->align, 1U << channel->chan->device->copy_align);
	dma->line = max(dma->line, dma->align);
}

/* Shares the channels near @node that we hold, and only then requests more. */
static void zcoll_dma_add_vchans(struct zcoll_dma *dma, int node)
{
	unsigned int limit = zcoll_dma_limit();
	struct zcoll_channel *channel;
	struct dma_chan *chan;

	lockdep_assert_held(&zcoll_channels_lock);
	list_for_each_entry(channel, &zcoll_channels, link)
		if (dma->nr_vchans < limit && zcoll_channel_usable(channel, node))
			zcoll_dma_add_vchan(dma, channel);
	while (dma->nr_vchans < limit) {
		chan = zcoll_chan_request(zcoll_chan_usable, &node);
		if (!chan)
			break;
		channel = zcoll_channel_create(chan);
		if (!channel) {
			dma_release_channel(chan);
			break;
		}
		zcoll_dma_used = true;
		list_add_tail(&channel->link, &zcoll_channels);
		zcoll_dma_add_vchan(dma, channel);
	}
}

static void zcoll_channel_put(struct zcoll_channel *channel)
{
	lockdep_assert_held(&zcoll_channels_lock);
	if (--channel->nr_users)
		return;
	list_del(&channel->link);
	zcoll_channel_destroy(channel);
}

static void zcoll_dma_free(struct kref *ref)
{
	struct zcoll_dma *dma = container_of(ref, typeof(*dma), ref);
	unsigned int i;

	mutex_lock(&zcoll_channels_lock);
	for (i = 0; i < dma->nr_vchans; i++) {
		zcoll_vchan_close(&dma->vchans[i]);
		zcoll_channel_put(dma->vchans[i].channel);
	}
	mutex_unlock(&zcoll_channels_lock);
	mutex_destroy(&dma->lock);
	kfree(dma);
}

void zcoll_dma_put(struct zcoll_dma *dma)
{
	might_sleep();
	kref_put(&dma->ref, zcoll_dma_free);
}

/*
 * Returns the DMA state of @ctx, and creates it on first use. Returns NULL if
 * there is no channel; the next call then looks again.
 */
struct zcoll_dma *zcoll_dma_of(struct zcoll_context *ctx)
{
	struct zcoll_dma *dma = ctx->dma;

	lockdep_assert_held(&ctx->ring->start_lock);
	if (dma || !zcoll_dma_limit())
		return dma;
	dma = kzalloc(sizeof(*dma), GFP_KERNEL_ACCOUNT);
	if (!dma)
		return ERR_PTR(-ENOMEM);
	kref_init(&dma->ref);
	mutex_init(&dma->lock);
	INIT_LIST_HEAD(&dma->copies);
	dma->align = 1;
	dma->line = max(dma_get_cache_alignment(), L1_CACHE_BYTES);

	mutex_lock(&zcoll_channels_lock);
	zcoll_dma_add_vchans(dma, numa_node_id());
	if (!dma->nr_vchans)
		zcoll_dma_add_vchans(dma, NUMA_NO_NODE);
	mutex_unlock(&zcoll_channels_lock);
	if (!dma->nr_vchans) {
		zcoll_dma_put(dma);
		return NULL;
	}
	/* Pairs with the acquires in zcoll_dma_query() and zcoll_dma_get_info(). */
	smp_store_release(&ctx->dma, dma);
	return dma;
}

void zcoll_dma_query(struct zcoll_context *ctx, struct zcoll_query *query)
{
	/* Pairs with the release in zcoll_dma_of(). */
	struct zcoll_dma *dma = smp_load_acquire(&ctx->dma);

	lockdep_assert_held(&ctx->lock);
	query->features |= ZCOLL_FEATURE_COPY;
	if (dma)
		query->dma_channels = dma->nr_vchans;
	else
		query->dma_channels = zcoll_channels_count(numa_node_id()) ?:
				      zcoll_channels_count(NUMA_NO_NODE);
}

bool zcoll_dma_get_info(struct zcoll_context *ctx, unsigned long index,
			struct zcoll_vchan_info *info)
{
	/* Pairs with the release in zcoll_dma_of(). */
	struct zcoll_dma *dma = smp_load_acquire(&ctx->dma);
	struct zcoll_channel *channel;

	if (!dma || index >= dma->nr_vchans)
		return false;
	channel = dma->vchans[index].channel;
	info->name = channel->name;
	info->node = channel->node;
	info->stalled = zcoll_channel_stalled(channel);
	info->bytes = READ_ONCE(dma->vchans[index].bytes);
	return true;
}

void zcoll_dma_leave(struct zcoll_context *ctx)
{
	lockdep_assert_held(&ctx->lock);
	if (ctx->dma)
		zcoll_dma_put(ctx->dma);
	ctx->dma = NULL;
}

/*
 * dmaengine does not tell a client that a device is being unbound. The device's
 * bus does, with the device locked and before it calls the driver.
 */
static int zcoll_bus_event(struct notifier_block *block, unsigned long event,
			   void *dev)
{
	struct zcoll_channel *channel, *next;
	LIST_HEAD(unbinding);

	if (event != BUS_NOTIFY_UNBIND_DRIVER)
		return NOTIFY_DONE;
	mutex_lock(&zcoll_channels_lock);
	list_for_each_entry_safe(channel, next, &zcoll_channels, link) {
		if (channel->chan->device->dev == dev) {
			channel->nr_users++;
			list_move_tail(&channel->link, &unbinding);
		}
	}
	mutex_unlock(&zcoll_channels_lock);

	list_for_each_entry_safe(channel, next, &unbinding, link) {
		zcoll_channel_evict(channel);
		mutex_lock(&zcoll_channels_lock);
		list_del_init(&channel->link);
		zcoll_channel_put(channel);
		mutex_unlock(&zcoll_channels_lock);
	}
	return NOTIFY_OK;
}

static struct notifier_block zcoll_platform_notifier = {
	.notifier_call = zcoll_bus_event,
};

static struct notifier_block zcoll_pci_notifier __maybe_unused = {
	.notifier_call = zcoll_bus_event,
};

int zcoll_bus_notifiers_register(void)
{
	int err = bus_register_notifier(&platform_bus_type,
					&zcoll_platform_notifier);

	if (err)
		return err;
#ifdef CONFIG_PCI
	err = bus_register_notifier(&pci_bus_type, &zcoll_pci_notifier);
#endif
	if (err)
		bus_unregister_notifier(&platform_bus_type,
					&zcoll_platform_notifier);
	return err;
}

void zcoll_bus_notifiers_unregister(void)
{
#ifdef CONFIG_PCI
	bus_unregister_notifier(&pci_bus_type, &zcoll_pci_notifier);
#endif
	bus_unregister_notifier(&platform_bus_type, &zcoll_platform_notifier);
}

/*
 * The last callback may not have returned yet, and not every driver waits for it
 * when its channel is released. idxd calls from a thread that can be preempted,
 * so wait for each task to have slept or yielded of its own accord.
 */
void zcoll_dma_exit(void)
{
	if (zcoll_dma_used)
		synchronize_rcu_tasks();
}
