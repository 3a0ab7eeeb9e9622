/* SPDX-License-Identifier: MIT */
/* Waits and tests, on any mix of our requests and the host's. */
#ifndef ZCOLL_MPI_ASYNC_COMPLETE_H
#define ZCOLL_MPI_ASYNC_COMPLETE_H

#include "mpi/async/progress.h"

enum quorum {
	QUORUM_ONE, /* there is one request */
	QUORUM_ALL,
	QUORUM_ANY,
	QUORUM_SOME,
};

enum manner {
	MANNER_WAIT,
	MANNER_TEST,
	MANNER_LOOK, /* as MPI_Request_get_status(), which leaves requests as they are */
};

/* @index is also the count of a call for some. What a call lacks is NULL. */
struct completion {
	enum quorum quorum;
	enum manner manner;
	int nr;
	handle *requests;
	int *flag;
	int *index;
	int *indices;
	void *statuses;
};

/* If not, none of a program's requests is ours, and nothing of ours needs progress. */
static inline bool requests_exist(void)
{
	return load_relaxed(&nr_requests);
}

int complete_slowly(const struct completion *call);

/* Returns the MPI result, or PASS if the host can do the call as it is. */
static ALWAYS_INLINE int complete(const struct completion *call)
{
	const struct request *shared = load_acquire(&complete_request);

	if (call->quorum != QUORUM_ONE || call->manner != MANNER_WAIT ||
	    !shared || !call->requests || *call->requests != shared->handle)
		return complete_slowly(call);
	*call->requests = host.request_null;
	return call->statuses == ABI_STATUS_IGNORE ? 0 : PASS;
}

#endif /* ZCOLL_MPI_ASYNC_COMPLETE_H */
