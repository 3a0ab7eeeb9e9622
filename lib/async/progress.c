// SPDX-License-Identifier: MIT
/*
 * The progress thread. It runs each collective on a fiber, and polls the
 * waiters of parked fibers and of batches.
 */
#include "base/clock.h"
#include "base/lock.h"
#include "base/thread.h"
#include "coll/execute.h"
#include "async/fiber.h"
#include "coll/profiler.h"
#include "async/progress.h"
#include "async/scheduler.h"
#include "transport/net/net.h"
#include "core/backoff.h"

#define MAX_SPARE_FIBERS 8
/* A limit for one pass, since each op that ends may add another by callback. */
#define MAX_INCOMING 64
#define LONGEST_SLEEP_NS (3600 * NSEC_PER_SEC)

/**
 * struct progress
 * @lock: guards the fields down to @nr_spares
 * @started: @thread is running
 * @stopping: @thread has been told to end
 * @arena: has the wakeup that the thread sleeps on while an op waits for a peer
 * @incoming: ops that the thread has not seen yet
 * @notified: ops that it has been told to poll, each with a reference
 * @spares: fibers with no job
 * @has_work: either list has an op, or the thread is to stop; also read without the
 *        lock
 * @idle_wakeup: what it sleeps on when it has no op; peers cannot wake this one
 * @tasks: ops that wait and are not dormant. Only the thread uses this.
 */
static struct progress {
	pthread_mutex_t lock;
	bool started;
	bool stopping;
	pthread_t thread;
	struct zcoll_arena *arena;
	struct list incoming;
	struct list notified;
	struct zcoll_fiber *spares[MAX_SPARE_FIBERS];
	size_t nr_spares;

	bool has_work;
	struct zcoll_wakeup idle_wakeup;

	struct list tasks;
} progress = { .lock = PTHREAD_MUTEX_INITIALIZER };

static __thread bool is_progress_thread;
/* The op whose fiber this thread is running. */
static __thread struct zcoll_op *current;

bool zcoll_progress_is_caller(void)
{
	return is_progress_thread;
}

static struct zcoll_fiber *get_fiber(void)
{
	struct zcoll_fiber *fiber = NULL;

	zcoll_lock(&progress.lock);
	if (progress.nr_spares)
		fiber = progress.spares[--progress.nr_spares];
	zcoll_unlock(&progress.lock);
	return fiber ? fiber : zcoll_fiber_create();
}

static void put_fiber(struct zcoll_fiber *fiber)
{
	zcoll_lock(&progress.lock);
	if (progress.nr_spares < MAX_SPARE_FIBERS)
		progress.spares[progress.nr_spares++] = fiber;
	else
		zcoll_fiber_destroy(fiber);
	zcoll_unlock(&progress.lock);
}

/* Polls for as long as a blocking call would before it slept. */
static int poll_briefly(struct zcoll_waiter *waiter)
{
	const struct zcoll_node *node = waiter->node;
	struct zcoll_backoff backoff;
	int status = ZCOLL_MOVING;

	do {
		if (status == ZCOLL_MOVING)
			zcoll_backoff_begin(&backoff, awake_ns(),
					    node->oversubscribed,
					    node->throttled);
		if (!zcoll_backoff_step(&backoff))
			break;
		waiter->now = backoff.now;
		status = zcoll_waiter_look(waiter);
	} while (status > 0);
	return status;
}

static int park(struct zcoll_waiter *waiter)
{
	struct zcoll_op *op = current;
	struct zcoll_trace_event *event = zcoll_trace_current();
	int status = zcoll_waiter_look(waiter);

	if (status > 0 && zcoll_started_here)
		status = poll_briefly(waiter);
	if (status <= 0)
		return status;
	op->waiter = waiter;
	zcoll_trace_set_current(NULL);
	zcoll_fiber_pause(op->fiber);
	zcoll_trace_set_current(event);
	return op->status;
}

static void run_collective(void *arg)
{
	struct zcoll_op *op = arg;

	op->status = zcoll_comm_execute(op->comm, &op->request->call,
					&op->request->schedule, op->tasks);
}

