/* SPDX-License-Identifier: MIT */
/*
 * Shows tools the waits of this process's threads that belong to no
 * communicator.
 */
#ifndef ZCOLL_COMM_ACTIVITY_H
#define ZCOLL_COMM_ACTIVITY_H

#include <stdbool.h>

/*
 * Replaces the calling thread's activity, or with NULL ends it. Nothing is
 * recorded if the process has no flight recorder, or if no entry is free.
 */
void zcoll_activity_set(const char *what);

/* Whether the calling thread has a recorded activity. */
bool zcoll_activity_is_set(void);

/* Called in a forked child, which will have a new flight recorder. */
void zcoll_activity_forget(void);

#endif /* ZCOLL_COMM_ACTIVITY_H */
