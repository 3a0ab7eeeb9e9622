// SPDX-License-Identifier: GPL-2.0-only
/* Long-term pins of the caller's memory, and checks of what a range maps. */
#include <linux/hugetlb_inline.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "core.h"

#define ZCOLL_COMPARE_BATCH 64UL

/* Anonymous, shmem or hugetlb: no file system will want to write it back. */
static bool zcoll_folio_supported(struct folio *folio)
{
	return folio_test_anon(folio) || folio_test_swapbacked(folio) ||
	       folio_test_hugetlb(folio);
}

/* Pins and charges the next batch of the range, at least one page. */
static int zcoll_pin_batch(struct zcoll_account *account, struct zcoll_pin *pin,
			   bool cached)
{
	unsigned long first = pin->node.start + pin->nr_counted;
	int n = min(pin->node.last + 1 - first, ZCOLL_PIN_BATCH);
	struct page **pages = pin->pages + pin->nr_counted;
	int i, err = 0;

	if (fatal_signal_pending(current))
		return -EINTR;
	/* A read pin could hold a page that copy-on-write leaves behind. */
	n = pin_user_pages_fast(first << PAGE_SHIFT, n,
				FOLL_WRITE | FOLL_LONGTERM, pages);
	if (n <= 0)
		return n ?: -EFAULT;

	for (i = 0; i < n && !err; i++)
		if (!zcoll_folio_supported(page_folio(pages[i])))
			err = -EOPNOTSUPP;
	if (!err)
		err = zcoll_account_add(account, pin, n, cached);
	if (err)
		unpin_user_pages(pages, n);
	return err;
}

/* Not every kernel exports shmem_mapping(). Device nodes live on tmpfs too. */
static bool zcoll_is_shmem(const struct inode *inode)
{
	return S_ISREG(inode->i_mode) && inode->i_sb->s_magic == TMPFS_MAGIC;
}

static bool zcoll_vma_supported(struct vm_area_struct *vma)
{
	return vma_is_anonymous(vma) || is_vm_hugetlb_page(vma) ||
	       (vma->vm_file && zcoll_is_shmem(vma->vm_file->f_mapping->host));
}

/* Whether a write to @vma could go to @page, which was pinned for writing. */
static bool zcoll_vma_may_hold(struct vm_area_struct *vma, struct page *page)
{
	struct folio *folio = page_folio(page);

	if (!(vma->vm_flags & VM_SHARED))
		return folio_test_anon(folio);
	return vma->vm_file &&
	       READ_ONCE(folio->mapping) == vma->vm_file->f_mapping;
}

/*
 * Refuses a bad range before anything is allocated or faulted in. If given the
 * @pages that were pinned there, also refuses a range that now maps something
 * else. The VMAs can change afterwards, so callers must still check the pages.
 */
static int zcoll_check_vmas(struct mm_struct *mm, unsigned long start,
			    unsigned long nr_pages, struct page **pages)
{
	unsigned long addr = start, end = start + nr_pages * PAGE_SIZE;
	int err = 0;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	while (addr < end && !err) {
		struct vm_area_struct *vma = vma_lookup(mm, addr);
		unsigned long i = (addr - start) >> PAGE_SHIFT;

		if (vma && !zcoll_vma_supported(vma))
			err = -EOPNOTSUPP;
		else if (!vma || !(vma->vm_flags & VM_WRITE))
			err = -EFAULT;
		else if (pages && !zcoll_vma_may_hold(vma, pages[i]))
			err = -ESTALE;
		else
			addr = vma->vm_end;
	}
	mmap_read_unlock(mm);
	return err;
}

/* Pins and charges a range of the caller's memory. See ZCOLL_REGISTER_CACHED. */
int zcoll_pin(struct zcoll_account *account, struct zcoll_pin *pin,
	      unsigned long addr, unsigned long nr_pages, bool cached)
{
	int err;

	err = zcoll_check_vmas(current->mm, addr, nr_pages, NULL);
	if (err)
		return err;
	if (!zcoll_may_lock(nr_pages))
		return -ENOMEM;
	pin->pages = kvmalloc_array(nr_pages, sizeof(*pin->pages),
				    GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!pin->pages)
		return -ENOMEM;
	pin->node.start = addr >> PAGE_SHIFT;
	pin->node.last = pin->node.start + nr_pages - 1;
	pin->nr_counted = 0;

	while (pin->nr_counted < nr_pages) {
		err = zcoll_pin_batch(account, pin, cached);
		if (err) {
			zcoll_unpin(account, pin, false);
			return err;
		}
		cond_resched();
	}
	return 0;
}

void zcoll_unpin(struct zcoll_account *account, struct zcoll_pin *pin,
		 bool dirty)
{
	while (pin->nr_counted) {
		unsigned long n = min(pin->nr_counted, ZCOLL_PIN_BATCH);

		zcoll_account_remove(account, pin, n);
		unpin_user_pages_dirty_lock(pin->pages + pin->nr_counted, n,
					    dirty);
		cond_resched();
	}
	kvfree(pin->pages);
}

/*
 * Before 5.12, fork() shares a pinned private hugetlb page with the child, so a
 * write can replace it under a transfer. A kernel with folios is newer than that.
 */
static bool zcoll_survives_fork(struct page *page)
{
#ifndef ZCOLL_HAVE_STRUCT_FOLIO
	if (folio_test_hugetlb(page_folio(page)))
		return !folio_test_anon(page_folio(page));
#endif
	return true;
}

static int zcoll_check_batch(struct page **now, struct page **pages, int n)
{
	int i;

	if (pages)
		return memcmp(now, pages, n * sizeof(*pages)) ? -ESTALE : 0;
	for (i = 0; i < n; i++)
		if (!zcoll_survives_fork(now[i]))
			return -EOPNOTSUPP;
	return 0;
}

/*
 * Faults a range in for writing, and keeps no pin. If given @pages, also fails
 * unless the caller's writes at @addr would go to them.
 */
int zcoll_fault_in(struct page **pages, unsigned long addr,
		   unsigned long nr_pages)
{
	struct page *now[ZCOLL_COMPARE_BATCH];
	int err;

	/*
	 * Check first: a write fault would dirty a file that is now mapped
	 * there.
	 */
	err = zcoll_check_vmas(current->mm, addr, nr_pages, pages);
	if (err)
		return err;

	while (nr_pages) {
		int n = min(nr_pages, ZCOLL_COMPARE_BATCH);

		if (fatal_signal_pending(current))
			return -EINTR;
		n = pin_user_pages_fast(addr, n, FOLL_WRITE, now);
		if (n <= 0)
			return n ?: -EFAULT;
		err = zcoll_check_batch(now, pages, n);
		unpin_user_pages(now, n);
		if (err)
			return err;

		if (pages)
			pages += n;
		addr += n * PAGE_SIZE;
		nr_pages -= n;
		cond_resched();
	}
	return 0;
}
