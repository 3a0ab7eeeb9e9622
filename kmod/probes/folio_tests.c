// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline long probe(struct page *page)
{
	struct folio *folio = page_folio(page);

	return folio_test_large(folio) + folio_test_anon(folio) +
	       folio_test_swapbacked(folio) + folio_test_hugetlb(folio) +
	       folio_pfn(folio) + folio_nr_pages(folio);
}
