/* SPDX-License-Identifier: MIT */
/* What has become of the other ranks, on this node or any other. */
#ifndef ZCOLL_P2P_PEER_STATUS_H
#define ZCOLL_P2P_PEER_STATUS_H

#include "core/comm.h"

#define ZCOLL_RANK_TEXT 144

/* "rank 3"; across nodes, with its host and address. Returns @text. */
const char *zcoll_format_rank(const struct zcoll_comm *comm, int rank,
			      char text[ZCOLL_RANK_TEXT]);

/* The same with the rail of @rail_index, if there are several. */
const char *zcoll_format_rank_rail(const struct zcoll_comm *comm, int rank,
				 int rail_index, char text[ZCOLL_RANK_TEXT]);

/* The end of a timeout's message: how far @rank has got, if that can be known. */
void zcoll_format_lateness(const struct zcoll_comm *comm, int rank,
			   uint64_t sequence, char *text, size_t size);

/* 0, -ESHUTDOWN if @rank has destroyed its communicator, or why it was lost. */
int zcoll_peer_status(const struct zcoll_comm *comm, int rank);

/*
 * A rank that has died, or -1. One that has left in good order is only counted
 * in @nr_left, which may be NULL.
 */
int zcoll_find_dead(const struct zcoll_comm *comm, int *nr_left);

/* Whether any rank, perhaps this one, is known to have failed. */
bool zcoll_any_failure(const struct zcoll_comm *comm);

/* Fails the communicator with such a rank's error, and returns it; or 0. */
int zcoll_adopt_failure(struct zcoll_comm *comm);

/* The same, or if there is none because of the fate of @rank. */
int zcoll_fail_for_peer(struct zcoll_comm *comm,
			const struct zcoll_op_name *op_name, int rank);

#endif /* ZCOLL_P2P_PEER_STATUS_H */
