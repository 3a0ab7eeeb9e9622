// SPDX-License-Identifier: MIT
/* Reads caches, NUMA nodes and sockets out of an hwloc topology. */
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "topo/cpus.h"
#include "topo/hardware.h"
#include "topo/hwloc_load.h"

/* Written once, under the lock of hwloc_load.c. */
static struct zcoll_hardware hardware;
static bool hardware_is_read;

static size_t configured(int name, size_t typical)
{
	long value = sysconf(name);

	return value > 0 ? (size_t)value : typical;
}

static void guess_hardware(void)
{
	hardware.first_caches = (struct zcoll_caches){
		configured(_SC_LEVEL1_DCACHE_SIZE, ZCOLL_TYPICAL_CACHES.level1),
		configured(_SC_LEVEL2_CACHE_SIZE, ZCOLL_TYPICAL_CACHES.level2),
		ZCOLL_TYPICAL_CACHES.last,
		ZCOLL_TYPICAL_CACHES.sharers,
	};
	hardware.our_caches = hardware.first_caches;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		hardware.map.places[cpu] = ZCOLL_NO_PLACE;
		hardware.map.memory_nodes[cpu] = -1;
		hardware.cores[cpu] = -1;
	}
}

#ifndef ZCOLL_NO_HWLOC

static hwloc_obj_type_t last_cache_type(const struct zcoll_hwloc *hwloc)
{
	hwloc_obj_type_t type = HWLOC_OBJ_L5CACHE;

	while (type > HWLOC_OBJ_L1CACHE && !zcoll_hwloc_count(hwloc, type))
		type--;
	return type;
}

/* Where no cores are known, hardware threads stand for them. */
static hwloc_obj_type_t core_type(const struct zcoll_hwloc *hwloc)
{
	return zcoll_hwloc_count(hwloc, HWLOC_OBJ_CORE) ? HWLOC_OBJ_CORE :
							  HWLOC_OBJ_PU;
}

static void count_objects(const struct zcoll_hwloc *hwloc, int16_t *counts)
{
	counts[ZCOLL_LEVEL_CACHE] =
		(int16_t)zcoll_hwloc_count(hwloc, last_cache_type(hwloc));
	counts[ZCOLL_LEVEL_NUMA] =
		(int16_t)zcoll_hwloc_count(hwloc, HWLOC_OBJ_NUMANODE);
	counts[ZCOLL_LEVEL_SOCKET] =
		(int16_t)zcoll_hwloc_count(hwloc, HWLOC_OBJ_PACKAGE);
}

static int16_t index_above(hwloc_obj_t obj, hwloc_obj_type_t type)
{
	while (obj && obj->type != type)
		obj = obj->parent;
	return (int16_t)(obj ? (int)obj->logical_index : -1);
}

static struct zcoll_cpu_place place_of(hwloc_obj_t pu, hwloc_obj_type_t cache)
{
	return (struct zcoll_cpu_place){ {
		[ZCOLL_LEVEL_CACHE] = index_above(pu, cache),
		[ZCOLL_LEVEL_NUMA] = index_above(zcoll_hwloc_numa_node(pu),
						 HWLOC_OBJ_NUMANODE),
		[ZCOLL_LEVEL_SOCKET] = index_above(pu, HWLOC_OBJ_PACKAGE),
	} };
}

static struct zcoll_caches caches_of(const struct zcoll_hwloc *hwloc,
				     hwloc_obj_t obj)
{
	struct zcoll_caches caches = ZCOLL_TYPICAL_CACHES;

	for (; obj; obj = obj->parent) {
		if (obj->type < HWLOC_OBJ_L1CACHE ||
		    obj->type > HWLOC_OBJ_L5CACHE || !obj->attr->cache.size)
			continue;
		if (obj->type == HWLOC_OBJ_L1CACHE) {
			caches.level1 = obj->attr->cache.size;
			continue;
		}
		if (obj->type == HWLOC_OBJ_L2CACHE)
			caches.level2 = obj->attr->cache.size;
		caches.last = obj->attr->cache.size;
		caches.sharers = hwloc->hwloc_bitmap_weight(obj->cpuset) ?: 1;
	}
	return caches;
}

