/* SPDX-License-Identifier: MIT */
/* The NUMA policy of shared memory. Nodes have the kernel's numbers here. */
#ifndef ZCOLL_MEM_NUMA_H
#define ZCOLL_MEM_NUMA_H

#include "base/util.h"

/* The node on which the caller runs just now; -1 if memory has only one. */
int zcoll_numa_current(void);

/*
 * New pages of a range come from @node while it has any, whichever process
 * touches them first. With -1 they follow that process's policy. @move also
 * moves the pages that only we map. A refusal costs speed alone, and is ignored.
 */
void zcoll_numa_prefer(void *start, size_t len, int node, bool move);

#endif /* ZCOLL_MEM_NUMA_H */
