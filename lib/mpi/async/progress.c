// SPDX-License-Identifier: MIT
/* Running non-blocking operations; see progress.h. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

#include <zcoll/coroutine.h>

#include "mpi/async/progress.h"
#include "mpi/error.h"
#include "mpi/report/notice.h"

#define MAX_SPARE_COROUTINES 8
#define POLLS_BEFORE_HOST 4
/* The helper may have been preempted with the lock, on the CPU of a thread that waits. */
#define POLLS_BETWEEN_YIELDS 64

/* The helper's naps double while it finds nothing to do. */
#define SHORTEST_NAP_NS (50 * NSEC_PER_USEC)
#define LONGEST_NAP_NS (4 * NSEC_PER_MSEC)
/* It goes on for this long after an operation has moved, as a peer may answer. */
#define LINGER_NS (20 * NSEC_PER_USEC)
/* After so many naps with nothing posted, it sleeps until something is. */
#define IDLE_NAPS 64

size_t progress_pending;

/**
 * struct progress
 * @lock: guards all of this and the communicators' queues. It is held while an operation
 *        runs, which may call the host, and the host us. So polls only try to take it.
 * @busy: the communicators that have a queue
 * @polls: by the program's threads; the helper also reads it without the lock
 * @hooked: the host's hook has been looked for
 * @threaded: the helper may call the host
 * @stopped: the host is ending, so only the program's own calls may call it
 * @awake: the helper has started, and does not wait for @posted
 */
static struct progress {
	pthread_mutex_t lock;
	struct list busy;
	struct zcoll_coroutine *spares[MAX_SPARE_COROUTINES];
	size_t nr_spares;
	uint64_t polls;
	bool hooked;
	bool threaded;
	bool stopped;
	bool started;
	bool awake;
	pthread_cond_t posted;
} progress = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.busy = LIST_INIT(progress.busy),
	.posted = PTHREAD_COND_INITIALIZER,
};

typedef int (*register_fn)(int (*hook)(void));

static register_fn find_register(void)
{
	return IF_OPENMPI(host_symbol("PMPI_Barrier", "opal_progress_register"),
			  NULL);
}

bool progress_is_driven(void)
{
	return find_register() || host_is_threaded();
}

void progress_note_failure(struct request *request)
{
	char text[ABI_MAX_ERROR_STRING];

	error_describe(&request->op, request->result, text);
	request->message = strdup(text);
	error_spread(&request->op, request->result);
}

static void run(void *arg)
{
	struct request *request = arg;

	request->result = operation_run(&request->op);
	if (unlikely(request->result))
		progress_note_failure(request);
}

static int get_coroutine(struct zcoll_coroutine **coroutine)
{
	if (unlikely(!progress.nr_spares))
		return zcoll_coroutine_create(coroutine);
	*coroutine = progress.spares[--progress.nr_spares];
	return 0;
}

int progress_get_coroutine(struct zcoll_coroutine **coroutine)
{
	int err;

	pthread_mutex_lock(&progress.lock);
	err = get_coroutine(coroutine);
	pthread_mutex_unlock(&progress.lock);
	return err;
}

static int begin(struct request *request)
{
	request->result = get_coroutine(&request->coroutine);
	if (likely(!request->result))
		return zcoll_coroutine_start(request->coroutine, run, request);
	progress_note_failure(request);
	return ZCOLL_COROUTINE_DONE;
}

/* Once its state is stored, another thread may free @request, and with it its communicator. */
static void end(struct request *request)
{
	struct comm *comm = request->comm;

	if (request->coroutine && progress.nr_spares < MAX_SPARE_COROUTINES)
		progress.spares[progress.nr_spares++] = request->coroutine;
	else
		zcoll_coroutine_destroy(request->coroutine);
	request->coroutine = NULL;
	list_del(&request->queue_link);
	if (list_empty(&comm->queue))
		list_del(&comm->busy_link);
	store_relaxed(&progress_pending, progress_pending - 1);
	store_release(&comm->queued, comm->queued - 1);
	store_release(&request->state, REQUEST_RAN);
}

/* Returns whether anything has moved. */
static bool advance(struct comm *comm, bool may_call_host, unsigned int flags)
{
	for (bool moved = false;; moved = true) {
		struct request *request =
			list_entry(&comm->queue, comm->queue.next,
				   struct request, queue_link);
		bool last = comm->queued == 1;
		int state;

		if (request->op.needs_host && !may_call_host)
			return moved;
		state = request->coroutine ?
				zcoll_coroutine_resume(request->coroutine,
						       flags) :
				begin(request);
		if (state != ZCOLL_COROUTINE_DONE)
			return moved || state == ZCOLL_COROUTINE_MOVED;
		end(request);
		if (last)
			return true;
	}
}

/* Only the last of a pass in which nothing has moved may give up the CPU. */
static bool advance_all(bool may_call_host, unsigned int flags)
{
	struct comm *comm, *after;
	bool moved = false;

	list_for_each_safe(comm, after, &progress.busy, busy_link)
		moved |= advance(comm, may_call_host,
				 after || moved ? 0 : flags);
	return moved;
}

