/* SPDX-License-Identifier: MIT */
/*
 * Large calls across nodes that go by shares. Each chunk of shares.h passes through
 * up to three phases:
 *
 *	call            before, locally    among nodes     after, locally
 *	allreduce       reduce_scatter     allreduce       allgather
 *	reduce          reduce_scatter     reduce          gather (root's node)
 *	reduce_scatter  reduce_scatter     reduce_scatter
 *	broadcast       broadcast (root's) broadcast       allgather (the others)
 *	allgather                          allgather       allgather
 *
 * Among nodes, a rank works only on the shares that it owns, with their other
 * owners. A few chunks are on the network while local phases run for others.
 */
#ifndef ZCOLL_COLL_MULTINODE_CHUNKED_H
#define ZCOLL_COLL_MULTINODE_CHUNKED_H

#include "core/comm.h"

/*
 * For a call that goes_by_shares(). It has the turn, and has been counted and agreed
 * on, its bounds included.
 */
int zcoll_chunked_run(struct zcoll_comm *comm, const struct zcoll_call *call);

/* Frees what a communicator keeps between such calls. Accepts NULL. */
void zcoll_chunked_free(struct zcoll_chunked *chunked);

#endif /* ZCOLL_COLL_MULTINODE_CHUNKED_H */
