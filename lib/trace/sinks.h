/* SPDX-License-Identifier: MIT */
/* The sinks that receive trace events. */
#ifndef ZCOLL_TRACE_SINKS_H
#define ZCOLL_TRACE_SINKS_H

#include <linux/zcoll.h>

#include "trace/trace.h"

extern const struct zcoll_sink zcoll_file_sink;
extern const struct zcoll_sink zcoll_plugin_sink;
extern const struct zcoll_sink zcoll_probes_sink;
extern const struct zcoll_sink zcoll_tracepoints_sink;

/* The form that tracepoints and probes take. False if @event has none. */
bool zcoll_trace_describe(struct zcoll_trace_record *record,
			  const struct zcoll_trace_event *event, bool ended);

#endif /* ZCOLL_TRACE_SINKS_H */
