// SPDX-License-Identifier: MIT
/*
 * Decides whether a rank uses its caller's threads, and how wide a lane must be to
 * keep them busy.
 *
 * A parallel-for waits for its slowest thread, so one that must first get a CPU
 * costs more than all the others gain. OpenMP also wakes its whole team, however
 * few the tasks. So a rank uses all of its threads, or none.
 */
#include "topo/cpus.h"
#include "coll/node/setup.h"
#include "core/parallel.h"

/* Each thread's share of a lane, and the most that all lanes of a stage take. */
#define LANE_PER_THREAD (2 * ZCOLL_MIN_PIECE)
#define MAX_LANES_BYTES (4 * MIB)

/*
 * The most threads of other ranks that any node has had on this process's CPUs. A
 * later node may have only a few of those ranks.
 */
static unsigned int known_rivals;

static void add_own_cpus(size_t index, void *data)
{
	unsigned long *all = data;
	union {
		cpu_set_t set;
		unsigned long words[sizeof(cpu_set_t) / sizeof(long)];
	} own;

	(void)index;
	zcoll_cpus_allowed(&own.set);
	for (size_t i = 0; i < ARRAY_SIZE(own.words); i++)
		__atomic_or_fetch(&all[i], own.words[i], __ATOMIC_RELAXED);
}

void zcoll_threads_describe(struct zcoll_node *node)
{
	const struct zcoll_settings *settings = &node->settings;
	struct zcoll_profile *profile = &node->mine->profile;

	if (settings->threads < 2)
		return;
	/* OMP_PROC_BIND gives each thread a CPU of its own, this one included. */
	if (CPU_COUNT(&profile->cpus) < (int)settings->threads)
		settings->parallel_for(settings->threads, add_own_cpus,
				       &profile->cpus, settings->parallel_arg);
	profile->rivals = load_relaxed(&known_rivals);
}

/* The threads of other ranks that may run on the CPUs of @rank. */
static unsigned int count_rivals(const struct zcoll_node *node, int rank)
{
	const struct zcoll_profile *profile = &node->blocks[rank]->profile;
	unsigned int rivals = 0;

	for (int other = 0; other < node->size; other++) {
		const struct zcoll_profile *theirs =
			&node->blocks[other]->profile;
		cpu_set_t both;

		CPU_AND(&both, &profile->cpus, &theirs->cpus);
		if (other != rank && CPU_COUNT(&both))
			rivals += theirs->threads;
	}
	return max_size(rivals, profile->rivals);
}

static unsigned int usable_threads(const struct zcoll_node *node, int rank)
{
	const struct zcoll_profile *profile = &node->blocks[rank]->profile;

	if (profile->threads_fixed || profile->threads < 2)
		return profile->threads;
	return profile->threads + count_rivals(node, rank) <=
			       min_size(CPU_COUNT(&profile->cpus),
					profile->quota) ?
		       profile->threads :
		       1;
}

unsigned int zcoll_threads_agree(struct zcoll_node *node)
{
	unsigned int least = UINT32_MAX;

	if (node->settings.threads > 1 && !node->settings.threads_fixed)
		store_relaxed(&known_rivals, count_rivals(node, node->rank));
	node->settings.threads = usable_threads(node, node->rank);
	node->settings.threads_fixed = true;
	for (int rank = 0; least > 1 && rank < node->size; rank++)
		least = min_size(least, usable_threads(node, rank));
	return least;
}

size_t zcoll_threads_lane(const struct zcoll_node *node, unsigned int threads)
{
	if (threads < 2)
		return 0;
	return min_size(threads * LANE_PER_THREAD,
			round_down(MAX_LANES_BYTES / node->size,
				   ZCOLL_MIN_LANE));
}
