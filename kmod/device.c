// SPDX-License-Identifier: GPL-2.0-only
/* /dev/zcoll: the module's entry points and the ioctl dispatcher. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/poll.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include "core.h"
#include "dma/dma.h"
#include "netlink.h"
#include "rdmaif/rdmaif.h"
#include "ring.h"

/* A status word is written with one store, and a page offset is a long. */
static_assert(BITS_PER_LONG == 64, "zcoll needs a 64-bit kernel");

static int zcoll_cmd_listen(struct zcoll_cmd *cmd)
{
	const struct zcoll_rdma_ops *rdma = zcoll_rdma_bind(cmd->ctx);

	return rdma ? rdma->listen(cmd) : -EOPNOTSUPP;
}

static int zcoll_cmd_connect(struct zcoll_cmd *cmd)
{
	const struct zcoll_rdma_ops *rdma = zcoll_rdma_bind(cmd->ctx);

	return rdma ? rdma->connect(cmd) : -EOPNOTSUPP;
}

static int zcoll_cmd_destroy(struct zcoll_cmd *cmd)
{
	const struct zcoll_rdma_ops *rdma = zcoll_rdma_bind(cmd->ctx);

	return rdma ? rdma->destroy(cmd) : -EOPNOTSUPP;
}

struct zcoll_op {
	int (*run)(struct zcoll_cmd *cmd);
	u32 min_size;
	u32 size;
	bool unlocked; /* runs without &zcoll_context.lock */
};

