/* SPDX-License-Identifier: MIT */
/*
 * The version of the format that zcoll trace writes and zcoll report reads.
 * Documentation/user/profiling.md defines the format.
 */
#ifndef ZCOLL_TOOL_TRACE_VERSION_H
#define ZCOLL_TOOL_TRACE_VERSION_H

#define TRACE_MAJOR 1
#define TRACE_MINOR 0

#endif /* ZCOLL_TOOL_TRACE_VERSION_H */
