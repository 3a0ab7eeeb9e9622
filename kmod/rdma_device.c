// SPDX-License-Identifier: GPL-2.0-only
/* RDMA devices as they come and go, and what each context holds of them. */
#include <linux/capability.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "rdma_core.h"

/* How long a task that no signal can reach waits for its context's teardown. */
#define ZCOLL_EXIT_TIME (2 * HZ)

struct workqueue_struct *zcoll_cm_wq;

/* By their index. A reference is taken under the array's lock. */
static DEFINE_XARRAY(zcoll_nics);
/* That of every struct device; known once there has been an RDMA device. */
static const struct kobj_type *zcoll_device_type;

/* Guards the list, which a device's removal walks. */
static DEFINE_MUTEX(zcoll_nics_lock);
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

void zcoll_nic_put(struct zcoll_nic *nic)
{
	atomic_t *nr_users = &nic->nr_users;

	if (atomic_dec_and_test(nr_users))
		wake_up_var(nr_users);
}

/* Drops @last and takes the device after it, or the first if it is NULL. */
struct zcoll_nic *zcoll_nic_next(struct zcoll_nic *last)
{
	unsigned long index = last ? last->ib->index + 1UL : 0;
	struct zcoll_nic *nic;

	if (last)
		zcoll_nic_put(last);
	xa_lock(&zcoll_nics);
	nic = xa_find(&zcoll_nics, &index, ULONG_MAX, XA_PRESENT);
	if (nic)
		atomic_inc(&nic->nr_users);
	xa_unlock(&zcoll_nics);
	return nic;
}

/* NULL if its removal has begun. So for the next. */
struct zcoll_nic *zcoll_nic_get(const struct ib_device *ib)
{
	struct zcoll_nic *nic = zcoll_nic_next(NULL);

	while (nic && nic->ib != ib)
		nic = zcoll_nic_next(nic);
	return nic;
}

struct zcoll_nic *zcoll_nic_get_by_name(const char *name)
{
	struct zcoll_nic *nic = zcoll_nic_next(NULL);

	while (nic && strncmp(nic->ib->name, name, sizeof(nic->ib->name)))
		nic = zcoll_nic_next(nic);
	return nic;
}

