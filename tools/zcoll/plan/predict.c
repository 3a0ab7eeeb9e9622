// SPDX-License-Identifier: MIT
/* zcoll plan predict: prints the cost model's estimates. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "plan.h"

struct estimate {
	int algorithm;
	double seconds;
};

static void print_row(int algorithm, const struct zcoll_problem *problem,
		      const char *remark)
{
	const struct zcoll_traits *traits = traits_of(problem);
	double seconds = zcoll_algorithm_cost(algorithm, problem);
	uint64_t bytes = problem->count * problem->size;
	char name[ZCOLL_ALGORITHM_NAME_SIZE];

	if (traits->in_blocks || traits->out_blocks)
		bytes *= problem->topology->size;
	if (!zcoll_algorithm_follows_tree(algorithm, problem))
		remark = "  (off the tree)";
	printf("%14" PRIu64 " %14.2f %9.2f  %s%s\n", bytes, seconds * 1e6,
	       seconds > 0 ? (double)bytes / seconds * 1e-9 : 0,
	       zcoll_algorithm_name(algorithm, name), remark);
}

static int compare_estimates(const void *a, const void *b)
{
	const struct estimate *x = a, *y = b;

	return COMPARE(x->seconds, y->seconds) ?: x->algorithm - y->algorithm;
}

/* Whether one of its transforms changes nothing here. */
static bool has_idle_transform(int algorithm,
			       const struct zcoll_problem *problem)
{
	const struct zcoll_topology *topology = problem->topology;

	if (algorithm & ZCOLL_BY_NODES &&
	    (topology->nr_nodes == 1 || topology->widest == 1))
		return true;
	if (algorithm & ZCOLL_STRIPED &&
	    (topology->nr_nodes == 1 || topology->nr_rails == 1))
		return true;
	return algorithm & ZCOLL_PIPELINED &&
	       problem->count <= zcoll_problem_slice(problem, algorithm);
}

static void compare_algorithms(const struct zcoll_problem *problem)
{
	struct estimate estimates[ZCOLL_ALGORITHM_LIMIT];
	int chosen = zcoll_algorithm_choose(problem);
	size_t nr = 0;

	for (int i = 1; i < ZCOLL_ALGORITHM_LIMIT; i++)
		if (i == chosen || (!zcoll_algorithm_refusal(i, problem) &&
				    !has_idle_transform(i, problem)))
			estimates[nr++] = (struct estimate){
				i, zcoll_algorithm_cost(i, problem)
			};
	qsort(estimates, nr, sizeof(*estimates), compare_estimates);
	for (size_t i = 0; i < nr; i++)
		print_row(estimates[i].algorithm, problem,
			  estimates[i].algorithm == chosen ? "  (chosen)" : "");
}

static void sweep_sizes(int algorithm, struct zcoll_problem *problem)
{
	problem->count = SIZE_MAX;
	for (uint64_t bytes = 4; bytes <= 1024 * MIB; bytes *= 4) {
		if (count_for(problem, bytes) == problem->count)
			continue;
		problem->count = count_for(problem, bytes);
		print_row(algorithm > 0 ? algorithm :
					  zcoll_algorithm_choose(problem),
			  problem, "");
	}
}

int plan_predict(const struct plan_options *options,
		 struct zcoll_problem *problem)
{
	const struct zcoll_topology *topology = problem->topology;

	printf("# %s of %s: ranks %d, nodes %d, rails %d; estimates\n",
	       traits_of(problem)->name, zcoll_type_name(options->type),
	       topology->size, topology->nr_nodes, topology->nr_rails);
	printf("#%13s %14s %9s  %s\n", "bytes", "time (us)", "GB/s",
	       "algorithm");
	if (options->bytes < 0) {
		sweep_sizes(options->algorithm, problem);
		return EXIT_SUCCESS;
	}
	problem->count = count_for(problem, options->bytes);
	if (options->algorithm > 0)
		print_row(options->algorithm, problem, "");
	else
		compare_algorithms(problem);
	return EXIT_SUCCESS;
}
