// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tells the contexts of an address space when it exits or execs.
 *
 * Reclaim walks every MMU notifier of an address space, so its contexts share
 * one. The last context does not wait for the notifier's readers: SRCU frees it
 * later.
 */
#include <linux/mmu_notifier.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/wait_bit.h>

#include "core.h"

/**
 * struct zcoll_mm_notifier - the contexts of one address space that have joined
 * @mn: Each of the contexts holds a reference
 * @release_lock: Held while the address space exits, so that no context is freed
 * @lock: Guards the fields below
 * @contexts: Linked by &zcoll_context.mm_node
 * @nr_contexts: Entries in @contexts
 */
struct zcoll_mm_notifier {
	struct mmu_notifier mn;
	struct mutex release_lock; /* see above */
	spinlock_t lock; /* see above */
	struct list_head contexts;
	unsigned int nr_contexts;
};

static atomic_t zcoll_nr_mm_notifiers;

static struct zcoll_mm_notifier *to_mm_notifier(struct mmu_notifier *mn)
{
	return container_of(mn, struct zcoll_mm_notifier, mn);
}

static struct mmu_notifier *zcoll_mm_notifier_alloc(struct mm_struct *mm)
{
	struct zcoll_mm_notifier *notifier;

	notifier = kzalloc(sizeof(*notifier), GFP_KERNEL_ACCOUNT);
	if (!notifier)
		return ERR_PTR(-ENOMEM);
	mutex_init(&notifier->release_lock);
	spin_lock_init(&notifier->lock);
	INIT_LIST_HEAD(&notifier->contexts);
	atomic_inc(&zcoll_nr_mm_notifiers);
	zcoll_stat_add(ZCOLL_STAT_ADDRESS_SPACES, 1);
	return &notifier->mn;
}

static void zcoll_mm_notifier_free(struct mmu_notifier *mn)
{
	struct zcoll_mm_notifier *notifier = to_mm_notifier(mn);

	mutex_destroy(&notifier->release_lock);
	kfree(notifier);
	zcoll_stat_add(ZCOLL_STAT_ADDRESS_SPACES, -1);
	if (atomic_dec_and_test(&zcoll_nr_mm_notifiers))
		wake_up_var(&zcoll_nr_mm_notifiers);
}

/* May sleep. No ioctl can run any more, so only a close changes the list. */
static void zcoll_mm_notifier_release(struct mmu_notifier *mn,
				      struct mm_struct *mm)
{
	struct zcoll_mm_notifier *notifier = to_mm_notifier(mn);
	struct zcoll_context *ctx;

	mutex_lock(&notifier->release_lock);
	list_for_each_entry(ctx, &notifier->contexts, mm_node)
		ctx->mm_release(ctx);
	mutex_unlock(&notifier->release_lock);
}

static const struct mmu_notifier_ops zcoll_mm_notifier_ops = {
	.alloc_notifier = zcoll_mm_notifier_alloc,
	.free_notifier = zcoll_mm_notifier_free,
	.release = zcoll_mm_notifier_release,
};

/*
 * Arranges for @release to be called when the address space exits. Call it only
 * from an ioctl, which keeps the address space alive.
 */
int zcoll_mm_notifier_add(struct zcoll_context *ctx,
			  void (*release)(struct zcoll_context *ctx))
{
	struct zcoll_mm_notifier *notifier;
	struct mmu_notifier *mn;

	lockdep_assert_held(&ctx->lock);
	mn = mmu_notifier_get(&zcoll_mm_notifier_ops, ctx->mm);
	/* Any signal interrupts the registration, so restart the ioctl. */
	if (IS_ERR(mn))
		return PTR_ERR(mn) == -EINTR ? -ERESTARTNOINTR : PTR_ERR(mn);
	notifier = to_mm_notifier(mn);
	ctx->mm_release = release;

	spin_lock(&notifier->lock);
	if (notifier->nr_contexts < ZCOLL_MAX_MM_CONTEXTS) {
		list_add(&ctx->mm_node, &notifier->contexts);
		notifier->nr_contexts++;
		ctx->mm_notifier = notifier;
	}
	spin_unlock(&notifier->lock);
	if (ctx->mm_notifier)
		return 0;
	mmu_notifier_put(mn);
	return -ENOSPC;
}

static void zcoll_mm_notifier_unlink(struct zcoll_mm_notifier *notifier,
				     struct zcoll_context *ctx)
{
	spin_lock(&notifier->lock);
	list_del(&ctx->mm_node);
	notifier->nr_contexts--;
	ctx->mm_notifier = NULL;
	spin_unlock(&notifier->lock);
}

/* Undoes zcoll_mm_notifier_add() within the same ioctl. */
void zcoll_mm_notifier_cancel(struct zcoll_context *ctx)
{
	struct zcoll_mm_notifier *notifier = ctx->mm_notifier;

	lockdep_assert_held(&ctx->lock);
	zcoll_mm_notifier_unlink(notifier, ctx);
	mmu_notifier_put(&notifier->mn);
}

/*
 * Called on close. Afterwards the exit of the address space does not touch
 * @ctx.
 */
void zcoll_mm_notifier_remove(struct zcoll_context *ctx)
{
	struct zcoll_mm_notifier *notifier = ctx->mm_notifier;

	if (!notifier)
		return;
	mutex_lock(&notifier->release_lock);
	zcoll_mm_notifier_unlink(notifier, ctx);
	mutex_unlock(&notifier->release_lock);
	mmu_notifier_put(&notifier->mn);
}

void zcoll_mm_notifier_exit(void)
{
	mmu_notifier_synchronize();
	/*
	 * That was a grace period, not a barrier: another CPU may have yet to
	 * run zcoll_mm_notifier_free(). It does so with bottom halves off, so RCU can
	 * wait for it to return.
	 */
	wait_var_event(&zcoll_nr_mm_notifiers, !atomic_read(&zcoll_nr_mm_notifiers));
	synchronize_rcu();
}
