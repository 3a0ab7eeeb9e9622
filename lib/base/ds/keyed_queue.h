/* SPDX-License-Identifier: MIT */
/* First-in, first-out queues, one for each key. Every call takes constant time. */
#ifndef ZCOLL_BASE_DS_KEYED_QUEUE_H
#define ZCOLL_BASE_DS_KEYED_QUEUE_H

#include "base/ds/list.h"

#define ZCOLL_FIRST_BUCKETS 64

struct zcoll_key {
	int64_t tag;
	int32_t rank;
	uint32_t context;
};

/**
 * struct zcoll_entry
 * @key: names its queue
 * @queue: a circular list of the entries with that key, with no head
 * @chain: only the oldest of a queue is in a bucket; this links to the next
 *         queue in that bucket
 */
struct zcoll_entry {
	struct zcoll_key key;
	struct list queue;
	struct zcoll_entry *chain;
};

/* @buckets is @first until there are more queues than that. */
struct zcoll_queues {
	struct zcoll_entry **buckets;
	size_t nr_buckets;
	size_t nr_queues;
	struct zcoll_entry *first[ZCOLL_FIRST_BUCKETS];
};

/* Initializes zeroed queues, or empties used ones and frees their buckets. */
void zcoll_queues_reset(struct zcoll_queues *queues);

/* Cannot fail: without memory it only gets slower. */
void zcoll_queues_add(struct zcoll_queues *queues, struct zcoll_entry *entry,
		      struct zcoll_key key);
void zcoll_queues_remove(struct zcoll_queues *queues,
			 struct zcoll_entry *entry);

/* NULL if there is none. */
struct zcoll_entry *zcoll_queues_oldest(struct zcoll_queues *queues,
					struct zcoll_key key);

#endif /* ZCOLL_BASE_DS_KEYED_QUEUE_H */
