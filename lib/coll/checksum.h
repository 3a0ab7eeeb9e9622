/* SPDX-License-Identifier: MIT */
/*
 * Checks what a signature cannot hold: how much each rank sends to each other
 * rank, and expects from it. Every rank publishes one word, the hashes of what
 * it sends minus the hashes of what it expects. If all ranks agree, these words
 * add up to 0.
 */
#ifndef ZCOLL_COLL_CHECKSUM_H
#define ZCOLL_COLL_CHECKSUM_H

#include "coll/exec/executor.h"

/* A summary of the messages from one rank to another. */
struct zcoll_pair_sum {
	uint64_t digest;
	uint64_t messages;
	uint64_t elements;
};

/*
 * All zeroes is an empty checksum. The arrays are by rank. @claimed receives
 * what the other ranks say that they send, in zcoll_checksum_diagnose().
 */
struct zcoll_checksum {
	uint64_t value;
	struct zcoll_pair_sum *sent, *expected, *claimed;
};

/* Sums up the blocks of an uneven call, or else the transfers of @steps. */
int zcoll_checksum_init(struct zcoll_checksum *checksum,
			const struct zcoll_comm *comm,
			const struct zcoll_call *call,
			const struct zcoll_steps *steps);

/*
 * Collective, once all ranks have seen that the values do not add up to 0.
 * Fails the node with a message that names two ranks that disagree.
 */
int zcoll_checksum_diagnose(const struct zcoll_checksum *checksum,
			    struct zcoll_comm *comm,
			    const struct zcoll_call *call);

void zcoll_checksum_free(struct zcoll_checksum *checksum);

#endif /* ZCOLL_COLL_CHECKSUM_H */
