// SPDX-License-Identifier: MIT
/* Reads the place of each network interface out of an hwloc topology. */
#include <stdio.h>
#include <string.h>

#include "topo/hwloc_load.h"
#include "topo/nics.h"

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
		    struct zcoll_nic *nic)
{
	hwloc_obj_t first = zcoll_hwloc_first(hwloc, HWLOC_OBJ_NUMANODE);

	for (hwloc_obj_t from = first;
	     from && from->logical_index < ZCOLL_MAX_NUMA_NODES;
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
		      const struct hwloc_distances_s *matrix,
		      struct zcoll_nics *nics)
{
	struct zcoll_nic *nic = nics->list;

	for (hwloc_obj_t dev = zcoll_hwloc_first(hwloc, HWLOC_OBJ_OS_DEVICE);
	     dev && nic < nics->list + ZCOLL_MAX_NICS; dev = dev->next_cousin) {
		hwloc_obj_t home = dev;

		/* Only I/O objects have no set of nodes. */
		while (!home->nodeset)
			home = home->parent;
		if (dev->attr->osdev.type != HWLOC_OBJ_OSDEV_NETWORK ||
		    !dev->name || !home->parent)
			continue;
		snprintf(nic->name, sizeof(nic->name), "%s", dev->name);
		measure(hwloc, matrix, home, nic++);
	}
	for (hwloc_obj_t pu = zcoll_hwloc_first(hwloc, HWLOC_OBJ_PU); pu;
	     pu = pu->next_cousin) {
		hwloc_obj_t node = zcoll_hwloc_numa_node(pu);

		if (pu->os_index < CPU_SETSIZE && node &&
		    node->logical_index < ZCOLL_MAX_NUMA_NODES)
			nics->numa_nodes[pu->os_index] =
				(int8_t)node->logical_index;
	}
}

static void discover(struct zcoll_nics *nics)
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
	read_nics(&hwloc, matrix, nics);
	if (matrix)
		hwloc.hwloc_distances_release(hwloc.topology, matrix);
	zcoll_hwloc_close(&hwloc);
}

#else

static void discover(struct zcoll_nics *nics)
{
	(void)nics;
}

#endif /* ZCOLL_NO_HWLOC */

void zcoll_nics_discover(struct zcoll_nics *nics)
{
	memset(nics->numa_nodes, -1, sizeof(nics->numa_nodes));
	memset(nics->list, 0, sizeof(nics->list));
	zcoll_hwloc_lock();
	discover(nics);
	zcoll_hwloc_unlock();
}

unsigned int zcoll_nics_distance(const struct zcoll_nics *nics,
				 unsigned int first, unsigned int last,
				 const char *interface)
{
	unsigned int node;

	if (first >= CPU_SETSIZE || last >= CPU_SETSIZE ||
	    nics->numa_nodes[first] != nics->numa_nodes[last])
		return 0;
	node = (uint8_t)nics->numa_nodes[first];
	for (int i = 0; node < ZCOLL_MAX_NUMA_NODES && i < ZCOLL_MAX_NICS; i++)
		if (!strncmp(nics->list[i].name, interface, IF_NAMESIZE))
			return nics->list[i].distances[node];
	return 0;
}
