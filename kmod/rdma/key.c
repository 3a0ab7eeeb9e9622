// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keys: fast-registered MRs through which peers read a region.
 *
 * A region is divided into equal pieces, each of which gets a key when it is
 * first exported. A key's I/O addresses are the places of its piece. So they
 * reveal no kernel or device address, and if the device reuses a key's number,
 * a peer that still has the old key finds its range refused.
 *
 * A key holds its region, and so its pages, until the device has destroyed it.
 * If the device refuses to, the pages are never unpinned.
 */
#include <linux/memcontrol.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "internal.h"

/*
 * How long a revocation waits for a registration before it stops the queue
 * pair.
 */
#define ZCOLL_REVOKE_TIME HZ

/**
 * struct zcoll_key - the MR for one piece of a region; under &zcoll_rdma.lock
 * @pd: The protection domain that lists it
 * @region: The region; holds a reference
 * @mr: The registration
 * @place: Where the piece begins
 * @length: The length of the piece
 * @reg_conn: The connection on which the registration is in flight, or NULL. The
 *            MR must not be destroyed while this is set.
 * @waiters: Other EXPORT entries that wait for the registration
 * @revoked: In &zcoll_rdma.revoked_keys, or empty
 * @dead: In &zcoll_pd.dead_keys, once it is out of &zcoll_pd.keys
 * @charges: The rdma cgroup's charge for @mr
 * @nr_sg: Entries in @sg
 * @sg: The pages
 */
struct zcoll_key {
	struct zcoll_pd *pd;
	struct zcoll_region *region;
	struct ib_mr *mr;
	u64 place;
	u32 length;
	struct zcoll_conn *reg_conn;
	struct list_head waiters;
	struct list_head revoked;
	struct list_head dead;
	struct list_head charges;
	unsigned int nr_sg;
	struct scatterlist sg[];
};

/*
 * The owner writes to the pages while they are mapped, without telling us. That
 * cannot work through a bounce buffer or a cache that the device does not see.
 * Behind an IOMMU, older kernels claim a need to sync whether or not there is
 * one.
 */
static bool zcoll_key_coherent(const struct zcoll_key *key, int nr_mapped)
{
	struct device *dev = key->pd->nic->ib->dma_device;
	int i;

	if (!dev || device_iommu_mapped(dev))
		return true;
	for (i = 0; i < nr_mapped; i++)
		if (dma_need_sync(dev, sg_dma_address(&key->sg[i])))
			return false;
	return true;
}

static int zcoll_key_map(struct zcoll_key *key)
{
	struct ib_device *ib = key->pd->nic->ib;
	int n, err = -EOPNOTSUPP;

	n = ib_dma_map_sg(ib, key->sg, key->nr_sg, DMA_TO_DEVICE);
	if (!n)
		return -ENOMEM;
	if (!zcoll_key_coherent(key, n))
		goto unmap;
	if (ib_map_mr_sg(key->mr, key->sg, n, NULL, key->pd->mr_page_size) != n ||
	    key->mr->length != key->length) {
		err = -EIO;
		goto unmap;
	}
	key->mr->iova = key->place;
	ib_update_fast_reg_key(key->mr, get_random_u32());
	return 0;

unmap:
	ib_dma_unmap_sg(ib, key->sg, key->nr_sg, DMA_TO_DEVICE);
	return err;
}

/* Returns the start of the piece that holds the entry's first byte. */
static u64 zcoll_key_place(const struct zcoll_entry *entry)
{
	u64 size = (u64)entry->conn->pd->key_pages << PAGE_SHIFT;
	u64 id = entry->region->id;

	return id + rounddown(entry->req.sqe.local - id, size);
}

/* Returns the length in pages of the piece that holds the entry's first byte. */
static unsigned int zcoll_key_pages(const struct zcoll_entry *entry)
{
	const struct zcoll_region *region = entry->region;
	u64 before = (zcoll_key_place(entry) - region->id) >> PAGE_SHIFT;

	return min_t(u64, region->nr_pages - before, entry->conn->pd->key_pages);
}

/* On success, takes ownership of the connection's MR and the entry's charge. */
static struct zcoll_key *zcoll_key_create(struct zcoll_entry *entry)
{
	unsigned int pages = zcoll_key_pages(entry);
	struct zcoll_region *region = entry->region;
	struct zcoll_conn *conn = entry->conn;
	u64 place = zcoll_key_place(entry);
	struct zcoll_pd *pd = conn->pd;
	struct zcoll_key *key;
	int err;