/* Returns true if the op waits. Otherwise it has its result, and no fiber. */
static bool run_fiber(struct zcoll_op *op)
{
	bool waits;

	current = op;
	zcoll_park = park;
	waits = zcoll_fiber_resume(op->fiber);
	zcoll_park = NULL;
	if (!waits)
		put_fiber(op->fiber);
	return waits;
}

static void add_task(struct zcoll_op *op)
{
	struct zcoll_waiter *waiter = op->waiter;

	zcoll_waiter_listen(waiter, 1);
	/* See zcoll_node_fence(). */
	if (waiter->node->polls)
		waiter->next_probe = min_size(waiter->next_probe,
					      awake_ns() + ZCOLL_RECHECK_NS);
	list_add_tail(&progress.tasks, &op->task_link);
}

/* Continues an op whose wait has ended with @status, or starts a new one. */
static void resume(struct zcoll_op *op, int status)
{
	if (op->request->is_batch) {
		zcoll_scheduler_finish(op, zcoll_batch_end(&op->request->batch,
							   status));
		return;
	}
	op->status = status;
	if (run_fiber(op))
		add_task(op);
	else
		zcoll_scheduler_finish(op, op->status);
}

/* If posting fails, which fails the communicator, @op->waiter stays NULL. */
static void post_batch(struct zcoll_op *op)
{
	struct zcoll_batch *batch = &op->request->batch;
	int err;

	batch->tasks = op->tasks;
	err = zcoll_batch_begin(batch, op->comm);
	if (err) {
		op->upstream = zcoll_batch_end(batch, err);
		return;
	}
	batch->transfers.shares_polls = true;
	op->waiter = &batch->transfers.waiter;
}

/* Peers may be waiting for this operation, so its communicator fails too. */
static void skip(struct zcoll_op *op)
{
	const struct zcoll_op_name op_name = {
		.operation = zcoll_request_name(op->request),
	};

	zcoll_scheduler_finish(
		op, zcoll_node_fail_in(op->comm->node, &op_name, op->upstream,
				       "rank %d could not run it: %s",
				       op->comm->rank,
				       op->message ?: "out of memory"));
}

static void apply_changes(struct zcoll_op *op)
{
	struct zcoll_transfer_set *transfers = &op->request->batch.transfers;

	if (load_relaxed(&op->new_timeout_ns))
		zcoll_transfer_set_set_timeout(
			transfers, __atomic_exchange_n(&op->new_timeout_ns, 0,
						       __ATOMIC_RELAXED));
	if (load_relaxed(&op->cancel))
		zcoll_transfer_set_cancel_receive(transfers);
}

static void begin_batch(struct zcoll_op *op)
{
	if (!op->waiter)
		post_batch(op);
	if (!op->waiter) {
		skip(op);
		return;
	}
	add_task(op);
	zcoll_backlog_add(op);
	apply_changes(op);
}

static void begin_collective(struct zcoll_op *op)
{
	op->fiber = get_fiber();
	if (!op->fiber) {
		op->upstream = -ENOMEM;
		skip(op);
		return;
	}
	zcoll_fiber_assign(op->fiber, run_collective, op);
	resume(op, 0);
}

static void begin(struct zcoll_op *op)
{
	/* It has begun on its caller's thread. */
	if (op->fiber) {
		add_task(op);
		return;
	}
	zcoll_record_queued(op->comm->node, -1);
	if (zcoll_has_plugin(op->comm))
		zcoll_plugin_append(zcoll_plugin_of(&op->comm->trace));
	zcoll_in_background = !op->request->blocks;
	if (op->upstream)
		skip(op);
	else if (op->request->is_batch)
		begin_batch(op);
	else
		begin_collective(op);
}

static struct zcoll_op *next_incoming(bool *stopping)
{
	struct zcoll_op *op;

	zcoll_lock(&progress.lock);
	op = list_first(&progress.incoming, struct zcoll_op, task_link);
	if (op)
		list_del(&op->task_link);
	store_relaxed(&progress.has_work,
		      !list_empty(&progress.incoming) ||
			      !list_empty(&progress.notified));
	*stopping = progress.stopping;
	zcoll_unlock(&progress.lock);
	return op;
}

