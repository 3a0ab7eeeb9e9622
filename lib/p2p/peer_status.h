/* SPDX-License-Identifier: MIT */
/* The status of the other ranks, on this node or any other. */
#ifndef ZCOLL_P2P_PEER_STATUS_H
#define ZCOLL_P2P_PEER_STATUS_H

#include "core/comm.h"

/* Writes "rank 3", and across nodes its host and address. Returns @text. */
const char *zcoll_format_rank(const struct zcoll_comm *comm, int rank,
			      char text[ZCOLL_RANK_TEXT]);

/* Also names the rail at @rail_index, if there are several to @rank. */
const char *zcoll_format_rank_rail(const struct zcoll_comm *comm, int rank,
				   int rail_index, char text[ZCOLL_RANK_TEXT]);

/* Appends to a timeout's message how far @rank has got, if that is known. */
void zcoll_format_lateness(const struct zcoll_comm *comm, int rank,
			   uint64_t sequence, char *text, size_t size);

/*
 * Returns 0 if @rank is there, -ESHUTDOWN if it has destroyed its communicator,
 * or else the errno with which it was lost.
 */
int zcoll_peer_status(const struct zcoll_comm *comm, int rank);

/*
 * Returns a rank that has died, or -1. A rank that has left normally is only
 * counted in @nr_left, which may be NULL.
 */
int zcoll_find_dead(const struct zcoll_comm *comm, int *nr_left);

/* Whether any rank, perhaps this one, is known to have failed. */
bool zcoll_any_failure(const struct zcoll_comm *comm);

/*
 * If a rank has failed, fails the communicator with its error and returns that.
 * Otherwise returns 0.
 */
int zcoll_adopt_failure(struct zcoll_comm *comm);

/*
 * As zcoll_adopt_failure(), but if no rank has failed, reports @rank as lost.
 */
int zcoll_fail_for_peer(struct zcoll_comm *comm,
			const struct zcoll_op_name *op_name, int rank);

#endif /* ZCOLL_P2P_PEER_STATUS_H */
