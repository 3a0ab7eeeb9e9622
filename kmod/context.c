// SPDX-License-Identifier: GPL-2.0-only
/*
 * Allocation and reference counting of contexts. A context is one open of the
 * device; member.c handles joining and leaving a domain.
 */
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "core.h"
#include "rdmaif/rdmaif.h"
#include "ring.h"

struct zcoll_context *zcoll_context_create(void)
{
	struct zcoll_context *ctx;

	if (!current->mm)
		return ERR_PTR(-EPERM);
	ctx = kzalloc(sizeof(*ctx), GFP_KERNEL_ACCOUNT);
	if (!ctx)
		return ERR_PTR(-ENOMEM);
	if (zcoll_account_init(&ctx->account, current->mm)) {
		kfree(ctx);
		return ERR_PTR(-ENOMEM);
	}

	kref_init(&ctx->ref);
	/* mmgrab() keeps the pointer unique, but lets the address space exit. */
	ctx->mm = current->mm;
	mmgrab(ctx->mm);
	ctx->pid = get_pid(task_tgid(current));
	mutex_init(&ctx->lock);
	xa_init_flags(&ctx->regions, XA_FLAGS_ACCOUNT);
	init_waitqueue_head(&ctx->unmapped_wait);
	zcoll_stat_add(ZCOLL_STAT_CONTEXTS, 1);
	return ctx;
}

static void zcoll_context_free(struct kref *ref)
{
	struct zcoll_context *ctx = container_of(ref, typeof(*ctx), ref);

	/* The caller may be a worker of that module, which unloading waits for. */
	if (ctx->rdma_ops)
		module_put(ctx->rdma_ops->owner);
	zcoll_ring_free(ctx->ring);
	zcoll_account_destroy(&ctx->account);
	xa_destroy(&ctx->regions);
	mutex_destroy(&ctx->lock);
	put_pid(ctx->pid);
	mmdrop(ctx->mm);
	kfree(ctx);
	zcoll_stat_add(ZCOLL_STAT_CONTEXTS, -1);
}

struct zcoll_context *zcoll_context_get(struct zcoll_context *ctx)
{
	kref_get(&ctx->ref);
	return ctx;
}

void zcoll_context_put(struct zcoll_context *ctx)
{
	kref_put(&ctx->ref, zcoll_context_free);
}
