/* SPDX-License-Identifier: MIT */
/* Starting a node, warming it up, and shrinking it after a failure. */
#ifndef ZCOLL_COLL_NODE_SETUP_H
#define ZCOLL_COLL_NODE_SETUP_H

#include "core/node.h"

/* start.c */

/*
 * Runs the Unix bootstrap, and agrees with the other ranks on the usable paths.
 */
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

/*
 * Starts @node with no bootstrap. Collective among @rank_addrs, which include
 * ours, and whose old ranks are those of the node @old.
 */
int zcoll_node_derive(struct zcoll_node *node, const struct zcoll_node *old,
		      const struct zcoll_rank_addr *rank_addrs, int size);

/* threads.c */

/* Completes our profile, once it has the CPUs of the calling thread. */
void zcoll_threads_describe(struct zcoll_node *node);

/*
 * Settles how many threads we use, here and in derived nodes. Returns the least
 * that any rank uses, which is the same on all.
 */
unsigned int zcoll_threads_agree(struct zcoll_node *node);

/* The least lane that is worth splitting over @threads; 0 for one thread. */
size_t zcoll_threads_lane(const struct zcoll_node *node, unsigned int threads);

/* warm.c */

/* Allocates and touches the memory that our first collective would. */
int zcoll_node_prepare(struct zcoll_node *node);

/* Once all ranks have prepared, maps and touches their memory. */
void zcoll_node_connect(struct zcoll_node *node);

/* shrink.c */

/* Whether @err means that a rank has died, left or stopped answering. */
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
			 uint64_t timeout_ns,
			 struct zcoll_rank_addr *survivors);

#endif /* ZCOLL_COLL_NODE_SETUP_H */
