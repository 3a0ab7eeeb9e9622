// SPDX-License-Identifier: MIT
/* Orders ops by their streams, events and turns, and completes them. */
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/lock.h"
#include "coll/profiler.h"
#include "async/pool.h"
#include "async/progress.h"
#include "async/scheduler.h"

/* Taken before the progress thread's lock, and never held in a callback. */
static pthread_mutex_t scheduler_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t op_ended = PTHREAD_COND_INITIALIZER;
static struct list unfinished = LIST_INIT(unfinished);

struct zcoll_op *zcoll_op_get(struct zcoll_op *op)
{
	if (op)
		__atomic_add_fetch(&op->refs, 1, __ATOMIC_RELAXED);
	return op;
}

void zcoll_op_put(struct zcoll_op *op)
{
	if (!op || __atomic_sub_fetch(&op->refs, 1, __ATOMIC_ACQ_REL))
		return;
	if (op->tasks)
		free(op->tasks);
	free(op->message);
	zcoll_pool_put(op, sizeof(*op));
}

static void point_at(struct zcoll_op **place, struct zcoll_op *op)
{
	struct zcoll_op *old = *place;

	*place = zcoll_op_get(op);
	zcoll_op_put(old);
}

static void *ref_get(struct zcoll_op_ref *ref)
{
	if (ref)
		__atomic_add_fetch(&ref->refs, 1, __ATOMIC_RELAXED);
	return ref;
}

static void ref_put(struct zcoll_op_ref *ref)
{
	if (!ref || __atomic_sub_fetch(&ref->refs, 1, __ATOMIC_ACQ_REL))
		return;
	zcoll_op_put(ref->op);
	free(ref);
}

struct zcoll_stream *zcoll_stream_get(struct zcoll_stream *stream)
{
	return ref_get((struct zcoll_op_ref *)stream);
}

void zcoll_stream_put(struct zcoll_stream *stream)
{
	ref_put((struct zcoll_op_ref *)stream);
}

struct zcoll_event *zcoll_event_get(struct zcoll_event *event)
{
	return ref_get((struct zcoll_op_ref *)event);
}

void zcoll_event_put(struct zcoll_event *event)
{
	ref_put((struct zcoll_op_ref *)event);
}

static struct zcoll_op *new_op(void)
{
	struct zcoll_op *op = zcoll_pool_get(sizeof(*op));

	if (!op)
		return NULL;
	*op = (struct zcoll_op){
		.refs = 1,
		.result = -EINPROGRESS,
		.has_turn = true,
	};
	list_init(&op->followers);
	list_init(&op->turn_link);
	list_init(&op->task_link);
	list_init(&op->notified_link);
	return op;
}

static void set_upstream(struct zcoll_op *op, int err, const char *message)
{
	if (!err || op->upstream)
		return;
	op->upstream = err;
	op->message = message ? strdup(message) : NULL;
}

static void follow(struct zcoll_op *op, struct zcoll_op *before)
{
	struct zcoll_edge *edge = &op->edges[op->blockers];

	if (!before)
		return;
	if (before->result != -EINPROGRESS) {
		set_upstream(op, before->result, before->message);
		return;
	}
	edge->op = op;
	edge->before = before;
	list_add_tail(&before->followers, &edge->link);
	op->blockers++;
}

/* An op with nothing to do goes on @finishing instead of to the thread. */
static void start_if_ready(struct zcoll_op *op, struct list *finishing)
{
	if (op->blockers || !op->has_turn)
		return;
	if (op->comm)
		zcoll_progress_add(op);
	else
		list_add_tail(finishing, &op->task_link);
}

static void give_turn(struct zcoll_comm *comm)
{
	struct zcoll_op *op =
		container_of(comm->queue.next, struct zcoll_op, turn_link);

	op->has_turn = true;
	if (!op->blockers)
		zcoll_progress_add(op);
}

/*
 * comm->turns counts the queued ops, plus one for a blocking call that runs on
 * its caller's thread. That call changes it without the lock; all other changes
 * are made under the lock.
 */
