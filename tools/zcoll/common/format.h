/* SPDX-License-Identifier: MIT */
/*
 * What zcoll trace, which writes traces, shares with zcoll report, which reads
 * them. Documentation/user/profiling.md defines the format.
 */
#ifndef ZCOLL_TOOL_FORMAT_H
#define ZCOLL_TOOL_FORMAT_H

#include <stdio.h>

#include "cli.h"

#define TRACE_MAJOR 1
#define TRACE_MINOR 0

/* Both write a byte that is not UTF-8 as the four characters \xNN. */
void write_json_text(FILE *to, const char *text);
/* Writes controls likewise, and fills or cuts to @width characters unless 0. */
void write_plain_text(FILE *to, const char *text, int width);

/* Like reallocarray(), but ends the program when memory runs out. */
void *resize(void *array, size_t nr, size_t size);
void *zeroed(size_t nr, size_t size);

/* Mends a heap, least on top, whose top has changed. A sorted array is a heap. */
void sift_down(void *heap, size_t nr, size_t size,
	       int (*compare)(const void *, const void *));

#endif /* ZCOLL_TOOL_FORMAT_H */
