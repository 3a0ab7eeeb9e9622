/* SPDX-License-Identifier: MIT */
/* The sinks that receive trace events. */
#ifndef ZCOLL_TRACE_SINKS_H
#define ZCOLL_TRACE_SINKS_H

#include "trace/trace.h"

extern const struct zcoll_sink zcoll_file_sink;
extern const struct zcoll_sink zcoll_probes_sink;
extern const struct zcoll_sink zcoll_tracepoints_sink;

extern const struct zcoll_sink *const zcoll_sinks[ZCOLL_NR_SINKS];

#endif /* ZCOLL_TRACE_SINKS_H */