void progress_advance(unsigned int flags)
{
	if (pthread_mutex_trylock(&progress.lock))
		return;
	store_relaxed(&progress.polls, progress.polls + 1);
	advance_all(true, flags);
	pthread_mutex_unlock(&progress.lock);
}

static int on_host_progress(void)
{
	if (!load_relaxed(&progress.stopped))
		progress_poll();
	return 0;
}

/* Returns whether anything has moved. */
static bool help(void)
{
	uint64_t until = 0;
	bool moved;

	if (pthread_mutex_trylock(&progress.lock))
		return false;
	do {
		moved = advance_all(progress.threaded && !progress.stopped, 0);
		until = moved ? now_ns() + LINGER_NS : until;
	} while (progress_pending && now_ns() < until);
	pthread_mutex_unlock(&progress.lock);
	return until;
}

static void await_post(void)
{
	pthread_mutex_lock(&progress.lock);
	progress.awake = progress_pending;
	while (!progress.awake)
		pthread_cond_wait(&progress.posted, &progress.lock);
	pthread_mutex_unlock(&progress.lock);
}

static void *helper_main(void *unused)
{
	uint64_t nap_ns = SHORTEST_NAP_NS, seen = 0;

	for (unsigned int idle = 0;;) {
		const struct timespec nap = to_timespec(nap_ns);
		uint64_t polls;
		bool moved;

		nanosleep(&nap, NULL);
		polls = load_relaxed(&progress.polls);
		moved = polls == seen && load_relaxed(&progress_pending) &&
			help();
		idle = polls == seen && !moved ? idle + 1 : 0;
		nap_ns = moved ? SHORTEST_NAP_NS :
				 min_size(2 * nap_ns, LONGEST_NAP_NS);
		seen = polls;
		if (idle >= IDLE_NAPS) {
			await_post();
			idle = 0;
		}
	}
	return unused;
}

/* It takes no signals, and lasts as long as the process. */
static int start_helper(void)
{
	pthread_t thread;
	sigset_t all, old;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&thread, NULL, helper_main, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		return err;
	pthread_setname_np(thread, "zcoll-mpi");
	pthread_detach(thread);
	return 0;
}

/* An operation is about to be left to itself. */
static void get_help(void)
{
	static bool noticed;
	int err;

	if (!progress.hooked) {
		register_fn register_hook = find_register();

		progress.hooked = true;
		progress.threaded = host_is_threaded();
		if (register_hook)
			register_hook(on_host_progress);
	}
	err = progress.started ? 0 : start_helper();
	progress.started = progress.awake = !err;
	pthread_cond_signal(&progress.posted);
	if (err && !noticed)
		notice("cannot start a thread (%s), so non-blocking collectives advance only in waits and tests",
		       strerror(err));
	noticed |= err;
}

void progress_post(struct request *request)
{
	struct comm *comm = request->comm;

	store_relaxed(&request->state, REQUEST_QUEUED);
	pthread_mutex_lock(&progress.lock);
	if (!comm->queued)
		list_add_tail(&progress.busy, &comm->busy_link);
	list_add_tail(&comm->queue, &request->queue_link);
	store_relaxed(&comm->queued, comm->queued + 1);
	store_relaxed(&progress_pending, progress_pending + 1);
	store_relaxed(&progress.polls, progress.polls + 1);
	advance(comm, true, 0);
	if (progress_pending && unlikely(!progress.awake || !progress.hooked))
		get_help();
	pthread_mutex_unlock(&progress.lock);
}

void progress_drive_host(const struct request *request)
{
	host.Test(&(handle){ request->handle }, &(int){ 0 }, ABI_STATUS_IGNORE);
}

/* The host's own poll may yield the CPU too, so a short wait leaves it out. */
void progress_idle(unsigned int nr, const struct request *request)
{
	if (load_relaxed(&progress_pending))
		progress_advance(ZCOLL_COROUTINE_IDLE);
	if (request && nr >= POLLS_BEFORE_HOST)
		progress_drive_host(request);
	if (nr % POLLS_BETWEEN_YIELDS == POLLS_BETWEEN_YIELDS - 1)
		sched_yield();
}

void progress_note_init(void)
{
	pthread_mutex_lock(&progress.lock);
	progress.threaded = host_is_threaded();
	pthread_mutex_unlock(&progress.lock);
}

void progress_stop(void)
{
	pthread_mutex_lock(&progress.lock);
	store_relaxed(&progress.stopped, true);
	pthread_mutex_unlock(&progress.lock);
}

/* An operation that never ended keeps its communicator and its coroutine for good. */
void progress_reset(void)
{
	pthread_mutex_lock(&progress.lock);
	list_init(&progress.busy);
	store_relaxed(&progress_pending, 0);
	store_relaxed(&progress.stopped, false);
	progress.hooked = false;
	while (progress.nr_spares)
		zcoll_coroutine_destroy(progress.spares[--progress.nr_spares]);
	pthread_mutex_unlock(&progress.lock);
}
