// SPDX-License-Identifier: GPL-2.0-only
/*
 * The ring's ioctls. The doorbell (ZCOLL_IOC_RING_SUBMIT) copies entries from the
 * submission queue and turns each into a request of its opcode's type. The two
 * opcodes that need no device, NOP and SIGNAL, are implemented here too.
 *
 * ring.c describes the memory ordering between the kernel and user space.
 */
#include <linux/highmem.h>
#include <linux/log2.h>
#include <linux/sched/signal.h>

#include "dma/dma.h"
#include "rdmaif/rdmaif.h"
#include "ring.h"
#include "trace.h"

static int zcoll_nop_start(struct zcoll_request *req)
{
	return 0;
}

static const struct zcoll_request_ops zcoll_nop_ops = {
	.size = sizeof(struct zcoll_request),
	.start = zcoll_nop_start,
};

static int zcoll_signal_start(struct zcoll_request *req)
{
	u64 place = req->sqe.local, *word;
	struct zcoll_region *region;

	if (!IS_ALIGNED(place, sizeof(*word)))
		return -EINVAL;
	region = zcoll_region_find(req->ctx, place, sizeof(*word),
				   ZCOLL_REGION_WRITE);
	if (IS_ERR(region))
		return PTR_ERR(region);
	word = kmap_local_page(*zcoll_region_pages(region, place)) +
	       offset_in_page(place);
	/* Pairs with the acquire of whoever waits for the value. */
	smp_store_release(word, req->sqe.value);
	kunmap_local(word);
	zcoll_region_put(region);
	return 0;
}

static const struct zcoll_request_ops zcoll_signal_ops = {
	.size = sizeof(struct zcoll_request),
	.uses = ZCOLL_USES_LOCAL | ZCOLL_USES_VALUE,
	.start = zcoll_signal_start,
};

static const struct zcoll_request_ops *zcoll_ops_of(struct zcoll_context *ctx,
						    u16 opcode)
{
	const struct zcoll_rdma_ops *rdma;

	switch (opcode) {
	case ZCOLL_SQE_NOP:
		return &zcoll_nop_ops;
	case ZCOLL_SQE_SIGNAL:
		return &zcoll_signal_ops;
	case ZCOLL_SQE_COPY:
		return zcoll_copy_ops();
	case ZCOLL_SQE_TRACE:
		return zcoll_trace_ops();
	case ZCOLL_SQE_ACCEPT ... ZCOLL_SQE_READ:
		rdma = zcoll_rdma_bind(ctx);
		return rdma ? rdma->request_ops(opcode) : NULL;
	default:
		return NULL;
	}
}

int zcoll_cmd_ring_setup(struct zcoll_cmd *cmd)
{
	struct zcoll_ring_setup *arg = &cmd->arg.ring_setup;
	struct zcoll_context *ctx = cmd->ctx;
	struct zcoll_ring *ring;
	int err;

	lockdep_assert_held(&ctx->lock);
	if (arg->flags)
		return -EOPNOTSUPP;
	if (!ctx->domain)
		return -ENOTCONN;
	if (ctx->ring)
		return -EBUSY;
	if (!is_power_of_2(arg->sq_entries) ||
	    !is_power_of_2(arg->cq_entries) ||
	    arg->sq_entries > arg->cq_entries)
		return -EINVAL;
	if (arg->cq_entries > ZCOLL_MAX_RING_ENTRIES)
		return -ENOSPC;

	arg->sq_offset = sizeof(struct zcoll_ring_indices);
	arg->cq_offset =
		arg->sq_offset + arg->sq_entries * sizeof(struct zcoll_sqe);
	arg->bytes = PAGE_ALIGN(arg->cq_offset +
				arg->cq_entries * sizeof(struct zcoll_cqe));
	ring = zcoll_ring_create(ctx, arg);
	if (!ring)
		return -ENOMEM;
	INIT_WORK(&ring->work, zcoll_chains_resume);
	err = zcoll_cmd_reply(cmd);
	if (err) {
		zcoll_ring_free(ring);
		return err;
	}
	/* Pairs with the acquire in zcoll_ring_of(). */
	smp_store_release(&ctx->ring, ring);
	trace_zcoll_ring_setup(ring);
	return 0;
}

