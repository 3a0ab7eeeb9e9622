/* SPDX-License-Identifier: MIT */
/*
 * Reports the progress of transfers to an NCCL profiler plugin. A transfer has
 * a profile only if a plugin is listening, so calls go through the macro below.
 * All of them must be serialised with calls on the p2p context, and none may be
 * made under the network's lock.
 */
#ifndef ZCOLL_P2P_PROFILE_H
#define ZCOLL_P2P_PROFILE_H

#include "p2p/p2p.h"
#include "trace/task.h"

struct zcoll_p2p_peer;

#define zcoll_p2p_profile(what, transfer, ...)                        \
	do {                                                          \
		if (unlikely((transfer)->profile))                    \
			zcoll_p2p_profile_##what((transfer)->profile, \
						 ##__VA_ARGS__);      \
	} while (0)

/*
 * Announces a transfer that a plan will make. Transfers that share a peer, a
 * rail and a direction share a ProxyOp, which must know all their steps when it
 * starts.
 */
void zcoll_p2p_profile_expect(struct zcoll_task *task, struct zcoll_p2p *p2p,
			      int rank, int rail_index, bool is_send,
			      size_t len);

/* Returns NULL if there is no memory. */
struct zcoll_p2p_profile *
zcoll_p2p_profile_create(struct zcoll_task *task,
			 const struct zcoll_transfer *transfer);

/* Stops the events that are still open, and frees the profile. */
void zcoll_p2p_profile_end(struct zcoll_p2p_profile *profile);

/* The transfer's peer has become known. */
void zcoll_p2p_profile_set_peer(struct zcoll_p2p_profile *profile,
				const struct zcoll_p2p_peer *peer);

/* A send is ready, and waits for its receiver. */
void zcoll_p2p_profile_ready(struct zcoll_p2p_profile *profile);

/* Called before an attempt to send @bytes of data, and again if it succeeds. */
void zcoll_p2p_profile_send(struct zcoll_p2p_profile *profile, size_t bytes);

/* The first @end bytes of a send have gone. */
void zcoll_p2p_profile_sent(struct zcoll_p2p_profile *profile, size_t end);

/* A packet has brought a receive @bytes; then they have been copied or reduced. */
void zcoll_p2p_profile_arrived(struct zcoll_p2p_profile *profile, size_t bytes);
void zcoll_p2p_profile_taken(struct zcoll_p2p_profile *profile);

/* Called after each get, which has brought @bytes. */
void zcoll_p2p_profile_got(struct zcoll_p2p_profile *profile, size_t bytes);

/* A copy engine is given @nr copies for a receive; then they have ended. */
void zcoll_p2p_profile_dma_begin(struct zcoll_p2p_profile *profile, size_t nr,
				 size_t bytes);
void zcoll_p2p_profile_dma_end(struct zcoll_p2p_profile *profile);

#endif /* ZCOLL_P2P_PROFILE_H */
