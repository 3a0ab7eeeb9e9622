// SPDX-License-Identifier: GPL-2.0-only
/*
 * A ring's shared memory: setting it up, taking entries, posting completions.
 *
 * User space may write anything there at any time. So we keep our own indices,
 * read each of theirs once a doorbell, and look only at our copy of an entry.
 *
 *   user space                        kernel
 *   fill entry, release sq_tail  -->  acquire sq_tail, copy entry
 *   acquire sq_head, reuse entry <--  copy entry, release sq_head
 *   acquire cq_tail, read it     <--  fill completion, release cq_tail, wake
 *   read it, release cq_head     -->  acquire cq_head, take more entries
 *
 * One entry makes one completion. So while sq_head is at most cq_entries ahead
 * of cq_head, each request has a place for its completion, and their number is
 * bounded.
 */
#include <linux/log2.h>
#include <linux/poll.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "ring.h"
#include "trace.h"

static struct zcoll_ring *zcoll_ring_of(struct zcoll_context *ctx)
{
	/* Pairs with the release in zcoll_cmd_ring_setup(). */
	return smp_load_acquire(&ctx->ring);
}

void zcoll_ring_free(struct zcoll_ring *ring)
{
	if (!ring)
		return;
	WARN_ON_ONCE(!list_empty(&ring->chains));
	mutex_destroy(&ring->lock);
	mutex_destroy(&ring->start_lock);
	vfree(ring->indices);
	kfree(ring);
}

static struct zcoll_ring *zcoll_ring_create(struct zcoll_context *ctx,
					    const struct zcoll_ring_setup *arg)
{
	struct zcoll_ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL_ACCOUNT);
	void *memory;

	if (!ring)
		return NULL;
	memory = __vmalloc(arg->bytes,
			   GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
	if (!memory) {
		kfree(ring);
		return NULL;
	}
	ring->ctx = ctx;
	ring->indices = memory;
	ring->sqes = memory + arg->sq_offset;
	ring->cqes = memory + arg->cq_offset;
	ring->bytes = arg->bytes;
	ring->sq_entries = arg->sq_entries;
	ring->cq_entries = arg->cq_entries;
	mutex_init(&ring->start_lock);
	mutex_init(&ring->lock);
	INIT_LIST_HEAD(&ring->chains);
	INIT_LIST_HEAD(&ring->ready);
	INIT_WORK(&ring->work, zcoll_chains_resume);
	spin_lock_init(&ring->cq_lock);
	init_waitqueue_head(&ring->wait);
	return ring;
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

/* By PFN, so nothing but the mapping, which holds the file, can hold a page. */
int zcoll_ring_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct zcoll_context *ctx = file->private_data;
	struct zcoll_ring *ring = zcoll_ring_of(ctx);
	unsigned long offset, bytes = vma->vm_end - vma->vm_start;
	int err = 0;

	if (vma->vm_mm != ctx->mm)
		return -EPERM;
	if (!ring)
		return -ENXIO;
	if (!(vma->vm_flags & VM_MAYSHARE) || vma->vm_pgoff ||
	    bytes != ring->bytes)
		return -EINVAL;
	if (vma->vm_flags & VM_EXEC)
		return -EACCES;

	vm_flags_clear(vma, VM_MAYEXEC);
	vm_flags_set(vma, VM_DONTCOPY);
	for (offset = 0; offset < bytes && !err; offset += PAGE_SIZE) {
		void *page = (void *)ring->indices + offset;

		err = remap_pfn_range(vma, vma->vm_start + offset,
				      vmalloc_to_pfn(page), PAGE_SIZE,
				      vma->vm_page_prot);
	}
	return err;
}

__poll_t zcoll_ring_poll(struct file *file, struct poll_table_struct *table)
{
	struct zcoll_ring *ring = zcoll_ring_of(file->private_data);
	bool empty;

	if (!ring)
		return EPOLLERR;
	poll_wait(file, &ring->wait, table);
	/* With the lock, either we see a completion or its poster sees us. */
	spin_lock(&ring->cq_lock);
	empty = ring->cq_tail == READ_ONCE(ring->indices->cq_head);
	spin_unlock(&ring->cq_lock);
	return empty ? 0 : EPOLLIN | EPOLLRDNORM;
}

void zcoll_ring_post(struct zcoll_ring *ring, const struct zcoll_cqe *cqe)
{
	spin_lock(&ring->cq_lock);
	ring->cqes[ring->cq_tail++ & (ring->cq_entries - 1)] = *cqe;
	/* Pairs with user space's acquire. */
	smp_store_release(&ring->indices->cq_tail, ring->cq_tail);
	spin_unlock(&ring->cq_lock);
	if (waitqueue_active(&ring->wait)) /* see zcoll_ring_poll() */
		wake_up_interruptible_poll(&ring->wait, EPOLLIN | EPOLLRDNORM);
}

/* How many more entries have a place for their completions, or -EINVAL. */
static int zcoll_ring_room(struct zcoll_ring *ring)
{
	/* Pairs with user space's release: it has read what lies before. */
	u32 head = smp_load_acquire(&ring->indices->cq_head);
	u32 unread, owed = ring->sq_head - head;

	lockdep_assert_held(&ring->start_lock);
	spin_lock(&ring->cq_lock);
	unread = ring->cq_tail - head;
	spin_unlock(&ring->cq_lock);
	if (unread > owed || owed > ring->cq_entries)
		return -EINVAL;
	return ring->cq_entries - owed;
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
		*link = zcoll_request_create(ring->ctx, &sqe);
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

int zcoll_cmd_ring_submit(struct zcoll_cmd *cmd)
{
	struct zcoll_ring *ring;
	int err;

	if (cmd->arg.ring_submit.flags)
		return -EOPNOTSUPP;
	ring = zcoll_cmd_lock_ring(cmd);
	if (IS_ERR(ring))
		return PTR_ERR(ring);
	zcoll_stat_add(ZCOLL_STAT_DOORBELLS, 1);
	err = zcoll_ring_submit(ring);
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

/* The context is leaving, and no command can run: nothing starts after this. */
void zcoll_ring_stop(struct zcoll_ring *ring)
{
	if (!ring)
		return;
	mutex_lock(&ring->start_lock);
	zcoll_chains_cancel(ring, NULL);
	zcoll_chains_unlock(ring);
}
