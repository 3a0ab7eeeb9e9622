/* SPDX-License-Identifier: MIT */
/*
 * Tells a profiler plugin of a call, on the caller's thread, as it is enqueued.
 * Each function returns the call's tasks, which the caller frees once it has run;
 * or NULL if nothing more is to be told. @comm is no group.
 */
#ifndef ZCOLL_COLL_PROFILER_H
#define ZCOLL_COLL_PROFILER_H

#include "p2p/batch.h"
#include "coll/schedule.h"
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

#endif /* ZCOLL_COLL_PROFILER_H */