	lockdep_assert_held(&pd->rdma->lock);
	if (pd->rdma->key_weight + pd->key_weight >
	    ZCOLL_MAX_KEYS * ZCOLL_KEY_PAGES)
		return ERR_PTR(-ENOSPC);
	if (IS_ERR(conn->mr))
		return ERR_PTR(-ENOMEM);
	key = kvzalloc(struct_size(key, sg, pages),
		       GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!key)
		return ERR_PTR(-ENOMEM);
	key->pd = pd;
	key->region = region;
	key->mr = conn->mr;
	key->place = place;
	key->length = pages << PAGE_SHIFT;
	INIT_LIST_HEAD(&key->waiters);
	INIT_LIST_HEAD(&key->revoked);
	INIT_LIST_HEAD(&key->charges);
	key->nr_sg =
		zcoll_sg_fill(pd->nic->ib, key->sg, region, place, key->length);

	err = xa_insert(&pd->keys, place >> PAGE_SHIFT, key,
			GFP_KERNEL_ACCOUNT);
	if (err)
		goto free;
	err = zcoll_key_map(key);
	if (err)
		goto erase;
	conn->mr = NULL;
	kref_get(&region->ref);
	zcoll_charges_move(&key->charges, &entry->charges);
	zcoll_charges_drop_except(&key->charges, pd->nic->ib);
	pd->rdma->key_weight += pd->key_weight;
	zcoll_stat_add(ZCOLL_STAT_KEYS, 1);
	return key;

erase:
	xa_erase(&pd->keys, place >> PAGE_SHIFT);
free:
	kvfree(key);
	return ERR_PTR(err);
}

/* Keys are created in a worker, so name the memory cgroup that must pay. */
static struct zcoll_key *zcoll_key_create_accounted(struct zcoll_entry *entry)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(entry->req.ctx->mm);
	struct mem_cgroup *old = zcoll_set_task_memcg(memcg);
	struct zcoll_key *key = zcoll_key_create(entry);

	zcoll_set_task_memcg(old);
	mem_cgroup_put(memcg);
	return key;
}

/*
 * If the device refuses to destroy the MR, the key may still work, so its pages
 * must never be reused. The exception is a device that is being removed, once
 * the protection domain is @retired and so has no queue pair to read through.
 */
static void zcoll_key_unmap(struct zcoll_key *key, bool retired)
{
	struct zcoll_nic *nic = key->pd->nic;
	int err = ib_dereg_mr(key->mr);

	if (!err || (retired && READ_ONCE(nic->removing))) {
		ib_dma_unmap_sg(nic->ib, key->sg, key->nr_sg, DMA_TO_DEVICE);
		return;
	}
	ibdev_err_ratelimited(nic->ib, "zcoll: cannot revoke a key: %d\n", err);
	kref_get(&key->region->ref);
}

static void zcoll_key_mark_revoked(struct zcoll_key *key)
{
	if (list_empty(&key->revoked))
		list_add_tail(&key->revoked, &key->pd->rdma->revoked_keys);
}

/* Passes @key to the worker of its protection domain, which destroys it. */
static void zcoll_key_destroy(struct zcoll_key *key)
{
	struct zcoll_pd *pd = key->pd;

	lockdep_assert_held(&pd->rdma->lock);
	zcoll_key_mark_revoked(key);
	xa_erase(&pd->keys, key->place >> PAGE_SHIFT);
	list_add_tail(&key->dead, &pd->dead_keys);
	zcoll_pd_kick(pd);
}

/* May drop the lock for a while. */
static void zcoll_key_free(struct zcoll_key *key)
{
	struct zcoll_region *region = key->region;
	struct zcoll_rdma *rdma = key->pd->rdma;

	lockdep_assert_held(&rdma->lock);
	rdma->key_weight -= key->pd->key_weight;
	list_del(&key->revoked);
	list_del(&key->dead);
	zcoll_charges_drop(&key->charges);
	kvfree(key);
	zcoll_stat_add(ZCOLL_STAT_KEYS, -1);
	if (region != rdma->revoking) {
		mutex_unlock(&rdma->lock);
		zcoll_region_put(region);
		mutex_lock(&rdma->lock);
		return;
	}
	/* The ioctl holds the region too, and must be the one to unpin it. */
	zcoll_region_put(region);
	WRITE_ONCE(rdma->nr_revoking, rdma->nr_revoking - 1);
	if (!rdma->nr_revoking)
		wake_up_all(&rdma->wait);
}

