/* SPDX-License-Identifier: MIT */
/* What /proc says of another process. */
#ifndef ZCOLL_BASE_PROC_H
#define ZCOLL_BASE_PROC_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define ZCOLL_STAT_TEXT 128

/* The state, then the parent; or NULL. They follow a name that may hold a ')'. */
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

/* By a signal or a debugger. */
static inline bool zcoll_process_stopped(int pid)
{
	char text[ZCOLL_STAT_TEXT];
	const char *state = zcoll_process_stat(pid, text);

	return state && (*state == 'T' || *state == 't');
}

/* 0 if it has none, or has gone. */
static inline int zcoll_process_parent(int pid)
{
	char text[ZCOLL_STAT_TEXT];
	const char *state = zcoll_process_stat(pid, text);

	return state ? (int)strtol(state + 1, NULL, 10) : 0;
}

#endif /* ZCOLL_BASE_PROC_H */
