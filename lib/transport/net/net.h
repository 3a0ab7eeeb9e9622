/* SPDX-License-Identifier: MIT */
/*
 * This process on the network. It listens while any communicator spans nodes,
 * and has at most one TCP connection to each other process on each rail, made
 * on first use and shared by all communicators. Whoever waits polls the
 * connections; a watcher thread answers calls, and stands in while nobody polls.
 * While all packets go by RDMA, the sockets are left to the watcher.
 */
#ifndef ZCOLL_TRANSPORT_NET_NET_H
#define ZCOLL_TRANSPORT_NET_NET_H

#include "boot/tcp_bootstrap.h"

/* Reads and writes what it can without waiting. Returns whether there was any. */
bool zcoll_net_poll(void);

/*
 * For a thread that has armed this process's bell and looked: makes the watcher
 * ring it when there is news. Does nothing unless we are on the network.
 */
void zcoll_net_watch(void);

/* For a thread that stops polling: leaves any backlog to the watcher. */
void zcoll_net_hand_over(void);

/* Waits a short while for what was sent to leave. For the end of the process. */
void zcoll_net_linger(void);

void zcoll_net_before_fork(void);
void zcoll_net_after_fork(bool in_child);

#endif /* ZCOLL_TRANSPORT_NET_NET_H */
