/* SPDX-License-Identifier: MIT */
/* The test that the many buffers of one call keep clear of each other. */
#ifndef ZCOLL_API_OVERLAP_H
#define ZCOLL_API_OVERLAP_H

#include "base/util.h"

struct zcoll_range {
	uintptr_t start;
	uintptr_t end;
};

struct zcoll_ranges {
	struct zcoll_range *at;
	size_t nr;
};

/* A buffer that is used in place is among the @writes only. */
struct zcoll_footprint {
	struct zcoll_ranges reads;
	struct zcoll_ranges writes;
	struct zcoll_range *spare;
};

/* The memory for up to @most reads and as many writes. */
static inline size_t zcoll_footprint_bytes(size_t most)
{
	return 3 * most * sizeof(struct zcoll_range);
}

static inline struct zcoll_footprint zcoll_footprint_in(void *memory,
							size_t most)
{
	struct zcoll_range *at = memory;

	return (struct zcoll_footprint){
		.reads.at = at,
		.writes.at = at + most,
		.spare = at + 2 * most,
	};
}

static inline void zcoll_ranges_add(struct zcoll_ranges *ranges,
				    const void *ptr, size_t len)
{
	if (len)
		ranges->at[ranges->nr++] =
			(struct zcoll_range){ (uintptr_t)ptr,
					      (uintptr_t)ptr + len };
}

/*
 * -EINVAL if a write overlaps a read or another write. Reorders the ranges. It
 * takes m log m steps, or m if the addresses rise or fall.
 */
int zcoll_footprint_check(const char *op, struct zcoll_footprint *footprint);

#endif /* ZCOLL_API_OVERLAP_H */
