/* SPDX-License-Identifier: MIT */
/* Runs the steps of any valid plan over a communicator's p2p context. */
#ifndef ZCOLL_COLL_EXEC_EXECUTOR_H
#define ZCOLL_COLL_EXEC_EXECUTOR_H

#include "core/comm.h"
#include "plan/plan.h"

/* The user's metadata, which the observer receives. */
struct zcoll_annotation {
	struct zcoll_meta *meta;
	size_t nr_meta;
};

/**
 * struct zcoll_executor_args - what to run
 * @steps: they stay within @in and @out
 * @annotations: a step's &zcoll_step.meta, unless 0, is one more than its index
 *             here
 * @call: has the arithmetic and the options
 * @aside: the steps read a copy of the input, which the output overlaps
 * @among_nodes: a step's peer is a node, and stands for its owner of @share
 */
struct zcoll_executor_args {
	const struct zcoll_steps *steps;
	const struct zcoll_annotation *annotations;
	const struct zcoll_call *call;
	struct zcoll_buf in;
	struct zcoll_buf out;
	bool aside;
	bool among_nodes;
	int share;
};

/* The type of ZCOLL_ACC. A user's function sees only the call's own. */
enum zcoll_type zcoll_acc_type(enum zcoll_type type,
			       enum zcoll_reduction reduction);

/*
 * The call has the turn, and the ranks have agreed on it. This uses
 * @comm->scratch and @comm->tables. An error has failed the communicator.
 */
int zcoll_executor_run(struct zcoll_comm *comm,
		       const struct zcoll_executor_args *args);

/* The name of @call, which has the turn and has been counted, in messages. */
struct zcoll_op_name zcoll_running_name(const struct zcoll_comm *comm,
					const struct zcoll_call *call);

/* Fails the communicator, since an allocation for @call has failed with @err. */
int zcoll_fail_for_memory(struct zcoll_comm *comm,
			  const struct zcoll_call *call, int err);

#endif /* ZCOLL_COLL_EXEC_EXECUTOR_H */
