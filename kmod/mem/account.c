// SPDX-License-Identifier: GPL-2.0-only
/*
 * The charge for pinned pages, against RLIMIT_MEMLOCK.
 *
 * A pin on any page holds its whole folio, so that is what is charged, and only
 * once however many regions and contexts of the address space hold it. Large
 * folios are found by their PFN. Single pages are too many to index, so they are
 * compared with the pages that other pins hold at the same address.
 *
 * A pinned folio cannot be split, so it has the same size when it is refunded.
 */
#include <linux/bitmap.h>
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/slab.h>

#include "core.h"

/**
 * struct zcoll_charge - what one user has pinned in one address space
 * @mm: Shows the total as VmPin. The accounts' contexts hold a reference.
 * @user: The user who is charged. The accounts' credentials hold a reference.
 * @link: In zcoll_charges
 * @nr_accounts: Guarded, like @link, by zcoll_charges_lock
 * @lock: Guards the fields below; a region can outlast its owner's commands
 * @pins: Each &struct zcoll_pin that has counted pages
 * @folios: For each large folio, by its PFN, the number of accounts that hold it
 */
struct zcoll_charge {
	struct mm_struct *mm;
	struct user_struct *user;
	struct hlist_node link;
	unsigned long nr_accounts;
	struct mutex lock; /* see above */
	struct rb_root_cached pins;
	struct xarray folios;
};

/* The number of pages that an account, and its charge, gain or lose. */
struct zcoll_page_totals {
	long account;
	long charge;
};

/* Guards the table, which is hashed by mm. No other lock is taken inside it. */
static DEFINE_SPINLOCK(zcoll_charges_lock);
static DEFINE_HASHTABLE(zcoll_charges, 8);

/*
 * Returns the charge with the mm and user of @new. Inserts @new if there is
 * none.
 */
static struct zcoll_charge *zcoll_charge_get(struct zcoll_charge *new)
{
	unsigned long key = (unsigned long)new->mm;
	struct zcoll_charge *charge;

	spin_lock(&zcoll_charges_lock);
	hash_for_each_possible(zcoll_charges, charge, link, key)
		if (charge->mm == new->mm && charge->user == new->user)
			break;
	if (!charge) {
		charge = new;
		hash_add(zcoll_charges, &charge->link, key);
	}
	charge->nr_accounts++;
	spin_unlock(&zcoll_charges_lock);
	return charge;
}

static void zcoll_charge_free(struct zcoll_charge *charge)
{
	xa_destroy(&charge->folios);
	mutex_destroy(&charge->lock);
	kfree(charge);
}

int zcoll_account_init(struct zcoll_account *account, struct mm_struct *mm)
{
	struct zcoll_charge *new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT);

	if (!new)
		return -ENOMEM;
	account->cred = get_current_cred();
	account->nr_pages = 0;
	xa_init_flags(&account->folios, XA_FLAGS_ACCOUNT);

	new->mm = mm;
	new->user = account->cred->user;
	mutex_init(&new->lock);
	new->pins = RB_ROOT_CACHED;
	xa_init_flags(&new->folios, XA_FLAGS_ACCOUNT);
	account->charge = zcoll_charge_get(new);
	if (account->charge != new)
		zcoll_charge_free(new);
	return 0;
}

void zcoll_account_destroy(struct zcoll_account *account)
{
	struct zcoll_charge *charge = account->charge;
	bool last;

	WARN_ON_ONCE(account->nr_pages);
	spin_lock(&zcoll_charges_lock);
	last = !--charge->nr_accounts;
	if (last)
		hash_del(&charge->link);
	spin_unlock(&zcoll_charges_lock);
	if (last)
		zcoll_charge_free(charge);
	xa_destroy(&account->folios);
	put_cred(account->cred);
}

bool zcoll_may_lock(unsigned long nr_pages)
{
	return nr_pages <= rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT ||
	       capable(CAP_IPC_LOCK);
}

/*
 * The user's total never exceeds the limit, even briefly, since that could fail
 * another process's pin. User-space verbs check the same limit against the
 * total of the address space, so a @cached pin must leave half of the limit
 * free by that measure too.
 */
static bool zcoll_charge_user(struct zcoll_charge *charge, long nr_pages,
			      bool cached)
{
	long total = atomic_long_read(&charge->user->locked_vm);
	long own = atomic64_read(&charge->mm->pinned_vm);

	do {
		if (!zcoll_may_lock(cached ? 2 * (max(total, own) + nr_pages) :
					     total + nr_pages))
			return false;
	} while (!atomic_long_try_cmpxchg(&charge->user->locked_vm, &total,
					  total + nr_pages));
	return true;
}

static void zcoll_account_update(struct zcoll_account *account, long held,
				 long charged)
{
	lockdep_assert_held(&account->charge->lock);
	WRITE_ONCE(account->nr_pages, account->nr_pages + held);
	atomic64_add(charged, &account->charge->mm->pinned_vm);
	zcoll_stat_add(ZCOLL_STAT_PINNED_BYTES, charged * (long)PAGE_SIZE);
}

/*
 * Adds @delta to the count at @pfn. Returns 1 if the count was or has become
 * zero, 0 otherwise, or an error. It cannot fail for a negative @delta.
 */
