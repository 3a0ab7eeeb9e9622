/* SPDX-License-Identifier: MIT */
/* This machine's caches, and the thresholds that follow from them. */
#ifndef ZCOLL_TOPO_CACHES_H
#define ZCOLL_TOPO_CACHES_H

#include "base/tuning.h"

/* Bytes for data at levels 1 and 2 and at the last, which @sharers CPUs share. */
struct zcoll_caches {
	size_t level1;
	size_t level2;
	size_t last;
	size_t sharers;
};

/*
 * Reads the caches of the CPU at @dir in sysfs, with typical sizes as defaults.
 */
struct zcoll_caches zcoll_caches_read(const char *dir);

/* Reads the caches of the first CPU that the caller may run on. */
struct zcoll_caches zcoll_caches(void);

/* Returns the default thresholds for a node of @ranks ranks. */
struct zcoll_tuning zcoll_caches_tuning(const struct zcoll_caches *caches,
					int ranks);

#endif /* ZCOLL_TOPO_CACHES_H */