/* @last is the last field of the structure's first release. Never change it. */
#define ZCOLL_OP(name, handler, type, last, ...)            \
	[_IOC_NR(ZCOLL_IOC_##name)] = {                     \
		.run = handler,                             \
		.min_size = offsetofend(struct type, last), \
		.size = sizeof(struct type),                \
		__VA_ARGS__                                 \
	}

static const struct zcoll_op zcoll_ops[] = {
	ZCOLL_OP(QUERY, zcoll_cmd_query, zcoll_query, rdma_devices),
	ZCOLL_OP(DOMAIN_CREATE, zcoll_cmd_domain_create, zcoll_domain_create,
		 __reserved),
	ZCOLL_OP(DOMAIN_JOIN, zcoll_cmd_join, zcoll_domain_join, status_offset),
	ZCOLL_OP(REGION_REGISTER, zcoll_cmd_register, zcoll_region_register,
		 __reserved),
	ZCOLL_OP(REGION_DEREGISTER, zcoll_cmd_deregister, zcoll_region_id, id),
	ZCOLL_OP(REGION_CHECK, zcoll_cmd_check, zcoll_region_id, id),
	ZCOLL_OP(POPULATE, zcoll_cmd_populate, zcoll_populate, length),
	ZCOLL_OP(RING_SETUP, zcoll_cmd_ring_setup, zcoll_ring_setup, bytes),
	ZCOLL_OP(RING_SUBMIT, zcoll_cmd_ring_submit, zcoll_ring_submit, flags,
		 .unlocked = true),
	ZCOLL_OP(RING_CANCEL, zcoll_cmd_ring_cancel, zcoll_ring_cancel,
		 user_data, .unlocked = true),
	ZCOLL_OP(RDMA_LISTEN, zcoll_cmd_listen, zcoll_rdma_listen, __reserved),
	ZCOLL_OP(RDMA_CONNECT, zcoll_cmd_connect, zcoll_rdma_connect,
		 connection),
	ZCOLL_OP(RDMA_DESTROY, zcoll_cmd_destroy, zcoll_rdma_destroy,
		 __reserved),
	ZCOLL_OP(QUERY_CORE, zcoll_cmd_query_core, zcoll_query, rdma_devices),
};

static int zcoll_cmd_read(struct zcoll_cmd *cmd, const struct zcoll_op *op)
{
	u32 size;

	if (get_user(size, (u32 __user *)cmd->user))
		return -EFAULT;
	if (size < op->min_size)
		return -EINVAL;
	if (size > PAGE_SIZE)
		return -E2BIG;
	cmd->reply_size = min(size, op->size);
	return copy_struct_from_user(&cmd->arg, op->size, cmd->user, size);
}

static long zcoll_ioctl(struct file *file, unsigned int code, unsigned long arg)
{
	struct zcoll_context *ctx = file->private_data;
	struct zcoll_cmd cmd = { .ctx = ctx, .user = (void __user *)arg };
	unsigned int nr = _IOC_NR(code);
	const struct zcoll_op *op;
	int err;

	zcoll_stat_add(ZCOLL_STAT_IOCTLS, 1);
	if (code != _IO(ZCOLL_IOC_TYPE, nr) || nr >= ARRAY_SIZE(zcoll_ops))
		return -ENOTTY;
	op = &zcoll_ops[array_index_nospec(nr, ARRAY_SIZE(zcoll_ops))];
	if (current->mm != ctx->mm)
		return -EPERM;

	err = zcoll_cmd_read(&cmd, op);
	if (err)
		return err;
	if (op->unlocked)
		return op->run(&cmd);
	if (mutex_lock_killable(&ctx->lock))
		return -EINTR;
	err = op->run(&cmd);
	mutex_unlock(&ctx->lock);
	return err;
}

static int zcoll_open(struct inode *inode, struct file *file)
{
	struct zcoll_context *ctx = zcoll_context_create();

	if (IS_ERR(ctx))
		return PTR_ERR(ctx);
	file->private_data = ctx;
	return nonseekable_open(inode, file);
}

static int zcoll_release(struct inode *inode, struct file *file)
{
	zcoll_context_close(file->private_data);
	return 0;
}

/* A caller that polls only for EPOLLPRI (regions) does not need a ring. */
static __poll_t zcoll_poll(struct file *file, struct poll_table_struct *table)
{
	__poll_t wanted = poll_requested_events(table);
	__poll_t ready = 0;

	if (wanted & EPOLLPRI)
		ready = zcoll_region_poll(file, table);
	if ((wanted & (EPOLLPRI | EPOLLIN | EPOLLRDNORM)) != EPOLLPRI)
		ready |= zcoll_ring_poll(file, table);
	return ready;
}

static const struct file_operations zcoll_fops = {
	.owner = THIS_MODULE,
	.open = zcoll_open,
	.release = zcoll_release,
	.mmap = zcoll_ring_mmap,
	.poll = zcoll_poll,
	.unlocked_ioctl = zcoll_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice zcoll_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "zcoll",
	.fops = &zcoll_fops,
	.groups = zcoll_rdma_groups,
	.mode = 0666,
};

static int __init zcoll_init(void)
{
	int err;

	zcoll_wq = alloc_workqueue("zcoll", WQ_UNBOUND, 0);
	if (!zcoll_wq)
		return -ENOMEM;
	err = zcoll_domain_init();
	if (err)
		goto destroy_wq;
	err = zcoll_copy_init();
	if (err)
		goto exit_domain;
	err = zcoll_netlink_init();
	if (err)
		goto exit_copy;
	zcoll_stats_init();
	err = misc_register(&zcoll_device);
	if (err)
		goto exit_stats;
	return 0;

exit_stats:
	zcoll_stats_exit();
	zcoll_netlink_exit();
exit_copy:
	zcoll_copy_exit();
exit_domain:
	zcoll_domain_exit();
destroy_wq:
	destroy_workqueue(zcoll_wq);
	return err;
}
module_init(zcoll_init);

/* Only MMU notifiers and work items can outlive the last module reference. */
static void __exit zcoll_exit(void)
{
	misc_deregister(&zcoll_device);
	zcoll_copy_exit();
	flush_workqueue(zcoll_wq);
	zcoll_mm_notifier_exit();
	zcoll_stats_exit();
	zcoll_netlink_exit();
	zcoll_dma_exit();
	zcoll_domain_exit();
	destroy_workqueue(zcoll_wq);
}
module_exit(zcoll_exit);

MODULE_DESCRIPTION("Pinned memory and copy engines for parallel jobs");
MODULE_LICENSE("GPL");
