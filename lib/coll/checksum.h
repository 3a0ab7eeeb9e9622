/* SPDX-License-Identifier: MIT */
/*
 * Checks what a signature cannot hold: how much each rank sends to each other
 * rank, and expects from it. Every rank publishes one word, the hashes of what
 * it sends minus the hashes of what it expects. If all ranks agree, these words
 * add up to 0.
 */
#ifndef ZCOLL_COLL_CHECKSUM_H
#define ZCOLL_COLL_CHECKSUM_H

#include "core/comm.h"

/*
 * Agrees on @call, and on the blocks of an uneven call or the transfers of a
 * user's plan. If those differ, fails the communicator with a message that names
 * two ranks that disagree.
 */
int zcoll_checksum_agree(struct zcoll_comm *comm,
			 const struct zcoll_call *call);

#endif /* ZCOLL_COLL_CHECKSUM_H */
