/* SPDX-License-Identifier: MIT */
/*
 * Fork semantics for a shared file mapping. The parent copies the contents
 * before the fork, so that nothing it does afterwards can reach the child, and
 * the child puts that copy in the mapping's place.
 */
#ifndef ZCOLL_MEM_SNAPSHOT_H
#define ZCOLL_MEM_SNAPSHOT_H

#include "mem/heap.h"

/**
 * struct zcoll_snapshot
 * @copy: private memory of the same length, or NULL on failure
 * @err: the negative errno of that failure
 */
struct zcoll_snapshot {
	struct zcoll_range mapping;
	char *copy;
	int err;
};

/* Leaves @mapping out of any child that is made without taking a snapshot. */
int zcoll_snapshot_guard(struct zcoll_range mapping);

/* Before a fork. @mapping shows @fd from @offset; holes are not copied. */
void zcoll_snapshot_take(struct zcoll_snapshot *snapshot,
			 struct zcoll_range mapping, int fd, uint64_t offset);

/* After the fork. A child with no copy says so, and faults on any access. */
void zcoll_snapshot_finish(struct zcoll_snapshot *snapshot, bool in_child);

#endif /* ZCOLL_MEM_SNAPSHOT_H */
