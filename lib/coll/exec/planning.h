/* SPDX-License-Identifier: MIT */
/* Gives a communicator's calls their plans, from its cache if possible. */
#ifndef ZCOLL_COLL_EXEC_PLANNING_H
#define ZCOLL_COLL_EXEC_PLANNING_H

#include "core/comm.h"

void zcoll_problem_set_arithmetic(struct zcoll_problem *problem,
				  enum zcoll_type type,
				  enum zcoll_reduction reduction);

/* Sets @topology to that of all ranks, which lasts as long as @comm. */
int zcoll_rank_topology(struct zcoll_comm *comm,
			const struct zcoll_topology **topology);

/* The same for the topology whose ranks are the nodes of @comm, if it has several. */
int zcoll_node_topology(struct zcoll_comm *comm,
			const struct zcoll_topology **topology);

/*
 * Sets @plan to a new reference. The topology of @problem is one of the above.
 * An @algorithm of 0 is the cost model's choice.
 */
int zcoll_plan_for(struct zcoll_comm *comm, int algorithm,
		   const struct zcoll_problem *problem,
		   struct zcoll_cached_plan **plan);

/* Frees the plans and what they run in. No call of @comm is running. */
void zcoll_planning_free(struct zcoll_comm *comm);

#endif /* ZCOLL_COLL_EXEC_PLANNING_H */
