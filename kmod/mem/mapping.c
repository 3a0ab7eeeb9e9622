// SPDX-License-Identifier: GPL-2.0-only
/*
 * Members' read-only mappings of an extent.
 *
 * They are PFN maps, since anonymous pages cannot be inserted otherwise, so a
 * page table entry holds no reference to its page. It stays valid because
 * entries are added under the extent's lock, and revocation removes them all
 * under that lock before the owner releases the pages. None is added from
 * ->mmap, where unmap_mapping_range() cannot find the VMA yet.
 */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "core.h"

struct zcoll_extent *zcoll_extent_create(unsigned long nr_pages)
{
	struct zcoll_extent *extent;

	extent = kzalloc(sizeof(*extent), GFP_KERNEL_ACCOUNT);
	if (!extent)
		return NULL;
	kref_init(&extent->ref);
	init_rwsem(&extent->lock);
	extent->nr_pages = nr_pages;
	return extent;
}

static void zcoll_extent_free(struct kref *ref)
{
	kfree(container_of(ref, struct zcoll_extent, ref));
}

void zcoll_extent_put(struct zcoll_extent *extent)
{
	kref_put(&extent->ref, zcoll_extent_free);
}

void zcoll_extent_revoke(struct zcoll_extent *extent,
			 struct address_space *mapping)
{
	down_write(&extent->lock);
	extent->pages = NULL;
	unmap_mapping_range(mapping, zcoll_extent_offset(extent),
			    extent->nr_pages << PAGE_SHIFT, true);
	up_write(&extent->lock);
}

/* Returns the extent's pages from @addr on, or NULL once it is revoked. */
static struct page **zcoll_pages_at(struct vm_area_struct *vma,
				    unsigned long addr)
{
	struct zcoll_extent *extent = vma->vm_private_data;

	lockdep_assert_held(&extent->lock);
	if (!extent->pages)
		return NULL;
	return extent->pages + (vma->vm_pgoff - extent->pgoff) +
	       ((addr - vma->vm_start) >> PAGE_SHIFT);
}

/*
 * Returns whether one huge entry may map the PMD around @addr. If not, no such
 * entry exists: the mm core removes one when it splits or misaligns the VMA.
 * Without special PMDs, fast GUP would mistake the entry for an ordinary THP.
 */
static bool zcoll_fits_pmd(struct vm_area_struct *vma, unsigned long addr)
{
	struct page **pages;
	unsigned long pfn;
	unsigned int i;

	addr &= PMD_MASK;
	if (!IS_ENABLED(CONFIG_ARCH_SUPPORTS_PMD_PFNMAP) ||
	    !range_in_vma(vma, addr, addr + PMD_SIZE))
		return false;
	pages = zcoll_pages_at(vma, addr);
	if (!pages)
		return false;

	pfn = page_to_pfn(pages[0]);
	if (!IS_ALIGNED(pfn, PTRS_PER_PTE))
		return false;
	for (i = 1; i < PTRS_PER_PTE; i++)
		if (page_to_pfn(pages[i]) != pfn + i)
			return false;
	return true;
}

/* The range lies within one PMD, which must not hold a huge entry. */
static vm_fault_t zcoll_insert_ptes(struct vm_area_struct *vma,
				    unsigned long addr, unsigned long end)
{
	struct page **pages = zcoll_pages_at(vma, addr);
	vm_fault_t ret = VM_FAULT_NOPAGE;

	for (; addr < end && ret == VM_FAULT_NOPAGE; addr += PAGE_SIZE) {
		struct page *page = pages ? *pages++ : ZERO_PAGE(addr);

		ret = vmf_insert_pfn(vma, addr, page_to_pfn(page));
	}
	return ret;
}

/* Fills the whole page table: its other entries cost no more memory. */
static vm_fault_t zcoll_vm_fault(struct vm_fault *vmf)
{
	struct vm_area_struct *vma = vmf->vma;
	struct zcoll_extent *extent = vma->vm_private_data;
	unsigned long start = max(vmf->address & PMD_MASK, vma->vm_start);
	unsigned long end = pmd_addr_end(start, vma->vm_end);
	vm_fault_t ret = VM_FAULT_NOPAGE;

	zcoll_stat_add(ZCOLL_STAT_FAULTS, 1);
	down_read(&extent->lock);
	/* Another thread may have added a huge entry since the core looked. */
	if (!pmd_leaf(READ_ONCE(*vmf->pmd)))
		ret = zcoll_insert_ptes(vma, start, end);
	up_read(&extent->lock);
	return ret;
}

