/* SPDX-License-Identifier: MIT */
/*
 * Reports a call to a profiler plugin, on the caller's thread, as the call is
 * enqueued. Each function returns the call's tasks, which the caller frees once
 * the call has run; or NULL if there is nothing more to report. @comm is not a
 * group.
 */
#ifndef ZCOLL_COLL_PROFILER_H
#define ZCOLL_COLL_PROFILER_H

#include "p2p/batch.h"
#include "coll/schedule.h"
#include "trace/task.h"

/* The functions below may be called only if this is true. */
static inline bool zcoll_has_plugin(const struct zcoll_comm *comm)
{
	return unlikely(zcoll_plugin_of(&comm->trace));
}

struct zcoll_task *
zcoll_profiler_collective(const struct zcoll_comm *comm,
			  const struct zcoll_call *call,
			  const struct zcoll_schedule *schedule);

/* Returns one task for each message. */
struct zcoll_task *zcoll_profiler_batch(const struct zcoll_comm *comm,
					const struct zcoll_batch *batch);

#endif /* ZCOLL_COLL_PROFILER_H */
