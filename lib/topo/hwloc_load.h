/* SPDX-License-Identifier: MIT */
/* Loads hwloc and a topology, for as long as it takes to read that. */
#ifndef ZCOLL_TOPO_HWLOC_LOAD_H
#define ZCOLL_TOPO_HWLOC_LOAD_H

#include "base/util.h"

/*
 * Held from open to close, and across fork(). It blocks signals, since hwloc
 * allocates; see base/malloc.h. No other lock is taken under it.
 */
void zcoll_hwloc_lock(void);
void zcoll_hwloc_unlock(void);

/*
 * The name of the variable that describes a machine, or NULL if none is set. With
 * HWLOC_THISSYSTEM, hwloc takes the description for the real machine: NULL too.
 */
const char *zcoll_hwloc_description(void);

#ifndef ZCOLL_NO_HWLOC

#include <hwloc.h>

#define ZCOLL_HWLOC_CALLS(X)                  \
	X(hwloc_bitmap_isset)                 \
	X(hwloc_distances_get_by_type)        \
	X(hwloc_distances_release)            \
	X(hwloc_bitmap_weight)                \
	X(hwloc_get_api_version)              \
	X(hwloc_get_nbobjs_by_depth)          \
	X(hwloc_get_obj_by_depth)             \
	X(hwloc_get_type_depth)               \
	X(hwloc_topology_destroy)             \
	X(hwloc_topology_init)                \
	X(hwloc_topology_load)                \
	X(hwloc_topology_set_components)      \
	X(hwloc_topology_set_flags)           \
	X(hwloc_topology_set_io_types_filter) \
	X(hwloc_topology_set_synthetic)       \
	X(hwloc_topology_set_xml)

#define ZCOLL_HWLOC_MEMBER(name) typeof(name) *(name);

struct zcoll_hwloc {
	void *library;
	hwloc_topology_t topology;
	ZCOLL_HWLOC_CALLS(ZCOLL_HWLOC_MEMBER)
};

enum zcoll_hwloc_source {
	ZCOLL_HWLOC_CPUS, /* the real machine, even if one is described */
	ZCOLL_HWLOC_DEVICES, /* the same, with its I/O devices */
	ZCOLL_HWLOC_DESCRIBED,
};

/* False if there is no usable hwloc, or if it fails. */
bool zcoll_hwloc_open(struct zcoll_hwloc *hwloc,
		      enum zcoll_hwloc_source source);
void zcoll_hwloc_close(struct zcoll_hwloc *hwloc);

static inline unsigned int zcoll_hwloc_count(const struct zcoll_hwloc *hwloc,
					     hwloc_obj_type_t type)
{
	return hwloc->hwloc_get_nbobjs_by_depth(
		hwloc->topology,
		hwloc->hwloc_get_type_depth(hwloc->topology, type));
}

/* The first object of @type, or NULL. The others are its cousins. */
static inline hwloc_obj_t zcoll_hwloc_first(const struct zcoll_hwloc *hwloc,
					    hwloc_obj_type_t type)
{
	return hwloc->hwloc_get_obj_by_depth(
		hwloc->topology,
		hwloc->hwloc_get_type_depth(hwloc->topology, type), 0);
}

/* Of several that are equally near, as with HBM, the first has the usual memory. */
static inline hwloc_obj_t zcoll_hwloc_numa_node(hwloc_obj_t obj)
{
	while (obj && !obj->memory_first_child)
		obj = obj->parent;
	while (obj && obj->type != HWLOC_OBJ_NUMANODE)
		obj = obj->memory_first_child;
	return obj;
}

#endif /* ZCOLL_NO_HWLOC */
#endif /* ZCOLL_TOPO_HWLOC_LOAD_H */
