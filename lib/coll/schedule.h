/* SPDX-License-Identifier: MIT */
/* A collective that runs as a plan over the links, instead of on the node. */
#ifndef ZCOLL_COLL_SCHEDULE_H
#define ZCOLL_COLL_SCHEDULE_H

#include "core/comm.h"

struct zcoll_problem;
struct zcoll_schedule;
struct zcoll_topology;

/* An &enum zcoll_pattern, or -1 if only the node runs the operation. */
int zcoll_pattern_of(enum zcoll_opcode opcode);

/* The caller frees @topology. */
int zcoll_comm_topology(const struct zcoll_comm *comm,
			struct zcoll_topology *topology);

void zcoll_problem_set_arithmetic(struct zcoll_problem *problem,
				  enum zcoll_type type,
				  enum zcoll_reduction reduction);

/* -EINVAL, with a message that starts with @what, unless @name is a planner. */
int zcoll_schedule_check_algorithm(const char *what, const char *name);

/*
 * Plans @call, which outlives the program, and sets its signature's algorithm.
 * @algorithm is the caller's choice, or NULL. Gives a NULL program if the node
 * should run the call. Local, so an error leaves the communicator as it was.
 */
int zcoll_schedule_create(struct zcoll_comm *comm, struct zcoll_call *call,
			  const char *algorithm,
			  struct zcoll_schedule **schedule);

/*
 * Counts the call, agrees on it and runs it. @comm has the ranks that the
 * program was made for, and it is this call's turn. May be repeated.
 */
int zcoll_schedule_run(struct zcoll_schedule *schedule,
		       struct zcoll_comm *comm);

/* Of its algorithm. Lasts as long as @schedule. */
const char *zcoll_schedule_name(struct zcoll_schedule *schedule);

void zcoll_schedule_destroy(struct zcoll_schedule *schedule);

#endif /* ZCOLL_COLL_SCHEDULE_H */
