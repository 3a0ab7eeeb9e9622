/* SPDX-License-Identifier: MIT */
/* A plan as a user holds it. */
#ifndef ZCOLL_COLL_EXEC_PLAN_HANDLE_H
#define ZCOLL_COLL_EXEC_PLAN_HANDLE_H

#include "coll/exec/executor.h"

/**
 * struct zcoll_plan - nothing but @refs changes once it is @committed
 * @refs: the caller's, and one for each schedule
 * @committed: @steps are sorted and valid
 * @divisor: the user's, or 0
 * @problem: has @topology and the rank; the rest matters with an @algorithm
 * @algorithm: the planner that made exactly these steps, or 0
 * @annotation: the metadata of the plan as a whole
 * @builder: until the commit, the steps as they were added, in any order of
 *           lanes; and the first error in adding one
 * @annotations: the metadata of steps; see &struct zcoll_executor_args
 */
struct zcoll_plan {
	size_t refs;
	bool committed;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	unsigned int divisor;
	struct zcoll_topology topology;
	struct zcoll_problem problem;
	int algorithm;
	struct zcoll_annotation annotation;
	struct zcoll_steps steps;
	struct zcoll_plan_builder {
		struct zcoll_step *step;
		size_t nr;
		int err;
		char *message;
	} builder;
	struct zcoll_annotation *annotations;
	size_t nr_annotations;
};

/* Copies @meta, strings and all, to one allocation at @annotation->meta. */
int zcoll_annotation_init(struct zcoll_annotation *annotation,
			  const struct zcoll_meta *meta, size_t nr);

struct zcoll_plan *zcoll_plan_get(struct zcoll_plan *plan);
void zcoll_plan_put(struct zcoll_plan *plan);

#endif /* ZCOLL_COLL_EXEC_PLAN_HANDLE_H */
