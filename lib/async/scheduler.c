// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/lock.h"
#include "coll/profiler.h"
#include "async/pool.h"
#include "async/progress.h"
#include "async/scheduler.h"

/* Taken before the progress thread's lock, and never held in a callback. */
static pthread_mutex_t schedule_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t run_ended = PTHREAD_COND_INITIALIZER;
static struct list unfinished = LIST_INIT(unfinished);

struct zcoll_op *zcoll_op_get(struct zcoll_op *run)
{
	if (run)
		__atomic_add_fetch(&run->refs, 1, __ATOMIC_RELAXED);
	return run;
}

void zcoll_op_put(struct zcoll_op *run)
{
	if (!run || __atomic_sub_fetch(&run->refs, 1, __ATOMIC_ACQ_REL))
		return;
	if (run->tasks)
		free(run->tasks);
	free(run->message);
	zcoll_pool_put(&zcoll_op_pool, run);
}

static void point_at(struct zcoll_op **place, struct zcoll_op *run)
{
	struct zcoll_op *old = *place;

	*place = zcoll_op_get(run);
	zcoll_op_put(old);
}

static void *marker_get(struct zcoll_marker *marker)
{
	if (marker)
		__atomic_add_fetch(&marker->refs, 1, __ATOMIC_RELAXED);
	return marker;
}

static void marker_put(struct zcoll_marker *marker)
{
	if (!marker || __atomic_sub_fetch(&marker->refs, 1, __ATOMIC_ACQ_REL))
		return;
	zcoll_op_put(marker->run);
	free(marker);
}

struct zcoll_stream *zcoll_stream_get(struct zcoll_stream *stream)
{
	return marker_get((struct zcoll_marker *)stream);
}

void zcoll_stream_put(struct zcoll_stream *stream)
{
	marker_put((struct zcoll_marker *)stream);
}

struct zcoll_event *zcoll_event_get(struct zcoll_event *event)
{
	return marker_get((struct zcoll_marker *)event);
}

void zcoll_event_put(struct zcoll_event *event)
{
	marker_put((struct zcoll_marker *)event);
}

static struct zcoll_op *new_run(void)
{
	struct zcoll_op *run = zcoll_pool_get(&zcoll_op_pool);

	if (!run)
		return NULL;
	*run = (struct zcoll_op){
		.refs = 1,
		.result = -EINPROGRESS,
		.has_turn = true,
	};
	list_init(&run->followers);
	list_init(&run->turn_link);
	list_init(&run->task_link);
	list_init(&run->notified_link);
	return run;
}

static void set_upstream(struct zcoll_op *run, int err, const char *message)
{
	if (!err || run->upstream)
		return;
	run->upstream = err;
	run->message = message ? strdup(message) : NULL;
}

static void follow(struct zcoll_op *run, struct zcoll_op *before)
{
	struct zcoll_edge *edge = &run->edges[run->blockers];

	if (!before)
		return;
	if (before->result != -EINPROGRESS) {
		set_upstream(run, before->result, before->message);
		return;
	}
	edge->run = run;
	edge->before = before;
	list_add_tail(&before->followers, &edge->link);
	run->blockers++;
}

/* A run with nothing to do goes on @finishing instead of to the thread. */
static void start_if_ready(struct zcoll_op *run, struct list *finishing)
{
	if (run->blockers || !run->has_turn)
		return;
	if (run->comm)
		zcoll_progress_add(run);
	else
		list_add_tail(finishing, &run->task_link);
}

static void give_turn(struct zcoll_comm *comm)
{
	struct zcoll_op *run =
		container_of(comm->queue.next, struct zcoll_op, turn_link);

	run->has_turn = true;
	if (!run->blockers)
		zcoll_progress_add(run);
}

/*
 * comm->turns counts the queue, and one more for a call that runs on its own
 * thread. That call changes it without the lock; all else holds the lock.
 */
