// SPDX-License-Identifier: MIT
/* Starting the library's own threads. */
#include <signal.h>
#include <string.h>

#include "base/error.h"
#include "base/thread.h"

int zcoll_thread_start(pthread_t *thread, void *(*run)(void *unused),
		       const char *name)
{
	sigset_t all, old;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		return zcoll_error(-err, "cannot start thread %s: %s", name,
				   strerror(err));
	pthread_setname_np(*thread, name);
	return 0;
}
