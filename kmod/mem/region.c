// SPDX-License-Identifier: GPL-2.0-only
/*
 * Regions: pinned ranges of their owner's memory, each with a status slot.
 *
 * A stale region is not revoked. A change to the owner's page tables only sets
 * the stale flag, before the change takes effect. The pages, the id and the
 * peers' mappings all remain.
 *
 * A watch is a region with no pages, for a range that its owner pins by other
 * means. Its extent only supplies the id and is never published, so no mapping or
 * request can find it. With no pages to compare, it takes any change that may
 * have unmapped one as final.
 */
#include <linux/bitmap.h>
#include <linux/mm.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

#include "core.h"
#include "trace.h"

/* Comparing can fault, which invalidates the range. The retry does not fault. */
#define ZCOLL_CHECK_TRIES 3
#define ZCOLL_REGISTER_FLAGS (ZCOLL_REGISTER_CACHED | ZCOLL_REGISTER_WATCH)

/* Updates the owner's count of unmapped regions, and wakes poll() if it rises. */
static void zcoll_region_report(struct zcoll_region *region)
{
	bool report = region->status && region->unmapped;

	lockdep_assert_held(&region->lock);
	if (report == region->reported)
		return;
	region->reported = report;
	atomic_add(report ? 1 : -1, &region->ctx->nr_unmapped);
	if (report)
		wake_up_interruptible_poll(&region->ctx->unmapped_wait,
					   EPOLLPRI);
}

__poll_t zcoll_region_poll(struct file *file, struct poll_table_struct *table)
{
	struct zcoll_context *ctx = file->private_data;

	poll_wait(file, &ctx->unmapped_wait, table);
	/*
	 * Either we see the count, or the waker sees us through the wait
	 * queue's lock.
	 */
	smp_mb();
	return atomic_read(&ctx->nr_unmapped) ? EPOLLPRI : 0;
}

static bool zcoll_watch_lost(const struct zcoll_region *region)
{
	lockdep_assert_held(&region->lock);
	return region->watch && region->unmapped;
}

static void zcoll_region_update_status(struct zcoll_region *region)
{
	u64 state;

	lockdep_assert_held(&region->lock);
	if (!region->status)
		return;
	state = region->id;
	if (region->stale)
		state |= ZCOLL_REGION_STALE;
	if (zcoll_watch_lost(region))
		state |= ZCOLL_REGION_LOST;
	/* Orders the length; pairs with user space's acquire of the state. */
	smp_store_release(&region->status->state, state);
	zcoll_region_report(region);
}

static bool zcoll_may_unmap(const struct mmu_notifier_range *range)
{
	return range->event != MMU_NOTIFY_PROTECTION_VMA &&
	       range->event != MMU_NOTIFY_PROTECTION_PAGE &&
	       range->event != MMU_NOTIFY_SOFT_DIRTY;
}

/* Runs in reclaim and from the OOM reaper too, so it never sleeps. */
static bool zcoll_region_invalidate(struct mmu_interval_notifier *notifier,
				    const struct mmu_notifier_range *range,
				    unsigned long seq)
{
	struct zcoll_region *region =
		container_of(notifier, struct zcoll_region, notifier);

	spin_lock(&region->lock);
	mmu_interval_set_seq(notifier, seq);
	if (region->status && !region->stale && !region->watch)
		trace_zcoll_region_stale(region);
	region->stale = true;
	region->unmapped |= zcoll_may_unmap(range);
	zcoll_region_update_status(region);
	spin_unlock(&region->lock);
	return true;
}

static const struct mmu_interval_notifier_ops zcoll_region_ops = {
	.invalidate = zcoll_region_invalidate,
};

/*
 * Clears the stale flag. Returns -EAGAIN if an invalidation has begun since @seq
 * was read, and -ESTALE for a lost watch.
 */
static int zcoll_region_clear_stale(struct zcoll_region *region,
				    unsigned long seq)
{
	int err = 0;

	spin_lock(&region->lock);
	if (zcoll_watch_lost(region)) {
		err = -ESTALE;
	} else if (mmu_interval_read_retry(&region->notifier, seq)) {
		err = -EAGAIN;
	} else {
		region->stale = false;
		region->unmapped = false;
		zcoll_region_update_status(region);
	}
	spin_unlock(&region->lock);
	return err;
}

/*
 * If invalidations keep coming, this succeeds with the stale flag set, as
 * though the last had come just after the call. Every change before the call
 * was seen.
 *
 * A watch needs the write faults too. A write-protected page is replaced either
 * by them, which loses the watch, or not at all; never by a later write.
 */
