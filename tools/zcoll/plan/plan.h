/* SPDX-License-Identifier: MIT */
/* The options and the actions of zcoll plan. */
#ifndef ZCOLL_TOOL_PLAN_H
#define ZCOLL_TOOL_PLAN_H

#include <zcoll/zcoll.h>

#include "../common/cli.h"
#include "plan/problem.h"

/* A proof holds every rank's plan at once. */
#define MAX_PROVED_RANKS 2048

/* -1 stands for an option that was not given. */
struct plan_options {
	int min_ranks;
	int max_ranks;
	int nodes;
	int ranks_per_node;
	int rails;
	bool interleave;
	int pattern;
	int algorithm;
	enum zcoll_type type;
	int root;
	int rank;
	int64_t bytes;
	size_t slice;
	bool dot;
	struct zcoll_costs costs;
};

/* Each returns the exit status. */
int plan_check(const struct plan_options *options);
int plan_show(const struct plan_options *options,
	      struct zcoll_problem *problem);
int plan_predict(const struct plan_options *options,
		 struct zcoll_problem *problem);

/* Elements of a block, when the operation's larger buffer has @bytes. */
size_t count_for(const struct zcoll_problem *problem, uint64_t bytes);

#endif /* ZCOLL_TOOL_PLAN_H */
