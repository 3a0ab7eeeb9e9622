// SPDX-License-Identifier: GPL-2.0-only
/*
 * A dmaengine memcpy provider for tests, in guests that have no IOMMU. A worker
 * acts as the engine. It touches memory only as it completes a descriptor.
 *
 * Parameters; all but the first can be changed in
 * /sys/module/zcoll_test_dma/parameters:
 *
 *   channels     how many there are, 1 to 8 (default 4)
 *   delay_us     sleep this long before each descriptor
 *   hold         1: complete nothing, until it is 0 again
 *   fail_nth     fail the nth completion from now, without copying; counts down
 *   reject_nth   abort the nth submission from now and return an error too, as
 *                idxd does; counts down
 *   reorder      1: complete the newest descriptor of a channel first
 *   pool         descriptors of a channel; with none left, prep returns NULL
 *                (default 256)
 *   align        of addresses and lengths: a power of two up to 256 (default 1)
 *   max_segment  most bytes in a descriptor (default 1 MiB)
 *   slave        1: claim to serve peripherals too
 *
 * Change the last three only while no channel is taken. A client that breaks a
 * limit gets a warning. zcoll_test_dma/stats in debugfs counts those violations,
 * the channels taken, the descriptors pending, the preps refused, and what each
 * channel has copied.
 */
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/dma-direct.h>
#include <linux/dmaengine.h>
#include <linux/io.h>
#include <linux/log2.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/seq_file.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#define MOCK_MAX_CHANNELS 8

struct mock_desc {
	struct dma_async_tx_descriptor tx;
	struct list_head link;
	dma_addr_t to;
	dma_addr_t from;
	size_t bytes;
};

struct mock_chan {
	struct dma_chan chan;
	struct work_struct work;
	struct list_head submitted;
	struct list_head issued;
	unsigned int nr_descs;
	u64 descriptors;
	u64 bytes;
};

/* Guards the channels' lists and counts, the totals and the two countdowns. */
static DEFINE_SPINLOCK(mock_lock);
static struct mock_chan mock_chans[MOCK_MAX_CHANNELS];
static unsigned int mock_taken, mock_pending, mock_refused;
static atomic_t mock_violations;

/* Its dev is set while it is registered, under kernel_param_lock(). */
static struct dma_device mock_engine;
static struct platform_device *mock_device;
static struct dentry *mock_debugfs;

static unsigned int channels = 4, pool = 256, align = 1, max_segment = SZ_1M;
static unsigned int delay_us, hold, fail_nth, reject_nth, reorder, slave;

#define mock_violated(cond) \
	(WARN_ON(cond) && atomic_inc_return(&mock_violations))

static struct mock_chan *mock_chan_of(struct dma_chan *chan)
{
	return container_of(chan, struct mock_chan, chan);
}

static bool mock_count_down(unsigned int *nth)
{
	lockdep_assert_held(&mock_lock);
	return *nth && !--*nth;
}

/* Runs the callback with bottom halves off, as a tasklet would. */
static void mock_finish(struct mock_desc *desc, enum dmaengine_tx_result result)
{
	struct mock_chan *mc = mock_chan_of(desc->tx.chan);
	struct dmaengine_result res = { .result = result };

	local_bh_disable();
	spin_lock(&mock_lock);
	mc->nr_descs--;
	mock_pending--;
	if (result == DMA_TRANS_NOERROR) {
		mc->descriptors++;
		mc->bytes += desc->bytes;
	}
	spin_unlock(&mock_lock);
	if (desc->tx.callback_result)
		desc->tx.callback_result(desc->tx.callback_param, &res);
	else if (desc->tx.callback)
		desc->tx.callback(desc->tx.callback_param);
	local_bh_enable();
	kfree(desc);
}

static struct mock_desc *mock_next(struct mock_chan *mc, bool *fail)
{
	struct mock_desc *desc = NULL;

	spin_lock_bh(&mock_lock);
	if (!READ_ONCE(hold) && !list_empty(&mc->issued)) {
		if (READ_ONCE(reorder))
			desc = list_last_entry(&mc->issued, typeof(*desc), link);
		else
			desc = list_first_entry(&mc->issued, typeof(*desc), link);
		list_del(&desc->link);
		*fail = mock_count_down(&fail_nth);
	}
	spin_unlock_bh(&mock_lock);
	return desc;
}

static void *mock_memory(dma_addr_t addr)
{
	return phys_to_virt(dma_to_phys(mock_engine.dev, addr));
}

