/* SPDX-License-Identifier: MIT */
/* Tells the event source of communicators and their operations. */
#ifndef ZCOLL_COLL_INSTRUMENT_H
#define ZCOLL_COLL_INSTRUMENT_H

#include "p2p/batch.h"
#include "coll/schedule.h"

/* @comm is whole, and no group. @parent is NULL unless it is made from another. */
void zcoll_instrument_open(struct zcoll_comm *comm,
			   const struct zcoll_comm *parent);
void zcoll_instrument_close(struct zcoll_comm *comm);
void zcoll_instrument_rename(struct zcoll_comm *comm, const char *name);

/* Lasts as long as @schedule, which may be NULL. */
const char *zcoll_instrument_algorithm(const struct zcoll_comm *comm,
				       const struct zcoll_call *call,
				       struct zcoll_schedule *schedule);

/* These set @event->sinks, and do no more if there are none. */
void zcoll_instrument_collective(struct zcoll_trace_event *event,
				 struct zcoll_comm *comm,
				 const struct zcoll_call *call,
				 struct zcoll_schedule *schedule,
				 struct zcoll_task *task);
void zcoll_instrument_batch(struct zcoll_trace_event *event,
			    struct zcoll_comm *comm,
			    const struct zcoll_batch *batch);

void zcoll_instrument_end(struct zcoll_trace_event *event, int err);

#endif /* ZCOLL_COLL_INSTRUMENT_H */
