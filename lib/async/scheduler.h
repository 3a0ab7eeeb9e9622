/* SPDX-License-Identifier: MIT */
/*
 * Decides when non-blocking operations run. Each execution of a request is an
 * op. An op starts once the ops that it follows have finished and, if it is a
 * collective, once it has its communicator's turn. Ops only follow earlier
 * ones, so there is no cycle. A stream or an event is just a reference to its
 * latest op.
 */
#ifndef ZCOLL_ASYNC_SCHEDULER_H
#define ZCOLL_ASYNC_SCHEDULER_H

#include "base/ds/pqueue.h"
#include "async/backlog.h"
#include "async/request.h"

struct zcoll_fiber;

/*
 * Says that @op follows @before, and is in that op's list of followers. @before
 * becomes NULL once it has finished.
 */
struct zcoll_edge {
	struct zcoll_op *op;
	struct zcoll_op *before;
	struct list link;
};

/**
 * struct zcoll_op - one execution of a request
 * @refs: atomic; one until it has finished, and one for each holder
 * @result: -EINPROGRESS, until a release store after the callback
 * @message: the text for an error; may be NULL
 * @wakeup: woken when @result is set
 * @request: NULL for a join, which only waits for two others
 * @comm: the member that it runs on; NULL if it has nothing to do
 * @upstream: the error of an op that it follows; if set, this op must not run
 * @blockers: the number of unfinished ops that it follows
 * @has_turn: it has its communicator's turn, or needs none
 * @ended: it is done with its request, which may be started again
 * @edges: its dependencies on the ops that it follows
 * @followers: the edges of the ops that follow it
 * @turn_link: in its communicator's queue
 * @link: in the list of all unfinished ops
 * @task_link: in a list of the progress thread, or of ops about to finish
 * @notified_link: in that thread's list of notified ops; under that thread's
 *             lock
 * @new_timeout_ns: atomic; if not 0, a timeout for that thread to apply to the
 *             batch
 * @cancel: atomic; that thread is to cancel the receive
 * @waiter: its current wait. Only the thread that runs the op uses the fields from
 *          here to @timer.
 * @fiber: where a collective runs
 * @status: passes a wait's result to that fiber, and the op's result back
 * @state: a batch's state in its communicator's backlog
 * @backlog_link: in that backlog, unless it is polled
 * @timer: queued while it is dormant
 * @tasks: its profiler tasks, or NULL; set when it is submitted
 *
 * The fields are under the scheduler's lock, unless stated otherwise.
 */
struct zcoll_op {
	size_t refs;
	int result;
	char *message;
	struct zcoll_wakeup wakeup;
	struct zcoll_request *request;
	struct zcoll_comm *comm;
	int upstream;
	unsigned int blockers;
	bool has_turn;
	bool ended;
	struct zcoll_edge edges[2];
	struct list followers;
	struct list turn_link;
	struct list link;
	struct list task_link;
	struct list notified_link;
	uint64_t new_timeout_ns;
	bool cancel;
	struct zcoll_waiter *waiter;
	struct zcoll_fiber *fiber;
	int status;
	enum zcoll_backlog_state state;
	struct list backlog_link;
	struct pqueue_node timer;
	struct zcoll_task *tasks;
};

/* Holds a reference to @op, which is NULL until there is one. */
struct zcoll_op_ref {
	size_t refs;
	struct zcoll_op *op;
};

struct zcoll_stream {
	struct zcoll_op_ref last;
};

struct zcoll_event {
	struct zcoll_op_ref latest;
};

/* The gets and puts accept NULL. */
struct zcoll_op *zcoll_op_get(struct zcoll_op *op);
void zcoll_op_put(struct zcoll_op *op);
struct zcoll_stream *zcoll_stream_get(struct zcoll_stream *stream);
void zcoll_stream_put(struct zcoll_stream *stream);
struct zcoll_event *zcoll_event_get(struct zcoll_event *event);
void zcoll_event_put(struct zcoll_event *event);

/* Gives the turn to the first op in the queue. */
void zcoll_scheduler_next_turn(struct zcoll_comm *comm);

int zcoll_scheduler_start(struct zcoll_request *request);

/* These do nothing unless @request, which is a batch, is unfinished. */
void zcoll_scheduler_set_timeout(struct zcoll_request *request,
				 uint64_t timeout_ns);
void zcoll_scheduler_cancel(struct zcoll_request *request);

/* Makes all later ops of @stream wait for @event. */
int zcoll_scheduler_join(struct zcoll_stream *stream,
			 const struct zcoll_event *event);
void zcoll_scheduler_record(struct zcoll_event *event,
			    const struct zcoll_stream *stream);

/* Ends an op with @err and this thread's message, and starts its followers. */
void zcoll_scheduler_finish(struct zcoll_op *op, int err);

/* Returns the op at @place with a new reference, or NULL. */
struct zcoll_op *zcoll_scheduler_peek(struct zcoll_op *const *place);

int zcoll_scheduler_fd(struct zcoll_request *request);

/* Lets no more ops of @comm start. Returns whether any has not ended. */
bool zcoll_scheduler_close(struct zcoll_comm *comm);

/* Returns an unfinished op on @comm with a new reference, or NULL. */
struct zcoll_op *zcoll_scheduler_any(struct zcoll_comm *comm);

/*
 * Waits until the ops of a closed @comm have finished. If any was unfinished,
 * the caller must have failed the communicator.
 */
void zcoll_scheduler_evict(struct zcoll_comm *comm);

/* Calls the idle callback of an op's communicator. False if there is none. */
bool zcoll_scheduler_idle(struct zcoll_op *op);

void zcoll_scheduler_before_fork(void);
void zcoll_scheduler_after_fork(bool in_child);

/* await.c. A wait whose time runs out returns -EINPROGRESS. */

/* On the progress thread, returns -EDEADLK with a message that names @what. */
int zcoll_scheduler_may_wait(const char *what);
int zcoll_op_wait(struct zcoll_op *const *place, uint64_t timeout_ns);
int zcoll_request_wait(struct zcoll_request *request, uint64_t timeout_ns);

/* Waits for all ops of @comm, and fails it if they take too long. */
int zcoll_scheduler_drain(struct zcoll_comm *comm, uint64_t timeout_ns);

#endif /* ZCOLL_ASYNC_SCHEDULER_H */
