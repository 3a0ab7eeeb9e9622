/* SPDX-License-Identifier: MIT */
/*
 * A communicator whose ranks are on several nodes. Its node holds only the ranks
 * that share memory, numbered in the same order, and runs no collective: those
 * are a roll call and then a plan, over the mailbox.
 */
#ifndef ZCOLL_COMM_MULTINODE_H
#define ZCOLL_COMM_MULTINODE_H

#include "coll/node/setup.h"
#include "comm/lifecycle.h"
#include "transport/net/context.h"

/* start.c: zcoll_init(), on one node or several. */
int zcoll_comm_start(const struct zcoll_identity *identity,
		     const struct zcoll_settings *settings, const char *name,
		     struct zcoll_comm **comm);

/* spread.c */

/*
 * The parts of a communicator that is being made. @records is from malloc().
 * @rails has a bit for each rail that it may use; 0 means all.
 */
struct zcoll_parts {
	struct zcoll_node *node;
	struct zcoll_net_context *net_context;
	struct zcoll_record *records;
	int rank, size;
	unsigned int rail_offset;
	unsigned int rails;
};

/*
 * Takes over @parts, whose node has its members, and waits for all ranks. If
 * that fails there may be a failed @comm all the same.
 */
int zcoll_multinode_adopt(struct zcoll_parts *parts, struct zcoll_comm **comm);

/* Frees those that there are. */
void zcoll_parts_free(struct zcoll_parts *parts);

/*
 * Collective among @rank_addrs, which include ours. @parts has a new node, and if
 * @old is spread a dock. Otherwise as zcoll_multinode_adopt().
 */
int zcoll_multinode_derive(struct zcoll_parts *parts,
			   const struct zcoll_comm *old,
			   const struct zcoll_rank_addr *rank_addrs, int size,
			   struct zcoll_comm **comm);

void zcoll_multinode_destroy(struct zcoll_multinode *multinode);

/* multinode_shrink.c */

/*
 * As zcoll_node_survivors(), for a communicator that spans nodes. @parts holds our
 * next node and net context. May also return -ENOMEM.
 */
int zcoll_multinode_survivors(struct zcoll_comm *old,
			      const struct zcoll_parts *parts,
			      struct zcoll_rank_addr *survivors);

#endif /* ZCOLL_COMM_MULTINODE_H */
