// SPDX-License-Identifier: MIT
/* A hash table of first-in, first-out queues. */
#include <stdlib.h>
#include <string.h>

#include "base/ds/keyed_queue.h"

static bool same_key(struct zcoll_key a, struct zcoll_key b)
{
	return a.tag == b.tag && a.rank == b.rank && a.context == b.context;
}

/*
 * Returns the link to the oldest entry of @key, or the NULL link that ends its
 * bucket.
 */
static struct zcoll_entry **find(struct zcoll_queues *queues,
				 struct zcoll_key key)
{
	uint64_t who = (uint64_t)key.rank << 40 | (uint64_t)key.context << 32;
	size_t index = hash_mix(key.tag, who) & (queues->nr_buckets - 1);
	struct zcoll_entry **place = &queues->buckets[index];

	while (*place && !same_key((*place)->key, key))
		place = &(*place)->chain;
	return place;
}

static void grow(struct zcoll_queues *queues)
{
	struct zcoll_entry **old = queues->buckets;
	size_t nr = queues->nr_buckets;
	struct zcoll_entry **buckets = calloc(4 * nr, sizeof(void *));

	if (!buckets)
		return;
	queues->buckets = buckets;
	queues->nr_buckets = 4 * nr;
	for (size_t i = 0; i < nr; i++) {
		while (old[i]) {
			struct zcoll_entry *entry = old[i];

			old[i] = entry->chain;
			entry->chain = NULL;
			*find(queues, entry->key) = entry;
		}
	}
	if (old != queues->first)
		free(old);
}

void zcoll_queues_reset(struct zcoll_queues *queues)
{
	if (queues->buckets != queues->first)
		free(queues->buckets);
	memset(queues, 0, sizeof(*queues));
	queues->buckets = queues->first;
	queues->nr_buckets = ARRAY_SIZE(queues->first);
}

void zcoll_queues_add(struct zcoll_queues *queues, struct zcoll_entry *entry,
		      struct zcoll_key key)
{
	struct zcoll_entry **place = find(queues, key);

	entry->key = key;
	entry->chain = NULL;
	if (*place) {
		list_add_tail(&(*place)->queue, &entry->queue);
		return;
	}
	list_init(&entry->queue);
	*place = entry;
	if (++queues->nr_queues > 2 * queues->nr_buckets)
		grow(queues);
}

void zcoll_queues_remove(struct zcoll_queues *queues, struct zcoll_entry *entry)
{
	struct zcoll_entry **place = find(queues, entry->key);

	if (list_empty(&entry->queue)) {
		*place = entry->chain;
		queues->nr_queues--;
	} else if (*place == entry) {
		*place = container_of(entry->queue.next, struct zcoll_entry,
				      queue);
		(*place)->chain = entry->chain;
	}
	list_del(&entry->queue);
}

struct zcoll_entry *zcoll_queues_oldest(struct zcoll_queues *queues,
					struct zcoll_key key)
{
	return queues->nr_queues ? *find(queues, key) : NULL;
}
