/* SPDX-License-Identifier: MIT */
/*
 * The requests of non-blocking and persistent operations. The program knows each by the
 * handle of a generalized request of the host's, which never completes and is used again
 * and again. So no handle of the host's can be mistaken for one of ours, and the host
 * converts ours between languages.
 */
#ifndef ZCOLL_MPI_ASYNC_REQUEST_H
#define ZCOLL_MPI_ASYNC_REQUEST_H

#include "mpi/calls/operation.h"

struct zcoll_coroutine;

enum request_state {
	REQUEST_SPARE,
	REQUEST_INACTIVE, /* persistent, and not started */
	REQUEST_QUEUED, /* it belongs to async/progress.c */
	REQUEST_RAN, /* a release store ends the state before */
	REQUEST_COMPLETE, /* the program has yet to be told */
};

/**
 * struct request
 * @handle: the program's; constant while MPI runs
 * @adopted: the host does the call, and we only count and time it
 * @user_op: the operation that it reduces by, if that is the program's; else 0
 * @frees_op: the program has freed that
 * @result: the error of the run, and once it is complete, the MPI result
 * @message: the text of that error, from malloc(); or NULL
 * @comm: that of @op, with a reference; or NULL
 * @coroutine: where its run is, once that has begun
 * @room: for the tables of @op; it stays with a spare request
 * @link: in the list of spare or of live requests
 * @queue_link: in the queue of @comm
 * @next: in its chain
 */
struct request {
	handle handle;
	enum request_state state;
	bool adopted;
	handle user_op;
	bool frees_op;
	int result;
	char *message;
	struct comm *comm;
	struct zcoll_coroutine *coroutine;
	struct room room;
	struct list link;
	struct list queue_link;
	struct request *next;
	struct operation op;
};

/* How many the program has. */
extern HIDDEN size_t nr_requests;

/* The one that many calls share, or NULL until one needs it. */
extern HIDDEN struct request *complete_request;

struct request *request_make_complete(handle comm);

static inline handle request_always_complete(handle comm)
{
	return (load_acquire(&complete_request) ?: request_make_complete(comm))
		->handle;
}

/* NULL if @key is not the handle of one that the program has. */
struct request *request_find(handle key);

/* Aborts the job of @comm if there is no memory. */
struct request *request_get(handle comm);

/* Its operation has been initialized, and is not queued. */
void request_put(struct request *request);

/* Loads an operation that is open, and queues it. Returns as its steps do. */
int request_begin(struct request *request);

/* These return MPI results. */

int request_start(struct request *request);
int request_free(struct request *request, handle *key);

static inline bool request_is_active(const struct request *request)
{
	return load_relaxed(&request->state) != REQUEST_INACTIVE;
}

/* Whether an active request is complete. If its run has ended, this does the store. */
bool request_test(struct request *request);

/* Once the program is told of its completion. @key is the program's copy of the handle. */
int request_retire(struct request *request, handle *key);

/* Replaces the host's request for @args by one of ours, so that it can be timed. */
void request_adopt(const struct args *args);

/* If a request still reduces by @op, it will free that, and this returns true. */
bool requests_keep_op(handle op);

/* After the host has ended. */
void requests_forget_all(void);

#endif /* ZCOLL_MPI_ASYNC_REQUEST_H */
