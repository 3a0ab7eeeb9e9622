/* SPDX-License-Identifier: MIT */
/*
 * Every operation that is not on the plain path has one begin and one end event.
 * Both go to the caller's observer and to the trace sinks. The flight recorder is
 * separate, because the plain path writes it too.
 */
#ifndef ZCOLL_COLL_INSTRUMENT_H
#define ZCOLL_COLL_INSTRUMENT_H

#include "core/comm.h"

/*
 * The strings of @op_name and @options must last until the end event. @describe is
 * called only if a sink listens, to fill in the fields of @event->trace that depend
 * on the kind of operation.
 */
void zcoll_instrument_begin(struct zcoll_op_event *event,
			    struct zcoll_comm *comm,
			    const struct zcoll_op_name *op_name,
			    const struct zcoll_op_options *options,
			    size_t bytes,
			    void (*describe)(struct zcoll_op_event *event));
void zcoll_instrument_end(struct zcoll_op_event *event, int err);

/* The value for zcoll_trace_current() while the operation runs. */
static inline struct zcoll_trace_event *
zcoll_instrument_trace(struct zcoll_op_event *event)
{
	return event->trace.sinks ? &event->trace : NULL;
}

/* Adds the counts of @comm, which is not a group, to @stats. */
void zcoll_comm_count(struct zcoll_comm *comm, struct zcoll_stats *stats);

/*
 * Does so without the communicator's lock. This is for exit(), which may be called
 * by a signal handler that interrupted the lock's holder.
 */
void zcoll_comm_count_unlocked(const struct zcoll_comm *comm,
			       struct zcoll_stats *stats);

#endif /* ZCOLL_COLL_INSTRUMENT_H */
