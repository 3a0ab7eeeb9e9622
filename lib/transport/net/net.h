/* SPDX-License-Identifier: MIT */
/*
 * The process's networking. It listens while any communicator spans nodes, and
 * has at most one TCP connection to each other process on each rail, made on
 * first use and shared by all communicators. Threads that wait poll the
 * connections. The network thread accepts connections, and polls while no other
 * thread does. While no packets go by TCP, it alone reads the sockets.
 */
#ifndef ZCOLL_TRANSPORT_NET_NET_H
#define ZCOLL_TRANSPORT_NET_NET_H

#include "boot/tcp_bootstrap.h"

struct zcoll_rx_buffer;

/* Reads and writes what it can without waiting. Returns whether anything moved. */
bool zcoll_net_poll(void);

/*
 * Makes the network thread wake this process when something arrives. Call it
 * after arming the wakeup and checking for work, before sleeping. Does nothing
 * unless networking is running.
 */
void zcoll_net_arm(void);

/* Leaves any backlog to the network thread. For a thread that stops polling. */
void zcoll_net_hand_over(void);

/* Waits a short while for sent bytes to leave. For the exit of the process. */
void zcoll_net_linger(void);

/* @rx may be NULL. */
void zcoll_rx_buffer_free(struct zcoll_rx_buffer *rx);

void zcoll_net_before_fork(void);
void zcoll_net_after_fork(bool in_child);

#endif /* ZCOLL_TRANSPORT_NET_NET_H */
