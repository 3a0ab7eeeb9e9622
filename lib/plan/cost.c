// SPDX-License-Identifier: MIT
/*
 * The cost model, and the choice that it makes. An algorithm is a few phases,
 * each among some members over one kind of wire. Only what all ranks agree on
 * goes in, and only + - * / come into it, so that all choose alike.
 */
#include <limits.h>

#include "plan/problem.h"

/* A fused multiply-add on some ranks only could tip a choice. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif

const struct zcoll_costs zcoll_default_costs = {
	.local = { .latency = 0.5e-6, .bandwidth = 8e9 },
	.network = { .latency = 5e-6, .bandwidth = 12.5e9 },
	.overhead = 0.2e-6,
	.memory = 10e9,
};

/**
 * struct load - of a phase; amounts of data are in blocks
 * @rounds: latencies, one after another
 * @messages: that the busiest member sends, or takes
 * @path: data that moves, one message after another
 * @busiest: data through the busiest member
 * @work: data that it copies or combines
 * @chain: a member is free again long before the phase ends
 */
struct load {
	double rounds;
	double messages;
	double path;
	double busiest;
	double work;
	bool chain;
};

/*
 * Times in seconds: of one slice alone, and the parts that slices cannot
 * overlap.
 */
struct timing {
	double alone;
	double lane;
	double cpu;
	double local;
	double network;
};

struct estimate {
	const struct zcoll_problem *problem;
	const struct zcoll_topology *topology;
	int algorithm;
	struct timing timing;
};

static double larger(double a, double b)
{
	return a > b ? a : b;
}

static struct load load(double rounds, double messages, double data,
			double work)
{
	return (struct load){ rounds, messages, data, data, work, false };
}

static struct load direct_load(enum zcoll_pattern pattern, double n)
{
	double most = (n - 1) / n;

	switch (pattern) {
	case ZCOLL_PATTERN_ALLREDUCE:
	case ZCOLL_PATTERN_REDUCE:
		return load(2, 2 * (n - 1), 2 * most, most);
	case ZCOLL_PATTERN_REDUCE_SCATTER:
	case ZCOLL_PATTERN_SCAN:
	case ZCOLL_PATTERN_EXSCAN:
		return load(1, n - 1, n - 1, n - 1);
	default:
		return load(1, n - 1, n - 1, 0);
	}
}

static struct load tree_load(enum zcoll_pattern pattern, int n)
{
	double depth = ceil_log2(n);

	switch (pattern) {
	case ZCOLL_PATTERN_BARRIER:
	case ZCOLL_PATTERN_ALLREDUCE:
		return load(2 * depth, 2 * depth, 2 * depth, depth);
	case ZCOLL_PATTERN_REDUCE:
		return load(depth, depth, depth, depth);
	case ZCOLL_PATTERN_BROADCAST:
		return load(depth, depth, depth, 0);
	default:
		return load(depth, depth, n - 1, n / 2.0);
	}
}

static struct load doubling_load(enum zcoll_pattern pattern, int n)
{
	/* The shortest side spreads through the longer ones. */
	double spread = floor_log2(n) - __builtin_ctz(n);
	double depth = ceil_log2(n), rounds = depth + spread;

	if (pattern == ZCOLL_PATTERN_ALLGATHER)
		return load(rounds, rounds, n - 1 + spread, 0);
	return load(rounds, rounds, rounds,
		    zcoll_patterns[pattern].scans ? 2 * depth : depth);
}

static struct load bruck_load(enum zcoll_pattern pattern, int n)
{
	double depth = ceil_log2(n);

	if (pattern == ZCOLL_PATTERN_ALLTOALL)
		return load(depth, depth, depth * n / 2, (depth + 2) * n);
	return load(depth, depth, n - 1, n);
}

/* The most members that one member serves in the preceding subgroup. */
static int halving_fan(int n)
{
	int fan = 0;

	for (; n & (n - 1); n &= n - 1) {
		int gap = __builtin_ctz(n & (n - 1)) - __builtin_ctz(n);

		if (1 << gap > fan)
			fan = 1 << gap;
	}
	return fan;
}

static struct load halving_load(enum zcoll_pattern pattern, int n)
{
	double rounds = floor_log2(n) + __builtin_popcount(n) - 1;
	double messages = rounds + halving_fan(n), most = (n - 1.0) / n;
	/* The last subgroup passes on all that it has. */
	double data = most + (n & (n - 1) ? 1.0 / (n & -n) : 0);