static struct zcoll_op *next_notified(void)
{
	struct zcoll_op *op;

	zcoll_lock(&progress.lock);
	op = list_first(&progress.notified, struct zcoll_op, notified_link);
	if (op)
		list_del(&op->notified_link);
	zcoll_unlock(&progress.lock);
	return op;
}

/* A batch that has not begun yet gets its changes applied when it begins. */
static void wake_notified(void)
{
	struct zcoll_op *op;

	while ((op = next_notified())) {
		if (op->state != ZCOLL_BACKLOG_NONE) {
			/*
			 * A thread that ends a transfer notifies us before it
			 * lowers the pending count, all under this lock. Wait
			 * until it has finished.
			 */
			zcoll_lock(&op->comm->lock);
			zcoll_unlock(&op->comm->lock);
			apply_changes(op);
			zcoll_backlog_wake(op, &progress.tasks);
		}
		zcoll_op_put(op);
	}
}

/* Returns whether anything happened. If not, @due is when to poll again. */
static bool look_at_tasks(uint64_t now, uint64_t *due)
{
	struct list *end = progress.tasks.prev;
	struct zcoll_op *op, *next;
	bool moved = false;

	*due = now + LONGEST_SLEEP_NS;
	list_for_each_safe(op, next, &progress.tasks, task_link) {
		struct zcoll_waiter *waiter = op->waiter;
		bool last = &op->task_link == end;
		int status;

		zcoll_in_background = !op->request->blocks;
		waiter->now = max_size(waiter->now, now);
		status = zcoll_waiter_look(waiter);
		moved |= status != ZCOLL_WAITING;
		*due = min_size(*due, zcoll_waiter_due(waiter));
		if (status <= 0) {
			zcoll_waiter_listen(waiter, -1);
			list_del(&op->task_link);
			if (op->request->is_batch)
				zcoll_backlog_remove(op, &progress.tasks);
			resume(op, status);
		} else if (op->request->is_batch) {
			moved |= zcoll_backlog_review(op, &progress.tasks);
		}
		/*
		 * An op that waits again has gone to the back, for the next
		 * pass.
		 */
		if (last)
			break;
	}
	*due = min_size(*due, zcoll_backlog_due());
	return moved;
}

/*
 * The thread never spins, since it shares its CPUs with the caller's threads.
 */
static void restart_backoff(struct zcoll_backoff *backoff)
{
	const struct zcoll_op *op =
		list_first(&progress.tasks, struct zcoll_op, task_link);

	zcoll_backoff_begin(backoff, awake_ns(), true,
			    !op || op->comm->node->throttled);
}

static void *progress_main(void *unused)
{
	struct zcoll_wakeup *wakeup = NULL;
	struct zcoll_backoff backoff;
	bool stopping = false;
	uint32_t seq = 0;

	(void)unused;
	is_progress_thread = true;
	restart_backoff(&backoff);
	while (!stopping) {
		bool moved = false;
		struct zcoll_op *op;
		uint64_t now, due;

		for (int i = 0;
		     i < MAX_INCOMING && load_relaxed(&progress.has_work) &&
		     (op = next_incoming(&stopping));
		     i++) {
			begin(op);
			moved = true;
		}
		if (load_relaxed(&progress.has_work))
			wake_notified();
		now = awake_ns();
		zcoll_backlog_wake_due(now, &progress.tasks);
		moved |= look_at_tasks(now, &due);
		zcoll_plugin_progress(moved ? NCCL_CTRL_ACTIVE :
					      NCCL_CTRL_IDLE);
		if (moved || stopping) {
			restart_backoff(&backoff);
			wakeup = NULL;
		} else if (wakeup) {
			if (wakeup != &progress.idle_wakeup)
				zcoll_net_arm();
			zcoll_plugin_progress(NCCL_CTRL_SLEEP);
			zcoll_wakeup_sleep(wakeup, seq,
					   due > now ? due - now : 0);
			zcoll_plugin_progress(NCCL_CTRL_WAKEUP);
			wakeup = NULL;
		} else if (!zcoll_backoff_step(&backoff)) {
			/*
			 * One more pass must follow the arming before we may
			 * sleep.
			 */
			wakeup = list_empty(&progress.tasks) ?
					 &progress.idle_wakeup :
					 &progress.arena->head->wakeup;
			seq = zcoll_wakeup_arm(wakeup);
		}
	}
	wake_notified();
	return NULL;
}

