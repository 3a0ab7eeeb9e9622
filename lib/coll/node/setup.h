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

/* A rank of a node that is made from another, where it is @old_rank. */
struct zcoll_member_addr {
	int old_rank;
	struct zcoll_shm_addr shm_addr;
};

/* Collective among @member_addrs, which include ours: starts @node with no meeting. */
int zcoll_node_derive(struct zcoll_node *node, const struct zcoll_node *old,
		      const struct zcoll_member_addr *member_addrs, int size);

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

/* The error of @rank, which is ours, when the survivors have left it out. */
int zcoll_too_late(int rank);

/*
 * If a survivor dies or stops meanwhile, that is an error, but there is a failed
 * @node too, which can be shrunk in turn.
 */
int zcoll_node_shrink(struct zcoll_node *old,
		      const struct zcoll_settings *settings, const char *name,
		      struct zcoll_node **node);

#endif /* ZCOLL__NODE_SETUP_H */
