/* SPDX-License-Identifier: MIT */
/* Which receive a message belongs to: the oldest that fits, and the reverse. */
#ifndef ZCOLL_P2P_MATCH_H
#define ZCOLL_P2P_MATCH_H

#include "transport/endpoint.h"

/* A receive names its source or not, and its tag or not. */
#define ZCOLL_NR_PATTERNS 4

/**
 * struct zcoll_arrival - a message that came before its receive
 * @entries: under the key of each pattern that would take it
 * @from: the sender
 * @track: that it came by
 * @packet: EAGER or OFFER
 * @payload: of that
 */
struct zcoll_arrival {
	struct zcoll_entry entries[ZCOLL_NR_PATTERNS];
	int from;
	int track;
	struct zcoll_packet packet;
	char payload[] ALIGNED(16);
};

/* No arrival fits any of the posted receives. */
struct zcoll_matcher {
	size_t nr_posted[ZCOLL_NR_PATTERNS];
	uint64_t age;
	struct zcoll_queues posted;
	struct zcoll_queues arrivals;
};

/* Takes a zeroed matcher, or empties a used one. */
void zcoll_match_reset(struct zcoll_matcher *matcher);

/* Takes the receive's message out, for the caller to free; or posts it. */
struct zcoll_arrival *zcoll_match_receive(struct zcoll_matcher *matcher,
					  struct zcoll_transfer *receive);

/* Takes a posted receive out. */
void zcoll_match_remove(struct zcoll_matcher *matcher,
			struct zcoll_transfer *receive);

/* Takes the message's receive out, if it has been posted. */
struct zcoll_transfer *zcoll_match_message(struct zcoll_matcher *matcher,
					   int from, int track,
					   const struct zcoll_packet *packet);

/* Copies a message that has no receive. */
int zcoll_match_keep(struct zcoll_matcher *matcher, int from, int track,
		     const struct zcoll_packet *packet, const void *payload);

#endif /* ZCOLL_P2P_MATCH_H */