/* The caller holds progress.lock, which keeps the arena alive. */
static void announce(void)
{
	store_relaxed(&progress.has_work, true);
	fence_full();
	zcoll_wakeup_wake(&progress.idle_wakeup);
	zcoll_wakeup_wake(&progress.arena->head->wakeup);
}

void zcoll_progress_add(struct zcoll_op *op)
{
	zcoll_lock(&progress.lock);
	list_add_tail(&progress.incoming, &op->task_link);
	announce();
	zcoll_unlock(&progress.lock);
}

void zcoll_progress_notify(struct zcoll_op *op)
{
	zcoll_lock(&progress.lock);
	if (list_empty(&op->notified_link))
		list_add_tail(&progress.notified,
			      &zcoll_op_get(op)->notified_link);
	announce();
	zcoll_unlock(&progress.lock);
}

void zcoll_progress_begin_batch(struct zcoll_op *op)
{
	bool before = zcoll_in_background;

	zcoll_in_background = true;
	post_batch(op);
	zcoll_in_background = before;
	zcoll_progress_add(op);
}

void zcoll_progress_begin_collective(struct zcoll_op *op)
{
	struct zcoll_trace_event *event = zcoll_trace_current();
	bool waits = true;

	/* A callback that waited would hold up its own op here too. */
	is_progress_thread = true;
	op->fiber = get_fiber();
	if (op->fiber) {
		zcoll_record_queued(op->comm->node, -1);
		zcoll_fiber_assign(op->fiber, run_collective, op);
		zcoll_trace_set_current(NULL);
		zcoll_started_here = true;
		waits = run_fiber(op);
		zcoll_started_here = false;
		zcoll_trace_set_current(event);
	}
	if (waits)
		zcoll_progress_add(op);
	else
		zcoll_scheduler_finish(op, op->status);
	is_progress_thread = false;
}

static int create_thread(void)
{
	int err = zcoll_arena_get(&progress.arena);

	if (err)
		return err;
	list_init(&progress.incoming);
	list_init(&progress.notified);
	list_init(&progress.tasks);
	zcoll_backlog_reset();
	progress.stopping = false;
	err = zcoll_thread_start(&progress.thread, progress_main, "zcoll");
	if (err) {
		zcoll_arena_put();
		return err;
	}
	store_release(&progress.started, true);
	return 0;
}

int zcoll_progress_start(void)
{
	int err = 0;

	if (load_acquire(&progress.started))
		return 0;
	zcoll_lock(&progress.lock);
	if (!progress.started)
		err = create_thread();
	zcoll_unlock(&progress.lock);
	return err;
}

int zcoll_progress_prepare(void)
{
	struct zcoll_fiber *fiber = get_fiber();

	if (!fiber)
		return zcoll_no_memory();
	put_fiber(fiber);
	return zcoll_progress_start();
}

void zcoll_progress_stop(void)
{
	if (load_acquire(&progress.started)) {
		zcoll_lock(&progress.lock);
		progress.stopping = true;
		announce();
		zcoll_unlock(&progress.lock);
		pthread_join(progress.thread, NULL);
		zcoll_arena_put();
		store_relaxed(&progress.started, false);
	}
	while (progress.nr_spares)
		zcoll_fiber_destroy(progress.spares[--progress.nr_spares]);
}

void zcoll_progress_before_fork(void)
{
	zcoll_lock(&progress.lock);
}

void zcoll_progress_after_fork(bool in_child)
{
	if (in_child) {
		progress.started = false;
		is_progress_thread = false;
	}
	zcoll_unlock(&progress.lock);
}
