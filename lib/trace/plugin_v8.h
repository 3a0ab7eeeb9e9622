/* SPDX-License-Identifier: MIT */
/* Presents a profiler plugin of version 8 as one of version 7. */
#ifndef ZCOLL_TRACE_PLUGIN_V8_H
#define ZCOLL_TRACE_PLUGIN_V8_H

#include "trace/nccl.h"

/* Once a process. The result lacks the functions that @table lacks. */
const struct nccl_profiler *
zcoll_plugin_adapt_v8(const struct nccl_profiler_v8 *table);

#endif /* ZCOLL_TRACE_PLUGIN_V8_H */
