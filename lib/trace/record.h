/* SPDX-License-Identifier: MIT */
/* An event in the form that tracepoints and probes share. */
#ifndef ZCOLL_TRACE_RECORD_H
#define ZCOLL_TRACE_RECORD_H

#include <linux/zcoll.h>

#include "trace/trace.h"

/* Fills in @record. False if events of that kind have none. */
bool zcoll_trace_describe(struct zcoll_trace_record *record,
			  const struct zcoll_trace_event *event, bool ended);

#endif /* ZCOLL_TRACE_RECORD_H */
