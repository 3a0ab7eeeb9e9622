/* SPDX-License-Identifier: MIT */
/* What the entry points for plans and partitions share. */
#ifndef ZCOLL_API_PLAN_PLAN_H
#define ZCOLL_API_PLAN_PLAN_H

#include <zcoll/plan.h>

#include "api/check.h"
#include "coll/exec/plan_handle.h"

/* This keeps a count of any type within ZCOLL_MAX_BUFFER_BYTES. */
#define ZCOLL_MAX_ELEMENTS (ZCOLL_MAX_BUFFER_BYTES / sizeof(uint64_t))

/**
 * struct zcoll_partition
 * @count: elements in the buffer
 * @nr_parts: 1 or more
 * @overlaps: some element is in two intervals
 * @intervals: those of all parts, in order; none is empty
 * @first: by part, its first interval; then @nr_intervals
 */
struct zcoll_partition {
	size_t count;
	int nr_parts;
	bool overlaps;
	struct zcoll_interval *intervals;
	size_t nr_intervals;
	size_t first[];
};

/* Makes room for element @nr of an array that only this function has grown. */
void *zcoll_array_grow(void *array, size_t nr, size_t size);

int zcoll_check_part(const char *op, const struct zcoll_partition *partition,
		     int part);

static inline bool zcoll_ranges_overlap(const void *a, size_t a_len,
					const void *b, size_t b_len)
{
	return a_len && b_len && (uintptr_t)a < (uintptr_t)b + b_len &&
	       (uintptr_t)b < (uintptr_t)a + a_len;
}

static inline int zcoll_check_committed(const char *op,
					const struct zcoll_plan *plan)
{
	if (!plan || !plan->committed)
		return zcoll_error(-EINVAL, "%s: the plan is %s", op,
				   plan ? "not committed" : "NULL");
	return 0;
}

/* zcoll_plan_create(), with @op in its messages. */
int zcoll_plan_open(const char *op, const struct zcoll_plan_spec *user,
		    struct zcoll_plan **result);

/* Checks and commits a plan whose steps are no longer in its builder. */
int zcoll_plan_seal(const char *op, struct zcoll_plan *plan);

/* Keeps a copy of @meta, and sets @index to the &zcoll_step.meta for it. */
int zcoll_plan_add_annotation(struct zcoll_plan *plan,
			      const struct zcoll_meta *meta, size_t nr,
			      uint32_t *index);

#endif /* ZCOLL_API_PLAN_PLAN_H */
