// SPDX-License-Identifier: MIT
/* zcoll plan show: prints plans as text, or as a graph for Graphviz. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "plan.h"
#include "plan/verify/proof.h"

#define DEFAULT_BYTES 4096
#define MAX_DRAWN_RANKS 256
#define MAX_SHOWN_SLICES 65536

static void print_place(const struct zcoll_step *step, struct zcoll_place place)
{
	static const char *const names[ZCOLL_NR_BUFFERS] = {
		[ZCOLL_IN] = "in",
		[ZCOLL_OUT] = "out",
		[ZCOLL_TMP] = "tmp",
		[ZCOLL_ACC] = "acc",
	};

	if (!place.buffer)
		printf("recv(%d)", step->peer);
	else if (step->count)
		printf("%s[%zu:%zu]", names[place.buffer], place.offset,
		       place.offset + step->count);
	else
		printf("nothing");
}

static void print_step(const struct zcoll_step *step)
{
	bool reduces = step->kind == ZCOLL_STEP_REDUCE ||
		       step->kind == ZCOLL_STEP_RECV_REDUCE;

	if (step->kind == ZCOLL_STEP_SEND)
		printf("send(%d)", step->peer);
	else
		print_place(step, step->to);
	printf(reduces ? " = reduce(" : " = ");
	print_place(step, step->left);
	if (step->kind == ZCOLL_STEP_RECV_REDUCE || step->right.buffer) {
		printf(", ");
		print_place(step, step->right);
	}
	if (reduces)
		putchar(')');
	if (zcoll_step_is_transfer(step) && step->tag)
		printf("  tag %u", step->tag);
	if (step->rail)
		printf("  rail %d", step->rail);
}

static bool starts_lane(const struct zcoll_steps *plan, size_t i)
{
	return !i || plan->step[i].lane != plan->step[i - 1].lane;
}

static void print_plan(const struct zcoll_steps *plan,
		       const struct zcoll_problem *problem)
{
	printf("rank %d on node %d: %zu steps, %zu bytes of scratch\n",
	       problem->rank, problem->topology->node[problem->rank], plan->nr,
	       plan->extent[ZCOLL_TMP] * problem->size +
		       plan->extent[ZCOLL_ACC] * problem->acc_size);
	for (size_t i = 0; i < plan->nr; i++) {
		if (!starts_lane(plan, i) && plan->step[i].fence)
			puts("       fence");
		if (starts_lane(plan, i) && plan->nr_lanes > 1)
			printf("  lane %u\n", plan->step[i].lane);
		printf("%5zu  ", i);
		print_step(&plan->step[i]);
		putchar('\n');
	}
}

/* Steps in the order that they start: a bold edge is a fence. */
static void draw_plan(const struct zcoll_steps *plan, int rank)
{
	printf("\tsubgraph cluster_%d {\n\t\tlabel=\"rank %d\";\n", rank, rank);
	for (size_t i = 0; i < plan->nr; i++) {
		printf("\t\tr%d_%zu [label=\"", rank, i);
		print_step(&plan->step[i]);
		puts("\"];");
		if (!starts_lane(plan, i))
			printf("\t\tr%d_%zu -> r%d_%zu [style=%s];\n", rank,
			       i - 1, rank, i,
			       plan->step[i].fence ? "bold" : "dotted");
	}
	puts("\t}");
}

static int draw_messages(const struct zcoll_steps *plans, int ranks)
{
	uint32_t *partners[MAX_DRAWN_RANKS] = {};
	int err = 0;

	for (int rank = 0; rank < ranks; rank++) {
		partners[rank] = calloc(plans[rank].nr + 1, sizeof(uint32_t));
		if (!partners[rank])
			err = zcoll_no_memory();
	}
	if (!err)
		err = zcoll_steps_pair(plans, ranks, partners);
	for (int rank = 0; rank < ranks; rank++) {
		for (size_t i = 0; !err && i < plans[rank].nr; i++)
			if (plans[rank].step[i].kind == ZCOLL_STEP_SEND)
				printf("\tr%d_%zu -> r%d_%u [color=blue, constraint=false];\n",
				       rank, i, plans[rank].step[i].peer,
				       partners[rank][i]);
		free(partners[rank]);
	}
	return err;
}

static void print_title(int algorithm, const struct zcoll_problem *problem)
{
	char name[ZCOLL_ALGORITHM_NAME_SIZE];

	printf("%s by %s: ranks %d, nodes %d, count %zu%s",
	       traits_of(problem)->name, zcoll_algorithm_name(algorithm, name),
	       problem->topology->size, problem->topology->nr_nodes,
	       problem->count,
	       zcoll_algorithm_follows_tree(algorithm, problem) ?
		       "" :
		       "; does not follow the reduction tree");
}

static int print_plans(int algorithm, struct zcoll_problem *problem, int first,
		       int end)
{
	print_title(algorithm, problem);
	putchar('\n');
	for (problem->rank = first; problem->rank < end; problem->rank++) {
		struct zcoll_steps plan = {};
		int err = zcoll_steps_make(&plan, algorithm, problem);

		if (err)
			return err;
		print_plan(&plan, problem);
		zcoll_steps_free(&plan);
	}
	return 0;
}

static int draw_plans(int algorithm, struct zcoll_problem *problem, int first,
		      int end)
{
	struct zcoll_steps plans[MAX_DRAWN_RANKS] = {};
	int err = 0;

	printf("digraph plan {\n\tnode [shape=box];\n\tlabel=\"");
	print_title(algorithm, problem);
	puts("\";");
	for (int rank = first; rank < end && !err; rank++) {
		problem->rank = rank;
		err = zcoll_steps_make(&plans[rank - first], algorithm,
				       problem);
		draw_plan(&plans[rank - first], rank);
	}
	if (!err && end - first > 1)
		err = draw_messages(plans, end);
	puts("}");
	for (int rank = first; rank < end; rank++)
		zcoll_steps_free(&plans[rank - first]);
	return err;
}

int plan_show(const struct plan_options *options, struct zcoll_problem *problem)
{
	int first = options->rank < 0 ? 0 : options->rank;
	int end = options->rank < 0 ? problem->topology->size : first + 1;
	int algorithm = options->algorithm;

	problem->count = count_for(
		problem, options->bytes < 0 ? DEFAULT_BYTES : options->bytes);
	if (algorithm < 0)
		algorithm = zcoll_algorithm_choose(problem);
	if (options->dot && end - first > MAX_DRAWN_RANKS)
		return usage_error("--dot draws up to %d ranks: give --rank",
				   MAX_DRAWN_RANKS);
	if (algorithm & ZCOLL_PIPELINED &&
	    problem->count / zcoll_problem_slice(problem, algorithm) >
		    MAX_SHOWN_SLICES)
		return usage_error(
			"more than %d slices: give fewer --bytes or a larger --slice",
			MAX_SHOWN_SLICES);
	if (!(options->dot ? draw_plans : print_plans)(algorithm, problem,
						       first, end))
		return EXIT_SUCCESS;
	print_error("%s", inner_error());
	return EXIT_FAILURE;
}
