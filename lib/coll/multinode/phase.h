/* SPDX-License-Identifier: MIT */
/*
 * A call across nodes is a series of phases. A local phase is a call of the
 * same-node engine, with the node's own ranks and sizes. A network phase is made
 * of messages. Errors, timeouts and wait records name the caller's collective and
 * the communicator's ranks in both.
 *
 * The rank that is nearest to a late one must time out first, since only it knows
 * the name. So a local wait for a rank that is itself in a network phase lasts
 * longer than any wait on the network.
 */
#ifndef ZCOLL_COLL_MULTINODE_PHASE_H
#define ZCOLL_COLL_MULTINODE_PHASE_H

#include "base/clock.h"
#include "core/comm.h"

/* A timeout grows by this much for each hop from a rank that may be late. */
#define ZCOLL_SLACK_NS (100 * NSEC_PER_MSEC)

/* Lets the node of a new @comm, which spans nodes, run its local phases. */
void zcoll_phases_init(struct zcoll_comm *comm);

/*
 * Runs @phase, a part of @call, among the ranks of our node. @call has the turn,
 * and has been counted and agreed on. This sets @phase's shape and options. No
 * rank returns early from it.
 */
int zcoll_local_phase(struct zcoll_comm *comm, const struct zcoll_call *call,
		      struct zcoll_call *phase);

/* Brackets whatever this rank does on the network while local ranks may wait. */
static inline void zcoll_network_phase_begin(struct zcoll_comm *comm)
{
	store_relaxed(&comm->node->mine->progress.on_network, true);
}

static inline void zcoll_network_phase_end(struct zcoll_comm *comm)
{
	store_relaxed(&comm->node->mine->progress.on_network, false);
}

#endif /* ZCOLL_COLL_MULTINODE_PHASE_H */
