// SPDX-License-Identifier: GPL-2.0-only
/*
 * A ring's shared memory: allocating and mapping it, and posting completions.
 * submit.c takes the entries.
 *
 * User space may write anything there at any time. So we keep our own indices,
 * read each of its indices once a doorbell, and use only our copy of an entry.
 *
 *   user space                        kernel
 *   fill entry, release sq_tail  -->  acquire sq_tail, copy entry
 *   acquire sq_head, reuse entry <--  copy entry, release sq_head
 *   acquire cq_tail, read it     <--  fill completion, release cq_tail, wake
 *   read it, release cq_head     -->  acquire cq_head, take more entries
 *
 * One entry makes one completion. So while sq_head is at most cq_entries ahead
 * of cq_head, each request has room for its completion, and their number is
 * bounded.
 */
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "ring.h"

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

struct zcoll_ring *zcoll_ring_create(struct zcoll_context *ctx,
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
	spin_lock_init(&ring->cq_lock);
	init_waitqueue_head(&ring->wait);
	return ring;
}

/* Maps by PFN, so that only the mapping, which holds the file, can hold a page. */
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
	/* See zcoll_ring_poll(). A poller reads its completions itself. */
	if (waitqueue_active(&ring->wait) && !zcoll_ring_is_poller(ring))
		wake_up_interruptible_poll(&ring->wait, EPOLLIN | EPOLLRDNORM);
}

/* Returns how many more entries have room for their completions, or -EINVAL. */
int zcoll_ring_room(struct zcoll_ring *ring)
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
