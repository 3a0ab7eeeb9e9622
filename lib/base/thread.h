/* SPDX-License-Identifier: MIT */
#ifndef ZCOLL_BASE_THREAD_H
#define ZCOLL_BASE_THREAD_H

#include <pthread.h>

/* It takes no signal, so that the program's handlers run where they did. */
int zcoll_thread_start(pthread_t *thread, void *(*run)(void *unused),
		       const char *name);

#endif /* ZCOLL_BASE_THREAD_H */