	switch (pattern) {
	case ZCOLL_PATTERN_ALLREDUCE:
		return load(2 * rounds, 2 * messages, 2 * data, most);
	case ZCOLL_PATTERN_REDUCE:
		return load(rounds + 1, messages + (1 << floor_log2(n)) - 1,
			    data + most, most);
	case ZCOLL_PATTERN_REDUCE_SCATTER:
		return load(rounds + 1, messages + 1, data * n + 1, n);
	default:
		rounds = 1 + ceil_log2(n - 1) +
			 doubling_load(ZCOLL_PATTERN_ALLGATHER, n - 1).rounds;
		return (struct load){ rounds, rounds, 3, 2, 0, false };
	}
}

static struct load ring_load(enum zcoll_pattern pattern, double n)
{
	double most = (n - 1) / n;

	switch (pattern) {
	case ZCOLL_PATTERN_ALLREDUCE:
		return load(2 * (n - 1), 2 * (n - 1), 2 * most, most);
	case ZCOLL_PATTERN_REDUCE_SCATTER:
		return load(n - 1, n - 1, n - 1, n - 1);
	case ZCOLL_PATTERN_BARRIER:
	case ZCOLL_PATTERN_ALLGATHER:
	case ZCOLL_PATTERN_ALLTOALL:
		return load(n - 1, n - 1, n - 1, 0);
	default:
		return (struct load){
			n - 1, 1, n - 1, 1, zcoll_patterns[pattern].reduces,
			true
		};
	}
}

static struct load planner_load(const struct estimate *estimate, int n)
{
	enum zcoll_pattern pattern = estimate->problem->pattern;

	if (n == 1)
		return load(0, 0, 0, 0);
	switch (estimate->algorithm & ZCOLL_PLANNER_MASK) {
	case ZCOLL_DIRECT:
		return direct_load(pattern, n);
	case ZCOLL_TREE:
		return tree_load(pattern, n);
	case ZCOLL_DOUBLING:
		return doubling_load(pattern, n);
	case ZCOLL_BRUCK:
		return bruck_load(pattern, n);
	case ZCOLL_HALVING:
		return halving_load(pattern, n);
	default:
		return ring_load(pattern, n);
	}
}

/* @bytes are a block's. Returns the seconds for which the wire is busy. */
static double charge(struct estimate *estimate, struct load phase, double bytes,
		     struct zcoll_wire wire)
{
	const struct zcoll_costs *costs = &estimate->topology->costs;
	double cpu = phase.messages * costs->overhead +
		     phase.work * bytes / costs->memory;
	double alone = cpu + phase.rounds * wire.latency +
		       phase.path * bytes / wire.bandwidth;

	estimate->timing.alone += alone;
	estimate->timing.lane += phase.chain ? alone / phase.rounds : alone;
	estimate->timing.cpu += cpu;
	return phase.busiest * bytes / wire.bandwidth;
}

static void inside(struct estimate *estimate, struct load phase, double bytes)
{
	estimate->timing.local +=
		charge(estimate, phase, bytes, estimate->topology->costs.local);
}

/*
 * How many of @users are on the busiest rail, if none stripes. A rank of a
 * smaller node owns several shares, which may all fall on one rail.
 */
static int busiest_rail(const struct zcoll_topology *topology, int users)
{
	if (topology->most_shares > 1)
		return users;
	return (users + topology->nr_rails - 1) / topology->nr_rails;
}

/* @users of a node's ranks share its rails. */
static void between(struct estimate *estimate, struct load phase, double bytes,
		    int users)
{
	struct zcoll_wire wire = estimate->topology->costs.network;
	int rails = estimate->topology->nr_rails;
	double stripes = 1;

	if (estimate->algorithm & ZCOLL_STRIPED && phase.messages)
		stripes = larger(1, phase.busiest * bytes / phase.messages /
					    ZCOLL_MIN_STRIPE);
	if (stripes > rails)
		stripes = rails;
	phase.messages *= stripes;
	if (stripes == 1)
		wire.bandwidth *= 1.0 / busiest_rail(estimate->topology, users);
	else if (users * stripes < rails)
		wire.bandwidth *= stripes;
	else
		wire.bandwidth *= (double)rails / users;
	estimate->timing.network += charge(estimate, phase, bytes, wire);
}

