/* SPDX-License-Identifier: MIT */
/*
 * Memory for a data path. Freed blocks are kept by size class, so traffic that has
 * been seen before allocates nothing. New blocks are cut from mappings that double
 * in size, whose pages cost nothing until they are used. The caller serializes
 * calls on a slab.
 */
#ifndef ZCOLL_BASE_DS_SLAB_H
#define ZCOLL_BASE_DS_SLAB_H

#include "base/util.h"

/* Sizes go up by a cache line at first, and then in eight steps to each doubling. */
#define ZCOLL_SLAB_STEPS 8
#define ZCOLL_SLAB_CLASSES (24 * ZCOLL_SLAB_STEPS)

/* A zeroed slab is empty. @left bytes at @next have never been handed out. */
struct zcoll_slab {
	void *free[ZCOLL_SLAB_CLASSES];
	struct zcoll_slab_chunk *chunks;
	char *next;
	size_t left;
};

/* @bytes is not 0. */
static inline unsigned int zcoll_slab_class(size_t bytes)
{
	size_t lines = (bytes - 1) / CACHE_LINE;
	unsigned int shift = 63 - __builtin_clzll(lines / ZCOLL_SLAB_STEPS | 1);

	return shift * ZCOLL_SLAB_STEPS + (lines >> shift);
}

/* Returns a block that is aligned to a cache line and not cleared, or NULL. */
void *zcoll_slab_alloc(struct zcoll_slab *slab, unsigned int size_class);
void zcoll_slab_free(struct zcoll_slab *slab, void *block,
		     unsigned int size_class);

/* All blocks must have been freed. Leaves the slab empty. */
void zcoll_slab_destroy(struct zcoll_slab *slab);

#endif /* ZCOLL_BASE_DS_SLAB_H */
