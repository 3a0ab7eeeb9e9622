/* SPDX-License-Identifier: MIT */
/* A schedule is the way in which one call will run, decided before its turn. */
#ifndef ZCOLL_COLL_SCHEDULE_H
#define ZCOLL_COLL_SCHEDULE_H

#include "core/comm.h"

enum zcoll_method {
	ZCOLL_ON_NODE, /* the same-node engine alone */
	ZCOLL_IN_AGREEMENT, /* the agreement across nodes completes it */
	ZCOLL_IN_CHUNKS, /* local and network phases; see multinode/chunked.h */
	ZCOLL_BY_RELAY,
	ZCOLL_BY_PLAN,
	ZCOLL_BY_USER_PLAN,
};

/*
 * All zeroes is ZCOLL_ON_NODE. It has a reference to the plan that its method
 * needs.
 */
struct zcoll_schedule {
	enum zcoll_method method;
	struct zcoll_cached_plan *plan;
	struct zcoll_plan *user_plan;
};

/* Returns an &enum zcoll_pattern, or -1 if no planner has the operation. */
int zcoll_pattern_of(enum zcoll_opcode opcode);

/* The caller frees @topology. */
int zcoll_comm_topology(const struct zcoll_comm *comm,
			struct zcoll_topology *topology);

/*
 * Returns -EINVAL, with a message that starts with @what, unless @name is an
 * algorithm.
 */
int zcoll_schedule_check_algorithm(const char *what, const char *name);

/*
 * Decides how @call runs, and sets the algorithm in its signature. @algorithm is
 * the caller's choice, or NULL. No other rank is involved, so an error leaves the
 * communicator as it was, and @schedule empty. @comm may be a group.
 */
int zcoll_schedule_init(struct zcoll_schedule *schedule,
			struct zcoll_comm *comm, struct zcoll_call *call,
			const char *algorithm);

/*
 * Counts the call, agrees on it and runs it. @comm is what the schedule was made
 * for, or a member of that, and the call has the turn. May be repeated.
 */
int zcoll_schedule_run(const struct zcoll_schedule *schedule,
		       struct zcoll_comm *comm, const struct zcoll_call *call);

/* The algorithm's name in traces. It lasts as long as @schedule. */
const char *zcoll_schedule_name(const struct zcoll_schedule *schedule,
				const struct zcoll_comm *comm,
				const struct zcoll_call *call);

void zcoll_schedule_free(struct zcoll_schedule *schedule);

#endif /* ZCOLL_COLL_SCHEDULE_H */