static void queue_for_turn(struct zcoll_op *op)
{
	struct zcoll_comm *comm = op->comm;

	op->has_turn = !__atomic_fetch_add(&comm->turns, 1, __ATOMIC_ACQUIRE);
	list_add_tail(&comm->queue, &op->turn_link);
}

void zcoll_scheduler_next_turn(struct zcoll_comm *comm)
{
	zcoll_lock(&scheduler_lock);
	give_turn(comm);
	zcoll_unlock(&scheduler_lock);
}

static void leave_queue(struct zcoll_op *op)
{
	if (list_empty(&op->turn_link))
		return;
	list_del(&op->turn_link);
	if (__atomic_sub_fetch(&op->comm->turns, 1, __ATOMIC_RELEASE) &&
	    op->has_turn)
		give_turn(op->comm);
	op->has_turn = true;
}

static void leave_comm(struct zcoll_op *op)
{
	if (op->comm)
		op->comm->active--;
	op->comm = NULL;
	pthread_cond_broadcast(&op_ended);
}

/*
 * Called under the lock, so that a plugin sees ops in the order of their turns.
 */
static struct zcoll_task *report_to_profiler(const struct zcoll_op *op)
{
	const struct zcoll_request *request = op->request;

	if (request->is_batch)
		return zcoll_profiler_batch(op->comm, &request->batch);
	return zcoll_profiler_collective(op->comm, &request->call,
					 &request->schedule);
}

/* Returns whether the calling thread must begin the op itself. */
static bool enter(struct zcoll_op *op, struct zcoll_request *request)
{
	struct zcoll_comm *comm = request->comm;
	eventfd_t count;
	size_t turn = 0;

	if (!request->is_batch)
		turn = __atomic_fetch_add(&comm->rotation, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&request->refs, 1, __ATOMIC_RELAXED);
	op->request = request;
	op->comm = comm->members[turn % comm->nr_members];
	op->comm->active++;
	zcoll_record_queued(op->comm->node, 1);
	if (zcoll_has_plugin(op->comm))
		op->tasks = report_to_profiler(op);
	list_add_tail(&unfinished, &op->link);
	point_at(&request->op, op);
	if (request->fd >= 0)
		eventfd_read(request->fd, &count);
	if (request->event)
		point_at(&request->event->latest.op, op);
	if (request->stream) {
		follow(op, request->stream->last.op);
		point_at(&request->stream->last.op, op);
	}
	/* Messages match in the order of their calls, blocking ones included. */
	if (request->is_batch && !op->blockers && !op->upstream)
		return true;
	if (!request->is_batch)
		queue_for_turn(op);
	if (op->blockers || !op->has_turn)
		return false;
	if (request->starts_here && !op->upstream && !zcoll_park &&
	    !zcoll_progress_is_caller())
		return true;
	zcoll_progress_add(op);
	return false;
}

int zcoll_scheduler_start(struct zcoll_request *request)
{
	int err = zcoll_progress_start();
	struct zcoll_op *op;
	bool begin = false;

	if (err)
		return err;
	op = new_op();
	if (!op)
		return zcoll_no_memory();
	zcoll_lock(&scheduler_lock);
	if (request->comm->closing)
		err = zcoll_error(-ECANCELED,
				  "%s: the communicator is being destroyed",
				  zcoll_request_name(request));
	else if (request->op && !request->op->ended)
		err = zcoll_error(-EBUSY, "start: the %s is still running",
				  zcoll_request_name(request));
	else
		begin = enter(op, request);
	zcoll_unlock(&scheduler_lock);
	if (err)
		zcoll_op_put(op);
	if (begin && request->is_batch)
		zcoll_progress_begin_batch(op);
	else if (begin)
		zcoll_progress_begin_collective(op);
	return err;
}

/* While the lock is held, the op that this returns keeps the thread running. */
static struct zcoll_op *running(const struct zcoll_request *request)
{
	struct zcoll_op *op = request->op;

	return op && op->comm && op->result == -EINPROGRESS ? op : NULL;
}

