/* SPDX-License-Identifier: MIT */
/*
 * The slot ring, in which a rank leaves its input to a call and goes on. Only the
 * giver writes it. selftests/models/early.pml checks this protocol.
 *
 *	giver of call n				taker of call n
 *	wait until all are done with the	wait for the stamp of n (acquire)
 *	  call that had the slot (acquire)	read the slot and its payload
 *	fill the slot and its payload		store n in @done (release)
 *	store the stamp of n (release)
 *
 * Call n has slot n % ZCOLL_RING_SLOTS, so a taker keeps no position. A payload that
 * does not fit in the slot lies in a chunk of the giver's arena.
 *
 * A full ring makes the giver wait, which keeps its lead and its memory small. But
 * the takers may be waiting for something that the giver does later. So after a
 * short wait it goes on in a much longer overflow ring, and with more chunks. It
 * frees those when the takers have caught up.
 */
#ifndef ZCOLL_COLL_NODE_EARLY_SLOT_RING_H
#define ZCOLL_COLL_NODE_EARLY_SLOT_RING_H

#include "core/node.h"

/*
 * Finds room for the running call, and may wait for it. The caller fills in
 * @bytes at @payload and the rest of @slot, and posts it.
 */
int zcoll_ring_reserve(struct zcoll_node *node, size_t bytes,
		       struct zcoll_ring_slot **slot, char **payload);
void zcoll_ring_post(struct zcoll_node *node, struct zcoll_ring_slot *slot);

/* The slot that @rank has posted for the running call, or NULL. */
const struct zcoll_ring_slot *zcoll_ring_find(const struct zcoll_node *node,
					      int rank);

/* Returns NULL, with errno set, if the payload cannot be mapped. */
const char *zcoll_ring_payload(const struct zcoll_node *node, int rank,
			       const struct zcoll_ring_slot *slot);

#endif /* ZCOLL_COLL_NODE_EARLY_SLOT_RING_H */