static void queue_for_turn(struct zcoll_op *run)
{
	struct zcoll_comm *comm = run->comm;

	run->has_turn = !__atomic_fetch_add(&comm->turns, 1, __ATOMIC_ACQUIRE);
	list_add_tail(&comm->queue, &run->turn_link);
}

void zcoll_scheduler_next_turn(struct zcoll_comm *comm)
{
	zcoll_lock(&schedule_lock);
	give_turn(comm);
	zcoll_unlock(&schedule_lock);
}

static void leave_queue(struct zcoll_op *run)
{
	if (list_empty(&run->turn_link))
		return;
	list_del(&run->turn_link);
	if (__atomic_sub_fetch(&run->comm->turns, 1, __ATOMIC_RELEASE) &&
	    run->has_turn)
		give_turn(run->comm);
	run->has_turn = true;
}

static void leave_comm(struct zcoll_op *run)
{
	if (run->comm)
		run->comm->active--;
	run->comm = NULL;
	pthread_cond_broadcast(&run_ended);
}

/* Under the lock, so that a plugin hears of runs in the order of their turns. */
static struct zcoll_task *herald(const struct zcoll_op *run)
{
	const struct zcoll_request *request = run->request;

	if (request->is_batch)
		return zcoll_profiler_batch(run->comm, &request->batch);
	return zcoll_profiler_collective(run->comm, &request->call,
					 request->schedule);
}

/* Returns whether the caller is to begin the run's messages itself. */
static bool enter(struct zcoll_op *run, struct zcoll_request *request)
{
	struct zcoll_comm *comm = request->comm;
	eventfd_t count;
	size_t turn = 0;

	if (!request->is_batch)
		turn = __atomic_fetch_add(&comm->rotation, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&request->refs, 1, __ATOMIC_RELAXED);
	run->request = request;
	run->comm = comm->members[turn % comm->nr_members];
	run->comm->active++;
	zcoll_record_queued(run->comm->node, 1);
	if (zcoll_has_plugin(run->comm))
		run->tasks = herald(run);
	list_add_tail(&unfinished, &run->link);
	point_at(&request->run, run);
	if (request->fd >= 0)
		eventfd_read(request->fd, &count);
	if (request->event)
		point_at(&request->event->latest.run, run);
	if (request->stream) {
		follow(run, request->stream->last.run);
		point_at(&request->stream->last.run, run);
	}
	/* Messages match in the order of their calls, blocking ones included. */
	if (request->is_batch && !run->blockers && !run->upstream)
		return true;
	if (!request->is_batch)
		queue_for_turn(run);
	if (!run->blockers && run->has_turn)
		zcoll_progress_add(run);
	return false;
}

int zcoll_scheduler_start(struct zcoll_request *request)
{
	int err = zcoll_progress_start();
	struct zcoll_op *run;
	bool begin = false;

	if (err)
		return err;
	run = new_run();
	if (!run)
		return zcoll_no_memory();
	zcoll_lock(&schedule_lock);
	if (request->comm->closing)
		err = zcoll_error(-ECANCELED,
				  "%s: the communicator is being destroyed",
				  zcoll_request_name(request));
	else if (request->run && !request->run->ended)
		err = zcoll_error(-EBUSY, "start: the %s is still running",
				  zcoll_request_name(request));
	else
		begin = enter(run, request);
	zcoll_unlock(&schedule_lock);
	if (err)
		zcoll_op_put(run);
	if (begin)
		zcoll_progress_begin_batch(run);
	return err;
}

/* Under the lock, an unfinished run on a communicator keeps the thread running. */
static struct zcoll_op *running(const struct zcoll_request *request)
{
	struct zcoll_op *run = request->run;

	return run && run->comm && run->result == -EINPROGRESS ? run : NULL;
}

void zcoll_scheduler_set_timeout(struct zcoll_request *request,
				 uint64_t timeout_ns)
{
	struct zcoll_op *run;

	zcoll_lock(&schedule_lock);
	run = running(request);
	if (run) {
		store_relaxed(&run->new_timeout_ns,
			      timeout_ns ?:
					   run->comm->node->settings.timeout_ns);
		zcoll_progress_notify(run);
	}
	zcoll_unlock(&schedule_lock);
}