static int zcoll_region_check(struct zcoll_region *region)
{
	unsigned long seq;
	int tries, err;

	for (tries = 0; tries < ZCOLL_CHECK_TRIES; tries++) {
		seq = mmu_interval_read_begin(&region->notifier);
		err = zcoll_fault_in(region->pages, region->addr,
				     region->nr_pages);
		if (err)
			return err == -ENOMEM || err == -EINTR ? err : -ESTALE;
		err = zcoll_region_clear_stale(region, seq);
		if (err != -EAGAIN)
			return err;
	}
	return 0;
}

static enum zcoll_stat zcoll_region_stat(const struct zcoll_region *region)
{
	return region->watch ? ZCOLL_STAT_WATCHES : ZCOLL_STAT_REGIONS;
}

static struct zcoll_region *zcoll_region_create(struct zcoll_context *ctx,
						unsigned long addr, u64 length,
						u32 flags)
{
	unsigned long seq, nr_pages = length >> PAGE_SHIFT;
	bool watch = flags & ZCOLL_REGISTER_WATCH;
	struct zcoll_region *region;
	int err;

	/* Or the owner's own pin would lose the watch, by breaking COW. */
	err = watch ? zcoll_fault_in(NULL, addr, nr_pages) : 0;
	if (err)
		return ERR_PTR(err);

	region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	if (!region)
		return ERR_PTR(-ENOMEM);
	spin_lock_init(&region->lock);
	kref_init(&region->ref);
	region->addr = addr;
	region->nr_pages = nr_pages;
	region->watch = watch;
	region->stale = true;

	err = mmu_interval_notifier_insert(&region->notifier, ctx->mm, addr,
					   length, &zcoll_region_ops);
	/*
	 * Any signal interrupts the first insertion in an address space, so
	 * restart.
	 */
	if (err == -EINTR)
		err = -ERESTARTNOINTR;
	if (err)
		goto free;

	seq = mmu_interval_read_begin(&region->notifier);
	if (!watch)
		err = zcoll_pin(&ctx->account, &region->pin, addr, nr_pages,
				flags & ZCOLL_REGISTER_CACHED);
	if (err)
		goto remove_notifier;
	region->pages = region->pin.pages;
	/*
	 * Offsets are never reused, so reserve one only after the pin has
	 * succeeded.
	 */
	region->extent = zcoll_domain_reserve(ctx->domain, addr,
					      watch ? 1 : nr_pages);
	if (IS_ERR(region->extent)) {
		err = PTR_ERR(region->extent);
		goto unpin;
	}
	region->extent->region = region;
	region->id = zcoll_extent_offset(region->extent);
	region->ctx = zcoll_context_get(ctx);
	/*
	 * Pinning may invalidate, by breaking COW. A failed check leaves it
	 * stale.
	 */
	if (zcoll_region_clear_stale(region, seq) == -EAGAIN)
		zcoll_region_check(region);
	zcoll_stat_add(zcoll_region_stat(region), 1);
	if (!watch)
		trace_zcoll_region_pin(region);
	return region;

unpin:
	zcoll_unpin(&ctx->account, &region->pin, false);
remove_notifier:
	mmu_interval_notifier_remove(&region->notifier);
free:
	kfree(region);
	return ERR_PTR(err);
}

static void zcoll_region_publish(struct zcoll_context *ctx,
				 struct zcoll_region *region)
{
	struct zcoll_region_status *status = &ctx->status->regions[region->slot];

	__set_bit(region->slot, ctx->slots);
	/* Whoever sees the id of a pinned region in the slot can map it. */
	if (!region->watch) {
		zcoll_domain_publish(ctx->domain, region->extent, region->pages);
		WRITE_ONCE(ctx->nr_pinned, ctx->nr_pinned + 1);
	}
	WRITE_ONCE(status->length, region->nr_pages << PAGE_SHIFT);

	spin_lock(&region->lock);
	region->status = status;
	zcoll_region_update_status(region);
	spin_unlock(&region->lock);
}

static void zcoll_region_free(struct kref *ref)
{
	struct zcoll_region *region = container_of(ref, typeof(*region), ref);
	enum zcoll_stat stat = zcoll_region_stat(region);

	if (!region->watch) {
		zcoll_unpin(&region->ctx->account, &region->pin, region->written);
		trace_zcoll_region_unpin(region);
	}
	zcoll_context_put(region->ctx);
	kfree(region);
	zcoll_stat_add(stat, -1);
}

void zcoll_region_put(struct zcoll_region *region)
{
	might_sleep();
	kref_put(&region->ref, zcoll_region_free);
}

/*
 * Returns the region that holds the range, with a reference. @ctx must be in its
 * domain. Another member's region is as good as absent, unless @use allows it.
 */
