// SPDX-License-Identifier: GPL-2.0-only
/*
 * Detects whether two ranges of regions are partly the same memory.
 *
 * Comparing all their pages would be expensive relative to a copy by an engine.
 * But a page has two addresses only if it is shared memory, or if its owner has
 * moved it. So each region records once which range of which file its shared
 * pages come from, and that nearly always decides the question.
 */
#include <linux/sched/signal.h>

#include "core.h"

/* Stands for the file if the pages are from several, or from a truncated one. */
#define ZCOLL_ANY_FILE ((const struct address_space *)-1L)

static int zcoll_backing_scan(struct zcoll_backing *backing,
			      const struct zcoll_region *region)
{
	pgoff_t start = 0;
	unsigned long i;

	*backing = (struct zcoll_backing){ .first = ULONG_MAX, .linear = true };
	for (i = 0; i < region->nr_pages; i++) {
		struct folio *folio = page_folio(region->pages[i]);
		const struct address_space *file = READ_ONCE(folio->mapping);
		pgoff_t index;

		if (!(i % ZCOLL_PIN_BATCH)) {
			if (fatal_signal_pending(current))
				return -EINTR;
			cond_resched();
		}
		if (folio_test_anon(folio)) {
			backing->linear = false;
			continue;
		}
		if (!file || (backing->file && backing->file != file))
			file = ZCOLL_ANY_FILE;
		backing->file = file;
		index = folio->index + page_to_pfn(region->pages[i]) -
			folio_pfn(folio);
		backing->first = min(backing->first, index);
		backing->last = max(backing->last, index);
		if (!i)
			start = index;
		/* Older kernels count a hugetlb file in huge pages. */
		if (index != start + i || folio_test_hugetlb(folio))
			backing->linear = false;
	}
	return 0;
}

static const struct zcoll_backing *zcoll_backing_of(struct zcoll_region *region)
{
	struct zcoll_backing backing;
	int err;

	/* Pairs with the release below. */
	if (smp_load_acquire(&region->backing_known))
		return &region->backing;
	err = zcoll_backing_scan(&backing, region);
	if (err)
		return ERR_PTR(err);
	spin_lock(&region->lock);
	if (!region->backing_known)
		region->backing = backing;
	/* Pairs with the acquire above. */
	smp_store_release(&region->backing_known, true);
	spin_unlock(&region->lock);
	return &region->backing;
}

/* The bytes of one page that a range covers: from @start to just before @end. */
#define ZCOLL_SPAN(start, end) xa_mk_value((unsigned long)(start) << 24 | (end))
#define ZCOLL_SPAN_START(span) (xa_to_value(span) >> 24)
#define ZCOLL_SPAN_END(span) (xa_to_value(span) & GENMASK(23, 0))

/*
 * If @record is set, stores in @spans, by PFN, the bytes that the range covers
 * of each page. Otherwise returns -EINVAL if the range covers any stored byte.
 */
static int zcoll_spans_walk(struct xarray *spans, struct zcoll_region *region,
			    u64 place, u64 length, bool record)
{
	struct page **page = zcoll_region_pages(region, place);
	unsigned long start = offset_in_page(place), end;
	int err = 0;

	for (; length && !err; page++, start = 0) {
		void *span = xa_load(spans, page_to_pfn(*page));

		if (fatal_signal_pending(current))
			return -EINTR;
		end = min_t(u64, PAGE_SIZE, start + length);
		length -= end - start;
		if (record && span) {
			start = min(start, ZCOLL_SPAN_START(span));
			end = max(end, ZCOLL_SPAN_END(span));
		}
		if (record)
			err = xa_err(xa_store(spans, page_to_pfn(*page),
					      ZCOLL_SPAN(start, end),
					      GFP_KERNEL_ACCOUNT));
		else if (span && start < ZCOLL_SPAN_END(span) &&
			 ZCOLL_SPAN_START(span) < end)
			err = -EINVAL;
		cond_resched();
	}
	return err;
}

static int zcoll_compare_pages(struct zcoll_region *a, u64 place_a,
			       struct zcoll_region *b, u64 place_b, u64 length)
{
	struct xarray spans;
	int err;

	xa_init_flags(&spans, XA_FLAGS_ACCOUNT);
	err = zcoll_spans_walk(&spans, a, place_a, length, true) ?:
	      zcoll_spans_walk(&spans, b, place_b, length, false);
	xa_destroy(&spans);
	return err;
}

static bool zcoll_ranges_overlap(u64 a, u64 b, u64 length)
{
	return max(a, b) - min(a, b) < length;
}

/* Returns 0, -EINVAL if the two ranges overlap, -ENOMEM or -EINTR. */
int zcoll_check_overlap(struct zcoll_region *a, u64 place_a,
			struct zcoll_region *b, u64 place_b, u64 length)
{
	const struct zcoll_backing *x = zcoll_backing_of(a);
	const struct zcoll_backing *y = zcoll_backing_of(b);
	u64 at_a = place_a - a->id, at_b = place_b - b->id;
	bool unknown, may = false;

	if (IS_ERR(x) || IS_ERR(y))
		return PTR_ERR(IS_ERR(x) ? x : y);
	unknown = x->file == ZCOLL_ANY_FILE || y->file == ZCOLL_ANY_FILE;
	if (!unknown && x->linear && y->linear) {
		at_a += (u64)x->first << PAGE_SHIFT;
		at_b += (u64)y->first << PAGE_SHIFT;
		if (x->file != y->file || !zcoll_ranges_overlap(at_a, at_b, length))
			return 0;
		/* The file may have lost one region's pages since the scan. */
		return zcoll_compare_pages(a, place_a, b, place_b, length);
	}
	if (x->file && y->file)
		may = unknown || (x->file == y->file && x->first <= y->last &&
				  y->first <= x->last);
	if (a->ctx->mm == b->ctx->mm) {
		may |= zcoll_ranges_overlap(a->addr + at_a, b->addr + at_b, length);
		/* The flag is set before the pages can be registered elsewhere. */
		may |= data_race(a->unmapped || b->unmapped);
	}
	return may ? zcoll_compare_pages(a, place_a, b, place_b, length) : 0;
}
