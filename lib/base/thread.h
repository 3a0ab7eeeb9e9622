/* SPDX-License-Identifier: MIT */
/* Starting the library's own threads. */
#ifndef ZCOLL_BASE_THREAD_H
#define ZCOLL_BASE_THREAD_H

#include <pthread.h>

/* The thread blocks all signals, so the program's handlers never run on it. */
int zcoll_thread_start(pthread_t *thread, void *(*run)(void *unused),
		       const char *name);

#endif /* ZCOLL_BASE_THREAD_H */
