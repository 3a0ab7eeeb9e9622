/* SPDX-License-Identifier: MIT */
/* The NUMA placement of CPUs and network devices. */
#ifndef ZCOLL_TOPO_NUMA_H
#define ZCOLL_TOPO_NUMA_H

/* The NUMA node that has all of the calling thread's CPUs, or -1. */
int zcoll_numa_node(void);

/* The distance from node @from to an interface's device, or 0 if unknown. */
unsigned int zcoll_numa_distance(int from, const char *interface, int index);

#endif /* ZCOLL_TOPO_NUMA_H */
