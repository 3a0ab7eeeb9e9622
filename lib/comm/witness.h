/* SPDX-License-Identifier: MIT */
/* Tells the event source of communicators and their operations. */
#ifndef ZCOLL_COMM_WITNESS_H
#define ZCOLL_COMM_WITNESS_H

#include "comm/batch.h"
#include "comm/program.h"

/* @comm is whole, and no group. @parent is NULL unless it is made from another. */
void zcoll_witness_open(struct zcoll_comm *comm,
			const struct zcoll_comm *parent);
void zcoll_witness_close(struct zcoll_comm *comm);
void zcoll_witness_rename(struct zcoll_comm *comm, const char *name);

/* Lasts as long as @program, which may be NULL. */
const char *zcoll_witness_algorithm(const struct zcoll_comm *comm,
				    const struct zcoll_call *call,
				    struct zcoll_program *program);

/* These set @event->sinks, and do no more if there are none. */
void zcoll_witness_collective(struct zcoll_trace_event *event,
			      struct zcoll_comm *comm,
			      const struct zcoll_call *call,
			      struct zcoll_program *program,
			      struct zcoll_task *task);
void zcoll_witness_batch(struct zcoll_trace_event *event,
			 struct zcoll_comm *comm,
			 const struct zcoll_batch *batch);

void zcoll_witness_end(struct zcoll_trace_event *event, int err);

#endif /* ZCOLL_COMM_WITNESS_H */
