/* SPDX-License-Identifier: MIT */
/*
 * The inline check by which the fast path sees that tracing has been enabled.
 */
#ifndef ZCOLL_TRACE_SWITCH_H
#define ZCOLL_TRACE_SWITCH_H

#include "trace/trace.h"

/* Tools count in it the USDT probes that they have attached to this process. */
extern unsigned short zcoll_probes_semaphore
	__attribute__((visibility("hidden")));

/* The enabled tracepoints. That sink's state points into a status area, or is NULL. */
static ALWAYS_INLINE uint64_t
zcoll_trace_tracepoints(const struct zcoll_trace_comm *comm)
{
	const uint64_t *word = comm->state[ZCOLL_SINK_KERNEL];

	return word ? load_relaxed(word) : 0;
}

static ALWAYS_INLINE bool
zcoll_trace_switched_on(const struct zcoll_trace_comm *comm)
{
	return zcoll_trace_tracepoints(comm) |
	       load_relaxed(&zcoll_probes_semaphore);
}

#endif /* ZCOLL_TRACE_SWITCH_H */
