/* SPDX-License-Identifier: MIT */
/*
 * A best-fit allocator of address ranges. Its records are private memory, so
 * neither peers nor a forked child can harm them. The caller locks.
 */
#ifndef ZCOLL_MEM_HEAP_H
#define ZCOLL_MEM_HEAP_H

#include "base/ds/list.h"

/**
 * struct zcoll_heap
 * @spans: every span, in address order within each range that was added
 * @free_spans: the free ones
 * @used: a tsearch() tree of the others
 */
struct zcoll_heap {
	struct list spans;
	struct list free_spans;
	void *used;
};

struct zcoll_range {
	char *start;
	size_t len;
};

void zcoll_heap_init(struct zcoll_heap *heap);
void zcoll_heap_destroy(struct zcoll_heap *heap);

/* No allocation straddles two added ranges, even if they touch. */
bool zcoll_heap_add(struct zcoll_heap *heap, char *start, size_t len);

/* NULL if nothing fits. */
void *zcoll_heap_alloc(struct zcoll_heap *heap, size_t len, size_t align);

/*
 * Sets @freed to the allocation, and @merged to the free range that now has it.
 */
bool zcoll_heap_free(struct zcoll_heap *heap, void *ptr,
		     struct zcoll_range *freed, struct zcoll_range *merged);

#endif /* ZCOLL_MEM_HEAP_H */
