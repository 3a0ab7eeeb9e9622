/* SPDX-License-Identifier: MIT */
/* What hwloc knows of the machine, copied out so that hwloc can be unloaded. */
#ifndef ZCOLL_TOPO_HARDWARE_H
#define ZCOLL_TOPO_HARDWARE_H

#include "topo/caches.h"
#include "topo/place.h"

/**
 * struct zcoll_hardware - the real machine
 * @known: hwloc found it. If not, no CPU has a place, and the caches are what
 *         the C library reports, or typical ones.
 * @first_caches: those of the machine's first CPU
 * @our_caches: those of the first CPU that the first caller could run on
 * @cores: by CPU number, the logical index of its core; -1 if there is no such CPU
 */
struct zcoll_hardware {
	bool known;
	struct zcoll_caches first_caches;
	struct zcoll_caches our_caches;
	struct zcoll_place_map map;
	int16_t cores[CPU_SETSIZE];
};

#ifdef ZCOLL_NO_HWLOC
#define ZCOLL_HWLOC_MISSING "zcoll was built without hwloc"
#else
#define ZCOLL_HWLOC_MISSING "libhwloc.so.15 is missing, or older than 2.1"
#endif

/* The first call reads the files of every CPU, so few ranks should make it. */
const struct zcoll_hardware *zcoll_hardware(void);

/* A machine that is described to hwloc. It has at least one core. */
struct zcoll_description {
	int16_t counts[ZCOLL_NR_LEVELS];
	long nr_cores;
	struct zcoll_cpu_place cores[];
};

/*
 * Returns what HWLOC_SYNTHETIC or HWLOC_XMLFILE describes, for the caller to
 * free. NULL if neither is set, or if HWLOC_THISSYSTEM says that it is real.
 */
struct zcoll_description *zcoll_description_read(void);

#endif /* ZCOLL_TOPO_HARDWARE_H */