/* Ranks of a node that a flat algorithm has on the network at once. */
static int flat_users(const struct estimate *estimate)
{
	const struct zcoll_problem *problem = estimate->problem;
	int planner = estimate->algorithm & ZCOLL_PLANNER_MASK;
	const struct zcoll_traits *traits = traits_of(problem);

	if (problem->sharers > 1)
		return problem->sharers;
	if (planner == ZCOLL_DIRECT && !traits->reduces &&
	    (traits->root_gives || traits->root_takes))
		return 1;
	if (!estimate->topology->interleaved &&
	    problem->pattern != ZCOLL_PATTERN_ALLTOALL &&
	    (planner == ZCOLL_RING || planner == ZCOLL_TREE))
		return 1;
	return estimate->topology->widest;
}

/* @count elements of each block; @wide is an element's size between nodes. */
static void time_by_nodes(struct estimate *estimate, double count, double wide)
{
	const struct zcoll_problem *problem = estimate->problem;
	int nodes = estimate->topology->nr_nodes;
	int width = estimate->topology->widest;
	struct load far = planner_load(estimate, nodes);
	double bytes = count * problem->size, others = width - 1;
	double ranks = estimate->topology->size;

	switch (problem->pattern) {
	case ZCOLL_PATTERN_ALLREDUCE:
	case ZCOLL_PATTERN_REDUCE:
	case ZCOLL_PATTERN_BROADCAST:
		inside(estimate,
		       load(2, 2 * others, 2 * others,
			    traits_of(problem)->reduces ? others : 0),
		       bytes / width);
		between(estimate, far, count * wide / width, width);
		break;
	case ZCOLL_PATTERN_REDUCE_SCATTER:
		inside(estimate, load(1, others, others * nodes, 2 * ranks),
		       bytes);
		between(estimate, far, count * wide, width);
		break;
	case ZCOLL_PATTERN_ALLGATHER:
		between(estimate, far, bytes, width);
		inside(estimate, load(1, others * nodes, others * nodes, 0),
		       bytes);
		break;
	case ZCOLL_PATTERN_ALLTOALL:
		inside(estimate, load(1, others, others * nodes, 3 * ranks),
		       bytes);
		between(estimate, far, bytes * width, width);
		break;
	case ZCOLL_PATTERN_BARRIER:
		inside(estimate, load(2, 2 * others, 0, 0), 0);
		between(estimate, far, 0, 1);
		break;
	default:
		inside(estimate, load(1, others, others, ranks), bytes);
		between(estimate, far, bytes * width, 1);
	}
}

static void time_slice(struct estimate *estimate, double count)
{
	const struct zcoll_problem *problem = estimate->problem;
	const struct zcoll_topology *topology = estimate->topology;
	const struct zcoll_traits *traits = traits_of(problem);
	double wide = traits->reduces ? problem->acc_size : problem->size;
	struct load flat;

	if (estimate->algorithm & ZCOLL_BY_NODES && topology->widest > 1 &&
	    !traits->scans) {
		time_by_nodes(estimate, count, wide);
		return;
	}
	/* Direct exchange sends no partials. */
	if ((estimate->algorithm & ZCOLL_PLANNER_MASK) == ZCOLL_DIRECT &&
	    !problem->scaled && !problem->partial_in)
		wide = problem->size;
	flat = planner_load(estimate, topology->size);
	if (topology->nr_nodes == 1)
		inside(estimate, flat, count * wide);
	else
		between(estimate, flat, count * wide, flat_users(estimate));
}

static double cost(int algorithm, const struct zcoll_problem *problem,
		   size_t longest)
{
	struct estimate estimate = { problem, problem->topology, algorithm, {} };
	const struct timing *timing = &estimate.timing;
	size_t slices = 1;
	double period;

	if (algorithm & ZCOLL_PIPELINED && longest)
		slices +=
			(longest - 1) / zcoll_problem_slice(problem, algorithm);
	time_slice(&estimate, (double)longest / slices);
	/* Inside a node it is the rank's own CPU that moves the data. */
	period = larger(timing->cpu + timing->local, timing->network);
	period = larger(period, timing->lane / ZCOLL_PIPELINE_LANES);
	return timing->alone + (slices - 1) * period;
}

double zcoll_algorithm_cost(int algorithm, const struct zcoll_problem *problem)
{
	return cost(algorithm, problem, zcoll_problem_longest(problem));
}

