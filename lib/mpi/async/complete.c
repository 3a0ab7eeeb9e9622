// SPDX-License-Identifier: MIT
/*
 * Waits and tests, on any mix of our requests and the host's. The host tests a copy of the
 * array in which ours are null. For those it gives the empty status that a collective has.
 */
#include <string.h>

#include "mpi/async/complete.h"
#include "mpi/report/stats.h"

#define REQUESTS_ON_STACK 16

/**
 * struct mix - a call, with its requests told apart
 * @ours: by index; NULL for the host's, and for one of ours that is not active
 * @theirs: the copy for the host
 * @hidden: by index, whether the copy is null in place of one of ours
 * @nr_theirs: how many of those are not null
 * @next: in a call for all, those of ours before this index are complete
 * @awaited: one of ours that was not complete at the last test, or NULL
 * @failed: one of ours has, in a call for several
 */
struct mix {
	const struct completion *call;
	struct request **ours;
	handle *theirs;
	bool *hidden;
	int nr_theirs;
	int next;
	struct request *awaited;
	bool failed;
};

static void *status_at(const struct completion *call, int index)
{
	if (call->statuses == ABI_STATUS_IGNORE)
		return call->statuses;
	return (char *)call->statuses + (size_t)index * ABI_STATUS_BYTES;
}

static void clear_status(void *status)
{
	if (status != ABI_STATUS_IGNORE)
		host.Wait(&(handle){ host.request_null }, status);
}

static void set_error(void *status, int err)
{
	if (status != ABI_STATUS_IGNORE)
		memcpy((char *)status + ABI_STATUS_ERROR_OFFSET, &err,
		       sizeof(err));
}

/* Returns the result of a complete request, of which the program is being told. */
static int tell(const struct completion *call, struct request *request,
		int index)
{
	return call->manner == MANNER_LOOK ?
		       request->result :
		       request_retire(request, &call->requests[index]);
}

/* The time of a test goes to one of the requests that it was for. */
static bool test_ours(struct request *request)
{
	uint64_t began;
	bool done;

	if (load_relaxed(&request->state) == REQUEST_COMPLETE)
		return true;
	began = stats_clock();
	done = request_test(request);
	stats_count(&request->op.args, 0, began);
	return done;
}

static void copy_back(const struct mix *mix)
{
	const struct completion *call = mix->call;

	for (int i = 0; call->manner != MANNER_LOOK && i < call->nr; i++)
		if (!mix->hidden[i])
			call->requests[i] = mix->theirs[i];
}

/* If any has failed, all @nr statuses need their errors, and the host may have set none. */
static int report_failure(const struct completion *call, int nr, int host_err)
{
	for (int i = 0; !host_err && i < nr; i++)
		set_error(status_at(call, i), 0);
	return host_err ?: ABI_ERR_IN_STATUS;
}

/* MPICH's MPI_Testall fails on a persistent collective, so a wait must not use it. */
static int ask_host_for_all(const struct mix *mix, int *done)
{
	const struct completion *call = mix->call;

	if (call->manner == MANNER_WAIT)
		return host.Waitall(call->nr, mix->theirs, call->statuses);
	return (call->manner == MANNER_LOOK ? host.Request_get_status_all :
					      host.Testall)(
		call->nr, mix->theirs, done, call->statuses);
}

static int test_all(struct mix *mix, int *done)
{
	const struct completion *call = mix->call;
	int err = 0;

	for (; mix->next < call->nr; mix->next++) {
		struct request *request = mix->ours[mix->next];

		if (request && !test_ours(request)) {
			mix->awaited = request;
			break;
		}
		mix->failed |= request && request->result;
	}
	*done = !mix->awaited;
	if (*done && (mix->nr_theirs || call->statuses != ABI_STATUS_IGNORE))
		err = ask_host_for_all(mix, done);
	if (!err && !*done)
		return 0;
	copy_back(mix);
	if (mix->failed)
		err = report_failure(call, call->nr, err);
	for (int i = 0; i < call->nr; i++) {
		int result = mix->ours[i] ? tell(call, mix->ours[i], i) : 0;

		if (mix->ours[i] && err)
			set_error(status_at(call, i), result);
	}
	return err;
}

