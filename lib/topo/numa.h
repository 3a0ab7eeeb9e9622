/* SPDX-License-Identifier: MIT */
/* Where CPUs and network devices are, by sysfs. */
#ifndef ZCOLL_TOPO_NUMA_H
#define ZCOLL_TOPO_NUMA_H

/* The NUMA node that has all of the calling thread's CPUs, or -1. */
int zcoll_numa_node(void);

/* From node @from to the device of an interface; 0 if that is not known. */
unsigned int zcoll_numa_distance(int from, const char *interface, int index);

#endif /* ZCOLL_TOPO_NUMA_H */
