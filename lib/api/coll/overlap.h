/* SPDX-License-Identifier: MIT */
/* Checks that the many buffers of one call do not overlap. */
#ifndef ZCOLL_API_COLL_OVERLAP_H
#define ZCOLL_API_COLL_OVERLAP_H

#include "base/util.h"

struct zcoll_interval {
	uintptr_t start;
	uintptr_t end;
};

struct zcoll_intervals {
	struct zcoll_interval *at;
	size_t nr;
};

/* A buffer that is used in place is among the @writes only. */
struct zcoll_footprint {
	struct zcoll_intervals reads;
	struct zcoll_intervals writes;
	struct zcoll_interval *spare;
};

/* The memory for up to @most reads and as many writes. */
static inline size_t zcoll_footprint_bytes(size_t most)
{
	return 3 * most * sizeof(struct zcoll_interval);
}

static inline struct zcoll_footprint zcoll_footprint_in(void *memory,
							size_t most)
{
	struct zcoll_interval *at = memory;

	return (struct zcoll_footprint){
		.reads.at = at,
		.writes.at = at + most,
		.spare = at + 2 * most,
	};
}

static inline void zcoll_intervals_add(struct zcoll_intervals *ranges,
				       const void *ptr, size_t len)
{
	if (len)
		ranges->at[ranges->nr++] =
			(struct zcoll_interval){ (uintptr_t)ptr,
						 (uintptr_t)ptr + len };
}

/*
 * -EINVAL if a write overlaps a read or another write. Reorders the ranges,
 * in linear time.
 */
int zcoll_footprint_check(const char *op, struct zcoll_footprint *footprint);

#endif /* ZCOLL_API_COLL_OVERLAP_H */
