// SPDX-License-Identifier: MIT
/* The priority queue, as a pairing heap. */
#include "base/ds/pqueue.h"

/* Either tree may be NULL. A root's own @next and @prev mean nothing. */
static struct pqueue_node *meld(struct pqueue_node *a, struct pqueue_node *b)
{
	struct pqueue_node *root, *child;

	if (!a || !b)
		return a ?: b;
	root = b->key < a->key ? b : a;
	child = root == a ? b : a;
	child->prev = root;
	child->next = root->child;
	if (child->next)
		child->next->prev = child;
	root->child = child;
	return root;
}

/*
 * Melds siblings in pairs from the first, and then the pairs from the last. The
 * two passes keep the heap shallow.
 */
static struct pqueue_node *meld_siblings(struct pqueue_node *first)
{
	struct pqueue_node *pairs = NULL, *root = NULL;

	while (first) {
		struct pqueue_node *second = first->next;
		struct pqueue_node *rest = second ? second->next : NULL;
		struct pqueue_node *pair = meld(first, second);

		pair->next = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct pqueue_node *rest = pairs->next;

		root = meld(root, pairs);
		pairs = rest;
	}
	return root;
}

void zcoll_pqueue_add(struct pqueue *queue, struct pqueue_node *node,
		      uint64_t key)
{
	*node = (struct pqueue_node){ .key = key };
	queue->least = meld(queue->least, node);
}

void zcoll_pqueue_remove(struct pqueue *queue, struct pqueue_node *node)
{
	struct pqueue_node *children = meld_siblings(node->child);

	if (node == queue->least) {
		queue->least = children;
		return;
	}
	if (node->prev->child == node)
		node->prev->child = node->next;
	else
		node->prev->next = node->next;
	if (node->next)
		node->next->prev = node->prev;
	queue->least = meld(queue->least, children);
}
