/* SPDX-License-Identifier: MIT */
/* A CPU's caches, and the thresholds that follow from them. */
#ifndef ZCOLL_TOPO_CACHES_H
#define ZCOLL_TOPO_CACHES_H

#include "base/tuning.h"
#include "base/util.h"

/* Bytes for data at levels 1 and 2 and at the last, which @sharers CPUs share. */
struct zcoll_caches {
	size_t level1;
	size_t level2;
	size_t last;
	size_t sharers;
};

#define ZCOLL_TYPICAL_CACHES \
	((struct zcoll_caches){ 32 * KIB, 512 * KIB, 16 * MIB, 8 })

/* Returns the default thresholds for a node of @ranks ranks. */
struct zcoll_tuning zcoll_caches_tuning(const struct zcoll_caches *caches,
					int ranks);

#endif /* ZCOLL_TOPO_CACHES_H */
