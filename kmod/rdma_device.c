// SPDX-License-Identifier: GPL-2.0-only
/* RDMA devices as they come and go, and what each context holds of them. */
#include <linux/capability.h>
#include <linux/nsproxy.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "rdma_core.h"

/* Guards the two lists. */
static DEFINE_MUTEX(zcoll_nics_lock);
static LIST_HEAD(zcoll_nics);
static LIST_HEAD(zcoll_rdmas);

static struct ib_client zcoll_client;

/* Describes a range, in at most one entry for each page. Returns how many. */
unsigned int zcoll_sg_fill(struct ib_device *ib, struct scatterlist *sg,
			   struct zcoll_region *region, u64 place, u32 length)
{
	struct page **page = zcoll_region_pages(region, place);
	unsigned int offset = offset_in_page(place), n = 0;
	size_t max = ib_dma_max_seg_size(ib);

	if (ib->dma_device)
		max = min(max, dma_max_mapping_size(ib->dma_device));
	sg_init_table(sg, DIV_ROUND_UP(offset + length, PAGE_SIZE));
	for (; length; page++, offset = 0) {
		u32 bytes = min_t(u32, length, PAGE_SIZE - offset);

		if (n && page_folio(page[0]) == page_folio(page[-1]) &&
		    page_to_pfn(page[0]) == page_to_pfn(page[-1]) + 1 &&
		    sg[n - 1].length + bytes <= max)
			sg[n - 1].length += bytes;
		else
			sg_set_page(&sg[n++], *page, bytes, offset);
		length -= bytes;
	}
	sg_mark_end(&sg[n - 1]);
	return n;
}

static struct zcoll_pd *zcoll_pd_find(struct zcoll_rdma *rdma,
				      const struct zcoll_nic *nic)
{
	struct zcoll_pd *pd;

	lockdep_assert_held(&rdma->lock);
	list_for_each_entry(pd, &rdma->pds, node)
		if (pd->nic == nic)
			return pd;
	return NULL;
}

static struct zcoll_pd *zcoll_pd_create(struct zcoll_rdma *rdma,
					struct zcoll_nic *nic)
{
	struct zcoll_pd *pd = kzalloc(sizeof(*pd), GFP_KERNEL_ACCOUNT);
	struct ib_pd *ib;

	lockdep_assert_held(&rdma->lock);
	if (!pd)
		return ERR_PTR(-ENOMEM);
	ib = ib_alloc_pd(nic->ib, 0);
	if (IS_ERR(ib)) {
		kfree(pd);
		return ERR_CAST(ib);
	}
	pd->rdma = rdma;
	pd->nic = nic;
	pd->ib = ib;
	zcoll_keys_init(pd);
	list_add(&pd->node, &rdma->pds);
	atomic_inc(&nic->nr_users);
	return pd;
}

static void zcoll_nic_put(struct zcoll_nic *nic)
{
	atomic_t *nr_users = &nic->nr_users;

	if (atomic_dec_and_test(nr_users))
		wake_up_var(nr_users);
}

static void zcoll_pd_destroy(struct zcoll_pd *pd)
{
	struct zcoll_nic *nic = pd->nic;

	lockdep_assert_held(&pd->rdma->lock);
	zcoll_keys_destroy(pd);
	ib_dealloc_pd(pd->ib);
	list_del(&pd->node);
	kfree(pd);
	zcoll_nic_put(nic);
}

static struct zcoll_nic *zcoll_nic_find(const struct ib_device *ib)
{
	struct zcoll_nic *nic;

	lockdep_assert_held(&zcoll_nics_lock);
	list_for_each_entry(nic, &zcoll_nics, node)
		if (nic->ib == ib)
			return nic;
	return NULL;
}

/*
 * From here on, the removal of the device fails @conn and waits for it. This can
 * wait long for the device, so not under the lock that every context needs.
 */
int zcoll_pd_attach(struct zcoll_conn *conn)
{
	struct zcoll_rdma *rdma = conn->rdma;
	struct zcoll_nic *nic;
	struct zcoll_pd *pd;

	mutex_lock(&zcoll_nics_lock);
	nic = zcoll_nic_find(conn->cm->device);
	if (nic)
		atomic_inc(&nic->nr_users);
	mutex_unlock(&zcoll_nics_lock);
	if (!nic)
		return -ENODEV;

	mutex_lock(&rdma->lock);
	/* A removal sets this before it takes the lock to look for us. */
	if (READ_ONCE(nic->gone))
		pd = ERR_PTR(-ENODEV);
	else if (!nic->usable)
		pd = ERR_PTR(-EHOSTUNREACH);
	else
		pd = zcoll_pd_find(rdma, nic) ?: zcoll_pd_create(rdma, nic);
	if (!IS_ERR(pd)) {
		pd->nr_users++;
		conn->pd = pd;
	}
	mutex_unlock(&rdma->lock);
	zcoll_nic_put(nic);
	return PTR_ERR_OR_ZERO(pd);
}

void zcoll_pd_detach(struct zcoll_conn *conn)
{
	struct zcoll_pd *pd = conn->pd;

	lockdep_assert_held(&conn->rdma->lock);
	conn->pd = NULL;
	if (pd && !--pd->nr_users && READ_ONCE(pd->nic->gone))
		zcoll_pd_destroy(pd);
}

struct zcoll_rdma *zcoll_rdma_of(struct zcoll_context *ctx)
{
	/* Pairs with the release in zcoll_rdma_create(). */
	return smp_load_acquire(&ctx->rdma);
}

