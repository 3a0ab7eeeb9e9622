// SPDX-License-Identifier: MIT
/* Trials of the ways for a long message; see choice.h. */
#include "p2p/choice.h"

/*
 * A trial sends this many messages in a row by each way, and keeps the least time. The
 * first pays for page faults, and for the state in which another way left the caches.
 */
#define TRIES 3
#define TRIAL (ZCOLL_NR_WAYS * TRIES)

/* Trials are so far apart that they add one part in this many to the time. */
#define TRIAL_SHARE 100
#define MIN_INTERVAL 64
/* A program's first messages may mislead, so the intervals grow eightfold from this. */
#define FIRST_INTERVAL 12
#define EARLY_TRIALS 4
/* The next trial comes this much sooner while the way in use has lost its lead. */
#define HASTE 8

size_t zcoll_length_class(size_t len)
{
	size_t class =
		(63 - __builtin_clzll(len / ZCOLL_CLASS_LENGTH(0) | 1)) / 2;

	return min_size(class, ZCOLL_NR_LENGTH_CLASSES - 1);
}

/* How many messages the trial in progress, or the next, has had. */
static unsigned int tried(const struct zcoll_ways *ways)
{
	return ways->left ? TRIAL - ways->left : 0;
}

enum zcoll_way zcoll_ways_next(const struct zcoll_ways *ways)
{
	return ways->until_trial ? ways->best : tried(ways) / TRIES;
}

static void end_trial(struct zcoll_ways *ways)
{
	size_t lost = 0, least;

	for (int way = 0; way < ZCOLL_NR_WAYS; way++)
		if (ways->cost[way] < ways->cost[ways->best])
			ways->best = way;
	least = ways->cost[ways->best];
	for (int way = 0; way < ZCOLL_NR_WAYS; way++)
		if (ways->cost[way] != ZCOLL_NOT_OFFERED)
			lost += TRIES * (ways->cost[way] - least);
	ways->until_trial = min_size(MIN_INTERVAL + lost * TRIAL_SHARE / least,
				     FIRST_INTERVAL << 3 * ways->trials);
	ways->trials += ways->trials < EARLY_TRIALS;
}

/* Whether the costs of the last trial are stale, as when ranks have moved. */
static bool has_drifted(const struct zcoll_ways *ways, size_t cost)
{
	size_t then = ways->cost[ways->best];

	return 2 * cost > 3 * then || 3 * cost < 2 * then;
}

bool zcoll_ways_learn(struct zcoll_ways *ways, size_t len, uint64_t ns)
{
	enum zcoll_way way = zcoll_ways_next(ways);
	size_t cost = ns == UINT64_MAX ? ZCOLL_NOT_OFFERED :
					 min_size(ns * 1000 / len + 1,
						  ZCOLL_NOT_OFFERED - 1);

	if (ways->until_trial) {
		ways->until_trial -= min_size(
			has_drifted(ways, cost) ? HASTE : 1, ways->until_trial);
		return false;
	}
	if (tried(ways) % TRIES == 0 || cost < ways->cost[way])
		ways->cost[way] = cost;
	ways->left = TRIAL - 1 - tried(ways);
	if (!ways->left)
		end_trial(ways);
	return !ways->left;
}

void zcoll_ways_publish(const struct zcoll_ways *ways, int sender,
			struct zcoll_way_record *record)
{
	record->sender = sender;
	record->best = ways->best;
	for (int way = 0; way < ZCOLL_NR_WAYS; way++)
		record->costs[way] = ways->cost[way];
	store_release(&record->trials, record->trials + 1);
}
