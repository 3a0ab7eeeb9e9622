// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/error.h"
#include "boot/tcp_bootstrap.h"
#include "p2p/match.h"

/* The bits of a pattern. */
#define ANY_SOURCE 1
#define ANY_TAG 2

static int pattern_of(const struct zcoll_transfer *receive)
{
	return (receive->peer == ZCOLL_ANY_SOURCE ? ANY_SOURCE : 0) |
	       (receive->tag == ZCOLL_ANY_TAG ? ANY_TAG : 0);
}

/* To the queues, each track has contexts of its own. */
static int context_on(int track, int context)
{
	return track * ZCOLL_NR_CONTEXTS + context;
}

static struct zcoll_key key_of(int pattern, int from, int track,
			       const struct zcoll_packet *packet)
{
	return (struct zcoll_key){
		.tag = pattern & ANY_TAG ? ZCOLL_ANY_TAG : packet->tag,
		.rank = pattern & ANY_SOURCE ? ZCOLL_ANY_SOURCE : from,
		.context = context_on(track, packet->context),
	};
}

static struct zcoll_arrival *take_arrival(struct zcoll_matcher *matcher,
					  int pattern, struct zcoll_key key)
{
	struct zcoll_entry *entries =
		zcoll_queues_oldest(&matcher->arrivals, key);

	if (!entries)
		return NULL;
	entries -= pattern;
	for (int i = 0; i < ZCOLL_NR_PATTERNS; i++)
		zcoll_queues_remove(&matcher->arrivals, &entries[i]);
	return container_of(entries, struct zcoll_arrival, entries);
}

void zcoll_match_reset(struct zcoll_matcher *matcher)
{
	for (int context = 0; context < context_on(ZCOLL_MAX_RAILS, 0);
	     context++) {
		const struct zcoll_key all = { ZCOLL_ANY_TAG, ZCOLL_ANY_SOURCE,
					       context };
		struct zcoll_arrival *arrival;

		while ((arrival = take_arrival(matcher, ANY_SOURCE | ANY_TAG,
					       all)))
			free(arrival);
	}
	memset(matcher->nr_posted, 0, sizeof(matcher->nr_posted));
	zcoll_queues_reset(&matcher->posted);
	zcoll_queues_reset(&matcher->arrivals);
}

struct zcoll_arrival *zcoll_match_receive(struct zcoll_matcher *matcher,
					  struct zcoll_transfer *receive)
{
	const struct zcoll_key key = { receive->tag, receive->peer,
				       context_on(receive->track,
						  receive->context) };
	int pattern = pattern_of(receive);
	struct zcoll_arrival *arrival = take_arrival(matcher, pattern, key);

	if (!arrival) {
		receive->id = matcher->age++;
		matcher->nr_posted[pattern]++;
		zcoll_queues_add(&matcher->posted, &receive->entry, key);
	}
	return arrival;
}

void zcoll_match_remove(struct zcoll_matcher *matcher,
			struct zcoll_transfer *receive)
{
	matcher->nr_posted[pattern_of(receive)]--;
	zcoll_queues_remove(&matcher->posted, &receive->entry);
}

struct zcoll_transfer *zcoll_match_message(struct zcoll_matcher *matcher,
					   int from, int track,
					   const struct zcoll_packet *packet)
{
	struct zcoll_transfer *oldest = NULL;

	for (int pattern = 0; pattern < ZCOLL_NR_PATTERNS; pattern++) {
		struct zcoll_transfer *receive;
		struct zcoll_entry *entry;

		if (!matcher->nr_posted[pattern])
			continue;
		entry = zcoll_queues_oldest(
			&matcher->posted, key_of(pattern, from, track, packet));
		if (!entry)
			continue;
		receive = container_of(entry, struct zcoll_transfer, entry);
		if (!oldest || receive->id < oldest->id)
			oldest = receive;
	}
	if (oldest)
		zcoll_match_remove(matcher, oldest);
	return oldest;
}

int zcoll_match_keep(struct zcoll_matcher *matcher, int from, int track,
		     const struct zcoll_packet *packet, const void *payload)
{
	struct zcoll_arrival *arrival =
		malloc(sizeof(*arrival) + packet->bytes);

	if (!arrival)
		return zcoll_error(-ENOMEM,
				   "out of memory for a message from rank %d",
				   from);
	arrival->from = from;
	arrival->track = track;
	arrival->packet = *packet;
	memcpy(arrival->payload, payload, packet->bytes);
	for (int pattern = 0; pattern < ZCOLL_NR_PATTERNS; pattern++)
		zcoll_queues_add(&matcher->arrivals, &arrival->entries[pattern],
				 key_of(pattern, from, track, packet));
	return 0;
}
