/* SPDX-License-Identifier: MIT */
/*
 * Staging memory: the answer buffer for pleas, and then the two stages. It is a
 * megabyte of address space, so a node gets it only when a call needs it. Once
 * several nodes of the process have theirs, the next takes over that of an idle one.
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
 * @state: atomic; leaves or enters ZCOLL_STAGING_NONE only under the pool's lock
 * @reserved: it stays busy for good
 * @last_call: the last that used it; peers read it until they have finished that
 * @memory: NULL if there is none
 * @link: in the pool, while there is @memory and the node is not destroyed
 */
struct zcoll_staging {
	unsigned int state;
	bool reserved;
	uint64_t last_call;
	char *memory;
	struct list link;
};

/* Around a call's use of it, and before the first round. Fails the node if none. */
int zcoll_staging_begin(struct zcoll_node *node);
void zcoll_staging_end(struct zcoll_node *node);

/* For warm-up: the node keeps its memory from now on. */
int zcoll_staging_reserve(struct zcoll_node *node);

/*
 * Sets &zcoll_member.staging, once @rank has posted in the running call. Fails the
 * node if that memory cannot be mapped.
 */
int zcoll_staging_find(struct zcoll_node *node, int rank);

/* When the node is destroyed; and then when no peer can be reading its memory. */
void zcoll_staging_leave_pool(struct zcoll_node *node);
void zcoll_staging_free(struct zcoll_node *node);

void zcoll_staging_before_fork(void);
void zcoll_staging_after_fork(bool in_child);

#endif /* ZCOLL_CORE_STAGING_H */
