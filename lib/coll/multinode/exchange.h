/* SPDX-License-Identifier: MIT */
/*
 * The exchange among the nodes' leaders, in the middle of an agreement. Each extra
 * node reports to the base node that has its number without the top bit. The base
 * nodes exchange by recursive doubling, and then answer the extra ones.
 *
 * Who sends to whom does not depend on the call, so leaders that disagree still
 * finish the exchange, and all learn of the same two ranks.
 */
#ifndef ZCOLL_COLL_MULTINODE_EXCHANGE_H
#define ZCOLL_COLL_MULTINODE_EXCHANGE_H

#include "coll/multinode/payload.h"

#define ZCOLL_NOBODY (-1)

struct zcoll_rank_signature {
	struct zcoll_signature signature;
	int64_t rank;
};

/**
 * struct zcoll_summary - what is known of some ranks; the head of each message
 * @first: the lowest of these ranks
 * @other: the lowest whose signature differs from @first; its rank is
 *         ZCOLL_NOBODY if none does
 * @checksum: in a call without a payload, the sum of their checksum values
 * @scales: in a message with a payload, the factors of its raw sums
 */
struct zcoll_summary {
	struct zcoll_rank_signature first, other;
	union {
		uint64_t checksum;
		union zcoll_scale scales[ZCOLL_NR_PARTS];
	};
};

/* Allocates a leader's buffers, unless it has them. May fail the communicator. */
int zcoll_exchange_prepare(struct zcoll_comm *comm,
			   const struct zcoll_call *call);

/* The scratch for zcoll_payload_init(). */
char *zcoll_exchange_scratch(const struct zcoll_comm *comm);

/*
 * Turns the @summary of our node into that of all ranks, and completes @payload,
 * which may be NULL. If any ranks disagree, this fails the communicator.
 */
int zcoll_exchange_run(struct zcoll_comm *comm, const struct zcoll_call *call,
		       struct zcoll_summary *summary,
		       struct zcoll_payload *payload);

#endif /* ZCOLL_COLL_MULTINODE_EXCHANGE_H */