static void read_hardware(const struct zcoll_hwloc *hwloc)
{
	hwloc_obj_type_t cache = last_cache_type(hwloc);
	hwloc_obj_type_t core = core_type(hwloc);
	struct zcoll_place_map *map = &hardware.map;
	hwloc_obj_t first = zcoll_hwloc_first(hwloc, HWLOC_OBJ_PU), ours = NULL;
	cpu_set_t allowed;

	zcoll_cpus_allowed(&allowed);
	count_objects(hwloc, map->counts);
	for (hwloc_obj_t pu = first; pu; pu = pu->next_cousin) {
		hwloc_obj_t memory = zcoll_hwloc_numa_node(pu);
		unsigned int cpu = pu->os_index;

		if (cpu >= CPU_SETSIZE)
			continue;
		map->places[cpu] = place_of(pu, cache);
		hardware.cores[cpu] = index_above(pu, core);
		if (memory && map->counts[ZCOLL_LEVEL_NUMA] > 1)
			map->memory_nodes[cpu] = (int16_t)memory->os_index;
		if (CPU_ISSET(cpu, &allowed) && (!ours || cpu < ours->os_index))
			ours = pu;
	}
	hardware.first_caches = caches_of(hwloc, first);
	hardware.our_caches = caches_of(hwloc, ours ?: first);
	hardware.known = true;
}

static void discover_hardware(void)
{
	struct zcoll_hwloc hwloc;

	if (!zcoll_hwloc_open(&hwloc, ZCOLL_HWLOC_CPUS))
		return;
	read_hardware(&hwloc);
	zcoll_hwloc_close(&hwloc);
}

static struct zcoll_description *read_cores(const struct zcoll_hwloc *hwloc)
{
	hwloc_obj_type_t cache = last_cache_type(hwloc);
	hwloc_obj_t core = zcoll_hwloc_first(hwloc, core_type(hwloc));
	long nr = core ? zcoll_hwloc_count(hwloc, core->type) : 0;
	struct zcoll_description *machine =
		nr ? malloc(sizeof(*machine) + nr * sizeof(*machine->cores)) :
		     NULL;

	if (!machine)
		return NULL;
	count_objects(hwloc, machine->counts);
	machine->nr_cores = nr;
	for (long i = 0; i < nr; i++, core = core->next_cousin)
		machine->cores[i] = place_of(core, cache);
	return machine;
}

static struct zcoll_description *read_description(void)
{
	struct zcoll_description *machine;
	struct zcoll_hwloc hwloc;

	if (!zcoll_hwloc_open(&hwloc, ZCOLL_HWLOC_DESCRIBED))
		return NULL;
	machine = read_cores(&hwloc);
	zcoll_hwloc_close(&hwloc);
	return machine;
}

#else

static void discover_hardware(void)
{
}

static struct zcoll_description *read_description(void)
{
	return NULL;
}

#endif /* ZCOLL_NO_HWLOC */

const struct zcoll_hardware *zcoll_hardware(void)
{
	zcoll_hwloc_lock();
	if (!hardware_is_read) {
		guess_hardware();
		discover_hardware();
		hardware_is_read = true;
	}
	zcoll_hwloc_unlock();
	return &hardware;
}

struct zcoll_description *zcoll_description_read(void)
{
	const char *name = zcoll_hwloc_description();
	struct zcoll_description *machine;

	if (!name)
		return NULL;
	zcoll_hwloc_lock();
	machine = read_description();
	zcoll_hwloc_unlock();
	if (!machine)
		zcoll_notice("ignoring %s=%.200s: %s", name, getenv(name),
			     zcoll_hardware()->known ? "hwloc cannot read it" :
						       ZCOLL_HWLOC_MISSING);
	return machine;
}
