// SPDX-License-Identifier: MIT
/* Tag matching: the queues of posted receives and of unexpected messages. */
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

/* Folds the rail index into the context, so that indices never match each other. */
static int context_on(int rail_index, int context)
{
	return rail_index * ZCOLL_NR_CONTEXTS + context;
}

static struct zcoll_key key_of(int pattern, int from, int rail_index,
			       const struct zcoll_packet *packet)
{
	return (struct zcoll_key){
		.tag = pattern & ANY_TAG ? ZCOLL_ANY_TAG : packet->tag,
		.rank = pattern & ANY_SOURCE ? ZCOLL_ANY_SOURCE : from,
		.context = context_on(rail_index, packet->context),
	};
}

static struct zcoll_unexpected *take_unexpected(struct zcoll_matcher *matcher,
						int pattern,
						struct zcoll_key key)
{
	struct zcoll_entry *entries =
		zcoll_queues_oldest(&matcher->unexpected, key);

	if (!entries)
		return NULL;
	entries -= pattern;
	for (int i = 0; i < ZCOLL_NR_PATTERNS; i++)
		zcoll_queues_remove(&matcher->unexpected, &entries[i]);
	return container_of(entries, struct zcoll_unexpected, entries);
}

static unsigned int class_of(const struct zcoll_packet *packet)
{
	return zcoll_slab_class(sizeof(struct zcoll_unexpected) +
				packet->bytes);
}

void zcoll_match_free(struct zcoll_matcher *matcher,
		      struct zcoll_unexpected *message)
{
	zcoll_slab_free(&matcher->slab, message, class_of(&message->packet));
}

void zcoll_match_reset(struct zcoll_matcher *matcher)
{
	for (int context = 0; context < context_on(ZCOLL_MAX_RAILS, 0);
	     context++) {
		const struct zcoll_key all = { ZCOLL_ANY_TAG, ZCOLL_ANY_SOURCE,
					       context };
		struct zcoll_unexpected *message;

		while ((message = take_unexpected(matcher, ANY_SOURCE | ANY_TAG,
						  all)))
			zcoll_match_free(matcher, message);
	}
	zcoll_slab_destroy(&matcher->slab);
	memset(matcher->nr_posted, 0, sizeof(matcher->nr_posted));
	zcoll_queues_reset(&matcher->posted);
	zcoll_queues_reset(&matcher->unexpected);
}

struct zcoll_unexpected *zcoll_match_receive(struct zcoll_matcher *matcher,
					     struct zcoll_transfer *receive)
{
	const struct zcoll_key key = { receive->tag, receive->peer,
				       context_on(receive->rail_index,
						  receive->context) };
	int pattern = pattern_of(receive);
	struct zcoll_unexpected *message =
		take_unexpected(matcher, pattern, key);

	if (!message) {
		receive->id = matcher->age++;
		matcher->nr_posted[pattern]++;
		zcoll_queues_add(&matcher->posted, &receive->entry, key);
	}
	return message;
}

void zcoll_match_remove(struct zcoll_matcher *matcher,
			struct zcoll_transfer *receive)
{
	matcher->nr_posted[pattern_of(receive)]--;
	zcoll_queues_remove(&matcher->posted, &receive->entry);
}

struct zcoll_transfer *zcoll_match_message(struct zcoll_matcher *matcher,
					   int from, int rail_index,
					   const struct zcoll_packet *packet)
{
	struct zcoll_transfer *oldest = NULL;

	for (int pattern = 0; pattern < ZCOLL_NR_PATTERNS; pattern++) {
		struct zcoll_transfer *receive;
		struct zcoll_entry *entry;

		if (!matcher->nr_posted[pattern])
			continue;
		entry = zcoll_queues_oldest(&matcher->posted,
					    key_of(pattern, from, rail_index,
						   packet));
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

int zcoll_match_add_unexpected(struct zcoll_matcher *matcher, int from,
			       int rail_index,
			       const struct zcoll_packet *packet,
			       const void *payload)
{
	struct zcoll_unexpected *message =
		zcoll_slab_alloc(&matcher->slab, class_of(packet));

	if (!message)
		return zcoll_error(-ENOMEM,
				   "out of memory for a message from rank %d",
				   from);
	message->from = from;
	message->rail_index = rail_index;
	message->packet = *packet;
	memcpy(message->payload, payload, packet->bytes);
	for (int pattern = 0; pattern < ZCOLL_NR_PATTERNS; pattern++)
		zcoll_queues_add(&matcher->unexpected,
				 &message->entries[pattern],
				 key_of(pattern, from, rail_index, packet));
	return 0;
}
