/* SPDX-License-Identifier: MIT */
/*
 * Staging memory holds the answer buffer for fallback requests, and then the
 * two stages. It takes a megabyte of address space, or more with threads, so a
 * node gets it only when a call needs it.
 * Once several nodes of the process have theirs, the next one
 * takes over the memory of an idle node.
 */
#ifndef ZCOLL_CORE_STAGING_H
#define ZCOLL_CORE_STAGING_H

#include "base/ds/list.h"
#include "base/util.h"

struct zcoll_node;

enum zcoll_staging_state {
	ZCOLL_STAGING_NONE,
	ZCOLL_STAGING_IDLE, /* another node may take it */
	ZCOLL_STAGING_BUSY,
};

/**
 * struct zcoll_staging - a node's staging memory; starts zeroed
 * @state: atomic; leaves or enters ZCOLL_STAGING_NONE only under the pool's
 *         lock
 * @reserved: it stays busy until the node is destroyed
 * @last_call: the last call that used it; peers may read it until they have
 *             finished that call
 * @bytes: its length; the same on all ranks, and set when the node starts
 * @memory: NULL if there is none
 * @link: in the pool, while there is @memory and the node is not destroyed
 */
struct zcoll_staging {
	unsigned int state;
	bool reserved;
	uint64_t last_call;
	size_t bytes;
	char *memory;
	struct list link;
};

/*
 * A call uses the memory between these two, and begins before its first round.
 * If there is no memory, the node fails.
 */
int zcoll_staging_begin(struct zcoll_node *node);
void zcoll_staging_end(struct zcoll_node *node);

/* For warm-up: the node keeps its memory from now on. */
int zcoll_staging_reserve(struct zcoll_node *node);

/*
 * Sets &zcoll_member.staging, once @rank has posted in the running call. Fails the
 * node if that memory cannot be mapped.
 */
int zcoll_staging_find(struct zcoll_node *node, int rank);

/* Faults in the pages of both stages in @staging, which is ours or a peer's. */
void zcoll_staging_touch(const struct zcoll_node *node, const char *staging);

/*
 * The first is called when the node is destroyed, and the second once no peer
 * can be reading its memory.
 */
void zcoll_staging_leave_pool(struct zcoll_node *node);
void zcoll_staging_free(struct zcoll_node *node);

void zcoll_staging_before_fork(void);
void zcoll_staging_after_fork(bool in_child);

#endif /* ZCOLL_CORE_STAGING_H */
