/* SPDX-License-Identifier: MIT */
/* Runs the steps of any valid plan over a communicator's p2p context. */
#ifndef ZCOLL_COLL_EXEC_EXECUTOR_H
#define ZCOLL_COLL_EXEC_EXECUTOR_H

#include "core/comm.h"
#include "p2p/transfer_set.h"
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
 * @first_tag: added to the steps' tags
 * @scratch: NULL stands for the communicator's
 * @tables: likewise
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
	uint32_t first_tag;
	struct zcoll_scratch *scratch;
	struct zcoll_tables *tables;
};

/**
 * struct zcoll_executor - one run; its arrays are in the tables of @args
 * @args: what to run
 * @types: the element type of each buffer
 * @lanes: those that have steps
 * @xfers: the memory for those of all lanes
 * @slices: by step, the part of a scattered buffer that it transfers; or NULL
 * @iovs: the iov entries of @slices
 * @arithmetic: that of the call
 * @pending: the count of @transfers before the last pass over the lanes
 * @transfers: the set that @xfers are posted to
 */
struct zcoll_executor {
	struct zcoll_executor_args args;
	enum zcoll_type types[ZCOLL_NR_BUFFERS];
	struct zcoll_lane *lanes;
	size_t nr_lanes;
	struct zcoll_step_transfer *xfers;
	struct zcoll_buf *slices;
	struct zcoll_iov *iovs;

	struct zcoll_buf bufs[ZCOLL_NR_BUFFERS];
	struct zcoll_arithmetic arithmetic;
	size_t pending;
	struct zcoll_transfer_set transfers;
};

/* The type of ZCOLL_ACC. A user's function sees only the call's own. */
enum zcoll_type zcoll_acc_type(enum zcoll_type type,
			       enum zcoll_reduction reduction);

/*
 * The call has the turn, and the ranks have agreed on it. An error has failed the
 * communicator.
 */
int zcoll_executor_run(struct zcoll_comm *comm,
		       const struct zcoll_executor_args *args);

/*
 * The parts of zcoll_executor_run(), for a caller that has other work meanwhile.
 * Plans that run at once need different tags, scratch and tables. @x must stay
 * until it has finished, or a wait for its transfers has failed.
 */
int zcoll_executor_start(struct zcoll_executor *x, struct zcoll_comm *comm,
			 const struct zcoll_executor_args *args);

/*
 * Tells the current profiler task which transfers a plan will have. Such a caller does
 * so for all the plans of its call before it starts the first. No buffer is used.
 */
int zcoll_executor_announce(struct zcoll_comm *comm,
			    const struct zcoll_executor_args *args);

/* Starts all the steps that can start. Returns whether the plan has finished. */
bool zcoll_executor_advance(struct zcoll_executor *x);

/* After an advance that has not finished: waits until another may get further. */
int zcoll_executor_wait(struct zcoll_executor *x);

/*
 * Moves the communicator's transfers without waiting, if @x has any pending. Returns
 * whether something has moved. It may fail the communicator.
 */
bool zcoll_executor_poll(struct zcoll_executor *x);

/* The name of @call, which has the turn and has been counted, in messages. */
struct zcoll_op_name zcoll_running_name(const struct zcoll_comm *comm,
					const struct zcoll_call *call);

/* Fails the communicator, since an allocation for @call has failed with @err. */
int zcoll_fail_for_memory(struct zcoll_comm *comm,
			  const struct zcoll_call *call, int err);

#endif /* ZCOLL_COLL_EXEC_EXECUTOR_H */
