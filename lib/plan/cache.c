// SPDX-License-Identifier: MIT
/* Finds a plan by its problem, and evicts the least recently used. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "plan/cache.h"

/* All that a plan depends on, but for the bounds. It has no padding. */
struct key {
	uint64_t word[12];
};

static struct key key_of(int algorithm, const struct zcoll_problem *problem)
{
	return (struct key){ {
		algorithm,
		(uintptr_t)problem->topology,
		problem->pattern,
		problem->rank,
		problem->root,
		problem->count,
		problem->size,
		problem->acc_size,
		problem->slice,
		problem->sharers,
		problem->uneven | problem->scaled << 1 | problem->ordered << 2 |
			problem->partial_in << 3,
		(problem->in_bounds ? 1 : 0) + (problem->out_bounds ? 2 : 0),
	} };
}

static size_t bytes_of(const struct zcoll_problem *problem,
		       const size_t *bounds)
{
	return bounds ? (problem->topology->size + 1) * sizeof(*bounds) : 0;
}

static uint64_t hash_bounds(uint64_t hash, const struct zcoll_problem *problem,
			    const size_t *bounds)
{
	for (int i = 0; bounds && i <= problem->topology->size; i++)
		hash = hash * 31 + bounds[i];
	return hash;
}

/* It only spares most comparisons, so it may be weak. */
static uint64_t hash_of(int algorithm, const struct zcoll_problem *problem)
{
	struct key key = key_of(algorithm, problem);
	uint64_t hash = 0;

	for (size_t i = 0; i < ARRAY_SIZE(key.word); i++)
		hash = hash * 31 + key.word[i];
	hash = hash_bounds(hash, problem, problem->in_bounds);
	return hash_bounds(hash, problem, problem->out_bounds);
}

static bool same_bounds(const struct zcoll_problem *problem, const size_t *a,
			const size_t *b)
{
	return !a || !memcmp(a, b, bytes_of(problem, a));
}

static bool solves(const struct zcoll_cached_plan *plan, int algorithm,
		   const struct zcoll_problem *problem)
{
	struct key ours = key_of(plan->asked, &plan->problem);
	struct key wanted = key_of(algorithm, problem);

	return !memcmp(&ours, &wanted, sizeof(ours)) &&
	       same_bounds(problem, problem->in_bounds,
			   plan->problem.in_bounds) &&
	       same_bounds(problem, problem->out_bounds,
			   plan->problem.out_bounds);
}

static struct zcoll_cached_plan *get(struct zcoll_cached_plan *plan)
{
	__atomic_add_fetch(&plan->refs, 1, __ATOMIC_RELAXED);
	return plan;
}

void zcoll_cached_plan_put(struct zcoll_cached_plan *plan)
{
	if (!plan || __atomic_sub_fetch(&plan->refs, 1, __ATOMIC_ACQ_REL))
		return;
	zcoll_steps_free(&plan->steps);
	free(plan);
}

int zcoll_cached_plan_make(int algorithm, const struct zcoll_problem *problem,
			   struct zcoll_cached_plan **result)
{
	size_t in = bytes_of(problem, problem->in_bounds);
	size_t out = bytes_of(problem, problem->out_bounds);
	struct zcoll_cached_plan *plan = calloc(1, sizeof(*plan) + in + out);
	int err;

	if (!plan)
		return zcoll_no_memory();
	err = zcoll_steps_make(&plan->steps,
			       algorithm ?: zcoll_algorithm_choose(problem),
			       problem);
	if (err) {
		free(plan);
		return err;
	}
	plan->refs = 1;
	plan->bytes = sizeof(*plan) + in + out +
		      plan->steps.capacity * sizeof(*plan->steps.step);
	plan->hash = hash_of(algorithm, problem);
	plan->asked = algorithm;
	plan->problem = *problem;
	if (problem->in_bounds)
		plan->problem.in_bounds =
			memcpy(plan->bounds, problem->in_bounds, in);
	if (problem->out_bounds)
		plan->problem.out_bounds = memcpy((char *)plan->bounds + in,
						  problem->out_bounds, out);
	zcoll_algorithm_name(plan->steps.algorithm, plan->name);
	*result = plan;
	return 0;
}

void zcoll_plan_cache_init(struct zcoll_plan_cache *cache)
{
	*cache = (struct zcoll_plan_cache){ 0 };
	list_init(&cache->plans);
}

struct zcoll_cached_plan *
zcoll_plan_cache_find(struct zcoll_plan_cache *cache, int algorithm,
		      const struct zcoll_problem *problem)
{
	uint64_t hash = hash_of(algorithm, problem);
	struct zcoll_cached_plan *plan;

	list_for_each(plan, &cache->plans, link) {
		if (plan->hash != hash || !solves(plan, algorithm, problem))
			continue;
		list_del(&plan->link);
		list_add(&cache->plans, &plan->link);
		return get(plan);
	}
	return NULL;
}

/* Keeps the most recently used plans, up to @nr and @bytes. */
static void trim(struct zcoll_plan_cache *cache, size_t nr, size_t bytes)
{
	struct zcoll_cached_plan *plan, *next;
	size_t kept = 0, total = 0;

	list_for_each_safe(plan, next, &cache->plans, link) {
		total += plan->bytes;
		if (kept < nr && total <= bytes) {
			kept++;
			continue;
		}
		list_del(&plan->link);
		cache->bytes -= plan->bytes;
		zcoll_cached_plan_put(plan);
	}
	cache->nr = kept;
}

void zcoll_plan_cache_add(struct zcoll_plan_cache *cache,
			  struct zcoll_cached_plan *plan)
{
	list_add(&cache->plans, &get(plan)->link);
	cache->bytes += plan->bytes;
	cache->nr_added++;
	trim(cache, ZCOLL_CACHED_PLANS,
	     max_size(ZCOLL_CACHED_PLAN_BYTES, plan->bytes));
}

void zcoll_plan_cache_empty(struct zcoll_plan_cache *cache)
{
	trim(cache, 0, 0);
}
