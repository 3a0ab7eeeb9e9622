// SPDX-License-Identifier: MIT
/* Places ranks on the real machine, or on one that is described to hwloc. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/settings.h"
#include "topo/hardware.h"

/* Widens @place, so that it also holds @other. */
static void widen(struct zcoll_cpu_place *place, struct zcoll_cpu_place other)
{
	for (int level = 0; level < ZCOLL_NR_LEVELS; level++)
		if (place->ids[level] != other.ids[level])
			place->ids[level] = -1;
}

static struct zcoll_cpu_place span(const struct zcoll_description *machine,
				   long first, long last)
{
	struct zcoll_cpu_place place = machine->cores[first];

	while (first < last)
		widen(&place, machine->cores[++first]);
	return place;
}

/* A core, a range like 0-3, or "any". Returns its end, or NULL. */
static const char *scan_cores(const char *text, long nr_cores, long *first,
			      long *last)
{
	char *end;

	if (!strncmp(text, "any", 3)) {
		*first = 0;
		*last = nr_cores - 1;
		return text + 3;
	}
	*first = *last = strtol(text, &end, 10);
	if (end != text && *end == '-')
		*last = strtol(text = end + 1, &end, 10);
	return end != text && *first >= 0 && *first <= *last &&
			       *last < nr_cores ?
		       end :
		       NULL;
}

/* A list that is shorter than the node is used again from its start. */
static int place_as_listed(struct zcoll_place_map *map, int ranks,
			   const struct zcoll_description *machine,
			   const char *list)
{
	const char *text = list;

	for (int rank = 0; rank < ranks; rank++) {
		long first, last;

		text = scan_cores(text, machine->nr_cores, &first, &last);
		if (!text || (*text && *text != ','))
			return zcoll_error(
				-EINVAL,
				"ZCOLL_TEST_PLACEMENT=%s: expected cyclic, unbound, or a list like 0,2-3,any of cores below %ld",
				list, machine->nr_cores);
		map->places[rank] = span(machine, first, last);
		text = *text ? text + 1 : list;
	}
	return 0;
}

/* Deals the ranks out to the sockets, and spreads each socket's over its cores. */
static long cyclic_core(const struct zcoll_description *machine, long rank,
			long ranks)
{
	long sockets = machine->counts[ZCOLL_LEVEL_SOCKET] ?: 1;
	long turns = (ranks + sockets - 1) / sockets;

	return (rank % sockets * turns + rank / sockets) * machine->nr_cores /
	       (sockets * turns);
}

static int place_described(struct zcoll_place_map *map, long ranks,
			   const struct zcoll_description *machine)
{
	const char *how = zcoll_getenv("ZCOLL_TEST_PLACEMENT");
	bool cyclic = how && zcoll_is_word(how, "cyclic");

	map->described = true;
	memcpy(map->counts, machine->counts, sizeof(map->counts));
	if (how && !cyclic)
		return place_as_listed(map, (int)ranks, machine,
				       zcoll_is_word(how, "unbound") ? "any" :
								       how);
	for (long rank = 0; rank < ranks; rank++)
		map->places[rank] =
			machine->cores[cyclic ? cyclic_core(machine, rank,
							    ranks) :
						rank * machine->nr_cores /
							ranks];
	return 0;
}

int zcoll_place_map_make(struct zcoll_place_map *map, int ranks)
{
	struct zcoll_description *machine;
	int err;

	*map = zcoll_hardware()->map;
	machine = zcoll_description_read();
	if (!machine)
		return 0;
	err = place_described(map, ranks, machine);
	free(machine);
	return err;
}

struct zcoll_cpu_place zcoll_place_of(const struct zcoll_place_map *map,
				      int rank, const cpu_set_t *cpus)
{
	struct zcoll_cpu_place place = ZCOLL_NO_PLACE;
	int count = CPU_COUNT(cpus);

	if (map->described)
		return map->places[rank];
	for (int cpu = 0, seen = 0; seen < count; cpu++) {
		if (!CPU_ISSET(cpu, cpus))
			continue;
		if (!seen++)
			place = map->places[cpu];
		widen(&place, map->places[cpu]);
	}
	return place;
}

int zcoll_memory_node_of(const struct zcoll_place_map *map,
			 const cpu_set_t *cpus)
{
	int node = -1;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, cpus))
			continue;
		if (map->memory_nodes[cpu] < 0 ||
		    (node >= 0 && map->memory_nodes[cpu] != node))
			return -1;
		node = map->memory_nodes[cpu];
	}
	return node;
}