void zcoll_scheduler_set_timeout(struct zcoll_request *request,
				 uint64_t timeout_ns)
{
	struct zcoll_op *op;

	zcoll_lock(&scheduler_lock);
	op = running(request);
	if (op) {
		store_relaxed(&op->new_timeout_ns,
			      timeout_ns ?:
					   op->comm->node->settings.timeout_ns);
		zcoll_progress_notify(op);
	}
	zcoll_unlock(&scheduler_lock);
}

void zcoll_scheduler_cancel(struct zcoll_request *request)
{
	struct zcoll_op *op;

	zcoll_lock(&scheduler_lock);
	op = running(request);
	if (op) {
		store_relaxed(&op->cancel, true);
		zcoll_progress_notify(op);
	}
	zcoll_unlock(&scheduler_lock);
}

static void publish(struct zcoll_op *op, int err, struct list *finishing)
{
	struct zcoll_request *request = op->request;
	struct zcoll_edge *edge, *next;

	store_release(&op->result, err);
	if (request && request->op == op && request->fd >= 0)
		eventfd_write(request->fd, 1);
	list_del(&op->link);
	leave_comm(op);
	list_for_each_safe(edge, next, &op->followers, link) {
		list_del(&edge->link);
		edge->before = NULL;
		set_upstream(edge->op, err, op->message);
		edge->op->blockers--;
		start_if_ready(edge->op, finishing);
	}
}

static void finish_one(struct zcoll_op *op, int err, struct list *finishing)
{
	struct zcoll_request *request = op->request;

	zcoll_lock(&scheduler_lock);
	op->ended = true;
	leave_queue(op);
	zcoll_unlock(&scheduler_lock);
	if (request && request->done) {
		if (err)
			zcoll_set_error("%s", op->message ?: "out of memory");
		request->done(err, request->done_arg);
	}
	zcoll_lock(&scheduler_lock);
	publish(op, err, finishing);
	/*
	 * Done under the lock, which holds off the communicator's destruction.
	 */
	if (request)
		zcoll_request_put(request);
	zcoll_unlock(&scheduler_lock);
	fence_full();
	zcoll_wakeup_wake(&op->wakeup);
	zcoll_op_put(op);
}

static void finish_all(struct list *finishing)
{
	struct zcoll_op *op;

	while ((op = list_first(finishing, struct zcoll_op, task_link))) {
		list_del(&op->task_link);
		finish_one(op, op->upstream, finishing);
	}
}

void zcoll_scheduler_finish(struct zcoll_op *op, int err)
{
	struct list finishing = LIST_INIT(finishing);

	zcoll_comm_share_failure(op->request->comm, err);
	free(op->message);
	op->message = err ? strdup(zcoll_last_error()) : NULL;
	finish_one(op, err, &finishing);
	finish_all(&finishing);
}

int zcoll_scheduler_join(struct zcoll_stream *stream,
			 const struct zcoll_event *event)
{
	struct list finishing = LIST_INIT(finishing);
	struct zcoll_op *op = new_op();

	if (!op)
		return zcoll_no_memory();
	zcoll_lock(&scheduler_lock);
	list_add_tail(&unfinished, &op->link);
	follow(op, stream->last.op);
	follow(op, event->latest.op);
	point_at(&stream->last.op, op);
	start_if_ready(op, &finishing);
	zcoll_unlock(&scheduler_lock);
	finish_all(&finishing);
	return 0;
}

void zcoll_scheduler_record(struct zcoll_event *event,
			    const struct zcoll_stream *stream)
{
	zcoll_lock(&scheduler_lock);
	point_at(&event->latest.op, stream->last.op);
	zcoll_unlock(&scheduler_lock);
}

struct zcoll_op *zcoll_scheduler_peek(struct zcoll_op *const *place)
{
	struct zcoll_op *op;

	zcoll_lock(&scheduler_lock);
	op = zcoll_op_get(*place);
	zcoll_unlock(&scheduler_lock);
	return op;
}

int zcoll_scheduler_fd(struct zcoll_request *request)
{
	int fd;

	zcoll_lock(&scheduler_lock);
	if (request->fd < 0)
		request->fd = eventfd(!request->op || request->op->result !=
							      -EINPROGRESS,
				      EFD_CLOEXEC | EFD_NONBLOCK);
	fd = request->fd < 0 ? zcoll_errno("request_fd: eventfd") : request->fd;
	zcoll_unlock(&scheduler_lock);
	return fd;
}

