// SPDX-License-Identifier: MIT
/*
 * Sets NUMA policies by system call. hwloc's calls for that would need a loaded
 * topology in every rank.
 */
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mem/numa.h"

#define MAX_NODES 1024
#define BITS_PER_LONG (8 * sizeof(long))
/* The kernel takes one bit fewer than it is told. */
#define MASK_BITS (MAX_NODES + 1)

int zcoll_numa_current(void)
{
	unsigned long allowed[MAX_NODES / BITS_PER_LONG] = { 0 };
	unsigned int node;
	int nr = 0;

	if (syscall(SYS_get_mempolicy, NULL, allowed, MASK_BITS, NULL,
		    MPOL_F_MEMS_ALLOWED))
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(allowed); i++)
		nr += __builtin_popcountl(allowed[i]);
	return nr > 1 && !syscall(SYS_getcpu, NULL, &node, NULL) ? (int)node :
								   -1;
}

void zcoll_numa_prefer(void *start, size_t len, int node, bool move)
{
	unsigned long mask[MAX_NODES / BITS_PER_LONG] = { 0 };
	bool any = node < 0 || node >= MAX_NODES;

	if (!any)
		mask[node / BITS_PER_LONG] = 1UL << node % BITS_PER_LONG;
	syscall(SYS_mbind, start, len, any ? MPOL_DEFAULT : MPOL_PREFERRED,
		mask, MASK_BITS, move && !any ? MPOL_MF_MOVE : 0);
}
