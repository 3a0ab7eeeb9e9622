/* SPDX-License-Identifier: MIT */
/*
 * The plans that a communicator has made, so that a repeated call needs no
 * planner. A plan names no address and never changes, so any number of calls
 * may share it. The caller serialises the use of a cache; a reference to a plan
 * may be dropped at any time, on any thread.
 */
#ifndef ZCOLL_PLAN_CACHE_H
#define ZCOLL_PLAN_CACHE_H

#include "base/ds/list.h"
#include "plan/plan.h"

/*
 * Beyond either limit the least recently used plans go. The latest stays even
 * if it alone is larger.
 */
#define ZCOLL_CACHED_PLANS 256
#define ZCOLL_CACHED_PLAN_BYTES (8 * MIB)

/**
 * struct zcoll_cached_plan
 * @link: in its cache, most recently used first
 * @refs: atomic; one for the cache, and one for each user
 * @bytes: the memory that it takes
 * @hash: of @asked and @problem
 * @asked: the algorithm that was asked for; 0 for the cost model's choice
 * @problem: what it solves; its bounds are in @bounds
 * @name: that of the algorithm of @steps
 */
struct zcoll_cached_plan {
	struct list link;
	size_t refs;
	size_t bytes;
	uint64_t hash;
	int asked;
	struct zcoll_problem problem;
	struct zcoll_steps steps;
	char name[ZCOLL_ALGORITHM_NAME_SIZE];
	size_t bounds[];
};

/* @nr_added counts all the plans that it has ever held. */
struct zcoll_plan_cache {
	struct list plans;
	size_t nr;
	size_t bytes;
	uint64_t nr_added;
};

void zcoll_plan_cache_init(struct zcoll_plan_cache *cache);
void zcoll_plan_cache_empty(struct zcoll_plan_cache *cache);

/* Returns a new reference, or NULL. An @algorithm of 0 is the default choice. */
struct zcoll_cached_plan *
zcoll_plan_cache_find(struct zcoll_plan_cache *cache, int algorithm,
		      const struct zcoll_problem *problem);

/* Takes a reference of its own. The plan's topology outlives @cache. */
void zcoll_plan_cache_add(struct zcoll_plan_cache *cache,
			  struct zcoll_cached_plan *plan);

/* Runs the planner. The plan is in no cache yet. */
int zcoll_cached_plan_make(int algorithm, const struct zcoll_problem *problem,
			   struct zcoll_cached_plan **result);

/* Accepts NULL. */
void zcoll_cached_plan_put(struct zcoll_cached_plan *plan);

#endif /* ZCOLL_PLAN_CACHE_H */
