/* SPDX-License-Identifier: MIT */
/* Reading the state of another process from /proc. */
#ifndef ZCOLL_BASE_PROC_H
#define ZCOLL_BASE_PROC_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define ZCOLL_STAT_TEXT 128

/*
 * Returns the fields of /proc/PID/stat from the state on (the parent is next),
 * or NULL. They follow a name that may itself contain a ')'.
 */
static inline const char *zcoll_process_stat(int pid,
					     char text[ZCOLL_STAT_TEXT])
{
	const char *end;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	if (!zcoll_read_file(path, text, ZCOLL_STAT_TEXT))
		return NULL;
	end = strrchr(text, ')');
	return end && end[1] && end[2] ? end + 2 : NULL;
}

/* Whether @pid is stopped by a signal or a debugger. */
static inline bool zcoll_process_stopped(int pid)
{
	char text[ZCOLL_STAT_TEXT];
	const char *state = zcoll_process_stat(pid, text);

	return state && (*state == 'T' || *state == 't');
}

/* Returns the parent of @pid, or 0 if it has none or has exited. */
static inline int zcoll_process_parent(int pid)
{
	char text[ZCOLL_STAT_TEXT];
	const char *state = zcoll_process_stat(pid, text);

	return state ? (int)strtol(state + 1, NULL, 10) : 0;
}

#endif /* ZCOLL_BASE_PROC_H */
