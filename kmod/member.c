// SPDX-License-Identifier: GPL-2.0-only
/*
 * A context's membership of a domain: joining, leaving, its status area, and
 * the query of features and limits.
 *
 * A context leaves its domain when its file is closed or its address space
 * exits, whichever is first. No ioctl can run at either time, or afterwards: an
 * ioctl holds the file and runs in that address space.
 */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "core.h"
#include "dma/dma.h"
#include "netlink.h"
#include "rdmaif/rdmaif.h"
#include "registry.h"
#include "ring.h"
#include "trace.h"

#define ZCOLL_STATUS_BYTES                       \
	PAGE_ALIGN(sizeof(struct zcoll_status) + \
		   ZCOLL_MAX_REGIONS * sizeof(struct zcoll_region_status))
#define ZCOLL_STATUS_PAGES (ZCOLL_STATUS_BYTES >> PAGE_SHIFT)

static int zcoll_status_create(struct zcoll_context *ctx)
{
	struct zcoll_extent *extent;
	struct page **pages;
	int err = -ENOMEM;
	unsigned long i;
	void *status;

	status = __vmalloc(ZCOLL_STATUS_BYTES,
			   GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
	if (!status)
		return -ENOMEM;
	pages = kcalloc(ZCOLL_STATUS_PAGES, sizeof(*pages), GFP_KERNEL_ACCOUNT);
	if (!pages)
		goto free_status;
	for (i = 0; i < ZCOLL_STATUS_PAGES; i++)
		pages[i] = vmalloc_to_page(status + i * PAGE_SIZE);

	extent = zcoll_domain_reserve(ctx->domain, 0, ZCOLL_STATUS_PAGES);
	if (IS_ERR(extent)) {
		err = PTR_ERR(extent);
		goto free_pages;
	}
	ctx->status = status;
	ctx->status_pages = pages;
	ctx->status_extent = extent;
	return 0;

free_pages:
	kfree(pages);
free_status:
	vfree(status);
	return err;
}

/* Mappings of the area then read as zeros, so every slot appears free. */
static void zcoll_status_destroy(struct zcoll_context *ctx)
{
	zcoll_domain_revoke(ctx->domain, ctx->status_extent);
	kfree(ctx->status_pages);
	vfree(ctx->status);
	ctx->status_extent = NULL;
	ctx->status_pages = NULL;
	ctx->status = NULL;
}

static void zcoll_context_leave(struct zcoll_context *ctx)
{
	mutex_lock(&ctx->lock);
	if (ctx->domain) {
		zcoll_registry_remove(ctx);
		zcoll_ring_stop(ctx->ring);
		if (ctx->rdma_ops)
			ctx->rdma_ops->leave(ctx);
		zcoll_region_destroy_all(ctx);
		zcoll_status_destroy(ctx);
		zcoll_netlink_member(ctx, ZCOLL_NL_CMD_LEAVE);
		zcoll_domain_leave(ctx->domain, ctx);
		ctx->domain = NULL;
	}
	zcoll_dma_leave(ctx);
	mutex_unlock(&ctx->lock);
}

int zcoll_cmd_join(struct zcoll_cmd *cmd)
{
	struct zcoll_domain_join *arg = &cmd->arg.join;
	struct zcoll_context *ctx = cmd->ctx;
	struct zcoll_domain *domain;
	int err;

	lockdep_assert_held(&ctx->lock);
	if (arg->flags)
		return -EOPNOTSUPP;
	if (ctx->domain)
		return -EBUSY;

	domain = zcoll_domain_enter(ctx, arg->domain_fd);
	if (IS_ERR(domain))
		return PTR_ERR(domain);
	ctx->domain = domain;
	err = zcoll_mm_notifier_add(ctx, zcoll_context_leave);
	if (err)
		goto leave;
	err = zcoll_status_create(ctx);
	if (err)
		goto cancel_notifier;
	err = zcoll_registry_reserve(ctx);
	if (err)
		goto destroy_status;

	arg->status_bytes = ZCOLL_STATUS_BYTES;
	arg->status_offset = zcoll_extent_offset(ctx->status_extent);
	err = zcoll_cmd_reply(cmd);
	if (err)
		goto unlist;
	zcoll_domain_publish(domain, ctx->status_extent, ctx->status_pages);
	zcoll_registry_publish(ctx);
	zcoll_trace_join(ctx);
	zcoll_netlink_member(ctx, ZCOLL_NL_CMD_JOIN);
	return 0;

unlist:
	zcoll_registry_remove(ctx);
destroy_status:
	zcoll_status_destroy(ctx);
cancel_notifier:
	zcoll_mm_notifier_cancel(ctx);
leave:
	zcoll_domain_leave(domain, ctx);
	ctx->domain = NULL;
	return err;
}

static void zcoll_query_fill(struct zcoll_cmd *cmd)
{
	struct zcoll_query *arg = &cmd->arg.query;

	lockdep_assert_held(&cmd->ctx->lock);
	arg->abi_version = ZCOLL_ABI_VERSION;
	arg->features = ZCOLL_FEATURE_REGIONS | ZCOLL_FEATURE_RING |
			ZCOLL_FEATURE_TRACE | ZCOLL_FEATURE_CACHE |
			ZCOLL_FEATURE_WATCH;
	arg->max_contexts = ZCOLL_MAX_CONTEXTS;
	arg->max_regions = ZCOLL_MAX_REGIONS;
	arg->max_region_bytes = ZCOLL_MAX_REGION_BYTES;
	arg->pinned_bytes = READ_ONCE(cmd->ctx->account.nr_pages) << PAGE_SHIFT;
	arg->max_ring_entries = ZCOLL_MAX_RING_ENTRIES;
	arg->dma_channels = 0;
	arg->max_connections = 0;
	arg->rdma_devices = 0;
	zcoll_dma_query(cmd->ctx, arg);
}

int zcoll_cmd_query_core(struct zcoll_cmd *cmd)
{
	zcoll_query_fill(cmd);
	return zcoll_cmd_reply(cmd);
}

/* A context that has only asked does not keep zcoll_rdma.ko loaded. */
int zcoll_cmd_query(struct zcoll_cmd *cmd)
{
	const struct zcoll_rdma_ops *rdma = zcoll_rdma_get();

	zcoll_query_fill(cmd);
	if (rdma) {
		rdma->query(&cmd->arg.query);
		module_put(rdma->owner);
	}
	return zcoll_cmd_reply(cmd);
}

/* Requests that a device is still working on keep the context alive after this. */
void zcoll_context_close(struct zcoll_context *ctx)
{
	zcoll_context_leave(ctx);
	if (ctx->rdma_ops)
		ctx->rdma_ops->close(ctx);
	zcoll_mm_notifier_remove(ctx);
	zcoll_context_put(ctx);
}
