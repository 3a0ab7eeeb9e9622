// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loading zcoll_rdma.ko on demand, and references to it.
 *
 * Tasks wait for modprobe under locks of their context and ring. That is safe,
 * since loading and unloading that module take no lock of ours but
 * zcoll_rdma_ops_lock while no context uses it.
 */
#include <linux/delay.h>
#include <linux/device.h>
#include <linux/jiffies.h>
#include <linux/kmod.h>
#include <linux/sched/signal.h>

#include "rdmaif.h"

/* After a failure, modprobe is not run again for this long. Any user can ask. */
#define ZCOLL_LOAD_PAUSE (10 * HZ)
/* How we wait for someone else's load or unload to finish. */
#define ZCOLL_LOAD_TRIES 40
/* Of those, how many may succeed and yet load nothing. */
#define ZCOLL_LOAD_EMPTY_TRIES 8
#define ZCOLL_LOAD_RETRY_MS 50

/* Held across modprobe, so that all the ranks of a job run it once. */
static DEFINE_MUTEX(zcoll_rdma_load_lock);

/* Guards the three below. The times are in 64-bit jiffies, and 0 if not set. */
static DEFINE_SPINLOCK(zcoll_rdma_ops_lock);
static const struct zcoll_rdma_ops *zcoll_rdma_registered;
static u64 zcoll_rdma_failed_at;
static u64 zcoll_rdma_unloaded_at;

/*
 * The two modules share structures. After an upgrade this one may be older than
 * the file of the other, and not every kernel has symbol versions to tell.
 */
int zcoll_rdma_register(const struct zcoll_rdma_ops *ops, u32 headers_sum)
{
	int err = 0;

	if (ZCOLL_NO_RDMA) {
		pr_err("zcoll: this module was built without RDMA\n");
		return -EOPNOTSUPP;
	}
	if (headers_sum != ZCOLL_HEADERS_SUM) {
		pr_err("zcoll: zcoll_rdma is of another version; reload zcoll\n");
		return -EINVAL;
	}
	spin_lock(&zcoll_rdma_ops_lock);
	if (zcoll_rdma_registered) {
		err = -EBUSY;
	} else {
		zcoll_rdma_registered = ops;
		zcoll_rdma_failed_at = 0;
	}
	spin_unlock(&zcoll_rdma_ops_lock);
	return err;
}

void zcoll_rdma_unregister(void)
{
	spin_lock(&zcoll_rdma_ops_lock);
	zcoll_rdma_registered = NULL;
	zcoll_rdma_failed_at = 0;
	zcoll_rdma_unloaded_at = get_jiffies_64();
	spin_unlock(&zcoll_rdma_ops_lock);
}

static bool zcoll_is_recent(u64 time, unsigned long span)
{
	return time && time_before64(get_jiffies_64(), time + span);
}

/*
 * Returns the operations with a reference, or an error:
 *
 *   -EOPNOTSUPP  loading has just failed
 *   -EAGAIN      the module is being unloaded, and modprobe may fail for that
 *   -ENOENT      it is not loaded
 */
static const struct zcoll_rdma_ops *zcoll_rdma_try_get(void)
{
	const struct zcoll_rdma_ops *ops;

	spin_lock(&zcoll_rdma_ops_lock);
	ops = zcoll_rdma_registered;
	if (ops)
		ops = try_module_get(ops->owner) ? ops : ERR_PTR(-EAGAIN);
	else if (zcoll_is_recent(zcoll_rdma_failed_at, ZCOLL_LOAD_PAUSE))
		ops = ERR_PTR(-EOPNOTSUPP);
	else if (zcoll_is_recent(zcoll_rdma_unloaded_at, HZ))
		ops = ERR_PTR(-EAGAIN);
	else
		ops = ERR_PTR(-ENOENT);
	spin_unlock(&zcoll_rdma_ops_lock);
	return ops;
}

static const struct zcoll_rdma_ops *zcoll_rdma_load(void)
{
	const struct zcoll_rdma_ops *ops = zcoll_rdma_try_get();
	int status = 0, empty = 0, tries;

	lockdep_assert_held(&zcoll_rdma_load_lock);
	if (!IS_ERR(ops) || PTR_ERR(ops) == -EOPNOTSUPP)
		return ops;
	for (tries = 0; tries < ZCOLL_LOAD_TRIES; tries++) {
		status = request_module("zcoll_rdma");
		ops = zcoll_rdma_try_get();
		if (!IS_ERR(ops) || fatal_signal_pending(current))
			return ops;
		/* A security module has refused this caller, and may allow others. */
		if (status == -EACCES || status == -EPERM)
			return ops;
		/*
		 * modprobe may succeed early if another is loading the module,
		 * and always does if the administrator has replaced the command.
		 */
		if (!status && PTR_ERR(ops) == -ENOENT &&
		    ++empty == ZCOLL_LOAD_EMPTY_TRIES)
			break;
		if (status && status != -ENOMEM && PTR_ERR(ops) != -EAGAIN)
			break;
		msleep(ZCOLL_LOAD_RETRY_MS);
	}
	spin_lock(&zcoll_rdma_ops_lock);
	if (!zcoll_rdma_failed_at)
		pr_notice("zcoll: no RDMA, since zcoll_rdma does not load (%d)\n",
			  status);
	zcoll_rdma_failed_at = get_jiffies_64();
	spin_unlock(&zcoll_rdma_ops_lock);
	return ops;
}

/*
 * Returns the operations with a reference on their owner. Returns NULL if that
 * cannot be loaded, or the caller is killed.
 */
const struct zcoll_rdma_ops *zcoll_rdma_get(void)
{
	const struct zcoll_rdma_ops *ops;

	if (ZCOLL_NO_RDMA)
		return NULL;
	ops = zcoll_rdma_try_get();
	if (IS_ERR(ops) && !mutex_lock_killable(&zcoll_rdma_load_lock)) {
		ops = zcoll_rdma_load();
		mutex_unlock(&zcoll_rdma_load_lock);
	}
	return IS_ERR(ops) ? NULL : ops;
}

/* As zcoll_rdma_get(), but @ctx keeps the reference. For ioctls only. */
const struct zcoll_rdma_ops *zcoll_rdma_bind(struct zcoll_context *ctx)
{
	const struct zcoll_rdma_ops *ops = zcoll_rdma_ops_of(ctx);

	if (likely(ops))
		return ops;
	ops = zcoll_rdma_get();
	/* A doorbell can race with a command. Pairs with zcoll_rdma_ops_of(). */
	if (ops && cmpxchg(&ctx->rdma_ops, NULL, ops))
		module_put(ops->owner);
	return ops;
}

static ssize_t rdma_show(struct device *dev, struct device_attribute *attr,
			 char *buf)
{
	const char *state = "unloaded";

	spin_lock(&zcoll_rdma_ops_lock);
	if (ZCOLL_NO_RDMA)
		state = "unsupported";
	else if (zcoll_rdma_registered)
		state = "loaded";
	else if (zcoll_rdma_failed_at)
		state = "failed";
	spin_unlock(&zcoll_rdma_ops_lock);
	return sysfs_emit(buf, "%s\n", state);
}
static DEVICE_ATTR_RO(rdma);

static struct attribute *zcoll_rdma_attrs[] = { &dev_attr_rdma.attr, NULL };

static const struct attribute_group zcoll_rdma_group = {
	.attrs = zcoll_rdma_attrs,
};

const struct attribute_group *zcoll_rdma_groups[] = { &zcoll_rdma_group, NULL };
