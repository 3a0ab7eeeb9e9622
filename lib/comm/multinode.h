/* SPDX-License-Identifier: MIT */
/*
 * Creation of a communicator whose ranks may be on several nodes. Its node then
 * holds only the ranks that share memory, in the same order, and runs the local
 * phases of its collectives; see coll/multinode/phase.h.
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

/* multinode.c */

/*
 * The parts of a communicator that is being made.
 * @rails has a bit for each rail that it may use; 0 means all.
 */
struct zcoll_parts {
	struct zcoll_node *node;
	struct zcoll_net_context *net_context;
	struct zcoll_av *av;
	int rank, size;
	unsigned int rail_offset;
	unsigned int rails;
};

/*
 * Takes over @parts, whose node has its members, and waits for all ranks. If
 * the wait fails, @comm may still be set, to a failed communicator.
 */
int zcoll_multinode_adopt(struct zcoll_parts *parts, struct zcoll_comm **comm);

/* Frees the parts that exist, and clears @parts. */
void zcoll_parts_free(struct zcoll_parts *parts);

/*
 * Collective among @rank_addrs, which include ours. @parts has a new node and,
 * if @old spans nodes, a new net context. Otherwise as zcoll_multinode_adopt().
 */
int zcoll_multinode_derive(struct zcoll_parts *parts,
			   const struct zcoll_comm *old,
			   const struct zcoll_rank_addr *rank_addrs, int size,
			   struct zcoll_comm **comm);

void zcoll_multinode_destroy(struct zcoll_multinode *multinode);

/* shrink/protocol.c */

/*
 * As zcoll_node_survivors(), for a communicator that spans nodes. @parts holds our
 * next node and net context. May also return -ENOMEM.
 */
int zcoll_multinode_survivors(struct zcoll_comm *old,
			      const struct zcoll_parts *parts,
			      struct zcoll_rank_addr *survivors);

#endif /* ZCOLL_COMM_MULTINODE_H */
