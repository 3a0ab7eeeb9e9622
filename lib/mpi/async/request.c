// SPDX-License-Identifier: MIT
/* The life of a request; see request.h. */
#include <pthread.h>

#include "mpi/async/progress.h"
#include "mpi/calls/route.h"
#include "mpi/calls/run.h"
#include "mpi/error.h"
#include "mpi/report/notice.h"
#include "mpi/report/stats.h"
#include "mpi/report/verify.h"

#define HASH_BITS 12

size_t nr_requests;
struct request *complete_request;

/* Read without the lock: a chain only grows, until the host ends. */
static struct request *chains[1 << HASH_BITS];

/* Guards the lists, changes to the chains, and @frees_op. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list spares = LIST_INIT(spares);
static struct list live = LIST_INIT(live);

struct request *request_find(handle key)
{
	struct request *request =
		load_acquire(&chains[handle_hash(key, HASH_BITS)]);

	while (request && request->handle != key)
		request = request->next;
	return request && load_relaxed(&request->state) != REQUEST_SPARE ?
		       request :
		       NULL;
}

static int on_query(void *extra, void *status)
{
	(void)extra, (void)status;
	return 0;
}

static int on_free(void *extra)
{
	(void)extra;
	return 0;
}

static int on_cancel(void *extra, int complete)
{
	(void)extra, (void)complete;
	return 0;
}

static void create(handle comm)
{
	struct request *request = host_must_alloc(comm, sizeof(*request)),
		       **chain;

	if (host.Grequest_start(on_query, on_free, on_cancel, NULL,
				&request->handle)) {
		notice("the MPI library has no request left");
		host.Abort(comm, 1);
	}
	chain = &chains[handle_hash(request->handle, HASH_BITS)];
	pthread_mutex_lock(&lock);
	request->next = *chain;
	store_release(chain, request);
	list_add(&spares, &request->link);
	pthread_mutex_unlock(&lock);
}

struct request *request_get(handle comm)
{
	struct request *request;

	for (;;) {
		pthread_mutex_lock(&lock);
		request = list_first(&spares, struct request, link);
		if (likely(request))
			break;
		pthread_mutex_unlock(&lock);
		create(comm);
	}
	list_del(&request->link);
	list_add(&live, &request->link);
	store_relaxed(&nr_requests, nr_requests + 1);
	pthread_mutex_unlock(&lock);
	store_relaxed(&request->state, REQUEST_INACTIVE);
	request->adopted = false;
	request->result = 0;
	return request;
}

struct request *request_make_complete(handle comm)
{
	struct request *request = request_get(comm), *other = NULL;

	request->adopted = true;
	request->op.hosted = host.request_null;
	request->op.args = (struct args){ .form = NONBLOCKING };
	store_relaxed(&request->state, REQUEST_COMPLETE);
	if (__atomic_compare_exchange_n(&complete_request, &other, request,
					false, __ATOMIC_ACQ_REL,
					__ATOMIC_ACQUIRE))
		return request;
	request_put(request);
	return other;
}

bool requests_keep_op(handle op)
{
	struct request *request;

	pthread_mutex_lock(&lock);
	list_for_each(request, &live, link)
		if (op && load_relaxed(&request->user_op) == op)
			break;
	if (request)
		request->frees_op = true;
	pthread_mutex_unlock(&lock);
	return request;
}

void request_put(struct request *request)
{
	struct comm *comm = request->comm;
	handle op = request->user_op;
	bool frees_op;

	if (request == load_relaxed(&complete_request))
		return;
	if (!request->adopted) {
		verify_close(&request->op);
		operation_close(&request->op);
	}
	request->comm = NULL;
	store_relaxed(&request->user_op, 0);
	store_relaxed(&request->state, REQUEST_SPARE);
	pthread_mutex_lock(&lock);
	frees_op = request->frees_op;
	request->frees_op = false;
	list_del(&request->link);
	list_add(&spares, &request->link);
	store_relaxed(&nr_requests, nr_requests - 1);
	pthread_mutex_unlock(&lock);
	if (unlikely(frees_op) && !requests_keep_op(op))
		host.Op_free(&op);
	if (comm)
		comm_put(comm);
}

int request_begin(struct request *request)
{
	struct operation *op = &request->op;
	int err = operation_load(op) ?: verify_begin(op);

	if (unlikely(err))
		return err;
	request->result = 0;
	if (op->route != ROUTE_HOSTED && !operation_is_empty(op)) {
		progress_post(request);
		return 0;
	}
	store_relaxed(&request->state, REQUEST_RAN);
	return op->route == ROUTE_HOSTED ? gather_by_host(op) : 0;
}

static int refuse(const struct request *request)
{
	host.Comm_call_errhandler(request->comm ? comm_handle(request->comm) :
						  host.self,
				  ABI_ERR_REQUEST);
	return ABI_ERR_REQUEST;
}

int request_start(struct request *request)
{
	struct operation *op = &request->op;
	uint64_t began = stats_clock();
	int err;

	if (request_is_active(request) || op->args.form != PERSISTENT)
		return refuse(request);
	if (request->adopted) {
		err = host.Start(&op->hosted);
		store_relaxed(&request->state,
			      err ? REQUEST_INACTIVE : REQUEST_RAN);
	} else {
		err = request_begin(request);
		err = err ? error_handle(op, err) : 0;
	}
	stats_count(&op->args, 1, began);
	return err;
}

/* MPI forbids freeing a collective that has not finished, and hosts refuse to. */
int request_free(struct request *request, handle *key)
{
	int err = 0;

	if (request->adopted && request->op.hosted != host.request_null)
		err = host.Request_free(&request->op.hosted);
	else if (request_is_active(request) && !request_test(request))
		err = refuse(request);
	if (err)
		return err;
	*key = host.request_null;
	request_put(request);
	return 0;
}

