/* SPDX-License-Identifier: MIT */
/*
 * A communicator whose ranks are on several nodes. Its node holds only the ranks
 * that share memory, numbered in the same order, and runs no collective: those
 * are a roll call and then a plan, over the mailbox.
 */
#ifndef ZCOLL_COMM_MULTINODE_H
#define ZCOLL_COMM_MULTINODE_H

#include "comm/comm.h"
#include "transport/net/context.h"
#include "plan/plan.h"

/**
 * struct zcoll_multinode
 * @net_context: our end on the network; the node's too, for it to report a failure
 * @records: by rank
 * @topology: of the ranks
 * @home: how far it moves each pair of ranks on from the rail that they prefer
 * @nr_copies: communicators of all its ranks that have been made from it
 * @rails_in_use: a bit for each of the job's rails; @topology counts only these
 * @rails: for each rank, the rail of each track to it; see p2p/p2p.h
 * @flat_tree: the reduction tree is that of one node with the ranks in its order
 * @shrunk: it has had its census
 * @roll: scratch of the roll call, made when it is first needed
 */
struct zcoll_multinode {
	struct zcoll_net_context *net_context;
	struct zcoll_record *records;
	struct zcoll_topology topology;
	unsigned int home;
	unsigned int nr_copies;
	unsigned int rails_in_use;
	uint8_t *rails;
	bool flat_tree;
	bool shrunk;
	char *roll;
};

/* The number of @rank in our node, or -1 if it is on another. */
static inline int zcoll_local_rank(const struct zcoll_comm *comm, int rank)
{
	const struct zcoll_topology *topology;

	if (!comm->multinode)
		return rank;
	topology = &comm->multinode->topology;
	if (topology->node[rank] != topology->node[comm->rank])
		return -1;
	return topology->position[rank] - topology->first[topology->node[rank]];
}

static inline int zcoll_nr_rails(const struct zcoll_comm *comm)
{
	return comm->multinode ? comm->multinode->topology.nr_rails : 1;
}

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
	unsigned int home;
	unsigned int rails;
};

/*
 * Takes over @parts, whose node has its members, and waits for all ranks. If
 * that fails there may be a failed @comm all the same.
 */
int zcoll_multinode_adopt(struct zcoll_parts *parts, struct zcoll_comm **comm);

/* Frees those that there are. */
void zcoll_parts_free(struct zcoll_parts *parts);

/* A rank of a communicator that is made from another. */
struct zcoll_rank_addr {
	struct zcoll_member_addr member_addr;
	uint64_t net_context;
};

/*
 * Collective among @rank_addrs, which include ours. @parts has a new node, and if
 * @old is spread a dock. Otherwise as zcoll_multinode_adopt().
 */
int zcoll_multinode_derive(struct zcoll_parts *parts,
			   const struct zcoll_comm *old,
			   const struct zcoll_rank_addr *rank_addrs, int size,
			   struct zcoll_comm **comm);

/* The track to @peer for a step on @rail, of a plan for any number of rails. */
int zcoll_multinode_track(const struct zcoll_comm *comm, int peer, int rail);

void zcoll_multinode_destroy(struct zcoll_multinode *multinode);

/* census.c: as zcoll_multinode_derive(), of the survivors. */
int zcoll_multinode_shrink(struct zcoll_parts *parts, struct zcoll_comm *old,
			   struct zcoll_comm **comm);

#endif /* ZCOLL_COMM_MULTINODE_H */