static bool needs_scratch(int algorithm, const struct zcoll_problem *problem)
{
	int planner = algorithm & ZCOLL_PLANNER_MASK;

	if (traits_of(problem)->reduces)
		return true;
	if (problem->pattern == ZCOLL_PATTERN_BROADCAST)
		return false;
	if (planner != ZCOLL_DIRECT && planner != ZCOLL_RING)
		return true;
	return algorithm & ZCOLL_BY_NODES &&
	       problem->pattern != ZCOLL_PATTERN_ALLGATHER;
}

static bool is_candidate(int algorithm, const struct zcoll_problem *problem,
			 size_t longest)
{
	const struct zcoll_topology *topology = problem->topology;

	if (topology->nr_nodes == 1 &&
	    algorithm & (ZCOLL_BY_NODES | ZCOLL_STRIPED))
		return false;
	if (zcoll_algorithm_refusal(algorithm, problem) ||
	    !zcoll_algorithm_follows_tree(algorithm, problem))
		return false;
	return algorithm & ZCOLL_PIPELINED ||
	       !needs_scratch(algorithm, problem) ||
	       longest <= ZCOLL_PIPELINE_LANES *
				  zcoll_problem_slice(problem, algorithm);
}

/* The most of @n members that one of them exchanges messages with. */
static int partners(int planner, enum zcoll_pattern pattern, int n)
{
	int most = n - 1;

	if (planner == ZCOLL_TREE)
		most = ceil_log2(n);
	else if (planner == ZCOLL_RING && pattern != ZCOLL_PATTERN_ALLTOALL)
		most = 2;
	else if (planner == ZCOLL_DOUBLING || planner == ZCOLL_BRUCK)
		most = 2 * ceil_log2(n);
	else if (planner == ZCOLL_HALVING && pattern != ZCOLL_PATTERN_REDUCE)
		most = 2 * ceil_log2(n) + halving_fan(n);
	return most < n ? most : n - 1;
}

/* At most how many ranks of other nodes a rank exchanges messages with. */
static int connections(int algorithm, const struct zcoll_problem *problem)
{
	const struct zcoll_topology *topology = problem->topology;
	const struct zcoll_traits *traits = traits_of(problem);
	int planner = algorithm & ZCOLL_PLANNER_MASK;
	int remote = topology->size - topology->narrowest;
	int most = partners(planner, problem->pattern, topology->size);

	if (problem->sharers > 1)
		return most * topology->most_shares;
	if (algorithm & ZCOLL_BY_NODES && !traits->scans) {
		most = partners(planner, problem->pattern, topology->nr_nodes);
		/* Unless leaders carry all, a rank has partners for each share. */
		if (problem->pattern != ZCOLL_PATTERN_BARRIER &&
		    problem->pattern != ZCOLL_PATTERN_GATHER &&
		    problem->pattern != ZCOLL_PATTERN_SCATTER)
			most *= topology->most_shares;
	} else if (algorithm & ZCOLL_BY_NODES && planner == ZCOLL_DIRECT) {
		most = 2 * (topology->nr_nodes - 1);
	}
	return most < remote ? most : remote;
}

/*
 * Large blocks of an alltoall are worth a connection each. A rank with several shares
 * cannot do with less than a logarithmic number for each.
 */
static int excess_connections(int algorithm,
			      const struct zcoll_problem *problem)
{
	const struct zcoll_topology *topology = problem->topology;
	int allowed =
		connection_budget(topology) + problem->sharers +
		(topology->most_shares - 1) * 2 * ceil_log2(topology->nr_nodes);
	int needed = connections(algorithm, problem);

	if (problem->pattern == ZCOLL_PATTERN_ALLTOALL || needed <= allowed)
		return 0;
	return needed - allowed;
}

/*
 * Time decides among those with the least excess. A tie goes to the lower number,
 * and so to fewer transforms.
 */
int zcoll_algorithm_choose(const struct zcoll_problem *problem)
{
	size_t longest = zcoll_problem_longest(problem);
	int best = 0, least_excess = INT_MAX;
	double least = 0;

	for (int algorithm = 1; algorithm < ZCOLL_ALGORITHM_LIMIT;
	     algorithm++) {
		double seconds;
		int excess;

		if (!is_candidate(algorithm, problem, longest))
			continue;
		excess = excess_connections(algorithm, problem);
		seconds = cost(algorithm, problem, longest);
		if (excess < least_excess ||
		    (excess == least_excess && seconds < least * (1 - 1e-9))) {
			best = algorithm;
			least_excess = excess;
			least = seconds;
		}
	}
	return best;
}
