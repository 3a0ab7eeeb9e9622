/* SPDX-License-Identifier: MIT */
/*
 * What a signature cannot hold: how much each rank sends to each other one, and
 * expects of it. Every rank publishes one word, its balance, and the balances
 * add up to 0 if all agree.
 */
#ifndef ZCOLL_COLL_CHECKSUM_H
#define ZCOLL_COLL_CHECKSUM_H

#include "coll/exec/executor.h"

/* The messages from one rank to another. */
struct zcoll_pair_sum {
	uint64_t digest;
	uint64_t messages;
	uint64_t elements;
};

/* All zeroes is one with no entries. @claimed is room for the audit. */
struct zcoll_checksum {
	uint64_t value;
	struct zcoll_pair_sum *sent, *expected, *claimed;
};

/* Enters the blocks of an uneven call, or else the transfers of @steps. */
int zcoll_checksum_init(struct zcoll_checksum *checksum,
			const struct zcoll_comm *comm,
			const struct zcoll_call *call,
			const struct zcoll_steps *steps);

/*
 * Collective, once all ranks have seen that the balances do not add up: fails
 * the node with a pair of ranks that disagree.
 */
int zcoll_checksum_diagnose(const struct zcoll_checksum *checksum,
			 struct zcoll_comm *comm,
			 const struct zcoll_call *call);

void zcoll_checksum_free(struct zcoll_checksum *checksum);

#endif /* ZCOLL_COLL_CHECKSUM_H */
