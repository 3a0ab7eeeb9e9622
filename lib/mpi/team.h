/* SPDX-License-Identifier: MIT */
/* The zcoll communicators behind those of MPI. */
#ifndef ZCOLL_MPI_TEAM_H
#define ZCOLL_MPI_TEAM_H

#include "comm.h"

/**
 * struct team - serves MPI communicators that have the same ranks in one order
 * @zcoll: of all ranks, or of those on our node if @partial
 * @partial: the host does the part between nodes
 * @leaders: for that, on each node's first rank; else 0
 * @digest: of its processes
 * @generation: the same on all of them, and higher for their later teams
 * @shareable: no rank can be in two collectives at once, and it has not failed
 * @comms: that it serves; one at most, unless it was made @shareable
 * @link: among all teams, with the longest unused first
 */
struct team {
	struct zcoll_comm *zcoll;
	bool partial;
	handle leaders;
	uint64_t digest;
	uint64_t generation;
	bool shareable;
	struct list comms;
	struct list link;
};

/* What ZCOLL_MPI makes of this process: TAKEN, PASS_OFF or PASS_GPU. */
enum verdict team_willingness(void);

/*
 * Collective. Sets @comm's team and verdict, which are alike on all its ranks.
 * @serial_calls: this process makes one MPI call at a time.
 */
void team_join(struct comm *comm, bool serial_calls);
void team_leave(struct comm *comm, bool host_alive);
void team_fail(struct team *team, int err);

/* The host has been finalized. */
void team_drop_idle(void);

#endif /* ZCOLL_MPI_TEAM_H */
