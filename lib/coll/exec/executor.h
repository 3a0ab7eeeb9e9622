/* SPDX-License-Identifier: MIT */
/* Runs the steps of any valid plan over a communicator's p2p context. */
#ifndef ZCOLL_COLL_EXEC_EXECUTOR_H
#define ZCOLL_COLL_EXEC_EXECUTOR_H

#include "core/comm.h"
#include "plan/plan.h"

struct zcoll_executor;

/* The user's metadata, which the observer receives. */
struct zcoll_annotation {
	struct zcoll_meta *meta;
	size_t nr_meta;
};

/**
 * struct zcoll_executor_args - what to run, which outlives the executor
 * @steps: they stay within the buffers of @call
 * @annotations: a step's &zcoll_step.meta, unless 0, is one more than its index
 *             here
 * @call: has the buffers, the arithmetic and the options
 * @aside: the steps read a copy of the input, which the output overlaps
 */
struct zcoll_executor_args {
	const struct zcoll_steps *steps;
	const struct zcoll_annotation *annotations;
	const struct zcoll_call *call;
	bool aside;
};

/* The type of ZCOLL_ACC. A user's function sees only the call's own. */
enum zcoll_type zcoll_acc_type(enum zcoll_type type,
			       enum zcoll_reduction reduction);

int zcoll_executor_create(const struct zcoll_executor_args *args,
			  struct zcoll_executor **executor);

/*
 * The call has the turn, and the ranks have agreed on it. May be repeated. An
 * error has failed the communicator.
 */
int zcoll_executor_run(struct zcoll_executor *executor,
		       struct zcoll_comm *comm);

void zcoll_executor_destroy(struct zcoll_executor *executor);

#endif /* ZCOLL_COLL_EXEC_EXECUTOR_H */
