/* SPDX-License-Identifier: MIT */
/*
 * A schedule is a plan bound to one call. It runs by point-to-point transfers,
 * in place of the node's own algorithms.
 */
#ifndef ZCOLL_COLL_SCHEDULE_H
#define ZCOLL_COLL_SCHEDULE_H

#include "core/comm.h"

struct zcoll_problem;
struct zcoll_schedule;
struct zcoll_topology;

/* Returns an &enum zcoll_pattern, or -1 if no planner has the operation. */
int zcoll_pattern_of(enum zcoll_opcode opcode);

/* The caller frees @topology. */
int zcoll_comm_topology(const struct zcoll_comm *comm,
			struct zcoll_topology *topology);

void zcoll_problem_set_arithmetic(struct zcoll_problem *problem,
				  enum zcoll_type type,
				  enum zcoll_reduction reduction);

/*
 * Returns -EINVAL, with a message that starts with @what, unless @name is an
 * algorithm.
 */
int zcoll_schedule_check_algorithm(const char *what, const char *name);

/*
 * Plans @call, which must outlive the schedule, and sets the algorithm in its
 * signature. @algorithm is the caller's choice, or NULL. @schedule is set to
 * NULL if the node should run the call. No other rank is involved, so an error
 * leaves the communicator as it was.
 */
int zcoll_schedule_create(struct zcoll_comm *comm, struct zcoll_call *call,
			  const char *algorithm,
			  struct zcoll_schedule **schedule);

/*
 * Counts the call, agrees on it and runs it. @comm has the ranks that the
 * schedule was made for, and the call has the turn. May be repeated.
 */
int zcoll_schedule_run(struct zcoll_schedule *schedule,
		       struct zcoll_comm *comm);

/* The name of its algorithm, which lasts as long as @schedule. */
const char *zcoll_schedule_name(struct zcoll_schedule *schedule);

void zcoll_schedule_destroy(struct zcoll_schedule *schedule);

#endif /* ZCOLL_COLL_SCHEDULE_H */
