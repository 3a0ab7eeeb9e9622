// SPDX-License-Identifier: MIT
/* The planners and transforms by name, and what each can do. */
#include <string.h>

#include "base/error.h"
#include "plan/builder.h"

static const struct {
	const char *name;
	planner_fn *const *table;
} planners[ZCOLL_LAST_PLANNER + 1] = {
	[ZCOLL_DIRECT] = { "direct", zcoll_direct_planner },
	[ZCOLL_TREE] = { "tree", zcoll_tree_planner },
	[ZCOLL_DOUBLING] = { "doubling", zcoll_doubling_planner },
	[ZCOLL_BRUCK] = { "bruck", zcoll_bruck_planner },
	[ZCOLL_HALVING] = { "halving", zcoll_halving_planner },
	[ZCOLL_RING] = { "ring", zcoll_ring_planner },
};

static const struct {
	const char *name;
	int bit;
} transforms[] = {
	{ "nodes", ZCOLL_BY_NODES },
	{ "pipeline", ZCOLL_PIPELINED },
	{ "stripe", ZCOLL_STRIPED },
};

static bool is_algorithm(int algorithm)
{
	int planner = algorithm & ZCOLL_PLANNER_MASK;

	return algorithm > 0 && algorithm < ZCOLL_ALGORITHM_LIMIT && planner &&
	       planner <= ZCOLL_LAST_PLANNER;
}

planner_fn *zcoll_planner_of(int algorithm, enum zcoll_pattern pattern)
{
	return planners[algorithm & ZCOLL_PLANNER_MASK].table[pattern];
}

/* Consumes @word, if it is the next word of the name. */
static bool consume(const char **text, const char *word)
{
	size_t len = strcspn(*text, "+");

	if (len != strlen(word) || strncmp(*text, word, len) != 0)
		return false;
	*text += len;
	return true;
}

static int consume_transform(const char **text)
{
	for (size_t i = 0; i < ARRAY_SIZE(transforms); i++)
		if (consume(text, transforms[i].name))
			return transforms[i].bit;
	return 0;
}

static int unknown(const char *name)
{
	char list[160] = "";

	for (int i = 1; i <= ZCOLL_LAST_PLANNER; i++)
		zcoll_append(list, sizeof(list), "%s, ", planners[i].name);
	zcoll_append(list, sizeof(list), "then any of");
	for (size_t i = 0; i < ARRAY_SIZE(transforms); i++)
		zcoll_append(list, sizeof(list), " +%s", transforms[i].name);
	return zcoll_error(-EINVAL, "unknown algorithm '%.64s': give one of %s",
			   name, list);
}

int zcoll_algorithm_parse(const char *name)
{
	const char *text = name;
	int algorithm = ZCOLL_LAST_PLANNER;

	while (algorithm && !consume(&text, planners[algorithm].name))
		algorithm--;
	while (algorithm && *text++) {
		int bit = consume_transform(&text);

		algorithm = bit ? algorithm | bit : 0;
	}
	return algorithm ? algorithm : unknown(name);
}

const char *zcoll_algorithm_name(int algorithm,
				 char name[ZCOLL_ALGORITHM_NAME_SIZE])
{
	const size_t size = ZCOLL_ALGORITHM_NAME_SIZE;

	name[0] = '\0';
	if (!is_algorithm(algorithm)) {
		zcoll_append(name, size, "algorithm %d", algorithm);
		return name;
	}
	zcoll_append(name, size, "%s",
		     planners[algorithm & ZCOLL_PLANNER_MASK].name);
	for (size_t i = 0; i < ARRAY_SIZE(transforms); i++)
		if (algorithm & transforms[i].bit)
			zcoll_append(name, size, "+%s", transforms[i].name);
	return name;
}

static const char *refusal_by_nodes(int planner,
				    const struct zcoll_problem *problem)
{
	bool interleaved = problem->topology->interleaved;

	if (planner == ZCOLL_BRUCK &&
	    problem->pattern == ZCOLL_PATTERN_ALLTOALL)
		return "it needs equal blocks, which nodes do not give";
	if (planner == ZCOLL_RING && traits_of(problem)->scans)
		return "a chain takes no account of nodes";
	if (interleaved && problem->ordered && traits_of(problem)->reduces)
		return "interleaved nodes would put the operands out of rank order";
	if (interleaved && planner != ZCOLL_DIRECT && traits_of(problem)->scans)
		return "it needs the ranks of each node to be consecutive";
	return NULL;
}

const char *zcoll_algorithm_refusal(int algorithm,
				    const struct zcoll_problem *problem)
{
	const struct zcoll_traits *traits = traits_of(problem);
	int planner = algorithm & ZCOLL_PLANNER_MASK;

	if (!is_algorithm(algorithm))
		return "there is no such algorithm";
	if (!zcoll_planner_of(algorithm, problem->pattern))
		return "that planner does not do this operation";
	if (counts_are_private(problem) && algorithm != ZCOLL_DIRECT &&
	    algorithm != ZCOLL_RING)
		return "it needs every rank's counts, and a rank has only its own";
	if (planner == ZCOLL_RING && problem->ordered && traits->reduces &&
	    !traits->scans)
		return "a ring would put the operands out of rank order";
	if (algorithm & ZCOLL_BY_NODES)
		return refusal_by_nodes(planner, problem);
	return NULL;
}

bool zcoll_algorithm_follows_tree(int algorithm,
				  const struct zcoll_problem *problem)
{
	const struct zcoll_topology *topology = problem->topology;

	if (!traits_of(problem)->reduces)
		return true;
	if ((algorithm & ZCOLL_PLANNER_MASK) == ZCOLL_RING)
		return false;
	/* Here the tree is the flat one. */
	if (topology->nr_nodes == 1 || topology->widest == 1 ||
	    (problem->ordered && topology->interleaved))
		return true;
	return algorithm & ZCOLL_BY_NODES;
}
