/* SPDX-License-Identifier: MIT */
/*
 * A flow is what a profiler plugin hears of one transfer. A transfer has one only
 * if a plugin listens, and calls on it are made through zcoll_flow().
 * All need the mailbox's turn, and none the network's lock.
 */
#ifndef ZCOLL_P2P_PROFILE_H
#define ZCOLL_P2P_PROFILE_H

#include "transport/endpoint.h"
#include "trace/task.h"

#define zcoll_flow(what, transfer, ...)                                     \
	do {                                                                \
		if (unlikely((transfer)->flow))                             \
			zcoll_flow_##what((transfer)->flow, ##__VA_ARGS__); \
	} while (0)

/*
 * A plan will make this transfer. Those that share a link and a direction share a
 * ProxyOp, which is told of all their steps as it starts.
 */
void zcoll_flow_expect(struct zcoll_task *task, const struct zcoll_p2p *p2p,
		       int peer, int track, bool is_send, size_t len);

/* NULL if there is no memory. */
struct zcoll_flow *zcoll_flow_create(struct zcoll_task *task,
				     const struct zcoll_transfer *transfer);

/* Stops whatever is open, and frees it. */
void zcoll_flow_end(struct zcoll_flow *flow);

/* Its partner is known. */
void zcoll_flow_meet(struct zcoll_flow *flow, struct zcoll_link *link,
		     int peer);

/* A send is ready, and waits for its receiver. */
void zcoll_flow_ready(struct zcoll_flow *flow);

/* On either side of each attempt to put @bytes of a send's data in the link. */
void zcoll_flow_put(struct zcoll_flow *flow, size_t bytes);

/* The first @end bytes of a send have gone. */
void zcoll_flow_sent(struct zcoll_flow *flow, size_t end);

/* A packet has brought a receive @bytes; and they have been copied or reduced. */
void zcoll_flow_arrived(struct zcoll_flow *flow, size_t bytes);
void zcoll_flow_taken(struct zcoll_flow *flow);

/* Follows each fetch, which has brought @bytes. */
void zcoll_flow_fetched(struct zcoll_flow *flow, size_t bytes);

/* A copy engine is given @nr copies for a receive; and has ended them. */
void zcoll_flow_dma_batch(struct zcoll_flow *flow, size_t nr, size_t bytes);
void zcoll_flow_by_dma(struct zcoll_flow *flow);

#endif /* ZCOLL_P2P_PROFILE_H */