static int store(struct request *request)
{
	struct operation *op = &request->op;
	int err = operation_store(op, request->result) ?: verify_end(op);
	char text[ABI_MAX_ERROR_STRING];

	if (likely(!err))
		return 0;
	op->message = request->message;
	error_describe(op, err, text);
	free(request->message);
	request->message = NULL;
	return error_raise(op->comm, err, text);
}

bool request_test(struct request *request)
{
	enum request_state state = load_acquire(&request->state);
	struct operation *op = &request->op;
	int done = 1, err = 0;

	if (state != REQUEST_RAN)
		return state == REQUEST_COMPLETE;
	/* The host has called the handler for an error of its own. */
	if (unlikely(op->hosted))
		err = host.Test(&op->hosted, &done, ABI_STATUS_IGNORE);
	if (!err && (!done || (!request->adopted && !verify_is_ready(op))))
		return false;
	store_relaxed(&request->state, REQUEST_COMPLETE);
	request->result = err || request->adopted ? err : store(request);
	return true;
}

int request_retire(struct request *request, handle *key)
{
	int result = request->result;

	if (request->op.args.form == PERSISTENT) {
		store_relaxed(&request->state, REQUEST_INACTIVE);
	} else {
		*key = host.request_null;
		request_put(request);
	}
	return result;
}

void request_adopt(const struct args *args)
{
	struct request *request;

	if (*args->request == host.request_null)
		return;
	request = request_get(args->comm);
	request->adopted = true;
	request->op.args = *args;
	request->op.hosted = *args->request;
	if (args->form == NONBLOCKING)
		store_relaxed(&request->state, REQUEST_RAN);
	*args->request = request->handle;
}

/* The handles have gone with the host, and so has what a live one holds of the host's. */
void requests_forget_all(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(chains); i++) {
		struct request *request;

		while ((request = chains[i])) {
			chains[i] = request->next;
			if (request->state != REQUEST_SPARE)
				continue;
			free(request->room.start);
			free(request);
		}
	}
	list_init(&spares);
	list_init(&live);
	nr_requests = 0;
	complete_request = NULL;
}
