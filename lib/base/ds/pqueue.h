/* SPDX-License-Identifier: MIT */
/*
 * A priority queue whose nodes are embedded in their entries, so that it never
 * allocates. As a pairing heap it adds in O(1), and removes in O(log n) amortized.
 */
#ifndef ZCOLL_BASE_DS_PQUEUE_H
#define ZCOLL_BASE_DS_PQUEUE_H

#include "base/util.h"

/* @prev is the sibling before, or the parent of a first child. */
struct pqueue_node {
	uint64_t key;
	struct pqueue_node *child, *next, *prev;
};

/* @least is NULL if it is empty. */
struct pqueue {
	struct pqueue_node *least;
};

void zcoll_pqueue_add(struct pqueue *queue, struct pqueue_node *node,
		      uint64_t key);

/* Takes any node that is in @queue. */
void zcoll_pqueue_remove(struct pqueue *queue, struct pqueue_node *node);

#endif /* ZCOLL_BASE_DS_PQUEUE_H */
