// SPDX-License-Identifier: MIT
/* Reads the place of each network interface out of an hwloc topology. */
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "topo/cpus.h"
#include "topo/hwloc_load.h"
#include "topo/nics.h"

#define MAX_NICS 128
#define MAX_NODES 64

/* @distances are by the logical index of a NUMA node, as the firmware gives them. */
struct nic {
	char name[IF_NAMESIZE];
	uint8_t distances[MAX_NODES];
};

/*
 * Written once, under the lock of hwloc_load.c. @nodes has each CPU's NUMA node, or
 * MAX_NODES. @list has the interfaces that are nearer to some CPUs than to others.
 */
static struct {
	bool is_read;
	uint8_t nodes[CPU_SETSIZE];
	struct nic list[MAX_NICS];
	size_t nr;
} nics;

#ifndef ZCOLL_NO_HWLOC

/* What Linux assumes where the firmware gives no distances. */
#define LOCAL_DISTANCE 10
#define REMOTE_DISTANCE 20

static size_t distance(const struct hwloc_distances_s *matrix, hwloc_obj_t from,
		       hwloc_obj_t to)
{
	hwloc_uint64_t there, back;

	if (matrix &&
	    !hwloc_distances_obj_pair_values((struct hwloc_distances_s *)matrix,
					     from, to, &there, &back))
		return there;
	return from == to ? LOCAL_DISTANCE : REMOTE_DISTANCE;
}

/* A device may hang on a package with several nodes. The nearest one counts. */
static void measure(const struct zcoll_hwloc *hwloc,
		    const struct hwloc_distances_s *matrix, hwloc_obj_t home,
		    struct nic *nic)
{
	hwloc_obj_t first = zcoll_hwloc_first(hwloc, HWLOC_OBJ_NUMANODE);

	for (hwloc_obj_t from = first; from && from->logical_index < MAX_NODES;
	     from = from->next_cousin) {
		size_t least = UINT8_MAX;

		for (hwloc_obj_t to = first; to; to = to->next_cousin)
			if (hwloc->hwloc_bitmap_isset(home->nodeset,
						      to->os_index))
				least = min_size(least,
						 distance(matrix, from, to));
		nic->distances[from->logical_index] = least;
	}
}

static void read_nics(const struct zcoll_hwloc *hwloc,
		      const struct hwloc_distances_s *matrix)
{
	for (hwloc_obj_t dev = zcoll_hwloc_first(hwloc, HWLOC_OBJ_OS_DEVICE);
	     dev && nics.nr < MAX_NICS; dev = dev->next_cousin) {
		struct nic *nic = &nics.list[nics.nr];
		hwloc_obj_t home = dev;

		/* Only I/O objects have no set of nodes. */
		while (!home->nodeset)
			home = home->parent;
		if (dev->attr->osdev.type != HWLOC_OBJ_OSDEV_NETWORK ||
		    !dev->name || !home->parent)
			continue;
		snprintf(nic->name, sizeof(nic->name), "%s", dev->name);
		measure(hwloc, matrix, home, nic);
		nics.nr++;
	}
	for (hwloc_obj_t pu = zcoll_hwloc_first(hwloc, HWLOC_OBJ_PU); pu;
	     pu = pu->next_cousin) {
		hwloc_obj_t node = zcoll_hwloc_numa_node(pu);

		if (pu->os_index < CPU_SETSIZE && node &&
		    node->logical_index < MAX_NODES)
			nics.nodes[pu->os_index] = node->logical_index;
	}
}

static void discover(void)
{
	struct hwloc_distances_s *matrix = NULL;
	struct zcoll_hwloc hwloc;
	unsigned int nr = 1;

	if (!zcoll_hwloc_open(&hwloc, ZCOLL_HWLOC_DEVICES))
		return;
	if (hwloc.hwloc_distances_get_by_type(
		    hwloc.topology, HWLOC_OBJ_NUMANODE, &nr, &matrix,
		    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0))
		matrix = NULL;
	read_nics(&hwloc, matrix);
	if (matrix)
		hwloc.hwloc_distances_release(hwloc.topology, matrix);
	zcoll_hwloc_close(&hwloc);
}

#else

static void discover(void)
{
}

#endif /* ZCOLL_NO_HWLOC */

struct zcoll_cpu_range zcoll_cpu_range(void)
{
	struct zcoll_cpu_range range = { 0, CPU_SETSIZE - 1 };
	cpu_set_t cpus;

	zcoll_cpus_allowed(&cpus);
	while (range.first < range.last && !CPU_ISSET(range.first, &cpus))
		range.first++;
	while (range.last > range.first && !CPU_ISSET(range.last, &cpus))
		range.last--;
	return range;
}

unsigned int zcoll_nic_distance(struct zcoll_cpu_range cpus,
				const char *interface)
{
	unsigned int node;

	zcoll_hwloc_lock();
	if (!nics.is_read) {
		memset(nics.nodes, MAX_NODES, sizeof(nics.nodes));
		discover();
		nics.is_read = true;
	}
	zcoll_hwloc_unlock();
	if (cpus.first >= CPU_SETSIZE || cpus.last >= CPU_SETSIZE ||
	    nics.nodes[cpus.first] != nics.nodes[cpus.last])
		return 0;
	node = nics.nodes[cpus.first];
	for (size_t i = 0; node < MAX_NODES && i < nics.nr; i++)
		if (!strcmp(nics.list[i].name, interface))
			return nics.list[i].distances[node];
	return 0;
}
