// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which dmaengine channels the module holds, and which of them a context gets.
 *
 * dma_find_channel() never offers a private channel, and those of idxd, ptdma and
 * most of ioat are private. So we request channels, and do the sharing here.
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
		     ZCOLL_MAX_LANES);
}

/* NUMA_NO_NODE, on either side, is near everything. */
static bool zcoll_chan_near(struct dma_chan *chan, int node)
{
	int home = dev_to_node(chan->device->dev);

	return home == node || home == NUMA_NO_NODE || node == NUMA_NO_NODE;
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

static bool zcoll_chan_suits(struct dma_chan *chan, void *node)
{
	struct device *dev = dmaengine_get_dma_device(chan);

	/* Peripherals need these, and may ask for them at any time. */
	if (dma_has_cap(DMA_SLAVE, chan->device->cap_mask) ||
	    dma_has_cap(DMA_CYCLIC, chan->device->cap_mask))
		return false;
	/* Its driver may be going, and we may have been told of that already. */
	if (mutex_is_locked(&chan->device->dev->mutex))
		return false;
	/* Through bounce buffers, the CPU would copy twice. */
	if (!dev->dma_mask || dma_addressing_limited(dev))
		return false;
	return zcoll_chan_max_bytes(chan) >= SZ_1K &&
	       zcoll_chan_near(chan, *(int *)node) && zcoll_chan_trusted(chan);
}

static bool zcoll_channel_suits(const struct zcoll_channel *channel, int node)
{
	return zcoll_chan_near(channel->chan, node) &&
	       zcoll_chan_trusted(channel->chan) &&
	       !zcoll_channel_stalled(channel);
}

/* Finds none on a kernel without dmaengine. */
static struct dma_chan *zcoll_chan_request(dma_filter_fn filter, void *arg)
{
	dma_cap_mask_t mask;

	dma_cap_zero(mask);
	dma_cap_set(DMA_MEMCPY, mask);
	return dma_request_channel(mask, filter, arg);
}

struct zcoll_census {
	int node;
	unsigned int count;
};

static bool zcoll_chan_count(struct dma_chan *chan, void *arg)
{
	struct zcoll_census *census = arg;

	census->count += zcoll_chan_suits(chan, &census->node);
	return false;
}

/* Ours, and those that are free. */
static unsigned int zcoll_channels_count(int node)
{
	struct zcoll_census census = { .node = node };
	struct zcoll_channel *channel;

	mutex_lock(&zcoll_channels_lock);
	list_for_each_entry(channel, &zcoll_channels, link)
		census.count += zcoll_channel_suits(channel, node);
	zcoll_chan_request(zcoll_chan_count, &census);
	mutex_unlock(&zcoll_channels_lock);
	return min(census.count, zcoll_dma_limit());
}

static void zcoll_dma_add_lane(struct zcoll_dma *dma,
			       struct zcoll_channel *channel)
{
	struct zcoll_lane *lane = &dma->lanes[dma->nr_lanes++];

	lockdep_assert_held(&zcoll_channels_lock);
	channel->nr_users++;
	lane->dma = dma;
	lane->channel = channel;
	INIT_LIST_HEAD(&lane->turn);
	dma->align = max(dma->align, 1U << channel->chan->device->copy_align);
	dma->line = max(dma->line, dma->align);
}

/* Shares the channels near @node that we hold, and only then asks for more. */
static void zcoll_dma_add_lanes(struct zcoll_dma *dma, int node)
{
	unsigned int limit = zcoll_dma_limit();
	struct zcoll_channel *channel;
	struct dma_chan *chan;

	lockdep_assert_held(&zcoll_channels_lock);
	list_for_each_entry(channel, &zcoll_channels, link)
		if (dma->nr_lanes < limit && zcoll_channel_suits(channel, node))
			zcoll_dma_add_lane(dma, channel);
	while (dma->nr_lanes < limit) {
		chan = zcoll_chan_request(zcoll_chan_suits, &node);
		if (!chan)
			break;
		channel = zcoll_channel_create(chan);
		if (!channel) {
			dma_release_channel(chan);
			break;
		}
		zcoll_dma_used = true;
		list_add_tail(&channel->link, &zcoll_channels);
		zcoll_dma_add_lane(dma, channel);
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
	for (i = 0; i < dma->nr_lanes; i++) {
		zcoll_lane_close(&dma->lanes[i]);
		zcoll_channel_put(dma->lanes[i].channel);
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

/* NULL if there is no channel. The next call looks again. */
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
	zcoll_dma_add_lanes(dma, numa_node_id());
	if (!dma->nr_lanes)
		zcoll_dma_add_lanes(dma, NUMA_NO_NODE);
	mutex_unlock(&zcoll_channels_lock);
	if (!dma->nr_lanes) {
		zcoll_dma_put(dma);
		return NULL;
	}
	/* Pairs with the acquires in zcoll_dma_query() and zcoll_dma_view(). */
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
		query->dma_channels = dma->nr_lanes;
	else
		query->dma_channels = zcoll_channels_count(numa_node_id()) ?:
				      zcoll_channels_count(NUMA_NO_NODE);
}

bool zcoll_dma_view(struct zcoll_context *ctx, unsigned long index,
		    struct zcoll_lane_view *view)
{
	/* Pairs with the release in zcoll_dma_of(). */
	struct zcoll_dma *dma = smp_load_acquire(&ctx->dma);
	struct zcoll_channel *channel;

	if (!dma || index >= dma->nr_lanes)
		return false;
	channel = dma->lanes[index].channel;
	view->name = channel->name;
	view->node = channel->node;
	view->stalled = zcoll_channel_stalled(channel);
	view->bytes = READ_ONCE(dma->lanes[index].bytes);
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
 * dmaengine does not tell a client that a device is going, but its bus does, with
 * the device locked and before the driver hears of it.
 */
static int zcoll_bus_event(struct notifier_block *block, unsigned long event,
			   void *dev)
{
	struct zcoll_channel *channel, *next;
	LIST_HEAD(going);

	if (event != BUS_NOTIFY_UNBIND_DRIVER)
		return NOTIFY_DONE;
	mutex_lock(&zcoll_channels_lock);
	list_for_each_entry_safe(channel, next, &zcoll_channels, link) {
		if (channel->chan->device->dev == dev) {
			channel->nr_users++;
			list_move_tail(&channel->link, &going);
		}
	}
	mutex_unlock(&zcoll_channels_lock);

	list_for_each_entry_safe(channel, next, &going, link) {
		zcoll_channel_evict(channel);
		mutex_lock(&zcoll_channels_lock);
		list_del_init(&channel->link);
		zcoll_channel_put(channel);
		mutex_unlock(&zcoll_channels_lock);
	}
	return NOTIFY_OK;
}

static struct notifier_block zcoll_platform_watch = {
	.notifier_call = zcoll_bus_event,
};

static struct notifier_block zcoll_pci_watch __maybe_unused = {
	.notifier_call = zcoll_bus_event,
};

int zcoll_dma_watch_buses(void)
{
	int err = bus_register_notifier(&platform_bus_type,
					&zcoll_platform_watch);

	if (err)
		return err;
#ifdef CONFIG_PCI
	err = bus_register_notifier(&pci_bus_type, &zcoll_pci_watch);
#endif
	if (err)
		bus_unregister_notifier(&platform_bus_type,
					&zcoll_platform_watch);
	return err;
}

void zcoll_dma_unwatch_buses(void)
{
#ifdef CONFIG_PCI
	bus_unregister_notifier(&pci_bus_type, &zcoll_pci_watch);
#endif
	bus_unregister_notifier(&platform_bus_type, &zcoll_platform_watch);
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
