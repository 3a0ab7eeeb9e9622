// SPDX-License-Identifier: GPL-2.0-only
/*
 * Long-term pins of the caller's memory, and the charge for them.
 *
 * A pin on any page holds its whole folio, so that is what is charged: a large
 * folio once for each account, a single page once for each pin. A pinned folio
 * cannot be split, so it has the same size when the charge is returned.
 */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/hugetlb_inline.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/slab.h>

#include "core.h"

/* Pages between two chances to reschedule, to be killed or to hit the limit. */
#define ZCOLL_PIN_BATCH 512UL
#define ZCOLL_COMPARE_BATCH 64UL

void zcoll_account_init(struct zcoll_account *account, struct mm_struct *mm)
{
	account->mm = mm;
	account->cred = get_current_cred();
	mutex_init(&account->lock);
	account->nr_pages = 0;
	xa_init_flags(&account->folios, XA_FLAGS_ACCOUNT);
}

void zcoll_account_destroy(struct zcoll_account *account)
{
	WARN_ON_ONCE(account->nr_pages);
	xa_destroy(&account->folios);
	mutex_destroy(&account->lock);
	put_cred(account->cred);
}

static bool zcoll_may_lock(unsigned long nr_pages)
{
	return nr_pages <= rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT ||
	       capable(CAP_IPC_LOCK);
}

/* Returns the user's new total. */
static long zcoll_account_add(struct zcoll_account *account, long nr_pages)
{
	lockdep_assert_held(&account->lock);
	WRITE_ONCE(account->nr_pages, account->nr_pages + nr_pages);
	atomic64_add(nr_pages, &account->mm->pinned_vm);
	zcoll_stat_add(ZCOLL_STAT_PINNED_BYTES, nr_pages * (long)PAGE_SIZE);
	return atomic_long_add_return(nr_pages, &account->cred->user->locked_vm);
}

/* How many of @pages, from the first on, belong to the same folio. */
static long zcoll_folio_run(struct page **pages, long nr_pages)
{
	struct folio *folio = page_folio(pages[0]);
	long n = 1;

	while (n < nr_pages && page_folio(pages[n]) == folio)
		n++;
	return n;
}

/*
 * Records @delta more pins on @folio; fewer cannot fail. Adds the folio's size
 * to @pages if the account has just begun, or ceased, to hold it.
 */
static int zcoll_count_pins(struct zcoll_account *account, struct folio *folio,
			    long delta, long *pages)
{
	unsigned long pfn = folio_pfn(folio), old, new;
	int err;

	if (!folio_test_large(folio)) {
		*pages += abs(delta);
		return 0;
	}
	old = xa_to_value(xa_load(&account->folios, pfn));
	new = old + delta;
	err = xa_err(xa_store(&account->folios, pfn,
			      new ? xa_mk_value(new) : NULL,
			      GFP_KERNEL_ACCOUNT));
	if (!err && (!old || !new))
		*pages += folio_nr_pages(folio);
	return err;
}

static void zcoll_unpin_batch(struct zcoll_account *account,
			      struct page **pages, long nr_pages, bool dirty)
{
	long i, run, refund = 0;

	mutex_lock(&account->lock);
	for (i = 0; i < nr_pages; i += run) {
		run = zcoll_folio_run(pages + i, nr_pages - i);
		zcoll_count_pins(account, page_folio(pages[i]), -run, &refund);
	}
	zcoll_account_add(account, -refund);
	mutex_unlock(&account->lock);
	unpin_user_pages_dirty_lock(pages, nr_pages, dirty);
}

/* Anonymous, shmem or hugetlb: no file system will want to write it back. */
static bool zcoll_folio_supported(struct folio *folio)
{
	return folio_test_anon(folio) || folio_test_swapbacked(folio) ||
	       folio_test_hugetlb(folio);
}

