// SPDX-License-Identifier: GPL-2.0-only
/*
 * Ends the contexts of an address space when it exits or execs.
 *
 * Reclaim walks every notifier of an address space, so its contexts share one.
 * The last to go does not wait for the notifier's readers: SRCU frees it later.
 */
#include <linux/mmu_notifier.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/wait_bit.h>

#include "core.h"

/**
 * struct zcoll_watch - the contexts of one address space that have joined
 * @notifier: Each of them holds a reference
 * @release_lock: Held while the address space ends, so that none is freed
 * @lock: Guards the fields below
 * @contexts: Linked by &zcoll_context.watched
 * @nr_contexts: Entries in @contexts
 */
struct zcoll_watch {
	struct mmu_notifier notifier;
	struct mutex release_lock; /* see above */
	spinlock_t lock; /* see above */
	struct list_head contexts;
	unsigned int nr_contexts;
};

static atomic_t zcoll_nr_watches;

static struct zcoll_watch *to_watch(struct mmu_notifier *mn)
{
	return container_of(mn, struct zcoll_watch, notifier);
}

static struct mmu_notifier *zcoll_watch_alloc(struct mm_struct *mm)
{
	struct zcoll_watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);

	if (!watch)
		return ERR_PTR(-ENOMEM);
	mutex_init(&watch->release_lock);
	spin_lock_init(&watch->lock);
	INIT_LIST_HEAD(&watch->contexts);
	atomic_inc(&zcoll_nr_watches);
	zcoll_stat_add(ZCOLL_STAT_ADDRESS_SPACES, 1);
	return &watch->notifier;
}

static void zcoll_watch_free(struct mmu_notifier *mn)
{
	struct zcoll_watch *watch = to_watch(mn);

	mutex_destroy(&watch->release_lock);
	kfree(watch);
	zcoll_stat_add(ZCOLL_STAT_ADDRESS_SPACES, -1);
	if (atomic_dec_and_test(&zcoll_nr_watches))
		wake_up_var(&zcoll_nr_watches);
}

/* May sleep. No command can run any more, so only a close changes the list. */
static void zcoll_watch_release(struct mmu_notifier *mn, struct mm_struct *mm)
{
	struct zcoll_watch *watch = to_watch(mn);
	struct zcoll_context *ctx;

	mutex_lock(&watch->release_lock);
	list_for_each_entry(ctx, &watch->contexts, watched)
		ctx->mm_release(ctx);
	mutex_unlock(&watch->release_lock);
}

static const struct mmu_notifier_ops zcoll_watch_ops = {
	.alloc_notifier = zcoll_watch_alloc,
	.free_notifier = zcoll_watch_free,
	.release = zcoll_watch_release,
};

/* Only from a command, which keeps the address space alive. */
int zcoll_watch_add(struct zcoll_context *ctx,
		    void (*release)(struct zcoll_context *ctx))
{
	struct zcoll_watch *watch;
	struct mmu_notifier *mn;

	lockdep_assert_held(&ctx->lock);
	mn = mmu_notifier_get(&zcoll_watch_ops, ctx->mm);
	/* Any signal interrupts it; the caller need not know. */
	if (IS_ERR(mn))
		return PTR_ERR(mn) == -EINTR ? -ERESTARTNOINTR : PTR_ERR(mn);
	watch = to_watch(mn);
	ctx->mm_release = release;

	spin_lock(&watch->lock);
	if (watch->nr_contexts < ZCOLL_MAX_MM_CONTEXTS) {
		list_add(&ctx->watched, &watch->contexts);
		watch->nr_contexts++;
		ctx->watch = watch;
	}
	spin_unlock(&watch->lock);
	if (ctx->watch)
		return 0;
	mmu_notifier_put(mn);
	return -ENOSPC;
}

static void zcoll_watch_unlink(struct zcoll_watch *watch,
			       struct zcoll_context *ctx)
{
	spin_lock(&watch->lock);
	list_del(&ctx->watched);
	watch->nr_contexts--;
	ctx->watch = NULL;
	spin_unlock(&watch->lock);
}

/* Undoes zcoll_watch_add() within the same command. */
void zcoll_watch_cancel(struct zcoll_context *ctx)
{
	struct zcoll_watch *watch = ctx->watch;

	lockdep_assert_held(&ctx->lock);
	zcoll_watch_unlink(watch, ctx);
	mmu_notifier_put(&watch->notifier);
}

/* On close. Afterwards the end of the address space does not touch @ctx. */
void zcoll_watch_remove(struct zcoll_context *ctx)
{
	struct zcoll_watch *watch = ctx->watch;

	if (!watch)
		return;
	mutex_lock(&watch->release_lock);
	zcoll_watch_unlink(watch, ctx);
	mutex_unlock(&watch->release_lock);
	mmu_notifier_put(&watch->notifier);
}

void zcoll_watch_exit(void)
{
	mmu_notifier_synchronize();
	/*
	 * That was a grace period, not a barrier: another CPU may have yet to
	 * run zcoll_watch_free(). It does so with bottom halves off, so RCU can
	 * wait for it to return.
	 */
	wait_var_event(&zcoll_nr_watches, !atomic_read(&zcoll_nr_watches));
	synchronize_rcu();
}
