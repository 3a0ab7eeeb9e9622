/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_API_LOADER_IDENTITY_H
#define SELFTESTS_API_LOADER_IDENTITY_H

#include <stdio.h>

#include <zcoll/loader.h>

/* The job, the worker and the global place, each as rank/size. */
static inline const char *identity(void)
{
	static char text[80];

	snprintf(text, sizeof(text), "%d/%d %d/%d %d/%d", zcoll_job_rank(),
		 zcoll_job_size(), zcoll_worker_rank(), zcoll_worker_size(),
		 zcoll_global_rank(), zcoll_global_size());
	return text;
}

#endif /* SELFTESTS_API_LOADER_IDENTITY_H */