/* Takes and starts a chain of at most @max entries. Returns how many it had. */
static int zcoll_ring_take(struct zcoll_ring *ring, u32 queued, u32 max)
{
	struct zcoll_request *req, *first = NULL, **link = &first;
	struct zcoll_sqe sqe;
	u32 n = 0;

	lockdep_assert_held(&ring->start_lock);
	do {
		u32 index = (ring->sq_head + n) & (ring->sq_entries - 1);

		if (n++ == max) {
			zcoll_chain_free(first);
			return -EBUSY;
		}
		sqe = ring->sqes[index];
		barrier(); /* or the compiler may read the ring again */
		*link = zcoll_request_create(ring->ctx, &sqe,
					     zcoll_ops_of(ring->ctx, sqe.opcode));
		if (!*link) {
			zcoll_chain_free(first);
			return -ENOMEM;
		}
		link = &(*link)->next;
		cond_resched();
	} while (sqe.flags & ZCOLL_SQE_LINK && n < queued);

	ring->sq_head += n;
	/* Pairs with user space's acquire: we have read the entries. */
	smp_store_release(&ring->indices->sq_head, ring->sq_head);
	zcoll_stat_add(ZCOLL_STAT_RING_ENTRIES, n);
	if (trace_zcoll_ring_submit_enabled())
		for (req = first; req; req = req->next)
			trace_zcoll_ring_submit(req);
	if (sqe.flags & ZCOLL_SQE_LINK)
		zcoll_chain_fail(first, -EINVAL);
	else
		zcoll_chain_start(first);
	return n;
}

static int zcoll_ring_submit(struct zcoll_ring *ring)
{
	/* Pairs with user space's release: it has filled the entries. */
	u32 queued = smp_load_acquire(&ring->indices->sq_tail) - ring->sq_head;
	int taken, room = zcoll_ring_room(ring);

	if (queued > ring->sq_entries || room < 0)
		return -EINVAL;
	for (; queued; queued -= taken, room -= taken) {
		if (fatal_signal_pending(current))
			return -EINTR;
		taken = zcoll_ring_take(ring, queued, room);
		if (taken < 0)
			return taken;
	}
	return 0;
}

static struct zcoll_ring *zcoll_cmd_lock_ring(struct zcoll_cmd *cmd)
{
	struct zcoll_ring *ring = zcoll_ring_of(cmd->ctx);

	if (!ring)
		return ERR_PTR(-ENXIO);
	return mutex_lock_killable(&ring->start_lock) ? ERR_PTR(-EINTR) : ring;
}

static int zcoll_ring_submit_and_poll(struct zcoll_ring *ring)
{
	const struct zcoll_rdma_ops *rdma = zcoll_rdma_ops_of(ring->ctx);
	int err;

	WRITE_ONCE(ring->poller, current);
	err = zcoll_ring_submit(ring);
	if (rdma)
		rdma->poll(ring->ctx);
	zcoll_chains_start_ready(ring);
	WRITE_ONCE(ring->poller, NULL);
	return err;
}

int zcoll_cmd_ring_submit(struct zcoll_cmd *cmd)
{
	const struct zcoll_rdma_ops *rdma = zcoll_rdma_ops_of(cmd->ctx);
	u32 flags = cmd->arg.ring_submit.flags;
	struct zcoll_ring *ring;
	int err;

	if (flags & ~(ZCOLL_SUBMIT_POLL | ZCOLL_SUBMIT_STOP_POLLING))
		return -EOPNOTSUPP;
	if (flags & ZCOLL_SUBMIT_POLL && flags & ZCOLL_SUBMIT_STOP_POLLING)
		return -EINVAL;
	ring = zcoll_cmd_lock_ring(cmd);
	if (IS_ERR(ring))
		return PTR_ERR(ring);
	zcoll_stat_add(ZCOLL_STAT_DOORBELLS, 1);
	if (flags & ZCOLL_SUBMIT_POLL)
		err = zcoll_ring_submit_and_poll(ring);
	else
		err = zcoll_ring_submit(ring);
	if (flags & ZCOLL_SUBMIT_STOP_POLLING && rdma)
		rdma->stop_polling(cmd->ctx);
	zcoll_chains_unlock(ring);
	return err;
}

int zcoll_cmd_ring_cancel(struct zcoll_cmd *cmd)
{
	struct zcoll_ring_cancel *arg = &cmd->arg.ring_cancel;
	bool all = arg->flags & ZCOLL_CANCEL_ALL;
	struct zcoll_ring *ring;

	if (arg->flags & ~ZCOLL_CANCEL_ALL)
		return -EOPNOTSUPP;
	ring = zcoll_cmd_lock_ring(cmd);
	if (IS_ERR(ring))
		return PTR_ERR(ring);
	zcoll_chains_cancel(ring, all ? NULL : &arg->user_data);
	zcoll_chains_unlock(ring);
	return 0;
}

/*
 * Cancels all requests. The context is leaving and no ioctl can run, so nothing
 * starts after this.
 */
void zcoll_ring_stop(struct zcoll_ring *ring)
{
	if (!ring)
		return;
	mutex_lock(&ring->start_lock);
	zcoll_chains_cancel(ring, NULL);
	zcoll_chains_unlock(ring);
}