struct zcoll_region *zcoll_region_find(struct zcoll_context *ctx, u64 place,
				       u64 length, enum zcoll_region_use use)
{
	struct zcoll_region *region = zcoll_domain_region(ctx->domain, place);
	int err = 0;

	if (!region)
		return ERR_PTR(-ENOENT);
	if (use != ZCOLL_REGION_READ_ANY && region->ctx != ctx)
		err = -ENOENT;
	else if (length > region->id + (region->nr_pages << PAGE_SHIFT) - place)
		err = -EINVAL;
	if (err) {
		zcoll_region_put(region);
		return ERR_PTR(err);
	}
	if (use == ZCOLL_REGION_WRITE)
		WRITE_ONCE(region->written, true);
	return region;
}

/* Marks it revoked, cuts off the peers and the NICs, and only then unpins it. */
static void zcoll_region_destroy(struct zcoll_context *ctx,
				 struct zcoll_region *region)
{
	lockdep_assert_held(&ctx->lock);
	WRITE_ONCE(region->revoked, true);
	spin_lock(&region->lock);
	if (region->status) {
		WRITE_ONCE(region->status->state, 0);
		WRITE_ONCE(ctx->nr_pinned, ctx->nr_pinned - !region->watch);
	}
	region->status = NULL;
	zcoll_region_report(region);
	spin_unlock(&region->lock);
	/* Pairs with a reader's barrier between the data and the state. */
	smp_wmb();

	mmu_interval_notifier_remove(&region->notifier);
	xa_erase(&ctx->regions, region->extent->pgoff);
	__clear_bit(region->slot, ctx->slots);
	zcoll_domain_revoke(ctx->domain, region->extent);
	region->extent = NULL;
	/* A watch has no keys, and the offsets after its first are other regions'. */
	if (ctx->revoke_keys && !region->watch)
		ctx->revoke_keys(region);
	zcoll_region_put(region);
}

void zcoll_region_destroy_all(struct zcoll_context *ctx)
{
	struct zcoll_region *region;
	unsigned long pgoff;

	xa_for_each(&ctx->regions, pgoff, region)
		zcoll_region_destroy(ctx, region);
}

int zcoll_cmd_register(struct zcoll_cmd *cmd)
{
	struct zcoll_region_register *arg = &cmd->arg.reg;
	unsigned long addr = untagged_addr(arg->addr);
	struct zcoll_context *ctx = cmd->ctx;
	struct zcoll_region *region;
	unsigned int slot;
	int err;

	lockdep_assert_held(&ctx->lock);
	if ((arg->flags & ~ZCOLL_REGISTER_FLAGS) || arg->__reserved)
		return -EOPNOTSUPP;
	if (!ctx->domain)
		return -ENOTCONN;
	if (!zcoll_range_valid(addr, arg->length))
		return -EINVAL;
	slot = find_first_zero_bit(ctx->slots, ZCOLL_MAX_REGIONS);
	if (slot >= ZCOLL_MAX_REGIONS || arg->length > ZCOLL_MAX_REGION_BYTES)
		return -ENOSPC;

	region = zcoll_region_create(ctx, addr, arg->length, arg->flags);
	if (IS_ERR(region))
		return PTR_ERR(region);
	region->slot = slot;
	err = xa_insert(&ctx->regions, region->extent->pgoff, region,
			GFP_KERNEL_ACCOUNT);
	if (err)
		goto destroy;

	arg->id = region->id;
	arg->slot = slot;
	err = zcoll_cmd_reply(cmd);
	if (err)
		goto destroy;
	zcoll_region_publish(ctx, region);
	return 0;

destroy:
	zcoll_region_destroy(ctx, region);
	return err;
}

static struct zcoll_region *zcoll_cmd_region(struct zcoll_cmd *cmd)
{
	struct zcoll_region_id *arg = &cmd->arg.region;
	struct zcoll_region *region = NULL;

	lockdep_assert_held(&cmd->ctx->lock);
	if (arg->flags)
		return ERR_PTR(-EOPNOTSUPP);
	if (!cmd->ctx->domain)
		return ERR_PTR(-ENOTCONN);
	if (PAGE_ALIGNED(arg->id))
		region = xa_load(&cmd->ctx->regions, arg->id >> PAGE_SHIFT);
	return region ?: ERR_PTR(-ENOENT);
}

int zcoll_cmd_deregister(struct zcoll_cmd *cmd)
{
	struct zcoll_region *region = zcoll_cmd_region(cmd);

	if (IS_ERR(region))
		return PTR_ERR(region);
	zcoll_region_destroy(cmd->ctx, region);
	return 0;
}

int zcoll_cmd_check(struct zcoll_cmd *cmd)
{
	struct zcoll_region *region = zcoll_cmd_region(cmd);

	return IS_ERR(region) ? PTR_ERR(region) : zcoll_region_check(region);
}
