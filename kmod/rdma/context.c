// SPDX-License-Identifier: GPL-2.0-only
/* The RDMA state of a context (struct zcoll_rdma): its creation and references. */
#include <linux/capability.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "internal.h"

/* Guards zcoll_rdmas, which the removal of a device walks. */
DEFINE_MUTEX(zcoll_rdmas_lock);
LIST_HEAD(zcoll_rdmas);

static struct zcoll_rdma *zcoll_rdma_create(struct zcoll_context *ctx)
{
	struct zcoll_rdma *rdma = kzalloc(sizeof(*rdma), GFP_KERNEL_ACCOUNT);

	if (!rdma)
		return NULL;
	kref_init(&rdma->ref);
	kref_get(&rdma->ref);
	refcount_set(&rdma->users, 1);
	__module_get(THIS_MODULE);
	init_completion(&rdma->left);
	INIT_LIST_HEAD(&rdma->allowed);
	rdma->context = ctx->id;
	rdma->cred = get_cred(ctx->account.cred);
	zcoll_poll_init(rdma);
	init_waitqueue_head(&rdma->wait);
	mutex_init(&rdma->lock);
	INIT_LIST_HEAD(&rdma->pds);
	xa_init_flags(&rdma->ids, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&rdma->live);
	INIT_LIST_HEAD(&rdma->backlog);
	INIT_LIST_HEAD(&rdma->accepts_due);
	INIT_LIST_HEAD(&rdma->accepts);
	INIT_LIST_HEAD(&rdma->revoked_keys);
	INIT_LIST_HEAD(&rdma->finished);

	mutex_lock(&zcoll_rdmas_lock);
	list_add(&rdma->node, &zcoll_rdmas);
	mutex_unlock(&zcoll_rdmas_lock);
	ctx->revoke_keys = zcoll_rdma_revoke;
	/* Pairs with the acquire in zcoll_rdma_of(). */
	smp_store_release(&ctx->rdma, rdma);
	return rdma;
}

/*
 * Returns the RDMA state of @ctx, for LISTEN or CONNECT, and creates it on
 * first use. Records the caller's RLIMIT_MEMLOCK for the workers to apply.
 */
struct zcoll_rdma *zcoll_rdma_prepare(struct zcoll_context *ctx)
{
	unsigned long memlock = rlimit(RLIMIT_MEMLOCK);
	struct zcoll_rdma *rdma;
	int err;

	lockdep_assert_held(&ctx->lock);
	if (!ctx->domain)
		return ERR_PTR(-ENOTCONN);
	rdma = ctx->rdma ?: zcoll_rdma_create(ctx);
	if (!rdma)
		return ERR_PTR(-ENOMEM);
	err = zcoll_access_update(rdma);
	if (err)
		return ERR_PTR(err == -EAGAIN ? -ENOMEM : err);
	if (ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		memlock = RLIM_INFINITY;
	mutex_lock(&rdma->lock);
	rdma->memlock = memlock >> PAGE_SHIFT;
	mutex_unlock(&rdma->lock);
	return rdma;
}

static void zcoll_rdma_free(struct kref *ref)
{
	struct zcoll_rdma *rdma = container_of(ref, typeof(*rdma), ref);

	xa_destroy(&rdma->ids);
	mutex_destroy(&rdma->lock);
	put_cred(rdma->cred);
	kfree_sensitive(rdma);
}

void zcoll_rdma_put(struct zcoll_rdma *rdma)
{
	kref_put(&rdma->ref, zcoll_rdma_free);
}

struct zcoll_rdma *zcoll_rdma_use(struct zcoll_rdma *rdma)
{
	refcount_inc(&rdma->users);
	return rdma;
}

/*
 * This may drop the last module reference. So the caller must be a worker,
 * which unloading waits for, or must hold the module itself.
 */
void zcoll_rdma_unuse(struct zcoll_rdma *rdma)
{
	if (!refcount_dec_and_test(&rdma->users))
		return;
	mutex_lock(&zcoll_rdmas_lock);
	list_del(&rdma->node);
	mutex_unlock(&zcoll_rdmas_lock);
	zcoll_charges_drop(&rdma->allowed);
	module_put(THIS_MODULE);
	complete_all(&rdma->left);
	zcoll_rdma_put(rdma);
}
