/* SPDX-License-Identifier: MIT */
/*
 * Scratch memory for the running plan. It is in the arena, so that peers can
 * read it in place, and is kept between calls, so that its pages stay mapped.
 */
#ifndef ZCOLL_CORE_SCRATCH_H
#define ZCOLL_CORE_SCRATCH_H

#include "base/error.h"
#include "mem/arena.h"

/* Pipelined plans need less than this. More is freed when its call ends. */
#define ZCOLL_SCRATCH_KEPT (32 * MIB)

struct zcoll_scratch {
	void *ptr;
	size_t len;
};

static inline void zcoll_scratch_free(struct zcoll_scratch *scratch)
{
	if (scratch->ptr)
		zcoll_arena_free(scratch->ptr);
	*scratch = (struct zcoll_scratch){ 0 };
}

/* The caller has a reference to the arena. The contents are lost. */
static inline int zcoll_scratch_reserve(struct zcoll_scratch *scratch,
					size_t len)
{
	int err;

	if (len <= scratch->len)
		return 0;
	zcoll_scratch_free(scratch);
	err = zcoll_arena_alloc(len, &scratch->ptr);
	if (!err)
		scratch->len = len;
	return err;
}

#endif /* ZCOLL_CORE_SCRATCH_H */
