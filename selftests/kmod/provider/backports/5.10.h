/* SPDX-License-Identifier: GPL-2.0-only */
/* 5.10, with struct folio but only some of its calls, and later calls for VMAs. */
#include <linux/mm.h>

struct folio {
	union {
		struct page page;
		struct {
			unsigned long words[3];
			struct address_space *mapping;
			pgoff_t index;
		};
	};
};

#define page_folio(p) ((struct folio *)compound_head(p))

static inline unsigned long folio_pfn(struct folio *folio)
{
	return page_to_pfn(&folio->page);
}

static inline bool folio_test_anon(struct folio *folio)
{
	return PageAnon(&folio->page);
}

static inline struct vm_area_struct *vma_lookup(struct mm_struct *mm,
						unsigned long addr)
{
	return find_vma_intersection(mm, addr, addr + 1);
}

#include "vm-flags.h"
