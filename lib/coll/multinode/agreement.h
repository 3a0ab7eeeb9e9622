/* SPDX-License-Identifier: MIT */
/*
 * How ranks on several nodes agree on a collective. It takes one tree round in
 * each node. Between that round's way up and its release, the node's first rank,
 * its leader, runs the exchange of exchange.h with the other leaders. No other rank
 * uses the network. The pattern does not depend on the call.
 *
 * Small inputs travel along, reduced on their way if the call reduces, so that such
 * a call needs nothing more.
 */
#ifndef ZCOLL_COLL_MULTINODE_AGREEMENT_H
#define ZCOLL_COLL_MULTINODE_AGREEMENT_H

#include "core/comm.h"

/*
 * Whether the agreement alone completes @call. The answer is the same on all
 * ranks that agree on the call.
 */
bool zcoll_agreement_suffices(const struct zcoll_comm *comm,
			      const struct zcoll_call *call);

/*
 * Agrees on @call, and completes it if zcoll_agreement_suffices(). If the call is
 * uneven or has a user's plan, @checksum, unless NULL, is replaced by its sum over
 * all ranks.
 */
int zcoll_agreement_run(struct zcoll_comm *comm, const struct zcoll_call *call,
			uint64_t *checksum);

#endif /* ZCOLL_COLL_MULTINODE_AGREEMENT_H */