void zcoll_scheduler_cancel(struct zcoll_request *request)
{
	struct zcoll_op *run;

	zcoll_lock(&schedule_lock);
	run = running(request);
	if (run) {
		store_relaxed(&run->cancel, true);
		zcoll_progress_notify(run);
	}
	zcoll_unlock(&schedule_lock);
}

static void publish(struct zcoll_op *run, int err, struct list *finishing)
{
	struct zcoll_request *request = run->request;
	struct zcoll_edge *edge, *next;

	store_release(&run->result, err);
	if (request && request->run == run && request->fd >= 0)
		eventfd_write(request->fd, 1);
	list_del(&run->link);
	leave_comm(run);
	list_for_each_safe(edge, next, &run->followers, link) {
		list_del(&edge->link);
		edge->before = NULL;
		set_upstream(edge->run, err, run->message);
		edge->run->blockers--;
		start_if_ready(edge->run, finishing);
	}
}

static void finish_one(struct zcoll_op *run, int err, struct list *finishing)
{
	struct zcoll_request *request = run->request;

	zcoll_lock(&schedule_lock);
	run->ended = true;
	leave_queue(run);
	zcoll_unlock(&schedule_lock);
	if (request && request->done) {
		if (err)
			zcoll_set_error("%s", run->message ?: "out of memory");
		request->done(err, request->done_arg);
	}
	zcoll_lock(&schedule_lock);
	publish(run, err, finishing);
	/* Under the lock, which holds off the destruction of its communicator. */
	if (request)
		zcoll_request_put(request);
	zcoll_unlock(&schedule_lock);
	fence_full();
	zcoll_wakeup_ring(&run->wakeup);
	zcoll_op_put(run);
}

static void finish_all(struct list *finishing)
{
	struct zcoll_op *run;

	while ((run = list_first(finishing, struct zcoll_op, task_link))) {
		list_del(&run->task_link);
		finish_one(run, run->upstream, finishing);
	}
}

void zcoll_scheduler_finish(struct zcoll_op *run, int err)
{
	struct list finishing = LIST_INIT(finishing);

	zcoll_comm_share_failure(run->request->comm, err);
	free(run->message);
	run->message = err ? strdup(zcoll_last_error()) : NULL;
	finish_one(run, err, &finishing);
	finish_all(&finishing);
}

int zcoll_scheduler_join(struct zcoll_stream *stream,
			 const struct zcoll_event *event)
{
	struct list finishing = LIST_INIT(finishing);
	struct zcoll_op *run = new_run();

	if (!run)
		return zcoll_no_memory();
	zcoll_lock(&schedule_lock);
	list_add_tail(&unfinished, &run->link);
	follow(run, stream->last.run);
	follow(run, event->latest.run);
	point_at(&stream->last.run, run);
	start_if_ready(run, &finishing);
	zcoll_unlock(&schedule_lock);
	finish_all(&finishing);
	return 0;
}

void zcoll_scheduler_record(struct zcoll_event *event,
			    const struct zcoll_stream *stream)
{
	zcoll_lock(&schedule_lock);
	point_at(&event->latest.run, stream->last.run);
	zcoll_unlock(&schedule_lock);
}

struct zcoll_op *zcoll_scheduler_peek(struct zcoll_op *const *place)
{
	struct zcoll_op *run;

	zcoll_lock(&schedule_lock);
	run = zcoll_op_get(*place);
	zcoll_unlock(&schedule_lock);
	return run;
}

int zcoll_scheduler_fd(struct zcoll_request *request)
{
	int fd;

	zcoll_lock(&schedule_lock);
	if (request->fd < 0)
		request->fd = eventfd(!request->run || request->run->result !=
							       -EINPROGRESS,
				      EFD_CLOEXEC | EFD_NONBLOCK);
	fd = request->fd < 0 ? zcoll_errno("request_fd: eventfd") : request->fd;
	zcoll_unlock(&schedule_lock);
	return fd;
}