static int zcoll_count(struct xarray *counts, unsigned long pfn, long delta)
{
	unsigned long old = xa_to_value(xa_load(counts, pfn));
	unsigned long new = old + delta;

	return xa_err(xa_store(counts, pfn, new ? xa_mk_value(new) : NULL,
			       GFP_KERNEL_ACCOUNT)) ?:
		       !old || !new;
}

/* Records @delta more pins on a large folio. A negative @delta cannot fail. */
static int zcoll_count_folio(struct zcoll_account *account, struct folio *folio,
			     long delta, struct zcoll_page_totals *totals)
{
	unsigned long pfn = folio_pfn(folio);
	int ret;

	ret = zcoll_count(&account->folios, pfn, delta);
	if (ret <= 0)
		return ret;
	ret = zcoll_count(&account->charge->folios, pfn, delta > 0 ? 1 : -1);
	if (ret < 0) {
		zcoll_count(&account->folios, pfn, -delta);
		return ret;
	}
	totals->account += folio_nr_pages(folio);
	if (ret)
		totals->charge += folio_nr_pages(folio);
	return 0;
}

/*
 * Looks at the @nr_pages that follow the counted pages of @pin, and sets a bit
 * in @shared for each that some pin already counts at the same address.
 */
static void zcoll_find_shared(struct zcoll_charge *charge,
			      const struct zcoll_pin *pin,
			      unsigned long nr_pages, unsigned long *shared)
{
	unsigned long first = pin->node.start + pin->nr_counted;
	unsigned long last = first + nr_pages - 1;
	struct interval_tree_node *node;

	lockdep_assert_held(&charge->lock);
	bitmap_zero(shared, ZCOLL_PIN_BATCH);
	for (node = interval_tree_iter_first(&charge->pins, first, last);
	     node && !bitmap_full(shared, nr_pages);
	     node = interval_tree_iter_next(node, first, last)) {
		const struct zcoll_pin *other =
			container_of(node, struct zcoll_pin, node);
		unsigned long end =
			min(last + 1, node->start + other->nr_counted);
		unsigned long i;

		for (i = max(first, node->start); i < end; i++)
			if (other->pages[i - node->start] ==
			    pin->pages[i - pin->node.start])
				__set_bit(i - first, shared);
		cond_resched();
	}
}

/* Returns how many of @pages, from the first on, belong to the same folio. */
static long zcoll_folio_run(struct page **pages, long nr_pages)
{
	struct folio *folio = page_folio(pages[0]);
	long n = 1;

	while (n < nr_pages && page_folio(pages[n]) == folio)
		n++;
	return n;
}

/*
 * Adds (@sign is 1) or removes (@sign is -1) the @nr_pages that follow the
 * counted pages of @pin. Returns how many it has handled, which is fewer only
 * if it runs out of memory.
 */
static long zcoll_count_pages(struct zcoll_account *account,
			      const struct zcoll_pin *pin, long nr_pages,
			      int sign, struct zcoll_page_totals *totals)
{
	struct page **pages = pin->pages + pin->nr_counted;
	DECLARE_BITMAP(shared, ZCOLL_PIN_BATCH);
	long i, run;

	zcoll_find_shared(account->charge, pin, nr_pages, shared);
	for (i = 0; i < nr_pages; i += run) {
		struct folio *folio = page_folio(pages[i]);

		if (folio_test_large(folio)) {
			run = zcoll_folio_run(pages + i, nr_pages - i);
			if (zcoll_count_folio(account, folio, sign * run,
					      totals))
				break;
		} else {
			run = 1;
			totals->account++;
			totals->charge += !test_bit(i, shared);
		}
	}
	return i;
}

/* Charges all or none of the next @nr_pages of @pin, at most ZCOLL_PIN_BATCH. */
int zcoll_account_add(struct zcoll_account *account, struct zcoll_pin *pin,
		      unsigned long nr_pages, bool cached)
{
	struct zcoll_charge *charge = account->charge;
	struct zcoll_page_totals totals = {};
	int err = 0;
	long done;

	mutex_lock(&charge->lock);
	done = zcoll_count_pages(account, pin, nr_pages, 1, &totals);
	if (done == nr_pages &&
	    (!totals.charge || zcoll_charge_user(charge, totals.charge, cached))) {
		if (!pin->nr_counted)
			interval_tree_insert(&pin->node, &charge->pins);
		pin->nr_counted += nr_pages;
		zcoll_account_update(account, totals.account, totals.charge);
	} else {
		if (done)
			zcoll_count_pages(account, pin, done, -1, &totals);
		err = -ENOMEM;
	}
	mutex_unlock(&charge->lock);
	return err;
}

/* Uncharges the last @nr_pages that @pin counts, at most ZCOLL_PIN_BATCH. */
void zcoll_account_remove(struct zcoll_account *account, struct zcoll_pin *pin,
			  unsigned long nr_pages)
{
	struct zcoll_charge *charge = account->charge;
	struct zcoll_page_totals totals = {};

	mutex_lock(&charge->lock);
	pin->nr_counted -= nr_pages;
	if (!pin->nr_counted)
		interval_tree_remove(&pin->node, &charge->pins);
	zcoll_count_pages(account, pin, nr_pages, -1, &totals);
	atomic_long_sub(totals.charge, &charge->user->locked_vm);
	zcoll_account_update(account, -totals.account, -totals.charge);
	mutex_unlock(&charge->lock);
}
