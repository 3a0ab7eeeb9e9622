// SPDX-License-Identifier: GPL-2.0-only
#include <linux/highmem.h>

static inline void probe(struct page *page)
{
	kunmap_local(kmap_local_page(page));
}
