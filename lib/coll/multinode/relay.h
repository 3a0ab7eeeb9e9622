/* SPDX-License-Identifier: MIT */
/*
 * Alltoall, alltoallv, gatherv and scatterv across nodes. Small blocks are relayed
 * through their nodes, so that a rank exchanges one message with at most one rank
 * of each other node. Large blocks go straight to their takers, and empty ones
 * nowhere. Both ends of a block know its length, and so its way.
 */
#ifndef ZCOLL_COLL_MULTINODE_RELAY_H
#define ZCOLL_COLL_MULTINODE_RELAY_H

#include "core/comm.h"

/* The longest block that is small. */
#define ZCOLL_RELAYED_BYTES (16 * KIB)

/* The answer is the same on all ranks that agree on the call. */
bool zcoll_relay_suits(const struct zcoll_comm *comm,
		       const struct zcoll_call *call);

/* The ranks have agreed on @call, and on the length of every block. */
int zcoll_relay_run(struct zcoll_comm *comm, const struct zcoll_call *call);

#endif /* ZCOLL_COLL_MULTINODE_RELAY_H */
