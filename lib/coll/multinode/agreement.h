/* SPDX-License-Identifier: MIT */
/*
 * How ranks on several nodes agree on a collective. Each rank reports to the
 * first rank of its node, these leaders exchange by recursive doubling, and the
 * result comes back the same way. The pattern does not depend on the call.
 * Small inputs travel in the same messages, so that such a call needs nothing
 * more.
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
 * Agrees on @call, and completes it if zcoll_agreement_suffices(). @checksum,
 * which may be NULL, is replaced by its sum over all ranks.
 */
int zcoll_agreement_run(struct zcoll_comm *comm, const struct zcoll_call *call,
			uint64_t *checksum);

/* Sends @bytes from block r of @in to rank r, and takes block r of @out from it. */
int zcoll_agreement_swap(struct zcoll_comm *comm, const struct zcoll_call *call,
			 const void *in, void *out, size_t bytes);

#endif /* ZCOLL_COLL_MULTINODE_AGREEMENT_H */
