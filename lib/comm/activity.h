/* SPDX-License-Identifier: MIT */
/* Tells tools of the waits of this process's threads that are on no sheet. */
#ifndef ZCOLL_COMM_ACTIVITY_H
#define ZCOLL_COMM_ACTIVITY_H

#include <stdbool.h>

/*
 * Replaces the calling thread's activity; NULL only ends it. Nothing is written
 * down if the process has no board, or if the board has no room.
 */
void zcoll_activity_set(const char *what);

/* Whether the calling thread has one on the board. */
bool zcoll_activity_is_set(void);

/* In a forked child, whose board will be a new one. */
void zcoll_activity_forget(void);

#endif /* ZCOLL_COMM_ACTIVITY_H */