/* Whether @kobj is part of a struct device. The driver core exports no test. */
bool zcoll_is_device(const struct kobject *kobj)
{
	return kobj->ktype == READ_ONCE(zcoll_device_type);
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
	kref_get(&rdma->ref);
	refcount_set(&rdma->users, 1);
	__module_get(THIS_MODULE);
	init_completion(&rdma->left);
	INIT_LIST_HEAD(&rdma->permits);
	rdma->context = ctx->id;
	rdma->cred = get_cred(ctx->account.cred);
	init_waitqueue_head(&rdma->wait);
	mutex_init(&rdma->lock);
	INIT_LIST_HEAD(&rdma->pds);
	xa_init_flags(&rdma->ids, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&rdma->live);
	INIT_LIST_HEAD(&rdma->backlog);
	INIT_LIST_HEAD(&rdma->answers);
	INIT_LIST_HEAD(&rdma->accepts);
	INIT_LIST_HEAD(&rdma->doomed);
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

/* The caller is a worker, which unloading waits for, or it holds the module. */
void zcoll_rdma_unuse(struct zcoll_rdma *rdma)
{
	if (!refcount_dec_and_test(&rdma->users))
		return;
	mutex_lock(&zcoll_nics_lock);
	list_del(&rdma->node);
	mutex_unlock(&zcoll_nics_lock);
	zcoll_charges_drop(&rdma->permits);
	module_put(THIS_MODULE);
	complete_all(&rdma->left);
	zcoll_rdma_put(rdma);
}

/*
 * Keys go with their protection domain, and that after its last connection. So a
 * reader is told of an end, not refused.
 */
void zcoll_rdma_leave(struct zcoll_context *ctx)
{
	struct zcoll_rdma *rdma = ctx->rdma;
	struct zcoll_pd *pd, *next;

	lockdep_assert_held(&ctx->lock);
	if (!rdma)
		return;
	mutex_lock(&rdma->lock);
	rdma->leaving = true;
	zcoll_conn_destroy_all(rdma);
	list_for_each_entry_safe(pd, next, &rdma->pds, node)
		zcoll_pd_retire(pd);
	mutex_unlock(&rdma->lock);
	zcoll_listener_stop(rdma);
	zcoll_rdma_unuse(rdma);
}

/*
 * A process that goes on must find its memory its own again. One that is ending
 * waits only so that, as a rule, its parent finds the charges given back.
 */
void zcoll_rdma_close(struct zcoll_context *ctx)
{
	struct zcoll_rdma *rdma = ctx->rdma;

	if (!rdma)
		return;
	if (current->flags & (PF_EXITING | PF_KTHREAD))
		wait_for_completion_timeout(&rdma->left, ZCOLL_EXIT_TIME);
	else
		wait_for_completion_killable(&rdma->left);
	ctx->rdma = NULL;
	zcoll_rdma_put(rdma);
}

void zcoll_rdma_query(struct zcoll_query *query)
{
	query->features |= ZCOLL_FEATURE_RDMA;
	query->max_connections = ZCOLL_MAX_CONNECTIONS;
	query->rdma_devices = zcoll_access_count();
}

bool zcoll_nic_usable(const struct zcoll_nic *nic)
{
	const struct ib_device_attr *attr = &nic->ib->attrs;

	/* iWARP reads into MRs, which rdma_rw makes of whole pages. */
	if (rdma_protocol_iwarp(nic->ib, rdma_start_port(nic->ib)) &&
	    !(attr->page_size_cap & PAGE_SIZE))
		return false;
	return attr->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS &&
	       zcoll_key_max_pages(attr) && attr->max_qp_rd_atom &&
	       attr->max_send_sge >= ZCOLL_MESSAGE_PAGES &&
	       attr->max_recv_sge >= ZCOLL_MESSAGE_PAGES;
}

static int zcoll_nic_add(struct ib_device *ib)
{
	struct zcoll_nic *nic = kzalloc(sizeof(*nic), GFP_KERNEL);

	if (!nic)
		return -ENOMEM;
	nic->ib = ib;
	INIT_LIST_HEAD(&nic->charges);
	nic->wq = alloc_workqueue("zcoll-nic%u", WQ_UNBOUND, 0, ib->index);
	if (!nic->wq)
		goto free;
	nic->teardown_wq =
		alloc_workqueue("zcoll-nic%u-end", WQ_UNBOUND, 0, ib->index);
	if (!nic->teardown_wq)
		goto destroy_wq;
	WRITE_ONCE(zcoll_device_type, ib->dev.kobj.ktype);
	if (xa_insert(&zcoll_nics, ib->index, nic, GFP_KERNEL))
		goto destroy_teardown_wq;
	ib_set_client_data(ib, &zcoll_client, nic);
	return 0;

destroy_teardown_wq:
	destroy_workqueue(nic->teardown_wq);
destroy_wq:
	destroy_workqueue(nic->wq);
free:
	kfree(nic);
	return -ENOMEM;
}

static void zcoll_nic_evict(struct zcoll_nic *nic, struct zcoll_rdma *rdma)
{
	struct zcoll_conn *conn;
	struct zcoll_pd *pd;

	mutex_lock(&rdma->lock);
	list_for_each_entry(conn, &rdma->live, live)
		if (conn->nic == nic)
			zcoll_conn_fail(conn, -ENODEV);
	pd = zcoll_pd_find(rdma, nic);
	if (pd)
		zcoll_pd_retire(pd);
	mutex_unlock(&rdma->lock);
}

/*
 * Waits for workers alone, never for user space. A connection that does not hold
 * the device yet hears of the removal from rdma_cm.
 */
static void zcoll_nic_remove(struct ib_device *ib, void *data)
{
	struct zcoll_nic *nic = data;
	struct zcoll_rdma *rdma;

	xa_erase(&zcoll_nics, ib->index);
	WRITE_ONCE(nic->gone, true);
	mutex_lock(&zcoll_nics_lock);
	list_for_each_entry(rdma, &zcoll_rdmas, node)
		zcoll_nic_evict(nic, rdma);
	mutex_unlock(&zcoll_nics_lock);
	wait_var_event(&nic->nr_users, !atomic_read(&nic->nr_users));
	destroy_workqueue(nic->wq);
	destroy_workqueue(nic->teardown_wq);
	zcoll_nic_uncharge(nic);
	kfree(nic);
}

static struct ib_client zcoll_client = {
	.name = "zcoll",
	.add = zcoll_nic_add,
	.remove = zcoll_nic_remove,
};

int zcoll_rdma_init(void)
{
	int err;

	zcoll_cm_wq = alloc_workqueue("zcoll-cm", WQ_UNBOUND, 0);
	if (!zcoll_cm_wq)
		return -ENOMEM;
	err = ib_register_client(&zcoll_client);
	if (err)
		destroy_workqueue(zcoll_cm_wq);
	return err;
}

void zcoll_rdma_exit(void)
{
	ib_unregister_client(&zcoll_client);
	destroy_workqueue(zcoll_cm_wq);
}
