/* SPDX-License-Identifier: MIT */
/*
 * Tag matching. A message goes to the oldest posted receive that fits it, and a
 * receive takes the oldest unexpected message that fits.
 */
#ifndef ZCOLL_P2P_MATCH_H
#define ZCOLL_P2P_MATCH_H

#include "base/ds/slab.h"
#include "transport/endpoint.h"

/* A pattern says which of a receive's source and tag are wildcards. */
#define ZCOLL_NR_PATTERNS 4

/**
 * struct zcoll_unexpected - a message that came before its receive was posted
 * @entries: queue it under the key of each pattern that would match it
 * @from: the sender's rank
 * @rail_index: that of the endpoint by which it came
 * @packet: an EAGER or an RTS
 * @payload: a copy of the packet's payload
 */
struct zcoll_unexpected {
	struct zcoll_entry entries[ZCOLL_NR_PATTERNS];
	int from;
	int rail_index;
	struct zcoll_packet packet;
	char payload[] ALIGNED(16);
};

/* No unexpected message matches any of the posted receives. They are in @slab. */
struct zcoll_matcher {
	size_t nr_posted[ZCOLL_NR_PATTERNS];
	uint64_t age;
	struct zcoll_queues posted;
	struct zcoll_queues unexpected;
	struct zcoll_slab slab;
};

/* Initialises a zeroed matcher, or empties a used one. */
void zcoll_match_reset(struct zcoll_matcher *matcher);

/*
 * Removes and returns the unexpected message that matches @receive, for the
 * caller to free. If there is none, posts the receive and returns NULL.
 */
struct zcoll_unexpected *zcoll_match_receive(struct zcoll_matcher *matcher,
					     struct zcoll_transfer *receive);

/* Whether any unexpected message of @context has come from rank @from of this node. */
static inline bool zcoll_match_has_unexpected(struct zcoll_matcher *matcher,
					      int from,
					      enum zcoll_context context)
{
	const struct zcoll_key key = { ZCOLL_ANY_TAG, from, context };

	return matcher->unexpected.nr_queues &&
	       zcoll_queues_oldest(&matcher->unexpected, key);
}

void zcoll_match_free(struct zcoll_matcher *matcher,
		      struct zcoll_unexpected *message);

/* Removes a posted receive. */
void zcoll_match_remove(struct zcoll_matcher *matcher,
			struct zcoll_transfer *receive);

/* Removes and returns the posted receive that matches a message, or NULL. */
struct zcoll_transfer *zcoll_match_message(struct zcoll_matcher *matcher,
					   int from, int rail_index,
					   const struct zcoll_packet *packet);

/* Queues a copy of a message that no posted receive matches. */
int zcoll_match_add_unexpected(struct zcoll_matcher *matcher, int from,
			       int rail_index,
			       const struct zcoll_packet *packet,
			       const void *payload);

#endif /* ZCOLL_P2P_MATCH_H */
