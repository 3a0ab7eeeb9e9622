/* SPDX-License-Identifier: MIT */
/* Starting a node, warming it up, and shrinking it after a failure. */
#ifndef ZCOLL__NODE_SETUP_H
#define ZCOLL__NODE_SETUP_H

#include "core/node.h"

/* start.c */

/* Meets the other ranks, and agrees with them on the usable paths. */
int zcoll_node_start(const struct zcoll_identity *identity,
		     const struct zcoll_settings *settings, const char *name,
		     struct zcoll_node **node);

/**
 * struct zcoll_rank_addr - a rank of a communicator that is derived from another
 * @old_rank: its rank in the old communicator, or in the old node
 * @shm_addr: leads to its new control block
 * @net_context: the id of its new net context, or 0 on a single node
 */
struct zcoll_rank_addr {
	int old_rank;
	struct zcoll_shm_addr shm_addr;
	uint64_t net_context;
};

/* Collective among @rank_addrs, which include ours: starts @node with no meeting. */
int zcoll_node_derive(struct zcoll_node *node, const struct zcoll_node *old,
		      const struct zcoll_rank_addr *rank_addrs, int size);

/* warm.c */

/* Touches and allocates what our side of a first call would. */
int zcoll_node_prepare(struct zcoll_node *node);

/* Once all ranks have prepared, the same for reading theirs. */
void zcoll_node_connect(struct zcoll_node *node);

/* shrink.c */

/* Whether @err comes of a rank that has died or gone silent. */
static inline bool zcoll_is_absence(int err)
{
	return err == -ECONNRESET || err == -ETIMEDOUT;
}

/*
 * Agrees with the other ranks of the failed node @old on which of them survive.
 * @shm_addr is that of our next node. Fills in @survivors, which has room for all
 * ranks, and returns their number; or 0 if they have gone on without us.
 */
int zcoll_node_survivors(struct zcoll_node *old,
			 const struct zcoll_shm_addr *shm_addr,
			 uint64_t timeout_ns, struct zcoll_rank_addr *survivors);

#endif /* ZCOLL__NODE_SETUP_H */
