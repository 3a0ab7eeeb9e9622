// SPDX-License-Identifier: GPL-2.0-only
/*
 * The entry points of zcoll_rdma.ko: the ib_client, which adds and removes RDMA
 * devices, and the operations that it gives to zcoll.ko.
 */
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "internal.h"

/* How long an exiting task or a kernel thread waits for a context's teardown. */
#define ZCOLL_EXIT_TIME (2 * HZ)

static struct ib_client zcoll_client;

/*
 * Keys are destroyed with their protection domain, after its last connection.
 * So a peer that is reading sees a disconnect, not an access error.
 */
static void zcoll_rdma_leave(struct zcoll_context *ctx)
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
	cancel_delayed_work_sync(&rdma->lease);
	zcoll_listener_stop(rdma);
	zcoll_rdma_unuse(rdma);
}

/*
 * A process that keeps running must find its memory unpinned when close()
 * returns. An exiting one waits only so that its parent normally finds the
 * charges released.
 */
static void zcoll_rdma_close(struct zcoll_context *ctx)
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

static void zcoll_rdma_query(struct zcoll_query *query)
{
	query->features |= ZCOLL_FEATURE_RDMA | ZCOLL_FEATURE_POLL |
			   ZCOLL_FEATURE_TRAFFIC_CLASS;
	query->max_connections = ZCOLL_MAX_CONNECTIONS;
	query->rdma_devices = zcoll_access_count();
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
	if (zcoll_nic_publish(nic))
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
 * Waits only for workers, never for user space. A connection that does not hold
 * the device yet learns of the removal from rdma_cm.
 */
static void zcoll_nic_remove(struct ib_device *ib, void *data)
{
	struct zcoll_nic *nic = data;
	struct zcoll_rdma *rdma;

	zcoll_nic_unpublish(nic);
	WRITE_ONCE(nic->removing, true);
	mutex_lock(&zcoll_rdmas_lock);
	list_for_each_entry(rdma, &zcoll_rdmas, node)
		zcoll_nic_evict(nic, rdma);
	mutex_unlock(&zcoll_rdmas_lock);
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

static const struct zcoll_rdma_ops zcoll_rdma_ops = {
	.owner = THIS_MODULE,
	.query = zcoll_rdma_query,
	.listen = zcoll_cmd_rdma_listen,
	.connect = zcoll_cmd_rdma_connect,
	.destroy = zcoll_cmd_rdma_destroy,
	.request_ops = zcoll_rdma_request_ops,
	.poll = zcoll_rdma_poll,
	.stop_polling = zcoll_rdma_stop_polling,
	.leave = zcoll_rdma_leave,
	.close = zcoll_rdma_close,
	.totals = zcoll_rdma_totals,
	.get_info = zcoll_rdma_get_info,
};

/* Calls can arrive as soon as we register, so nothing may fail after that. */
static int __init zcoll_rdma_init(void)
{
	int err;

	zcoll_cm_wq = alloc_workqueue("zcoll-cm", WQ_UNBOUND, 0);
	if (!zcoll_cm_wq)
		return -ENOMEM;
	err = ib_register_client(&zcoll_client);
	if (err)
		goto destroy_wq;
	err = zcoll_rdma_register(&zcoll_rdma_ops, ZCOLL_HEADERS_SUM);
	if (err)
		goto unregister_client;
	return 0;

unregister_client:
	ib_unregister_client(&zcoll_client);
destroy_wq:
	destroy_workqueue(zcoll_cm_wq);
	return err;
}
module_init(zcoll_rdma_init);

/* No call can arrive: try_module_get() fails by now. Only workers may remain. */
static void __exit zcoll_rdma_exit(void)
{
	ib_unregister_client(&zcoll_client);
	destroy_workqueue(zcoll_cm_wq);
	zcoll_rdma_unregister();
}
module_exit(zcoll_rdma_exit);

MODULE_DESCRIPTION("RDMA queue pairs for /dev/zcoll");
MODULE_LICENSE("GPL");
ZCOLL_IMPORT();
