/* SPDX-License-Identifier: MIT */
/* What /proc says of another process. */
#ifndef ZCOLL_BASE_PROC_H
#define ZCOLL_BASE_PROC_H

#include <stdio.h>
#include <string.h>

#include "base/util.h"

/* By a signal or a debugger. The state follows the name, which may hold a ')'. */
static inline bool zcoll_process_stopped(int pid)
{
	char path[32], text[128];
	const char *end;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	if (!zcoll_read_file(path, text, sizeof(text)))
		return false;
	end = strrchr(text, ')');
	return end && end[1] && (end[2] == 'T' || end[2] == 't');
}

#endif /* ZCOLL_BASE_PROC_H */
