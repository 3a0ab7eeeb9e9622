// SPDX-License-Identifier: MIT
/* zcoll plan check: generates calls, and verifies every algorithm's plans. */
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "../common/util.h"
#include "plan.h"

/*
 * Plans grow with the square of the ranks. Up to FEW_RANKS every algorithm is
 * tried on every layout; see suits() for larger jobs. Past MANY_RANKS the
 * counts are small, and blocks are even or uneven, not both.
 */
#define FEW_RANKS 16
#define MANY_RANKS 64

enum layout {
	ONE_NODE,
	EVEN_NODES,
	UNEVEN_NODES,
	INTERLEAVED,
	NR_LAYOUTS
};

static const char *const layout_names[NR_LAYOUTS] = {
	"one node",
	"even nodes",
	"uneven nodes",
	"interleaved nodes",
};

struct trial {
	struct zcoll_topology topology;
	enum layout layout;
	int algorithm;
	struct zcoll_problem call;
	struct zcoll_problem *problems;
	struct zcoll_steps *plans;
	size_t *bounds; /* two rows for each rank */
	uint64_t proved;
	uint64_t failed;
};

static void lay_out(int *labels, int ranks, enum layout layout)
{
	int width = 2, node = 0, room = 0;

	while ((width + 1) * (width + 1) <= ranks)
		width++;
	for (int rank = 0; rank < ranks; rank++) {
		uint64_t random = hash_mix(ranks, rank);

		if (!room--) {
			room = (int)(random % (width + width / 2));
			node = rank;
		}
		if (layout == ONE_NODE)
			labels[rank] = 0;
		else if (layout == EVEN_NODES)
			labels[rank] = rank / width;
		else if (layout == UNEVEN_NODES)
			labels[rank] = node;
		else
			labels[rank] =
				(int)(random % min_size(width + 1, ranks));
	}
}

/* Elements that @giver has for @taker in a v-form: 0 to 3. */
static size_t uneven_count(const struct zcoll_problem *call, int giver,
			   int taker)
{
	const struct zcoll_traits *traits = traits_of(call);

	return hash_mix(hash_mix(call->topology->size,
				 traits->out_blocks ? giver : -1),
			traits->in_blocks ? taker : -1) %
	       4;
}

/* Gives @problem only what the rank's own call would have. */
static void make_uneven(struct zcoll_problem *problem, size_t *ins,
			size_t *outs)
{
	const struct zcoll_traits *traits = traits_of(problem);
	int rank = problem->rank;

	ins[0] = 0;
	outs[0] = 0;
	for (int i = 0; i < problem->topology->size; i++) {
		ins[i + 1] =
			ins[i] + uneven_count(problem, rank, i) * problem->size;
		outs[i + 1] = outs[i] +
			      uneven_count(problem, i, rank) * problem->size;
	}
	problem->count = uneven_count(problem, rank, rank);
	if (traits->in_blocks && (!traits->root_gives || rank == problem->root))
		problem->in_bounds = ins;
	if (traits->out_blocks &&
	    (!traits->root_takes || rank == problem->root))
		problem->out_bounds = outs;
}

static enum zcoll_order promised_order(const struct trial *trial)
{
	const struct zcoll_problem *call = &trial->call;

	if (zcoll_algorithm_follows_tree(trial->algorithm, call) &&
	    !(call->ordered && trial->topology.interleaved))
		return ZCOLL_ORDER_TREE;
	if ((trial->algorithm & ZCOLL_PLANNER_MASK) == ZCOLL_RING)
		return ZCOLL_ORDER_ANY;
	return ZCOLL_ORDER_FLAT;
}

static void prove(struct trial *trial)
{
	const struct zcoll_problem *call = &trial->call;
	int ranks = trial->topology.size, err = 0;
	char name[ZCOLL_ALGORITHM_NAME_SIZE];

	if (zcoll_algorithm_refusal(trial->algorithm, call))
		return;
	for (int rank = 0; rank < ranks && !err; rank++) {
		struct zcoll_problem *problem = &trial->problems[rank];
		size_t *row = trial->bounds + 2 * rank * (ranks + 1);

		*problem = *call;
		problem->rank = rank;
		if (call->uneven)
			make_uneven(problem, row, row + ranks + 1);
		err = zcoll_steps_make(&trial->plans[rank], trial->algorithm,
				       problem);
	}
	if (!err)
		err = zcoll_steps_prove(trial->plans, trial->problems,
					promised_order(trial));
	for (int rank = 0; rank < ranks; rank++)
		zcoll_steps_free(&trial->plans[rank]);
	if (!err) {
		trial->proved++;
		return;
	}
	trial->failed++;
	printf("FAILED %s%s%s by %s, %d ranks on %s, count %zu, root %d: %s\n",
	       call->scaled ? "scaled " : "", call->uneven ? "uneven " : "",
	       traits_of(call)->name,
	       zcoll_algorithm_name(trial->algorithm, name), ranks,
	       layout_names[trial->layout], call->count, call->root,
	       inner_error());
}

