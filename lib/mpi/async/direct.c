// SPDX-License-Identifier: MIT
/* Non-blocking calls by the fast path; see direct.h. */
#include <zcoll/coroutine.h>

#include "mpi/async/direct.h"
#include "mpi/async/progress.h"
#include "mpi/calls/fast_path.h"

/* A request with a coroutine and an empty operation, or NULL. A call takes it for itself. */
static struct request *ready;

/* The start of a run, which is valid until it is first suspended. */
struct start {
	struct request *request;
	const struct comm *comm;
	const struct args *args;
};

static void run(void *arg)
{
	const struct start *start = arg;
	struct request *request = start->request;

	request->result = fast_run(start->comm, start->args);
	if (unlikely(request->result) && request->comm)
		progress_note_failure(request);
}

static void drop(struct request *request)
{
	zcoll_coroutine_destroy(request->coroutine);
	request->coroutine = NULL;
	request_put(request);
}

static struct request *make_ready(struct comm *comm)
{
	const struct args nothing = { .call = CALL_BARRIER,
				      .form = NONBLOCKING };
	struct request *request = request_get(comm_handle(comm));

	if (operation_init(&request->op, &nothing, comm, &request->room) ||
	    progress_get_coroutine(&request->coroutine)) {
		drop(request);
		return NULL;
	}
	operation_keep_memory(&request->op);
	return request;
}

int direct_start(struct comm *comm, const struct args *args)
{
	struct request *request =
		__atomic_exchange_n(&ready, NULL, __ATOMIC_ACQUIRE) ?:
			make_ready(comm);
	int result;

	if (unlikely(!request))
		return NOT_TRIED;
	if (zcoll_coroutine_start(request->coroutine, run,
				  &(struct start){ request, comm, args })) {
		request->op.args = *args;
		request->op.comm = request->comm = comm_get(comm);
		*args->request = request->handle;
		progress_post(request);
		return 0;
	}
	result = request->result;
	request = __atomic_exchange_n(&ready, request, __ATOMIC_ACQ_REL);
	if (unlikely(request))
		drop(request);
	/* A program may wait on the request of a call that failed. */
	*args->request = likely(!result) ? request_always_complete(args->comm) :
					   host.request_null;
	return result;
}

void direct_forget(void)
{
	ready = NULL;
}
