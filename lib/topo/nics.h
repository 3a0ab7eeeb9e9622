/* SPDX-License-Identifier: MIT */
/* How far this machine's network interfaces are from its CPUs. */
#ifndef ZCOLL_TOPO_NICS_H
#define ZCOLL_TOPO_NICS_H

#include <net/if.h>
#include <sched.h>

#include "base/util.h"

#define ZCOLL_MAX_NICS 128
#define ZCOLL_MAX_NUMA_NODES 64

/* @distances are by the logical index of a NUMA node, as the firmware gives them. */
struct zcoll_nic {
	char name[IF_NAMESIZE];
	uint8_t distances[ZCOLL_MAX_NUMA_NODES];
};

/**
 * struct zcoll_nics - holds no pointers, so that it can be sent
 * @numa_nodes: by CPU number, the logical index of its NUMA node, or -1
 * @list: the interfaces that are nearer to some CPUs than to others. The rest
 *        have no name.
 */
struct zcoll_nics {
	int8_t numa_nodes[CPU_SETSIZE];
	struct zcoll_nic list[ZCOLL_MAX_NICS];
};

/* Has hwloc read the files of every CPU and device. Without hwloc, finds none. */
void zcoll_nics_discover(struct zcoll_nics *nics);

/*
 * The distance to an interface from a process whose CPUs go from @first to @last;
 * 0 if that is unknown, as when those two are on different NUMA nodes.
 */
unsigned int zcoll_nics_distance(const struct zcoll_nics *nics,
				 unsigned int first, unsigned int last,
				 const char *interface);

#endif /* ZCOLL_TOPO_NICS_H */