/*
 * Destroys the dead keys, in the protection domain's worker. Drops the lock for
 * each one. A device that is being removed may refuse, so its keys wait until the
 * protection domain is retired, which queues the worker again.
 */
void zcoll_keys_reap(struct zcoll_pd *pd)
{
	struct zcoll_key *key;
	bool retired;

	lockdep_assert_held(&pd->rdma->lock);
	while (!list_empty(&pd->dead_keys)) {
		retired = pd->retired;
		if (!retired && READ_ONCE(pd->nic->removing))
			break;
		key = list_first_entry(&pd->dead_keys, typeof(*key), dead);
		mutex_unlock(&pd->rdma->lock);
		zcoll_key_unmap(key, retired);
		cond_resched();
		mutex_lock(&pd->rdma->lock);
		zcoll_key_free(key);
	}
}

static void zcoll_export_finish(struct zcoll_entry *entry,
				const struct zcoll_key *key)
{
	const struct zcoll_sqe *sqe = &entry->req.sqe;
	u32 rest = key->place + key->length - sqe->local;

	entry->req.key = key->mr->rkey;
	entry->req.value = sqe->local;
	zcoll_entry_finish(entry, min(sqe->length, rest));
}

/* After a failure the MR's state is unknown, so the waiters start again. */
static void zcoll_export_end(struct zcoll_wr_chain *chain,
			     const struct ib_wc *wc)
{
	struct zcoll_entry *entry = chain->entry, *waiter, *next;
	struct zcoll_key *key = entry->key;
	bool valid = wc && list_empty(&key->revoked);

	key->reg_conn = NULL;
	entry->conn->nr_registrations--;
	if (valid)
		zcoll_export_finish(entry, key);
	else if (wc)
		zcoll_entry_finish(entry, -ENOENT);
	list_for_each_entry_safe(waiter, next, &key->waiters, queue) {
		if (valid) {
			zcoll_export_finish(waiter, key);
		} else {
			list_move_tail(&waiter->queue, &waiter->conn->sends);
			zcoll_conn_kick(waiter->conn);
		}
	}
	if (!valid)
		zcoll_key_destroy(key);
}

/*
 * If the piece has a key already, finishes @entry or makes it wait for the
 * key's registration, and returns true.
 */
bool zcoll_export_known(struct zcoll_entry *entry)
{
	struct zcoll_conn *conn = entry->conn;
	struct zcoll_key *key;

	lockdep_assert_held(&entry->rdma->lock);
	if (!conn->established || zcoll_conn_stopping(conn))
		return false;
	key = xa_load(&conn->pd->keys, zcoll_key_place(entry) >> PAGE_SHIFT);
	if (!key)
		return false;
	if (key->reg_conn)
		list_move_tail(&entry->queue, &key->waiters);
	else
		zcoll_export_finish(entry, key);
	return true;
}

/*
 * A registration may be queued only behind other registrations. Behind a
 * message it could be stuck for as long as the peer likes, and would hold up a
 * revocation and the exports of other connections. Also, when Soft-RoCE resends
 * a packet it repeats the registrations behind it, which fails the queue pair.
 */
static bool zcoll_may_register(const struct zcoll_conn *conn)
{
	return conn->send_room && !zcoll_conn_stopping(conn) &&
	       conn->send_room + conn->nr_registrations == ZCOLL_SEND_DEPTH;
}

