// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline struct page *probe(struct page *page)
{
	return &page_folio(page)->page;
}
