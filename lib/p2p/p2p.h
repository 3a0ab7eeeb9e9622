/* SPDX-License-Identifier: MIT */
/*
 * A p2p context holds a rank's messages in one communicator. It matches sends with
 * receives, over an endpoint to each peer. Nothing here waits, and the caller must
 * make only one call at a time on a context.
 *
 * A peer on another node has an endpoint on each rail. Both ranks number those
 * alike, by rail index, with the rail that they prefer as index 0. Each index keeps
 * its own order, and its messages match only its receives.
 */
#ifndef ZCOLL_P2P_P2P_H
#define ZCOLL_P2P_P2P_H

#include "transport/transport.h"

struct zcoll_p2p;

/* Not collective: ranks create their contexts at different times, or never. */
int zcoll_p2p_create(const struct zcoll_transport_setup *setup,
		     struct zcoll_p2p **p2p);

/*
 * Allocates and touches all the memory that a first message to any peer would, and
 * so connects to every rank.
 */
int zcoll_p2p_prepare(struct zcoll_p2p *p2p);

/* The same for a first message from any peer. Every rank must have prepared. */
int zcoll_p2p_connect(struct zcoll_p2p *p2p);

/* Queues the transfer. It may not move until zcoll_p2p_progress() is called. */
void zcoll_p2p_post(struct zcoll_p2p *p2p, struct zcoll_transfer *transfer);

/* Ends a pending receive with -ECANCELED, unless it has matched a message. */
void zcoll_p2p_cancel_receive(struct zcoll_p2p *p2p,
			      struct zcoll_transfer *receive);

/* Whether a transfer is pending with @rank, which may be ZCOLL_ANY_SOURCE. */
bool zcoll_p2p_awaits(const struct zcoll_p2p *p2p, int rank);

/*
 * Does a bounded amount of work. Returns 0 only if nothing more can happen until
 * a peer acts, which then wakes us; otherwise 1. An error is fatal, and its message
 * names the ranks: the caller must then call zcoll_p2p_cancel().
 */
int zcoll_p2p_progress(struct zcoll_p2p *p2p);

/*
 * Invalidates the buffers that we have exposed, so that no reader trusts them from
 * now on, and ends every transfer with @err, those posted later too. A receive that
 * a device is still writing for ends in a later call, so repeat this while any
 * is pending. Returns whether it has done anything.
 */
bool zcoll_p2p_cancel(struct zcoll_p2p *p2p, int err);

/* Adds the payload taken from other ranks to @stats. */
void zcoll_p2p_count(const struct zcoll_p2p *p2p, struct zcoll_stats *stats);

/*
 * Closing, with no transfer left, drops peer contexts, regions and private memory.
 * What we have sent stays readable until the release, which comes when no peer
 * reads any more. @with_arena says instead that the arena is about to go, and that
 * its contents must be left as they are for the peers that still read them.
 */
void zcoll_p2p_close(struct zcoll_p2p *p2p);
void zcoll_p2p_release(struct zcoll_p2p *p2p, bool with_arena);

#endif /* ZCOLL_P2P_P2P_H */