static void mock_work(struct work_struct *work)
{
	struct mock_chan *mc = container_of(work, typeof(*mc), work);
	struct mock_desc *desc;
	bool fail;

	while ((desc = mock_next(mc, &fail))) {
		unsigned int delay = READ_ONCE(delay_us);

		if (delay)
			fsleep(delay);
		if (!fail)
			memmove(mock_memory(desc->to), mock_memory(desc->from),
				desc->bytes);
		mock_finish(desc,
			    fail ? DMA_TRANS_WRITE_FAILED : DMA_TRANS_NOERROR);
		cond_resched();
	}
}

static dma_cookie_t mock_submit(struct dma_async_tx_descriptor *tx)
{
	struct mock_desc *desc = container_of(tx, typeof(*desc), tx);
	struct dma_chan *chan = tx->chan;
	dma_cookie_t cookie = -EIO;

	spin_lock_bh(&mock_lock);
	mock_pending++;
	if (!mock_count_down(&reject_nth)) {
		cookie = chan->cookie % INT_MAX + 1;
		chan->cookie = cookie;
		tx->cookie = cookie;
		list_add_tail(&desc->link, &mock_chan_of(chan)->submitted);
	}
	spin_unlock_bh(&mock_lock);
	if (dma_submit_error(cookie))
		mock_finish(desc, DMA_TRANS_ABORTED);
	return cookie;
}

static struct dma_async_tx_descriptor *mock_prep(struct dma_chan *chan,
						 dma_addr_t to, dma_addr_t from,
						 size_t bytes,
						 unsigned long flags)
{
	struct mock_chan *mc = mock_chan_of(chan);
	struct mock_desc *desc = NULL;

	if (mock_violated(!bytes || bytes > READ_ONCE(max_segment)) ||
	    mock_violated(!is_dma_copy_aligned(chan->device, to, from, bytes)) ||
	    mock_violated(!(flags & DMA_PREP_INTERRUPT)))
		return NULL;

	spin_lock_bh(&mock_lock);
	if (mc->nr_descs < READ_ONCE(pool))
		desc = kzalloc(sizeof(*desc), GFP_NOWAIT | __GFP_NOWARN);
	if (desc)
		mc->nr_descs++;
	else
		mock_refused++;
	spin_unlock_bh(&mock_lock);
	if (!desc)
		return NULL;

	dma_async_tx_descriptor_init(&desc->tx, chan);
	desc->tx.tx_submit = mock_submit;
	desc->tx.flags = flags;
	desc->to = to;
	desc->from = from;
	desc->bytes = bytes;
	return &desc->tx;
}

static void mock_issue_pending(struct dma_chan *chan)
{
	struct mock_chan *mc = mock_chan_of(chan);

	spin_lock_bh(&mock_lock);
	list_splice_tail_init(&mc->submitted, &mc->issued);
	spin_unlock_bh(&mock_lock);
	queue_work(system_unbound_wq, &mc->work);
}

static enum dma_status mock_tx_status(struct dma_chan *chan, dma_cookie_t cookie,
				      struct dma_tx_state *state)
{
	return DMA_OUT_OF_ORDER;
}

static int mock_alloc_chan(struct dma_chan *chan)
{
	spin_lock_bh(&mock_lock);
	mock_taken++;
	spin_unlock_bh(&mock_lock);
	return 0;
}

/* Like idxd, it cannot terminate, and does not wait for a running callback. */
static void mock_free_chan(struct dma_chan *chan)
{
	spin_lock_bh(&mock_lock);
	if (!mock_violated(mock_chan_of(chan)->nr_descs))
		mock_taken--;
	spin_unlock_bh(&mock_lock);
}

