/* SPDX-License-Identifier: MIT */
/*
 * The NUMA distances from a process to its candidates for rails. Finding the
 * machine's devices is slow, so the one process that speaks for a node in the
 * bootstrap measures them for all.
 */
#ifndef ZCOLL_BOOT_RAILS_DISTANCE_H
#define ZCOLL_BOOT_RAILS_DISTANCE_H

#include "boot/rails/netlink.h"
#include "boot/tcp_bootstrap.h"

/* This node's addresses, once needed. Starts zeroed, and its owner frees @all. */
struct zcoll_interface_list {
	struct zcoll_interface *all;
	size_t nr;
};

/* Sets the distances of a process on this node, if it has a choice of rails. */
void zcoll_rails_measure(struct zcoll_net_addr *net_addr,
			 struct zcoll_interface_list *interfaces);

#endif /* ZCOLL_BOOT_RAILS_DISTANCE_H */