/* The caller has seen, under the lock, that the region is not revoked. */
bool zcoll_export_post(struct zcoll_entry *entry)
{
	struct ib_reg_wr wr = {
		.wr.wr_cqe = &entry->chain.cqe,
		.wr.opcode = IB_WR_REG_MR,
		.wr.send_flags = IB_SEND_SIGNALED,
		.access = IB_ACCESS_REMOTE_READ,
	};
	struct zcoll_conn *conn = entry->conn;
	struct zcoll_key *key;
	unsigned int pages;

	if (zcoll_export_known(entry))
		return true;
	if (!zcoll_may_register(conn) || conn->mr_wanted)
		return false;
	if (!zcoll_charges_include(&entry->charges, conn->nic->ib)) {
		zcoll_entry_finish(entry, -ENOMEM);
		return true;
	}
	pages = zcoll_key_pages(entry);
	if (!conn->mr || conn->mr_pages < pages) {
		WRITE_ONCE(conn->mr_wanted, pages);
		zcoll_conn_kick(conn);
		return false;
	}
	key = zcoll_key_create_accounted(entry);
	if (IS_ERR(key)) {
		zcoll_entry_finish(entry, PTR_ERR(key));
		return true;
	}
	key->reg_conn = conn;
	conn->nr_registrations++;
	entry->key = key;
	entry->chain.slots = 1;
	entry->chain.end = zcoll_export_end;
	list_del_init(&entry->queue);
	wr.mr = key->mr;
	wr.key = key->mr->rkey;
	zcoll_wr_chain_send(&entry->chain, &wr.wr);
	return true;
}

static void zcoll_key_revoke(struct zcoll_key *key)
{
	if (!key->reg_conn)
		zcoll_key_destroy(key);
	else if (list_empty(&key->revoked))
		zcoll_key_mark_revoked(key);
	else
		zcoll_conn_fail(key->reg_conn, -ECANCELED);
}

static void zcoll_keys_revoke(struct zcoll_rdma *rdma,
			      const struct zcoll_region *region)
{
	unsigned long index, first = region->id >> PAGE_SHIFT;
	unsigned long last = first + region->nr_pages - 1;
	struct zcoll_key *key;
	struct zcoll_pd *pd;

	lockdep_assert_held(&rdma->lock);
	list_for_each_entry(pd, &rdma->pds, node) {
		xa_for_each_range(&pd->keys, index, key, first, last) {
			zcoll_key_revoke(key);
			cond_resched();
		}
	}
}

/*
 * Waits until the keys of @region are destroyed, and drops the lock meanwhile.
 * A key that is being registered is already marked revoked. If the device does
 * not finish that registration in time, a second pass stops the queue pair.
 */
static void zcoll_keys_await(struct zcoll_rdma *rdma,
			     struct zcoll_region *region)
{
	long timeout = ZCOLL_REVOKE_TIME;
	struct zcoll_key *key;

	lockdep_assert_held(&rdma->lock);
	rdma->revoking = region;
	rdma->nr_revoking = 0;
	list_for_each_entry(key, &rdma->revoked_keys, revoked)
		rdma->nr_revoking += key->region == region;
	while (rdma->nr_revoking && !fatal_signal_pending(current)) {
		mutex_unlock(&rdma->lock);
		wait_event_killable_timeout(rdma->wait,
					    !READ_ONCE(rdma->nr_revoking),
					    timeout);
		mutex_lock(&rdma->lock);
		zcoll_keys_revoke(rdma, region);
		timeout = MAX_SCHEDULE_TIMEOUT;
	}
	rdma->revoking = NULL;
}

/*
 * Implements &zcoll_context.revoke_keys. The keys keep the pages pinned until they
 * are destroyed. Only an ioctl waits for that, and the wait is killable.
 */
void zcoll_rdma_revoke(struct zcoll_region *region)
{
	struct zcoll_context *ctx = region->ctx;
	struct zcoll_rdma *rdma = ctx->rdma;

	lockdep_assert_held(&ctx->lock);
	mutex_lock(&rdma->lock);
	/* A context that is leaving destroys its keys with their PDs. */
	if (!rdma->leaving) {
		zcoll_keys_revoke(rdma, region);
		if (current->mm == ctx->mm)
			zcoll_keys_await(rdma, region);
	}
	mutex_unlock(&rdma->lock);
}

void zcoll_keys_init(struct zcoll_pd *pd)
{
	const struct ib_device_attr *attr = &pd->nic->ib->attrs;

	pd->mr_page_size = zcoll_mr_page_size(attr);
	pd->key_weight = zcoll_key_max_pages(attr);
	pd->key_pages =
		min_not_zero(pd->key_weight, READ_ONCE(zcoll_test_key_pages));
	xa_init_flags(&pd->keys, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&pd->dead_keys);
}

/* Destroys all keys. @pd has no connection, so none is being registered. */
void zcoll_keys_retire(struct zcoll_pd *pd)
{
	struct zcoll_key *key;
	unsigned long index;

	xa_for_each(&pd->keys, index, key) {
		zcoll_key_destroy(key);
		cond_resched();
	}
}
