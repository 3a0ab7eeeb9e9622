// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline bool probe(struct mm_struct *mm)
{
	return vma_lookup(mm, 0);
}
