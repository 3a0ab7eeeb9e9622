// SPDX-License-Identifier: MIT
/* The best-fit allocator behind the arena. */
#include <search.h>
#include <stdlib.h>

#include "mem/heap.h"

/*
 * @free_link is an empty list while in use. @first marks the start of a range
 * from zcoll_heap_add().
 */
struct span {
	struct zcoll_range range;
	struct list link;
	struct list free_link;
	bool first;
};

static int compare_spans(const void *a, const void *b)
{
	uintptr_t left = (uintptr_t)((const struct span *)a)->range.start;
	uintptr_t right = (uintptr_t)((const struct span *)b)->range.start;

	return (left > right) - (left < right);
}

static struct span *add_free_span(struct zcoll_heap *heap, struct list *after,
				  char *start, size_t len)
{
	struct span *span = calloc(1, sizeof(*span));

	if (!span)
		return NULL;
	span->range = (struct zcoll_range){ start, len };
	list_add(after, &span->link);
	list_add(&heap->free_spans, &span->free_link);
	return span;
}

/* Cuts a free span after @len bytes, and returns its second part. */
static struct span *split(struct zcoll_heap *heap, struct span *span,
			  size_t len)
{
	struct span *rest = add_free_span(heap, &span->link,
					  span->range.start + len,
					  span->range.len - len);

	if (rest)
		span->range.len = len;
	return rest;
}

static bool can_merge(const struct span *left, const struct span *right)
{
	return left && right && !right->first &&
	       !list_empty(&left->free_link) && !list_empty(&right->free_link);
}

static void merge(struct span *left, struct span *right)
{
	left->range.len += right->range.len;
	list_del(&right->link);
	list_del(&right->free_link);
	free(right);
}

static size_t padding(const struct span *span, size_t align)
{
	return -(uintptr_t)span->range.start & (align - 1);
}

void zcoll_heap_init(struct zcoll_heap *heap)
{
	list_init(&heap->spans);
	list_init(&heap->free_spans);
	heap->used = NULL;
}

static void keep_span(void *span)
{
	(void)span;
}

void zcoll_heap_destroy(struct zcoll_heap *heap)
{
	struct span *span, *next;

	tdestroy(heap->used, keep_span);
	list_for_each_safe(span, next, &heap->spans, link)
		free(span);
	zcoll_heap_init(heap);
}

bool zcoll_heap_add(struct zcoll_heap *heap, char *start, size_t len)
{
	struct span *span = add_free_span(heap, heap->spans.prev, start, len);

	if (span)
		span->first = true;
	return span;
}

void *zcoll_heap_alloc(struct zcoll_heap *heap, size_t len, size_t align)
{
	struct span *span, *best = NULL;

	list_for_each(span, &heap->free_spans, free_link) {
		if (span->range.len < len + padding(span, align))
			continue;
		if (!best || span->range.len < best->range.len)
			best = span;
		if (span->range.len == len)
			break;
	}
	if (best && padding(best, align))
		best = split(heap, best, padding(best, align));
	if (!best || (best->range.len > len && !split(heap, best, len)))
		return NULL;
	if (!tsearch(best, &heap->used, compare_spans))
		return NULL;
	list_del(&best->free_link);
	return best->range.start;
}

bool zcoll_heap_free(struct zcoll_heap *heap, void *ptr,
		     struct zcoll_range *freed, struct zcoll_range *merged)
{
	const struct span key = { .range.start = ptr };
	struct span **found = tfind(&key, &heap->used, compare_spans);
	struct span *span, *before, *after;

	if (!found)
		return false;
	span = *found;
	tdelete(span, &heap->used, compare_spans);
	list_add(&heap->free_spans, &span->free_link);
	*freed = span->range;

	before = list_entry(&heap->spans, span->link.prev, struct span, link);
	after = list_next(span, &heap->spans, link);
	if (can_merge(span, after))
		merge(span, after);
	if (can_merge(before, span)) {
		merge(before, span);
		span = before;
	}
	*merged = span->range;
	return true;
}