/* Whether @op runs on @comm, or was requested on it as a group. */
static bool belongs(const struct zcoll_op *op, const struct zcoll_comm *comm)
{
	return op->comm && (op->comm == comm || op->request->comm == comm);
}

bool zcoll_scheduler_close(struct zcoll_comm *comm)
{
	struct zcoll_op *op;

	zcoll_lock(&scheduler_lock);
	comm->closing = true;
	list_for_each(op, &unfinished, link)
		if (belongs(op, comm) && !op->ended)
			break;
	zcoll_unlock(&scheduler_lock);
	return op;
}

struct zcoll_op *zcoll_scheduler_any(struct zcoll_comm *comm)
{
	struct zcoll_op *op = NULL;

	zcoll_lock(&scheduler_lock);
	if (comm->active)
		list_for_each(op, &unfinished, link)
			if (op->comm == comm)
				break;
	zcoll_op_get(op);
	zcoll_unlock(&scheduler_lock);
	return op;
}

/*
 * @op may have to wait long for another communicator. So its request ends now,
 * through a new op, and @op stays in its stream as a join.
 */
static void detach(struct zcoll_op *op, struct list *finishing)
{
	const struct zcoll_node *node = op->comm->node;
	struct zcoll_op *last = new_op();

	zcoll_record_queued(op->comm->node, -1);
	set_upstream(op, zcoll_node_error(node),
		     node->mine->comm_record.message);
	leave_queue(op);
	leave_comm(op);
	if (!last)
		return;
	set_upstream(last, op->upstream, op->message);
	last->request = op->request;
	op->request = NULL;
	point_at(&last->request->op, last);
	list_add(&unfinished, &last->link);
	list_add_tail(finishing, &last->task_link);
}

static bool has_ops(const struct zcoll_comm *comm)
{
	const struct zcoll_op *op;

	if (comm->active)
		return true;
	list_for_each(op, &unfinished, link)
		if (belongs(op, comm))
			break;
	return op;
}

void zcoll_scheduler_evict(struct zcoll_comm *comm)
{
	struct list finishing = LIST_INIT(finishing);
	struct zcoll_op *op;

	zcoll_lock(&scheduler_lock);
	list_for_each(op, &unfinished, link)
		if (belongs(op, comm) && op->blockers)
			detach(op, &finishing);
	while (has_ops(comm))
		pthread_cond_wait(&op_ended, &scheduler_lock);
	zcoll_unlock(&scheduler_lock);
	finish_all(&finishing);
}

/*
 * Returns the communicator of @op, or of an op that it waits for, that has an
 * idle callback; or NULL.
 */
static struct zcoll_comm *find_idle_comm(const struct zcoll_op *op)
{
	while (op && !(op->comm && op->comm->node->idle))
		op = op->edges[1].before ?: op->edges[0].before;
	return op ? op->comm : NULL;
}

bool zcoll_scheduler_idle(struct zcoll_op *op)
{
	struct zcoll_comm *comm;

	zcoll_lock(&scheduler_lock);
	comm = find_idle_comm(op);
	if (comm)
		comm->active++;
	zcoll_unlock(&scheduler_lock);
	if (!comm)
		return false;
	zcoll_node_idle(comm->node);
	zcoll_lock(&scheduler_lock);
	if (!--comm->active)
		pthread_cond_broadcast(&op_ended);
	zcoll_unlock(&scheduler_lock);
	return true;
}

void zcoll_scheduler_before_fork(void)
{
	zcoll_lock(&scheduler_lock);
}

/* In the child, nothing will ever finish the parent's ops, so they fail. */
void zcoll_scheduler_after_fork(bool in_child)
{
	struct zcoll_op *op;

	if (in_child) {
		list_for_each(op, &unfinished, link) {
			op->result = -EINVAL;
			op->message = strdup(
				"the operation belongs to the process that this one was forked from");
		}
		list_init(&unfinished);
		pthread_cond_init(&op_ended, NULL);
	}
	zcoll_unlock(&scheduler_lock);
}
