// SPDX-License-Identifier: GPL-2.0-only
/*
 * Makes Soft-RoCE act like other adapters, for tests, by wrapping calls between the
 * device and its clients. It cannot be unloaded, and with all parameters at 0 it
 * changes nothing. They are in /sys/module/zcoll_test_rdma/parameters:
 *
 *   hold_alloc_mr, hold_dereg_mr, hold_destroy_qp
 *                  1: that call sleeps, until this is 0 again
 *   hold_register  1: once a registration is posted, kernel clients that poll for
 *                  themselves find nothing, until this is 0 again
 *   page_sizes     the page_size_cap to report
 *   list_length    the max_fast_reg_page_list_len to report
 *
 * These are counters; the last two can be reset:
 *
 *   held           calls that are held now
 *   violations     MRs that break the reported limits
 *   late_receives  receives posted when the peer could already have sent
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static unsigned int hold_alloc_mr, hold_dereg_mr, hold_destroy_qp;
static unsigned int hold_register, page_sizes, list_length;
static unsigned int held, violations, late_receives;
static bool registering;

/* Guards the counts. */
static DEFINE_SPINLOCK(shim_lock);
/* The first device and its original settings; under kernel_param_lock(). */
static struct ib_device *shim_device;
static struct ib_device_attr shim_attrs;
static typeof(shim_device->ops) shim_ops;

static void shim_count(unsigned int *count, int delta)
{
	unsigned long flags;

	spin_lock_irqsave(&shim_lock, flags);
	*count += delta;
	spin_unlock_irqrestore(&shim_lock, flags);
}

static void shim_hold(const unsigned int *hold)
{
	if (!READ_ONCE(*hold))
		return;
	shim_count(&held, 1);
	while (READ_ONCE(*hold))
		msleep(100);
	shim_count(&held, -1);
}

static struct ib_mr *shim_alloc_mr(struct ib_pd *pd, enum ib_mr_type type,
				   u32 length)
{
	shim_hold(&hold_alloc_mr);
	if (length > pd->device->attrs.max_fast_reg_page_list_len)
		shim_count(&violations, 1);
	return shim_ops.alloc_mr(pd, type, length);
}

static int shim_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	shim_hold(&hold_dereg_mr);
	return shim_ops.dereg_mr(mr, udata);
}

static int shim_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	shim_hold(&hold_destroy_qp);
	return shim_ops.destroy_qp(qp, udata);
}

static int shim_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count,
			  unsigned int *offset)
{
	const struct ib_device_attr *attrs = &mr->device->attrs;
	u64 page_size = mr->page_size;
	int mapped;

	/* Soft-RoCE itself knows only whole pages. */
	mr->page_size = PAGE_SIZE;
	mapped = shim_ops.map_mr_sg(mr, sg, count, offset);
	if (!(attrs->page_size_cap & page_size) ||
	    mr->length > page_size * attrs->max_fast_reg_page_list_len)
		shim_count(&violations, 1);
	return mapped;
}

static int shim_post_send(struct ib_qp *qp, const struct ib_send_wr *wr,
			  const struct ib_send_wr **bad)
{
	if (wr && !qp->uobject && wr->opcode == IB_WR_REG_MR)
		WRITE_ONCE(registering, READ_ONCE(hold_register));
	return shim_ops.post_send(qp, wr, bad);
}

static int shim_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	static int withholding;
	int hold = READ_ONCE(registering) && READ_ONCE(hold_register);

	/* A CQ from ib_alloc_cq() has ->wc, and is not the module's. */
	if (cq->wc)
		return shim_ops.poll_cq(cq, count, wc);
	/* A slow device has no completion yet. Polling it does not block. */
	shim_count(&held, hold - xchg(&withholding, hold));
	return hold ? 0 : shim_ops.poll_cq(cq, count, wc);
}

static int shim_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	if (qp->qp_type == IB_QPT_RC &&
	    !ib_query_qp(qp, &attr, IB_QP_STATE, &init) &&
	    attr.qp_state >= IB_QPS_RTR)
		shim_count(&late_receives, 1);
	return shim_ops.post_recv(qp, wr, bad);
}

static int shim_limit_set(const char *text, const struct kernel_param *kp)
{
	int err = param_set_uint(text, kp);

	if (shim_device) {
		shim_device->attrs.page_size_cap =
			page_sizes ?: shim_attrs.page_size_cap;
		shim_device->attrs.max_fast_reg_page_list_len =
			list_length ?: shim_attrs.max_fast_reg_page_list_len;
	}
	return err;
}

static const struct kernel_param_ops shim_limit_ops = {
	.set = shim_limit_set,
	.get = param_get_uint,
};

module_param(hold_alloc_mr, uint, 0644);
module_param(hold_dereg_mr, uint, 0644);
module_param(hold_destroy_qp, uint, 0644);
module_param(hold_register, uint, 0644);
module_param_cb(page_sizes, &shim_limit_ops, &page_sizes, 0644);
module_param_cb(list_length, &shim_limit_ops, &list_length, 0644);
module_param(held, uint, 0444);
module_param(violations, uint, 0644);
module_param(late_receives, uint, 0644);

static int shim_add(struct ib_device *ib)
{
	kernel_param_lock(THIS_MODULE);
	if (!shim_device && ib->ops.driver_id == RDMA_DRIVER_RXE) {
		shim_device = ib;
		shim_attrs = ib->attrs;
		shim_ops = ib->ops;
		/* Store shim_ops before any wrapper can be called. */
		smp_mb();
		ib->ops.alloc_mr = shim_alloc_mr;
		ib->ops.dereg_mr = shim_dereg_mr;
		ib->ops.destroy_qp = shim_destroy_qp;
		ib->ops.map_mr_sg = shim_map_mr_sg;
		ib->ops.post_send = shim_post_send;
		ib->ops.poll_cq = shim_poll_cq;
		ib->ops.post_recv = shim_post_recv;
	}
	kernel_param_unlock(THIS_MODULE);
	return 0;
}

static void shim_remove(struct ib_device *ib, void *data)
{
	kernel_param_lock(THIS_MODULE);
	if (ib == shim_device)
		shim_device = NULL;
	kernel_param_unlock(THIS_MODULE);
}

static struct ib_client shim_client = {
	.name = KBUILD_MODNAME,
	.add = shim_add,
	.remove = shim_remove,
};

static int __init shim_init(void)
{
	return ib_register_client(&shim_client);
}
module_init(shim_init);

MODULE_DESCRIPTION("Stalls and limits on Soft-RoCE, for zcoll's tests");
MODULE_LICENSE("GPL");
