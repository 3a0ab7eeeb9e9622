/* SPDX-License-Identifier: MIT */
/* Finds the plugin that ZCOLL_PROFILER_PLUGIN names, by NCCL's rules. */
#ifndef ZCOLL_TRACE_PLUGIN_LOAD_H
#define ZCOLL_TRACE_PLUGIN_LOAD_H

#include "trace/nccl.h"

/*
 * Sets @types to those that its version knows. NULL if none is named, or after a
 * notice. It is never unloaded, since it may have threads of its own.
 */
const struct nccl_profiler *zcoll_plugin_load(unsigned int *types);

#endif /* ZCOLL_TRACE_PLUGIN_LOAD_H */