/* Returns how many pages it pinned and charged, at least one, or an error. */
static long zcoll_pin_batch(struct zcoll_account *account, struct page **pages,
			    unsigned long addr, int nr_pages)
{
	long i, run, pinned, total, charge = 0;
	int err = 0;

	if (fatal_signal_pending(current))
		return -EINTR;
	/* A read pin could hold a page that copy-on-write leaves behind. */
	pinned = pin_user_pages_fast(addr, nr_pages, FOLL_WRITE | FOLL_LONGTERM,
				     pages);
	if (pinned <= 0)
		return pinned ?: -EFAULT;

	mutex_lock(&account->lock);
	for (i = 0; i < pinned; i += run) {
		struct folio *folio = page_folio(pages[i]);

		run = zcoll_folio_run(pages + i, pinned - i);
		if (zcoll_folio_supported(folio))
			err = zcoll_count_pins(account, folio, run, &charge);
		else
			err = -EOPNOTSUPP;
		if (err)
			break;
	}
	total = zcoll_account_add(account, charge);
	mutex_unlock(&account->lock);
	if (!err && charge && !zcoll_may_lock(total))
		err = -ENOMEM;
	if (!err)
		return pinned;

	unpin_user_pages(pages + i, pinned - i);
	zcoll_unpin_batch(account, pages, i, false);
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
 * Refuses a bad range before anything is allocated or faulted in; given the
 * @pages that were pinned there, also one that now maps something else. The
 * areas can change afterwards: it is the pages that decide.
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

/* Pins and charges a range of the caller's memory, and returns its pages. */
struct page **zcoll_pin(struct zcoll_account *account, unsigned long addr,
			unsigned long nr_pages)
{
	struct page **pages;
	unsigned long done;
	long ret;

	ret = zcoll_check_vmas(account->mm, addr, nr_pages, NULL);
	if (ret)
		return ERR_PTR(ret);
	if (!zcoll_may_lock(nr_pages))
		return ERR_PTR(-ENOMEM);
	pages = kvmalloc_array(nr_pages, sizeof(*pages),
			       GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!pages)
		return ERR_PTR(-ENOMEM);

	for (done = 0; done < nr_pages; done += ret) {
		int n = min(nr_pages - done, ZCOLL_PIN_BATCH);

		ret = zcoll_pin_batch(account, pages + done,
				      addr + done * PAGE_SIZE, n);
		if (ret < 0) {
			zcoll_unpin(account, pages, done, false);
			return ERR_PTR(ret);
		}
		cond_resched();
	}
	return pages;
}

/* Undoes zcoll_pin(), and frees @pages. */
void zcoll_unpin(struct zcoll_account *account, struct page **pages,
		 unsigned long nr_pages, bool dirty)
{
	unsigned long done, n;

	for (done = 0; done < nr_pages; done += n) {
		n = min(nr_pages - done, ZCOLL_PIN_BATCH);
		zcoll_unpin_batch(account, pages + done, n, dirty);
		cond_resched();
	}
	kvfree(pages);
}

/* Returns -ESTALE unless the caller's writes at @addr would go to @pages. */
int zcoll_pin_compare(struct page **pages, unsigned long addr,
		      unsigned long nr_pages)
{
	struct page *now[ZCOLL_COMPARE_BATCH];
	int err;

	/* A write fault would dirty a file that has taken the range over. */
	err = zcoll_check_vmas(current->mm, addr, nr_pages, pages);
	if (err)
		return err == -EINTR ? err : -ESTALE;

	while (nr_pages) {
		int n = min(nr_pages, ZCOLL_COMPARE_BATCH);
		bool same;

		if (fatal_signal_pending(current))
			return -EINTR;
		n = pin_user_pages_fast(addr, n, FOLL_WRITE, now);
		if (n == -ENOMEM || n == -EINTR)
			return n;
		if (n <= 0)
			return -ESTALE;
		same = !memcmp(now, pages, n * sizeof(*pages));
		unpin_user_pages(now, n);
		if (!same)
			return -ESTALE;

		pages += n;
		addr += n * PAGE_SIZE;
		nr_pages -= n;
		cond_resched();
	}
	return 0;
}