/* On a member, or made on a group. */
static bool belongs(const struct zcoll_op *run, const struct zcoll_comm *comm)
{
	return run->comm && (run->comm == comm || run->request->comm == comm);
}

bool zcoll_scheduler_close(struct zcoll_comm *comm)
{
	struct zcoll_op *run;

	zcoll_lock(&schedule_lock);
	comm->closing = true;
	list_for_each(run, &unfinished, link)
		if (belongs(run, comm) && !run->ended)
			break;
	zcoll_unlock(&schedule_lock);
	return run;
}

struct zcoll_op *zcoll_scheduler_any(struct zcoll_comm *comm)
{
	struct zcoll_op *run = NULL;

	zcoll_lock(&schedule_lock);
	if (comm->active)
		list_for_each(run, &unfinished, link)
			if (run->comm == comm)
				break;
	zcoll_op_get(run);
	zcoll_unlock(&schedule_lock);
	return run;
}

/*
 * @run may wait long for another communicator. Its request ends now, through a
 * run of its own, and @run stays in its stream as a join.
 */
static void detach(struct zcoll_op *run, struct list *finishing)
{
	const struct zcoll_node *node = run->comm->node;
	struct zcoll_op *last = new_run();

	zcoll_record_queued(run->comm->node, -1);
	set_upstream(run, zcoll_node_error(node), node->mine->message);
	leave_queue(run);
	leave_comm(run);
	if (!last)
		return;
	set_upstream(last, run->upstream, run->message);
	last->request = run->request;
	run->request = NULL;
	point_at(&last->request->run, last);
	list_add(&unfinished, &last->link);
	list_add_tail(finishing, &last->task_link);
}

static bool has_runs(const struct zcoll_comm *comm)
{
	const struct zcoll_op *run;

	if (comm->active)
		return true;
	list_for_each(run, &unfinished, link)
		if (belongs(run, comm))
			break;
	return run;
}

void zcoll_scheduler_evict(struct zcoll_comm *comm)
{
	struct list finishing = LIST_INIT(finishing);
	struct zcoll_op *run;

	zcoll_lock(&schedule_lock);
	list_for_each(run, &unfinished, link)
		if (belongs(run, comm) && run->blockers)
			detach(run, &finishing);
	while (has_runs(comm))
		pthread_cond_wait(&run_ended, &schedule_lock);
	zcoll_unlock(&schedule_lock);
	finish_all(&finishing);
}

/* The communicator of @run, or of what it waits for, that has an idle callback. */
static struct zcoll_comm *find_idler(const struct zcoll_op *run)
{
	while (run && !(run->comm && run->comm->node->idle))
		run = run->edges[1].before ?: run->edges[0].before;
	return run ? run->comm : NULL;
}

bool zcoll_scheduler_idle(struct zcoll_op *run)
{
	struct zcoll_comm *comm;

	zcoll_lock(&schedule_lock);
	comm = find_idler(run);
	if (comm)
		comm->active++;
	zcoll_unlock(&schedule_lock);
	if (!comm)
		return false;
	zcoll_node_idle(comm->node);
	zcoll_lock(&schedule_lock);
	if (!--comm->active)
		pthread_cond_broadcast(&run_ended);
	zcoll_unlock(&schedule_lock);
	return true;
}

void zcoll_scheduler_before_fork(void)
{
	zcoll_lock(&schedule_lock);
}

/* Nothing will ever finish the parent's runs here. */
void zcoll_scheduler_after_fork(bool in_child)
{
	struct zcoll_op *run;

	if (in_child) {
		list_for_each(run, &unfinished, link) {
			run->result = -EINVAL;
			run->message = strdup(
				"the operation belongs to the process that this one was forked from");
		}
		list_init(&unfinished);
		pthread_cond_init(&run_ended, NULL);
	}
	zcoll_unlock(&schedule_lock);
}
