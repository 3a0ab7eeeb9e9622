/* SPDX-License-Identifier: MIT */
/*
 * Tells a profiler plugin of a call, on the caller's thread, as it is enqueued.
 * Each function returns the call's tasks, which the caller frees once it has run;
 * or NULL if nothing more is to be told. @comm is no group.
 */
#ifndef ZCOLL_COMM_HERALD_H
#define ZCOLL_COMM_HERALD_H

#include "comm/batch.h"
#include "comm/program.h"
#include "trace/task.h"

/* The others may be called only if this holds. */
static inline bool zcoll_has_plugin(const struct zcoll_comm *comm)
{
	return unlikely(zcoll_plugin_of(&comm->trace));
}

struct zcoll_task *zcoll_profiler_collective(const struct zcoll_comm *comm,
					     const struct zcoll_call *call,
					     struct zcoll_schedule *schedule);

/* One task for each message. */
struct zcoll_task *zcoll_profiler_batch(const struct zcoll_comm *comm,
					const struct zcoll_batch *batch);

#endif /* ZCOLL_COMM_HERALD_H */
