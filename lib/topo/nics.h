/* SPDX-License-Identifier: MIT */
/* How far this machine's network interfaces are from its CPUs. */
#ifndef ZCOLL_TOPO_NICS_H
#define ZCOLL_TOPO_NICS_H

#include "base/util.h"

/*
 * A binding, in a form that is short enough to send: its lowest and highest CPU.
 * It counts as within a NUMA node if both are.
 */
struct zcoll_cpu_range {
	uint16_t first;
	uint16_t last;
};

/* That of the calling thread. */
struct zcoll_cpu_range zcoll_cpu_range(void);

/*
 * The NUMA distance from @cpus to @interface, or 0 if it is unknown. The first call
 * has hwloc read the files of every CPU and device.
 */
unsigned int zcoll_nic_distance(struct zcoll_cpu_range cpus,
				const char *interface);

#endif /* ZCOLL_TOPO_NICS_H */
