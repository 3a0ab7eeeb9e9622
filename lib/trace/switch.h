/* SPDX-License-Identifier: MIT */
/* What a call on the fast path looks at, to see if anyone has begun to listen. */
#ifndef ZCOLL_TRACE_SWITCH_H
#define ZCOLL_TRACE_SWITCH_H

#include "trace/trace.h"

static ALWAYS_INLINE bool
zcoll_trace_switched_on(const struct zcoll_trace_comm *comm)
{
	(void)comm;
	return false;
}

#endif /* ZCOLL_TRACE_SWITCH_H */