static struct zcoll_rdma *zcoll_rdma_create(struct zcoll_context *ctx)
{
	struct zcoll_rdma *rdma = kzalloc(sizeof(*rdma), GFP_KERNEL_ACCOUNT);

	if (!rdma)
		return NULL;
	kref_init(&rdma->ref);
	rdma->context = ctx->id;
	rdma->cred = get_cred(ctx->account.cred);
	init_waitqueue_head(&rdma->wait);
	mutex_init(&rdma->lock);
	INIT_LIST_HEAD(&rdma->pds);
	xa_init_flags(&rdma->ids, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&rdma->live);
	INIT_LIST_HEAD(&rdma->backlog);
	INIT_LIST_HEAD(&rdma->accepts);
	INIT_LIST_HEAD(&rdma->finished);

	mutex_lock(&zcoll_nics_lock);
	list_add(&rdma->node, &zcoll_rdmas);
	mutex_unlock(&zcoll_nics_lock);
	/* Pairs with the acquire in zcoll_rdma_of(). */
	smp_store_release(&ctx->rdma, rdma);
	return rdma;
}

/* For a command that leads to connections. Workers go by the caller's limit. */
struct zcoll_rdma *zcoll_rdma_prepare(struct zcoll_context *ctx)
{
	unsigned long memlock = rlimit(RLIMIT_MEMLOCK);
	struct zcoll_rdma *rdma;

	lockdep_assert_held(&ctx->lock);
	if (!ctx->domain)
		return ERR_PTR(-ENOTCONN);
	rdma = ctx->rdma ?: zcoll_rdma_create(ctx);
	if (!rdma)
		return ERR_PTR(-ENOMEM);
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

/* Connections go before keys, so that a reader is told of an end, not refused. */
void zcoll_rdma_leave(struct zcoll_context *ctx)
{
	struct zcoll_rdma *rdma = ctx->rdma;
	struct zcoll_pd *pd, *next;

	lockdep_assert_held(&ctx->lock);
	if (!rdma)
		return;
	if (rdma->listener)
		rdma_destroy_id(rdma->listener);
	zcoll_conn_destroy_all(rdma);

	mutex_lock(&rdma->lock);
	list_for_each_entry_safe(pd, next, &rdma->pds, node)
		zcoll_pd_destroy(pd);
	mutex_unlock(&rdma->lock);

	mutex_lock(&zcoll_nics_lock);
	list_del(&rdma->node);
	mutex_unlock(&zcoll_nics_lock);
	ctx->rdma = NULL;
	zcoll_rdma_put(rdma);
}

void zcoll_rdma_query(struct zcoll_query *query)
{
	struct zcoll_nic *nic;

	query->features |= ZCOLL_FEATURE_RDMA;
	query->max_connections = ZCOLL_MAX_CONNECTIONS;
	mutex_lock(&zcoll_nics_lock);
	list_for_each_entry(nic, &zcoll_nics, node)
		if (nic->usable &&
		    rdma_dev_access_netns(nic->ib, current->nsproxy->net_ns))
			query->rdma_devices++;
	mutex_unlock(&zcoll_nics_lock);
}

static bool zcoll_nic_usable(const struct ib_device_attr *attr)
{
	return attr->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS &&
	       attr->max_fast_reg_page_list_len && attr->max_qp_rd_atom &&
	       attr->max_send_sge >= ZCOLL_MESSAGE_PAGES &&
	       attr->max_recv_sge >= ZCOLL_MESSAGE_PAGES;
}

static int zcoll_nic_add(struct ib_device *ib)
{
	struct zcoll_nic *nic = kzalloc(sizeof(*nic), GFP_KERNEL);

	if (!nic)
		return -ENOMEM;
	nic->ib = ib;
	nic->usable = zcoll_nic_usable(&ib->attrs);
	ib_set_client_data(ib, &zcoll_client, nic);
	mutex_lock(&zcoll_nics_lock);
	list_add(&nic->node, &zcoll_nics);
	mutex_unlock(&zcoll_nics_lock);
	return 0;
}

static void zcoll_nic_evict(struct zcoll_nic *nic, struct zcoll_rdma *rdma)
{
	struct zcoll_conn *conn;
	struct zcoll_pd *pd;

	mutex_lock(&rdma->lock);
	pd = zcoll_pd_find(rdma, nic);
	list_for_each_entry(conn, &rdma->live, live)
		if (pd && conn->pd == pd)
			zcoll_conn_fail(conn, -ENODEV);
	if (pd && !pd->nr_users)
		zcoll_pd_destroy(pd);
	mutex_unlock(&rdma->lock);
}

/*
 * Waits for workers alone, never for user space. A connection that has no
 * protection domain yet hears of the removal from rdma_cm.
 */
static void zcoll_nic_remove(struct ib_device *ib, void *data)
{
	struct zcoll_nic *nic = data;
	struct zcoll_rdma *rdma;

	mutex_lock(&zcoll_nics_lock);
	list_del(&nic->node);
	WRITE_ONCE(nic->gone, true);
	list_for_each_entry(rdma, &zcoll_rdmas, node)
		zcoll_nic_evict(nic, rdma);
	mutex_unlock(&zcoll_nics_lock);
	wait_var_event(&nic->nr_users, !atomic_read(&nic->nr_users));
	kfree(nic);
}

static struct ib_client zcoll_client = {
	.name = "zcoll",
	.add = zcoll_nic_add,
	.remove = zcoll_nic_remove,
};

int zcoll_rdma_init(void)
{
	return ib_register_client(&zcoll_client);
}

void zcoll_rdma_exit(void)
{
	ib_unregister_client(&zcoll_client);
}
