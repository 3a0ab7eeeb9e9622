/* SPDX-License-Identifier: MIT */
/*
 * A rail is a network that all nodes of a job are on. Each rank offers the
 * addresses that may be on one, and all draw the same rails from the offers.
 */
#ifndef ZCOLL_BOOT_RAILS_RAILS_H
#define ZCOLL_BOOT_RAILS_RAILS_H

#include "boot/tcp_bootstrap.h"

/*
 * offer.c: fills in the addresses of a process of this node, which has its port
 * and NUMA node. @met is the node's end of the route to the root.
 */
void zcoll_rails_find_candidates(struct zcoll_net_addr *net_addr,
				 struct zcoll_address met);

/* Cuts the offers down to the job's rails, numbered alike in all contacts. */
int zcoll_rails_agree(struct zcoll_record *records, int size);

/*
 * The rails between two processes, in the same order from either end: by their
 * distance from both, and equal ones from @turn on. @home rotates the result.
 */
void zcoll_rails_order(const struct zcoll_net_addr *a,
		       const struct zcoll_net_addr *b, unsigned int turn,
		       unsigned int home, uint8_t *rails);

#endif /* ZCOLL_BOOT_RAILS_RAILS_H */