static int mock_stats_show(struct seq_file *seq, void *unused)
{
	unsigned int i;

	spin_lock_bh(&mock_lock);
	seq_printf(seq, "violations %d\ntaken %u\npending %u\nrefused %u\n",
		   atomic_read(&mock_violations), mock_taken, mock_pending,
		   mock_refused);
	for (i = 0; i < channels; i++)
		seq_printf(seq, "descriptors%u %llu\nbytes%u %llu\n", i,
			   mock_chans[i].descriptors, i, mock_chans[i].bytes);
	spin_unlock_bh(&mock_lock);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(mock_stats);

static void mock_apply_params(void)
{
	unsigned int i;

	mock_engine.copy_align = ilog2(align);
	dma_set_max_seg_size(mock_engine.dev, max_segment);
	assign_bit(DMA_SLAVE, mock_engine.cap_mask.bits, slave);
	for (i = 0; i < channels; i++)
		queue_work(system_unbound_wq, &mock_chans[i].work);
}

static int mock_param_set(const char *text, const struct kernel_param *kp)
{
	unsigned int value, *param = kp->arg;
	int err = kstrtouint(text, 0, &value);

	if (err)
		return err;
	if (param == &align && (!is_power_of_2(value) || value > 256))
		return -EINVAL;
	spin_lock_bh(&mock_lock);
	WRITE_ONCE(*param, value);
	spin_unlock_bh(&mock_lock);
	if (mock_engine.dev)
		mock_apply_params();
	return 0;
}

static const struct kernel_param_ops mock_param_ops = {
	.set = mock_param_set,
	.get = param_get_uint,
};

module_param(channels, uint, 0444);
module_param_cb(delay_us, &mock_param_ops, &delay_us, 0644);
module_param_cb(hold, &mock_param_ops, &hold, 0644);
module_param_cb(fail_nth, &mock_param_ops, &fail_nth, 0644);
module_param_cb(reject_nth, &mock_param_ops, &reject_nth, 0644);
module_param_cb(reorder, &mock_param_ops, &reorder, 0644);
module_param_cb(pool, &mock_param_ops, &pool, 0644);
module_param_cb(align, &mock_param_ops, &align, 0644);
module_param_cb(max_segment, &mock_param_ops, &max_segment, 0644);
module_param_cb(slave, &mock_param_ops, &slave, 0644);

static void mock_stop(void *unused)
{
	unsigned int i;

	kernel_param_lock(THIS_MODULE);
	mock_engine.dev = NULL;
	kernel_param_unlock(THIS_MODULE);
	for (i = 0; i < channels; i++)
		cancel_work_sync(&mock_chans[i].work);
}

static int mock_probe(struct platform_device *pdev)
{
	struct dma_device *engine = &mock_engine;
	unsigned int i;

	dma_cap_set(DMA_MEMCPY, engine->cap_mask);
	dma_cap_set(DMA_PRIVATE, engine->cap_mask);
	dma_cap_set(DMA_COMPLETION_NO_ORDER, engine->cap_mask);
	engine->device_alloc_chan_resources = mock_alloc_chan;
	engine->device_free_chan_resources = mock_free_chan;
	engine->device_prep_dma_memcpy = mock_prep;
	engine->device_issue_pending = mock_issue_pending;
	engine->device_tx_status = mock_tx_status;
	INIT_LIST_HEAD(&engine->channels);
	for (i = 0; i < channels; i++) {
		struct mock_chan *mc = &mock_chans[i];

		INIT_WORK(&mc->work, mock_work);
		INIT_LIST_HEAD(&mc->submitted);
		INIT_LIST_HEAD(&mc->issued);
		mc->chan.device = engine;
		list_add_tail(&mc->chan.device_node, &engine->channels);
	}
	kernel_param_lock(THIS_MODULE);
	engine->dev = &pdev->dev;
	mock_apply_params();
	kernel_param_unlock(THIS_MODULE);
	return devm_add_action_or_reset(&pdev->dev, mock_stop, NULL) ?:
	       dmaenginem_async_device_register(engine);
}

static struct platform_driver mock_driver = {
	.driver.name = KBUILD_MODNAME,
	.probe = mock_probe,
};

static int __init mock_init(void)
{
	const struct platform_device_info info = {
		.name = KBUILD_MODNAME,
		.id = PLATFORM_DEVID_NONE,
		.dma_mask = DMA_BIT_MASK(64),
	};
	int err;

	if (!channels || channels > MOCK_MAX_CHANNELS)
		return -EINVAL;
	mock_device = platform_device_register_full(&info);
	if (IS_ERR(mock_device))
		return PTR_ERR(mock_device);
	err = platform_driver_register(&mock_driver);
	if (err) {
		platform_device_unregister(mock_device);
		return err;
	}
	mock_debugfs = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("stats", 0444, mock_debugfs, NULL, &mock_stats_fops);
	return 0;
}
module_init(mock_init);

static void __exit mock_exit(void)
{
	debugfs_remove_recursive(mock_debugfs);
	platform_driver_unregister(&mock_driver);
	platform_device_unregister(mock_device);
}
module_exit(mock_exit);

MODULE_DESCRIPTION("A dmaengine memcpy provider for zcoll's tests");
MODULE_LICENSE("GPL");
