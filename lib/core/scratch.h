/* SPDX-License-Identifier: MIT */
/*
 * Memory for the call that has the turn. It is kept between calls, so that a
 * warm call allocates nothing and finds its pages mapped.
 */
#ifndef ZCOLL_CORE_SCRATCH_H
#define ZCOLL_CORE_SCRATCH_H

#include <stdlib.h>

#include "base/error.h"
#include "mem/arena.h"

/* Pipelined plans need less than this. More is kept only while it is reused. */
#define ZCOLL_SCRATCH_KEPT (32 * MIB)
/* A need is remembered for this many uses. */
#define ZCOLL_SCRATCH_PATIENCE 64

/**
 * struct zcoll_scratch - for data; in the arena, so that peers read it in place
 * @patience: counts down the uses since the last that needed over
 *            ZCOLL_SCRATCH_KEPT
 * @reused: that use came before the count of an earlier one had run out
 */
struct zcoll_scratch {
	void *ptr;
	size_t len;
	unsigned int patience;
	bool reused;
};

static inline void zcoll_scratch_free(struct zcoll_scratch *scratch)
{
	if (scratch->ptr)
		zcoll_arena_free(scratch->ptr);
	scratch->ptr = NULL;
	scratch->len = 0;
}

/* The caller has a reference to the arena. The contents are lost. */
static inline int zcoll_scratch_reserve(struct zcoll_scratch *scratch,
					size_t len)
{
	int err;

	if (len > ZCOLL_SCRATCH_KEPT) {
		scratch->reused = scratch->patience;
		scratch->patience = ZCOLL_SCRATCH_PATIENCE;
	}
	if (len <= scratch->len)
		return 0;
	zcoll_scratch_free(scratch);
	/* Whole powers of two, so that a slowly growing need seldom allocates. */
	if (len < ZCOLL_SCRATCH_KEPT)
		len = round_up_pow2(len);
	err = zcoll_arena_alloc(len, &scratch->ptr);
	if (!err)
		scratch->len = len;
	return err;
}

/* Ends a use. No peer reads the scratch any more. */
static inline void zcoll_scratch_release(struct zcoll_scratch *scratch)
{
	if (scratch->patience && !--scratch->patience)
		scratch->reused = false;
	if (scratch->len > ZCOLL_SCRATCH_KEPT && !scratch->reused)
		zcoll_scratch_free(scratch);
}

/* Private memory for bookkeeping, such as a call's transfers. It only grows. */
struct zcoll_tables {
	void *ptr;
	size_t len;
};

static inline void zcoll_tables_free(struct zcoll_tables *tables)
{
	free(tables->ptr);
	*tables = (struct zcoll_tables){ 0 };
}

/* The contents are lost. */
static inline int zcoll_tables_reserve(struct zcoll_tables *tables, size_t len)
{
	if (len <= tables->len)
		return 0;
	zcoll_tables_free(tables);
	tables->ptr = malloc(round_up_pow2(len));
	if (!tables->ptr)
		return zcoll_no_memory();
	tables->len = round_up_pow2(len);
	return 0;
}

#endif /* ZCOLL_CORE_SCRATCH_H */
