/* SPDX-License-Identifier: MIT */
/*
 * Where in its machine a rank runs. Only local rank 0 asks hwloc. It publishes a
 * map, from which every rank works out the place of every other.
 */
#ifndef ZCOLL_TOPO_PLACE_H
#define ZCOLL_TOPO_PLACE_H

#include <sched.h>

#include "base/util.h"

enum zcoll_level {
	ZCOLL_LEVEL_CACHE,
	ZCOLL_LEVEL_NUMA,
	ZCOLL_LEVEL_SOCKET,
	ZCOLL_NR_LEVELS
};

/*
 * The logical index of the last-level cache, the NUMA node and the package that
 * hold a rank's whole binding; -1 where it spans several, or there is none.
 */
struct zcoll_cpu_place {
	int16_t ids[ZCOLL_NR_LEVELS];
};

#define ZCOLL_NO_PLACE ((struct zcoll_cpu_place){ { -1, -1, -1 } })

/**
 * struct zcoll_place_map - a machine, in a form that can be shared
 * @counts: how many objects it has at each level; 0 if that is unknown
 * @described: HWLOC_SYNTHETIC or HWLOC_XMLFILE stands in for the machine, so
 *             @places is by local rank, and @counts is of the description
 * @places: by CPU number
 * @memory_nodes: by CPU number, the kernel's number for its NUMA node. Always of
 *                the real machine, and -1 if that has only one.
 */
struct zcoll_place_map {
	int16_t counts[ZCOLL_NR_LEVELS];
	bool described;
	struct zcoll_cpu_place places[CPU_SETSIZE];
	int16_t memory_nodes[CPU_SETSIZE];
};

/* Makes the map for a node of @ranks ranks, at most CPU_SETSIZE. */
int zcoll_place_map_make(struct zcoll_place_map *map, int ranks);

/* The place of local rank @rank, which is bound to @cpus. */
struct zcoll_cpu_place zcoll_place_of(const struct zcoll_place_map *map,
				      int rank, const cpu_set_t *cpus);

/* The kernel's number for the NUMA node of all of @cpus, or -1. */
int zcoll_memory_node_of(const struct zcoll_place_map *map,
			 const cpu_set_t *cpus);

/* For ranks whose groups are not runs. */
#define ZCOLL_CYCLIC_ADVICE \
	"ranks are placed cyclically: place them in blocks, or set ZCOLL_REDUCE_ORDER=placement to let floating-point sums follow the placement"

/* Whether two ranks are known to be on different sockets. */
static inline bool zcoll_places_remote(struct zcoll_cpu_place a,
				       struct zcoll_cpu_place b)
{
	int here = a.ids[ZCOLL_LEVEL_SOCKET], there = b.ids[ZCOLL_LEVEL_SOCKET];

	return here >= 0 && there >= 0 && here != there;
}

#endif /* ZCOLL_TOPO_PLACE_H */
