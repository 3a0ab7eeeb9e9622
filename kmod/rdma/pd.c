// SPDX-License-Identifier: GPL-2.0-only
/* Protection domains, and the worker that destroys them and their keys. */
#include <linux/slab.h>

#include "internal.h"

struct zcoll_pd *zcoll_pd_find(struct zcoll_rdma *rdma,
			       const struct zcoll_nic *nic)
{
	struct zcoll_pd *pd;

	lockdep_assert_held(&rdma->lock);
	list_for_each_entry(pd, &rdma->pds, node)
		if (pd->nic == nic)
			return pd;
	return NULL;
}

static void zcoll_pd_free(struct zcoll_pd *pd)
{
	struct zcoll_rdma *rdma = pd->rdma;

	ib_dealloc_pd(pd->ib);
	xa_destroy(&pd->keys);
	zcoll_nic_put(pd->nic);
	kfree(pd);
	zcoll_rdma_unuse(rdma);
}

static void zcoll_pd_work(struct work_struct *work)
{
	struct zcoll_pd *pd = container_of(work, typeof(*pd), work);
	struct zcoll_rdma *rdma = pd->rdma;
	bool retired;

	mutex_lock(&rdma->lock);
	zcoll_keys_reap(pd);
	retired = pd->retired;
	pd->busy = false;
	mutex_unlock(&rdma->lock);
	if (retired)
		zcoll_pd_free(pd);
}

/* Retires @pd if no connection uses it, and its context or its device is going. */
void zcoll_pd_retire(struct zcoll_pd *pd)
{
	lockdep_assert_held(&pd->rdma->lock);
	if (pd->nr_users || !(pd->rdma->leaving || READ_ONCE(pd->nic->removing)))
		return;
	list_del(&pd->node);
	pd->retired = true;
	zcoll_keys_retire(pd);
	zcoll_pd_kick(pd);
}

static struct zcoll_pd *zcoll_pd_create(struct zcoll_conn *conn)
{
	struct zcoll_pd *pd = kzalloc(sizeof(*pd), GFP_KERNEL_ACCOUNT);
	struct ib_pd *ib;

	if (!pd)
		return ERR_PTR(-ENOMEM);
	ib = ib_alloc_pd(conn->nic->ib, 0);
	if (IS_ERR(ib)) {
		kfree(pd);
		return ERR_CAST(ib);
	}
	pd->rdma = zcoll_rdma_use(conn->rdma);
	pd->nic = conn->nic;
	atomic_inc(&pd->nic->nr_users);
	pd->ib = ib;
	INIT_WORK(&pd->work, zcoll_pd_work);
	zcoll_keys_init(pd);
	return pd;
}

/* Attaches @conn to the existing PD, or else to @fresh unless that is NULL. */
static void zcoll_pd_join(struct zcoll_conn *conn, struct zcoll_pd *fresh)
{
	struct zcoll_rdma *rdma = conn->rdma;

	mutex_lock(&rdma->lock);
	conn->pd = zcoll_pd_find(rdma, conn->nic) ?: fresh;
	if (fresh && conn->pd == fresh)
		list_add(&fresh->node, &rdma->pds);
	if (conn->pd)
		conn->pd->nr_users++;
	mutex_unlock(&rdma->lock);
}

/* Two workers may each create a PD, since neither holds the lock meanwhile. */
int zcoll_pd_attach(struct zcoll_conn *conn)
{
	struct zcoll_pd *pd;

	zcoll_pd_join(conn, NULL);
	if (conn->pd)
		return 0;
	pd = zcoll_pd_create(conn);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	zcoll_pd_join(conn, pd);
	if (conn->pd != pd)
		zcoll_pd_free(pd);
	return 0;
}

void zcoll_pd_detach(struct zcoll_conn *conn)
{
	struct zcoll_pd *pd = conn->pd;

	lockdep_assert_held(&conn->rdma->lock);
	if (!pd)
		return;
	conn->pd = NULL;
	pd->nr_users--;
	zcoll_pd_retire(pd);
}
