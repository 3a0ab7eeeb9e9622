/* SPDX-License-Identifier: MIT */
/* Runs a collective among one rank of each node, as a phase of a call. */
#ifndef ZCOLL_COLL_EXEC_AMONG_NODES_H
#define ZCOLL_COLL_EXEC_AMONG_NODES_H

#include "coll/exec/executor.h"

/**
 * struct zcoll_phase - a collective whose members are the nodes
 * @pattern: the operation
 * @share: on a node of n ranks, the member is its rank @share % n
 * @sharers: how many ranks of a node run such a phase at once; the same on all
 * @root: a node
 * @count: elements in a block; if @uneven, in a buffer that has no bounds
 * @uneven: blocks differ in length; see &struct zcoll_problem
 * @in_bounds: by node, in bytes of the call's type even if @partial
 * @out_bounds: the same for the output
 * @partial: @in holds partial results (zcoll_acc_type()), on all members
 * @in: may be @out, or our block of it, if their elements have one size
 * @out: a reduction leaves final results, of the call's type
 */
struct zcoll_phase {
	enum zcoll_pattern pattern;
	int share;
	int sharers;
	int root;
	size_t count;
	bool uneven;
	const size_t *in_bounds;
	const size_t *out_bounds;
	bool partial;
	struct zcoll_buf in;
	struct zcoll_buf out;
};

/* A phase that runs beside others, and the memory that is kept for the next. */
struct zcoll_phase_run {
	struct zcoll_executor executor;
	struct zcoll_cached_plan *plan;
	struct zcoll_scratch scratch;
	struct zcoll_tables tables;
};

/*
 * Starts @phase by the cheapest plan that follows the tree of the nodes. The caller
 * drives @run->executor, and then calls zcoll_phase_end(). @run starts zeroed.
 *
 * @call has the turn and has been agreed on; it gives the type, the reduction and the
 * options. Any two ranks run the phases that they share, and that have the same @number
 * below 65,536, in the same order. An error has failed the communicator.
 */
int zcoll_phase_start(struct zcoll_phase_run *run, struct zcoll_comm *comm,
		      const struct zcoll_call *call,
		      const struct zcoll_phase *phase, unsigned int number);
void zcoll_phase_end(struct zcoll_phase_run *run);
void zcoll_phase_run_free(struct zcoll_phase_run *run);

/* As zcoll_executor_announce(). */
int zcoll_phase_announce(struct zcoll_comm *comm, const struct zcoll_call *call,
			 const struct zcoll_phase *phase);

#endif /* ZCOLL_COLL_EXEC_AMONG_NODES_H */
