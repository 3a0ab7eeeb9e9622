/* SPDX-License-Identifier: MIT */
/*
 * A rail is a network that all nodes of a job are on. Each rank proposes
 * candidate addresses, and all derive the same rails from those candidates.
 */
#ifndef ZCOLL_BOOT_RAILS_RAILS_H
#define ZCOLL_BOOT_RAILS_RAILS_H

#include "boot/tcp_bootstrap.h"

/*
 * Fills in the candidates of a process on this node, whose port is already set.
 * It leaves their distances to distance.h.
 * @route is the node's address on the route to the root.
 */
void zcoll_rails_find_candidates(struct zcoll_net_addr *net_addr,
				 struct zcoll_address route);

/* Reduces the candidates to the job's rails, numbered alike in all @records. */
int zcoll_rails_agree(struct zcoll_record *records, int size);

/*
 * The rails between two processes, in the same order from either end: by their
 * distance from both, and equal ones from @turn on. @home rotates the result.
 */
void zcoll_rails_order(const struct zcoll_net_addr *a,
		       const struct zcoll_net_addr *b, unsigned int turn,
		       unsigned int home, uint8_t *rails);

#endif /* ZCOLL_BOOT_RAILS_RAILS_H */
