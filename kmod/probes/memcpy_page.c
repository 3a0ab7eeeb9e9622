// SPDX-License-Identifier: GPL-2.0-only
#include <linux/highmem.h>

static inline void probe(struct page *to, struct page *from)
{
	memcpy_page(to, 0, from, 0, 1);
}