static int test_any(struct mix *mix, int *done)
{
	const struct completion *call = mix->call;
	int err;

	for (int i = 0; i < call->nr; i++) {
		if (!mix->ours[i])
			continue;
		*done = test_ours(mix->ours[i]);
		if (*done) {
			*call->index = i;
			clear_status(call->statuses);
			return tell(call, mix->ours[i], i);
		}
		mix->awaited = mix->ours[i];
	}
	err = (call->manner == MANNER_LOOK ? host.Request_get_status_any :
					     host.Testany)(
		call->nr, mix->theirs, call->index, done, call->statuses);
	if (!err && *call->index == ABI_UNDEFINED && mix->awaited)
		*done = 0;
	if (err || *done)
		copy_back(mix);
	return err;
}

static int test_some(struct mix *mix, int *done)
{
	const struct completion *call = mix->call;
	int *nr = call->index, err;

	*nr = 0;
	err = (call->manner == MANNER_LOOK ? host.Request_get_status_some :
					     host.Testsome)(
		call->nr, mix->theirs, nr, call->indices, call->statuses);
	if (err || *nr > 0)
		copy_back(mix);
	for (int i = 0; i < call->nr; i++) {
		struct request *request = mix->ours[i];
		int result;

		if (!request)
			continue;
		*nr = *nr == ABI_UNDEFINED ? 0 : *nr;
		if (!test_ours(request)) {
			mix->awaited = request;
			continue;
		}
		result = tell(call, request, i);
		if (result)
			err = report_failure(call, *nr, err);
		clear_status(status_at(call, *nr));
		if (err)
			set_error(status_at(call, *nr), result);
		call->indices[(*nr)++] = i;
	}
	*done = *nr;
	return err;
}

static int test_one(struct mix *mix, int *done)
{
	const struct completion *call = mix->call;
	struct request *request = *mix->ours;

	if (mix->nr_theirs)
		return host.Test(call->requests, done, call->statuses);
	*done = !request || test_ours(request);
	if (!*done) {
		mix->awaited = request;
		return 0;
	}
	clear_status(call->statuses);
	return request ? tell(call, request, 0) : 0;
}

static int test(struct mix *mix, int *done)
{
	mix->awaited = NULL;
	switch (mix->call->quorum) {
	case QUORUM_ONE:
		return test_one(mix, done);
	case QUORUM_ALL:
		return test_all(mix, done);
	case QUORUM_ANY:
		return test_any(mix, done);
	default:
		return test_some(mix, done);
	}
}

/* Returns whether any is ours. */
static bool sort(struct mix *mix)
{
	const struct completion *call = mix->call;
	bool any = false;

	for (int i = 0; i < call->nr; i++) {
		struct request *request = request_find(call->requests[i]);

		mix->hidden[i] = request;
		any |= mix->hidden[i];
		mix->ours[i] = request && request_is_active(request) ? request :
								       NULL;
		mix->theirs[i] = request ? host.request_null :
					   call->requests[i];
		mix->nr_theirs += mix->theirs[i] != host.request_null;
	}
	return any;
}

/* A test that fails gets one more try, after a step of progress. */
static int run(struct mix *mix)
{
	const struct completion *call = mix->call;
	bool any_ours = sort(mix), waits = call->manner == MANNER_WAIT;
	int done = 0, err;

	if (!any_ours && (!waits || call->quorum != QUORUM_ONE)) {
		progress_poll();
		return PASS;
	}
	for (unsigned int step = 0;; step++) {
		uint64_t began;

		if (!any_ours && !load_relaxed(&progress_pending))
			return PASS;
		err = test(mix, &done);
		if (err || done || (!waits && step))
			break;
		began = stats_clock();
		if (waits) {
			progress_idle(step, mix->awaited);
		} else if (mix->awaited) {
			progress_poll();
			progress_drive_host(mix->awaited);
		}
		if (mix->awaited)
			stats_count(&mix->awaited->op.args, 0, began);
	}
	if (call->flag)
		*call->flag = !!done;
	return err;
}

int complete_slowly(const struct completion *call)
{
	struct request *ours[REQUESTS_ON_STACK];
	handle theirs[REQUESTS_ON_STACK];
	bool hidden[REQUESTS_ON_STACK];
	struct mix mix = {
		.call = call, .ours = ours, .theirs = theirs, .hidden = hidden
	};
	int result;

	if (call->nr < 1 || !call->requests)
		return PASS;
	if (likely(call->nr <= REQUESTS_ON_STACK))
		return run(&mix);
	mix.ours = host_must_alloc(
		host.self,
		call->nr * (sizeof(void *) + sizeof(handle) + sizeof(bool)));
	mix.theirs = (handle *)(mix.ours + call->nr);
	mix.hidden = (bool *)(mix.theirs + call->nr);
	result = run(&mix);
	free(mix.ours);
	return result;
}