#ifdef CONFIG_ARCH_SUPPORTS_PMD_PFNMAP
static vm_fault_t zcoll_vm_huge_fault(struct vm_fault *vmf,
				      zcoll_fault_size_t size)
{
	struct vm_area_struct *vma = vmf->vma;
	struct zcoll_extent *extent = vma->vm_private_data;
	vm_fault_t ret = VM_FAULT_FALLBACK;

	if (size != ZCOLL_FAULT_SIZE_PMD)
		return ret;

	/* Lock for writing, so that the test in zcoll_vm_fault() stays true. */
	down_write(&extent->lock);
	if (zcoll_fits_pmd(vma, vmf->address)) {
		struct page *page =
			*zcoll_pages_at(vma, vmf->address & PMD_MASK);

		zcoll_stat_add(ZCOLL_STAT_FAULTS, 1);
		ret = vmf_insert_pfn_pmd(vmf, zcoll_huge_pfn(page), false);
	}
	up_write(&extent->lock);
	return ret;
}
#endif

static void zcoll_vm_open(struct vm_area_struct *vma)
{
	struct zcoll_extent *extent = vma->vm_private_data;

	kref_get(&extent->ref);
}

static void zcoll_vm_close(struct vm_area_struct *vma)
{
	zcoll_extent_put(vma->vm_private_data);
}

/* No ->access, so ptrace and /proc/pid/mem can neither read nor write. */
static const struct vm_operations_struct zcoll_vm_ops = {
	.open = zcoll_vm_open,
	.close = zcoll_vm_close,
	.fault = zcoll_vm_fault,
#ifdef CONFIG_ARCH_SUPPORTS_PMD_PFNMAP
	.huge_fault = zcoll_vm_huge_fault,
#endif
};

/* @vma starts within @extent. It can never grow, so this bounds every fault. */
int zcoll_extent_mmap(struct zcoll_extent *extent, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_MAYSHARE) ||
	    vma_pages(vma) > extent->nr_pages - (vma->vm_pgoff - extent->pgoff))
		return -EINVAL;
	if (vma->vm_flags & (VM_WRITE | VM_EXEC))
		return -EACCES;

	vm_flags_clear(vma, VM_MAYWRITE | VM_MAYEXEC);
	vm_flags_set(vma, VM_PFNMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND |
				  VM_DONTDUMP);
	/* A huge entry takes no memory, so use one in "madvise" mode too. */
	if (IS_ENABLED(CONFIG_ARCH_SUPPORTS_PMD_PFNMAP))
		vm_flags_set(vma, VM_HUGEPAGE);
	vma->vm_ops = &zcoll_vm_ops;
	vma->vm_private_data = extent;
	zcoll_vm_open(vma);
	zcoll_stat_add(ZCOLL_STAT_MMAPS, 1);
	return 0;
}

static int zcoll_populate_pmd(struct vm_area_struct *vma, unsigned long addr,
			      unsigned long end)
{
	struct zcoll_extent *extent = vma->vm_private_data;
	bool huge;
	int err = 0;

	if (down_read_killable(&extent->lock))
		return -EINTR;
	huge = zcoll_fits_pmd(vma, addr);
	if (!extent->pages)
		err = -ENOENT;
	else if (!huge)
		err = vm_fault_to_errno(zcoll_insert_ptes(vma, addr, end), 0);
	up_read(&extent->lock);

	/* Only a fault can add a huge entry. Either handler fills the PMD. */
	return huge ? fixup_user_fault(vma->vm_mm, addr, 0, NULL) : err;
}

static int zcoll_populate(struct zcoll_context *ctx, unsigned long addr,
			  unsigned long end)
{
	struct vm_area_struct *vma = find_vma(ctx->mm, addr);
	unsigned long next;
	int err = 0;

	mmap_assert_locked(ctx->mm);
	if (!range_in_vma(vma, addr, end) || vma->vm_ops != &zcoll_vm_ops ||
	    vma->vm_file->private_data != ctx->domain)
		return -EINVAL;
	if (!(vma->vm_flags & VM_READ))
		return -EFAULT;

	for (; addr < end && !err; addr = next) {
		if (fatal_signal_pending(current))
			return -EINTR;
		next = pmd_addr_end(addr, end);
		err = zcoll_populate_pmd(vma, addr, next);
		cond_resched();
	}
	return err;
}

int zcoll_cmd_populate(struct zcoll_cmd *cmd)
{
	struct zcoll_populate *arg = &cmd->arg.populate;
	unsigned long addr = untagged_addr(arg->addr);
	struct zcoll_context *ctx = cmd->ctx;
	int err;

	lockdep_assert_held(&ctx->lock);
	if (arg->flags)
		return -EOPNOTSUPP;
	if (!ctx->domain)
		return -ENOTCONN;
	if (!zcoll_range_valid(addr, arg->length))
		return -EINVAL;

	if (mmap_read_lock_killable(ctx->mm))
		return -EINTR;
	err = zcoll_populate(ctx, addr, addr + arg->length);
	mmap_read_unlock(ctx->mm);
	return err;
}
