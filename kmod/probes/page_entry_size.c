// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

static inline bool probe(enum page_entry_size size)
{
	return size == PE_SIZE_PMD;
}