/* Chooses a count that more than fills every piece; with @few, one that does not. */
static void choose_counts(struct trial *trial, bool few)
{
	struct zcoll_problem *call = &trial->call;
	const struct zcoll_traits *traits = traits_of(call);
	size_t ranks = trial->topology.size;
	bool many = ranks > MANY_RANKS;

	if (traits->in_blocks || traits->out_blocks || traits->scans)
		call->slice = many || few ? 1 : 2;
	else
		call->slice = few ? 2 : ranks + 1;
	call->count = call->slice;
	if (!(trial->algorithm & ZCOLL_PIPELINED))
		return;
	/* With one slice more than there are lanes, scratch space is reused. */
	if (few && !many)
		call->count += ZCOLL_PIPELINE_LANES * call->slice;
	else
		call->count++;
}

/* The hash @turn picks the variant, so that a range of job sizes covers all of them. */
static void try_algorithm(struct trial *trial, enum zcoll_pattern pattern)
{
	const struct zcoll_traits *traits = &zcoll_patterns[pattern];
	int ranks = trial->topology.size;
	uint64_t turn = hash_mix(hash_mix(ranks, trial->algorithm),
				 pattern * NR_LAYOUTS + trial->layout);
	struct zcoll_problem uneven;
	bool has_uneven;

	/* Each element is large enough to be a stripe. */
	trial->call = (struct zcoll_problem){
		.topology = &trial->topology,
		.pattern = pattern,
		.size = ZCOLL_MIN_STRIPE,
		.acc_size = 2 * ZCOLL_MIN_STRIPE,
		.scaled = traits->reduces && turn & 1,
	};
	if (traits->root_gives || traits->root_takes)
		trial->call.root = (int)((turn >> 8) % ranks);
	choose_counts(trial, ranks <= MANY_RANKS && !(turn & 6));
	uneven = trial->call;
	uneven.uneven = true;
	uneven.slice = 2;
	has_uneven = (traits->in_blocks || traits->out_blocks) &&
		     !zcoll_algorithm_refusal(trial->algorithm, &uneven);
	if (!has_uneven || ranks <= MANY_RANKS || turn & 8)
		prove(trial);
	trial->call = uneven;
	if (has_uneven && (ranks <= MANY_RANKS || !(turn & 8)))
		prove(trial);
}

/*
 * Above FEW_RANKS, tries each planner alone, by nodes, and with all transforms,
 * on one layout each.
 */
static bool suits(int algorithm, enum layout layout, int ranks)
{
	int transforms = algorithm & ~ZCOLL_PLANNER_MASK;
	bool doubling = (algorithm & ZCOLL_PLANNER_MASK) == ZCOLL_DOUBLING;

	if (ranks <= FEW_RANKS)
		return true;
	if (!transforms)
		return layout == ONE_NODE;
	if (transforms == ZCOLL_BY_NODES)
		return ranks <= MANY_RANKS &&
		       layout == (ranks % 2 ? EVEN_NODES : INTERLEAVED);
	if (transforms != (ZCOLL_BY_NODES | ZCOLL_PIPELINED | ZCOLL_STRIPED))
		return false;
	/* Interleaved nodes are uneven too, but doubling cannot scan them. */
	return layout ==
	       (ranks > MANY_RANKS && !doubling ? INTERLEAVED : UNEVEN_NODES);
}

static void try_layout(struct trial *trial, const struct plan_options *options)
{
	for (int algorithm = 1; algorithm < ZCOLL_ALGORITHM_LIMIT;
	     algorithm++) {
		if (options->algorithm > 0 ? algorithm != options->algorithm :
					     !suits(algorithm, trial->layout,
						    trial->topology.size))
			continue;
		trial->algorithm = algorithm;
		for (int pattern = 0; pattern < ZCOLL_NR_PATTERNS; pattern++)
			if (options->pattern < 0 || pattern == options->pattern)
				try_algorithm(trial, pattern);
	}
}

static void try_ranks(struct trial *trial, const struct plan_options *options,
		      int ranks)
{
	int labels[MAX_PROVED_RANKS];

	for (trial->layout = 0; trial->layout < NR_LAYOUTS; trial->layout++) {
		lay_out(labels, ranks, trial->layout);
		if (zcoll_topology_init(&trial->topology, ranks, labels,
					2 + ranks % 2))
			out_of_memory();
		try_layout(trial, options);
		zcoll_topology_free(&trial->topology);
	}
}

int plan_check(const struct plan_options *options)
{
	size_t most = options->max_ranks;
	struct trial trial = {
		.problems = zeroed(most, sizeof(*trial.problems)),
		.plans = zeroed(most, sizeof(*trial.plans)),
		.bounds = zeroed(2 * most * (most + 1), sizeof(*trial.bounds)),
	};

	/* Each proof would give its memory back, and the next fault it in. */
	mallopt(M_TRIM_THRESHOLD, INT_MAX);
	mallopt(M_MMAP_THRESHOLD, 32 * MIB);
	for (int ranks = options->min_ranks; ranks <= options->max_ranks;
	     ranks++)
		try_ranks(&trial, options, ranks);
	free(trial.problems);
	free(trial.plans);
	free(trial.bounds);
	if (!trial.proved && !trial.failed)
		return usage_error("that algorithm does not do that operation");
	printf("%llu plans proved, %llu failed\n",
	       (unsigned long long)trial.proved,
	       (unsigned long long)trial.failed);
	return trial.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
